// A call goes to Python as words, each of which ends in WORD_END: the callee, the keywords as a
// list, and the arguments as a list. A value is its rw_kind and then its text, or for a kind with
// items their number and then each. A node's text is its type.
#include "cli/host.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define WORD_END "\x1f"

static bool imports(const ToolHost *host) {
    return flag_value(host->runner.line, &import_flag) != NULL;
}

bool host_start(ToolHost *host) {
    if (!imports(host))
        return true;
    host->context = rw_context_new();
    if (!host->context)
        return complain_of_memory();
    const char *faults = runner_ask(&host->runner, "faults", "");
    if (!faults)
        return complain("%s", runner_fault(&host->runner));
    return !*faults || complain("%s", faults);
}

void host_end(ToolHost *host) {
    runner_end(&host->runner);
    rw_context_free(host->context);
}

bool host_declare(void *user, const char *name, const char **text) {
    ToolHost *host = user;
    size_t size = sizeof "op " + strlen(name);
    char *question = malloc(size);
    if (!question)
        return complain_of_memory();
    (void)snprintf(question, size, "op %s", name);
    *text = rw_graph_recorded(host->graph, question);
    free(question);
    if (*text || !imports(host))
        return true;
    const char *answer = runner_ask(&host->runner, "declare", name);
    *text = answer && *answer ? answer : NULL;
    return true;
}

static void write_value(FILE *out, rw_context *context, rw_graph *graph, rw_value value) {
    (void)fprintf(out, "%d" WORD_END, (int)value.kind);
    if (value.kind >= RW_LIST && value.kind <= RW_DICT) {
        (void)fprintf(out, "%" PRIu32 WORD_END, value.count);
        for (uint32_t i = 0; i < value.count; i++)
            write_value(out, context, graph, value.as.items[i]);
        return;
    }
    if (value.kind == RW_BOOL || value.kind == RW_INT)
        (void)fprintf(out, "%" PRId64, value.as.integer);
    if (value.kind == RW_REAL)
        (void)fprintf(out, "%.17g", value.as.real);
    if (value.kind >= RW_STRING && value.kind <= RW_OPAQUE)
        (void)fputs(value.as.text, out);
    const char *type = value.kind == RW_NODE ? rw_node_type(context, graph, value.as.node) : NULL;
    (void)fprintf(out, "%s" WORD_END, type ? type : "");
}

static void write_call(FILE *out, rw_context *context, rw_graph *graph, const rw_call *call) {
    (void)fprintf(out, "%s" WORD_END "%d" WORD_END "%" PRIu32 WORD_END, call->target, RW_LIST,
                  call->keyword_count);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        write_value(out, context, graph, (rw_value){RW_STRING, .as.text = call->keywords[i]});
    write_value(out, context, graph, (rw_value){RW_LIST, call->count, .as.items = call->arguments});
}

static bool infer_undeclared(void *user, rw_graph *graph, rw_node node, const char **type) {
    ToolHost *host = user;
    const rw_call *call = rw_node_call(host->context, graph, node);
    char *words = NULL;
    size_t size = 0;
    FILE *out = call ? open_memstream(&words, &size) : NULL;
    if (!out)
        return complain_of_memory();
    write_call(out, host->context, graph, call);
    const char *answer = fclose(out) == 0 ? runner_ask(&host->runner, "infer", words) : NULL;
    free(words);
    *type = answer && *answer ? answer : NULL;
    return answer || complain("%s", runner_fault(&host->runner));
}

const rw_host *host_callbacks(const ToolHost *host) {
    static const rw_host callbacks = {
        .size = sizeof(rw_host), .declare = host_declare, .infer_undeclared = infer_undeclared};
    return imports(host) ? &callbacks : NULL;
}
