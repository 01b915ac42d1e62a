// What expressions can learn of nodes, types, dtypes and devices.
#include "eval/eval.h"

ValueClass reference_class(const Evaluator *evaluator, Value reference) {
    return reference.kind == VALUE_HOLE
               ? evaluator->hole_classes[reference.count]
               : analysis_call_info(evaluator->analysis, reference.node)->value_class;
}

const Type *value_type(Evaluator *evaluator, Value value) {
    if (value.kind == VALUE_TYPE)
        return value.type;
    if (value.kind == VALUE_HOLE && !evaluator->node)
        evaluator->saw_hole = true;
    else if (value.kind == VALUE_HOLE)
        value = value_node(graph_input(evaluator->analysis->graph, evaluator->node, value.count));
    const Type *type =
        value.kind == VALUE_NODE ? analysis_type(evaluator->analysis, value.node) : NULL;
    return type && type->kind != TYPE_UNKNOWN ? type : NULL;
}

bool is_tensor(const Evaluator *evaluator, Value value) {
    ValueClass value_class = is_reference(value) ? reference_class(evaluator, value) : CLASS_OBJECT;
    return value_class == CLASS_TENSOR || value_class == CLASS_ANY;
}

Value as_number(Evaluator *evaluator, Value value) {
    ValueClass value_class = is_reference(value) ? reference_class(evaluator, value) : CLASS_OBJECT;
    const Type *type = value_class == CLASS_SCALAR || value_class == CLASS_SCALARS
                           ? value_type(evaluator, value)
                           : NULL;
    if (!type)
        return value;
    if (type->kind != TYPE_TUPLE)
        return type->kind == TYPE_SCALAR && type->value.kind != VALUE_UNSET &&
                       (type->value.kind != VALUE_SIZE || type->dtype->class == DTYPE_INTEGER)
                   ? type->value
                   : value;
    Value *items = pool_take(evaluator->scratch, type->count * sizeof *items);
    for (uint32_t i = 0; i < type->count; i++)
        items[i] =
            type->items[i]->value.kind == VALUE_UNSET ? UNKNOWN_VALUE : type->items[i]->value;
    return value_items(VALUE_LIST, items, type->count);
}

static uint32_t kind_of_constant(Value value) {
    static const uint32_t kinds[VALUE_APPLICATION + 1] = {[VALUE_BOOL] = KIND_BOOL,
                                                          [VALUE_INT] = KIND_INT,
                                                          [VALUE_SIZE] = KIND_INT,
                                                          [VALUE_REAL] = KIND_REAL,
                                                          [VALUE_STRING] = KIND_STRING,
                                                          [VALUE_LIST] = KIND_LIST,
                                                          [VALUE_TUPLE] = KIND_LIST | KIND_TUPLE,
                                                          [VALUE_SLICE] = KIND_SLICE,
                                                          [VALUE_DTYPE] = KIND_DTYPE,
                                                          [VALUE_DEVICE] = KIND_DEVICE,
                                                          [VALUE_TYPE] = KIND_TENSOR};
    return kinds[value.kind];
}

static Truth scalar_has_kind(Evaluator *evaluator, Value value, uint32_t kinds) {
    if ((kinds & KIND_SCALAR) == KIND_SCALAR || !(kinds & KIND_SCALAR))
        return truth_of(kinds & KIND_SCALAR);
    const Type *type = value_type(evaluator, value);
    if (!type || !type->dtype)
        return TRUTH_MAYBE;
    DtypeClass class = type->dtype->class;
    return truth_of(kinds & (class == DTYPE_BOOL      ? KIND_BOOL
                             : class == DTYPE_INTEGER ? KIND_INT
                                                      : KIND_REAL));
}

Truth value_has_kind(Evaluator *evaluator, Value value, uint32_t kinds) {
    if (!is_reference(value))
        return value.kind == VALUE_UNKNOWN ? TRUTH_MAYBE
                                           : truth_of(kind_of_constant(value) & kinds);
    switch (reference_class(evaluator, value)) {
    case CLASS_TENSOR:
        return truth_of(kinds & KIND_TENSOR);
    case CLASS_SCALAR:
        return scalar_has_kind(evaluator, value, kinds);
    case CLASS_TENSORS:
    case CLASS_SCALARS:
        return truth_of(kinds & (KIND_LIST | KIND_TUPLE));
    case CLASS_ANY: {
        const Type *type = value_type(evaluator, value);
        if (!type)
            return TRUTH_MAYBE;
        return type->kind == TYPE_SCALAR ? scalar_has_kind(evaluator, value, kinds)
                                         : truth_of(kinds & (type->kind == TYPE_TENSOR ? KIND_TENSOR
                                                             : type->kind == TYPE_TUPLE ? KIND_LIST
                                                                                        : 0));
    }
    default:
        return kinds & (KIND_DTYPE | KIND_DEVICE | KIND_STRING) ? TRUTH_MAYBE : TRUTH_NO;
    }
}

Value as_type_argument(Evaluator *evaluator, Value value) {
    value = as_number(evaluator, value);
    if (is_reference(value)) {
        const Type *type = value_type(evaluator, value);
        return type ? (Value){.kind = VALUE_TYPE, .type = type} : UNKNOWN_VALUE;
    }
    if (!value_is_sequence(value))
        return value;
    evaluator->steps += value.count;
    Value *items = pool_take(evaluator->scratch, value.count * sizeof *items);
    for (uint32_t i = 0; i < value.count; i++)
        items[i] = as_type_argument(evaluator, value.items[i]);
    return value_items(VALUE_LIST, items, value.count);
}

static Value layout_attribute(Evaluator *evaluator, const Expr *expr, const Type *type) {
    if (!type->strides || (type->strides_assumed && evaluator->proves))
        return type->count == 0 && expr->attribute == ATTRIBUTE_IS_CONTIGUOUS
                   ? value_bool(true)
                   : unknown_because(evaluator, expr, "the strides are not known");
    evaluator->saw_assumed |= type->strides_assumed && type->count;
    if (expr->attribute == ATTRIBUTE_STRIDES)
        return (Value){.kind = VALUE_LIST, .count = type->count, .items = type->strides};
    return value_truth(type_is_contiguous(&evaluator->analysis->graph->types, type));
}

static Value tensor_attribute(Evaluator *evaluator, const Expr *expr, Value object) {
    const Type *type = value_type(evaluator, object);
    if (!type || type->kind != TYPE_TENSOR)
        return unknown_because(evaluator, expr,
                               is_tensor(evaluator, object) ? "the type is not known"
                                                            : "this is no tensor");
    switch (expr->attribute) {
    case ATTRIBUTE_SHAPE:
        return (Value){.kind = VALUE_LIST, .count = type->count, .items = type->shape};
    case ATTRIBUTE_OFFSET:
        return type->offset.kind == VALUE_UNSET
                   ? unknown_because(evaluator, expr, "the offset is not known")
                   : type->offset;
    case ATTRIBUTE_RANK:
        return value_int(type->count);
    case ATTRIBUTE_NUMEL:
        return type_numel(&evaluator->analysis->graph->types, type);
    case ATTRIBUTE_DTYPE:
        return value_dtype(type->dtype);
    case ATTRIBUTE_REQUIRES_GRAD:
        return type->grad == GRAD_UNKNOWN && !evaluator->analysis->for_inference
                   ? unknown_because(evaluator, expr,
                                     "it is not known whether this needs a gradient")
                   : value_bool(type->grad == GRAD_NEEDED);
    case ATTRIBUTE_DEVICE:
        return value_text(VALUE_DEVICE, type->device ? type->device : "");
    default:
        return layout_attribute(evaluator, expr, type);
    }
}

// Whether no earlier input of the use's node reads the same value. Such a use would be among the
// node's inputs and among the value's uses. Either list may be long, so both are searched in step.
static bool is_first_use(const Graph *graph, UseId use) {
    const Use *uses = graph->uses.items;
    UseId input = graph_node(graph, uses[use].user)->inputs;
    UseId other = graph_node(graph, uses[use].value)->users;
    for (; input < use && other; input++, other = uses[other].next) {
        if (uses[input].value == uses[use].value)
            return false;
        if (uses[other].user == uses[use].user && other < use)
            return false;
    }
    return true;
}

int64_t count_users_up_to(const Graph *graph, NodeId node, int64_t most) {
    int64_t count = 0;
    for (UseId use = graph_node(graph, node)->users; use && count < most;
         use = graph->uses.items[use].next)
        count += is_first_use(graph, use);
    return count;
}

static Value users_of(Evaluator *evaluator, const Expr *expr, NodeId node) {
    const Graph *graph = evaluator->analysis->graph;
    ValueVec users = {0};
    FOR_EACH_USE (graph, node, use)
        if (is_first_use(graph, use))
            VEC_PUSH(evaluator->scratch, users, value_node(graph_user(graph, use)));
    return make_list(evaluator, expr, users.items, users.count);
}

static bool is_constant(Analysis *analysis, Value value) {
    if (value.kind == VALUE_NODE)
        return analysis_is_constant(analysis, value.node);
    bool constant = value.kind != VALUE_UNKNOWN && value.kind < VALUE_HOLE;
    for (uint32_t i = 0; constant && value_has_items(value) && i < value.count; i++)
        constant = is_constant(analysis, value.items[i]);
    return constant;
}

static Value node_attribute(Evaluator *evaluator, const Expr *expr, Value object) {
    if (object.kind != VALUE_NODE) {
        if (object.kind == VALUE_HOLE || expr->attribute == ATTRIBUTE_USERS)
            return unknown_because(evaluator, expr, "this is no node");
        return value_bool(expr->attribute == ATTRIBUTE_IS_CONSTANT &&
                          is_constant(evaluator->analysis, object));
    }
    Analysis *analysis = evaluator->analysis;
    CallKind kind = analysis_call_info(analysis, object.node)->kind;
    switch (expr->attribute) {
    case ATTRIBUTE_IS_INPUT:
        return value_bool(kind == CALL_INPUT);
    case ATTRIBUTE_IS_STATIC:
        return value_bool(kind == CALL_ATTRIBUTE ||
                          graph_has(analysis->graph, object.node, NODE_STATIC));
    case ATTRIBUTE_IS_CONSTANT:
        return value_bool(analysis_is_constant(analysis, object.node));
    default:
        return users_of(evaluator, expr, object.node);
    }
}

static Value dtype_attribute(Attribute attribute, const Dtype *dtype) {
    static const DtypeClass classes[] = {DTYPE_FLOAT, DTYPE_INTEGER, DTYPE_COMPLEX, DTYPE_BOOL};
    if (attribute == ATTRIBUTE_ITEMSIZE)
        return value_int(dtype->itemsize);
    return value_bool(dtype->class == classes[attribute - ATTRIBUTE_IS_FLOAT]);
}

Value get_attribute(Evaluator *evaluator, const Expr *expr, Value object) {
    Attribute attribute = expr->attribute;
    if (object.kind == VALUE_UNKNOWN)
        return object;
    AttributeOwner owner = attribute_owner(attribute);
    if (owner == OWNER_TENSOR)
        return tensor_attribute(evaluator, expr, object);
    if (owner == OWNER_NODE)
        return node_attribute(evaluator, expr, object);
    if (owner == OWNER_DTYPE)
        return object.kind == VALUE_DTYPE ? dtype_attribute(attribute, object.dtype)
                                          : unknown_because(evaluator, expr, "this is no dtype");
    if (owner == OWNER_SLICE)
        return object.kind == VALUE_SLICE ? object.items[attribute - ATTRIBUTE_START]
                                          : unknown_because(evaluator, expr, "this is no slice");
    if (!value_has_text(object) || !object.count)
        return unknown_because(evaluator, expr, "the device is not known");
    return value_text(VALUE_STRING,
                      pool_string(evaluator->scratch, object.text, strcspn(object.text, ":")));
}
