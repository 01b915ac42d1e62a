// Fails each allocation of a whole run in turn. These definitions of base/system.h take the place
// of the library's in the test program.
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/source.h"
#include "base/system.h"
#include "ops/cache.h"
#include "tests/unit/hosting.h"

static _Thread_local struct {
    bool counting;
    bool keeps_failing;
    long until_failure;
    long live;
    size_t bytes; // held, whether counting or not
} allocations;

void *system_resize(void *block, size_t size) {
    if (allocations.counting) {
        allocations.until_failure--;
        if (allocations.until_failure == 0 ||
            (allocations.until_failure < 0 && allocations.keeps_failing))
            return NULL;
        allocations.live += !block;
    }
    allocations.bytes -= malloc_usable_size(block);
    void *moved = realloc(block, size);
    allocations.bytes += malloc_usable_size(moved);
    return moved;
}

void system_free(void *block) {
    allocations.live -= allocations.counting && block;
    allocations.bytes -= malloc_usable_size(block);
    free(block);
}

typedef struct Work {
    const char *rules;
    rw_stage stage;
    char *graph;
    size_t size;
    bool (*act)(rw_context *context, const struct Work *work, rw_graph *graph);
    bool hits; // the cache's folder is kept from one run to the next
    Folder folder;
} Work;

static bool rewrite(rw_context *context, const Work *work, rw_graph *graph) {
    rw_rules *rules = rw_rules_new(context);
    rw_pipeline *pipeline = rules ? rw_pipeline_new(context) : NULL;
    bool ready = pipeline && rw_rules_add_file(context, rules, work->rules) &&
                 rw_rules_compile(context, rules, NULL, NULL) &&
                 rw_pipeline_add_rules(context, pipeline, work->stage, rules);
    rw_result *result =
        ready ? rw_pipeline_run(context, pipeline, work->stage, graph, NULL, NULL) : NULL;
    bool done = result && rw_graph_write(context, graph, NULL);
    if (done)
        CU_ASSERT(rw_result_nodes_out(result) < rw_result_nodes_in(result));
    rw_result_free(result);
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    return done;
}

// True if the run reached the allocation that was to fail.
static bool run_failing(const Work *work, long which, bool keeps_failing) {
    allocations.counting = true;
    allocations.keeps_failing = keeps_failing;
    allocations.until_failure = which;
    allocations.live = 0;
    rw_context *context = rw_context_new();
    rw_graph *graph = context ? rw_graph_read(context, "graph", work->graph, work->size, 0) : NULL;
    bool done = graph && work->act(context, work, graph);
    bool failed = allocations.until_failure <= 0;
    allocations.keeps_failing = false;
    allocations.until_failure = -1;
    CU_ASSERT(done != failed);
    if (context && failed)
        CU_ASSERT(strstr(rw_context_messages(context), "error: out of memory") != NULL);
    if (graph)
        CU_ASSERT(rw_graph_verify(context, graph));
    rw_graph_free(graph);
    rw_context_free(context);
    allocations.counting = false;
    CU_ASSERT(allocations.live == 0);
    return failed;
}

static void fail_each_of(const Work *work) {
    long which = 1;
    while (run_failing(work, which, false) && run_failing(work, which, true))
        which++;
    CU_ASSERT(which > 10);
}

static void fail_each(const char *rules, const char *path, rw_stage stage) {
    enum { ROOM = 1 << 20 };
    FILE *file = fopen(path, "rb");
    CU_ASSERT_FATAL(file != NULL);
    Work work = {rules, stage, malloc(ROOM), .act = rewrite};
    work.size = work.graph && file ? fread(work.graph, 1, ROOM, file) : 0;
    CU_ASSERT(file && fclose(file) == 0);
    fail_each_of(&work);
    free(work.graph);
}

static void one_file_before_autograd(void) {
    fail_each("examples/rms_norm.rw", "tests/graphs/llama_bf16.pre_grad.py", RW_PRE_GRAD);
}

static void the_library_on_a_joint_graph(void) {
    fail_each("std/all.rw", "tests/graphs/gpt2_dynamic.joint.py", RW_JOINT);
}

static rw_pass_status edit(void *user, rw_context *context, rw_graph *graph) {
    (void)user;
    static const rw_part parts[] = {{"a", "f32[s0]", 0}, {"n", NULL, RW_SCALAR}};
    rw_node output = rw_graph_previous(graph, 0);
    rw_value input = node_value(1);
    rw_call call = {RW_FUNCTION, "torch.sin", .count = 1, .arguments = &input};
    rw_node made = rw_graph_insert(context, graph, output, &call, "made", NULL, 0);
    call.target = "torch.cos";
    return made && rw_node_change(context, graph, made, &call, "f32[s0]") &&
                   rw_graph_flatten(context, graph, 1, parts, 2, "library.join", NULL)
               ? RW_PASS_DONE
               : RW_PASS_FAILED;
}

static bool run_passes(rw_context *context, const Work *work, rw_graph *graph) {
    static const char *const passes[] = {"lift-params", "thread-effects", "drop-tokens", "freeze",
                                         "mark-constants"};
    rw_cache *cache = rw_cache_new(context, work->folder.path, 0);
    rw_pipeline *pipeline = cache ? rw_pipeline_new(context) : NULL;
    bool ready =
        pipeline && rw_pipeline_add_custom(context, pipeline, work->stage, edit, NULL, "e");
    for (size_t i = 0; ready && i < COUNT_OF(passes); i++)
        ready = rw_pipeline_add_builtin(context, pipeline, work->stage, passes[i]);
    if (ready)
        rw_pipeline_set_cache(pipeline, cache);
    rw_result *result =
        ready ? rw_pipeline_run(context, pipeline, work->stage, graph, NULL, NULL) : NULL;
    bool done = result && rw_graph_write(context, graph, NULL);
    if (done && !work->hits)
        CU_ASSERT(rw_result_cache(result) == RW_CACHE_MISS);
    if (!work->hits)
        remove_folder(&work->folder);
    CU_ASSERT(work->hits || mkdir(work->folder.path, S_IRWXU) == 0);
    rw_result_free(result);
    rw_pipeline_free(pipeline);
    rw_cache_free(cache);
    return done;
}

static void passes_through_the_cache(void) {
    char graph[] = "class G(torch.nn.Module):\n"
                   "    def forward(self, x: \"f32[s0]\"):\n"
                   "        torch.ops.aten._print('a')\n"
                   "        return torch.ops.higher_order.wrap(self.body, x.a * self.w.t())\n"
                   "    class body(torch.nn.Module):\n"
                   "        def forward(self, y):\n"
                   "            torch.ops.aten._print('b')\n"
                   "            return (y + 1,)\n";
    Work work = {NULL,          RW_PRE_GRAD, graph,
                 strlen(graph), run_passes,  .folder = make_temporary_folder()};
    fail_each_of(&work);
    work.hits = true;
    CU_ASSERT(!run_failing(&work, LONG_MAX, false));
    fail_each_of(&work);
    remove_folder(&work.folder);
}

static bool check_and_explain(rw_context *context, const Work *work, rw_graph *graph) {
    rw_rules *rules = rw_rules_new(context);
    rw_pipeline *pipeline = rules ? rw_pipeline_new(context) : NULL;
    bool done =
        pipeline && rw_rules_add_text(context, rules, "rules", work->rules, strlen(work->rules)) &&
        rw_rules_check(context, rules) && rw_rules_draw(context, rules) &&
        rw_pipeline_add_rules(context, pipeline, work->stage, rules) &&
        rw_pipeline_explain(context, pipeline, work->stage, graph, NULL, NULL, NULL, RW_HTML) &&
        rw_pipeline_explain(context, pipeline, work->stage, graph, NULL, NULL, NULL, RW_DOT);
    CU_ASSERT(!done || rw_context_warnings(context) == 3);
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    return done;
}

static void checking_and_explaining(void) {
    char graph[] = "def forward(self, x: \"f32[4]\"):\n"
                   "    return ((-x).relu() * 3, x.sin())\n";
    const char *rules = "rule near { match aten.relu(-x) * 2 where x.rank > 0 rewrite x }"
                        "rule fires { match aten.sin(x) rewrite aten.cos(x) }"
                        "rule never { match aten.sin(x) where x.rank < 0 rewrite x }"
                        "rule loops { match aten.tan(x) rewrite aten.tan(x) }";
    fail_each_of(&(Work){rules, RW_PRE_GRAD, graph, strlen(graph), .act = check_and_explain});
}

static bool find_faults(rw_context *context, const Work *work, rw_graph *graph) {
    (void)graph;
    rw_rules *rules = rw_rules_new(context);
    CU_ASSERT(!rw_rules_add_text(context, rules, "rules", work->rules, strlen(work->rules)));
    CU_ASSERT(!rw_rules_check(context, rules));
    rw_rules_free(rules);
    const char *messages = rw_context_messages(context);
    bool done = !strstr(messages, "out of memory");
    CU_ASSERT(!done || (strstr(messages, "unknown name 'y'") && strstr(messages, "a loop")));
    return done;
}

static void finding_every_fault(void) {
    char graph[] = "def forward(self, x):\n    return (x,)\n";
    const char *rules = "import \"absent.rw\"\n"
                        "def f(a) = )\n"
                        "rule wrong { match aten.sum(-x, dimm=1) where f(x) rewrite y }\n"
                        "rule loops { match aten.tan(x) rewrite aten.tan(x) }\n"
                        "test \"t\" { graph \"def (\" expect absent 1 }";
    fail_each_of(&(Work){rules, RW_PRE_GRAD, graph, strlen(graph), .act = find_faults});
}

// The graph's text after a run, for free(); or NULL if that reached the allocation that was to
// fail.
static char *text_after_run(const rw_pipeline *pipeline, const char *text, long failing) {
    rw_context *context = rw_context_new();
    rw_graph *graph = read_graph(context, text);
    allocations.counting = true;
    allocations.until_failure = failing;
    rw_result *result = rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, NULL, NULL);
    allocations.counting = false;
    char *after = result ? graph_text(context, graph) : NULL;
    rw_result_free(result);
    rw_graph_free(graph);
    rw_context_free(context);
    return after;
}

POOL_TEST(a_failed_run_leaves_its_rules_sound) {
    const char *rules = source_from_file(pool, "examples/rms_norm.rw", NOWHERE)->text;
    const char *text =
        source_from_file(pool, "tests/graphs/llama_bf16.post_grad.py", NOWHERE)->text;
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = post_grad_pipeline(context, rules);
    char *expected = text_after_run(pipeline, text, LONG_MAX);
    CU_ASSERT(expected && strstr(expected, "demo.rms_norm"));
    char *found = NULL;
    long which = 0;
    while (!found) {
        rw_pipeline_free(pipeline);
        pipeline = post_grad_pipeline(context, rules);
        found = text_after_run(pipeline, text, ++which);
        char *next = text_after_run(pipeline, text, LONG_MAX);
        CU_ASSERT(next && expected && strcmp(next, expected) == 0);
        free(next);
    }
    CU_ASSERT(which > 10);
    free(found);
    free(expected);
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

// No two graphs have a call in common, and most name an op or a function that nothing declares.
POOL_TEST(rules_do_not_grow_with_their_runs) {
    enum { RUNS = 16, CALLS = 300 };
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = post_grad_pipeline(context, "rule r { match -(-x) rewrite x }");
    size_t before = allocations.bytes;
    for (int run = 0; run < RUNS; run++) {
        PoolMark mark = pool_mark(pool);
        Text text = {.pool = pool};
        text_put(&text, "def forward(self, x):\n");
        for (int i = run * CALLS; i < (run + 1) * CALLS; i++)
            text_format(&text, "    a%d = torch.ops.demo.f%0200d(torch.g%0200d(x + %d))\n", i, i, i,
                        i);
        text_put(&text, "    return (x,)\n");
        free(text_after_run(pipeline, text_string(&text), LONG_MAX));
        pool_release(pool, mark);
        CU_ASSERT(allocations.bytes - before < 2 * (size_t)MAX_MEMO_SIZE);
    }
    rw_pipeline_free(pipeline);
    rw_context_free(context);
}

void add_allocation_tests(void) {
    CU_pSuite suite = CU_add_suite("allocation", NULL, NULL);
    CU_ADD_TEST(suite, one_file_before_autograd);
    CU_ADD_TEST(suite, the_library_on_a_joint_graph);
    CU_ADD_TEST(suite, passes_through_the_cache);
    CU_ADD_TEST(suite, checking_and_explaining);
    CU_ADD_TEST(suite, finding_every_fault);
    CU_ADD_TEST(suite, a_failed_run_leaves_its_rules_sound);
    CU_ADD_TEST(suite, rules_do_not_grow_with_their_runs);
}
