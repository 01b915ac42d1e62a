// The invariant of types: each property of a type that someone reads is unchanged.
//
// Everyone reads the dtype, shape, device and layout. Only some read strides, and retype.c follows
// a change in those. Fewer still read the offset. And a new op must itself have a type.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/timelines.h"

static Verdict tensor_difference(Plan *plan, const Type *old, const Type *new) {
    if (old->dtype != new->dtype && !(plan->allowances & ALLOW_DTYPE))
        return (Verdict){.property = ALLOW_DTYPE, .why = "the replacement has another dtype"};
    if (!same_shape(old, new) && !(plan->allowances & ALLOW_SHAPE))
        return (Verdict){.property = ALLOW_SHAPE, .why = "the replacement has another shape"};
    if (old->device && new->device && old->device != new->device)
        return violation("the replacement is on another device", 0);
    if (old->layout != new->layout)
        return violation("the replacement has another layout", 0);
    return ACCEPTED;
}

static bool is_same_number(const Type *old, const Type *new) {
    return old->dtype == new->dtype &&
           (old->value.kind == VALUE_UNSET || value_identical(old->value, new->value));
}

// What is wrong but for strides.
static Verdict difference(Plan *plan, const Type *old, const Type *new) {
    if (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN) {
        if (plan->allowances & ALLOW_UNCHECKED)
            return ACCEPTED;
        return violation(old->kind == TYPE_UNKNOWN ? "the type of the old value is not known"
                                                   : "the type of the replacement is not known",
                         0);
    }
    if (old->plain == new->plain)
        return ACCEPTED;
    if (old->kind != new->kind || (old->kind == TYPE_TUPLE && old->count != new->count))
        return violation("the replacement is another kind of value", 0);
    if (old->kind == TYPE_SCALAR && !is_same_number(old, new))
        return violation("the replacement is another number", 0);
    Verdict verdict = old->kind == TYPE_TENSOR ? tensor_difference(plan, old, new) : ACCEPTED;
    for (uint32_t i = 0; old->kind == TYPE_TUPLE && i < old->count && !verdict.why; i++)
        verdict = difference(plan, old->items[i], new->items[i]);
    return verdict;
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
           (analysis->modes.autocast == TRUTH_NO && !find_unmarked_autocast(plan));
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
    // (a @ b) + c  →  addmm(c, a, b), for a c of another dtype
    if (would_fail(plan, node))
        return violation("the operands' types do not suit the new node", node);
    if (plan->allowances & ALLOW_UNCHECKED)
        return ACCEPTED;
    if (analysis->host->infer)
        return is_typed ? ACCEPTED : violation("the host cannot type the new node", node);
    if (!is_typed && defies_declaration(analysis, node) && !is_replacement(plan, node))
        return violation("its declaration gives no type to the new node", node);
    // The same rule, where `a @ b` has a dtype that only autocast explains.
    bool may_cast = analysis->stage == STAGE_PRE_GRAD &&
                    (analysis_call_info(analysis, node)->facts.tags & TAG_AUTOCASTS);
    NodeId cast = may_cast ? find_unmarked_autocast(plan) : 0;
    return cast ? violation("a new op's type is not known under the autocast that shows in", cast)
                : ACCEPTED;
}

NodeId outdating_reshape(Plan *plan, NodeId node) {
    if (!plan->memory->has_reshapes || plan->analysis->stage != STAGE_PRE_GRAD)
        return 0;
    // A body's types are those of the very tensors that the graph around it has.
    if (plan->analysis->caller_writes) {
        Timeline own = timeline_whole(plan, node, ALIAS_IDENTITY, 0);
        if (timeline_is_held(&own))
            return graph_last(plan->graph);
    }
    if (!memory_find_write(plan->memory, node, node, WRITES_RESHAPING))
        return 0;
    NodeId last = timeline_whole(plan, node, ALIAS_IDENTITY, 0).last[EVENT_WRITE];
    return graph_before(plan->graph, node, last) ? last : 0;
}

Verdict check_types(Plan *plan) {
    for (uint32_t i = 0; i < plan->made.count; i++) {
        Verdict verdict = check_new_node(plan, plan->made.items[i]);
        if (verdict.why)
            return verdict;
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        // There is nothing to compare with, and check_recorded_types will refuse.
        if (outdating_reshape(plan, pair->old))
            return ACCEPTED;
        // y = x * 1.0  →  y = x, for an integer x
        const Type *old = analysis_type(plan->analysis, pair->old);
        const Type *new = analysis_type(plan->analysis, pair->new);
        Verdict verdict = difference(plan, old, new);
        if (verdict.why) {
            verdict.old_type = old;
            verdict.new_type = new;
            return verdict;
        }
    }
    return plan_retypes(plan);
}

// The guards and the other checks have read types that may be those of a later time.
Verdict check_recorded_types(Plan *plan) {
    if (!plan->memory->has_reshapes)
        return ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        // s = -x + y
        // s.t_()
        NodeId reshape = outdating_reshape(plan, plan->pairs.items[i].old);
        if (reshape)
            return violation("the value's type is not known, as it is changed in place by",
                             reshape);
    }
    // s = -x + y
    // x.t_()
    NodeId reshape = find_among_operands(plan, &plan->matched, outdating_reshape);
    if (reshape)
        return violation("an operand's type is not known, as it is changed in place by", reshape);
    return ACCEPTED;
}

// MAYBE if either value is no tensor.
static Truth same_offset(Plan *plan, const Pair *pair, NodeId top) {
    Offset old = assume_offset(plan, pair->old, top);
    Offset new = assume_offset(plan, pair->new, top);
    if (old.distance.kind == VALUE_UNSET || new.distance.kind == VALUE_UNSET)
        return TRUTH_MAYBE;
    if (!old.anchor || !new.anchor)
        return truth_of(old.anchor == new.anchor &&value_identical(old.distance, new.distance));
    return truth_of(analysis_same_node(plan->analysis, old.anchor, new.anchor) &&
                    value_identical(old.distance, new.distance));
}

static bool has_own_storage(Origin origin, NodeId value) {
    return origin.fresh && origin.node == value;
}

static Verdict check_offset(Plan *plan, const Pair *pair) {
    const Origins *origins = &pair->origins[ALIAS_STORAGE];
    bool are_new =
        has_own_storage(origins->old, pair->old) && has_own_storage(origins->new, pair->new);
    if (are_new && !copies_storage(plan, pair->old) && !copies_storage(plan, pair->new))
        return ACCEPTED;
    Timeline root = timeline_below(plan, pair->old, ALIAS_PLACEMENT);
    NodeId storage_reader = are_new ? 0 : root.first[EVENT_STORAGE_READ];
    NodeId offset_reader = root.first[EVENT_OFFSET_READ];
    bool may_show = plan->allowances & (ALLOW_STRIDES | ALLOW_SHAPE);
    if (!offset_reader && !may_show)
        offset_reader = root.first[EVENT_ESCAPE];
    if (!storage_reader && !offset_reader)
        return ACCEPTED;
    bool same_storage =
        origins->old.node == origins->new.node && origins->old.sure && origins->new.sure;
    // Two views of one tensor may be alike wherever that lies.
    NodeId top = origins->old.node;
    if (same_storage && analysis_type(plan->analysis, top)->kind == TYPE_TENSOR &&
        same_offset(plan, pair, top) == TRUTH_YES)
        return ACCEPTED;
    Truth same = same_offset(plan, pair, 0);
    // c = x[2:].clone()  →  c = x[2:]
    // c.as_strided((2,), (1,), 1)
    if (storage_reader && !(same == TRUTH_YES && same_storage))
        return violation("the replacement may lie elsewhere in its storage, which is read by",
                         storage_reader);
    // c = h[2:].clone()  →  c = h[2:]
    // return c
    if (same == TRUTH_NO)
        return violation("the replacement has another storage offset, which shows in",
                         offset_reader);
    return ACCEPTED;
}

Verdict check_offsets(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Verdict verdict = check_offset(plan, &plan->pairs.items[i]);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}
