// The mistakes of a newcomer to the C API give errors, and harm nothing.
#include "base/text.h"
#include "tests/unit/hosting.h"

static const char nested_text[] = "class M(torch.nn.Module):\n"
                                  "    def forward(self, x: \"f32[4]\"):\n"
                                  "        body = self.body\n"
                                  "        y: \"f32[4]\" = torch.ops.demo.run.default(body, x)\n"
                                  "        return (y,)\n"
                                  "    class body(torch.nn.Module):\n"
                                  "        def forward(self, a: \"f32[4]\"):\n"
                                  "            b: \"f32[4]\" = torch.ops.demo.inner.default(a)\n"
                                  "            return (b,)\n";

static const rw_call input_call = {.form = RW_INPUT};

static void a_null_object_is_an_error_that_names_it(void) {
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_stage stage = RW_POST_GRAD;
    bool graphs[] = {rw_graph_write(context, NULL, NULL),
                     rw_graph_verify(context, NULL),
                     rw_graph_add(context, NULL, &input_call, NULL, NULL, 0),
                     rw_graph_add_nested(context, NULL, "a"),
                     rw_graph_bound(context, NULL, "s0", 1, 2),
                     rw_graph_insert(context, NULL, 1, &input_call, NULL, NULL, 0),
                     rw_graph_clear(context, NULL),
                     rw_graph_flatten(context, NULL, 1, NULL, 0, NULL, NULL),
                     rw_node_call(context, NULL, 1),
                     rw_node_type(context, NULL, 1),
                     rw_node_mark(context, NULL, 1, RW_STATIC),
                     rw_node_unmark(context, NULL, 1, RW_STATIC),
                     rw_node_change(context, NULL, 1, NULL, "?"),
                     rw_node_move(context, NULL, 1, 2),
                     rw_node_replace(context, NULL, 1, 2),
                     rw_node_erase(context, NULL, 1),
                     rw_pipeline_explain(context, pipeline, stage, NULL, NULL, NULL, NULL, RW_TEXT),
                     rw_pipeline_run(context, pipeline, stage, NULL, NULL, NULL)};
    const char *messages = rw_context_messages(context);
    for (size_t i = 0; messages && i < COUNT_OF(graphs); i++) {
        CU_ASSERT_FALSE(graphs[i]);
        messages = strstr(messages + 1, "'graph' is NULL");
    }
    CU_ASSERT_PTR_NOT_NULL(messages);
    ASSERT_REFUSED(context, rw_rules_add_file(context, NULL, "a"), "rw_rules_add_file: 'rules' is");
    ASSERT_REFUSED(context, rw_rules_check(context, NULL), "'rules' is NULL");
    ASSERT_REFUSED(context, rw_rules_test(context, NULL, NULL, NULL, NULL, NULL, NULL), "'rules'");
    ASSERT_REFUSED(context, rw_rules_draw(context, NULL), "'rules' is NULL");
    ASSERT_REFUSED(context, rw_rules_describe(context, NULL), "'rules' is NULL");
    ASSERT_REFUSED(context, rw_rules_keep_only(context, NULL, "a"), "'rules' is NULL");
    ASSERT_REFUSED(context, rw_rules_compile(context, NULL, NULL, NULL), "'rules' is NULL");
    ASSERT_REFUSED(context, rw_pipeline_add_rules(context, pipeline, stage, NULL), "'rules' is");
    ASSERT_REFUSED(context, rw_pipeline_add_builtin(context, NULL, stage, "freeze"), "'pipeline'");
    ASSERT_REFUSED(context, rw_pipeline_configure(context, NULL, stage, RW_MUTATION_OFF, 0),
                   "'pipeline'");
    ASSERT_REFUSED(context, rw_pipeline_run(context, NULL, stage, NULL, NULL, NULL), "'pipeline'");
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

static void a_null_argument_is_an_error_that_names_it(void) {
    rw_context *context = rw_context_new();
    rw_rules *rules = rw_rules_new(context);
    rw_graph *graph = rw_graph_new(context);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    ASSERT_REFUSED(context, rw_rules_add_file(context, rules, NULL), "'path' is NULL");
    ASSERT_REFUSED(context, rw_rules_add_directory(context, rules, NULL), "'path' is NULL");
    ASSERT_REFUSED(context, rw_rules_add_text(context, rules, NULL, "", 0), "'name' is NULL");
    ASSERT_REFUSED(context, rw_rules_add_text(context, rules, "a", NULL, 1), "'text' is NULL");
    ASSERT_REFUSED(context, rw_rules_set_param(context, rules, "a", NULL), "'value' is NULL");
    ASSERT_REFUSED(context, rw_rules_set_param_text(context, rules, "a", NULL), "'text' is NULL");
    ASSERT_REFUSED(context, rw_graph_read(context, "a", NULL, 1, 0), "'data' is NULL");
    ASSERT_REFUSED(context, rw_graph_add(context, graph, NULL, NULL, NULL, 0), "'call' is NULL");
    ASSERT_REFUSED(context, rw_graph_add_nested(context, graph, NULL), "'name' is NULL");
    ASSERT_REFUSED(context, rw_graph_add_nested(context, graph, ""), "the name is empty");
    ASSERT_REFUSED(context, rw_graph_bound(context, graph, NULL, 1, 2), "'symbol' is NULL");
    ASSERT_REFUSED(context, rw_graph_bound(context, graph, "2*s0", 1, 2), "the symbol is no name");
    ASSERT_REFUSED(context, rw_graph_verify(context, graph), "a graph has no output");
    ASSERT_REFUSED(context, rw_cache_new(context, NULL, 0), "'folder' is NULL");
    ASSERT_REFUSED(context, rw_pipeline_add_builtin(context, pipeline, RW_JOINT, NULL), "'name'");
    rw_call call = {RW_FUNCTION, "f", 1, 1, &(rw_value){0}, (const char *[]){NULL}};
    ASSERT_REFUSED(context, rw_graph_add(context, graph, &call, NULL, NULL, 0), "keyword has no");
    CU_ASSERT(rw_rules_compile(context, rules, NULL, NULL));
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    rw_rules_free(rules);
    rw_context_free(context);
}

static void without_a_context_null_has_an_empty_answer(void) {
    CU_ASSERT(!rw_rules_new(NULL) && !rw_graph_new(NULL) && !rw_pipeline_new(NULL) &&
              !rw_cache_new(NULL, "a", 0));
    rw_context_clear(NULL);
    CU_ASSERT(!rw_context_json(NULL) && !rw_context_warnings(NULL));
    ASSERT_TEXT(rw_context_messages(NULL), "error: the context is NULL\n");
    CU_ASSERT(!rw_rules_have_stage(NULL, RW_JOINT) && !rw_rules_digest(NULL) &&
              !rw_rules_extern(NULL, 0) && !rw_rules_op_has_tag(NULL, NULL, NULL));
    CU_ASSERT(!rw_graph_next(NULL, 0) && !rw_graph_previous(NULL, 1) &&
              !rw_graph_nested(NULL, 0, NULL) && !rw_graph_inputs(NULL, NULL, 0) &&
              !rw_graph_static_inputs(NULL, NULL, 0));
    CU_ASSERT(!rw_node_users(NULL, 1, NULL, 0) && !rw_node_name(NULL, 1) &&
              !rw_node_flags(NULL, 1) && !rw_node_origin(NULL, 1));
    CU_ASSERT(!rw_result_fired(NULL, 0, NULL) && !rw_result_refused(NULL, 0, NULL) &&
              !rw_result_mutation(NULL) && !rw_result_nodes_in(NULL) &&
              !rw_result_nodes_out(NULL) && !rw_result_cache(NULL));
    rw_pipeline_set_cache(NULL, NULL);
    CU_ASSERT_EQUAL(rw_cache_count(NULL, RW_CACHE_HIT), 0);
}

static void a_host_without_its_size_is_not_ignored(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, nested_text);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    ASSERT_REFUSED(
        context,
        rw_pipeline_run(context, pipeline, RW_JOINT, graph, &(rw_host){.identity = "a"}, NULL),
        "set it to sizeof(rw_host)");
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    rw_context_free(context);
}

static void an_input_that_becomes_a_call_is_no_parameter(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = rw_graph_new(context);
    rw_node node = rw_graph_add(context, graph, &input_call, "w", NULL, RW_PARAMETER | RW_PINNED);
    CU_ASSERT(
        rw_node_change(context, graph, node, &(rw_call){.form = RW_FUNCTION, .target = "f"}, NULL));
    CU_ASSERT_EQUAL(rw_node_flags(graph, node), RW_PINNED | RW_CHANGED);
    rw_graph_free(graph);
    rw_context_free(context);
}

typedef struct Meddler {
    rw_graph *graphs[2]; // the outer and the nested one
    rw_pipeline *pipeline;
    int calls;
} Meddler;

// Its context is gone by the time that the run goes on.
static bool meddle(void *user, const char *name, const char **text) {
    Meddler *meddler = user;
    rw_context *context = rw_context_new();
    for (size_t i = 0; i < COUNT_OF(meddler->graphs); i++) {
        rw_graph *graph = meddler->graphs[i];
        ASSERT_REFUSED(context, rw_graph_clear(context, graph), "being rewritten");
        ASSERT_REFUSED(context, rw_node_mark(context, graph, 1, RW_STATIC), "being rewritten");
        ASSERT_REFUSED(context,
                       rw_pipeline_run(context, meddler->pipeline, RW_JOINT, graph, NULL, NULL),
                       "being rewritten");
        CU_ASSERT(rw_graph_verify(context, graph) && rw_graph_write(context, graph, NULL));
    }
    rw_context_free(context);
    meddler->calls++;
    *text = same_text(name, "demo::inner") ? "op demo::inner(" : NULL;
    return true;
}

static void a_callback_cannot_edit_any_graph_of_the_run(void) {
    for (size_t i = 0; i < 2; i++) {
        rw_context *context = rw_context_new();
        rw_graph *graph = read_graph(context, nested_text);
        Meddler meddler = {{graph, rw_graph_nested(graph, 0, NULL)}, rw_pipeline_new(context), 0};
        rw_host host = {.size = sizeof host, .declare = meddle};
        CU_ASSERT(rw_pipeline_add_builtin(context, meddler.pipeline, RW_JOINT, "thread-effects"));
        ASSERT_REFUSED(context,
                       rw_pipeline_run(context, meddler.pipeline, RW_JOINT, meddler.graphs[i],
                                       &host, &meddler),
                       "expected");
        CU_ASSERT(meddler.calls > 0);
        CU_ASSERT(rw_graph_clear(context, meddler.graphs[1]) && rw_graph_clear(context, graph));
        rw_pipeline_free(meddler.pipeline);
        rw_context_free(context);
        rw_graph_free(graph);
    }
}

void add_misuse_tests(void) {
    CU_pSuite suite = CU_add_suite("misuse", NULL, NULL);
    CU_ADD_TEST(suite, a_null_object_is_an_error_that_names_it);
    CU_ADD_TEST(suite, a_null_argument_is_an_error_that_names_it);
    CU_ADD_TEST(suite, without_a_context_null_has_an_empty_answer);
    CU_ADD_TEST(suite, a_host_without_its_size_is_not_ignored);
    CU_ADD_TEST(suite, an_input_that_becomes_a_call_is_no_parameter);
    CU_ADD_TEST(suite, a_callback_cannot_edit_any_graph_of_the_run);
}
