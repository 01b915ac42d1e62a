#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>

#include "rewright.h"

static const char *check_failure(rw_context *context) {
    return strstr(rw_context_messages(context), "error: ") ? NULL : "a failure gave no error";
}

// Only the shipped library may be imported, so that no input reads this machine's files.
static bool imports_a_path(const char *data, size_t size) {
    static const char shipped[] = "import \"std/all.rw\"";
    for (size_t i = 0; i + strlen("import") <= size; i++)
        if (memcmp(data + i, "import", strlen("import")) == 0 &&
            (size - i < strlen(shipped) || memcmp(data + i, shipped, strlen(shipped)) != 0))
            return true;
    return false;
}

static rw_rules *compile(rw_context *context, const char *data, size_t size) {
    rw_rules *rules = rw_rules_new(context);
    bool added = rw_rules_add_text(context, rules, "rules", data, size);
    if (rw_rules_compile(context, rules, NULL, NULL) && added)
        return rules;
    rw_rules_free(rules);
    return NULL;
}

const char *fuzz_rules(const char *data, size_t size) {
    if (imports_a_path(data, size))
        return NULL;
    rw_context *context = rw_context_new();
    rw_rules *rules = compile(context, data, size);
    size_t passed = 0;
    size_t failed = 0;
    bool fine = rules && rw_rules_check(context, rules) && rw_rules_describe(context, rules) &&
                rw_rules_draw(context, rules) &&
                rw_rules_test(context, rules, "rules", NULL, NULL, &passed, &failed);
    const char *fault = fine ? NULL : check_failure(context);
    rw_rules_free(rules);
    rw_context_free(context);
    return fault;
}

// Each context keeps the text that it wrote.
static const char *check_graph(rw_context *context, const rw_graph *graph) {
    size_t size = 0;
    const char *text =
        rw_graph_verify(context, graph) ? rw_graph_write(context, graph, &size) : NULL;
    if (!text)
        return "the graph does not verify, or cannot be written";
    rw_context *other = rw_context_new();
    rw_graph *again = rw_graph_read(other, "again", text, size, 0);
    const char *second = again ? rw_graph_write(other, again, NULL) : NULL;
    const char *fault = !second                     ? "written text does not read back"
                        : strcmp(text, second) != 0 ? "written text reads back differently"
                                                    : NULL;
    rw_graph_free(again);
    rw_context_free(other);
    return fault;
}

const char *fuzz_graph(const char *data, size_t size) {
    rw_context *context = rw_context_new();
    rw_graph *graph = rw_graph_read(context, "graph", data, size, 1);
    const char *fault = graph ? check_graph(context, graph) : check_failure(context);
    rw_graph_free(graph);
    rw_context_free(context);
    return fault;
}

// The size of the input picks up to two, so that the fuzzer varies them.
static void add_builtins(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                         size_t choice) {
    static const char *const names[8] = {"lift-params", "thread-effects", "drop-tokens", "freeze"};
    for (int i = 0; i < 2; i++, choice /= 8)
        if (names[choice % 8])
            rw_pipeline_add_builtin(context, pipeline, stage, names[choice % 8]);
}

static const char *run_stage(rw_context *context, rw_rules *rules, rw_stage stage, const char *data,
                             size_t size) {
    rw_graph *graph = rw_graph_read(context, "graph", data, size, 1);
    if (!graph)
        return check_failure(context);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    add_builtins(context, pipeline, stage, size + stage);
    rw_pipeline_add_rules(context, pipeline, stage, rules);
    rw_pipeline_configure(context, pipeline, stage,
                          size % 2 ? RW_MUTATION_PRECISE : RW_MUTATION_DEFAULT,
                          size % 3 ? 0 : RW_UNCHECKED);
    bool explains = size % 5 == stage;
    rw_result *result =
        explains ? NULL : rw_pipeline_run(context, pipeline, stage, graph, NULL, NULL);
    bool fine = result || (explains && rw_pipeline_explain(context, pipeline, stage, graph, NULL,
                                                           NULL, NULL, (rw_format)(size / 5 % 4)));
    const char *fault = fine ? NULL : check_failure(context);
    if (!fault)
        fault = check_graph(context, graph);
    rw_result_free(result);
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    return fault;
}

const char *fuzz_opt(const char *data, size_t size) {
    static const char start[] = "\ndef forward";
    size_t split = 0;
    while (split + strlen(start) <= size && memcmp(data + split, start, strlen(start)) != 0)
        split++;
    if (imports_a_path(data, split))
        return NULL;
    rw_context *context = rw_context_new();
    rw_rules *rules = compile(context, data, split);
    const char *fault = rules ? NULL : check_failure(context);
    for (rw_stage stage = RW_PRE_GRAD; rules && !fault && stage <= RW_POST_GRAD; stage++)
        fault = run_stage(context, rules, stage, data + split, size - split);
    rw_rules_free(rules);
    rw_context_free(context);
    return fault;
}
