// `stack_host KIB RULES GRAPH CACHE` does all that the library can with a rule file and a graph, on
// a thread with that much stack, for test_stack.py. It prints how many rewrites there were, and how
// many KiB of the stack were touched.
#include <pthread.h>
#include <rewright.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { KIB = 1024, GUARD = 256 * KIB, UNTOUCHED = 0xa5, LARGEST_GRAPH = 4 * KIB * KIB };

typedef struct Job {
    const char *rules_path, *cache_path, *text;
    size_t size;
    rw_context *context;
    rw_rules *rules;
    rw_pipeline *pipeline;
    uint64_t rewrites;
    bool done;
} Job;

static rw_graph *read_graph(const Job *job) {
    return rw_graph_read(job->context, "graph", job->text, job->size, 0);
}

static bool load_rules(const Job *job) {
    size_t passed = 0;
    size_t failed = 0;
    return rw_rules_add_file(job->context, job->rules, job->rules_path) &&
           rw_rules_check(job->context, job->rules) &&
           rw_rules_test(job->context, job->rules, NULL, NULL, NULL, &passed, &failed) &&
           rw_rules_describe(job->context, job->rules) && rw_rules_draw(job->context, job->rules);
}

static bool add_steps(const Job *job) {
    static const char *const passes[] = {"lift-params", "thread-effects", "drop-tokens", "freeze",
                                         "mark-constants"};
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++)
        if (!rw_pipeline_add_builtin(job->context, job->pipeline, RW_POST_GRAD, passes[i]))
            return false;
    return rw_pipeline_add_rules(job->context, job->pipeline, RW_POST_GRAD, job->rules);
}

static bool explain(const Job *job, rw_format format) {
    rw_graph *graph = read_graph(job);
    bool fine = rw_pipeline_explain(job->context, job->pipeline, RW_POST_GRAD, graph, NULL, NULL,
                                    NULL, format);
    rw_graph_free(graph);
    return fine;
}

static bool record(const Job *job) {
    rw_graph *graph = read_graph(job);
    bool fine = rw_pipeline_record(job->context, job->pipeline, RW_POST_GRAD, graph, NULL, NULL);
    rw_graph_free(graph);
    return fine;
}

static bool rewrite(Job *job) {
    rw_graph *graph = read_graph(job);
    rw_result *result =
        rw_pipeline_run(job->context, job->pipeline, RW_POST_GRAD, graph, NULL, NULL);
    bool fine =
        result && rw_graph_verify(job->context, graph) && rw_graph_write(job->context, graph, NULL);
    job->rewrites = 0;
    uint64_t count = 0;
    for (size_t i = 0; rw_result_fired(result, i, &count); i++)
        job->rewrites += count;
    rw_result_free(result);
    rw_graph_free(graph);
    return fine;
}

static bool store_and_reuse(Job *job) {
    rw_cache *cache = rw_cache_new(job->context, job->cache_path, 0);
    rw_pipeline_set_cache(job->pipeline, cache);
    bool stored = rewrite(job);
    bool fine = stored && rewrite(job);
    rw_cache_free(cache);
    return fine;
}

static void *work(void *argument) {
    Job *job = argument;
    job->context = rw_context_new();
    job->rules = rw_rules_new(job->context);
    job->pipeline = rw_pipeline_new(job->context);
    job->done = load_rules(job) && add_steps(job) && explain(job, RW_TEXT) &&
                explain(job, RW_DOT) && explain(job, RW_HTML) && record(job) &&
                store_and_reuse(job);
    (void)fputs(rw_context_messages(job->context), stderr);
    rw_pipeline_free(job->pipeline);
    rw_rules_free(job->rules);
    rw_context_free(job->context);
    return NULL;
}

// The stack is filled with a mark, above a guard that no frame can step over.
static bool work_on_thread(Job *job, size_t size, size_t *touched) {
    static _Alignas(64 * KIB) unsigned char memory[GUARD + 8 * KIB * KIB];
    unsigned char *stack = memory + GUARD;
    if (size > sizeof memory - GUARD || mprotect(memory, GUARD, PROT_NONE) != 0)
        return false;
    memset(stack, UNTOUCHED, size);
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setstack(&attributes, stack, size) ||
        pthread_create(&thread, &attributes, work, job) || pthread_join(thread, NULL))
        return false;
    *touched = size;
    while (stack[size - *touched] == UNTOUCHED)
        --*touched;
    return mprotect(memory, GUARD, PROT_READ | PROT_WRITE) == 0;
}

int main(int count, char **words) {
    static char text[LARGEST_GRAPH];
    FILE *file = count == 5 ? fopen(words[3], "rb") : NULL;
    if (!file)
        return 2;
    Job job = {.rules_path = words[2], .cache_path = words[4], .text = text};
    job.size = fread(text, 1, sizeof text, file);
    (void)fclose(file);
    size_t touched = 0;
    if (!work_on_thread(&job, strtoul(words[1], NULL, 10) * KIB, &touched))
        return 2;
    (void)printf("%llu %zu\n", (unsigned long long)job.rewrites, (touched + KIB - 1) / KIB);
    return !job.done;
}
