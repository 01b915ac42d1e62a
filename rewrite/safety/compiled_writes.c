// The invariant of types, as the tracing of writes observes it.
//
// After pre-grad, a write is traced as its functional op. That may give a contiguous result for a
// target that was not, so a written tensor need not have the strides that pre-grad states. And a
// write through `as_strided` can be traced only if that is taken of a tensor that is no view.
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/timelines.h"

static bool writes_strided_tensor(Plan *plan, NodeId write) {
    const CallInfo *info = analysis_call_info(plan->analysis, write);
    // Its result has nothing else to take a layout from.
    if ((info->facts.certain_tags & TAG_POINTWISE) && info->input_count == 1)
        return false;
    Inputs writes = info->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++) {
        const Type *type =
            analysis_type(plan->analysis, graph_input(plan->graph, write, writes.items[i]));
        if (type->kind == TYPE_TENSOR && type_is_contiguous(&plan->graph->types, type) == TRUTH_NO)
            return true;
    }
    return false;
}

// A write before `reader` that may leave the value with other strides, or 0.
static NodeId restriding_write(Plan *plan, NodeId value, NodeId reader) {
    NodeId write = reader;
    for (int count = 0;; count++) {
        WriteQuery query = {.kind = WRITES_DECLARED,
                            .last = graph_node(plan->graph, write)->previous};
        write = memory_query_write(plan->memory, value, query);
        if (!write || count == LONG_SEARCH || writes_strided_tensor(plan, write))
            return write;
    }
}

// As `contiguous` does, it gives back its operand or a copy, according to the operand's strides.
static bool may_mend_strides(Plan *plan, NodeId node) {
    Derivation any = alias_derive(plan->analysis, node, ALIAS_STORAGE, FOR_ANY_TYPES);
    return any.truth == TRUTH_MAYBE;
}

static Verdict check_strides(Plan *plan, const Pair *pair) {
    NodeId source = pair->origins[ALIAS_STORAGE].new.node;
    if ((plan->allowances & ALLOW_STRIDES) || !may_mend_strides(plan, pair->old))
        return ACCEPTED;
    // h.t().tril_(); c = h.contiguous()  →  c = h
    // return c
    NodeId write = restriding_write(plan, source, pair->old);
    if (!write)
        return ACCEPTED;
    return (Verdict){.property = ALLOW_STRIDES,
                     .why = "once compiled, the replacement may have other strides after",
                     .blame = write};
}

static Verdict check_new_view(Plan *plan, const Pair *pair) {
    NodeId tensor = pair->origins[ALIAS_IDENTITY].new.node;
    if (tensor == pair->origins[ALIAS_STORAGE].new.node ||
        !memory_find_write(plan->memory, pair->old, pair->old, WRITES_DECLARED))
        return ACCEPTED;
    // v = +x  →  v = alias(x)
    // v.fill_diagonal_(0)
    Timeline root = timeline_below(plan, pair->old, ALIAS_STORAGE);
    if (!root.first[EVENT_STORAGE_READ] || !root.first[EVENT_WRITE])
        return ACCEPTED;
    return violation("the replacement is a view, and no write can then be traced through",
                     root.first[EVENT_STORAGE_READ]);
}

Verdict check_compiled_writes(Plan *plan) {
    if (plan->analysis->stage != STAGE_PRE_GRAD || !plan->memory->tracks_storage)
        return ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (pair->origins[ALIAS_STORAGE].new.fresh)
            continue;
        Verdict verdict = check_strides(plan, pair);
        if (!verdict.why)
            verdict = check_new_view(plan, pair);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}
