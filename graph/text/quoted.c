#include "graph/text/quoted.h"

#include <stdlib.h>

#include "base/source.h"
#include "grammar/graph_lines.h"

enum { CODE_DIGITS = 4 };

// Where the string whose text starts at `at` has its closing quote; or the end of the line.
static uint32_t string_end(const Source *log, uint32_t at, uint32_t line_end) {
    while (at < line_end && log->text[at] != '"')
        at += log->text[at] == '\\' ? 2 : 1;
    return at < line_end ? at : line_end;
}

// Without its quotes. No place if the offset is in none.
static Span string_around(const Source *log, uint32_t offset) {
    uint32_t limit = line_end(log, offset);
    for (uint32_t at = line_start(log, offset); at < offset; at++) {
        if (log->text[at] != '"')
            continue;
        uint32_t end = string_end(log, at + 1, limit);
        if (end > offset)
            return (Span){log, at + 1, end};
        at = end;
    }
    return NOWHERE;
}

// Appends what follows a backslash, and returns its length. Each half of a surrogate pair, which
// only a comment would have, becomes U+FFFD.
static size_t append_escaped(Text *out, const char *escape) {
    static const char letters[] = "bfnrt";
    static const char characters[] = "\b\f\n\r\t";
    char digits[CODE_DIGITS + 1] = "";
    strncat(digits, escape + 1, CODE_DIGITS);
    if (*escape == 'u' && strspn(digits, "0123456789abcdefABCDEF") == CODE_DIGITS) {
        text_character(out, (uint32_t)strtoul(digits, NULL, 16));
        return 1 + CODE_DIGITS;
    }
    const char *letter = strchr(letters, *escape);
    text_append(out, letter ? &characters[letter - letters] : escape, 1);
    return 1;
}

const Source *source_of_quoted(Pool *pool, const Source *log, uint32_t offset) {
    Span string = string_around(log, offset);
    if (!string.source || !find_between(log, offset, string.end, "\\n"))
        return NULL;
    Text text = {.pool = pool};
    for (size_t at = string.start; at < string.end; at++) {
        if (log->text[at] == '\\' && at + 1 < string.end)
            at += append_escaped(&text, log->text + at + 1);
        else
            text_char(&text, log->text[at]);
    }
    const char *name =
        pool_format(pool, "<the string at %s:%u>", log->name, span_position(string).line);
    return source_from_log(pool, name, text.data, text.size);
}
