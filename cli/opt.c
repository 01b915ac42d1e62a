// `rewright opt`: reads a graph, rewrites it, and writes it out.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "api/tool.h"
#include "cli/load.h"
#include "cli/stats.h"

// The bytes that text such as "500M" stands for, or 0 if it is no size.
static uint64_t parse_size(const char *text) {
    static const char units[] = "KMG";
    enum { MAX_DIGITS = 10, BITS_A_UNIT = 10 };
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    if (digits > MAX_DIGITS || text[digits + (unit != NULL)])
        return 0;
    return (uint64_t)strtoull(text, NULL, 10) << (unit ? (unit - units + 1) * BITS_A_UNIT : 0);
}

static bool check_size(const char *value) {
    return parse_size(value) ||
           complain("--cache-size takes a size, as in 4096, 64K, 500M or 2G, and not '%s'", value);
}

static const Flag cache_flag = {
    .name = "--cache",
    .value = "DIR",
    .help = "keep results in a folder, and use them again",
};
static const Flag cache_size_flag = {
    .name = "--cache-size",
    .value = "SIZE",
    .help = "the most that the cache may hold (1G)",
    .check = check_size,
};
static const Flag output_flag = {
    .name = "--output",
    .letter = 'o',
    .value = "FILE",
    .help = "write the graph here, and not to standard output",
};
static const Flag stats_flag = {
    .name = "--stats",
    .value = "FILE",
    .help = "write counts and times as JSON",
};
static const Flag verbose_flag = {
    .name = "--verbose",
    .letter = 'v',
    .help = "say on standard error what fired and was refused",
};

// What one `rewright opt` has made so far. run_opt frees it all, however far it got.
typedef struct OptRun {
    rw_context *context;
    const CommandLine *line;
    ToolHost host;
    rw_rules *rules;
    rw_pipeline *pipeline;
    rw_graph *graph;
    char *graph_text;
    rw_result *result;
    Stats stats;
    struct timespec lap_start;
} OptRun;

// The seconds since the previous call.
static double lap(OptRun *run) {
    struct timespec start = run->lap_start;
    (void)clock_gettime(CLOCK_MONOTONIC, &run->lap_start);
    return (double)(run->lap_start.tv_sec - start.tv_sec) +
           (double)(run->lap_start.tv_nsec - start.tv_nsec) * 1e-9;
}

static bool attach_cache(const OptRun *run) {
    const char *folder = flag_value(run->line, &cache_flag);
    const char *size = flag_value(run->line, &cache_size_flag);
    if (!folder)
        return true;
    rw_cache *cache = rw_cache_new(run->context, folder, size ? parse_size(size) : 0);
    bool made = cache != NULL;
    rw_pipeline_set_cache(run->pipeline, cache);
    rw_cache_free(cache);
    return made;
}

static bool lacks_types(const OptRun *run) {
    rw_node input = next_input(run->context, run->graph, 0);
    bool has_inputs = input != 0;
    for (; input; input = next_input(run->context, run->graph, input)) {
        const char *type = rw_node_type(run->context, run->graph, input);
        if (!type || strcmp(type, "?") != 0)
            return false;
    }
    return has_inputs;
}

// Whether rules did nothing, or were refused for what types could have told.
static bool may_have_needed_types(const OptRun *run) {
    const char *reason = NULL;
    for (size_t i = 0; (reason = rw_result_refused(run->result, i, NULL)); i++)
        if (strcmp(reason, "guard") == 0 || strcmp(reason, "type") == 0)
            return true;
    return flag_value(run->line, &rules_flag) && !rw_result_fired(run->result, 0, NULL);
}

static void warn_if_untyped(const OptRun *run) {
    if (may_have_needed_types(run) && lacks_types(run))
        (void)fputs(
            "rewright: warning: the graph's inputs have no types, so no guard on a type can "
            "hold, even with --unchecked; save what "
            "gm.print_readable(include_stride=True, include_device=True) prints for a "
            "graph that was traced with example inputs\n",
            stderr);
}

// The graph is read first, since its record may declare the rules' ops and say the stage.
static Status rewrite(OptRun *run) {
    rw_context *context = run->context;
    lap(run);
    run->host.graph = run->stats.graph = run->graph =
        load_graph(context, run->line, flag_value(run->line, NULL), &run->graph_text);
    run->stats.seconds.read = lap(run);
    show_diagnostics(context);
    if (!check_stage(opt_command.name, run->line, run->graph))
        return STATUS_USAGE;
    if (!host_start(&run->host))
        return STATUS_FAULT;
    run->rules = load_rules(context, run->line, &rules_flag, &run->host);
    if (!run->rules || !run->graph)
        return STATUS_FAULT;
    run->pipeline = load_pipeline(context, run->line, run->rules, run->graph);
    run->stats.seconds.compile = lap(run);
    if (!run->pipeline || !attach_cache(run))
        return STATUS_FAULT;
    run->stats.result = run->result =
        rw_pipeline_run(context, run->pipeline, chosen_stage(run->line, run->graph), run->graph,
                        host_callbacks(&run->host), &run->host);
    run->stats.seconds.rewrite = lap(run);
    return run->result ? STATUS_FINE : STATUS_FAULT;
}

// After a piece that could not be written, the rest are dropped.
typedef struct GraphOutput {
    OutputFile *file;
    bool is_whole;
} GraphOutput;

static void write_piece(void *user, const char *text, size_t size) {
    GraphOutput *output = user;
    output->is_whole = output->is_whole && output_append(output->file, text, size);
}

static bool write_graph(const OptRun *run, OutputFile *file) {
    GraphOutput output = {file, .is_whole = true};
    return tool_graph_write(run->context, run->graph, write_piece, &output) && output.is_whole &&
           output_write(file, "", 0);
}

// Neither file changes unless both can be written.
static Status save(OptRun *run, OutputFile *graph, OutputFile *stats) {
    const char *graph_path = flag_value(run->line, &output_flag);
    const char *stats_path = flag_value(run->line, &stats_flag);
    show_diagnostics(run->context);
    if (!output_open(graph, graph_path ? graph_path : "-") ||
        (stats_path && !output_open(stats, stats_path)))
        return STATUS_FAULT;
    if (outputs_collide(graph, stats)) {
        complain("-o and --stats both name '%s'", graph->target);
        return STATUS_USAGE;
    }
    bool written = write_graph(run, graph);
    run->stats.seconds.write = lap(run);
    written = written && (!stats_path || stats_write(run->context, &run->stats, stats));
    return written && output_commit(stats) && output_commit(graph) ? STATUS_FINE : STATUS_FAULT;
}

static Status run_opt(rw_context *context, const CommandLine *line) {
    if (flag_value(line, &cache_size_flag) && !flag_value(line, &cache_flag)) {
        complain("--cache-size needs --cache");
        return STATUS_USAGE;
    }
    OptRun run = {.context = context, .line = line, .host.runner.line = line};
    OutputFile graph = {0};
    OutputFile stats = {0};
    Status status = rewrite(&run);
    if (status == STATUS_FINE)
        status = save(&run, &graph, &stats);
    if (status == STATUS_FINE)
        warn_if_untyped(&run);
    if (status == STATUS_FINE && flag_value(line, &verbose_flag))
        stats_summarize(&run.stats);
    output_discard(&graph);
    output_discard(&stats);
    rw_result_free(run.result);
    rw_graph_free(run.graph);
    free(run.graph_text);
    rw_pipeline_free(run.pipeline);
    rw_rules_free(run.rules);
    host_end(&run.host);
    return status;
}

static const Flag *const flags[] = {
    &rules_flag,  &stage_flag,   &mutation_flag,   &unchecked_flag, &inference_flag, &include_flag,
    &define_flag, &disable_flag, &import_flag,     &graph_flag,     &params_flag,    &static_flag,
    &pass_flag,   &cache_flag,   &cache_size_flag, &output_flag,    &stats_flag,     &verbose_flag,
    NULL,
};

const Command opt_command = {
    .name = "opt",
    .summary = "Rewrites a graph with rules until none fires.",
    .operand = "GRAPH",
    .flags = flags,
    .run = run_opt,
};
