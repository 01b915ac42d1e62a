#include "cli/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_GUESS = 128, SHORTEST_ABBREVIATION = 4 };

bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("rewright: error: ", stderr);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started above
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    return false;
}

bool complain_of_memory(void) {
    return complain("out of memory");
}

void show_diagnostics(rw_context *context) {
    (void)fputs(rw_context_messages(context), stderr);
    rw_context_clear(context);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

// Levenshtein's, a row at a time. `b` is shorter than LONGEST_GUESS.
static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_GUESS] = {0};
    size_t size = strlen(b);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = least(replaced, least(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

void guess_offer(Guess *guess, const char *candidate) {
    size_t size = strlen(guess->wrong);
    if (strlen(candidate) >= LONGEST_GUESS)
        return;
    size_t distance = edit_distance(guess->wrong, candidate);
    bool abbreviates = size >= SHORTEST_ABBREVIATION && strncmp(guess->wrong, candidate, size) == 0;
    bool close = abbreviates || (distance < size && distance <= size / 3 + 1);
    if (!close || (guess->advice[0] && distance >= guess->distance))
        return;
    guess->distance = distance;
    (void)snprintf(guess->advice, sizeof guess->advice, "; did you mean '%s'?", candidate);
}
