// How near a match is to firing. It earns points for each op, and loses some for each difference
// and each guard that is false. Matches that fail alike get the same key.
#include "check/common/attempt.h"
#include "check/explain/guard_values.h"
#include "check/explain/survey.h"

enum {
    OP_POINTS = 4,
    GUARD_COST = 5,
    UNBOUND_COST = 2, // there is no telling whether the guards would hold
    KIN_COST = 2,     // the op is right, but for its overload or its writing in place
};

static const int difference_costs[] = {
    [DIFFERENCE_VALUE] = 6,   [DIFFERENCE_GUARD] = 5, [DIFFERENCE_OP] = 6,  [DIFFERENCE_EXTRA] = 6,
    [DIFFERENCE_MISSING] = 7, [DIFFERENCE_PART] = 6,  [DIFFERENCE_ROOT] = 5};

uint32_t count_matched(Survey *survey) {
    const Search *search = survey->plan->search;
    uint32_t count = 0;
    survey->stamp++;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        NodeId node = search->matched.items[i].node;
        if (analysis_is_result(search->analysis, node))
            continue;
        count += survey_history(survey, node)->stamp != survey->stamp;
        survey_history(survey, node)->stamp = survey->stamp;
    }
    return count;
}

// An extern is asked only what a run could ask it.
Host without_externs(const Host *host) {
    Host muted = *host;
    muted.call_extern = extern_unknown;
    return muted;
}

static uint32_t count_in(Obstacles *obstacles, const ExprVec *guards) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < guards->count; i++) {
        count += count_falsehoods(&obstacles->evaluator, guards->items[i], obstacles->frame);
        if (count && !obstacles->verdict.refusal)
            obstacles->verdict = (Verdict){.refusal = REFUSAL_GUARD, .expr = guards->items[i]};
    }
    return count;
}

// The first guard that is false becomes the verdict, if there is none.
static uint32_t count_false_guards(Survey *survey, Obstacles *obstacles) {
    const Search *search = survey->plan->search;
    const Host *host = search->analysis->host;
    Host muted = without_externs(host);
    search->analysis->host = &muted;
    uint32_t count = 0;
    for (const Pending *at = search->pending; at; at = at->earlier)
        count += count_in(obstacles, at->guards);
    count += count_in(obstacles, &search->rule->guards);
    search->analysis->host = host;
    return count;
}

Obstacles find_obstacles(Survey *survey) {
    Obstacles obstacles = {.differences = survey->near.differences};
    obstacles.frame = search_frame(survey->plan->search, &obstacles.evaluator);
    if (!obstacles.differences) {
        obstacles.verdict = plan_consider(survey->plan);
        obstacles.changes = survey->plan->pairs.count != 0;
    }
    bool counts = obstacles.differences ? !obstacles.differences->unbinds
                                        : obstacles.verdict.refusal == REFUSAL_GUARD;
    obstacles.false_guards = counts ? count_false_guards(survey, &obstacles) : 0;
    return obstacles;
}

uint64_t mix_pointer(uint64_t hash, const void *pointer) {
    return hash_mix(hash + 1, (uintptr_t)pointer);
}

// Nodes count as the same if their ops are, and only where the op is the point.
static uint64_t mix_difference(uint64_t hash, const Analysis *analysis, const Difference *at) {
    hash = mix_pointer(hash + at->kind, at->pattern ? (const void *)at->pattern : at->guard);
    if (at->found.kind != VALUE_NODE)
        return at->wanted.kind == VALUE_NODE || value_has_items(at->found)
                   ? hash
                   : value_hash(hash, at->found);
    const Op *op = at->kind == DIFFERENCE_VALUE ? NULL : op_at(analysis, at->found);
    return op ? hash_mix(hash, op->id) : hash;
}

Finding score_pattern(Survey *survey) {
    const Analysis *analysis = survey->plan->analysis;
    const Difference *differences = survey->near.differences;
    Finding finding = {.matched = count_matched(survey), .exact = !differences};
    finding.score = OP_POINTS * (int)finding.matched;
    uint32_t reshaping = 0;
    for (const Difference *at = differences; at; at = at->earlier) {
        bool is_akin = difference_kinship(analysis, at) != KINSHIP_NONE;
        bool swaps_kinds = at->kind == DIFFERENCE_VALUE && at->wanted.kind != VALUE_UNSET &&
                           (at->wanted.kind == VALUE_NODE) != (at->found.kind == VALUE_NODE);
        finding.matched += is_akin;
        finding.score -= is_akin ? KIN_COST : difference_costs[at->kind] + swaps_kinds;
        finding.key = mix_difference(finding.key, analysis, at);
        reshaping += swaps_kinds || (at->kind >= DIFFERENCE_OP && !is_akin);
    }
    finding.score -= differences && differences->unbinds ? UNBOUND_COST : 0;
    finding.weak = reshaping >= finding.matched;
    finding.matched = reshaping > finding.matched ? 0 : finding.matched;
    return finding;
}

void score_obstacles(Finding *finding, Obstacles *obstacles) {
    Verdict verdict = obstacles->verdict;
    if (verdict.refusal == REFUSAL_GUARD) {
        finding->score -=
            GUARD_COST + (obstacles->false_guards > 1) + (obstacles->false_guards > 2);
        verdict.expr = find_culprit(&obstacles->evaluator, verdict.expr, obstacles->frame).expr;
    } else if (finding->exact) {
        finding->score += REFUSED_POINTS + (int)(verdict.refusal ? verdict.refusal : REFUSAL_COUNT);
    }
    finding->key =
        mix_pointer(mix_pointer(finding->key + verdict.refusal, verdict.why), verdict.expr);
}
