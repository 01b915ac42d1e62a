// The numbers in annotations, which are SymPy's expressions. A part of one that has no SizeOp
// becomes a symbol named by its text, so that it still equals itself elsewhere.
#include "graph/text/python.h"
#include "graph/text/type_reader.h"

enum { MAX_EXPONENT = 64 };

static Quantity apply(TypeReader *reader, SizeOp op, Quantity a, Quantity b) {
    if (a.class == DTYPE_FLOAT || b.class == DTYPE_FLOAT)
        return (Quantity){UNKNOWN_VALUE, DTYPE_FLOAT};
    return (Quantity){size_apply(&reader->types->sizes, op, a.value, b.value), DTYPE_INTEGER};
}

// Gives an integer with no form a symbol: its text, from `start` to here.
static Quantity named_by_text(TypeReader *reader, Quantity quantity, const char *start) {
    if (!reader->failed && quantity.class == DTYPE_INTEGER && quantity.value.kind == VALUE_UNKNOWN)
        quantity.value = size_symbol(&reader->types->sizes, start, (size_t)(reader->at - start));
    return quantity;
}

static Quantity read_quantity(TypeReader *reader);

static Quantity read_number(TypeReader *reader) {
    const char *start = reader->at;
    int64_t integer = 0;
    bool overflows = false;
    for (; is_digit(*reader->at); reader->at++)
        overflows |= __builtin_mul_overflow(integer, 10, &integer) ||
                     __builtin_add_overflow(integer, *reader->at - '0', &integer);
    if (*reader->at != '.' && *reader->at != 'e')
        return (Quantity){overflows ? UNKNOWN_VALUE : value_int(integer), DTYPE_INTEGER};
    reader->at += *reader->at == '.';
    reader->at += strspn(reader->at, "0123456789");
    if (*reader->at == 'e') {
        reader->at += 1 + (reader->at[1] == '-' || reader->at[1] == '+');
        reader->at += strspn(reader->at, "0123456789");
    }
    double real = parse_real(reader->types->pool, start, (size_t)(reader->at - start));
    return (Quantity){value_real(real), DTYPE_FLOAT};
}

static bool find_size_op(const char *name, size_t size, SizeOp *op) {
    static const char *const names[] = {[SIZE_DIVIDE] = " FloorDiv CleanDiv ",
                                        [SIZE_MODULO] = " Mod PythonMod ",
                                        [SIZE_MINIMUM] = " Min min ",
                                        [SIZE_MAXIMUM] = " Max max "};
    for (*op = SIZE_DIVIDE; *op <= SIZE_MAXIMUM; (*op)++)
        if (is_among(name, size, names[*op]))
            return true;
    return false;
}

// Reads what is in parentheses. Several items are folded by `op`, if there is one.
static Quantity read_items(TypeReader *reader, const SizeOp *op) {
    Quantity result = read_quantity(reader);
    while (take(reader, ",")) {
        result = apply(reader, op ? *op : SIZE_ADD, result, read_quantity(reader));
        if (!op)
            result.value = UNKNOWN_VALUE;
    }
    expect(reader, ")");
    return result;
}

static Quantity read_function(TypeReader *reader, const char *name, size_t size) {
    SizeOp op = SIZE_ADD;
    if (find_size_op(name, size, &op))
        return read_items(reader, &op);
    Quantity result = {UNKNOWN_VALUE, read_items(reader, NULL).class};
    if (is_among(name, size, " Eq Ne Lt Le Gt Ge And Or Not Xor ITE "))
        result.class = DTYPE_BOOL;
    else if (starts_with(name, "OpaqueUnaryFn_") ||
             is_among(name, size,
                      " ToFloat TruncToFloat FloatTrueDiv IntTrueDiv FloatPow RoundDecimal sqrt "))
        result.class = DTYPE_FLOAT;
    else if (result.class == DTYPE_BOOL || !is_among(name, size, " Abs Identity Piecewise Where "))
        result.class = DTYPE_INTEGER;
    return result;
}

static Quantity read_symbol(const char *name, size_t size) {
    if (is_among(name, size, " True False "))
        return (Quantity){value_bool(*name == 'T'), DTYPE_BOOL};
    bool is_float = (starts_with(name, "zf") && is_digit(name[2])) ||
                    (starts_with(name, "zuf") && is_digit(name[3])) ||
                    is_among(name, size, " inf nan oo ");
    return (Quantity){UNKNOWN_VALUE, is_float ? DTYPE_FLOAT : DTYPE_INTEGER};
}

static Quantity read_atom(TypeReader *reader) {
    skip_spaces(reader);
    const char *start = reader->at;
    if (is_digit(*start))
        return read_number(reader);
    if (take(reader, "("))
        return named_by_text(reader, read_items(reader, NULL), start);
    size_t size = word_size(start);
    if (!size)
        fail(reader);
    reader->at += size;
    bool is_call = take(reader, "(");
    Quantity atom = is_call ? read_function(reader, start, size) : read_symbol(start, size);
    return named_by_text(reader, atom, start);
}

static Quantity power_of(TypeReader *reader, Quantity base, Quantity exponent) {
    Value times = exponent.value;
    Quantity result = {value_int(1), DTYPE_INTEGER};
    if (times.kind != VALUE_INT || times.integer < 1 || times.integer > MAX_EXPONENT)
        return (Quantity){UNKNOWN_VALUE, apply(reader, SIZE_ADD, base, exponent).class};
    for (int64_t i = 0; i < times.integer; i++)
        result = apply(reader, SIZE_MULTIPLY, result, base);
    return result;
}

static Quantity negative_of(TypeReader *reader, Quantity operand) {
    if (operand.value.kind == VALUE_REAL)
        return (Quantity){value_real(-operand.value.real), DTYPE_FLOAT};
    return apply(reader, SIZE_SUBTRACT, (Quantity){value_int(0), DTYPE_INTEGER}, operand);
}

static Quantity read_factor(TypeReader *reader) {
    Quantity result;
    descend(reader);
    if (take(reader, "-")) {
        result = negative_of(reader, read_factor(reader));
    } else if (take(reader, "~")) {
        read_factor(reader);
        result = (Quantity){UNKNOWN_VALUE, DTYPE_BOOL};
    } else {
        result = read_atom(reader);
        if (take(reader, "**"))
            result = power_of(reader, result, read_factor(reader));
    }
    reader->depth--;
    return result;
}

static Quantity read_product(TypeReader *reader) {
    for (Quantity result = read_factor(reader);;) {
        if (take(reader, "*"))
            result = apply(reader, SIZE_MULTIPLY, result, read_factor(reader));
        else if (take(reader, "//"))
            result = apply(reader, SIZE_DIVIDE, result, read_factor(reader));
        else if (take(reader, "%"))
            result = apply(reader, SIZE_MODULO, result, read_factor(reader));
        else if (take(reader, "/")) // exact, so that a size may be `s0/2`
            result = apply(reader, SIZE_DIVIDE, (Quantity){UNKNOWN_VALUE, result.class},
                           read_factor(reader));
        else
            return result;
    }
}

static Quantity read_sum(TypeReader *reader) {
    for (Quantity result = read_product(reader);;) {
        if (take(reader, "+"))
            result = apply(reader, SIZE_ADD, result, read_product(reader));
        else if (take(reader, "-"))
            result = apply(reader, SIZE_SUBTRACT, result, read_product(reader));
        else
            return result;
    }
}

static bool take_relation(TypeReader *reader) {
    static const char *const marks[] = {"<=", ">=", "==", "!=", "<", ">", "&", "|", "^"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (take(reader, marks[i]))
            return true;
    return false;
}

static Quantity read_quantity(TypeReader *reader) {
    Quantity result = read_sum(reader);
    while (take_relation(reader)) {
        read_sum(reader);
        result = (Quantity){UNKNOWN_VALUE, DTYPE_BOOL};
    }
    return result;
}

Quantity read_whole_quantity(TypeReader *reader) {
    skip_spaces(reader);
    const char *start = reader->at;
    Quantity result = read_quantity(reader);
    if (!reader->failed && result.class == DTYPE_INTEGER && result.value.kind == VALUE_UNKNOWN) {
        const char *name =
            pool_format(reader->types->pool, "(%.*s)", (int)(reader->at - start), start);
        result.value = size_symbol(&reader->types->sizes, name, strlen(name));
    }
    return result;
}
