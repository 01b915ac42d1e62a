// The stages that a match goes through, in order. The first refusal is the verdict.
#include "rewrite/safety/observers.h"

static Verdict check_guards(Plan *plan) {
    plan->frame = search_frame(plan->search, &plan->evaluator);
    const Expr *guard = search_failed_guard(plan->search, &plan->evaluator, plan->frame);
    if (!guard)
        return ACCEPTED;
    return (Verdict){.refusal = REFUSAL_GUARD, .why = plan->evaluator.unknown.why, .expr = guard};
}

// The commonest rewrite: one value gives way to a new one, and each is storage of its own.
static bool swaps_fresh_values(const Plan *plan) {
    const Pair *pair = plan->pairs.items;
    return plan->pairs.count == 1 && plan_owns(plan, pair->old) &&
           graph_has(plan->graph, pair->new, MARK_NEW) && plan_owns(plan, pair->new) &&
           analysis_call_info(plan->analysis, pair->old)->allocates_result &&
           analysis_call_info(plan->analysis, pair->new)->allocates_result;
}

static void find_origins(Plan *plan) {
    plan->is_fresh = swaps_fresh_values(plan);
    for (uint32_t i = 0; !plan->is_fresh && i < plan->matched.count; i++)
        if (plan_erases(plan, plan->matched.items[i]))
            plan_mark(plan, plan->matched.items[i], MARK_ERASING);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Pair *pair = &plan->pairs.items[i];
        for (AliasKind alias_kind = 0; alias_kind < ALIAS_KIND_COUNT; alias_kind++)
            pair->origins[alias_kind] =
                plan->is_fresh ? (Origins){{pair->old, true, true}, {pair->new, true, true}}
                               : (Origins){origin_of(plan, pair->old, alias_kind),
                                           origin_of(plan, pair->new, alias_kind)};
    }
}

static bool stops(const Plan *plan, const Verdict *verdict) {
    return verdict->refusal && !(plan->options->waived & 1U << verdict->refusal);
}

static Verdict run_checks(Plan *plan) {
    static Verdict (*const checks[])(Plan *) = {
        check_types,    check_offsets, plan_place,     check_mutation,        check_aliases,
        check_lowering, check_effects, check_autograd, check_reshaped_inputs, check_zones};
    find_origins(plan);
#pragma GCC unroll 10
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        Verdict verdict = checks[i](plan);
        if (stops(plan, &verdict))
            return verdict;
    }
    return ACCEPTED;
}

Verdict plan_consider(Plan *plan) {
    plan->rule = plan->search->rule;
    plan->allowances = plan->rule->allowances | (plan->options->unchecked ? ALLOW_UNCHECKED : 0);
    Verdict verdict = check_guards(plan);
    if (stops(plan, &verdict))
        return verdict;
    verdict = check_users(plan);
    if (stops(plan, &verdict))
        return verdict;
    verdict = plan_replacements(plan);
    return verdict.refusal || !plan->pairs.count ? verdict : run_checks(plan);
}
