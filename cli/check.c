// `rewright check`: reports the faults of rule files.
#include "cli/check.h"

#include <stdio.h>

#include "cli/load.h"

const Flag json_flag = {.name = "--json", .help = "write JSON to standard output"};
const Flag strict_flag = {.name = "--strict", .help = "fail if there is a warning"};

static bool check_file(rw_context *context, const CommandLine *line, const char *path) {
    bool fine = true;
    rw_rules *rules = read_rule_file(context, line, path, &fine);
    fine &= rules && rw_rules_check(context, rules);
    rw_rules_free(rules);
    return fine;
}

static bool check_files(rw_context *context, const CommandLine *line) {
    bool fine = true;
    for (const Argument *file = NULL; (file = next_argument(line, NULL, file));)
        fine &= check_file(context, line, file->value);
    return fine;
}

static Status check(rw_context *context, const CommandLine *line) {
    bool fine = check_files(context, line);
    fine &= !(flag_value(line, &strict_flag) && rw_context_warnings(context));
    if (flag_value(line, &json_flag)) {
        const char *json = rw_context_json(context);
        if (!json)
            return STATUS_FAULT;
        (void)fputs(json, stdout);
        rw_context_clear(context);
    }
    return fine ? STATUS_FINE : STATUS_FAULT;
}

static const Flag *const flags[] = {&include_flag, &define_flag, &strict_flag, &json_flag, NULL};

const Command check_command = {
    .name = "check",
    .summary = "Reports the errors in rule files, and warns of likely mistakes.",
    .operand = "RULES",
    .takes_several = true,
    .flags = flags,
    .run = check,
};
