// The `type` refusal: a replacement must look like the value that it replaces.
#include "rewrite/plan.h"

static Verdict differs(const char *why, NodeId blame, const Type *old, const Type *new) {
    return (Verdict){
        .refusal = REFUSAL_TYPE, .why = why, .blame = blame, .old_type = old, .new_type = new};
}

bool same_shape(Types *types, const Type *a, const Type *b) {
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++)
        same = size_equal(&types->sizes, a->shape[i], b->shape[i]) == TRUTH_YES;
    return same;
}

static const char *tensor_difference(Plan *plan, const Type *old, const Type *new) {
    if (old->dtype != new->dtype && !(plan->allowances & ALLOW_DTYPE))
        return "the replacement has another dtype";
    if (!same_shape(&plan->graph->types, old, new) && !(plan->allowances & ALLOW_SHAPE))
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
    if (old == new)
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

static bool work_out_grad(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    const Type *type = subject_type(plan->subject, node);
    const Meaning *meaning = subject_meaning(plan->subject, node);
    if (type->grad != GRAD_UNKNOWN)
        return type->grad == GRAD_NEEDED;
    if (meaning->sort == SORT_SCALAR || (meaning->facts.certain_tags & TAG_DETACHES) ||
        (type->kind == TYPE_TENSOR && type->dtype->class != DTYPE_FLOAT &&
         type->dtype->class != DTYPE_COMPLEX))
        return false;
    if (meaning->kind > MEANING_ARITHMETIC)
        return true;
    bool is_planned = !graph_has(graph, node, NODE_LIVE);
    Modes modes = is_planned ? plan->subject->modes : regions_modes(plan->regions, node);
    bool is_view =
        meaning->kind == MEANING_RESULT || subject_facts(plan->subject, node)->aliases.count;
    if (modes.grad_off == TRUTH_YES && !is_view)
        return false;
    if (!is_planned && !graph_has(graph, node, MARK_MATCHED))
        return meaning->input_count > 0;
    for (uint32_t i = 0; i < meaning->input_count; i++)
        if (may_need_grad(plan, graph_input(graph, node, i)))
            return true;
    return false;
}

// It looks no further than the match and its replacement, whose nodes are asked inputs first.
bool may_need_grad(Plan *plan, NodeId node) {
    if (!graph_has(plan->graph, node, MARK_GRAD_KNOWN))
        plan_mark(plan, node, MARK_GRAD_KNOWN | (work_out_grad(plan, node) ? MARK_GRAD : 0));
    return graph_has(plan->graph, node, MARK_GRAD);
}

// Graph text does not say which inputs need a gradient. Any may, so a value must not gain one; but
// it may lose one that it only might have had.
static Verdict check_grad(Plan *plan, const Pair *pair, const Type *old, const Type *new) {
    bool had = may_need_grad(plan, pair->old);
    bool has = may_need_grad(plan, pair->new);
    if (had != has && (has || old->grad == GRAD_NEEDED))
        return differs("the replacement differs in requires_grad", 0, old, new);
    // Without grad mode a view says that it needs a gradient, but passes none on.
    const Origin *origins[] = {&pair->old_origin, &pair->new_origin};
    for (size_t i = 0; plan->subject->modes.grad_off != TRUTH_NO && i < COUNT_OF(origins); i++)
        if (!origins[i]->fresh && may_need_grad(plan, origins[i]->node))
            return differs("grad mode is off, and a gradient may be needed for", origins[i]->node,
                           NULL, NULL);
    return ACCEPTED;
}

static Value offset_of(Plan *plan, NodeId node, Origin origin) {
    if (origin.node == node && origin.fresh)
        return value_int(0);
    return subject_type(plan->subject, node)->offset;
}

static Verdict check_offset(Plan *plan, const Pair *pair) {
    const Origin *old = &pair->old_origin;
    const Origin *new = &pair->new_origin;
    if (old->fresh && new->fresh && old->node == pair->old &&new->node == pair->new)
        return ACCEPTED;
    Value before = offset_of(plan, pair->old, *old);
    Value after = offset_of(plan, pair->new, *new);
    bool known = before.kind != VALUE_UNSET && after.kind != VALUE_UNSET;
    bool same = known && value_identical(before, after);
    bool shows = known && !same && !(plan->allowances & (ALLOW_STRIDES | ALLOW_SHAPE));
    if (!shows && !(plan->subject->seen_tags & TAG_READS_STORAGE))
        return ACCEPTED;
    Reach reach = reach_of_root(plan, pair->old);
    if (reach.storage_reader && !(same && old->node == new->node && old->sure &&new->sure))
        return refuse(REFUSAL_TYPE,
                      "the replacement lies elsewhere in its storage, which is read by",
                      reach.storage_reader);
    // A value that comes to share an input's storage is the alias check's to report.
    if (shows && reach.escape && (new->fresh || old->node == new->node))
        return refuse(REFUSAL_TYPE,
                      "the replacement has another storage offset, and leaves through",
                      reach.escape);
    return ACCEPTED;
}

// A pre-grad graph records each tensor as it is after the last change to its shape.
static bool has_stale_type(Plan *plan, NodeId node) {
    return plan->subject->stage == STAGE_PRE_GRAD && (plan->subject->seen_tags & TAG_RESHAPES) &&
           regions_reshaped(plan->regions, node);
}

static Verdict check_pair(Plan *plan, const Pair *pair) {
    if (has_stale_type(plan, pair->old))
        return refuse(graph_has(plan->graph, pair->new, NODE_LIVE) ? REFUSAL_ALIAS : REFUSAL_TYPE,
                      "the value's shape may be changed in place, by",
                      regions_write_to(plan->regions, pair->old, 0, 0, 0));
    const Type *old = subject_type(plan->subject, pair->old);
    const Type *new = subject_type(plan->subject, pair->new);
    const char *why = difference(plan, old, new);
    if (why)
        return differs(why, 0, old, new);
    Verdict verdict =
        plan->subject->stage == STAGE_PRE_GRAD ? check_grad(plan, pair, old, new) : ACCEPTED;
    return verdict.refusal ? verdict : check_offset(plan, pair);
}

Verdict check_types(Plan *plan) {
    Subject *subject = plan->subject;
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        if (subject_type(subject, node)->kind == TYPE_UNKNOWN && subject->host->infer &&
            !(plan->allowances & ALLOW_UNCHECKED))
            return refuse(REFUSAL_TYPE, "the host cannot type the new node", node);
        if (subject->stage == STAGE_PRE_GRAD)
            may_need_grad(plan, node);
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Verdict verdict = check_pair(plan, &plan->pairs.items[i]);
        if (verdict.refusal)
            return verdict;
    }
    return plan_retypes(plan);
}

Verdict check_reshaped_inputs(Plan *plan) {
    for (uint32_t i = 0; (plan->subject->seen_tags & TAG_RESHAPES) && i < plan->matched.count;
         i++) {
        NodeId node = plan->matched.items[i];
        for (uint32_t j = 0; j < graph_input_count(plan->graph, node); j++)
            if (has_stale_type(plan, graph_input(plan->graph, node, j)))
                return refuse(
                    REFUSAL_TYPE, "the shape of an input of the match may be changed in place, by",
                    regions_write_to(plan->regions, graph_input(plan->graph, node, j), 0, 0, 0));
    }
    return ACCEPTED;
}
