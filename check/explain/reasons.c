// The reasons of a miss, in the order to read them, and the words for those that lie in how the run
// went and not in the match.
#include "check/explain/wording.h"

// Whether the match can have come about only after its rule's phase had ended.
static bool comes_too_late(Explainer *explainer) {
    const Search *search = explainer->plan->search;
    if (search->rule->phase >= VEC_LAST(search->labels->automaton->phases))
        return false;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        const Rule *maker = maker_of(explainer, search->matched.items[i].node);
        if (maker && maker->phase > search->rule->phase)
            return true;
    }
    return !search->rule->once;
}

// A match that passes every check, and was not rewritten.
static Reason reason_of_no_rewrite(Explainer *explainer, bool changes) {
    const Rule *rule = explainer->plan->rule;
    const char *stage = stage_names[explainer->explanation->stage];
    Reason reason = {.syntax = rule->syntax,
                     .node = locate(explainer, explainer->plan->search->anchor)};
    if (!rule->stages) {
        reason.kind = "disabled";
        reason.message = "it matches, but is disabled";
        reason.hint = "take its name out of `disable`";
    } else if (!runs_in(rule, explainer->explanation->stage)) {
        reason.kind = "stage";
        reason.message = SAY(explainer, "it matches, but does not run in %s", stage);
        reason.hint = SAY(explainer, "add %s to the rule's `in`", stage);
    } else if (rule->for_inference && !explainer->plan->options->for_inference) {
        reason.kind = "inference";
        reason.message = "it matches, but the graph is not known to be for inference";
        reason.hint = "run the model under no_grad, or say --inference or inference=True";
    } else if (!changes) {
        reason.kind = "unchanged";
        reason.message = "the replacement is the value that it would replace";
        reason.hint = "there is nothing to rewrite here";
    } else if (comes_too_late(explainer)) {
        reason.kind = "phase";
        reason.message = SAY(explainer, "it matches only after its phase, %lld, has ended",
                             (long long)rule->phase);
        reason.hint = "give it the phase of the rule that makes the match";
    } else {
        reason.kind = "once";
        reason.message = "the rule is `once`, and this match comes of its own rewrite";
        reason.hint = "take `once` away, if the rule would still settle";
    }
    return reason;
}

Reason reason_of_budget(Explainer *explainer, const Rule *rule, NodeId anchor) {
    return (Reason){.kind = refusal_names[REFUSAL_BUDGET],
                    .message = "matching here takes more steps than the limit",
                    .hint = "give the pattern fewer ways to match, or split the rule",
                    .syntax = rule->syntax,
                    .node = locate(explainer, anchor)};
}

static const char *taking_hint(Explainer *explainer, const Rule *rule, NodeId anchor,
                               NodeId taken) {
    NodeHistory history = *node_history(explainer, taken);
    const char *other = history.rewriter->name;
    if (history.rewriter->phase < rule->phase)
        return SAY(explainer, "%s runs in an earlier `phase`", other);
    if (history.rewritten_at == anchor)
        return SAY(explainer, "give %s a higher `priority` than %s", rule->name, other);
    return SAY(
        explainer,
        "%s starts at another node, so priorities do not decide: give it a guard, or a later "
        "`phase`",
        other);
}

Reason reason_of_taking(Explainer *explainer, const Rule *rule, NodeId anchor, NodeId taken,
                        bool matched) {
    const char *other = node_history(explainer, taken)->rewriter->name;
    const char *name = word_value(explainer, value_node(taken));
    Reason reason = {.kind = "taken", .syntax = rule->syntax, .node = locate(explainer, anchor)};
    if (taken != anchor)
        reason.blame = locate(explainer, taken);
    reason.hint = taking_hint(explainer, rule, anchor, taken);
    if (matched) {
        reason.message =
            SAY(explainer, "it matched, but the rule %s rewrote %s first", other, name);
    } else {
        reason.message = SAY(explainer, "the rule %s then rewrote %s", other, name);
        reason.hint = SAY(explainer, "if the two rules still compete: %s", reason.hint);
    }
    return reason;
}

static Reason reason_of_difference(Explainer *explainer, const Obstacles *obstacles,
                                   const Difference *difference) {
    if (difference->kind == DIFFERENCE_GUARD)
        return word_guard(explainer, obstacles, difference->guard, difference->frame);
    return word_difference(explainer, difference);
}

// What PyTorch did is told first, since other differences often follow from it. That another rule
// took a node matters only once the rest is mended.
typedef enum Turn { TURN_CAUSED, TURN_PLAIN, TURN_TAKEN, TURN_NEVER } Turn;

static Turn turn_of(const Explainer *explainer, const Difference *difference) {
    // The engine gives a written view a node only where the rest of a pattern matches.
    if (difference->kind == DIFFERENCE_WRITTEN && explainer->explanation->stage != STAGE_PRE_GRAD)
        for (const Difference *at = explainer->near.differences; at; at = at->earlier)
            if (at->kind != DIFFERENCE_WRITTEN)
                return TURN_NEVER;
    if (difference->cause == CAUSE_TAKEN)
        return TURN_TAKEN;
    return difference->cause ? TURN_CAUSED : TURN_PLAIN;
}

// In the order of the pattern.
static void add_differences(Explainer *explainer, Finding *finding, const Obstacles *obstacles,
                            const Difference *difference, Turn turn) {
    if (!difference)
        return;
    add_differences(explainer, finding, obstacles, difference->earlier, turn);
    if (turn_of(explainer, difference) == turn)
        VEC_PUSH(explainer->explanation->pool, finding->reasons,
                 reason_of_difference(explainer, obstacles, difference));
}

void add_reasons(Explainer *explainer, Finding *finding, const Obstacles *obstacles) {
    Pool *pool = explainer->explanation->pool;
    const Verdict *verdict = &obstacles->verdict;
    add_differences(explainer, finding, obstacles, obstacles->differences, TURN_CAUSED);
    add_differences(explainer, finding, obstacles, obstacles->differences, TURN_PLAIN);
    if (verdict->refusal == REFUSAL_GUARD)
        VEC_PUSH(pool, finding->reasons,
                 word_guard(explainer, obstacles, verdict->expr, obstacles->frame));
    else if (verdict->refusal)
        VEC_PUSH(pool, finding->reasons, word_refusal(explainer, obstacles));
    else if (!obstacles->differences)
        VEC_PUSH(pool, finding->reasons, reason_of_no_rewrite(explainer, obstacles->changes));
    add_differences(explainer, finding, obstacles, obstacles->differences, TURN_TAKEN);
}
