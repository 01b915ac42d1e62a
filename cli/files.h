// Reading whole files, and writing them whole or not at all. Each function complains if it fails.
#ifndef RW_CLI_FILES_H
#define RW_CLI_FILES_H

#include <limits.h>
#include <string.h>

#include "cli/messages.h"

#define STANDARD_INPUT_NAME "<stdin>"

static inline bool is_standard_stream(const char *path) {
    return strcmp(path, "-") == 0;
}

typedef struct InputFile {
    const char *name; // for messages
    char *data;       // with a byte to spare; the caller frees it, after a failure too
    size_t size;
    bool is_regular; // it is no standard stream, pipe or device
} InputFile;

bool input_read(InputFile *input, const char *path);

// A regular file is written beside its place and renamed over it; anything else, directly. To
// change several files together, open all, then write all, then commit all. An open output must not
// move, and a signal that ends the tool removes its temporary file.
typedef struct OutputFile {
    const char *name; // for messages; NULL while the output is unused
    int descriptor;
    char target[PATH_MAX];    // with symbolic links followed
    char temporary[PATH_MAX]; // "" if there is none
    struct OutputFile *next;  // among those that have one
} OutputFile;

bool output_open(OutputFile *output, const char *path);
// Whether committing one of two open outputs would replace the other's file.
bool outputs_collide(const OutputFile *first, const OutputFile *second);
bool output_append(OutputFile *output, const char *data, size_t size);
// Writes the rest of the contents, and closes the file.
bool output_write(OutputFile *output, const char *data, size_t size);
// These two accept an output that is all zeros. Discarding after a commit does nothing.
bool output_commit(OutputFile *output);
void output_discard(OutputFile *output);

#endif
