// Contexts, and the way in and out of the library.
#include <assert.h>

#include "api/api.h"

#include "base/json.h"
#include "base/system.h"
#include "ops/shipped.h"

const char *rw_version(void) {
    return RW_VERSION;
}

const char *rw_engine_key(void) {
    return shipped_engine_key;
}

rw_context *rw_context_new(void) {
    rw_context *context = system_resize(NULL, sizeof *context);
    if (context)
        memset(context, 0, sizeof *context);
    return context;
}

void rw_context_free(rw_context *context) {
    if (!context)
        return;
    report_clear(&context->report);
    for (ReturnBuffer buffer = 0; buffer < RETURN_COUNT; buffer++)
        pool_free(&context->buffers[buffer]);
    system_free(context);
}

const char *rw_context_json(rw_context *context) {
    if (!GIVEN(context))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Text text = {.pool = context_return_buffer(context, RETURN_MESSAGES)};
    json_report(&text, entry.report);
    const char *json = text_string(&text);
    entry_close(&entry);
    return json;
}

size_t rw_context_warnings(const rw_context *context) {
    return context ? context->report.warnings : 0;
}

void rw_context_clear(rw_context *context) {
    if (context)
        report_clear(&context->report);
}

Pool *context_return_buffer(rw_context *context, ReturnBuffer buffer) {
    Pool *pool = &context->buffers[buffer];
    pool->report = &context->report;
    if (!pool->chunk) { // so that emptying it keeps a chunk
        pool_take(pool, 1);
        context->buffer_starts[buffer] = pool_mark(pool);
    }
    pool_release(pool, context->buffer_starts[buffer]);
    return pool;
}

#define OUT_OF_MEMORY "error: out of memory\n"

static const char *join_messages(rw_context *context) {
    Text text = {.pool = context_return_buffer(context, RETURN_MESSAGES)};
    for (const Diagnostic *at = context->report.first; at; at = at->next)
        text_put(&text, at->rendered);
    if (context->report.out_of_memory)
        text_put(&text, OUT_OF_MEMORY);
    return text_string(&text);
}

const char *rw_context_messages(rw_context *context) {
    if (!context)
        return "error: the context is NULL\n";
    if (!context->report.first)
        return context->report.out_of_memory ? OUT_OF_MEMORY : "";
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap)) {
        entry_failed(&entry);
        return OUT_OF_MEMORY;
    }
    const char *messages = join_messages(context);
    entry_close(&entry);
    return messages;
}

static const char *nth_name(const char *names, size_t index) {
    for (; index; index--)
        names = strchr(names, ' ') + 1;
    return names;
}

void refuse_null(rw_context *context, const char *function, const char *names, size_t index) {
    if (!context)
        return;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap)) {
        entry_failed(&entry);
        return;
    }
    const char *name = nth_name(names, index);
    report_fail(entry.report, NOWHERE, "%s: '%.*s' is NULL", function, (int)strcspn(name, ","),
                name);
}

void entry_open(Entry *entry, rw_context *context, Pool *pool, const rw_graph *graph) {
    Report *report = entry->report = &context->report;
    entry->outer_trap = report->trap;
    report->trap = &entry->trap;
    report->stopped = false;
    entry->pool = pool;
    entry->graph = graph_of(graph);
    entry->family = NULL;
    if (pool) {
        entry->pool_report = pool->report;
        pool->report = report;
    }
    if (graph) {
        entry->graph_report = entry->graph->pool.report;
        entry->graph->pool.report = entry->graph->scratch.report = report;
    }
}

void entry_take_family(Entry *entry) {
    for (Graph *graph = entry->graph; graph; graph = graph->parent)
        entry->family = graph;
    graph_set_report(entry->family, entry->report);
}

bool entry_close(Entry *entry) {
    assert(entry->report->trap == &entry->trap); // entries close in reverse order
    entry->report->trap = entry->outer_trap;
    if (entry->pool)
        entry->pool->report = entry->pool_report;
    if (entry->family)
        graph_set_report(entry->family, entry->graph_report);
    else if (entry->graph)
        entry->graph->pool.report = entry->graph->scratch.report = entry->graph_report;
    return true;
}

bool entry_failed(Entry *entry) {
    return !entry_close(entry);
}

void *entry_failed_null(Entry *entry) {
    entry_close(entry);
    return NULL;
}

void entry_sort_diagnostics(const Entry *entry) {
    if (!entry->outer_trap)
        report_sort(entry->report);
}

void entry_require(const Entry *entry, bool holds, const char *function, const char *problem) {
    if (!holds)
        report_fail(entry->report, NOWHERE, "%s: %s", function, problem);
}
