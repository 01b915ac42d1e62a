// `rewright explain`: says where rules fire in a graph, and why they do not elsewhere.
#include <stdio.h>

#include "cli/load.h"

static const Flag rule_flag = {.name = "--rule", .value = "NAME", .help = "explain only this rule"};
static const Flag dot_flag = {.name = "--dot", .help = "draw the matches and misses, for Graphviz"};

static rw_format chosen_format(const CommandLine *line) {
    if (flag_value(line, &json_flag))
        return RW_JSON;
    return flag_value(line, &dot_flag) ? RW_DOT : RW_TEXT;
}

// With no graph, it only reports the faults of the rules.
static Status explain_graph(rw_context *context, const CommandLine *line, rw_graph *graph) {
    ToolHost host = {.runner.line = line, .graph = graph};
    rw_rules *rules = host_start(&host) ? load_rules(context, line, &rules_flag, &host) : NULL;
    rw_pipeline *pipeline = rules && graph ? load_pipeline(context, line, rules, graph) : NULL;
    const char *answer = NULL;
    if (pipeline)
        answer = rw_pipeline_explain(context, pipeline, chosen_stage(line, graph), graph,
                                     host_callbacks(&host), &host, flag_value(line, &rule_flag),
                                     chosen_format(line));
    if (answer)
        (void)fputs(answer, stdout);
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    host_end(&host);
    return answer ? STATUS_FINE : STATUS_FAULT;
}

static Status run_explain(rw_context *context, const CommandLine *line) {
    bool json = flag_value(line, &json_flag);
    bool dot = flag_value(line, &dot_flag);
    if (!flag_value(line, &rules_flag) || (json && dot)) {
        complain(json && dot ? "--json and --dot exclude each other" : "'explain' needs --rules");
        return STATUS_USAGE;
    }
    rw_graph *graph = load_graph(context, line);
    show_diagnostics(context);
    Status status = STATUS_USAGE;
    if (check_stage(explain_command.name, line, graph))
        status = explain_graph(context, line, graph);
    rw_graph_free(graph);
    return status;
}

static const Flag *const flags[] = {
    &rules_flag,     &stage_flag,     &rule_flag,    &json_flag,   &dot_flag,     &mutation_flag,
    &unchecked_flag, &inference_flag, &include_flag, &define_flag, &disable_flag, &import_flag,
    &graph_flag,     &params_flag,    &static_flag,  &pass_flag,   NULL,
};

const Command explain_command = {
    .name = "explain",
    .summary = "Says where each rule fires in a graph, and why it does not elsewhere.",
    .operand = "GRAPH",
    .flags = flags,
    .run = run_explain,
};
