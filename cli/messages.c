#include "cli/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/characters.h"

enum { SHORTEST_ABBREVIATION = 4 };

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

void guess_offer(WordGuess *guess, const char *candidate) {
    size_t size = strlen(guess->wrong);
    if (strlen(candidate) > LONGEST_COMPARED)
        return;
    size_t distance = edit_distance(guess->wrong, candidate, SWAP_IS_TWO_EDITS, INT32_MAX);
    bool abbreviates = size >= SHORTEST_ABBREVIATION && strncmp(guess->wrong, candidate, size) == 0;
    bool close = abbreviates || (distance < size && distance <= size / 3 + 1);
    if (!close || (guess->advice[0] && distance >= guess->distance))
        return;
    guess->distance = distance;
    (void)snprintf(guess->advice, sizeof guess->advice, "; did you mean '%s'?", candidate);
}
