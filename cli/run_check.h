// The Python process behind `check --run` and `--import`.
#ifndef RW_CLI_RUN_CHECK_H
#define RW_CLI_RUN_CHECK_H

#include <stdio.h>
#include <sys/types.h>

#include "cli/command.h"

extern const Flag run_flag, prove_flag, import_flag, only_flag, seed_flag, examples_flag;
extern const Flag device_flag, verdicts_flag, no_verdicts_flag;

// For the list of the command's flags.
#define RUN_CHECK_FLAGS                                                                            \
    &run_flag, &prove_flag, &only_flag, &seed_flag, &examples_flag, &device_flag, &verdicts_flag,  \
        &no_verdicts_flag

// --prove or else --run, if the line has one. Either makes PyTorch run the rules.
const Flag *running_flag(const CommandLine *line);

enum { MAX_FAULT = 256 };

// The Python process, and the socket to it. Start with `(Runner){.line = line}`;
// the process starts when it is first needed.
typedef struct Runner {
    const CommandLine *line;
    pid_t process; // 0 before it starts, and -1 if it could not
    FILE *channel;
    char *answer;
    size_t capacity;
    const char *lack; // why it could not start
    char fault[MAX_FAULT];
} Runner;

// False after complaining of wrong usage, such as --seed without --run.
bool run_check_usage(const CommandLine *line);

// The answer, which lasts until the next question; or NULL, and runner_fault says why.
const char *runner_ask(Runner *runner, const char *verb, const char *text);
const char *runner_fault(Runner *runner);
void runner_end(Runner *runner);

// Tests the rules of each operand that compiles, and ends the runner. `json` is NULL, or the
// document of the findings so far, which is printed with the new ones added. With `strict`, a
// warning is a fault.
Status run_check(Runner *runner, const char *json, bool strict);

#endif
