// Making, reading and writing whole graphs.
#include "api/api.h"

#include "api/tool.h"
#include "base/source.h"
#include "graph/text/python.h"
#include "graph/text/read.h"
#include "graph/text/write.h"

_Static_assert((int)RW_STATIC == (int)NODE_STATIC && (int)RW_RETYPED == (int)NODE_RETYPED,
               "the flags are the same");
_Static_assert((int)RW_OUTPUT == (int)FORM_OUTPUT, "the forms are the same");

rw_graph *rw_graph_new(rw_context *context) {
    if (!GIVEN(context))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Graph *graph = graph_new(entry.report);
    graph_set_report(graph, NULL);
    entry_close(&entry);
    return (rw_graph *)graph;
}

typedef struct GraphFile {
    const char *name;
    const void *data;
    size_t size;
    char *lent; // the same data, if the graph may keep it and change it
    size_t choice;
} GraphFile;

static void read_file(Graph *graph, const GraphFile *file) {
    const Source *source =
        file->lent ? source_from_log_in_place(&graph->pool, file->name, file->lent, file->size)
                   : source_from_log(&graph->pool, file->name, file->data, file->size);
    graph_read_source(graph, source,
                      file->choice < UINT32_MAX ? (uint32_t)file->choice : UINT32_MAX);
}

static bool fill(rw_context *context, rw_graph *graph, const GraphFile *file) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_take_family(&entry);
    read_file(entry.graph, file);
    return entry_close(&entry);
}

static rw_graph *graph_from_file(rw_context *context, const GraphFile *file) {
    rw_graph *graph = rw_graph_new(context);
    if (graph && fill(context, graph, file))
        return graph;
    rw_graph_free(graph);
    return NULL;
}

rw_graph *rw_graph_read(rw_context *context, const char *name, const void *data, size_t size,
                        size_t choice) {
    if (!GIVEN(context, name, data))
        return NULL;
    return graph_from_file(context, &(GraphFile){name, data, size, NULL, choice});
}

rw_graph *tool_graph_read(rw_context *context, const char *name, char *data, size_t size,
                          size_t choice) {
    return graph_from_file(context, &(GraphFile){name, data, size, data, choice});
}

void rw_graph_free(rw_graph *graph) {
    if (graph && !graph_of(graph)->parent)
        graph_free(graph_of(graph));
}

static const char *write_text(rw_context *context, Graph *graph, size_t *size) {
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    graph_write(&text, graph);
    if (size)
        *size = text.size;
    return text_string(&text);
}

const char *rw_graph_write(rw_context *context, const rw_graph *graph, size_t *size) {
    if (!GIVEN(context, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, graph_is_finished(entry.graph), __func__, "a graph has no output");
    entry_take_family(&entry);
    const char *text = write_text(context, entry.graph, size);
    entry_close(&entry);
    return text;
}

static void write_pieces(rw_context *context, const Graph *graph, TextSink sink) {
    Text buffer = {.pool = context_return_buffer(context, RETURN_TEXT)};
    graph_write_to(&sink, &buffer, graph);
}

bool tool_graph_write(rw_context *context, const rw_graph *graph,
                      void (*take)(void *user, const char *text, size_t size), void *user) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_take_family(&entry);
    write_pieces(context, entry.graph, (TextSink){take, user});
    return entry_close(&entry);
}

bool rw_graph_verify(rw_context *context, const rw_graph *graph) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, graph_is_finished(entry.graph), __func__, "a graph has no output");
    entry_take_family(&entry);
    graph_verify(entry.graph);
    return entry_close(&entry);
}

rw_node rw_graph_add(rw_context *context, rw_graph *graph, const rw_call *call, const char *name,
                     const char *type, unsigned flags) {
    if (!GIVEN(context, graph, call))
        return 0;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_editable(&entry, __func__);
    NodeId last = graph_last(entry.graph);
    entry_require(&entry, !last || graph_call(entry.graph, last)->form != FORM_OUTPUT, __func__,
                  "the graph already has its output");
    rw_node node = node_from_host(&entry, __func__, 0, call, name, type, flags);
    entry_close(&entry);
    return node;
}

rw_graph *rw_graph_add_nested(rw_context *context, rw_graph *graph, const char *name) {
    if (!GIVEN(context, graph, name))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    require_editable(&entry, __func__);
    entry_require(&entry, *name, __func__, "the name is empty");
    entry_require(&entry, !graph_child(entry.graph, name), __func__,
                  "a nested graph already has that name");
    Graph *child = graph_add_child(entry.graph, name);
    graph_set_report(child, entry.graph_report);
    entry_close(&entry);
    return (rw_graph *)child;
}

bool rw_graph_bound(rw_context *context, rw_graph *graph, const char *symbol, int64_t low,
                    int64_t high) {
    if (!GIVEN(context, graph, symbol))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, is_identifier(symbol, strlen(symbol)), __func__,
                  "the symbol is no name, such as s0");
    entry_require(&entry, low <= high, __func__, "the low bound is above the high one");
    size_bound(size_symbol(&entry.graph->types.sizes, symbol, strlen(symbol)), low, high);
    return entry_close(&entry);
}

rw_graph *rw_graph_nested(const rw_graph *graph, size_t index, const char **name) {
    if (!graph || index >= graph_of(graph)->children.count)
        return NULL;
    Graph *child = graph_of(graph)->children.items[index];
    if (name)
        *name = child->name;
    return (rw_graph *)child;
}
