// The part of the `type` refusal that concerns where a value lies in its storage.
#include "rewrite/safety/observers.h"

enum { MOST_VIEWS = 64 };

static NodeId copy_of(Plan *plan, NodeId node, uint32_t index, NodeId input) {
    uint32_t count = graph_input_count(plan->graph, node);
    NodeId *inputs = POOL_ARRAY(plan->analysis->scratch, NodeId, count);
    for (uint32_t i = 0; i < count; i++)
        inputs[i] = input && i == index ? input : graph_input(plan->graph, node, i);
    return analysis_make_from(plan->analysis, graph_node(plan->graph, node)->call, inputs);
}

// Graph text states no offsets, and a graph traced on real tensors states 0 for all. This gives a
// node like the one given, whose type has the offset that follows from the views that lead to it.
// A view whose op does not tell its offset gets one that no other value has.
static NodeId with_offset(Plan *plan, NodeId node, uint32_t depth) {
    Analysis *analysis = plan->analysis;
    Type fields = *analysis_type(analysis, node);
    Inputs aliases = analysis_facts(analysis, plan_op_of(plan, node))->aliases;
    if (aliases.count == 1 && depth < MOST_VIEWS) {
        uint32_t index = analysis_is_result(analysis, node) ? 0 : aliases.items[0];
        NodeId base = with_offset(plan, graph_input(plan->graph, node, index), depth + 1);
        NodeId copy = copy_of(plan, node, index, base);
        const Type *type = analysis_type(analysis, copy);
        if (type->kind == fields.kind &&
            (type->kind != TYPE_TENSOR || type->offset.kind != VALUE_UNSET))
            return copy;
    }
    if (fields.kind != TYPE_TENSOR || fields.offset.kind != VALUE_UNSET)
        return node;
    fields.offset = value_int(aliases.count ? (int64_t)node << 32U : 0);
    NodeId copy = copy_of(plan, node, 0, 0);
    analysis->nodes.items[copy].type = type_intern(&plan->graph->types, &fields)->id;
    return copy;
}

static Truth same_offset(Plan *plan, const Pair *pair) {
    Value before = analysis_type(plan->analysis, with_offset(plan, pair->old, 0))->offset;
    Value after = analysis_type(plan->analysis, with_offset(plan, pair->new, 0))->offset;
    if (before.kind == VALUE_UNSET || after.kind == VALUE_UNSET)
        return TRUTH_MAYBE;
    return truth_of(value_identical(before, after));
}

static Verdict check_offset(Plan *plan, const Pair *pair) {
    const Origins *origins = &pair->origins[ALIAS_STORAGE];
    bool is_fresh = origins->old.fresh && origins->new.fresh;
    if (is_fresh && origins->old.node == pair->old && origins->new.node == pair->new)
        return ACCEPTED;
    Observers observers = observers_with_copies(plan, pair->old);
    NodeId escape = plan->allowances & (ALLOW_STRIDES | ALLOW_SHAPE) ? 0 : observers.escape;
    if (!escape && !observers.storage_reader && !observers.offset_reader)
        return ACCEPTED;
    Truth same = same_offset(plan, pair);
    bool same_storage =
        origins->old.node == origins->new.node && origins->old.sure && origins->new.sure;
    if (observers.storage_reader && !(same == TRUTH_YES && same_storage))
        return refuse(REFUSAL_TYPE,
                      "the replacement may lie elsewhere in its storage, which is read by",
                      observers.storage_reader);
    if (same != TRUTH_NO || !(observers.offset_reader || escape))
        return ACCEPTED;
    // If the value also comes to share storage that the caller has, that is the greater change.
    Verdict verdict = observers.offset_reader ? ACCEPTED : check_aliases(plan);
    if (verdict.refusal)
        return verdict;
    return refuse(REFUSAL_TYPE, "the replacement has another storage offset, which shows in",
                  observers.offset_reader ? observers.offset_reader : escape);
}

Verdict check_offsets(Plan *plan) {
    if (plan->is_fresh)
        return ACCEPTED;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count && !verdict.refusal; i++)
        verdict = check_offset(plan, &plan->pairs.items[i]);
    return verdict;
}
