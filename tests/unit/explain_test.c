// Explanations of a graph that a host has built, and that has no text.
#include <string.h>

#include "tests/unit/hosting.h"

static const char rules_text[] =
    "extern allowed(k: int) -> bool\n"
    "rule r { match aten.relu(x * k) * 2 where allowed(k) rewrite aten.abs(x) }\n";

typedef struct Answers {
    const char *trace; // NULL makes the callback fail
    int extern_calls;
} Answers;

static bool give_meta(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value) {
    (void)graph, (void)node;
    const char *trace = ((const Answers *)user)->trace;
    if (trace && strcmp(key, "stack_trace") == 0)
        *value = (rw_value){RW_STRING, (uint32_t)strlen(trace), .as.text = trace};
    return trace != NULL;
}

static bool deny(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                 size_t count, rw_value *result) {
    (void)graph, (void)name, (void)arguments, (void)count;
    ((Answers *)user)->extern_calls++;
    *result = (rw_value){.kind = RW_BOOL};
    return true;
}

// relu(x * 3) * factor
static rw_graph *make_graph(rw_context *context, int64_t factor) {
    rw_graph *graph = rw_graph_new(context);
    const rw_value inner[] = {node_value(1), {RW_INT, .as.integer = 3}};
    const rw_value outer[] = {node_value(3), {RW_INT, .as.integer = factor}};
    const rw_value product = node_value(2);
    const rw_value result = node_value(4);
    const rw_call calls[] = {
        {.form = RW_INPUT},
        {RW_FUNCTION, "operator.mul", .count = 2, .arguments = inner},
        {RW_METHOD, "relu", .count = 1, .arguments = &product},
        {RW_FUNCTION, "aten::mul.Tensor", .count = 2, .arguments = outer},
        {RW_OUTPUT, .count = 1, .arguments = &result},
    };
    const char *const names[] = {"x", "mul", "relu", "scaled", "output"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        CU_ASSERT(rw_graph_add(context, graph, &calls[i], names[i], i ? NULL : "f32[4]", 0) != 0);
    return graph;
}

// Whether the explanation, or else the error, has the text in it.
static bool says(int64_t factor, Answers *answers, const char *wanted) {
    rw_context *context = rw_context_new();
    rw_rules *rules = rw_rules_new(context);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_graph *graph = make_graph(context, factor);
    CU_ASSERT(rw_rules_add_text(context, rules, "r.rw", rules_text, strlen(rules_text)) &&
              rw_rules_compile(context, rules, NULL, NULL) &&
              rw_pipeline_add_rules(context, pipeline, RW_PRE_GRAD, rules));
    rw_host host = {sizeof host, .meta = give_meta, .call_extern = deny};
    const char *text =
        rw_pipeline_explain(context, pipeline, RW_PRE_GRAD, graph, &host, answers, NULL, RW_TEXT);
    CU_ASSERT((text != NULL) == (answers->trace != NULL));
    bool found = strstr(text ? text : rw_context_messages(context), wanted) != NULL;
    CU_ASSERT(rw_graph_verify(context, graph));
    rw_graph_free(graph);
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    rw_context_free(context);
    return found;
}

static void the_source_is_the_innermost_frame(void) {
    Answers answers = {.trace = "  File \"train.py\", line 3, in main\n    model(x)\n"
                                "  File \"net.py\", line 12, in forward\n    return h * 5\n"};
    CU_ASSERT(says(5, &answers,
                   "graph  scaled = torch.ops.aten.mul.Tensor(relu, 5)\n"
                   "    model  net.py:12 in forward, code: return h * 5\n"));
    CU_ASSERT(says(5, &(Answers){.trace = "layer 3\nof 12"}, "model  layer 3\n    hint"));
}

static void an_extern_is_asked_only_about_real_matches(void) {
    Answers answers = {.trace = ""};
    CU_ASSERT(says(5, &answers, "expected 2, found 5"));
    CU_ASSERT(answers.extern_calls == 0);
    CU_ASSERT(says(2, &answers, "the guard `allowed(k)` is false: `k` is 3"));
    CU_ASSERT(answers.extern_calls > 0);
}

static void a_failing_callback_stops_it(void) {
    CU_ASSERT(says(5, &(Answers){0}, "stack_trace"));
}

void add_explain_tests(void) {
    CU_pSuite suite = CU_add_suite("explain", NULL, NULL);
    CU_ADD_TEST(suite, the_source_is_the_innermost_frame);
    CU_ADD_TEST(suite, an_extern_is_asked_only_about_real_matches);
    CU_ADD_TEST(suite, a_failing_callback_stops_it);
}
