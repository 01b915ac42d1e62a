// Annotations to types, by recursive descent.
//
// The numbers in an annotation are SymPy's expressions. A part of one that has no SizeOp becomes a
// symbol named by its text, so that it still equals itself elsewhere.
#include "graph/text/python.h"
#include "graph/text/read.h"

enum { MAX_TYPE_DEPTH = 64 };

// A place in an annotation.
typedef struct TypeReader {
    Types *types;
    const char *at; // in text that ends in a NUL
    uint32_t depth;
    bool failed; // then `at` rests on a NUL, so that every loop ends
} TypeReader;

// The value of a SymPy expression.
typedef struct Quantity {
    Value value;      // UNKNOWN when it has no form as a size
    DtypeClass class; // BOOL, INTEGER or FLOAT
} Quantity;

static void fail(TypeReader *reader) {
    reader->failed = true;
    reader->at = "";
}

static void skip_spaces(TypeReader *reader) {
    while (*reader->at == ' ')
        reader->at++;
}

static bool take(TypeReader *reader, const char *mark) {
    const char *at = reader->at;
    while (*at == ' ')
        at++;
    if (*at != *mark || !starts_with(at, mark))
        return false;
    reader->at = at + strlen(mark);
    return true;
}

static void expect(TypeReader *reader, const char *mark) {
    if (!take(reader, mark))
        fail(reader);
}

static void descend(TypeReader *reader) {
    if (++reader->depth > MAX_TYPE_DEPTH)
        fail(reader);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static size_t word_size(const char *text) {
    size_t size = 0;
    for (char c = *text; is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') ||
                         (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80;)
        c = text[++size];
    return size;
}

// ---- Numbers ----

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

static Quantity read_sympy_call(TypeReader *reader, const char *name, size_t size) {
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
    Quantity atom = is_call ? read_sympy_call(reader, start, size) : read_symbol(start, size);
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

// A whole expression. A symbol made of it has parentheses, so that it can be written in a product.
static Quantity read_whole_quantity(TypeReader *reader) {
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

// ---- Types ----

// An entry of Types.texts. Its type is NULL if the text is none.
typedef struct KnownText {
    const char *text;
    size_t size;
    const Type *type;
} KnownText;

static Value read_size(TypeReader *reader) {
    Value size = read_whole_quantity(reader).value;
    if (!value_is_size(size))
        fail(reader);
    return size;
}

// Reads up to a closing bracket, and returns the number of sizes.
static uint32_t read_sizes(TypeReader *reader, Value sizes[MAX_RANK]) {
    uint32_t count = 0;
    if (take(reader, "]"))
        return 0;
    do
        sizes[count++] = read_size(reader);
    while (count < MAX_RANK && take(reader, ","));
    expect(reader, "]");
    return count;
}

// The one copy of the text up to a space, a comma or a closing parenthesis. NULL if it is empty.
static const char *read_word(TypeReader *reader) {
    size_t size = strcspn(reader->at, " ,)");
    reader->at += size;
    return size ? table_intern(reader->types->pool, &reader->types->names, reader->at - size, size)
                : NULL;
}

static void read_properties(TypeReader *reader, Type *tensor) {
    for (;;) {
        if (take(reader, "offset="))
            tensor->offset = read_size(reader);
        else if (take(reader, "grad"))
            tensor->grad = GRAD_NEEDED;
        else if (take(reader, "nograd"))
            tensor->grad = GRAD_NOT_NEEDED;
        else if (take(reader, "layout="))
            tensor->layout = read_word(reader);
        else if (!tensor->device && word_size(reader->at + (*reader->at == ' ')))
            tensor->device = (skip_spaces(reader), read_word(reader));
        else
            return;
    }
}

static const Type *read_tensor(TypeReader *reader, const Dtype *dtype) {
    Value shape[MAX_RANK];
    Value strides[MAX_RANK];
    Type tensor = {.kind = TYPE_TENSOR, .dtype = dtype, .shape = shape};
    tensor.count = read_sizes(reader, shape);
    if (take(reader, "[")) {
        tensor.strides = strides;
        if (read_sizes(reader, strides) != tensor.count)
            fail(reader);
    }
    read_properties(reader, &tensor);
    return reader->failed ? NULL : type_intern(reader->types, &tensor);
}

static const Type *read_scalar(TypeReader *reader) {
    static const char *const dtypes[] = {"bool", "int64", "float64"};
    static const char *const without_value[] = {"bool)", "int)", "float)"};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (take(reader, without_value[i]))
            return type_intern(reader->types,
                               &(Type){.kind = TYPE_SCALAR, .dtype = dtype_named(dtypes[i])});
    Quantity quantity = read_whole_quantity(reader);
    expect(reader, ")");
    return type_intern(reader->types, &(Type){.kind = TYPE_SCALAR,
                                              .dtype = dtype_named(dtypes[quantity.class]),
                                              .value = quantity.value});
}

static const Type *read_type(TypeReader *reader);

static const Type *read_tuple(TypeReader *reader) {
    VEC(const Type *) items = {0};
    while (!reader->failed && !take(reader, ")")) {
        const Type *item = read_type(reader);
        VEC_PUSH(reader->types->pool, items, item);
        if (!take(reader, ",") && *reader->at != ')')
            fail(reader);
    }
    Type tuple = {.kind = TYPE_TUPLE, .count = items.count, .items = items.items};
    return reader->failed ? NULL : type_intern(reader->types, &tuple);
}

// `Name(tensor)` or `Name(tensor, details)`. Its layout is all that is not the tensor's type.
static const Type *read_subclass(TypeReader *reader, const char *name, size_t size) {
    const Type *inner = read_type(reader);
    const char *details = reader->at;
    for (uint32_t open = 1; open && *reader->at; reader->at++)
        open += (uint32_t)((*reader->at == '(') - (*reader->at == ')'));
    if (reader->failed || inner->kind != TYPE_TENSOR || reader->at == details ||
        reader->at[-1] != ')')
        return NULL;
    if (is_among(name, size, " Parameter ")) // it behaves as a plain tensor
        return inner;
    Type tensor = *inner;
    Text layout = {.pool = reader->types->pool};
    text_append(&layout, name, size);
    for (const char *at = details; at < reader->at - 1; at++)
        text_char(&layout, (char)(word_size(at) ? *at : '_'));
    tensor.layout = text_string(&layout);
    return type_intern(reader->types, &tensor);
}

static const Type *read_named_type(TypeReader *reader) {
    const char *name = reader->at;
    size_t size = word_size(name);
    reader->at += size;
    if (take(reader, "[")) {
        const Dtype *dtype = dtype_abbreviated(name, size);
        return dtype ? read_tensor(reader, dtype) : NULL;
    }
    if (is_among(name, size, " None "))
        return type_intern(reader->types, &(Type){.kind = TYPE_NONE});
    if (!take(reader, "("))
        return NULL;
    return is_among(name, size, " Sym ") ? read_scalar(reader) : read_subclass(reader, name, size);
}

// NULL only if the reader has failed.
static const Type *read_type(TypeReader *reader) {
    descend(reader);
    skip_spaces(reader);
    const Type *type = take(reader, "?")   ? reader->types->unknown
                       : take(reader, "(") ? read_tuple(reader)
                                           : read_named_type(reader);
    if (!type)
        fail(reader);
    reader->depth--;
    return type;
}

static bool same_known_text(const void *entry, const void *key) {
    const KnownText *a = entry;
    const KnownText *b = key;
    return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
}

const Type *type_read(Types *types, const char *text, size_t size) {
    uint64_t hash = hash_bytes(text, size);
    KnownText known = {.text = text, .size = size};
    const KnownText *found = table_find(&types->texts, hash, same_known_text, &known);
    if (found)
        return found->type;

    known.text = pool_string(types->pool, text, size);
    TypeReader reader = {.types = types, .at = known.text};
    const Type *type = read_type(&reader);
    skip_spaces(&reader);
    if (!reader.failed && reader.at == known.text + size)
        known.type = type;
    table_add(types->pool, &types->texts, hash, pool_copy(types->pool, &known, sizeof known));
    return known.type;
}
