#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_NAME = 96, MOST_EDITS = 3, REAL_DIGITS = 17 };

static char *make_room(Text *text, size_t size) {
    if (text->size + size >= text->capacity) {
        size_t capacity = 2 * text->capacity + size + 32;
        text->data = pool_resize(text->pool, text->data, text->capacity, capacity);
        text->capacity = capacity;
    }
    return text->data + text->size;
}

void text_append(Text *text, const char *data, size_t size) {
    if (size)
        memcpy(make_room(text, size), data, size);
    text->size += size;
}

void text_put(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_char(Text *text, char c) {
    *make_room(text, 1) = c;
    text->size++;
}

const char *text_string(Text *text) {
    *make_room(text, 0) = '\0';
    return text->data;
}

void text_character(Text *text, uint32_t code) {
    static const uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        code = REPLACEMENT;
    uint32_t following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text_char(text, (char)(leads[following] | code >> (6 * following)));
    while (following--)
        text_char(text, (char)(0x80U | ((code >> (6 * following)) & 0x3FU)));
}

void text_integer(Text *text, int64_t value) {
    char digits[20];
    size_t start = sizeof digits;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        digits[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        digits[--start] = '-';
    text_append(text, digits + start, sizeof digits - start);
}

// Formats into the free space, and says whether it fitted. If not, it makes room for another try.
static bool try_format(Text *text, const char *format, va_list arguments) {
    char *end = make_room(text, 0);
    size_t room = text->capacity - text->size;
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): both callers start the list
    int size = vsnprintf(end, room, format, arguments);
    if (size < 0)
        report_out_of_memory(text->pool->report);
    if ((size_t)size >= room) {
        make_room(text, (size_t)size);
        return false;
    }
    text->size += (size_t)size;
    return true;
}

void text_format(Text *text, const char *format, ...) {
    for (bool done = false; !done;) {
        va_list arguments;
        va_start(arguments, format);
        done = try_format(text, format, arguments);
        va_end(arguments);
    }
}

const char *pool_format(Pool *pool, const char *format, ...) {
    Text text = {.pool = pool};
    for (bool done = false; !done;) {
        va_list arguments;
        va_start(arguments, format);
        done = try_format(&text, format, arguments);
        va_end(arguments);
    }
    return text.data;
}

static locale_t enter_c_locale(Report *report) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        report_out_of_memory(report);
    return uselocale(plain);
}

static void leave_c_locale(locale_t outer) {
    freelocale(uselocale(outer));
}

double parse_real(Pool *pool, const char *data, size_t size) {
    PoolMark mark = pool_mark(pool);
    char *digits = pool_take(pool, size + 1);
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        if (data[i] != '_')
            digits[count++] = data[i];
    digits[count] = '\0';
    locale_t outer = enter_c_locale(pool->report);
    double value = strtod(digits, NULL);
    leave_c_locale(outer);
    pool_release(pool, mark);
    return value;
}

void text_real(Text *text, double value) {
    if (!isfinite(value)) {
        text_put(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char digits[48];
    locale_t outer = enter_c_locale(text->pool->report);
    int decimals = 0;
    for (;; decimals++) {
        (void)snprintf(digits, sizeof digits, "%.*e", decimals, value);
        if (decimals == REAL_DIGITS - 1 || strtod(digits, NULL) == value)
            break;
    }
    int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        (void)snprintf(digits, sizeof digits, "%.*f", decimals > exponent ? decimals - exponent : 1,
                       value);
    leave_c_locale(outer);
    text_put(text, digits);
}

static void write_quoted(Text *text, const char *data, size_t size, char quote, Quoting quoting) {
    text_char(text, quote);
    for (size_t i = 0; i < size;) {
        Escaped escaped = escape_character(data + i, size - i, quote, quoting);
        text_put(text, escaped.text);
        i += escaped.consumed;
    }
    text_char(text, quote);
}

void text_python_string(Text *text, const char *data, size_t size) {
    bool prefer_double = size && memchr(data, '\'', size) && !memchr(data, '"', size);
    write_quoted(text, data, size, prefer_double ? '"' : '\'', QUOTING_PYTHON);
}

void text_json_string(Text *text, const char *data, size_t size) {
    write_quoted(text, data, size, '"', QUOTING_JSON);
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    size_t wrong_size = strlen(suggestion->wrong);
    size_t size = strlen(candidate);
    if (wrong_size > LONGEST_NAME || size > LONGEST_NAME)
        return;
    uint32_t allowed = (uint32_t)(wrong_size + 1) / 3;
    if (allowed > MOST_EDITS)
        allowed = MOST_EDITS;
    uint32_t distance = edit_distance(suggestion->wrong, candidate, SWAP_IS_ONE_EDIT, allowed);
    if (distance && distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void suggestion_report(Pool *pool, const Suggestion *suggestion, Severity severity, Span span,
                       const char *message) {
    if (suggestion->best)
        report_add_fixable(pool->report, severity, span, (Fix){suggestion->wrong, suggestion->best},
                           "%s; did you mean '%s'?", message, suggestion->best);
    else
        report_add(pool->report, severity, span, "%s", message);
}

void suggestion_fail(Pool *pool, const Suggestion *suggestion, Span span, const char *message) {
    suggestion_report(pool, suggestion, SEVERITY_ERROR, span, message);
    report_leave(pool->report);
}
