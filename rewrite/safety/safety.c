// The order of the checks.
#include "rewrite/safety/observers.h"

static Verdict check_guards(Plan *plan) {
    plan->frame = search_frame(plan->search, &plan->evaluator);
    const Expr *guard = search_failed_guard(plan->search, &plan->evaluator, plan->frame);
    if (!guard)
        return ACCEPTED;
    return (Verdict){.refusal = REFUSAL_GUARD, .why = plan->evaluator.doubt.why, .expr = guard};
}

// The commonest rewrite: one value gives way to a new one, and each is storage of its own.
static bool swaps_fresh_values(const Plan *plan) {
    const Pair *pair = plan->pairs.items;
    return plan->pairs.count == 1 && plan_owns(plan, pair->old) &&
           graph_has(plan->graph, pair->new, MARK_NEW) && plan_owns(plan, pair->new) &&
           subject_meaning(plan->subject, pair->old)->stands_alone &&
           subject_meaning(plan->subject, pair->new)->stands_alone;
}

static void find_origins(Plan *plan) {
    plan->is_fresh = swaps_fresh_values(plan);
    for (uint32_t i = 0; !plan->is_fresh && i < plan->matched.count; i++)
        if (plan_erases(plan, plan->matched.items[i]))
            plan_mark(plan, plan->matched.items[i], MARK_ERASING);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Pair *pair = &plan->pairs.items[i];
        for (Bond bond = 0; bond < BOND_COUNT; bond++)
            pair->origins[bond] =
                plan->is_fresh
                    ? (Origins){{pair->old, true, true}, {pair->new, true, true}}
                    : (Origins){origin_of(plan, pair->old, bond), origin_of(plan, pair->new, bond)};
    }
}

static bool stops(const Plan *plan, const Verdict *verdict) {
    return verdict->refusal && !(plan->options->waived & 1U << verdict->refusal);
}

static Verdict run_checks(Plan *plan) {
    static Verdict (*const checks[])(Plan *) = {check_types,    check_offsets,        plan_place,
                                                check_mutation, check_aliases,        check_effects,
                                                check_autograd, check_reshaped_inputs};
    find_origins(plan);
#pragma GCC unroll 8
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
