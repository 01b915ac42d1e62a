// What the cache's key covers of a host, and what a hit leaves. tests/cli has it across processes.
#include <stdlib.h>

#include "tests/unit/hosting.h"

static const char sine[] = "def forward(self, x):\n"
                           "    y = torch.ops.aten.sin.default(x)\n"
                           "    return (torch.ops.t.mark.default(y),)\n";

typedef struct Answers {
    const char *type, *declaration;
    bool fuses;
    int64_t bound;
} Answers;

static bool declare(void *user, const char *name, const char **text) {
    *text = strcmp(name, "t::mark") == 0 ? ((const Answers *)user)->declaration : NULL;
    return true;
}

static bool type_of(void *user, rw_graph *graph, rw_node node, const char **type) {
    (void)graph, (void)node;
    *type = ((const Answers *)user)->type;
    return true;
}

static bool meta(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value) {
    (void)graph, (void)node, (void)key;
    *value = (rw_value){RW_BOOL, .as.integer = ((const Answers *)user)->fuses};
    return true;
}

static bool call_extern(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                        size_t count, rw_value *result) {
    (void)arguments, (void)count;
    return meta(user, graph, 0, name, result);
}

typedef struct Bench {
    rw_context *context;
    Folder folder;
    rw_cache *cache;
    rw_pipeline *pipeline;
    rw_host host;
    Answers answers;
    bool fused; // by the latest run
} Bench;

static Bench open_bench(const char *rules) {
    Bench bench = {rw_context_new(), make_temporary_folder(),
                   .host = {sizeof(rw_host), declare, type_of, .meta = meta, call_extern},
                   .answers = {"f32[s0]", "op t::mark(Tensor x) -> Tensor", true, 8}};
    bench.cache = rw_cache_new(bench.context, bench.folder.path, 0);
    bench.pipeline = post_grad_pipeline(bench.context, rules);
    rw_pipeline_set_cache(bench.pipeline, bench.cache);
    return bench;
}

static void close_bench(Bench *bench) {
    rw_cache_free(bench->cache);
    rw_pipeline_free(bench->pipeline);
    rw_context_free(bench->context);
    remove_folder(&bench->folder);
}

static rw_cache_use run(Bench *bench) {
    rw_graph *graph = read_graph(bench->context, sine);
    CU_ASSERT(rw_graph_bound(bench->context, graph, "s0", 2, bench->answers.bound));
    rw_cache_use use =
        run_post_grad(bench->context, bench->pipeline, graph, &bench->host, &bench->answers);
    bench->fused = strstr(rw_graph_write(bench->context, graph, NULL), "aten.cos") != NULL;
    rw_graph_free(graph);
    return use;
}

static void the_key_has_the_types_bounds_and_declarations_of_the_host(void) {
    Bench bench = open_bench("rule r { match aten.sin(x) where x.dtype == torch.float32 and "
                             "x.shape[0] < 9 rewrite aten.cos(x) }");
    bench.host.identity = "host";
    const Answers first = bench.answers;
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && bench.fused);
    bench.answers.type = "f16[s0]";
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && !bench.fused);
    bench.answers = first;
    bench.answers.bound = 100;
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && !bench.fused);
    bench.answers = first;
    bench.answers.declaration = "op t::mark(Tensor x) -> Tensor { tags random }";
    CU_ASSERT(run(&bench) == RW_CACHE_MISS);
    bench.answers = first;
    CU_ASSERT(run(&bench) == RW_CACHE_HIT && bench.fused);
    CU_ASSERT(rw_cache_count(bench.cache, RW_CACHE_MISS) == 4);
    CU_ASSERT(rw_cache_count(bench.cache, RW_CACHE_HIT) == 1);
    close_bench(&bench);
}

static bool may_rewrite(void *user, rw_graph *graph, const char *rule, rw_node node,
                        bool *allowed) {
    CU_ASSERT_STRING_EQUAL(rule, "r");
    CU_ASSERT(node == node_named(graph, "y"));
    CU_ASSERT(*allowed);
    *allowed = ((const Answers *)user)->fuses;
    return true;
}

static void a_host_that_may_turn_rewrites_down_gets_no_stored_run(void) {
    Bench bench = open_bench("rule r { match aten.sin(x) rewrite aten.cos(x) }");
    bench.host.identity = "host";
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && bench.fused);
    bench.host.may_rewrite = may_rewrite;
    CU_ASSERT(run(&bench) == RW_CACHE_OFF && bench.fused);
    bench.answers.fuses = false;
    CU_ASSERT(run(&bench) == RW_CACHE_OFF && !bench.fused);
    bench.host.may_rewrite = NULL;
    CU_ASSERT(run(&bench) == RW_CACHE_HIT && bench.fused);
    close_bench(&bench);
}

static void an_extern_needs_the_identity_of_its_host(void) {
    Bench bench = open_bench("extern fuses() -> bool\n"
                             "rule r { match aten.sin(x) where fuses() rewrite aten.cos(x) }");
    bench.host.declare = NULL;
    CU_ASSERT(
        rw_pipeline_configure(bench.context, bench.pipeline, RW_POST_GRAD, RW_MUTATION_BARRIER, 0));
    CU_ASSERT(run(&bench) == RW_CACHE_BYPASS && bench.fused);
    bench.answers.fuses = false;
    CU_ASSERT(run(&bench) == RW_CACHE_BYPASS && !bench.fused);
    bench.host.identity = "never";
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && !bench.fused);
    CU_ASSERT(run(&bench) == RW_CACHE_HIT && !bench.fused);
    bench.answers.fuses = true;
    bench.host.identity = "always";
    CU_ASSERT(run(&bench) == RW_CACHE_MISS && bench.fused);
    CU_ASSERT(rw_cache_count(bench.cache, RW_CACHE_BYPASS) == 2);
    close_bench(&bench);
}

static void a_run_that_reads_meta_is_never_stored(void) {
    Bench bench =
        open_bench("rule r { match aten.sin(x) where x.meta(\"k\") rewrite aten.cos(x) }");
    bench.host.identity = "host";
    CU_ASSERT(run(&bench) == RW_CACHE_BYPASS && bench.fused);
    bench.answers.fuses = false;
    CU_ASSERT(run(&bench) == RW_CACHE_BYPASS && !bench.fused);
    close_bench(&bench);
}

static rw_pass_status end_with(void *status, rw_context *context, rw_graph *graph) {
    (void)context, (void)graph;
    return *(const rw_pass_status *)status;
}

static void a_custom_pass_may_keep_a_run_out(void) {
    Bench bench = open_bench(NULL);
    rw_pass_status status = RW_PASS_DONE_UNCACHED;
    CU_ASSERT(rw_pipeline_add_custom(bench.context, bench.pipeline, RW_POST_GRAD, end_with, &status,
                                     "a"));
    CU_ASSERT(run(&bench) == RW_CACHE_BYPASS);
    status = RW_PASS_DONE;
    CU_ASSERT(run(&bench) == RW_CACHE_MISS);
    CU_ASSERT(run(&bench) == RW_CACHE_HIT);
    rw_pipeline_set_cache(bench.pipeline, NULL);
    CU_ASSERT(run(&bench) == RW_CACHE_OFF);
    close_bench(&bench);
}

static bool add_everything(rw_context *context, rw_graph *graph) {
    static const rw_value three[] = {
        {.kind = RW_NONE}, {RW_INT, .as.integer = INT64_MIN}, {.kind = RW_ELLIPSIS}};
    static const char *const keywords[] = {"from"};
    const rw_value arguments[] = {
        node_value(1),
        {RW_BOOL, .as.integer = 1},
        {RW_REAL, .as.real = -0.0},
        {RW_STRING, 3, .as.text = "a\0b"},
        {RW_DTYPE, .as.text = "bfloat16"},
        {RW_DEVICE, .as.text = "cuda:1"},
        {RW_NAME, .as.text = "torch.strided"},
        {RW_OPAQUE, .as.text = "<object>"},
        {RW_SLICE, 3, .as.items = three},
        {RW_DICT, 2, .as.items = three},
        {RW_TUPLE, 3, .as.items = three},
    };
    rw_call call = {RW_FUNCTION, "library.f", COUNT_OF(arguments), 1, arguments, keywords};
    rw_value result = node_value(2);
    return rw_graph_add(context, graph, &(rw_call){.form = RW_INPUT}, "in",
                        "f32[s1, Max(s1, 2*s2 - 1)//3][1, s1]cuda:0 offset=4 grad", RW_PARAMETER) &&
           rw_graph_add(context, graph, &call, NULL, "(Sym(s1*s2), None, i8[2] layout=sparse_coo)",
                        RW_PINNED) &&
           rw_graph_add(context, graph, &(rw_call){RW_OUTPUT, .count = 1, .arguments = &result},
                        NULL, NULL, 0);
}

static rw_pass_status rebuild(void *calls, rw_context *context, rw_graph *graph) {
    ++*(int *)calls;
    rw_graph *nested =
        rw_graph_clear(context, graph) ? rw_graph_add_nested(context, graph, "new") : NULL;
    return nested && add_everything(context, nested) && add_everything(context, graph)
               ? RW_PASS_DONE
               : RW_PASS_FAILED;
}

static void a_hit_restores_a_graph_that_was_rebuilt(void) {
    static const char nesting[] = "class G(torch.nn.Module):\n"
                                  "    def forward(self, x):\n"
                                  "        # a comment\n"
                                  "        return (torch.ops.higher_order.wrap(self.old, x),)\n"
                                  "    class old(torch.nn.Module):\n"
                                  "        def forward(self, y):\n"
                                  "            return (y,)\n";
    Bench bench = open_bench(NULL);
    rw_context *context = bench.context;
    int calls = 0;
    CU_ASSERT(rw_pipeline_add_custom(context, bench.pipeline, RW_POST_GRAD, rebuild, &calls, "a"));
    rw_graph *graphs[] = {read_graph(context, nesting), read_graph(context, nesting)};
    CU_ASSERT(run_post_grad(context, bench.pipeline, graphs[0], NULL, NULL) == RW_CACHE_MISS);
    CU_ASSERT(run_post_grad(context, bench.pipeline, graphs[1], NULL, NULL) == RW_CACHE_HIT);
    char *expected = graph_text(context, graphs[0]);
    ASSERT_TEXT(rw_graph_write(context, graphs[1], NULL), expected);
    const char *name = "";
    CU_ASSERT(rw_graph_nested(graphs[1], 0, &name) && !rw_graph_nested(graphs[1], 1, NULL));
    ASSERT_TEXT(name, "new");
    CU_ASSERT(calls == 1 && strstr(expected, "offset=4 grad") && !strstr(expected, "comment"));
    free(expected);
    rw_graph_free(graphs[0]);
    rw_graph_free(graphs[1]);
    close_bench(&bench);
}

static void a_hit_leaves_the_same_edits_to_read_back(void) {
    Bench bench = open_bench("rule r { match aten.sin(x) rewrite aten.cos(aten.neg(x)) }");
    rw_context *context = bench.context;
    bench.host.identity = "host";
    rw_graph *graphs[2];
    for (size_t i = 0; i < 2; i++) {
        graphs[i] = read_graph(context, sine);
        CU_ASSERT(run_post_grad(context, bench.pipeline, graphs[i], &bench.host, &bench.answers) ==
                  (i ? RW_CACHE_HIT : RW_CACHE_MISS));
    }
    unsigned all = 0;
    for (rw_node node = 0; node < 10; node++) {
        all |= rw_node_flags(graphs[1], node);
        CU_ASSERT(rw_node_flags(graphs[0], node) == rw_node_flags(graphs[1], node));
        CU_ASSERT(rw_node_origin(graphs[0], node) == rw_node_origin(graphs[1], node));
        CU_ASSERT(rw_graph_next(graphs[0], node) == rw_graph_next(graphs[1], node));
    }
    CU_ASSERT(all == (RW_CREATED | RW_ERASED | RW_CHANGED));
    rw_graph_free(graphs[0]);
    rw_graph_free(graphs[1]);
    close_bench(&bench);
}

void add_cache_tests(void) {
    CU_pSuite suite = CU_add_suite("cache", NULL, NULL);
    CU_ADD_TEST(suite, the_key_has_the_types_bounds_and_declarations_of_the_host);
    CU_ADD_TEST(suite, a_host_that_may_turn_rewrites_down_gets_no_stored_run);
    CU_ADD_TEST(suite, an_extern_needs_the_identity_of_its_host);
    CU_ADD_TEST(suite, a_run_that_reads_meta_is_never_stored);
    CU_ADD_TEST(suite, a_custom_pass_may_keep_a_run_out);
    CU_ADD_TEST(suite, a_hit_restores_a_graph_that_was_rebuilt);
    CU_ADD_TEST(suite, a_hit_leaves_the_same_edits_to_read_back);
}
