#include "rewrite/safety/summaries.h"

#include "rewrite/safety/memos.h"

static Question timeline_question(const AliasWalk *walk) {
    return (Question){TOPIC_TIMELINE, walk->kind, walk->typing};
}

static const Summary *find_summary(Plan *plan, const AliasWalk *walk, NodeId node) {
    const Summary *summary = memo_find(plan, node, timeline_question(walk));
    return summary && summary->has_saves == plan->memory->tracks_storage ? summary : NULL;
}

// The node's own aliases have their summaries.
static void summarize(Plan *plan, const AliasWalk *walk, NodeId node) {
    Summary summary = {.is_whole = true, .has_saves = plan->memory->tracks_storage};
    FOR_EACH_USE (plan->graph, node, use) {
        record_use(plan, walk, &summary.timeline, use);
        AliasLink link = alias_walk_link(walk, use);
        if (link != LINK_ONLY_SOURCE) {
            summary.is_whole &= link == LINK_NONE;
            continue;
        }
        const Summary *below = find_summary(plan, walk, graph_user(plan->graph, use));
        record_all(plan, &summary.timeline, &below->timeline);
        summary.is_whole &= below->is_whole;
    }
    memo_keep(plan, node, timeline_question(walk), &summary, sizeof summary);
}

const Summary *summary_below(Plan *plan, const AliasWalk *walk, NodeId top) {
    Pool *scratch = plan->analysis->scratch;
    IdVec aliases = {0}; // those that lack one, each after its source
    if (!find_summary(plan, walk, top))
        VEC_PUSH(scratch, aliases, top);
    for (uint32_t i = 0; i < aliases.count; i++)
        FOR_EACH_USE (plan->graph, aliases.items[i], use) {
            NodeId user = graph_user(plan->graph, use);
            if (alias_walk_link(walk, use) == LINK_ONLY_SOURCE && !find_summary(plan, walk, user))
                VEC_PUSH(scratch, aliases, user);
        }
    for (uint32_t i = aliases.count; i-- > 0;)
        summarize(plan, walk, aliases.items[i]);
    return find_summary(plan, walk, top);
}

// Whether the use passes the value on: to an alias, to the caller or to an unknown call.
static bool passes_on(Plan *plan, UseId use, AliasKind kind) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = kind, .typing = BY_TYPES};
    Timeline timeline = {0};
    record_use(plan, &walk, &timeline, use);
    return timeline_is_held(&timeline) || alias_walk_link(&walk, use) != LINK_NONE;
}

// Whether the node allocates its storage, and is the only one to get it.
static bool is_own_base(Plan *plan, NodeId node, AliasKind kind) {
    Analysis *analysis = plan->analysis;
    if (form_is_source(graph_call(plan->graph, node)->form) || analysis_is_result(analysis, node))
        return false;
    if (analysis_facts(analysis, node)->tags & TAG_OPAQUE)
        return false;
    return !alias_derive(analysis, node, kind, BY_TYPES).sources.count;
}

static void descend_sole_way(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *answer) {
    bool *is_sole = answer;
    if (!source) {
        *is_sole = is_own_base(plan, node, kind);
        return;
    }
    FOR_EACH_USE (plan->graph, source, use) {
        if (!*is_sole)
            return;
        *is_sole = graph_user(plan->graph, use) == node || !passes_on(plan, use, kind);
    }
    *is_sole &= !(analysis_facts(plan->analysis, node)->tags & (TAG_OPAQUE | TAG_FORBIDS_ALIASES));
}

bool is_sole_way(Plan *plan, const Pair *pair, AliasKind kind) {
    if (plan->pairs.count > 1 || plan->retypes.count)
        return false;
    NodeId value = pair->new;
    while (value && !graph_has(plan->graph, value, NODE_LIVE))
        value = climb_to_source(plan, value, kind);
    if (!value)
        return false;
    FOR_EACH_USE (plan->graph, value, use)
        if (!plan_erases(plan, graph_user(plan->graph, use)) && passes_on(plan, use, kind))
            return false;
    Climb climb = {
        {TOPIC_SOLE_WAY, kind, BY_TYPES}, climb_to_source, descend_sole_way, sizeof(bool)};
    return *(const bool *)memo_climb(plan, value, &climb);
}
