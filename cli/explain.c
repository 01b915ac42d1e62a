// `rewright explain`: says where rules fire in a graph, and why they do not elsewhere.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "cli/load.h"
#include "cli/summary.h"

static const Flag rule_flag = {.name = "--rule", .value = "NAME", .help = "explain only this rule"};
static const Flag dot_flag = {.name = "--dot", .help = "draw the matches and misses, for Graphviz"};
static const Flag html_flag = {.name = "--html", .help = "write one page, for a browser"};

// In the order of rw_format.
static const Flag *const format_flags[] = {NULL, &json_flag, &dot_flag, &html_flag};

// What has been written of the graphs so far.
typedef struct Output {
    rw_format format;
    bool has_several;
    bool is_started;
    Summary summary;
} Output;

static bool choose_format(const CommandLine *line, rw_format *chosen) {
    *chosen = RW_TEXT;
    for (rw_format format = RW_JSON; format <= RW_HTML; format++) {
        if (!flag_value(line, format_flags[format]))
            continue;
        if (*chosen != RW_TEXT)
            return complain("%s and %s exclude each other", format_flags[*chosen]->name,
                            format_flags[format]->name);
        *chosen = format;
    }
    return true;
}

static const char *last_line(const char *text) {
    const char *start = text + strlen(text) - 1;
    while (start[-1] != '\n')
        start--;
    return start;
}

// One graph, and what runs on it.
typedef struct Subject {
    const char *path;
    rw_graph *graph;
    rw_stage stage;
    const rw_pipeline *pipeline;
    ToolHost *host;
    const char *rule; // or NULL
} Subject;

// Its summary is kept for the end.
static bool write_text_among_several(rw_context *context, Subject subject, Summary *summary) {
    Explained explained;
    if (!editor_explain(context, subject.pipeline, subject.stage, subject.graph,
                        host_callbacks(subject.host), subject.host, subject.rule, &explained))
        return false;
    printf("==> %s <==\n%s\n", subject.path, explained.text);
    return summary_add(summary, subject.path, &explained);
}

static bool write_explanation(rw_context *context, Subject subject, Output *output) {
    if (output->format == RW_TEXT && output->has_several)
        return write_text_among_several(context, subject, &output->summary);
    const char *answer = rw_pipeline_explain(context, subject.pipeline, subject.stage,
                                             subject.graph, host_callbacks(subject.host),
                                             subject.host, subject.rule, output->format);
    if (!answer)
        return false;
    bool has_page = output->format == RW_HTML && output->is_started;
    (void)fputs(has_page ? last_line(answer) : answer, stdout);
    output->is_started = true;
    return true;
}

// With no graph, it only reports the faults of the rules.
static Status explain_graph(rw_context *context, const CommandLine *line, const char *path,
                            rw_graph *graph, Output *output) {
    ToolHost host = {.runner.line = line, .graph = graph};
    rw_rules *rules = host_start(&host) ? load_rules(context, line, &rules_flag, &host) : NULL;
    rw_pipeline *pipeline = rules && graph ? load_pipeline(context, line, rules, graph) : NULL;
    bool fine = false;
    if (pipeline) {
        Subject subject = {path,     graph, chosen_stage(line, graph),
                           pipeline, &host, flag_value(line, &rule_flag)};
        fine = write_explanation(context, subject, output);
    }
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    host_end(&host);
    return fine ? STATUS_FINE : STATUS_FAULT;
}

static Status explain_file(rw_context *context, const CommandLine *line, const char *path,
                           Output *output) {
    char *text = NULL;
    rw_graph *graph = load_graph(context, line, path, &text);
    show_diagnostics(context);
    Status status = STATUS_USAGE;
    if (check_stage(explain_command.name, line, graph))
        status = explain_graph(context, line, path, graph, output);
    rw_graph_free(graph);
    free(text);
    return status;
}

static Status run_explain(rw_context *context, const CommandLine *line) {
    const Argument *file = next_argument(line, NULL, NULL);
    Output output = {.has_several = next_argument(line, NULL, file) != NULL};
    if (!choose_format(line, &output.format))
        return STATUS_USAGE;
    if (!flag_value(line, &rules_flag)) {
        complain("'explain' needs --rules");
        return STATUS_USAGE;
    }
    // The rules are read again for each graph, whose record may declare their ops.
    for (const Argument *rules = NULL; (rules = next_argument(line, &rules_flag, rules));)
        if (output.has_several && is_standard_stream(rules->value)) {
            complain("with several graphs, the rules cannot come from standard input");
            return STATUS_USAGE;
        }
    Status status = STATUS_FINE;
    for (; file && status == STATUS_FINE; file = next_argument(line, NULL, file))
        status = explain_file(context, line, file->value, &output);
    if (status == STATUS_FINE && output.summary.graphs)
        summary_print(&output.summary);
    summary_free(&output.summary);
    return status;
}

static const Flag *const flags[] = {
    &rules_flag,    &stage_flag,     &rule_flag,      &json_flag,    &dot_flag,    &html_flag,
    &mutation_flag, &unchecked_flag, &inference_flag, &include_flag, &define_flag, &disable_flag,
    &import_flag,   &graph_flag,     &params_flag,    &static_flag,  &pass_flag,   NULL,
};

const Command explain_command = {
    .name = "explain",
    .summary = "Says where each rule fires in a graph, and why it does not elsewhere.",
    .operand = "GRAPH",
    .takes_several = true,
    .several = "DUMP",
    .flags = flags,
    .run = run_explain,
};
