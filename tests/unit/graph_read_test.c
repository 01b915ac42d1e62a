#include "graph/text/read.h"
#include "graph/text/write.h"
#include "tests/unit/support.h"

typedef struct Reading {
    Graph *graph;
    const char *text;
    size_t size;
} Reading;

static void read_and_verify(void *argument) {
    const Reading *reading = argument;
    graph_read(reading->graph, "test", reading->text, reading->size, 0);
    graph_verify(reading->graph);
}

static Graph *read_text(Pool *pool, const char *text) {
    Reading reading = {graph_new(pool->report), text, strlen(text)};
    if (!report_guard(pool->report, read_and_verify, &reading)) {
        graph_free(reading.graph);
        report_leave(pool->report);
    }
    return reading.graph;
}

static Graph *read_lines(Pool *pool, const char *body) {
    return read_text(pool, pool_format(pool, "def forward(self, x, y):\n    %s\n", body));
}

static void write_hole(Text *out, Value hole, const void *context) {
    (void)context;
    text_format(out, "$%u", hole.count);
}

// "form target(arguments) inputs" for each node but the inputs and the output.
static const char *summary(Pool *pool, const Graph *graph) {
    static const char forms[] = {
        [FORM_ATTRIBUTE] = 'a', [FORM_FUNCTION] = 'f', [FORM_METHOD] = 'm', [FORM_MODULE] = '@'};
    Text out = {.pool = pool};
    FOR_EACH_NODE (graph, node) {
        const Call *call = graph_call(graph, node);
        if (call->form == FORM_INPUT || call->form == FORM_OUTPUT)
            continue;
        text_format(&out, "%s%c %s", out.size ? "; " : "", forms[call->form], call->target);
        value_write(&out, value_items(VALUE_LIST, call->arguments, call->count), write_hole, NULL);
        for (uint32_t i = 0; i < call->input_count; i++)
            text_format(&out, " %u", graph_input(graph, node, i));
    }
    return text_string(&out);
}

POOL_TEST(makes_nodes) {
    static const char *const cases[][2] = {
        {"torch.ops.aten.add.Tensor(x, -1)", "f aten::add.Tensor[$0, -1] 1"},
        {"aten.add(y, x, alpha=2)", "f aten::add[$0, $1, 2] 2 1"},
        {"torch.ops.aten.random.from(x, from=1)", "f aten::random.from[$0, 1] 1"},
        {"F.relu(x)", "f torch.nn.functional.relu[$0] 1"},
        {"math_sqrt(x)", "f math.sqrt[$0] 1"},
        {"library.kernel(x)", "f library.kernel[$0] 1"},
        {"(-x + y).sin()", "f operator.neg[$0] 1; f operator.add[$0, $1] 3 2; m sin[$0] 4"},
        {"x & y | 1", "f operator.and_[$0, $1] 1 2; f operator.or_[$0, 1] 3"},
        {"-2 ** x", "f operator.pow[2, $0] 1; f operator.neg[$0] 3"},
        {"x.T", "f getattr[$0, 'T'] 1"},
        {"x[1:, None]", "f operator.getitem[$0, (slice(1, None, None), None)] 1"},
        {"x += 1;  z = x\n    x + z", "f operator.iadd[$0, 1] 1; f operator.add[$0, $1] 3 3"},
        {"z = x;  z += 1\n    x + z", "f operator.iadd[$0, 1] 1; f operator.add[$0, $1] 1 3"},
        {"x[0] = y;  z = x\n    -z", "f operator.setitem[$0, 0, $1] 1 2; f operator.neg[$0] 1"},
        {"a, b = x", "f operator.getitem[$0, 0] 1; f operator.getitem[$0, 1] 1"},
        {"z = x\nx = y\n    x - z", "f operator.sub[$0, $1] 2 1"},
        {"getattr(self.a, \"0\").w", "a a.0.w[]"},
        {"getattr(self, \"0\")(x)", "@ 0[$0] 1"},
        {"x(y)", "m __call__[$0, $1] 1 2"},
        {"f(-9223372036854775808, 'a\\n\\x41\\u00e9')",
         "f f[-9223372036854775808, 'a\\nA\xC3\xA9']"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Graph *graph = read_lines(pool, pool_format(pool, "%s\n    return None", cases[i][0]));
        ASSERT_TEXT(summary(pool, graph), cases[i][1]);
        graph_free(graph);
    }
}

POOL_TEST(makes_constants) {
    static const struct {
        const char *text;
        ValueKind kind;
        const char *value;
    } cases[] = {
        {"torch.half", VALUE_DTYPE, NULL},
        {"device(type='cuda', index=0)", VALUE_DEVICE, "cuda:0"},
        {"torch.device('cpu')", VALUE_DEVICE, "cpu"},
        {"torch.strided", VALUE_NAME, "torch.strided"},
        {"torch.ops.higher_order.cond", VALUE_NAME, "higher_order::cond"},
        {"Side.LEFT", VALUE_NAME, "Side.LEFT"},
        {"<class 'float'>", VALUE_NAME, "float"},
        {"<function <lambda> at 0x7f>", VALUE_OPAQUE, "<function <lambda> at 0x7f>"},
        {"(1-2j)", VALUE_OPAQUE, "(1-2j)"},
        {"9223372036854775808", VALUE_OPAQUE, "9223372036854775808"},
        {"torch.Tensor(size=[2], dtype=float32)", VALUE_OPAQUE, NULL},
        {"torch.Size([2, x])", VALUE_TUPLE, NULL},
        {"shapes_Point(x, y=1)", VALUE_CONSTRUCT, NULL},
        {"{1, 2}", VALUE_CONSTRUCT, NULL},
        {"{'a': x}", VALUE_DICT, NULL},
        {"slice(3)", VALUE_SLICE, NULL},
        {"-float('inf')", VALUE_REAL, NULL},
        {"Ellipsis", VALUE_ELLIPSIS, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Graph *graph = read_lines(pool, pool_format(pool, "return f(%s)", cases[i].text));
        Value value = graph_call(graph, 3)->arguments[0];
        CU_ASSERT_EQUAL(graph->live_count, 4);
        CU_ASSERT_EQUAL(value.kind, cases[i].kind);
        if (cases[i].value && value_has_text(value))
            ASSERT_TEXT(value.text, cases[i].value);
        graph_free(graph);
    }
}

POOL_TEST(labels_and_types_nodes) {
    Graph *graph = read_text(pool, "def forward(self, primals, tangents):\n"
                                   "  # rewright: static=p,a pinned=n\n"
                                   "  P: \"f32[s0]\"; tangents_1: \"what\";\n"
                                   "  P, tangents_1, = fx_pytree.tree_flatten_spec([], s)\n"
                                   "  p = P\n"
                                   "  # File: m.py:3 in f, code: def forward(self): pass\n"
                                   "  n : int = p.size(0)\n"
                                   "  a: \"Sym(s0)\" = self.a\n"
                                   "  # No stacktrace found for following nodes\n"
                                   "  b = p * n\n"
                                   "  return pytree.tree_unflatten([b], self._out_spec)\n");
    CU_ASSERT_EQUAL(graph->live_count, 6);
    ASSERT_TEXT(graph_node_text(graph, 1).name, "P");
    ASSERT_TEXT(graph_node_text(graph, 1).annotation, "\"f32[s0]\"");
    CU_ASSERT(graph_call(graph, 1)->hint == TYPE_TENSOR && graph_type(graph, 1)->count == 1);
    CU_ASSERT(graph_call(graph, 2)->hint == TYPE_UNKNOWN && !graph_node(graph, 2)->type);
    CU_ASSERT(graph_call(graph, 3)->hint == TYPE_SCALAR && !graph_node(graph, 3)->type);
    CU_ASSERT(graph_call(graph, 4)->hint == TYPE_SCALAR && graph_node(graph, 4)->type);
    CU_ASSERT_EQUAL(graph_node(graph, 1)->flags, NODE_LIVE | NODE_STATIC);
    CU_ASSERT_EQUAL(graph_node(graph, 2)->flags, NODE_LIVE | NODE_TANGENT);
    CU_ASSERT_EQUAL(graph_node(graph, 3)->flags, NODE_LIVE | NODE_PINNED);
    CU_ASSERT_EQUAL(graph_node(graph, 4)->flags, NODE_LIVE | NODE_STATIC);
    CU_ASSERT_EQUAL(graph_call(graph, 6)->arguments[0].kind, VALUE_LIST);
    ASSERT_TEXT(graph_source_line(graph, 4), "m.py:3 in f, code: def forward(self): pass");
    CU_ASSERT(!graph_source_line(graph, 1) && !graph_source_line(graph, 5));
    graph_free(graph);
}

static const char nested[] = "class <lambda>(torch.nn.Module):\n"
                             "    def forward(self, x: \"f32[2]\", n = 3):\n"
                             "        add: \"f32[2]\" = x + n\n"
                             "        add_1 = f(add, 'a', self.outer);  x = n = None\n"
                             "        return add_1\n"
                             "    class outer(torch.nn.Module):\n"
                             "        def forward(self, x):\n"
                             "            return pytree.tree_unflatten([x], self._out_spec)\n"
                             "        class inner(torch.nn.Module):\n"
                             "            def forward(self):\n"
                             "                return ()\n"
                             "    class other(torch.nn.Module):\n"
                             "        def forward(self, x):\n"
                             "            return (x,)\n";

POOL_TEST(nests_graphs) {
    Graph *graph = read_text(pool, nested);
    CU_ASSERT_EQUAL(graph->children.count, 2);
    CU_ASSERT_PTR_NOT_NULL(graph_child(graph, "other"));
    CU_ASSERT_PTR_NOT_NULL(graph_child(graph_child(graph, "outer"), "inner"));
    graph_free(graph);
}

static void read_whole(Pool *pool, const void *text) {
    graph_free(read_text(pool, text));
}

// Only a cut between a `return` and the next class leaves a whole graph.
POOL_TEST(refuses_every_cut) {
    for (size_t size = 0; size < sizeof nested - 1; size++) {
        const char *text = pool_string(pool, nested, size);
        const char *rest = nested + size + strspn(nested + size, " \n");
        if (size && (!*rest || starts_with(rest, "class ")))
            ASSERT_SUCCEEDS(read_whole, text);
        else
            ASSERT_FAILS(read_whole, text, "test:");
    }
}

static void read_body_text(Pool *pool, const void *body) {
    graph_free(read_lines(pool, body));
}

static void locates_faults(void) {
    static const char *const cases[][2] = {
        {"value = x\n    return valeu",
         "3:12: error: 'valeu' is not defined; did you mean 'value'"},
        {"return z.sin()", "2:12: error: 'z' is not defined"},
        {"return hidden.T", "2:12: error: 'hidden' is not defined; if it is a module, import it"},
        {"z = -x;  x = None\n    return x", "3:12: error: 'x' is used after"},
        {"del x, y\n    return y", "3:12: error: 'y' is used after"},
        {"if x: return y", "2:5: error: 'if' cannot be part of a graph"},
        {"return [a for a in x]", "2:15: error: 'for' cannot be part"},
        {"return x +", "2:15: error: the line ends in the middle"},
        {"return f(x y)", "2:16: error: unexpected 'y'"},
        {"return f(x,\n", "2:13: error: this bracket is never closed"},
        {"return 'a", "2:12: error: this string is never closed"},
        {"return '\\x4'", "2:13: error: this escape"},
        {"return x $ y", "2:14: error: unexpected character"},
        {"return f(a=1, a=2)", "2:19: error: the argument 'a' is given twice"},
        {"return f(a=1, x)", "2:19: error: an argument with no name follows"},
        {"return f(*x)", "2:14: error: only a list"},
        {"return f(**x)", "2:14: error: only a dict"},
        {"a = [x]\n    a.append(y)\n    return a", "3:5: error: a graph cannot change a list"},
        {"a, b = x, y, x\n    return a", "2:5: error: the value cannot be unpacked into 2"},
        {"f(x) = 1\n    return x", "2:5: error: expected the name of a variable"},
        {"# rewright: statc=x\n    return x",
         "2:17: error: there is no flag 'statc'; did you mean"},
        {"# rewright: static=w\n    return x", "2:24: error: the graph has no node 'w'"},
        {"# rewright: static\n    return x", "2:17: error: expected a flag"},
        {"z = x + y", "2:14: error: the graph ends here, with no 'return'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(read_body_text, cases[i][0], cases[i][1]);
    ASSERT_FAILS(read_whole, "def forward(a, a): return a\n", "two inputs are called 'a'");
    ASSERT_FAILS(read_whole, "def forward(a, b=a): return a\n", "must be a constant");
}

static const char *repeat(Pool *pool, const char *part, int count) {
    Text text = {.pool = pool};
    while (count--)
        text_put(&text, part);
    return text_string(&text);
}

POOL_TEST(names_its_limits) {
    ASSERT_FAILS(read_body_text, repeat(pool, "(", 100000), "limit of 200");
    ASSERT_FAILS(read_body_text, repeat(pool, "x + ", 100000), "limit of 200");
    ASSERT_FAILS(read_body_text, repeat(pool, "x = [x]\n", 100), "limit of 64");
    ASSERT_FAILS(read_body_text, repeat(pool, "x = [x, x]\n", 60), "limit on list items");
    Text classes = {.pool = pool};
    for (int depth = 0; depth < 40; depth++)
        text_format(&classes, "%*sclass a:\n%*s def forward(): return 1\n", depth, "", depth, "");
    ASSERT_FAILS(read_whole, text_string(&classes), "test:65:33: error: graphs nest deeper");
}

void add_graph_read_tests(void) {
    CU_pSuite suite = CU_add_suite("graph_read", NULL, NULL);
    CU_ADD_TEST(suite, makes_nodes);
    CU_ADD_TEST(suite, makes_constants);
    CU_ADD_TEST(suite, labels_and_types_nodes);
    CU_ADD_TEST(suite, nests_graphs);
    CU_ADD_TEST(suite, refuses_every_cut);
    CU_ADD_TEST(suite, locates_faults);
    CU_ADD_TEST(suite, names_its_limits);
}
