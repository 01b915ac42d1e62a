#include "check/explain/dynamic_floats.h"

enum {
    MOST_CASTS = 4,    // between the input and the op that reads it
    MOST_PARTS = 1000, // of an expression, whose `let`s may be reached by many ways
};

static bool is_float(const Type *type) {
    return type->dtype && type->dtype->class == DTYPE_FLOAT;
}

// Dynamo passes the float as an `f64[]`, and later stages read casts of that.
static bool carries_float(Analysis *analysis, NodeId node) {
    for (int casts = 0; casts <= MOST_CASTS; casts++) {
        const Type *type = analysis_type(analysis, node);
        if (type->kind != TYPE_TENSOR || type->count || !is_float(type))
            return false;
        if (analysis_call_info(analysis, node)->kind == CALL_INPUT)
            return type->dtype == dtype_named("float64");
        if (graph_input_count(analysis->graph, node) != 1)
            return false;
        node = graph_input(analysis->graph, node, 0);
    }
    return false;
}

bool is_dynamic_float(Analysis *analysis, Value value) {
    if (value.kind != VALUE_NODE)
        return false;
    const Type *type = analysis_type(analysis, value.node);
    if (type->kind == TYPE_SCALAR)
        return is_float(type) && type->value.kind == VALUE_UNSET;
    return carries_float(analysis, value.node);
}

static bool search(Analysis *analysis, const Expr *expr, const Value *frame, uint32_t *parts) {
    if (!expr || ++*parts > MOST_PARTS)
        return false;
    if (expr->kind == EXPR_SLOT)
        return is_dynamic_float(analysis, frame[expr->slot]);
    for (uint32_t i = 0; i < expr->count; i++)
        if (search(analysis, expr->children[i], frame, parts))
            return true;
    return false;
}

bool names_dynamic_float(Analysis *analysis, const Expr *expr, const Value *frame) {
    return search(analysis, expr, frame, &(uint32_t){0});
}
