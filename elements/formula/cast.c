// Rounding and overflow: what a number becomes in a dtype.
#include <math.h>

#include "elements/formula/diagram.h"

// A binary floating-point format. Exponents are those of frexp.
typedef struct FloatFormat {
    char name[12];
    int digits, least_exponent, greatest_exponent;
} FloatFormat;

enum { FLOAT64, FLOAT32 };

static const FloatFormat float_formats[] = {[FLOAT64] = {"float64", 53, -1021, 1024},
                                            [FLOAT32] = {"float32", 24, -125, 128},
                                            {"bfloat16", 8, -125, 128},
                                            {"float16", 11, -13, 16}};

static const FloatFormat *float_format(const Dtype *dtype) {
    for (size_t i = 0; i < COUNT_OF(float_formats); i++)
        if (same_text(dtype->name, float_formats[i].name))
            return &float_formats[i];
    return NULL;
}

bool formula_models(const Dtype *dtype) {
    static const char integers[][8] = {"bool", "int64", "int32", "int16", "int8", "uint8"};
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        if (same_text(dtype->name, integers[i]))
            return true;
    return float_format(dtype) != NULL;
}

Range dtype_range(const Dtype *dtype) {
    if (dtype->class == DTYPE_BOOL)
        return (Range){0, 1};
    unsigned bits = 8U * dtype->itemsize - dtype->is_signed;
    int64_t high = (int64_t)((UINT64_C(1) << bits) - 1);
    return (Range){dtype->is_signed ? -high - 1 : 0, high};
}

// To the nearest, and of two to the even one.
static double round_to(const FloatFormat *format, double real) {
    int exponent = 0;
    if (!isfinite(real))
        return real;
    frexp(real, &exponent);
    if (exponent < format->least_exponent)
        exponent = format->least_exponent;
    int last_digit = exponent - format->digits;
    double rounded = ldexp(nearbyint(ldexp(real, -last_digit)), last_digit);
    frexp(rounded, &exponent);
    return exponent > format->greatest_exponent ? copysign(INFINITY, real) : rounded;
}

static const Formula *unknown_cast(Formulas *formulas, const Formula *leaf, const Dtype *dtype) {
    return unknown_of(formulas, (Function){formulas->subject.id, FUNCTION_CAST, dtype},
                      (FormulaList){&leaf, 1});
}

// An integer stays itself within a range in which the dtype has every integer.
static const Formula *keep_within(Formulas *formulas, const Formula *leaf, Range range,
                                  const Dtype *dtype) {
    const Formula *above =
        formula_apply(formulas, OPERATOR_GREATER_EQUAL, leaf, integer_leaf(formulas, range.low));
    const Formula *below =
        formula_apply(formulas, OPERATOR_LESS_EQUAL, leaf, integer_leaf(formulas, range.high));
    return formula_choose(formulas, formula_apply(formulas, OPERATOR_BIT_AND, above, below), leaf,
                          unknown_cast(formulas, leaf, dtype));
}

static const Formula *to_float(Formulas *formulas, const Formula *leaf, const Dtype *dtype) {
    const FloatFormat *format = float_format(dtype);
    Value value = leaf->value;
    if (value.kind == VALUE_SIZE) {
        int64_t limit = (int64_t)ldexp(1, format->digits);
        return keep_within(formulas, leaf, (Range){-limit, limit}, dtype);
    }
    if (value.kind == VALUE_INT && magnitude_of(formulas, value) >= 0x1p53)
        return unknown_cast(formulas, leaf, dtype);
    double real = value.kind == VALUE_INT ? (double)value.integer : value.real;
    // The half formats are reached through float32.
    if (format != &float_formats[FLOAT64])
        real = round_to(format, round_to(&float_formats[FLOAT32], real));
    return leaf_of(formulas, value_real(real));
}

static const Formula *to_integer(Formulas *formulas, const Formula *leaf, const Dtype *dtype) {
    Range range = dtype_range(dtype);
    Value value = leaf->value;
    if (value.kind == VALUE_REAL && !(fabs(value.real) < 0x1p62))
        return unknown_cast(formulas, leaf, dtype);
    if (value.kind == VALUE_REAL)
        return to_integer(formulas, integer_leaf(formulas, (int64_t)value.real), dtype);
    if (range.high == INT64_MAX) {
        bool fits = value.kind == VALUE_INT || magnitude_of(formulas, value) < 0x1p62;
        return fits ? leaf : unknown_cast(formulas, leaf, dtype);
    }
    if (dtype->is_signed && magnitude_of(formulas, value) <= (double)range.high)
        return leaf;
    return keep_within(formulas, leaf, range, dtype);
}

static const Formula *cast_leaf(Formulas *formulas, FormulaList leaves, const void *context) {
    const Dtype *dtype = context;
    const Formula *leaf = leaves.items[0];
    const Variable *variable = lone_variable(formulas, leaf->value);
    if (variable && variable->function.dtype == dtype)
        return leaf;
    if (!formula_models(dtype) || is_unknown_real(formulas, leaf->value))
        return unknown_cast(formulas, leaf, dtype);
    if (dtype->class == DTYPE_FLOAT)
        return to_float(formulas, leaf, dtype);
    return to_integer(formulas, leaf, dtype);
}

const Formula *formula_cast(Formulas *formulas, const Formula *formula, const Dtype *dtype) {
    if (dtype->class == DTYPE_BOOL)
        return formula_apply(formulas, OPERATOR_NOT_EQUAL, formula, integer_leaf(formulas, 0));
    return map_leaves(formulas, (FormulaList){&formula, 1}, cast_leaf, dtype);
}
