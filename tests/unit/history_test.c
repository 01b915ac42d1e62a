// Compiled rules keep what their runs have worked out, but no run can tell what ran before it.
#include <stdlib.h>

#include "base/source.h"
#include "ops/cache.h"
#include "tests/unit/hosting.h"

static const char *const stage_words[] = {"pre_grad", "joint", "post_grad"};

static rw_pipeline *pipeline_of_all_stages(rw_context *context, const char *text) {
    rw_rules *rules = compile_rules(context, text);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    for (rw_stage stage = RW_PRE_GRAD; stage <= RW_POST_GRAD; stage++)
        CU_ASSERT(rw_pipeline_add_rules(context, pipeline, stage, rules));
    rw_rules_free(rules);
    return pipeline;
}

// The graph's text after the run, for free().
static char *rewritten(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                       const char *text, const rw_host *host, void *user) {
    rw_graph *graph = read_graph(context, text);
    rw_result *result = rw_pipeline_run(context, pipeline, stage, graph, host, user);
    CU_ASSERT(result != NULL);
    rw_context_clear(context);
    char *after = graph_text(context, graph);
    rw_result_free(result);
    rw_graph_free(graph);
    return after;
}

POOL_TEST(used_rules_do_what_new_ones_do) {
    static const char *const models[] = {"bert_train", "gpt2_dynamic", "llama_bf16", "resnet18"};
    static const char rules[] = "import \"std/all.rw\" import \"std/masks.rw\"";
    rw_context *context = rw_context_new();
    rw_pipeline *used = pipeline_of_all_stages(context, rules);
    for (size_t i = 0; i < COUNT_OF(models) * COUNT_OF(stage_words); i++) {
        rw_stage stage = (rw_stage)(i % COUNT_OF(stage_words));
        const char *path = pool_format(pool, "tests/graphs/%s.%s.py",
                                       models[i / COUNT_OF(stage_words)], stage_words[stage]);
        const char *text = source_from_file(pool, path, NOWHERE)->text;
        rw_pipeline *fresh = pipeline_of_all_stages(context, rules);
        char *expected = rewritten(context, fresh, stage, text, NULL, NULL);
        rw_pipeline_free(fresh);
        for (int round = 0; round < 2; round++) {
            char *found = rewritten(context, used, stage, text, NULL, NULL);
            ASSERT_TEXT(found, expected);
            free(found);
        }
        free(expected);
    }
    rw_pipeline_free(used);
    rw_context_free(context);
}

// The rule fires unless `demo.f` may write `x`.
#define DOUBLE_NEGATION "rule r { match aten.neg(aten.neg(x)) rewrite aten.clone(x) }"

static bool fires(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                  const rw_host *host, void *user) {
    char *after = rewritten(context, pipeline, stage,
                            "def forward(self, x: \"f32[4]\"):\n"
                            "    a = torch.ops.aten.neg.default(x)\n"
                            "    f: \"f32[4]\" = torch.ops.demo.f.default(x)\n"
                            "    b = torch.ops.aten.neg.default(a)\n"
                            "    return (b + f,)\n",
                            host, user);
    bool fired = strstr(after, "clone") != NULL;
    free(after);
    return fired;
}

static bool declare_as_told(void *user, const char *name, const char **text) {
    *text = strcmp(name, "demo::f") == 0 ? user : NULL;
    return true;
}

static void a_hosts_declarations_last_for_one_run(void) {
    char pure[] = "op demo::f(Tensor x) -> Tensor";
    char writing[] = "op demo::f(Tensor x) -> Tensor { writes x }";
    rw_host host = {.size = sizeof host, .declare = declare_as_told};
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = pipeline_of_all_stages(context, DOUBLE_NEGATION);
    for (int round = 0; round < 2; round++) {
        CU_ASSERT(!fires(context, pipeline, RW_PRE_GRAD, NULL, NULL));
        CU_ASSERT(fires(context, pipeline, RW_PRE_GRAD, &host, pure));
        CU_ASSERT(!fires(context, pipeline, RW_PRE_GRAD, &host, writing));
    }
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

static bool answer_as_told(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                           size_t count, rw_value *result) {
    (void)graph, (void)name, (void)arguments, (void)count;
    *result = (rw_value){.kind = RW_BOOL, .as.integer = user != NULL};
    return true;
}

static void a_clause_asks_each_host_anew(void) {
    rw_host host = {.size = sizeof host, .call_extern = answer_as_told};
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = pipeline_of_all_stages(
        context, "extern is_random() -> bool\n"
                 "op demo::f(Tensor x) -> Tensor { tags opaque if is_random() }" DOUBLE_NEGATION);
    for (int round = 0; round < 2; round++) {
        CU_ASSERT(fires(context, pipeline, RW_PRE_GRAD, &host, NULL));
        CU_ASSERT(!fires(context, pipeline, RW_PRE_GRAD, &host, &host));
    }
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

static void a_call_may_mean_more_in_one_stage(void) {
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = pipeline_of_all_stages(
        context, "op demo::f(Tensor x) -> Tensor { writes x if stage == 'joint' }" DOUBLE_NEGATION);
    for (int round = 0; round < 2; round++) {
        CU_ASSERT(fires(context, pipeline, RW_POST_GRAD, NULL, NULL));
        CU_ASSERT(!fires(context, pipeline, RW_JOINT, NULL, NULL));
    }
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

typedef struct Nesting {
    const rw_pipeline *pipeline;
    int depth;
} Nesting;

static bool declare_after_a_run(void *user, const char *name, const char **text) {
    const Nesting *outer = user;
    Nesting inner = {outer->pipeline, outer->depth - 1};
    rw_host host = {.size = sizeof host, .declare = declare_after_a_run};
    rw_context *context = rw_context_new();
    CU_ASSERT(!inner.depth || fires(context, inner.pipeline, RW_POST_GRAD, &host, &inner));
    rw_context_free(context);
    *text = strcmp(name, "demo::f") == 0 ? "op demo::f(Tensor x) -> Tensor" : NULL;
    return true;
}

static void more_runs_at_once_than_the_shelf_holds(void) {
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = pipeline_of_all_stages(context, DOUBLE_NEGATION);
    const char *text = NULL;
    for (int round = 0; round < 2; round++)
        declare_after_a_run(&(Nesting){pipeline, SHELF_PLACES + 3}, "demo::f", &text);
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

void add_history_tests(void) {
    CU_pSuite suite = CU_add_suite("history", NULL, NULL);
    CU_ADD_TEST(suite, used_rules_do_what_new_ones_do);
    CU_ADD_TEST(suite, a_hosts_declarations_last_for_one_run);
    CU_ADD_TEST(suite, a_clause_asks_each_host_anew);
    CU_ADD_TEST(suite, a_call_may_mean_more_in_one_stage);
    CU_ADD_TEST(suite, more_runs_at_once_than_the_shelf_holds);
}
