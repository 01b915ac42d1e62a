#include "base/characters.h"

#include <assert.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

size_t utf8_length(const char *data, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned lead = (unsigned char)data[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF8 ? 4 : 0;
    if (!length || length > size)
        return 0;
    uint32_t code = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)data[i] & 0xC0U) != 0x80U)
            return 0;
        code = code << 6U | ((unsigned char)data[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

// The letter that follows a backslash in the byte's escape, or 0 if it has no such escape.
static char escape_letter(char byte, char quote) {
    if (byte == quote || byte == '\\')
        return byte;
    switch (byte) {
    case '\n':
        return 'n';
    case '\t':
        return 't';
    case '\r':
        return 'r';
    default:
        return 0;
    }
}

Escaped escape_character(const char *data, size_t size, char quote, Quoting quoting) {
    assert(size > 0);
    size_t length = utf8_length(data, size);
    unsigned byte = (unsigned char)data[0];
    char letter = escape_letter(data[0], quote);
    Escaped escaped = {.consumed = length ? length : 1};
    if (letter)
        (void)snprintf(escaped.text, sizeof escaped.text, "\\%c", letter);
    else if (length && byte >= ' ' && byte != 0x7F)
        memcpy(escaped.text, data, length);
    else if (quoting == QUOTING_JSON)
        (void)snprintf(escaped.text, sizeof escaped.text, "\\u%04x", length ? byte : REPLACEMENT);
    else
        (void)snprintf(escaped.text, sizeof escaped.text, "\\x%02x", byte);
    return escaped;
}

static uint32_t smaller(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

uint32_t edit_distance(const char *a, const char *b, SwapCost swap, uint32_t most) {
    size_t a_size = strlen(a);
    size_t b_size = strlen(b);
    assert(b_size <= LONGEST_COMPARED);
    if (a_size > b_size + most || b_size > a_size + most)
        return most + 1;
    uint32_t rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (uint32_t j = 0; j <= b_size; j++)
        rows[0][j] = j;
    for (uint32_t i = 1; i <= a_size; i++) {
        uint32_t *row = rows[i % 3];
        const uint32_t *above = rows[(i - 1) % 3];
        uint32_t least = row[0] = i;
        for (uint32_t j = 1; j <= b_size; j++) {
            row[j] =
                smaller(smaller(row[j - 1], above[j]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], rows[(i - 2) % 3][j - 2] + swap);
            least = smaller(least, row[j]);
        }
        if (least > most)
            return least;
    }
    return rows[a_size % 3][b_size];
}
