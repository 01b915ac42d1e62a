// The `type` refusal: a replacement must look like the value that it replaces.
#include "rewrite/safety/observers.h"

static Verdict differs(const char *why, NodeId blame, const Type *old, const Type *new) {
    return (Verdict){
        .refusal = REFUSAL_TYPE, .why = why, .blame = blame, .old_type = old, .new_type = new};
}

static const char *tensor_difference(Plan *plan, const Type *old, const Type *new) {
    if (old->dtype != new->dtype && !(plan->allowances & ALLOW_DTYPE))
        return "the replacement has another dtype";
    if (!same_shape(old, new) && !(plan->allowances & ALLOW_SHAPE))
        return "the replacement has another shape";
    if (old->device && new->device && old->device != new->device)
        return "the replacement is on another device";
    return old->layout != new->layout ? "the replacement has another layout" : NULL;
}

// What is wrong but for strides, or NULL.
static const char *difference(Plan *plan, const Type *old, const Type *new) {
    if (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN) {
        if (plan->allowances & ALLOW_UNCHECKED)
            return NULL;
        return old->kind == TYPE_UNKNOWN ? "the type of the old value is not known"
                                         : "the type of the replacement is not known";
    }
    if (old->plain == new->plain)
        return NULL;
    if (old->kind != new->kind || (old->kind == TYPE_TUPLE && old->count != new->count))
        return "the replacement is another kind of value";
    if (old->kind == TYPE_SCALAR)
        return old->dtype == new->dtype &&
                       (old->value.kind == VALUE_UNSET || value_identical(old->value, new->value))
                   ? NULL
                   : "the replacement is another number";
    const char *why = old->kind == TYPE_TENSOR ? tensor_difference(plan, old, new) : NULL;
    for (uint32_t i = 0; old->kind == TYPE_TUPLE && i < old->count && !why; i++)
        why = difference(plan, old->items[i], new->items[i]);
    return why;
}

// Such a view says that it needs a gradient, but a backward pass cannot start from it.
static bool is_untracked_view(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, plan_op_of(plan, node));
    return graph_has(plan->graph, node, NODE_LIVE) && facts->aliases.count && !facts_write(facts) &&
           memory_modes(plan->memory, node).grad_off != TRUTH_NO;
}

// Graph text does not say which inputs need a gradient. Any may, so a value must not gain one; but
// it may lose one that it only might have had.
static Verdict check_grad(Plan *plan, const Pair *pair, const Type *old, const Type *new) {
    bool had = may_need_grad(plan, pair->old);
    bool has = may_need_grad(plan, pair->new);
    if (had != has && (has || old->grad == GRAD_NEEDED))
        return differs("the replacement differs in requires_grad", 0, old, new);
    if (has && plan->analysis->modes.grad_off == TRUTH_NO && is_untracked_view(plan, pair->new) &&
        !plan_keeps_origin(plan, pair, ALIAS_IDENTITY))
        return differs("the replacement is a view that is made without grad mode, by", pair->new,
                       NULL, NULL);
    if (plan->analysis->modes.grad_off == TRUTH_NO ||
        (plan_keeps_origin(plan, pair, ALIAS_STORAGE) &&
         plan_keeps_origin(plan, pair, ALIAS_IDENTITY)))
        return ACCEPTED;
    // Without grad mode a view says that it needs a gradient, but passes none on.
    const Origin origins[] = {pair->origins[ALIAS_STORAGE].old, pair->origins[ALIAS_STORAGE].new};
    for (size_t i = 0; i < COUNT_OF(origins); i++)
        if (!origins[i].fresh && may_need_grad(plan, origins[i].node))
            return differs("grad mode is off, and a gradient may be needed for", origins[i].node,
                           NULL, NULL);
    return ACCEPTED;
}

static Verdict check_pair(Plan *plan, const Pair *pair) {
    NodeId reshape = outdating_reshape(plan, pair->old);
    if (reshape) {
        Verdict verdict = check_aliases(plan);
        return verdict.refusal
                   ? verdict
                   : refuse(REFUSAL_TYPE,
                            "the value's type is not known, as it is changed in place by", reshape);
    }
    const Type *old = analysis_type(plan->analysis, pair->old);
    const Type *new = analysis_type(plan->analysis, pair->new);
    const char *why = difference(plan, old, new);
    if (why)
        return differs(why, 0, old, new);
    return plan->analysis->stage == STAGE_PRE_GRAD ? check_grad(plan, pair, old, new) : ACCEPTED;
}

static bool has_mixed_floats(Plan *plan, NodeId node) {
    const Dtype *own = analysis_type(plan->analysis, node)->dtype;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, node, i));
        if (type->kind == TYPE_TENSOR && type->dtype->class == DTYPE_FLOAT && type->dtype != own)
            return true;
    }
    return false;
}

// A graph that was captured under autocast has no marker for it. This gives a matched op whose
// dtype shows it, or 0.
static NodeId find_autocast(Plan *plan) {
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const Type *stated = analysis_type(plan->analysis, node);
        if (!(analysis_call_info(plan->analysis, node)->facts.tags & TAG_AUTOCASTS) ||
            stated->kind != TYPE_TENSOR)
            continue;
        const Type *declared = analysis_declared_type(plan->analysis, node);
        if (declared->kind == TYPE_TENSOR ? declared->dtype != stated->dtype
                                          : has_mixed_floats(plan, node))
            return node;
    }
    return 0;
}

// Autocast leaves double precision alone, and all that is no float.
static bool autocast_unifies(Plan *plan, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, node, i));
        if (type->kind == TYPE_TENSOR &&
            (type->dtype->class != DTYPE_FLOAT || type->dtype->itemsize > 4))
            return false;
    }
    return (analysis_call_info(plan->analysis, node)->facts.tags & TAG_AUTOCASTS) != 0;
}

// A host may type a call that its kernel would reject. Autocast mends the dtypes of some ops.
static bool would_fail(Plan *plan, NodeId node) {
    Analysis *analysis = plan->analysis;
    if (facts_node_has(analysis, node, TAG_FAILS) != TRUTH_YES)
        return false;
    return !autocast_unifies(plan, node) ||
           (analysis->modes.autocast == TRUTH_NO && !find_autocast(plan));
}

// Whether the op's declaration gives it no type, though it says how and the inputs have theirs.
static bool defies_declaration(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    for (uint32_t i = 0; i < info->input_count; i++)
        if (analysis_type(analysis, graph_input(analysis->graph, node, i))->kind == TYPE_UNKNOWN)
            return false;
    return info->kind == CALL_OP && op_has_clause(info->bound_calls[0].op, CLAUSE_RETURNS) &&
           analysis_declared_type(analysis, node)->kind == TYPE_UNKNOWN;
}

static bool is_replacement(const Plan *plan, NodeId node) {
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (plan->pairs.items[i].new == node)
            return true;
    return false;
}

static Verdict check_new_node(Plan *plan, NodeId node) {
    Analysis *analysis = plan->analysis;
    bool is_typed = analysis_type(analysis, node)->kind != TYPE_UNKNOWN;
    if (analysis->stage == STAGE_PRE_GRAD)
        may_need_grad(plan, node);
    if (would_fail(plan, node))
        return refuse(REFUSAL_TYPE, "the operands' types do not suit the new node", node);
    if (plan->allowances & ALLOW_UNCHECKED)
        return ACCEPTED;
    if (analysis->host->infer)
        return is_typed ? ACCEPTED
                        : refuse(REFUSAL_TYPE, "the host cannot type the new node", node);
    if (!is_typed && defies_declaration(analysis, node) && !is_replacement(plan, node))
        return refuse(REFUSAL_TYPE, "its declaration gives no type to the new node", node);
    bool may_cast = analysis->stage == STAGE_PRE_GRAD &&
                    (analysis_call_info(analysis, node)->facts.tags & TAG_AUTOCASTS);
    NodeId cast = may_cast ? find_autocast(plan) : 0;
    return cast ? refuse(REFUSAL_TYPE,
                         "a new op's type is not known under the autocast that shows in", cast)
                : ACCEPTED;
}

Verdict check_types(Plan *plan) {
    for (uint32_t i = 0; i < plan->made.count; i++) {
        Verdict verdict = check_new_node(plan, plan->made.items[i]);
        if (verdict.refusal)
            return verdict;
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Verdict verdict = check_pair(plan, &plan->pairs.items[i]);
        if (verdict.refusal)
            return verdict;
    }
    return plan_retypes(plan);
}

Verdict check_reshaped_inputs(Plan *plan) {
    for (uint32_t i = 0; plan->memory->has_reshapes && i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        for (uint32_t j = 0; j < graph_input_count(plan->graph, node); j++) {
            NodeId reshape = outdating_reshape(plan, graph_input(plan->graph, node, j));
            if (reshape)
                return refuse(REFUSAL_TYPE,
                              "an operand's type is not known, as it is changed in place by",
                              reshape);
        }
    }
    return ACCEPTED;
}
