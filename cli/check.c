// `rewright check`: reports the faults of rule files.
#include <stdio.h>

#include "cli/load.h"
#include "cli/run_check.h"

static const Flag dot_flag = {.name = "--dot", .help = "draw the rules' automaton, for Graphviz"};
static const Flag strict_flag = {.name = "--strict", .help = "fail if there is a warning"};

static bool check_file(rw_context *context, ToolHost *host, const char *path) {
    bool fine = true;
    rw_rules *rules = read_rule_file(context, host->runner.line, path, &fine);
    if (fine && flag_value(host->runner.line, &import_flag))
        fine = rw_rules_compile(context, rules, host_declare, host);
    fine &= rules && rw_rules_check(context, rules);
    rw_rules_free(rules);
    return fine;
}

static bool check_files(rw_context *context, ToolHost *host) {
    bool fine = true;
    for (const Argument *file = NULL; (file = next_argument(host->runner.line, NULL, file));)
        fine &= check_file(context, host, file->value);
    return fine;
}

// The files are compiled together, as they would be for a run.
static Status draw(rw_context *context, const CommandLine *line, ToolHost *host) {
    if (flag_value(line, &json_flag) || running_flag(line) || flag_value(line, &strict_flag)) {
        complain("--dot does not go with --json, --run or --strict");
        return STATUS_USAGE;
    }
    rw_rules *rules = load_rules(context, line, NULL, host);
    const char *picture = rules ? rw_rules_draw(context, rules) : NULL;
    if (picture)
        (void)fputs(picture, stdout);
    rw_rules_free(rules);
    return picture ? STATUS_FINE : STATUS_FAULT;
}

static Status check_with(rw_context *context, const CommandLine *line, ToolHost *host) {
    // --run reports the faults of --import among its findings.
    if (!running_flag(line) && !host_start(host))
        return STATUS_FAULT;
    if (flag_value(line, &dot_flag))
        return draw(context, line, host);
    bool strict = flag_value(line, &strict_flag) != NULL;
    bool fine = check_files(context, host);
    fine &= !(strict && rw_context_warnings(context));
    const char *json = flag_value(line, &json_flag) ? rw_context_json(context) : NULL;
    if (!flag_value(line, &json_flag))
        show_diagnostics(context);
    else if (!json)
        return STATUS_FAULT;
    if (running_flag(line))
        fine &= run_check(&host->runner, json, strict) == STATUS_FINE;
    else if (json)
        (void)fputs(json, stdout);
    rw_context_clear(context);
    return fine ? STATUS_FINE : STATUS_FAULT;
}

static Status check(rw_context *context, const CommandLine *line) {
    if (!run_check_usage(line))
        return STATUS_USAGE;
    ToolHost host = {.runner.line = line};
    Status status = check_with(context, line, &host);
    host_end(&host);
    return status;
}

static const Flag *const flags[] = {&include_flag, &define_flag,    &disable_flag,
                                    &import_flag,  &strict_flag,    &json_flag,
                                    &dot_flag,     RUN_CHECK_FLAGS, NULL};

const Command check_command = {
    .name = "check",
    .summary = "Reports the errors in rule files, and warns of likely mistakes.",
    .operand = "RULES",
    .takes_several = true,
    .flags = flags,
    .run = check,
};
