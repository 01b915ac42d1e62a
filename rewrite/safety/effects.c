// The invariant of effects: effects and modes keep their order.
#include "rewrite/safety/invariants.h"

typedef struct Effects {
    uint32_t count;
    Tags tags;
    NodeId node;
} Effects;

static void count_effect(Plan *plan, Effects *effects, NodeId node) {
    Tags tags = analysis_facts(plan->analysis, node)->tags & (TAGS_OF_EFFECTS | TAG_MODE);
    if (tags && !(analysis_call_info(plan->analysis, node)->facts.tags & TAG_ASSERTION))
        *effects = (Effects){effects->count + 1, tags, node};
}

static Verdict check_order(Plan *plan) {
    Memory *memory = plan->memory;
    // with no_grad(): m = x * 2
    // m + x  →  x * 3
    NodeId marker = chain_last_between(&memory->modes, plan->first, plan->last, 0);
    if (marker)
        return violation("it spans the change of mode", marker);
    if (!plan->has_side_effects)
        return ACCEPTED;
    Effects lost = {0};
    Effects made = {0};
    Effects moved = {0};
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (plan_erases(plan, plan->matched.items[i]))
            count_effect(plan, &lost, plan->matched.items[i]);
    for (uint32_t i = 0; i < plan->placed.count; i++)
        count_effect(plan,
                     graph_has(plan->graph, plan->placed.items[i], MARK_MOVING) ? &moved : &made,
                     plan->placed.items[i]);

    // One effect may give way to one of its kind. With more, nothing says which stands for which.
    // rand(4) * 0  →  zeros(4)
    // rand(4)
    if (lost.count > made.count || lost.tags != made.tags || (lost.tags & TAG_MODE))
        return lost.count ? violation("it would lose the effect of", lost.node)
                          : violation("it would add the effect of", made.node);
    // r = rand(4)
    // r + r  →  rand(4) + rand(4)
    if (made.count > lost.count)
        return violation("it would repeat the effect of", lost.node);
    // a = rand(4); b = rand(4)
    // a - b  →  -rand(4) + rand(4)
    NodeId shifted = moved.count ? moved.node : lost.node;
    if (made.count + moved.count > 1)
        return violation("it might reorder the effect of", shifted);
    // r = rand(4); other = rand(4)
    // r + 1  →  rand(4) - -1
    NodeId crossed = shifted ? chain_last_between(&memory->effects, shifted, plan->place, 0) : 0;
    return crossed ? violation("it would move an effect past", crossed) : ACCEPTED;
}

// Picking a result and working out a size run nowhere.
static Verdict check_zones(Plan *plan) {
    const Host *host = plan->analysis->host;
    int64_t first = -1;
    for (uint32_t i = 0; host->zone_of && i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const CallInfo *info = analysis_call_info(plan->analysis, node);
        if (info->kind != CALL_OP ||
            (info->facts.certain_tags & TAG_READS_TYPE_ONLY && info->value_class != CLASS_TENSOR))
            continue;
        int64_t zone = host->zone_of(host->user, plan->analysis, graph_origin(plan->graph, node));
        // the product in the body of a flex_gemm
        if (zone < 0)
            return violation("the host preserves", node);
        if (first < 0)
            first = zone;
        // with one_stream: a = x.min()
        // with another: b = x.max()  →  a, b = aminmax(x)
        if (zone != first && !(plan->allowances & ALLOW_EFFECT))
            return violation("it spans two streams or memory pools, at", node);
    }
    return ACCEPTED;
}

Verdict check_effects(Plan *plan) {
    if ((plan->analysis->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE)) &&
        !(plan->allowances & ALLOW_EFFECT)) {
        Verdict verdict = check_order(plan);
        if (verdict.why)
            return verdict;
    }
    return check_zones(plan);
}
