// Element types.
#ifndef RW_GRAPH_DTYPE_H
#define RW_GRAPH_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// In the order of promotion.
typedef enum DtypeClass {
    DTYPE_BOOL,
    DTYPE_INTEGER,
    DTYPE_FLOAT,
    DTYPE_COMPLEX,
    DTYPE_OTHER, // quantized and raw bits
} DtypeClass;

// Each dtype is one constant object, so pointers compare.
typedef struct Dtype {
    const char *name;         // "float32"
    const char *abbreviation; // "f32"
    DtypeClass class;
    uint8_t itemsize;
    bool is_signed;
    int8_t code; // the number that stands for it in a schema's defaults
} Dtype;

// These return NULL when there is none.
const Dtype *dtype_named(const char *name); // without "torch."; "half" and "long" too
const Dtype *dtype_abbreviated(const char *text, size_t size);
const Dtype *dtype_with_code(int64_t code);
const Dtype *dtype_promote(const Dtype *a, const Dtype *b);
const Dtype *dtype_complex(const Dtype *dtype); // the one whose parts are of this dtype

#endif
