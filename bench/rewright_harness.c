// Times Rewright on a workload, through its public API. Each line of output is a key and a value.
//
//   rewright_harness rewrite RULES GRAPH STAGE MUTATION REPEATS [LISTING]
//   rewright_harness compile|check RULES REPEATS
//   rewright_harness memory RULES GRAPH
//
// If PERF_CONTROL and PERF_ACK name the FIFOs of `perf record --control`, perf samples only what
// is timed.
#include "measure.h"

#include <rewright.h>

#include <string.h>

static const char *const stages[] = {"pre_grad", "joint", "post_grad", NULL};
static const char *const mutations[] = {"default", "barrier", "precise", "off", NULL};

typedef struct File {
    const char *path;
    char *data;
    size_t size;
} File;

static void require(rw_context *context, bool succeeded) {
    if (!succeeded)
        die("rewright", rw_context_messages(context));
}

static int index_of(const char *const *words, const char *word) {
    for (int index = 0; words[index]; index++)
        if (strcmp(words[index], word) == 0)
            return index;
    die("unknown stage or mode", word);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        die("harness", "out of memory");
    return memory;
}

static File read_file(const char *path) {
    FILE *stream = fopen(path, "rb");
    long size = stream && fseek(stream, 0, SEEK_END) == 0 ? ftell(stream) : -1;
    if (size < 0 || fseek(stream, 0, SEEK_SET) != 0)
        die("cannot open", path);
    File file = {path, allocate((size_t)size + 1, 1), (size_t)size};
    if (fread(file.data, 1, file.size, stream) != file.size)
        die("cannot read", path);
    (void)fclose(stream);
    return file;
}

static void tell_perf(const char *command) {
    const char *control_path = getenv("PERF_CONTROL");
    const char *ack_path = getenv("PERF_ACK");
    if (!control_path || !ack_path)
        return;
    char answer[16];
    FILE *control = fopen(control_path, "w");
    FILE *ack = fopen(ack_path, "r");
    if (!control || !ack || fprintf(control, "%s\n", command) < 0 || fclose(control) != 0 ||
        !fgets(answer, sizeof answer, ack))
        die("perf does not answer on", control_path);
    (void)fclose(ack);
}

static double start_timing(void) {
    tell_perf("enable");
    return thread_seconds();
}

static void stop_timing(double start) {
    double seconds = thread_seconds() - start;
    tell_perf("disable");
    printf("seconds %.9f\n", seconds);
}

static rw_rules *compile_rules(rw_context *context, const char *path) {
    rw_rules *rules = rw_rules_new(context);
    require(context, rules && rw_rules_add_file(context, rules, path) &&
                         rw_rules_compile(context, rules, NULL, NULL));
    return rules;
}

static rw_pipeline *make_pipeline(rw_context *context, const char *path, rw_stage stage,
                                  rw_mutation mutation) {
    rw_rules *rules = compile_rules(context, path);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    require(context, pipeline && rw_pipeline_add_rules(context, pipeline, stage, rules) &&
                         rw_pipeline_configure(context, pipeline, stage, mutation, 0));
    rw_rules_free(rules);
    return pipeline;
}

static rw_graph *read_graph(rw_context *context, const File *file) {
    rw_graph *graph = rw_graph_read(context, file->path, file->data, file->size, 0);
    require(context, graph != NULL);
    return graph;
}

// For each node, its position in the graph, from 0.
static uint32_t *positions_of(const rw_graph *graph) {
    rw_node highest = 0;
    for (rw_node node = rw_graph_next(graph, 0); node; node = rw_graph_next(graph, node))
        highest = node > highest ? node : highest;
    uint32_t *positions = allocate((size_t)highest + 1, sizeof *positions);
    uint32_t position = 0;
    for (rw_node node = rw_graph_next(graph, 0); node; node = rw_graph_next(graph, node))
        positions[node] = position++;
    return positions;
}

static void write_operands(FILE *out, const rw_value *values, size_t count,
                           const uint32_t *positions) {
    for (size_t index = 0; index < count; index++) {
        if (values[index].kind == RW_NODE)
            (void)fprintf(out, " %u", positions[values[index].as.node]);
        else if (values[index].kind == RW_LIST)
            write_operands(out, values[index].as.items, values[index].count, positions);
    }
}

// Each call on a line: its op, and the positions in the graph of the nodes that it reads.
static void write_listing(rw_context *context, const rw_graph *graph, const char *path) {
    FILE *out = fopen(path, "w");
    if (!out)
        die("cannot write", path);
    uint32_t *positions = positions_of(graph);
    for (rw_node node = rw_graph_next(graph, 0); node; node = rw_graph_next(graph, node)) {
        const rw_call *call = rw_node_call(context, graph, node);
        require(context, call != NULL);
        if (call->form != RW_FUNCTION)
            continue;
        (void)fputs(call->target, out);
        write_operands(out, call->arguments, call->count, positions);
        (void)fputc('\n', out);
    }
    free(positions);
    if (ferror(out) || fclose(out) != 0)
        die("cannot write", path);
}

static void print_result(const rw_result *result) {
    printf("nodes %zu\n", rw_result_nodes_in(result));
    printf("mutation:%s 1\n", mutations[rw_result_mutation(result)]);
    const char *name;
    uint64_t count;
    for (size_t index = 0; (name = rw_result_fired(result, index, &count)); index++)
        printf("fired:%s %llu\n", name, (unsigned long long)count);
    for (size_t index = 0; (name = rw_result_refused(result, index, &count)); index++)
        printf("refused:%s %llu\n", name, (unsigned long long)count);
}

// `words` are those after "rewrite".
static void time_rewriting(rw_context *context, char **words) {
    rw_stage stage = (rw_stage)index_of(stages, words[2]);
    rw_mutation mutation = (rw_mutation)index_of(mutations, words[3]);
    rw_pipeline *pipeline = make_pipeline(context, words[0], stage, mutation);
    File file = read_file(words[1]);
    long repeats = strtol(words[4], NULL, 10);
    const char *listing = words[5];
    for (long repeat = 0; repeat < repeats; repeat++) {
        rw_graph *graph = read_graph(context, &file);
        double start = start_timing();
        rw_result *result = rw_pipeline_run(context, pipeline, stage, graph, NULL, NULL);
        stop_timing(start);
        require(context, result != NULL);
        if (repeat == 0)
            print_result(result);
        if (repeat == 0 && listing) {
            require(context, rw_graph_verify(context, graph));
            write_listing(context, graph, listing);
        }
        rw_result_free(result);
        rw_graph_free(graph);
    }
    free(file.data);
    rw_pipeline_free(pipeline);
}

static void time_compiling(rw_context *context, const char *path, long repeats, bool checks) {
    for (long repeat = 0; repeat < repeats; repeat++) {
        double start = start_timing();
        rw_rules *rules = compile_rules(context, path);
        require(context, !checks || rw_rules_check(context, rules));
        stop_timing(start);
        rw_context_clear(context);
        rw_rules_free(rules);
    }
}

// The copy's nodes get the numbers that they have in `original`, so arguments carry over as is.
static rw_graph *copy_without_names(rw_context *context, rw_graph *original) {
    rw_graph *copy = rw_graph_new(context);
    require(context, copy != NULL);
    for (rw_node node = rw_graph_next(original, 0); node; node = rw_graph_next(original, node)) {
        const rw_call *call = rw_node_call(context, original, node);
        const char *type = rw_node_type(context, original, node);
        require(context, call && type);
        rw_node added = rw_graph_add(context, copy, call, NULL, *type == '?' ? NULL : type, 0);
        require(context, added != 0);
        if (added != node)
            die("harness", "the graph's nodes are not numbered in order");
    }
    return copy;
}

// Rules run on each copy, so that whatever a graph builds on first use is counted.
static void measure_memory(rw_context *context, const char *rules, const char *path) {
    rw_pipeline *pipeline = make_pipeline(context, rules, RW_POST_GRAD, RW_MUTATION_DEFAULT);
    File file = read_file(path);
    rw_graph *original = read_graph(context, &file);
    rw_graph *copies[UNCOUNTED_COPIES + COUNTED_COPIES];
    double before = 0;
    for (int copy = 0; copy < UNCOUNTED_COPIES + COUNTED_COPIES; copy++) {
        if (copy == UNCOUNTED_COPIES)
            before = resident_bytes();
        copies[copy] = copy_without_names(context, original);
        rw_result *result =
            rw_pipeline_run(context, pipeline, RW_POST_GRAD, copies[copy], NULL, NULL);
        require(context, result != NULL);
        rw_result_free(result);
    }
    printf("bytes %.0f\n", (resident_bytes() - before) / COUNTED_COPIES);
    for (int copy = 0; copy < UNCOUNTED_COPIES + COUNTED_COPIES; copy++)
        rw_graph_free(copies[copy]);
    rw_graph_free(original);
    free(file.data);
    rw_pipeline_free(pipeline);
}

int main(int count, char **words) {
    rw_context *context = rw_context_new();
    if (!context)
        die("harness", "out of memory");
    const char *mode = count > 1 ? words[1] : "";
    bool checks = strcmp(mode, "check") == 0;
    if (strcmp(mode, "rewrite") == 0 && (count == 7 || count == 8))
        time_rewriting(context, words + 2);
    else if ((checks || strcmp(mode, "compile") == 0) && count == 4)
        time_compiling(context, words[2], strtol(words[3], NULL, 10), checks);
    else if (strcmp(mode, "memory") == 0 && count == 4)
        measure_memory(context, words[2], words[3]);
    else
        die("usage", "rewright_harness rewrite|compile|check|memory ARGUMENT...");
    rw_context_free(context);
    return 0;
}
