// `rewright fmt`: rewrites rule files in the one style.
#include <stdio.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/files.h"
#include "editor/editor.h"

static const Flag check_flag = {
    .name = "--check",
    .help = "change nothing, and fail if a file is not in the style",
};

static bool replace_file(const char *path, const char *text) {
    OutputFile output = {0};
    bool done = output_open(&output, path) && output_write(&output, text, strlen(text)) &&
                output_commit(&output);
    output_discard(&output);
    return done;
}

static bool format_input(rw_context *context, const InputFile *input, const char *path,
                         bool only_checks) {
    const char *text = editor_format(context, input->name, input->data, input->size);
    if (!text)
        return false;
    bool is_same = strlen(text) == input->size && memcmp(text, input->data, input->size) == 0;
    if (only_checks && !is_same)
        (void)fprintf(stderr, "%s: would be reformatted\n", input->name);
    if (only_checks)
        return is_same;
    // A file that is in the style keeps its time, and may be read-only.
    if (is_same && input->is_regular)
        return true;
    // What came from a pipe cannot go back into it.
    return replace_file(input->is_regular ? path : "-", text);
}

static Status run_fmt(rw_context *context, const CommandLine *line) {
    bool only_checks = flag_value(line, &check_flag) != NULL;
    bool fine = true;
    for (const Argument *file = NULL; (file = next_argument(line, NULL, file));) {
        InputFile input;
        fine &= input_read(&input, file->value) &&
                format_input(context, &input, file->value, only_checks);
        free(input.data);
        show_diagnostics(context);
    }
    return fine ? STATUS_FINE : STATUS_FAULT;
}

static const Flag *const flags[] = {&check_flag, NULL};

const Command fmt_command = {
    .name = "fmt",
    .summary = "Rewrites rule files in one style.",
    .operand = "RULES",
    .takes_several = true,
    .flags = flags,
    .run = run_fmt,
};
