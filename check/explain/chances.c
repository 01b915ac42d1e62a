// Matches that would have fired on the graph as it came, and that another rule took first.
#include "check/explain/scan.h"

static bool keep_chance(Scan *scan, uint32_t ordinal) {
    (void)ordinal;
    Survey *survey = scan->survey;
    Pool *pool = survey->plan->analysis->pool;
    if (plan_consider(survey->plan).refusal || !survey->plan->pairs.count)
        return true;
    Chance chance = {scan->account, scan->nearest->anchor, count_matched(survey),
                     matched_nodes(survey, pool)};
    VEC_PUSH(pool, survey->chances, chance);
    return false;
}

void survey_chances(Survey *survey, Account *account) {
    Analysis *analysis = survey->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    const Anchorage *anchors = find_anchors(analysis, account->rule);
    uint64_t steps = 0;
    FOR_EACH_NODE (analysis->graph, node) {
        if (anchors[analysis->nodes.items[node].info] == ANCHORAGE_SAME && steps < ROUND_BUDGET &&
            is_labelled(survey, account->rule, node))
            steps +=
                run_scan((Scan){survey, account, &(Nearest){.anchor = node}, .visit = keep_chance});
    }
    pool_release(analysis->scratch, mark);
}

// The latest node of the match that another rule rewrote, or 0 if the rule itself rewrote one.
static NodeId taken_node(Survey *survey, const Chance *chance) {
    NodeId taken = 0;
    for (uint32_t i = 0; i < chance->nodes.count; i++) {
        const Rule *taker = survey_history(survey, chance->nodes.items[i])->taker;
        if (taker == chance->account->rule)
            return 0;
        taken = taker && !taken ? chance->nodes.items[i] : taken;
    }
    return taken;
}

void survey_lost_chances(Survey *survey) {
    for (uint32_t i = 0; i < survey->chances.count; i++) {
        const Chance *chance = &survey->chances.items[i];
        NodeId taken = taken_node(survey, chance);
        if (!taken)
            continue;
        uint64_t key = mix_pointer(0, survey_history(survey, taken)->taker);
        Finding *finding = find_miss(chance->account, key);
        if (!finding) {
            Finding like = {key, 2 * REFUSED_POINTS, chance->matched, .exact = true};
            finding = add_miss(survey, chance->account, &like);
            VEC_PUSH(survey->explanation->pool, finding->reasons,
                     reason_of_taking(survey, chance->account->rule, chance->anchor, taken));
        }
        add_place(survey, finding, chance->anchor);
    }
}
