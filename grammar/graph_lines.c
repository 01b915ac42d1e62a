// No logger's format is known here. Whatever stands before a graph's `def` is its prefix, and the
// lines that repeat it are the graph's. So ranks that write to one log at once are kept apart.
#include "grammar/graph_lines.h"

#include <string.h>

enum { TAB_WIDTH = 8 };

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\f';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

uint32_t line_start(const Source *source, uint32_t offset) {
    while (offset && source->text[offset - 1] != '\n')
        offset--;
    return offset;
}

uint32_t line_end(const Source *source, uint32_t offset) {
    const char *end = memchr(source->text + offset, '\n', source->size - offset);
    return end ? (uint32_t)(end - source->text) : source->size;
}

uint32_t line_text_end(const Source *source, uint32_t offset) {
    uint32_t end = line_end(source, offset);
    while (end > offset && is_blank(source->text[end - 1]))
        end--;
    return end;
}

const char *find_between(const Source *source, uint32_t start, uint32_t end, const char *word) {
    size_t size = strlen(word);
    const char *limit = source->text + end;
    for (const char *at = source->text + start; at + size <= limit; at++) {
        at = memchr(at, word[0], (size_t)(limit - at));
        if (!at || (at + size <= limit && memcmp(at, word, size) == 0))
            return at;
    }
    return NULL;
}

Lines lines_like(const Source *source, uint32_t offset) {
    Lines lines = {source, line_start(source, offset), offset};
    while (lines.prefix_start < lines.prefix_end && is_blank(source->text[lines.prefix_end - 1]))
        lines.prefix_end--;
    while (lines.prefix_start < lines.prefix_end && is_blank(source->text[lines.prefix_start]))
        lines.prefix_start++;
    return lines;
}

// The end of the digits at `text`, with the marks that join the parts of a date or a time.
static const char *skip_number(const char *text) {
    while (is_digit(*text) || (*text && strchr(":.,-T", *text) && is_digit(text[1])))
        text++;
    return text;
}

// A plain number is a rank or a process, unless it is the whole prefix: then it counts lines.
static const char *skip_prefix(const char *prefix, const char *prefix_end, const char *text) {
    while (is_blank(*text))
        text++;
    for (const char *at = prefix; at < prefix_end;) {
        const char *padded = at > prefix && at[-1] == ' ' ? at : at + strspn(at, " ");
        if (is_digit(*padded) && skip_number(padded) > padded + strspn(padded, "0123456789")) {
            at = padded; // a time may be padded to a width
            text += strspn(text, " ");
        }
        const char *end = is_digit(*at) ? skip_number(at) : at + 1;
        size_t size = (size_t)(end - at);
        bool varies = is_digit(*at) &&
                      (strspn(at, "0123456789") < size || (at == prefix && end == prefix_end));
        if (varies ? !is_digit(*text) : strncmp(text, at, size) != 0)
            return NULL;
        text = varies ? skip_number(text) : text + size;
        at = end;
    }
    return text;
}

bool lines_match(const Lines *lines, uint32_t start, Line *line) {
    const char *text = lines->source->text;
    const char *at = text + start;
    if (lines->prefix_start < lines->prefix_end)
        at = skip_prefix(text + lines->prefix_start, text + lines->prefix_end, at);
    if (!at)
        return false;
    uint32_t indent = 0;
    for (; is_blank(*at); at++)
        indent += *at == '\t' ? TAB_WIDTH - indent % TAB_WIDTH : 1;
    *line = (Line){.start = (uint32_t)(at - text), .indent = indent};
    line->end = line_text_end(lines->source, line->start);
    return true;
}

bool lines_after(const Lines *lines, uint32_t offset, Line *line) {
    do {
        offset = line_end(lines->source, offset) + 1;
        if (offset >= lines->source->size)
            return false;
    } while (!lines_match(lines, offset, line));
    return true;
}
