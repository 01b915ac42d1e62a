// The lines of one graph, among the other lines of a log.
#ifndef RW_GRAMMAR_GRAPH_LINES_H
#define RW_GRAMMAR_GRAPH_LINES_H

#include "base/report.h"

// What follows a line's prefix and indentation, without white space at its end.
typedef struct Line {
    uint32_t start, end;
    uint32_t indent; // in columns after the prefix
} Line;

// The lines of a source that share a prefix. Times within the prefix may differ from line to line.
typedef struct Lines {
    const Source *source;
    uint32_t prefix_start, prefix_end; // one occurrence; empty when lines have no prefix
} Lines;

// Where the line that holds `offset` starts, and where its newline or the source's end is.
uint32_t line_start(const Source *source, uint32_t offset);
uint32_t line_end(const Source *source, uint32_t offset);
// The end before any white space that ends the line, but not before `offset`.
uint32_t line_text_end(const Source *source, uint32_t offset);

// The lines whose prefix is what comes before `offset` on its line.
Lines lines_like(const Source *source, uint32_t offset);

// Whether the line that starts at `start` is one of them.
bool lines_match(const Lines *lines, uint32_t start, Line *line);

// The next one after the line that holds `offset`.
bool lines_after(const Lines *lines, uint32_t offset, Line *line);

static inline const char *line_text(const Lines *lines, Line line) {
    return lines->source->text + line.start;
}

// The first `word` within the bytes [start, end), or NULL.
const char *find_between(const Source *source, uint32_t start, uint32_t end, const char *word);

#endif
