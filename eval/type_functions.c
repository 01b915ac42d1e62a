// The functions on types and shapes that rules and `returns` clauses can call: see docs/ops.md.
#include "graph/strides.h"
#include "ops/builtin.h"

// NULL unless it is a tensor.
static const Type *as_tensor(Value value) {
    return value.kind == VALUE_TYPE && value.type->kind == TYPE_TENSOR ? value.type : NULL;
}

static bool is_shape(Value shape) {
    if (!value_is_sequence(shape) || shape.count > MAX_RANK)
        return false;
    for (uint32_t i = 0; i < shape.count; i++)
        if (!value_is_size(shape.items[i]) || size_less(shape.items[i], value_int(0)) == TRUTH_YES)
            return false;
    return true;
}

static Value shape_of(const Type *tensor) {
    return value_items(VALUE_LIST, tensor->shape, tensor->count);
}

static Value *new_sizes(const TypeScope *scope, uint32_t count) {
    return POOL_ARRAY(scope->scratch, Value, count);
}

static Value finish(const TypeScope *scope, const Type *fields) {
    const Type *type = type_intern(scope->types, fields);
    return type->kind == TYPE_TENSOR ? (Value){.kind = VALUE_TYPE, .type = type} : UNKNOWN_VALUE;
}

// Each setter takes an argument, and is false if that is of no use. None changes nothing.

static bool set_shape(const TypeScope *scope, Type *type, Value shape) {
    if (!is_shape(shape))
        return shape.kind == VALUE_NONE;
    Value *strides = new_sizes(scope, shape.count);
    type_contiguous_strides(scope->types, shape.items, shape.count, strides);
    type->count = shape.count;
    type->shape = shape.items;
    type->strides = strides;
    return true;
}

static bool set_dtype(Type *type, Value dtype) {
    if (dtype.kind == VALUE_DTYPE)
        type->dtype = dtype.dtype;
    return dtype.kind == VALUE_DTYPE || dtype.kind == VALUE_NONE;
}

// An accelerator with no index is the current one, which is taken to be the op's own or the first.
static const char *full_device(const TypeScope *scope, const char *device) {
    if (strchr(device, ':') || same_text(device, "cpu") || same_text(device, "meta"))
        return device;
    const char *prefix = pool_format(scope->scratch, "%s:", device);
    if (scope->device && starts_with(scope->device, prefix))
        return scope->device;
    return pool_format(scope->scratch, "%s0", prefix);
}

static bool set_device(const TypeScope *scope, Type *type, Value device) {
    if (device.kind == VALUE_DEVICE || device.kind == VALUE_STRING)
        type->device = device.count ? full_device(scope, device.text) : NULL;
    else if (device.kind == VALUE_UNKNOWN)
        type->device = NULL;
    else
        return device.kind == VALUE_NONE;
    return true;
}

static bool set_strides(const TypeScope *scope, Type *type, Value strides) {
    if (strides.kind == VALUE_UNKNOWN)
        type->strides = NULL;
    if (!value_is_sequence(strides) || strides.count != type->count)
        return strides.kind == VALUE_UNKNOWN || strides.kind == VALUE_NONE;
    type->strides = strides.count ? strides.items : new_sizes(scope, 0);
    for (uint32_t i = 0; i < strides.count; i++)
        if (size_less(strides.items[i], value_int(0)) == TRUTH_YES)
            return false;
    return true;
}

static bool set_offset(Type *type, Value offset) {
    type->offset = offset.kind == VALUE_NONE ? value_int(0) : offset;
    return offset.kind == VALUE_UNKNOWN ||
           (value_is_size(type->offset) && size_less(type->offset, value_int(0)) != TRUTH_YES);
}

// The number of dimensions whose order could differ.
static uint32_t long_dims(const Type *tensor) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < tensor->count; i++)
        count += !value_is_int(tensor->shape[i], 1);
    return count;
}

// Lays out a fresh tensor, taking `strides` if they are known. With one long dimension there is
// only one way to be dense, whatever is known of the operands.
static void set_dense(const TypeScope *scope, Type *type, Value *strides, bool known) {
    bool one_way = long_dims(type) < 2;
    if (!known && one_way)
        type_contiguous_strides(scope->types, type->shape, type->count, strides);
    type->strides = known || one_way ? strides : NULL;
    type->strides_assumed = type->strides_assumed && !one_way;
}

static Value call_tensor(const TypeScope *scope, const Value *arguments) {
    Type type = {.kind = TYPE_TENSOR, .device = scope->device ? scope->device : "cpu"};
    bool valid = arguments[0].kind != VALUE_NONE && set_shape(scope, &type, arguments[0]) &&
                 set_dtype(&type, arguments[1]) && set_strides(scope, &type, arguments[2]) &&
                 set_device(scope, &type, arguments[3]) && set_offset(&type, arguments[4]);
    return valid ? finish(scope, &type) : UNKNOWN_VALUE;
}

static Value call_like(const TypeScope *scope, const Value *arguments) {
    const Type *model = as_tensor(arguments[0]);
    Value shape = arguments[2];
    Value strides = arguments[3];
    // A sparse tensor or a subclass has its own rules for what is more than a copy.
    if (!model || (model->layout && (shape.kind != VALUE_NONE || strides.kind != VALUE_NONE)))
        return UNKNOWN_VALUE;
    Type type = *model;
    type.grad = GRAD_UNKNOWN;
    if (strides.kind == VALUE_NONE && shape.kind == VALUE_NONE) {
        Value *dense = new_sizes(scope, type.count);
        set_dense(scope, &type, dense, strides_like(scope->types, model, dense));
    } else if (strides.kind == VALUE_NONE) {
        type.strides_assumed = false;
    }
    bool valid = set_dtype(&type, arguments[1]) && set_shape(scope, &type, shape) &&
                 set_strides(scope, &type, strides) && set_device(scope, &type, arguments[4]) &&
                 set_offset(&type, arguments[5]);
    return valid ? finish(scope, &type) : UNKNOWN_VALUE;
}

static Value broadcast_pair(const TypeScope *scope, Value a, Value b) {
    if (!is_shape(a) || !is_shape(b))
        return UNKNOWN_VALUE;
    uint32_t rank = a.count > b.count ? a.count : b.count;
    Value *shape = new_sizes(scope, rank);
    for (uint32_t back = 1; back <= rank; back++) {
        Value x = back <= a.count ? a.items[a.count - back] : value_int(1);
        Value y = back <= b.count ? b.items[b.count - back] : value_int(1);
        if (!value_is_int(x, 1) && !value_is_int(y, 1) && size_equal(x, y) != TRUTH_YES)
            return UNKNOWN_VALUE;
        shape[rank - back] = value_is_int(x, 1) ? y : x;
    }
    return value_items(VALUE_LIST, shape, rank);
}

static Value call_broadcast(const TypeScope *scope, const Value *arguments) {
    if (!value_is_sequence(arguments[0]))
        return UNKNOWN_VALUE;
    Value shape = value_items(VALUE_LIST, NULL, 0);
    for (uint32_t i = 0; i < arguments[0].count; i++)
        shape = broadcast_pair(scope, shape, arguments[0].items[i]);
    return shape;
}

static Value call_broadcasts_to(const TypeScope *scope, const Value *arguments) {
    Value from = arguments[0];
    Value to = arguments[1];
    if (!value_is_sequence(from) || !value_is_sequence(to))
        return UNKNOWN_VALUE;
    (void)scope;
    Truth fits = truth_of(from.count <= to.count);
    for (uint32_t back = 1; back <= from.count && fits != TRUTH_NO; back++) {
        Value size = from.items[from.count - back];
        fits = truth_and(fits, truth_or(size_equal(size, value_int(1)),
                                        size_equal(size, to.items[to.count - back])));
    }
    return value_truth(fits);
}

// An operand's dtype counts only when it is of a higher class than those of every earlier tier.
typedef enum Tier { TIER_TENSOR, TIER_RANK_ZERO, TIER_NUMBER, TIER_COUNT } Tier;

// NULL if it is no tensor, number or dtype. A Python float stands for the default dtype.
static const Dtype *operand_dtype(Value operand, Tier *tier) {
    const Type *tensor = as_tensor(operand);
    if (tensor || operand.kind == VALUE_DTYPE) {
        *tier = tensor && !tensor->count ? TIER_RANK_ZERO : TIER_TENSOR;
        return tensor ? tensor->dtype : operand.dtype;
    }
    *tier = TIER_NUMBER;
    const Dtype *symbolic = operand.kind == VALUE_TYPE ? operand.type->dtype : NULL;
    if (operand.kind == VALUE_REAL || (symbolic && symbolic->class == DTYPE_FLOAT))
        return dtype_named("float32");
    if (operand.kind == VALUE_BOOL)
        return dtype_named("bool");
    return value_is_size(operand) ? dtype_named("int64") : symbolic;
}

// `later` is of a later tier.
static const Dtype *promote_across_tiers(const Dtype *earlier, const Dtype *later) {
    if (later->class <= earlier->class)
        return earlier;
    if (later->class != DTYPE_COMPLEX)
        return dtype_promote(earlier, later);
    return earlier->class == DTYPE_FLOAT ? dtype_complex(earlier) : later;
}

static const Dtype *promoted_dtype(Value operands) {
    const Dtype *tiers[TIER_COUNT] = {0};
    for (uint32_t i = 0; value_is_sequence(operands) && i < operands.count; i++) {
        Tier tier = TIER_TENSOR;
        const Dtype *dtype = operand_dtype(operands.items[i], &tier);
        tiers[tier] = dtype && tiers[tier] ? dtype_promote(tiers[tier], dtype) : dtype;
        if (!tiers[tier])
            return NULL;
    }
    const Dtype *result = NULL;
    for (uint32_t tier = TIER_COUNT; tier-- > 0;) {
        if (!tiers[tier])
            continue;
        result = result ? promote_across_tiers(tiers[tier], result) : tiers[tier];
        if (!result)
            return NULL;
    }
    return result;
}

static Value call_result_dtype(const TypeScope *scope, const Value *arguments) {
    (void)scope;
    const Dtype *dtype = promoted_dtype(arguments[0]);
    return dtype ? value_dtype(dtype) : UNKNOWN_VALUE;
}

// A tensor of rank 0 on the CPU goes with any device. False if two others are known to differ.
static bool join_devices(Type *result, const Type *operands, uint32_t count) {
    bool all_on_host = true;
    for (const Type *operand = operands; operand < operands + count; operand++) {
        if (operand->device && !operand->count && same_text(operand->device, "cpu"))
            continue;
        all_on_host = false;
        if (operand->device && result->device && !same_text(operand->device, result->device))
            return false;
        result->device = operand->device ? operand->device : result->device;
    }
    result->device = all_on_host ? "cpu" : result->device;
    return true;
}

// Some kernels first copy an operand to the common dtype, and others read it as it is. The copy
// has strides where the operand was expanded, which may change the order of the result.
static bool casts_keep_strides(const TypeScope *scope, const Type *result, Type *operands,
                               uint32_t count, const Dtype *common) {
    const Dtype *computed = result->dtype->class == DTYPE_BOOL ? common : result->dtype;
    bool any_cast = false;
    for (Type *operand = operands; operand < operands + count; operand++) {
        if (!operand->count || operand->dtype == computed)
            continue;
        Value *dense = new_sizes(scope, operand->count);
        operand->strides = strides_like(scope->types, operand, dense) ? dense : NULL;
        any_cast = true;
    }
    Value strides[MAX_RANK];
    Type other = {.kind = TYPE_TENSOR, .count = result->count, .strides = strides};
    return !any_cast || (strides_pointwise(scope->types, operands, count, result->shape,
                                           result->count, strides) &&
                         type_same_strides(result, &other) == TRUTH_YES);
}

// The operands as tensors. NULL if one is neither a plain tensor nor a number.
static Type *operand_tensors(const TypeScope *scope, Value operands) {
    Type *tensors = POOL_ARRAY(scope->scratch, Type, operands.count);
    for (uint32_t i = 0; i < operands.count; i++) {
        Tier tier = TIER_TENSOR;
        const Dtype *dtype = operand_dtype(operands.items[i], &tier);
        const Type *tensor = as_tensor(operands.items[i]);
        if (!dtype || (tensor ? tensor->layout != NULL : tier != TIER_NUMBER))
            return NULL;
        tensors[i] = tensor ? *tensor : (Type){.kind = TYPE_TENSOR, .device = "cpu"};
    }
    return tensors;
}

static Value call_pointwise(const TypeScope *scope, const Value *arguments) {
    uint32_t count = value_is_sequence(arguments[0]) ? arguments[0].count : 0;
    Type *operands = count ? operand_tensors(scope, arguments[0]) : NULL;
    if (!operands)
        return UNKNOWN_VALUE;
    const Dtype *common = promoted_dtype(arguments[0]);
    Type type = {.kind = TYPE_TENSOR, .dtype = common, .offset = value_int(0)};
    Value shape = value_items(VALUE_LIST, NULL, 0);
    for (uint32_t i = 0; i < count; i++) {
        shape = broadcast_pair(scope, shape, shape_of(&operands[i]));
        type.strides_assumed |= operands[i].strides_assumed && operands[i].count;
    }
    if (!set_shape(scope, &type, shape) || !set_dtype(&type, arguments[1]) || !type.dtype ||
        !join_devices(&type, operands, count))
        return UNKNOWN_VALUE;
    Value *strides = new_sizes(scope, type.count);
    type.strides = strides;
    set_dense(scope, &type, strides,
              strides_pointwise(scope->types, operands, count, type.shape, type.count, strides) &&
                  casts_keep_strides(scope, &type, operands, count, common));
    return finish(scope, &type);
}

static Value call_view_strides(const TypeScope *scope, const Value *arguments) {
    const Type *tensor = as_tensor(arguments[0]);
    Value shape = arguments[1];
    if (!tensor || !is_shape(shape))
        return UNKNOWN_VALUE;
    Value *strides = new_sizes(scope, shape.count);
    Truth possible = strides_of_view(scope->types, tensor, shape.items, shape.count, strides);
    if (possible == TRUTH_YES)
        return value_items(VALUE_LIST, strides, shape.count);
    return possible == TRUTH_NO ? NONE_VALUE : UNKNOWN_VALUE;
}

static Value call_is_channels_last(const TypeScope *scope, const Value *arguments) {
    const Type *tensor = as_tensor(arguments[0]);
    return tensor ? value_truth(strides_suggest_channels_last(scope->types, tensor))
                  : UNKNOWN_VALUE;
}

static Value call_provable(const TypeScope *scope, const Value *arguments) {
    (void)scope;
    return value_bool(arguments[0].kind == VALUE_BOOL && arguments[0].integer);
}

const TypeFunction type_functions[] = {
    {"broadcast", 1, false, {"shapes"}, call_broadcast},
    {"broadcasts_to", 2, false, {"shape", "target"}, call_broadcasts_to},
    {"is_channels_last", 1, true, {"x"}, call_is_channels_last},
    {"like", 1, false, {"x", "dtype", "shape", "strides", "device", "offset"}, call_like},
    {"pointwise", 1, false, {"operands", "dtype"}, call_pointwise},
    {"provable", 1, false, {"condition"}, call_provable},
    {"result_dtype", 1, false, {"operands"}, call_result_dtype},
    {"tensor", 2, false, {"shape", "dtype", "strides", "device", "offset"}, call_tensor},
    {"view_strides", 2, true, {"x", "shape"}, call_view_strides},
};

const uint32_t type_function_count = COUNT_OF(type_functions);
