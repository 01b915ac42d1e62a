// What the tool says on standard error, and its exit statuses.
#ifndef RW_CLI_MESSAGES_H
#define RW_CLI_MESSAGES_H

#include "rewright.h"

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef enum Status { STATUS_FINE, STATUS_FAULT, STATUS_USAGE } Status;

// Prints an error. Always false, so that a failing function can return it.
bool complain(const char *format, ...) PRINTF_LIKE(1);
bool complain_of_memory(void);

// Prints the library's errors and warnings, and clears them.
void show_diagnostics(rw_context *context);

// Finds the closest candidate to a misspelt word. Start with `(WordGuess){.wrong = word}`.
typedef struct WordGuess {
    const char *wrong;
    size_t distance;
    char advice[160]; // "; did you mean 'x'?", or "" while no candidate is close
} WordGuess;

void guess_offer(WordGuess *guess, const char *candidate);

#endif
