#include "graph/type.h"

void types_init(Types *types, Pool *pool) {
    *types = (Types){.pool = pool, .sizes = {.pool = pool}};
    VEC_PUSH(pool, types->all, NULL);
    types->unknown = type_intern(types, &(Type){.kind = TYPE_UNKNOWN});
}

static bool all_sizes(const Value *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (!value_is_size(values[i]))
            return false;
    return true;
}

static const char *intern_name(Types *types, const char *name) {
    return name ? table_intern(types->pool, &types->names, name, strlen(name)) : NULL;
}

// A tensor whose dtype or shape is in doubt has no known type.
static Type normal_tensor(Types *types, const Type *fields) {
    static const Value no_sizes[1];
    if (!fields->dtype || fields->count > MAX_RANK || !all_sizes(fields->shape, fields->count))
        return (Type){.kind = TYPE_UNKNOWN};
    Type type = {.kind = TYPE_TENSOR,
                 .count = fields->count,
                 .dtype = fields->dtype,
                 .shape = fields->count ? fields->shape : no_sizes,
                 .grad = fields->grad,
                 .device = intern_name(types, fields->device),
                 .layout = intern_name(types, fields->layout)};
    if (fields->strides && all_sizes(fields->strides, fields->count)) {
        type.strides = fields->count ? fields->strides : no_sizes;
        type.strides_assumed = fields->strides_assumed;
    }
    if (value_is_size(fields->offset))
        type.offset = fields->offset;
    return type;
}

// Only the fields that its kind has, each of them known or zero.
static Type normal_type(Types *types, const Type *fields) {
    Type type = {.kind = fields->kind};
    if (fields->kind == TYPE_TENSOR)
        return normal_tensor(types, fields);
    if (fields->kind == TYPE_SCALAR) {
        type.dtype = fields->dtype;
        if (value_is_number(fields->value) || fields->value.kind == VALUE_SIZE)
            type.value = fields->value;
    } else if (fields->kind == TYPE_TUPLE) {
        type.count = fields->count;
        type.items = fields->items;
    }
    return type;
}

static uint64_t hash_type(const Type *type) {
    uint64_t hash = hash_mix(type->kind + 8 * type->grad, (uintptr_t)type->dtype);
    hash = hash_mix(hash_mix(hash, (uintptr_t)type->device), (uintptr_t)type->layout);
    hash = value_hash(value_hash(hash, type->offset), type->value);
    for (uint32_t i = 0; i < type->count; i++) {
        hash = type->shape ? value_hash(hash, type->shape[i])
                           : hash_mix(hash, (uintptr_t)type->items[i]);
        if (type->strides)
            hash = value_hash(hash, type->strides[i]);
    }
    return hash;
}

static bool same_type(const void *entry, const void *key) {
    const Type *a = entry;
    const Type *b = key;
    if (a->kind != b->kind || a->count != b->count || a->dtype != b->dtype || a->grad != b->grad ||
        !a->strides != !b->strides || a->strides_assumed != b->strides_assumed ||
        a->device != b->device || a->layout != b->layout ||
        !value_identical(a->offset, b->offset) || !value_identical(a->value, b->value))
        return false;
    for (uint32_t i = 0; i < a->count; i++) {
        if (a->shape ? !value_identical(a->shape[i], b->shape[i]) : a->items[i] != b->items[i])
            return false;
        if (a->strides && !value_identical(a->strides[i], b->strides[i]))
            return false;
    }
    return true;
}

static const Type *add_type(Types *types, Type type, uint64_t hash) {
    Pool *pool = types->pool;
    if (type.grad != GRAD_UNKNOWN || type.offset.kind != VALUE_UNSET || type.strides_assumed) {
        Type fields = type;
        fields.grad = GRAD_UNKNOWN;
        fields.offset = (Value){0};
        fields.strides_assumed = false;
        type.plain = type_intern(types, &fields);
    }
    type.id = types->all.count;
    if (type.count && type.shape)
        type.shape = pool_copy(pool, type.shape, type.count * sizeof(Value));
    if (type.count && type.strides)
        type.strides = pool_copy(pool, type.strides, type.count * sizeof(Value));
    if (type.items)
        type.items = type.count ? pool_copy(pool, type.items, type.count * sizeof(Type *)) : NULL;
    for (uint32_t i = 0; type.shape && i < type.count; i++)
        size_bound(type.shape[i], 0, INT64_MAX);
    Type *added = pool_copy(pool, &type, sizeof type);
    added->plain = type.plain ? type.plain : added;
    VEC_PUSH(pool, types->all, added);
    table_add(pool, &types->interned, hash, added);
    return added;
}

const Type *type_intern(Types *types, const Type *fields) {
    Type type = normal_type(types, fields);
    uint64_t hash = hash_type(&type);
    const Type *found = table_find(&types->interned, hash, same_type, &type);
    return found ? found : add_type(types, type, hash);
}

const Type *type_own_tuple(Types *types, const Type *const *items, uint32_t count) {
    Type *tuple = POOL_NEW(types->pool, Type);
    *tuple = (Type){
        .id = types->all.count, .kind = TYPE_TUPLE, .count = count, .items = items, .plain = tuple};
    VEC_PUSH(types->pool, types->all, tuple);
    return tuple;
}

static void write_sizes(Text *out, const Value *sizes, uint32_t count) {
    text_char(out, '[');
    for (uint32_t i = 0; i < count; i++) {
        text_put(out, i ? ", " : "");
        size_write(out, sizes[i]);
    }
    text_char(out, ']');
}

static void write_tensor(Text *out, const Type *type, bool whole) {
    text_put(out, type->dtype->abbreviation);
    write_sizes(out, type->shape, type->count);
    if (type->strides && !type->strides_assumed)
        write_sizes(out, type->strides, type->count);
    if (type->device)
        text_put(out, type->device);
    if (!whole)
        return;
    if (value_is_size(type->offset)) {
        text_put(out, " offset=");
        size_write(out, type->offset);
    }
    if (type->grad != GRAD_UNKNOWN)
        text_put(out, type->grad == GRAD_NEEDED ? " grad" : " nograd");
    if (type->layout)
        text_format(out, " layout=%s", type->layout);
}

static void write_scalar(Text *out, const Type *type) {
    DtypeClass class = type->dtype ? type->dtype->class : DTYPE_INTEGER;
    text_put(out, "Sym(");
    if (type->value.kind == VALUE_UNSET)
        text_put(out, class == DTYPE_BOOL ? "bool" : class == DTYPE_INTEGER ? "int" : "float");
    else if (type->value.kind == VALUE_SIZE)
        size_write(out, type->value);
    else
        value_write(out, type->value, NULL, NULL);
    text_char(out, ')');
}

void type_write(Text *out, const Type *type, bool whole) {
    switch (type ? type->kind : TYPE_UNKNOWN) {
    case TYPE_TENSOR:
        write_tensor(out, type, whole);
        break;
    case TYPE_SCALAR:
        write_scalar(out, type);
        break;
    case TYPE_TUPLE:
        text_char(out, '(');
        for (uint32_t i = 0; i < type->count; i++) {
            text_put(out, i ? ", " : "");
            type_write(out, type->items[i], whole);
        }
        text_put(out, type->count == 1 ? ",)" : ")");
        break;
    case TYPE_NONE:
        text_put(out, "None");
        break;
    default:
        text_char(out, '?');
    }
}

Value type_numel(Types *types, const Type *tensor) {
    if (!tensor || tensor->kind != TYPE_TENSOR)
        return UNKNOWN_VALUE;
    Value product = value_int(1);
    for (uint32_t i = 0; i < tensor->count; i++)
        product = size_apply(&types->sizes, SIZE_MULTIPLY, product, tensor->shape[i]);
    return product;
}

// A constant size of 0 counts as 1, as in PyTorch. A symbolic one need not: the tensor is then
// empty, and its strides mean nothing.
void type_contiguous_strides(Types *types, const Value *shape, uint32_t rank, Value *strides) {
    Value stride = value_int(1);
    for (uint32_t i = rank; i-- > 0;) {
        strides[i] = stride;
        if (!value_is_int(shape[i], 0))
            stride = size_apply(&types->sizes, SIZE_MULTIPLY, stride, shape[i]);
    }
}

// With `a` or `b` NULL, they are not known.
static Truth same_layout(const Type *tensor, const Value *a, const Value *b) {
    Premise not_empty = {1, tensor->shape, tensor->count};
    Truth same = TRUTH_YES;
    for (uint32_t i = 0; i < tensor->count; i++) {
        Truth equal = a && b ? size_equal_given(&not_empty, a[i], b[i]) : TRUTH_MAYBE;
        if (equal != TRUTH_YES)
            equal = truth_or(equal, size_equal(tensor->shape[i], value_int(1)));
        same = truth_and(same, equal);
    }
    for (uint32_t i = 0; i < tensor->count && same != TRUTH_YES; i++)
        same = truth_or(same, size_equal(tensor->shape[i], value_int(0)));
    return same;
}

Truth type_is_contiguous(Types *types, const Type *tensor) {
    if (!tensor || tensor->kind != TYPE_TENSOR)
        return TRUTH_MAYBE;
    Value contiguous[MAX_RANK];
    type_contiguous_strides(types, tensor->shape, tensor->count, contiguous);
    return same_layout(tensor, tensor->strides, contiguous);
}

Truth type_same_strides(const Type *a, const Type *b) {
    if (a->kind != TYPE_TENSOR || b->kind != TYPE_TENSOR || a->count != b->count)
        return TRUTH_MAYBE;
    return same_layout(a, a->strides, b->strides);
}
