// Threads, as rewright.h allows them. `./run threads` runs these under ThreadSanitizer.
// CUnit is not made for threads, so only the first thread asserts.
#include <pthread.h>
#include <stdlib.h>

#include "base/source.h"
#include "tests/unit/hosting.h"

enum { THREADS = 4, ROUNDS = 2 };

static const char rules_text[] = "import \"std/all.rw\"";

typedef struct Work {
    const Source *source;
    rw_rules *rules;
    rw_pipeline *pipeline;
    rw_graph *graph;
    const char *expected;
    int agreements;
    pthread_barrier_t *start; // so that the first runs are made at once
} Work;

static void *read_step(void *argument) {
    Work *work = argument;
    rw_context *context = rw_context_new();
    work->graph = rw_graph_read(context, "graph", work->source->text, work->source->size, 0);
    rw_context_free(context);
    return NULL;
}

static void *rewrite_step(void *argument) {
    const Work *work = argument;
    rw_context *context = rw_context_new();
    rw_result_free(rw_pipeline_run(context, work->pipeline, RW_JOINT, work->graph, NULL, NULL));
    rw_context_free(context);
    return NULL;
}

static void *compare_step(void *argument) {
    Work *work = argument;
    rw_context *context = rw_context_new();
    const char *text = rw_graph_write(context, work->graph, NULL);
    work->agreements += text && strcmp(text, work->expected) == 0;
    rw_graph_free(work->graph);
    rw_context_free(context);
    return NULL;
}

static rw_pipeline *joint_pipeline(rw_rules *rules) {
    rw_context *context = rw_context_new();
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_pipeline_add_builtin(context, pipeline, RW_JOINT, "lift-params");
    rw_pipeline_add_rules(context, pipeline, RW_JOINT, rules);
    rw_context_free(context);
    return pipeline;
}

// With the pipeline that all share, and then with one of its own over the same rules.
static void *all_steps(void *argument) {
    Work *work = argument;
    for (int round = 0; round < ROUNDS; round++) {
        work->pipeline = round ? joint_pipeline(work->rules) : work->pipeline;
        read_step(work);
        pthread_barrier_wait(work->start);
        rewrite_step(work);
        compare_step(work);
        rw_pipeline_free(round ? work->pipeline : NULL);
    }
    return NULL;
}

static Work prepare(Pool *pool) {
    rw_context *context = rw_context_new();
    Work work = {source_from_file(pool, "tests/graphs/gpt2_dynamic.joint.py", NOWHERE),
                 .rules = compile_rules(context, rules_text)};
    work.pipeline = joint_pipeline(work.rules);
    read_step(&work);
    size_t before = strlen(rw_graph_write(context, work.graph, NULL));
    rewrite_step(&work);
    work.expected = pool_strdup(pool, rw_graph_write(context, work.graph, NULL));
    CU_ASSERT(strlen(work.expected) < before);
    rw_graph_free(work.graph);
    // The threads get rules that have never run.
    rw_pipeline_free(work.pipeline);
    rw_rules_free(work.rules);
    work.rules = compile_rules(context, rules_text);
    work.pipeline = joint_pipeline(work.rules);
    rw_context_free(context);
    return work;
}

static void run_together(const Work *work) {
    pthread_t threads[THREADS];
    Work works[THREADS];
    pthread_barrier_t start;
    CU_ASSERT_FATAL(pthread_barrier_init(&start, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++) {
        works[i] = *work;
        works[i].start = &start;
        CU_ASSERT_FATAL(pthread_create(&threads[i], NULL, all_steps, &works[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        CU_ASSERT(pthread_join(threads[i], NULL) == 0 && works[i].agreements == ROUNDS);
    pthread_barrier_destroy(&start);
}

POOL_TEST(threads_share_rules_a_pipeline_and_a_cache) {
    Work work = prepare(pool);
    run_together(&work);

    Folder folder = make_temporary_folder();
    rw_context *context = rw_context_new();
    rw_cache *cache = rw_cache_new(context, folder.path, 0);
    rw_pipeline_set_cache(work.pipeline, cache);
    run_together(&work);
    uint64_t misses = rw_cache_count(cache, RW_CACHE_MISS);
    CU_ASSERT(misses > 0 && misses + rw_cache_count(cache, RW_CACHE_HIT) == THREADS);
    rw_cache_free(cache);
    rw_context_free(context);
    rw_rules_free(work.rules);
    rw_pipeline_free(work.pipeline);
    remove_folder(&folder);
}

// Each thread, with its context, is gone before the next one starts.
POOL_TEST(a_graph_passes_from_thread_to_thread) {
    Work work = prepare(pool);
    void *(*const steps[])(void *) = {read_step, rewrite_step, compare_step};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        pthread_t thread = {0};
        CU_ASSERT(pthread_create(&thread, NULL, steps[i], &work) == 0 &&
                  pthread_join(thread, NULL) == 0);
    }
    CU_ASSERT(work.agreements == 1);
    rw_rules_free(work.rules);
    rw_pipeline_free(work.pipeline);
}

void add_thread_tests(void) {
    CU_pSuite suite = CU_add_suite("thread", NULL, NULL);
    CU_ADD_TEST(suite, threads_share_rules_a_pipeline_and_a_cache);
    CU_ADD_TEST(suite, a_graph_passes_from_thread_to_thread);
}
