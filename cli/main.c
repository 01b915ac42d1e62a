#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"

static const Command *const commands[] = {&opt_command,  &explain_command, &check_command,
                                          &test_command, &fmt_command,     &lsp_command};

static void print_help(FILE *stream) {
    (void)fputs("usage: rewright COMMAND [OPTION...]\n"
                "       rewright --help | --version\n\n"
                "Rewright rewrites compiler graphs by pattern rules. Its commands are:\n\n",
                stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\n'rewright COMMAND --help' lists a command's options. A file named '-' is\n"
                "standard input or output. For example:\n\n"
                "  rewright opt -r fusions.rw graph.py --stage post_grad -o fused.py -v\n",
                stream);
}

static const Command *find_command(const char *name) {
    WordGuess guess = {.wrong = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        guess_offer(&guess, commands[i]->name);
    }
    guess_offer(&guess, "--help");
    guess_offer(&guess, "--version");
    if (name[0] == '-' && !guess.advice[0])
        complain("a command, such as 'opt', must come before '%s'", name);
    else
        complain("there is no command '%s'%s", name, guess.advice);
    (void)fputs("Try 'rewright --help'.\n", stderr);
    return NULL;
}

static Status run_command(const Command *command, char **words, size_t count) {
    CommandLine line = {.arguments = calloc(count + 1, sizeof(Argument))};
    rw_context *context = rw_context_new();
    Status status = STATUS_FINE;
    if (!line.arguments || !context) {
        complain_of_memory();
        status = STATUS_FAULT;
    } else if (!command_parse(command, words, &line)) {
        status = STATUS_USAGE;
    } else if (line.wants_help) {
        command_help(command);
    } else {
        status = command->run(context, &line);
        show_diagnostics(context);
    }
    if (status == STATUS_USAGE)
        (void)fprintf(stderr, "Try 'rewright %s --help'.\n", command->name);
    rw_context_free(context);
    free(line.arguments);
    return status;
}

static Status dispatch(char **words, size_t count) {
    if (count == 0) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("rewright %s\n", rw_version());
        return STATUS_FINE;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0) {
        print_help(stdout);
        return STATUS_FINE;
    }
    const Command *command = find_command(words[0]);
    return command ? run_command(command, words + 1, count - 1) : STATUS_USAGE;
}

// Keeps an output file from getting the number of a closed stream. Using that stream still fails.
static void hold_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            (void)open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int count, char **words) {
    hold_closed_streams();
    // A closed pipe and a limit on file size are then errors that can be cleaned up after.
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    Status status = dispatch(words + 1, count > 0 ? (size_t)count - 1 : 0);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write standard output: %s", strerror(errno));
        return STATUS_FAULT;
    }
    return (int)status;
}
