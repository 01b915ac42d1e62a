// `rewright test`: runs the `test` blocks of rule files.
#include <stdio.h>

#include "cli/files.h"
#include "cli/load.h"

static bool test_file(rw_context *context, const CommandLine *line, const char *path,
                      ToolHost *host) {
    const char *name = is_standard_stream(path) ? STANDARD_INPUT_NAME : path;
    bool fine = true;
    rw_rules *rules = read_rule_file(context, line, path, &fine);
    fine = fine && rw_rules_compile(context, rules, host_declare, host);
    size_t passed = 0;
    size_t failed = 0;
    fine =
        fine && rw_rules_test(context, rules, name, host_callbacks(host), host, &passed, &failed);
    show_diagnostics(context);
    if (passed || failed)
        printf("%s: %zu passed, %zu failed\n", name, passed, failed);
    else if (fine)
        printf("%s: no tests\n", name);
    (void)fflush(stdout);
    rw_rules_free(rules);
    return fine;
}

static Status run_test(rw_context *context, const CommandLine *line) {
    ToolHost host = {.runner.line = line};
    bool started = host_start(&host);
    bool fine = started;
    for (const Argument *file = NULL; started && (file = next_argument(line, NULL, file));)
        fine &= test_file(context, line, file->value, &host);
    host_end(&host);
    return fine ? STATUS_FINE : STATUS_FAULT;
}

static const Flag *const flags[] = {&include_flag, &define_flag, &disable_flag, &import_flag, NULL};

const Command test_command = {
    .name = "test",
    .summary = "Runs the test blocks of rule files.",
    .operand = "RULES",
    .takes_several = true,
    .flags = flags,
    .run = run_test,
};
