// Files as people save them, turned into clean text.
#ifndef RW_BASE_SOURCE_H
#define RW_BASE_SOURCE_H

#include "base/text.h"

enum { MAX_SOURCE_SIZE = 512 << 20 };

// U+00A0. Cleaning a source turns it into a plain space.
#define NO_BREAK_SPACE "\xC2\xA0"

// Copies `data` into a source: UTF-8 with LF line ends, and with no byte order mark or terminal
// colour codes. UTF-16, UTF-32 and Windows-1252 are converted. Fails on data that is too large or
// is no text, saying what it seems to be.
const Source *source_from_bytes(Pool *pool, const char *name, const void *data, size_t size);

// The same for graph text, which may be within a log that has any bytes in its other lines. If it
// has a graph, each NUL becomes U+FFFD.
const Source *source_from_log(Pool *pool, const char *name, const void *data, size_t size);

// The same without a copy, if the data is UTF-8. It has room for a byte more than `size`, may be
// changed, and must outlive the source.
const Source *source_from_log_in_place(Pool *pool, const char *name, char *data, size_t size);

// As source_from_bytes, for a file. Fails at `from`, with the system's reason, if it cannot be
// read.
const Source *source_from_file(Pool *pool, const char *path, Span from);

// From the offset `clean` on, a source goes on as its original does from `written`.
typedef struct Shift {
    uint32_t clean, written;
} Shift;

// A source's text as an editor shows it: decoded to UTF-8, but not cleaned. There is a shift, in
// order of place, after each stretch that cleaning shortened.
typedef struct Original {
    const char *text;
    uint32_t size;
    VEC(Shift) shifts;
} Original;

// As source_from_bytes and source_from_file. They also fill `original`, unless it is NULL.
const Source *source_and_original_from_bytes(Pool *pool, const char *name, const void *data,
                                             size_t size, Original *original);
const Source *source_and_original_from_file(Pool *pool, const char *path, Span from,
                                            Original *original);

#endif
