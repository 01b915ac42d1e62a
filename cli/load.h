// The flags that commands share, and the rules, graph and pipeline that they describe.
// What fails here has complained, or has left an error in the context.
#ifndef RW_CLI_LOAD_H
#define RW_CLI_LOAD_H

#include "cli/host.h"

extern const Flag rules_flag, include_flag, define_flag, disable_flag;
extern const Flag graph_flag, params_flag, static_flag;
extern const Flag stage_flag, mutation_flag, unchecked_flag, inference_flag, pass_flag;
extern const Flag json_flag;

// Compiles the rule files that are given with `files`, or as operands for NULL.
rw_rules *load_rules(rw_context *context, const CommandLine *line, const Flag *files,
                     ToolHost *host);
// Reads one rule file, but does not compile it. After a fault it clears `*fine`, and gives the
// rules with all that could be read, or NULL.
rw_rules *read_rule_file(rw_context *context, const CommandLine *line, const char *path,
                         bool *fine);
// Reads the file, and marks its inputs. The caller frees `*text` after the graph, even if that is
// NULL.
rw_graph *load_graph(rw_context *context, const CommandLine *line, const char *path, char **text);
// The passes in the order given, and then the rules.
rw_pipeline *load_pipeline(rw_context *context, const CommandLine *line, rw_rules *rules,
                           const rw_graph *graph);

// False after complaining that neither --stage nor the record of the graph, which may be NULL,
// gives one.
bool check_stage(const char *command, const CommandLine *line, const rw_graph *graph);
rw_stage chosen_stage(const CommandLine *line, const rw_graph *graph);
const char *mutation_name(rw_mutation mutation);

// The input after `node`, or the first for 0. 0 after the last.
rw_node next_input(rw_context *context, const rw_graph *graph, rw_node node);

#endif
