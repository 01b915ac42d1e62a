// `rewright explain`: says where rules fire in a graph, and why they do not elsewhere.
#include <stdio.h>

#include "cli/load.h"

static const Flag rule_flag = {.name = "--rule", .value = "NAME", .help = "explain only this rule"};
static const Flag dot_flag = {.name = "--dot", .help = "draw the matches and misses, for Graphviz"};

static Status run_explain(rw_context *context, const CommandLine *line) {
    bool json = flag_value(line, &json_flag);
    bool dot = flag_value(line, &dot_flag);
    if (!flag_value(line, &rules_flag) || (json && dot)) {
        complain(json && dot ? "--json and --dot exclude each other" : "'explain' needs --rules");
        return STATUS_USAGE;
    }
    rw_rules *rules = load_rules(context, line, &rules_flag);
    rw_pipeline *pipeline = rules ? load_pipeline(context, line, rules) : NULL;
    rw_graph *graph = pipeline ? load_graph(context, line) : NULL;
    rw_format format = json ? RW_JSON : dot ? RW_DOT : RW_TEXT;
    const char *answer = graph
                             ? rw_pipeline_explain(context, pipeline, chosen_stage(line), graph,
                                                   NULL, NULL, flag_value(line, &rule_flag), format)
                             : NULL;
    if (answer)
        (void)fputs(answer, stdout);
    rw_graph_free(graph);
    rw_pipeline_free(pipeline);
    rw_rules_free(rules);
    return answer ? STATUS_FINE : STATUS_FAULT;
}

static const Flag *const flags[] = {
    &rules_flag,     &stage_flag,     &rule_flag,    &json_flag,   &dot_flag,     &mutation_flag,
    &unchecked_flag, &inference_flag, &include_flag, &define_flag, &disable_flag, &graph_flag,
    &params_flag,    &static_flag,    &pass_flag,    NULL,
};

const Command explain_command = {
    .name = "explain",
    .summary = "Says where each rule fires in a graph, and why it does not elsewhere.",
    .operand = "GRAPH",
    .flags = flags,
    .run = run_explain,
};
