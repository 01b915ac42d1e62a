// Building text, and numbers to and from it. None of it depends on the host's locale.
#ifndef RW_BASE_TEXT_H
#define RW_BASE_TEXT_H

#include "base/characters.h"
#include "base/pool.h"

// `(Text){.pool = pool}` is empty text.
typedef struct Text {
    Pool *pool;
    char *data;
    size_t size, capacity;
} Text;

void text_append(Text *text, const char *data, size_t size);
void text_put(Text *text, const char *string);
void text_char(Text *text, char c);
// Appends a code point as UTF-8; one that is no character becomes U+FFFD.
void text_character(Text *text, uint32_t code);
void text_integer(Text *text, int64_t value);
// As Python's repr: the shortest text that reads back the same; `inf`, `-inf` and `nan` by name.
void text_real(Text *text, double value);
// Not for floating-point conversions, which follow the locale.
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
// A quoted Python string literal.
void text_python_string(Text *text, const char *data, size_t size);
// A quoted JSON string. Bytes that are not UTF-8 become U+FFFD.
void text_json_string(Text *text, const char *data, size_t size);
// The text so far, with a NUL. It is valid until the next change.
const char *text_string(Text *text);

const char *pool_format(Pool *pool, const char *format, ...) PRINTF_LIKE(2);

// Reads a decimal floating-point literal that a lexer has accepted.
double parse_real(Pool *pool, const char *data, size_t size);

static inline bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Finds the closest candidate to a misspelt name. Start with `(Suggestion){.wrong = name}`.
typedef struct Suggestion {
    const char *wrong;
    const char *best; // NULL while no candidate is close
    uint32_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);
// Records the message. If a candidate is close, that is its fix, and "; did you mean 'x'?" follows.
void suggestion_report(Pool *pool, const Suggestion *suggestion, Severity severity, Span span,
                       const char *message);
_Noreturn void suggestion_fail(Pool *pool, const Suggestion *suggestion, Span span,
                               const char *message);

#endif
