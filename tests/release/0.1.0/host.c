// A host that calls every function of include/rewright.h and prints what it gets.
// `host FOLDER` keeps a cache there. `host` alone prints the description of its rules.
#include <rewright.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rw_context *context;

#define MUST(call) must((call) != 0, #call)
#define SHOW(number) printf("%s = %lld\n", #number, (long long)(number))
#define NODE(n) {.kind = RW_NODE, .as.node = (n)}

static void must(bool done, const char *call) {
    if (done)
        return;
    fprintf(stderr, "%s failed\n%s", call, rw_context_messages(context));
    exit(1);
}

static const char rule_text[] =
    "import \"scale.rw\"\n"
    "param least: int\n"
    "extern accepts(x: Tensor, n: int) -> bool\n"
    "rule fuse { match host.slow(x) where accepts(x, least) and x.meta(\"layer\") == 3\n"
    "            rewrite host.fast(scaled(x)) }\n"
    "rule blocked { match aten.sin(aten.cos(x)) rewrite x }\n"
    "test \"leaves it\" { graph \"\"\"\ndef forward(self, x: \"f32[2]\"):\n"
    "    return (x.cos(),)\n\"\"\" expect fuse fires 0 }\n";

static bool declare(void *user, const char *name, const char **text) {
    (void)user;
    *text = NULL;
    if (!strcmp(name, "host::slow"))
        *text = "op host::slow(Tensor x) -> Tensor { tags costly }";
    if (!strcmp(name, "host::fast"))
        *text = "op host::fast(Tensor x) -> Tensor";
    if (!strcmp(name, "host::other"))
        *text = "op host::other(Tensor x, ...) -> Tensor";
    return true;
}

static bool type_of(void *user, rw_graph *graph, rw_node node, const char **type) {
    (void)user, (void)graph, (void)node;
    *type = "f32[s0, 4][4, 1]cpu";
    return true;
}

static bool meta(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value) {
    (void)graph, (void)node;
    if (!strcmp(key, "layer"))
        *value = (rw_value){.kind = RW_INT, .as.integer = *(int *)user};
    return true;
}

static bool call_extern(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                        size_t count, rw_value *result) {
    (void)user, (void)graph;
    bool fits = !strcmp(name, "accepts") && count == 2 && arguments[0].kind == RW_NODE &&
                arguments[1].as.integer == 8;
    *result = (rw_value){.kind = RW_BOOL, .as.integer = fits};
    return true;
}

static bool keep_going(void *user) {
    return user != NULL;
}

static rw_pass_status count_runs(void *user, rw_context *given, rw_graph *graph) {
    ++*(int *)user;
    return rw_graph_verify(given, graph) ? RW_PASS_DONE : RW_PASS_FAILED;
}

static rw_rules *compile_rules(void) {
    rw_rules *rules = rw_rules_new(context);
    MUST(rw_rules_add_directory(context, rules, "rules/lib"));
    MUST(rw_rules_add_text(context, rules, "host.rw", rule_text, strlen(rule_text)));
    MUST(rw_rules_set_param(context, rules, "least", &(rw_value){RW_INT, .as.integer = 8}));
    MUST(rw_rules_set_param_text(context, rules, "factor", "0.5"));
    MUST(rw_rules_compile(context, rules, declare, NULL));
    return rules;
}

static rw_graph *read_graph(const char *text) {
    rw_graph *graph = rw_graph_read(context, "graph.py", text, strlen(text), 0);
    MUST(graph);
    return graph;
}

static rw_node add(rw_graph *graph, rw_form form, const char *target, rw_node input,
                   const char *name, unsigned flags) {
    rw_value argument = NODE(input);
    rw_call call = {.form = form, .target = target, .count = input != 0, .arguments = &argument};
    rw_node node = rw_graph_add(context, graph, &call, name, NULL, flags);
    MUST(node);
    return node;
}

static rw_graph *build_graph(void) {
    rw_graph *graph = rw_graph_new(context);
    rw_node x = add(graph, RW_INPUT, NULL, 0, "x", RW_STATIC | RW_DISJOINT);
    rw_node w = add(graph, RW_ATTRIBUTE, "fc.weight", 0, "w", RW_PARAMETER);
    rw_node slow = add(graph, RW_FUNCTION, "host::slow.default", x, "slow", 0);
    rw_node cos = add(graph, RW_METHOD, "cos", slow, "cos", 0);
    rw_node sin = add(graph, RW_FUNCTION, "torch.sin", cos, "sin", 0);
    rw_value parts[] = {{RW_INT, .as.integer = 1}, {RW_NONE}, {RW_BOOL, .as.integer = 1}};
    rw_value arguments[] = {
        NODE(sin),
        NODE(cos),
        {RW_REAL, .as.real = 0.25},
        {RW_STRING, 2, .as.text = "abc"},
        {RW_DTYPE, .as.text = "float16"},
        {RW_DEVICE, .as.text = "cuda:0"},
        {RW_NAME, .as.text = "torch.strided"},
        {RW_OPAQUE, .as.text = "<thing>"},
        {RW_ELLIPSIS},
        {RW_LIST, 3, .as.items = parts},
        {RW_TUPLE, 1, .as.items = parts},
        {RW_SLICE, 3, .as.items = parts},
        {RW_DICT, 2, .as.items = parts},
        NODE(w),
    };
    rw_call call = {RW_FUNCTION, "host::other.default", 14, 0, arguments, NULL};
    rw_node other = rw_graph_add(context, graph, &call, "other", "f32[s0]", RW_PINNED);
    add(graph, RW_OUTPUT, NULL, other, NULL, 0);
    MUST(rw_graph_bound(context, graph, "s0", 2, INT64_MAX));
    return graph;
}

static void print_graph(rw_graph *graph) {
    for (rw_node node = rw_graph_next(graph, 0); node; node = rw_graph_next(graph, node)) {
        const rw_call *call = rw_node_call(context, graph, node);
        printf("form %d '%s' flags %#x origin %u users %zu kinds", call->form, call->target,
               rw_node_flags(graph, node), rw_node_origin(graph, node),
               rw_node_users(graph, node, NULL, 0));
        for (uint32_t i = 0; i < call->count; i++)
            printf(" %d", call->arguments[i].kind);
        for (uint32_t i = 0; i < call->keyword_count; i++)
            printf(" %s=", call->keywords[i]);
        puts("");
    }
    size_t size = 0;
    const char *text = rw_graph_write(context, graph, &size);
    MUST(text && size == strlen(text));
    puts(text);
}

static void print_result(rw_result *result) {
    MUST(result);
    uint64_t count;
    const char *name;
    for (size_t i = 0; (name = rw_result_fired(result, i, &count)); i++)
        printf("fired %s %d\n", name, (int)count);
    for (size_t i = 0; (name = rw_result_refused(result, i, &count)); i++)
        printf("refused %s %d\n", name, (int)count);
    printf("mutation %d, cache %d, nodes %zu to %zu\n", rw_result_mutation(result),
           rw_result_cache(result), rw_result_nodes_in(result), rw_result_nodes_out(result));
    rw_result_free(result);
}

static void rewrite(rw_rules *rules) {
    int layer = 3;
    rw_host host = {sizeof host, declare, type_of, type_of, meta, call_extern, keep_going, "1"};
    rw_pipeline *pipeline = rw_pipeline_new(context);
    MUST(rw_pipeline_add_rules(context, pipeline, RW_JOINT, rules));
    MUST(rw_pipeline_add_builtin(context, pipeline, RW_JOINT, "lift-params"));
    MUST(rw_pipeline_configure(context, pipeline, RW_JOINT, RW_MUTATION_PRECISE, RW_SKIP_NESTED));
    rw_graph *graph = build_graph();
    print_result(rw_pipeline_run(context, pipeline, RW_JOINT, graph, &host, &layer));
    print_graph(graph);
    rw_node inputs[4];
    size_t positions[4];
    SHOW(rw_graph_inputs(graph, inputs, 4));
    SHOW(rw_graph_static_inputs(graph, positions, 4));
    SHOW(positions[1]);
    printf("%s: %s\n", rw_node_name(graph, inputs[1]), rw_node_type(context, graph, inputs[1]));
    for (rw_format format = RW_TEXT; format <= RW_DOT; format++)
        MUST(strstr(rw_pipeline_explain(context, pipeline, RW_JOINT, graph, &host, &layer, "blocked",
                                        format), "blocked"));
    size_t passed, failed;
    MUST(rw_rules_test(context, rules, "host.rw", &host, &layer, &passed, &failed));
    printf("%zu passed, %zu failed\n", passed, failed);
    rw_graph_free(graph);
    rw_pipeline_free(pipeline);
}

static void edit(void) {
    rw_graph *graph = read_graph("def forward(self, pair, x):\n    a = pair[0]\n"
                                 "    b = x.sin()\n    c = a + b\n    return (c,)\n");
    rw_node pair = rw_graph_next(graph, 0), x = rw_graph_next(graph, pair);
    rw_node c = rw_graph_previous(graph, rw_graph_previous(graph, 0));
    rw_node b = rw_graph_previous(graph, c);
    rw_value arguments[] = {NODE(x), {RW_INT, .as.integer = 1}};
    rw_call call = {RW_FUNCTION, "torch.sum", 2, 1, arguments, (const char *[]){"dim"}};
    rw_node sum = rw_graph_insert(context, graph, c, &call, "total", "f32[2]", 0);
    MUST(rw_node_replace(context, graph, b, sum));
    MUST(rw_node_erase(context, graph, b));
    MUST(rw_node_move(context, graph, sum, rw_graph_next(graph, x)));
    call.target = "torch.mean";
    MUST(rw_node_change(context, graph, sum, &call, "f32[3]"));
    MUST(rw_node_mark(context, graph, pair, RW_STATIC | RW_DISJOINT));
    MUST(rw_node_unmark(context, graph, pair, RW_DISJOINT));
    rw_part parts[] = {{NULL, "f32[3]", 0}, {NULL, NULL, RW_SCALAR}};
    MUST(rw_graph_flatten(context, graph, pair, parts, 2, NULL, NULL));
    rw_graph *body = rw_graph_add_nested(context, graph, "body");
    add(body, RW_OUTPUT, NULL, add(body, RW_INPUT, NULL, 0, "y", 0), NULL, 0);
    const char *name;
    MUST(rw_graph_nested(graph, 0, &name) == body && !strcmp(name, "body"));
    print_graph(graph);

    SHOW(rw_node_erase(context, graph, sum));
    MUST(strstr(rw_context_messages(context), "error"));
    MUST(strstr(rw_context_json(context), "\"errors\""));
    rw_context_clear(context);
    MUST(rw_graph_clear(context, graph));
    SHOW(add(graph, RW_INPUT, NULL, 0, "again", 0));
    rw_graph_free(graph);
}

static void use_cache(const char *folder) {
    int runs = 0;
    rw_rules *rules = rw_rules_new(context);
    MUST(rw_rules_add_file(context, rules, "rules/small.rw"));
    MUST(rw_rules_keep_only(context, rules, "twice"));
    MUST(rw_rules_check(context, rules));
    SHOW(rw_context_warnings(context));
    rw_cache *cache = rw_cache_new(context, folder, 0);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    MUST(rw_pipeline_add_rules(context, pipeline, RW_POST_GRAD, rules));
    MUST(rw_pipeline_add_custom(context, pipeline, RW_POST_GRAD, count_runs, &runs, "1"));
    rw_pipeline_set_cache(pipeline, cache);
    for (int i = 0; i < 2; i++) {
        rw_graph *graph = read_graph("def forward(self, x: \"f32[2]\"):\n    return (-(-x)).sin()\n");
        print_result(rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, NULL, NULL));
        rw_graph_free(graph);
    }
    SHOW(runs);
    SHOW(rw_cache_count(cache, RW_CACHE_HIT));
    rw_cache_free(cache);
    rw_rules_free(rules);
    rw_pipeline_free(pipeline);
}

int main(int count, char **arguments) {
    context = rw_context_new();
    rw_rules *rules = compile_rules();
    if (count < 2) {
        puts(rw_rules_describe(context, rules));
    } else {
        MUST(*rw_version() && *rw_engine_key() && *rw_rules_digest(rules));
        MUST(strstr(rw_rules_draw(context, rules), "digraph"));
        SHOW(rw_rules_have_stage(rules, RW_PRE_GRAD));
        SHOW(rw_rules_op_has_tag(rules, "host::slow.default", "costly"));
        puts(rw_rules_extern(rules, 0));
        rewrite(rules);
        edit();
        use_cache(arguments[1]);
    }
    rw_rules_free(rules);
    rw_context_free(context);
}
