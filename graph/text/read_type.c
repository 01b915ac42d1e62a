// Annotations to types, by recursive descent.
#include "graph/text/python.h"
#include "graph/text/read.h"
#include "graph/text/type_reader.h"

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
static const char *read_label(TypeReader *reader) {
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
            tensor->layout = read_label(reader);
        else if (!tensor->device && word_size(reader->at + (*reader->at == ' ')))
            tensor->device = (skip_spaces(reader), read_label(reader));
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
