// A place in an annotation, which read_type.c and read_quantity.c share.
#ifndef RW_GRAPH_TEXT_TYPE_READER_H
#define RW_GRAPH_TEXT_TYPE_READER_H

#include "graph/type.h"

enum { MAX_TYPE_DEPTH = 64 };

typedef struct TypeReader {
    Types *types;
    const char *at; // in text that ends in a NUL
    uint32_t depth;
    bool failed; // then `at` rests on a NUL, so that every loop ends
} TypeReader;

typedef struct Quantity {
    Value value;      // UNKNOWN when it has no form as a size
    DtypeClass class; // BOOL, INTEGER or FLOAT
} Quantity;

static inline void fail(TypeReader *reader) {
    reader->failed = true;
    reader->at = "";
}

static inline void skip_spaces(TypeReader *reader) {
    while (*reader->at == ' ')
        reader->at++;
}

static inline bool take(TypeReader *reader, const char *mark) {
    const char *at = reader->at;
    while (*at == ' ')
        at++;
    if (*at != *mark || !starts_with(at, mark))
        return false;
    reader->at = at + strlen(mark);
    return true;
}

static inline void expect(TypeReader *reader, const char *mark) {
    if (!take(reader, mark))
        fail(reader);
}

static inline void descend(TypeReader *reader) {
    if (++reader->depth > MAX_TYPE_DEPTH)
        fail(reader);
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline size_t word_size(const char *text) {
    size_t size = 0;
    for (char c = *text; is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') ||
                         (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80;)
        c = text[++size];
    return size;
}

// A whole expression. A symbol made of it has parentheses, so that it can be written in a product.
Quantity read_whole_quantity(TypeReader *reader);

#endif
