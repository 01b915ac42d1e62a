#include "graph/text/read.h"
#include "graph/text/write.h"
#include "tests/unit/support.h"

static Graph *read_text(Pool *pool, const char *text) {
    Graph *graph = graph_new(pool->report);
    graph_read(graph, "test", text, strlen(text), 0);
    return graph;
}

static const char *written(Pool *pool, const Graph *graph) {
    Text text = {.pool = pool};
    graph_verify(graph);
    graph_write(&text, graph);
    return text_string(&text);
}

// Also checks that the text reads back the same, and frees the graph.
static void assert_written(Pool *pool, Graph *graph, const char *expected) {
    ASSERT_TEXT(written(pool, graph), expected);
    graph_free(graph);
    graph = read_text(pool, expected);
    ASSERT_TEXT(written(pool, graph), expected);
    graph_free(graph);
}

static NodeId add(Graph *graph, NodeId after, Call call, const char *type) {
    NodeId node = graph_make(graph, &call);
    graph_attach(graph, node, after);
    if (type)
        graph_node(graph, node)->type = type_read(&graph->types, type, strlen(type))->id;
    return node;
}

#define CALL(call_form, call_target, ...)                                                          \
    ((Call){.form = (call_form),                                                                   \
            .target = (call_target),                                                               \
            .arguments = (Value[]){__VA_ARGS__},                                                   \
            .count = COUNT_OF(((Value[]){__VA_ARGS__}))})

static void replace(Graph *graph, NodeId old, NodeId replacement) {
    while (graph_node(graph, old)->users)
        graph_rewire(graph, graph_node(graph, old)->users, replacement);
    graph_erase(graph, old);
}

POOL_TEST(keeps_what_fx_prints) {
    static const char *const texts[] = {
        "import torch\n"
        "from library import kernels as k\n"
        "\n"
        "def forward(self, x : torch.Tensor, /, n : int = -2, *rest, on = True) -> torch.Tensor:\n"
        "    _rest = rest\n"
        "    # why\n"
        "    a = k.fused();  a = None  # what\n"
        "    n += 1;  m = n;  n = None\n"
        "    b = _operator_abs(x);  x = None\n"
        "    return {'\\xa0': b, 'all': (m, _rest)}\n",

        "def forward(\n"
        "    self,\n"
        "    x: \"f32[2]\",  # PlainAOTInput(idx=0)\n"
        "):\n"
        "    x *= -1;  y: \"f32[2]\" = x\n"
        "    return (\n"
        "        x,  # PlainAOTOutput(idx=0)\n"
        "        y,\n"
        "    )\n",

        "class Repro(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "\n"
        "    def forward(self, args_list):\n"
        "        args_iter = iter(args_list)\n"
        "        x = next(args_iter)\n"
        "        args_list.clear()\n"
        "        return x\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_written(pool, read_text(pool, texts[i]), texts[i]);
}

POOL_TEST(names_every_node_once) {
    assert_written(pool,
                   read_text(pool, "def f(x, device):\n"
                                   "  x = (x * 2).sum() * torch.mul(x, device)\n"
                                   "  mul = x.to(torch.device('cpu')).__and__(1)\n"
                                   "  return (-2) ** mul"),
                   "def f(x, device_1):\n"
                   "    mul_1 = x * 2\n"
                   "    sum_1 = mul_1.sum();  mul_1 = None\n"
                   "    mul_2 = torch.mul(x, device_1);  x = device_1 = None\n"
                   "    x_1 = sum_1 * mul_2;  sum_1 = mul_2 = None\n"
                   "    to = x_1.to(device(type='cpu'));  x_1 = None\n"
                   "    mul = to.__and__(1);  to = None\n"
                   "    pow_1 = (-2) ** mul;  mul = None\n"
                   "    return pow_1\n");
}

POOL_TEST(augmenting_leaves_a_number_that_is_still_needed) {
    Graph *graph = read_text(pool, "def forward(self, n: \"Sym(s0)\"):\n"
                                   "    v = n * 1\n"
                                   "    v += 1;  v_1: \"Sym(s0 + 1)\" = v\n"
                                   "    return (v_1, n)\n");
    replace(graph, 2, 1);
    assert_written(pool, graph,
                   "def forward(self, n: \"Sym(s0)\"):\n"
                   "    v_1: \"Sym(s0 + 1)\" = n;  v_1 += 1\n"
                   "    return (v_1, n)\n");
}

POOL_TEST(comments_follow_rewrites) {
    Graph *graph = read_text(pool, "def forward(self, x):\n"
                                   "    first = x.abs()\n"
                                   "    # File: m.py:1\n"
                                   "    a = x * 1\n"
                                   "    b: \"f32[2]\" = a.sin()\n"
                                   "    # File: m.py:2\n"
                                   "    c = b.cos()\n"
                                   "    # File: m.py:3\n"
                                   "    d = c.exp()\n"
                                   "    # fused\n"
                                   "    add_norm = d + 1\n"
                                   "    return (add_norm, first)\n");
    replace(graph, 3, 1);
    graph_move(graph, 2, 5);
    NodeId made = add(graph, 4, CALL(FORM_FUNCTION, "demo::add_norm.default", value_node(4)),
                      "f32[2][1]cpu grad");
    graph_set_origin(graph, made, 7);
    replace(graph, 7, made);
    graph_set_node_text(graph, 4, (NodeText){.name = "b"});
    graph_node(graph, 4)->type = graph_node(graph, 5)->type = graph_node(graph, made)->type;
    ASSERT_TEXT(graph_source_line(graph, made), "m.py:3");
    ASSERT_TEXT(written(pool, graph),
                "def forward(self, x):\n"
                "    # File: m.py:1\n"
                "    b: \"f32[2][1]cpu\" = x.sin()\n"
                "\n"
                "    # File: m.py:3\n"
                "    # fused\n"
                "    add_norm_1: \"f32[2][1]cpu\" = torch.ops.demo.add_norm.default(b)\n"
                "\n"
                "    # File: m.py:2\n"
                "    c = b.cos();  b = None\n"
                "\n"
                "    # No stacktrace found for following nodes\n"
                "    first = x.abs();  x = None\n"
                "\n"
                "    # File: m.py:3\n"
                "    d = c.exp();  c = d = None\n"
                "    return (add_norm_1, first)\n");
    graph_free(graph);
}

POOL_TEST(new_inputs_make_the_signature_flat) {
    Graph *graph = read_text(pool, "def forward(self, primals, tangents):\n"
                                   "    p: \"f32[2]\";\n"
                                   "    p, tangents_1, = fx_pytree.tree_flatten_spec([], s)\n"
                                   "    return pytree.tree_unflatten([p], self._out_spec)\n");
    NodeId token = add(graph, 0, (Call){.form = FORM_INPUT}, "f32[0]");
    graph_node(graph, token)->flags |= NODE_TOKEN;
    graph_node(graph, 1)->flags |= NODE_STATIC | NODE_PARAMETER;
    assert_written(pool, graph,
                   "def forward(self, arg: \"f32[0]\", p: \"f32[2]\", tangents_1):\n"
                   "    # rewright: static=p parameter=p token=arg\n"
                   "    return [p]\n");
}

POOL_TEST(writes_graphs_from_a_host) {
    Graph *graph = graph_new(pool->report);
    NodeId x = add(graph, 0, (Call){.form = FORM_INPUT}, "f32[2][1]cpu offset=4 grad");
    graph_set_node_text(graph, x, (NodeText){.name = "a b"});
    graph_node(graph, x)->flags |= NODE_TANGENT;
    NodeId last = add(graph, x, (Call){.form = FORM_ATTRIBUTE, .target = "0.if"}, "f32[] nograd");
    Call call = CALL(FORM_FUNCTION, "my.f", value_text(VALUE_OPAQUE, "<a>\n'"),
                     value_text(VALUE_NAME, "aten::random.from"), value_node(last));
    call.keywords = (const char *[]){"from"};
    call.keyword_count = 1;
    last = add(graph, last, call, "(f32[2], None)");
    last = add(graph, last, CALL(FORM_FUNCTION, "<lambda>", value_node(last)), "Sym(zf0)");
    last = add(graph, last, CALL(FORM_METHOD, "in", value_node(last)), NULL);
    add(graph, last, CALL(FORM_OUTPUT, NULL, value_node(last)), NULL);
    add(graph_add_child(graph, "1"), 0, CALL(FORM_OUTPUT, NULL, NONE_VALUE), NULL);
    assert_written(
        pool, graph,
        "class GraphModule(torch.nn.Module):\n"
        "    def forward(self, a_b: \"f32[2][1]cpu offset=4 grad\"):\n"
        "        # rewright: tangent=a_b global=my\n"
        "        _0_if: \"f32[] nograd\" = getattr(getattr(self, \"0\"), \"if\")\n"
        "        f: \"(f32[2], None)\" = my.f(opaque(\"<a>\\n'\"), getattr(torch.ops.aten"
        ".random, \"from\"), **{'from': _0_if});  _0_if = None\n"
        "        _lambda_: \"Sym(float)\" = opaque('<lambda>')(f);  f = None\n"
        "        in_1 = getattr(_lambda_, 'in')();  _lambda_ = None\n"
        "        return in_1\n"
        "\n"
        "    class _1(torch.nn.Module):  # attribute: 1\n"
        "        def forward(self):\n"
        "            return None\n");
}

POOL_TEST(describes_nodes) {
    static const char *const expected[] = {"X",
                                           "x *= 2",
                                           "y[0] = 1",
                                           "y.sin()",
                                           "add = torch.add(sin, y, alpha = 2)",
                                           "return (add,)"};
    Graph *graph = read_text(pool, "def forward(self, X):\n"
                                   "    x = X\n"
                                   "    x *= 2;  y = x\n"
                                   "    y[0] = 1\n"
                                   "    add = torch.add(y.sin(), y, alpha=2)\n"
                                   "    return (add,)\n");
    for (NodeId node = 1; node <= COUNT_OF(expected); node++) {
        Text text = {.pool = pool};
        graph_describe(&text, graph, node);
        ASSERT_TEXT(text_string(&text), expected[node - 1]);
    }
    graph_free(graph);
}

void add_graph_write_tests(void) {
    CU_pSuite suite = CU_add_suite("graph_write", NULL, NULL);
    CU_ADD_TEST(suite, keeps_what_fx_prints);
    CU_ADD_TEST(suite, names_every_node_once);
    CU_ADD_TEST(suite, augmenting_leaves_a_number_that_is_still_needed);
    CU_ADD_TEST(suite, comments_follow_rewrites);
    CU_ADD_TEST(suite, new_inputs_make_the_signature_flat);
    CU_ADD_TEST(suite, writes_graphs_from_a_host);
    CU_ADD_TEST(suite, describes_nodes);
}
