// The stages that a match goes through, in order. The first refusal is the verdict.
#include "rewrite/safety/safety.h"

#include "rewrite/plan/wide.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"

typedef struct Check {
    Verdict (*run)(Plan *plan);
    Refusal refusal;
} Check;

static const Check checks[] = {
    //                                            invariant  observer
    {check_types, REFUSAL_TYPE},                 // types      ops and the caller
    {check_requires_grad, REFUSAL_TYPE},         // gradients  the caller
    {plan_place, REFUSAL_CYCLE},                 //
    {check_span, REFUSAL_MUTATION},              // versions   the rewrite's own ops
    {check_shared_writes, REFUSAL_ALIAS},        // versions   later ops, through an alias
    {check_sharing, REFUSAL_ALIAS},              // sharing    the caller
    {check_operands, REFUSAL_ALIAS},             // sharing    an op
    {check_compiled_reads, REFUSAL_ALIAS},       // versions   compiled code
    {check_compiled_outputs, REFUSAL_ALIAS},     // sharing    the caller of compiled code
    {check_compiled_updates, REFUSAL_ALIAS},     // sharing    the same
    {check_compiled_constants, REFUSAL_ALIAS},   // sharing    the same
    {check_compiled_writes, REFUSAL_TYPE},       // types      compiled code
    {check_offsets, REFUSAL_TYPE},               // types      readers of the layout
    {check_recorded_types, REFUSAL_TYPE},        // types      the rule itself
    {check_effects, REFUSAL_EFFECT},             // effects    ops and the host
    {check_compiled_effects, REFUSAL_EFFECT},    // effects    compiled code
    {check_gradient_sources, REFUSAL_AUTOGRAD},  // gradients  the backward pass
    {check_backward_reads, REFUSAL_AUTOGRAD},    // versions   the backward pass
    {check_compiled_saves, REFUSAL_AUTOGRAD},    // versions   the same, compiled
    {check_cached_casts, REFUSAL_MUTATION},      // versions   autocast's cache
    {check_inference_tensors, REFUSAL_AUTOGRAD}, // types      autograd
};

static Verdict check_guards(Plan *plan) {
    const Expr *guard = search_failed_guard(plan->search, &plan->evaluator, plan->frame);
    if (!guard)
        return ACCEPTED;
    return (Verdict){.refusal = REFUSAL_GUARD, .why = plan->evaluator.unknown.why, .expr = guard};
}

static bool stops(const Plan *plan, Refusal refusal) {
    return refusal && !(plan->options->waived & 1U << refusal);
}

static Verdict run_checks(Plan *plan) {
    find_origins(plan);
#pragma GCC unroll 32
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        Verdict verdict = checks[i].run(plan);
        if (!verdict.why || !stops(plan, checks[i].refusal))
            continue;
        // What the check found was only assumed.
        if (plan->lost_at)
            return refuse(REFUSAL_ALIAS, "there are too many views to follow from", plan->lost_at);
        if (verdict.refusal != REFUSAL_BUDGET)
            verdict.refusal = checks[i].refusal;
        return verdict;
    }
    return ACCEPTED;
}

Verdict plan_consider(Plan *plan) {
    plan->rule = plan->search->rule;
    plan->allowances = plan->rule->allowances | (plan->options->unchecked ? ALLOW_UNCHECKED : 0);
    plan->frame = search_frame(plan->search, &plan->evaluator);
    Verdict verdict = check_wide_match(plan);
    if (verdict.refusal)
        return verdict;
    verdict = check_guards(plan);
    if (stops(plan, verdict.refusal))
        return verdict;
    verdict = check_users(plan);
    if (stops(plan, verdict.refusal))
        return verdict;
    verdict = plan_replacements(plan);
    return verdict.refusal || !plan->pairs.count ? verdict : run_checks(plan);
}
