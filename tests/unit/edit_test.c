// Editing a graph through the C API, by hand and in custom passes.
#include <stdlib.h>

#include "tests/unit/hosting.h"

static const char chain[] = "def forward(self, x: \"f32[4]\", w: \"f32[4]\"):\n"
                            "    a: \"f32[4]\" = torch.ops.aten.sin.default(x)\n"
                            "    b: \"f32[4]\" = torch.ops.aten.mul.Tensor(a, a)\n"
                            "    c: \"f32[4]\" = torch.ops.aten.cos.default(w)\n"
                            "    return (b, c)\n";
enum { X = 1, W, A, B, C, OUTPUT };

static rw_call unary(const char *target, const rw_value *operand) {
    return (rw_call){.form = RW_FUNCTION, .target = target, .count = 1, .arguments = operand};
}

static void each_edit_shows_in_the_text_and_the_flags(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, chain);
    rw_node users[2] = {0};
    CU_ASSERT(rw_node_users(graph, A, users, 1) == 2 && users[0] == B && !users[1]);

    rw_value a = node_value(A);
    rw_value x = node_value(X);
    rw_call relu = unary("aten::relu.default", &a);
    rw_call tan = unary("aten::tan.default", &x);
    rw_node made = rw_graph_insert(context, graph, B, &relu, "r", "f32[4]", 0);
    CU_ASSERT(rw_node_replace(context, graph, A, made));
    CU_ASSERT(rw_node_change(context, graph, C, &tan, "f64[4]"));
    CU_ASSERT(rw_node_move(context, graph, C, A));
    CU_ASSERT(rw_node_erase(context, graph, W));
    CU_ASSERT(rw_graph_verify(context, graph));
    ASSERT_TEXT(rw_graph_write(context, graph, NULL),
                "def forward(self, x: \"f32[4]\"):\n"
                "    c: \"f64[4]\" = torch.ops.aten.tan.default(x)\n"
                "    a: \"f32[4]\" = torch.ops.aten.sin.default(x);  x = None\n"
                "    r: \"f32[4]\" = torch.ops.aten.relu.default(a);  a = None\n"
                "    b: \"f32[4]\" = torch.ops.aten.mul.Tensor(r, r);  r = None\n"
                "    return (b, c)\n");
    CU_ASSERT(rw_node_flags(graph, made) == RW_CREATED && rw_node_flags(graph, W) == RW_ERASED);
    CU_ASSERT(rw_node_flags(graph, C) == (RW_CHANGED | RW_RETYPED | RW_MOVED));
    CU_ASSERT(rw_node_flags(graph, B) == RW_CHANGED && rw_node_flags(graph, A) == 0);
    rw_graph_free(graph);
    rw_context_free(context);
}

static void an_edit_that_would_break_the_graph_changes_nothing(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, chain);
    char *before = graph_text(context, graph);
    rw_value b = node_value(B);
    rw_call reads_b = unary("aten::relu.default", &b);
    rw_call output = {.form = RW_OUTPUT, .count = 1, .arguments = &b};
    const char *order = "would read one that is not before it";
    const char *fixed = "the output must stay";
    ASSERT_REFUSED(context, rw_graph_insert(context, graph, B, &reads_b, NULL, NULL, 0), order);
    ASSERT_REFUSED(context, rw_node_change(context, graph, B, &reads_b, NULL), order);
    ASSERT_REFUSED(context, rw_node_move(context, graph, B, A), order);
    ASSERT_REFUSED(context, rw_node_move(context, graph, A, C), order);
    ASSERT_REFUSED(context, rw_node_replace(context, graph, A, C), order);
    ASSERT_REFUSED(context, rw_graph_insert(context, graph, C, &output, NULL, NULL, 0), fixed);
    ASSERT_REFUSED(context, rw_node_change(context, graph, C, &output, NULL), fixed);
    ASSERT_REFUSED(context, rw_node_change(context, graph, OUTPUT, &reads_b, NULL), fixed);
    ASSERT_REFUSED(context, rw_node_move(context, graph, OUTPUT, C), fixed);
    ASSERT_REFUSED(context, rw_node_erase(context, graph, OUTPUT), fixed);
    ASSERT_REFUSED(context, rw_node_erase(context, graph, A), "has users");
    ASSERT_REFUSED(context, rw_node_erase(context, graph, 99), "no such node");
    ASSERT_REFUSED(context, rw_node_change(context, graph, C, &reads_b, "f32["), "is no type");
    ASSERT_REFUSED(context, rw_node_mark(context, graph, C, RW_MOVED), "only the engine");
    ASSERT_REFUSED(context, rw_graph_flatten(context, graph, A, NULL, 0, NULL, NULL), "no input");
    ASSERT_REFUSED(context, rw_graph_add(context, graph, &reads_b, NULL, NULL, 0), "its output");
    CU_ASSERT(rw_graph_verify(context, graph));
    ASSERT_TEXT(rw_graph_write(context, graph, NULL), before);

    rw_node pinned = rw_graph_insert(context, graph, C, &reads_b, NULL, NULL, RW_PINNED);
    ASSERT_REFUSED(context, rw_node_erase(context, graph, pinned), "is pinned");
    CU_ASSERT(rw_node_unmark(context, graph, pinned, RW_PINNED));
    CU_ASSERT(rw_node_erase(context, graph, pinned));
    free(before);
    rw_graph_free(graph);
    rw_context_free(context);
}

static void a_parameter_is_static(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, chain);
    size_t position = 0;
    CU_ASSERT(rw_node_mark(context, graph, W, RW_PARAMETER));
    CU_ASSERT(rw_graph_static_inputs(graph, &position, 1) == 1 && position == 1);
    CU_ASSERT(rw_node_unmark(context, graph, W, RW_STATIC) && !rw_node_flags(graph, W));
    rw_graph_free(graph);
    rw_context_free(context);
}

static void a_subclass_flattens_into_static_tensors_and_plain_sizes(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, "def forward(self, x, w: \"TwoTensor(f32[s0])\", w_a):\n"
                                          "    # rewright: parameter=w static=w_a\n"
                                          "    return (w.a + w[0], w.b)\n");
    const rw_part parts[] = {{"a", "f32[s0]", 0}, {"b", NULL, 0}, {"size", "Sym(s0)", 0}};
    rw_node inputs[3] = {0};
    CU_ASSERT(rw_graph_flatten(context, graph, 2, parts, 3, "library.join", inputs));
    CU_ASSERT(rw_graph_verify(context, graph) && inputs[1] == node_named(graph, "w_b"));
    ASSERT_TEXT(rw_graph_write(context, graph, NULL),
                "def forward(self, x, w_a_1: \"f32[s0]\", w_b, w_size: \"Sym(s0)\", w_a):\n"
                "    # rewright: static=w_a_1,w_b,w_a parameter=w_a_1,w_b global=library\n"
                "    w: \"TwoTensor(f32[s0])\" = library.join(w_a_1, w_b, w_size);  w_size = None\n"
                "    getitem = w[0];  w = None\n"
                "    add = w_a_1 + getitem;  w_a_1 = getitem = None\n"
                "    return (add, w_b)\n");
    rw_graph_free(graph);
    rw_context_free(context);
}

static void a_list_flattens_into_its_items(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, "def forward(self, xs):\n"
                                          "    return (torch.cat(xs), xs[1], xs)\n");
    const rw_part parts[] = {{NULL, "f32[2]", 0}, {NULL, "f32[3]", 0}};
    CU_ASSERT(rw_graph_flatten(context, graph, 1, parts, 2, NULL, NULL));
    CU_ASSERT(rw_graph_verify(context, graph) && rw_node_flags(graph, 1) == RW_ERASED);
    ASSERT_TEXT(rw_graph_write(context, graph, NULL),
                "def forward(self, xs_0: \"f32[2]\", xs_1: \"f32[3]\"):\n"
                "    cat = torch.cat([xs_0, xs_1])\n"
                "    return (cat, xs_1, [xs_0, xs_1])\n");
    rw_graph_free(graph);
    rw_context_free(context);
}

// Makes `c` a call of the op that `user` names.
static rw_pass_status retarget(void *user, rw_context *context, rw_graph *graph) {
    rw_call call = *rw_node_call(context, graph, C);
    call.target = user;
    return rw_node_change(context, graph, C, &call, NULL) ? RW_PASS_DONE : RW_PASS_FAILED;
}

static void steps_run_in_order_and_only_in_their_stage(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, chain);
    rw_rules *rules = compile_rules(context, "rule r { match aten.tan(x) rewrite aten.tanh(x) }");
    rw_pipeline *pipeline =
        post_grad_pipeline(context, "rule early { match aten.tan(x) rewrite aten.neg(x) }");
    CU_ASSERT(rw_pipeline_add_custom(context, pipeline, RW_POST_GRAD, retarget, "aten::tan.default",
                                     NULL));
    CU_ASSERT(
        rw_pipeline_add_custom(context, pipeline, RW_JOINT, retarget, "aten::exp.default", NULL));
    CU_ASSERT(rw_pipeline_add_rules(context, pipeline, RW_POST_GRAD, rules));
    rw_rules_free(rules);
    CU_ASSERT(run_post_grad(context, pipeline, graph, NULL, NULL) == RW_CACHE_OFF);
    CU_ASSERT(strstr(rw_graph_write(context, graph, NULL), "aten.tanh.default(w)") != NULL);
    CU_ASSERT(rw_node_flags(graph, C) == (RW_CHANGED | RW_ERASED));
    ASSERT_REFUSED(context, rw_pipeline_add_builtin(context, pipeline, RW_JOINT, "freez"),
                   "there is no built-in pass 'freez'; did you mean 'freeze'?");
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    rw_context_free(context);
}

static rw_pass_status run_again(void *pipeline, rw_context *context, rw_graph *graph) {
    rw_result *result = rw_pipeline_run(context, pipeline, RW_JOINT, graph, NULL, NULL);
    rw_pass_status status = result ? RW_PASS_DONE : RW_PASS_FAILED;
    rw_result_free(result);
    return status;
}

static rw_pass_status only_clear(void *user, rw_context *context, rw_graph *graph) {
    (void)user;
    return rw_graph_clear(context, graph) ? RW_PASS_DONE : RW_PASS_FAILED;
}

static void expect_failure(rw_pass_fn *pass, const char *text) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, chain);
    rw_pipeline *pipeline = post_grad_pipeline(context, "");
    CU_ASSERT(rw_pipeline_add_custom(context, pipeline, RW_POST_GRAD, pass, pipeline, NULL));
    ASSERT_REFUSED(context, rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, NULL, NULL),
                   text);
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    rw_context_free(context);
}

static void a_custom_pass_that_goes_wrong_is_named(void) {
    expect_failure(run_again,
                   "a custom pass has the graph\n"
                   "error: the custom pass that is step 2 of the post_grad stage failed");
    expect_failure(only_clear, "left a graph with no output");
}

static bool fail_at_third_node(void *user, rw_graph *graph, rw_node node, const char **type) {
    (void)user, (void)graph;
    *type = NULL;
    return node != 3;
}

static void a_built_in_pass_that_is_stopped_halfway_is_undone(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, "def forward(self, x):\n"
                                          "    a = torch.ops.aten._print.default('a')\n"
                                          "    b = torch.ops.aten._print.default('b')\n"
                                          "    return (x,)\n");
    char *before = graph_text(context, graph);
    rw_pipeline *pipeline = post_grad_pipeline(context, NULL);
    const rw_host host = {sizeof host, .type_of = fail_at_third_node};
    CU_ASSERT(rw_pipeline_add_builtin(context, pipeline, RW_POST_GRAD, "thread-effects"));
    ASSERT_REFUSED(context, rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, &host, NULL),
                   "type_of callback stopped");
    CU_ASSERT(rw_graph_verify(context, graph) && !rw_node_flags(graph, 2));
    ASSERT_TEXT(rw_graph_write(context, graph, NULL), before);
    free(before);
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    rw_context_free(context);
}

static void a_call_that_is_given_back_stays_as_it_was(void) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, "def forward(self, x):\n"
                                          "    y = f(x, Point(a=x), {1, 2})\n"
                                          "    return (y,)\n");
    char *before = graph_text(context, graph);
    rw_node y = node_named(graph, "y");
    CU_ASSERT(rw_node_change(context, graph, y, rw_node_call(context, graph, y), NULL));
    ASSERT_TEXT(rw_graph_write(context, graph, NULL), before);
    ASSERT_REFUSED(
        context,
        rw_graph_insert(context, graph, y, rw_node_call(context, graph, y), NULL, NULL, 1U << 20U),
        "no rw_flag");
    free(before);
    rw_graph_free(graph);
    rw_context_free(context);
}

void add_edit_tests(void) {
    CU_pSuite suite = CU_add_suite("edit", NULL, NULL);
    CU_ADD_TEST(suite, each_edit_shows_in_the_text_and_the_flags);
    CU_ADD_TEST(suite, an_edit_that_would_break_the_graph_changes_nothing);
    CU_ADD_TEST(suite, a_call_that_is_given_back_stays_as_it_was);
    CU_ADD_TEST(suite, a_parameter_is_static);
    CU_ADD_TEST(suite, a_subclass_flattens_into_static_tensors_and_plain_sizes);
    CU_ADD_TEST(suite, a_list_flattens_into_its_items);
    CU_ADD_TEST(suite, steps_run_in_order_and_only_in_their_stage);
    CU_ADD_TEST(suite, a_custom_pass_that_goes_wrong_is_named);
    CU_ADD_TEST(suite, a_built_in_pass_that_is_stopped_halfway_is_undone);
}
