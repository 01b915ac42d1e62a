// Symbolic sizes as nodes. A size is taken, in this order, from a number that the graph has as an
// input or the match has as a variable, from a dimension of an input, from its own parts, or from
// a dimension of one of the match's variables.
#include "eval/eval.h"

// A node that is the size, or a tensor that has it as a dimension.
typedef struct SizeSource {
    NodeId node;
    int32_t dimension; // -1 for the node itself
} SizeSource;

static void offer(Analysis *analysis, Value size, SizeSource source) {
    if (size.kind != VALUE_SIZE)
        return;
    SizeSource *known = table_get(&analysis->size_sources, (uintptr_t)size.size);
    if (!known)
        table_add(analysis->pool, &analysis->size_sources, (uintptr_t)size.size,
                  pool_copy(analysis->pool, &source, sizeof source));
    else if (source.dimension < 0 && known->dimension >= 0)
        *known = source;
}

static const SizeSource *input_source(Analysis *analysis, Value size) {
    const Graph *graph = analysis->graph;
    for (NodeId node = analysis->has_size_sources ? 0 : graph_node(graph, 0)->next;
         node && graph_call(graph, node)->form == FORM_INPUT;
         node = graph_node(graph, node)->next) {
        if (graph_has(graph, node, NODE_TANGENT))
            continue;
        const Type *type = analysis_type(analysis, node);
        offer(analysis, type->value, (SizeSource){node, -1});
        for (uint32_t i = 0; type->kind == TYPE_TENSOR && i < type->count; i++)
            offer(analysis, type->shape[i], (SizeSource){node, (int32_t)i});
    }
    analysis->has_size_sources = true;
    return table_get(&analysis->size_sources, (uintptr_t)size.size);
}

static SizeSource find_among(Evaluator *evaluator, const Value *values, uint32_t count, Value size,
                             bool as_dimension) {
    SizeSource found = {0};
    for (uint32_t i = 0; i < count && !found.node; i++) {
        if (value_has_items(values[i]))
            found = find_among(evaluator, values[i].items, values[i].count, size, as_dimension);
        if (values[i].kind != VALUE_NODE)
            continue;
        if (!as_dimension && value_identical(as_number(evaluator, values[i]), size))
            return (SizeSource){values[i].node, -1};
        const Type *type = as_dimension ? value_type(evaluator, values[i]) : NULL;
        for (uint32_t j = 0; type && type->kind == TYPE_TENSOR && j < type->count; j++)
            if (value_identical(type->shape[j], size))
                return (SizeSource){values[i].node, (int32_t)j};
    }
    return found;
}

static Value make_number(Evaluator *evaluator, const char *target, Value first, Value second,
                         const Type *type) {
    Analysis *analysis = evaluator->analysis;
    Value arguments[] = {first, second};
    NodeId node = analysis_make(analysis, &(Call){.form = FORM_FUNCTION,
                                                  .hint = TYPE_SCALAR,
                                                  .target = target,
                                                  .count = 2,
                                                  .arguments = arguments});
    analysis->nodes.items[node].type = type->id;
    return value_node(node);
}

static Value read_source(Evaluator *evaluator, const Expr *expr, SizeSource source, Value size) {
    if (source.node && source.dimension < 0)
        return value_node(source.node);
    const OpRef *ref = source.node ? ops_spelled(evaluator->analysis->ops, "engine.size") : NULL;
    if (!ref)
        return unknown_because(evaluator, expr, "no node gives this symbolic size");
    return make_number(evaluator, ref_name(ref), value_node(source.node),
                       value_int(source.dimension),
                       scalar_type(&evaluator->analysis->graph->types, size));
}

static Value emit_size(Evaluator *evaluator, const Expr *expr, Value size) {
    Analysis *analysis = evaluator->analysis;
    Types *types = &analysis->graph->types;
    const Type *type = scalar_type(types, size);
    charge(evaluator, expr, (analysis->graph->nodes.count - analysis->planned_from) / 16);
    for (NodeId planned = analysis->planned_from; planned < analysis->graph->nodes.count; planned++)
        if (analysis->nodes.items[planned].type == type->id)
            return value_node(planned);

    const SizeSource *input = input_source(analysis, size);
    SizeSource source =
        input && input->dimension < 0
            ? *input
            : find_among(evaluator, evaluator->sources, evaluator->source_count, size, false);
    if (source.node || input)
        return read_source(evaluator, expr, source.node ? source : *input, size);
    SizeOp op = SIZE_ADD;
    Value parts[2];
    if (size_split(&types->sizes, size, &op, &parts[0], &parts[1])) {
        Value made = emit_value(evaluator, expr, value_items(VALUE_LIST, parts, 2));
        const char *target = op == SIZE_MINIMUM   ? "torch.sym_min"
                             : op == SIZE_MAXIMUM ? "torch.sym_max"
                                                  : operator_callee(size_operator(op));
        if (made.kind != VALUE_UNKNOWN)
            return make_number(evaluator, target, made.items[0], made.items[1], type);
    }
    return read_source(
        evaluator, expr,
        find_among(evaluator, evaluator->sources, evaluator->source_count, size, true), size);
}

static bool is_real(Evaluator *evaluator, Value value) {
    return value_has_kind(evaluator, value, KIND_REAL) == TRUTH_YES;
}

Value emit_real(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    bool gives_real = op == OPERATOR_DIVIDE || is_real(evaluator, a) || is_real(evaluator, b) ||
                      (op == OPERATOR_POWER && b.kind == VALUE_INT && b.integer < 0);
    if (!evaluator->in_rule || !gives_real || !operator_is_arithmetic(op))
        return UNKNOWN_VALUE;
    if (operator_divides(op) && value_is_number(b) && real_of(b) == 0)
        return UNKNOWN_VALUE;
    if (value_has_kind(evaluator, a, KIND_SCALAR) != TRUTH_YES ||
        value_has_kind(evaluator, b, KIND_SCALAR) != TRUTH_YES)
        return UNKNOWN_VALUE;
    Value made = emit_value(evaluator, expr, value_items(VALUE_LIST, (Value[]){a, b}, 2));
    if (made.kind == VALUE_UNKNOWN)
        return made;
    charge(evaluator, expr, STEPS_A_NODE);
    Type real = {.kind = TYPE_SCALAR, .dtype = dtype_named("float64")};
    return make_number(evaluator, operator_callee(op), made.items[0], made.items[1],
                       type_intern(&evaluator->analysis->graph->types, &real));
}

// A device that the annotations leave out is read from the match's first tensor.
static Value emit_unnamed_device(Evaluator *evaluator, const Expr *expr) {
    for (uint32_t i = 0; i < evaluator->source_count; i++) {
        Value arguments[] = {evaluator->sources[i], value_text(VALUE_STRING, "device")};
        if (is_tensor(evaluator, arguments[0]))
            return value_node(analysis_make(evaluator->analysis, &(Call){.form = FORM_FUNCTION,
                                                                         .target = "getattr",
                                                                         .count = 2,
                                                                         .arguments = arguments}));
    }
    return unknown_because(evaluator, expr, "the device is not known");
}

Value emit_value(Evaluator *evaluator, const Expr *expr, Value value) {
    if (value.kind == VALUE_SIZE)
        return emit_size(evaluator, expr, value);
    if (value.kind == VALUE_DEVICE && !value.count)
        return emit_unnamed_device(evaluator, expr);
    if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        return value_text(VALUE_NAME, ref_name(ref));
    }
    if (value.kind == VALUE_TYPE || value.kind == VALUE_APPLICATION)
        return unknown_because(evaluator, expr, "a type is no argument");
    if (!value_has_items(value))
        return value;
    Value *items = list_items(evaluator, expr, value.count);
    for (uint32_t i = 0; i < value.count; i++) {
        items[i] = emit_value(evaluator, expr, value.items[i]);
        if (items[i].kind == VALUE_UNKNOWN)
            return items[i];
    }
    return value_items(value.kind, items, value.count);
}
