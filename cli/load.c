#include "cli/load.h"

#include <stdlib.h>

#include "api/tool.h"
#include "cli/files.h"

enum { MAX_NUMBER_DIGITS = 9 };

static bool check_definition(const char *value) {
    return (value[0] != '=' && strchr(value, '=')) ||
           complain("-D takes NAME=VALUE, as in -D min_width=128, and not '%s'", value);
}

static bool check_graph_number(const char *value) {
    size_t digits = strspn(value, "0123456789");
    return (!value[digits] && digits <= MAX_NUMBER_DIGITS && strtol(value, NULL, 10) > 0) ||
           complain("--graph takes a number, counting from 1, and not '%s'", value);
}

// In the order of rw_stage, and of rw_mutation from RW_MUTATION_BARRIER.
static const char *const stages[] = {"pre_grad", "joint", "post_grad", NULL};
static const char *const mutations[] = {"barrier", "precise", "off", NULL};
static const char *const passes[] = {"lift-params", "thread-effects", "drop-tokens",
                                     "freeze",      "mark-constants", NULL};

const Flag rules_flag = {
    .name = "--rules",
    .letter = 'r',
    .value = "FILE",
    .help = "read rules from a file (may repeat)",
    .reads = true,
};
const Flag include_flag = {
    .name = "--include",
    .letter = 'I',
    .value = "DIR",
    .help = "search a folder for imports (may repeat)",
};
const Flag define_flag = {
    .name = "--define",
    .letter = 'D',
    .value = "K=V",
    .help = "set a param of the rules (may repeat)",
    .check = check_definition,
};
const Flag disable_flag = {
    .name = "--disable",
    .value = "RULE",
    .help = "turn a rule off (may repeat)",
};
const Flag graph_flag = {
    .name = "--graph",
    .value = "N",
    .help = "take the Nth graph of a file that has several",
    .check = check_graph_number,
};
const Flag params_flag = {
    .name = "--params",
    .value = "NAME,...",
    .help = "mark inputs as parameters, which are static",
};
const Flag static_flag = {
    .name = "--static",
    .value = "NAME,...",
    .help = "mark inputs as having a fixed address",
};
const Flag stage_flag = {
    .name = "--stage",
    .value = "STAGE",
    .help = "the graph's stage",
    .required = true,
    .choices = stages,
};
const Flag mutation_flag = {
    .name = "--mutation",
    .value = "MODE",
    .help = "how to treat in-place ops",
    .choices = mutations,
};
const Flag unchecked_flag = {
    .name = "--unchecked",
    .help = "accept replacements whose type is not known",
};
const Flag inference_flag = {
    .name = "--inference",
    .help = "no gradient will be taken through the graph",
};
const Flag json_flag = {.name = "--json", .help = "write JSON to standard output"};
const Flag pass_flag = {
    .name = "--pass",
    .value = "NAME",
    .help = "run a pass before the rules (may repeat)",
    .choices = passes,
};

// As flag_choice, but where the flag is absent, what the graph's record says.
static int choice_or_recorded(const CommandLine *line, const Flag *flag, const rw_graph *graph) {
    const char *recorded = rw_graph_recorded(graph, flag->name + strlen("--"));
    if (flag_value(line, flag) || !recorded)
        return flag_choice(line, flag);
    return find_choice(flag, recorded);
}

bool check_stage(const char *command, const CommandLine *line, const rw_graph *graph) {
    return choice_or_recorded(line, &stage_flag, graph) >= 0 ||
           complain_of_absence(command, &stage_flag);
}

rw_stage chosen_stage(const CommandLine *line, const rw_graph *graph) {
    return (rw_stage)choice_or_recorded(line, &stage_flag, graph);
}

const char *mutation_name(rw_mutation mutation) {
    return mutation == RW_MUTATION_DEFAULT ? "default" : mutations[mutation - RW_MUTATION_BARRIER];
}

static bool add_rules(rw_context *context, rw_rules *rules, const char *path) {
    if (!is_standard_stream(path))
        return rw_rules_add_file(context, rules, path);
    InputFile input;
    bool added = input_read(&input, path) &&
                 rw_rules_add_text(context, rules, input.name, input.data, input.size);
    free(input.data);
    return added;
}

static bool define(rw_context *context, rw_rules *rules, const char *definition) {
    size_t size = strcspn(definition, "=");
    char *name = strndup(definition, size);
    bool done = name ? rw_rules_set_param_text(context, rules, name, definition + size + 1)
                     : complain_of_memory();
    free(name);
    return done;
}

// Empty rules, with the folders, params and disabled rules of the command line.
static rw_rules *start_rules(rw_context *context, const CommandLine *line) {
    rw_rules *rules = rw_rules_new(context);
    bool fine = rules != NULL;
    for (const Argument *folder = NULL; (folder = next_argument(line, &include_flag, folder));)
        fine = fine && rw_rules_add_directory(context, rules, folder->value);
    for (const Argument *pair = NULL; (pair = next_argument(line, &define_flag, pair));)
        fine = fine && define(context, rules, pair->value);
    for (const Argument *rule = NULL; (rule = next_argument(line, &disable_flag, rule));)
        fine = fine && rw_rules_disable(context, rules, rule->value);
    if (fine)
        return rules;
    rw_rules_free(rules);
    return NULL;
}

rw_rules *read_rule_file(rw_context *context, const CommandLine *line, const char *path,
                         bool *fine) {
    rw_rules *rules = start_rules(context, line);
    if (!rules || !add_rules(context, rules, path))
        *fine = false;
    return rules;
}

rw_rules *load_rules(rw_context *context, const CommandLine *line, const Flag *files,
                     ToolHost *host) {
    rw_rules *rules = start_rules(context, line);
    bool fine = rules != NULL;
    for (const Argument *file = NULL; (file = next_argument(line, files, file));)
        fine = fine && add_rules(context, rules, file->value);
    if (fine && rw_rules_compile(context, rules, host_declare, host))
        return rules;
    rw_rules_free(rules);
    return NULL;
}

rw_node next_input(rw_context *context, const rw_graph *graph, rw_node node) {
    rw_node next = rw_graph_next(graph, node);
    const rw_call *call = next ? rw_node_call(context, graph, next) : NULL;
    return call && call->form == RW_INPUT ? next : 0;
}

static rw_node find_input(rw_context *context, const rw_graph *graph, const char *name) {
    for (rw_node node = 0; (node = next_input(context, graph, node));)
        if (strcmp(rw_node_name(graph, node), name) == 0)
            return node;
    WordGuess guess = {.wrong = name};
    for (rw_node node = 0; (node = next_input(context, graph, node));)
        guess_offer(&guess, rw_node_name(graph, node));
    show_diagnostics(context);
    complain("the graph has no input named '%s'%s", name, guess.advice);
    return 0;
}

static bool mark_inputs(rw_context *context, rw_graph *graph, const char *list, unsigned flags) {
    char *names = strdup(list);
    if (!names)
        return complain_of_memory();
    bool fine = true;
    char *rest = NULL;
    for (const char *name = strtok_r(names, ", ", &rest); fine && name;
         name = strtok_r(NULL, ", ", &rest)) {
        rw_node input = find_input(context, graph, name);
        fine = input && rw_node_mark(context, graph, input, flags);
    }
    free(names);
    return fine;
}

rw_graph *load_graph(rw_context *context, const CommandLine *line, const char *path, char **text) {
    const char *number = flag_value(line, &graph_flag);
    size_t choice = number ? strtoul(number, NULL, 10) : 0;
    InputFile input;
    rw_graph *graph = input_read(&input, path)
                          ? tool_graph_read(context, input.name, input.data, input.size, choice)
                          : NULL;
    *text = input.data;
    bool fine = graph != NULL;
    for (const Argument *list = NULL; (list = next_argument(line, &params_flag, list));)
        fine = fine && mark_inputs(context, graph, list->value, RW_PARAMETER);
    for (const Argument *list = NULL; (list = next_argument(line, &static_flag, list));)
        fine = fine && mark_inputs(context, graph, list->value, RW_STATIC);
    if (fine)
        return graph;
    rw_graph_free(graph);
    return NULL;
}

rw_pipeline *load_pipeline(rw_context *context, const CommandLine *line, rw_rules *rules,
                           const rw_graph *graph) {
    rw_stage stage = chosen_stage(line, graph);
    // A recorded mode is for the recorded stage.
    const char *recorded = rw_graph_recorded(graph, "stage");
    bool is_as_recorded = recorded && strcmp(recorded, stages[stage]) == 0;
    int mode = choice_or_recorded(line, &mutation_flag, is_as_recorded ? graph : NULL);
    rw_mutation mutation =
        mode < 0 ? RW_MUTATION_DEFAULT : (rw_mutation)(RW_MUTATION_BARRIER + mode);
    unsigned options = flag_value(line, &unchecked_flag) ? RW_UNCHECKED : 0;
    options |= flag_value(line, &inference_flag) ? RW_INFERENCE : 0;
    rw_pipeline *pipeline = rw_pipeline_new(context);
    bool fine = pipeline && rw_pipeline_configure(context, pipeline, stage, mutation, options);
    for (const Argument *pass = NULL; (pass = next_argument(line, &pass_flag, pass));)
        fine = fine && rw_pipeline_add_builtin(context, pipeline, stage, pass->value);
    if (fine && rw_pipeline_add_rules(context, pipeline, stage, rules))
        return pipeline;
    rw_pipeline_free(pipeline);
    return NULL;
}
