#include "graph/dtype.h"

#include "base/text.h"

// The dtypes that all promote with each other.
enum { B8, U8, I8, I16, I32, I64, F16, BF16, F32, F64, C32, BC32, C64, C128, COMMON_COUNT };

// One that FX has no abbreviation for goes by its name.
static const Dtype dtypes[] = {
    [B8] = {"bool", "b8", DTYPE_BOOL, 1, false, 11},
    [U8] = {"uint8", "u8", DTYPE_INTEGER, 1, false, 0},
    [I8] = {"int8", "i8", DTYPE_INTEGER, 1, true, 1},
    [I16] = {"int16", "i16", DTYPE_INTEGER, 2, true, 2},
    [I32] = {"int32", "i32", DTYPE_INTEGER, 4, true, 3},
    [I64] = {"int64", "i64", DTYPE_INTEGER, 8, true, 4},
    [F16] = {"float16", "f16", DTYPE_FLOAT, 2, true, 5},
    [BF16] = {"bfloat16", "bf16", DTYPE_FLOAT, 2, true, 15},
    [F32] = {"float32", "f32", DTYPE_FLOAT, 4, true, 6},
    [F64] = {"float64", "f64", DTYPE_FLOAT, 8, true, 7},
    [C32] = {"complex32", "c32", DTYPE_COMPLEX, 4, true, 8},
    [BC32] = {"bcomplex32", "bc32", DTYPE_COMPLEX, 4, true, 46},
    [C64] = {"complex64", "c64", DTYPE_COMPLEX, 8, true, 9},
    [C128] = {"complex128", "c128", DTYPE_COMPLEX, 16, true, 10},
    {"uint16", "u16", DTYPE_INTEGER, 2, false, 27},
    {"uint32", "u32", DTYPE_INTEGER, 4, false, 28},
    {"uint64", "u64", DTYPE_INTEGER, 8, false, 29},
    {"uint1", "uint1", DTYPE_INTEGER, 1, false, 30},
    {"uint2", "uint2", DTYPE_INTEGER, 1, false, 31},
    {"uint3", "uint3", DTYPE_INTEGER, 1, false, 32},
    {"uint4", "uint4", DTYPE_INTEGER, 1, false, 33},
    {"uint5", "uint5", DTYPE_INTEGER, 1, false, 34},
    {"uint6", "uint6", DTYPE_INTEGER, 1, false, 35},
    {"uint7", "uint7", DTYPE_INTEGER, 1, false, 36},
    {"int1", "int1", DTYPE_INTEGER, 1, true, 37},
    {"int2", "int2", DTYPE_INTEGER, 1, true, 38},
    {"int3", "int3", DTYPE_INTEGER, 1, true, 39},
    {"int4", "int4", DTYPE_INTEGER, 1, true, 40},
    {"int5", "int5", DTYPE_INTEGER, 1, true, 41},
    {"int6", "int6", DTYPE_INTEGER, 1, true, 42},
    {"int7", "int7", DTYPE_INTEGER, 1, true, 43},
    {"float8_e5m2", "f8e5m2", DTYPE_FLOAT, 1, true, 23},
    {"float8_e4m3fn", "f8e4m3fn", DTYPE_FLOAT, 1, true, 24},
    {"float8_e5m2fnuz", "f8e5m2fnuz", DTYPE_FLOAT, 1, true, 25},
    {"float8_e4m3fnuz", "f8e4m3fnuz", DTYPE_FLOAT, 1, true, 26},
    {"float8_e8m0fnu", "f8e8m0fnu", DTYPE_FLOAT, 1, false, 44},
    {"float4_e2m1fn_x2", "f4e2m1fnx2", DTYPE_FLOAT, 1, true, 45},
    {"qint8", "qint8", DTYPE_OTHER, 1, true, 12},
    {"quint8", "quint8", DTYPE_OTHER, 1, false, 13},
    {"qint32", "qint32", DTYPE_OTHER, 4, true, 14},
    {"quint4x2", "quint4x2", DTYPE_OTHER, 1, false, 16},
    {"quint2x4", "quint2x4", DTYPE_OTHER, 1, false, 17},
    {"bits1x8", "b1x8", DTYPE_OTHER, 1, false, 18},
    {"bits2x4", "b2x4", DTYPE_OTHER, 1, false, 19},
    {"bits4x2", "b4x2", DTYPE_OTHER, 1, false, 20},
    {"bits8", "b8x1", DTYPE_OTHER, 1, false, 21},
    {"bits16", "b16x1", DTYPE_OTHER, 2, false, 22},
};

static const struct {
    const char *name;
    uint8_t index;
} synonyms[] = {
    {"short", I16},  {"int", I32},   {"long", I64},   {"half", F16},     {"float", F32},
    {"double", F64}, {"chalf", C32}, {"cfloat", C64}, {"cdouble", C128},
};

const Dtype *dtype_named(const char *name) {
    if (same_text(name, "bit"))
        name = "uint1";
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (same_text(dtypes[i].name, name))
            return &dtypes[i];
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (same_text(synonyms[i].name, name))
            return &dtypes[synonyms[i].index];
    return NULL;
}

const Dtype *dtype_abbreviated(const char *text, size_t size) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (strlen(dtypes[i].abbreviation) == size &&
            memcmp(dtypes[i].abbreviation, text, size) == 0)
            return &dtypes[i];
    return NULL;
}

const Dtype *dtype_with_code(int64_t code) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (dtypes[i].code == code)
            return &dtypes[i];
    return NULL;
}

static bool is_common(const Dtype *dtype) {
    return dtype < dtypes + COMMON_COUNT;
}

const Dtype *dtype_complex(const Dtype *dtype) {
    if (dtype->class == DTYPE_COMPLEX)
        return dtype;
    return dtype->class == DTYPE_FLOAT && is_common(dtype) ? dtype + (C32 - F16) : NULL;
}

// For two different dtypes of one class: the smallest that holds both. If they are of one size, as
// uint8 and int8 are, that is the next in the table.
static const Dtype *wider(const Dtype *a, const Dtype *b) {
    if (a->itemsize != b->itemsize)
        return a->itemsize > b->itemsize ? a : b;
    return (a > b ? a : b) + 1;
}

const Dtype *dtype_promote(const Dtype *a, const Dtype *b) {
    if (a == b)
        return a;
    const Dtype *low = a->class < b->class ? a : b;
    const Dtype *high = low == a ? b : a;
    if (!is_common(high))
        return NULL;
    if (!is_common(low))
        return low->class == DTYPE_INTEGER && !low->is_signed && high->class == DTYPE_FLOAT ? high
                                                                                            : NULL;
    if (low->class == DTYPE_FLOAT && high->class == DTYPE_COMPLEX)
        return dtype_promote(dtype_complex(low), high);
    return low->class == high->class ? wider(low, high) : high;
}
