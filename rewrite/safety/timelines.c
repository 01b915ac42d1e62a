#include "rewrite/safety/timelines.h"

#include "rewrite/plan/wide.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/summaries.h"

// A timeline while its walk goes on.
typedef struct Recorder {
    Plan *plan;
    AliasWalk walk;
    const Pair *pair; // the users of its root are left out; or NULL
    bool ignores_plan;
    NodeId except;
    uint32_t uses;       // that it has looked at
    NodeId last_matched; // once wanted
    Timeline timeline;
} Recorder;

// The users of another root have the node if that root did, or will.
static void add_other_roots(Recorder *recorder, NodeId node) {
    const Plan *plan = recorder->plan;
    AliasKind kind = recorder->walk.kind == ALIAS_IDENTITY ? ALIAS_IDENTITY : ALIAS_STORAGE;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *other = &plan->pairs.items[i];
        const Origins *origins = &other->origins[kind];
        if (other != recorder->pair && (origins->old.node == node || origins->new.node == node))
            alias_walk_add(&recorder->walk, other->old);
    }
}

static bool can_end_early(const Recorder *recorder) {
    return recorder->pair && timeline_is_held(&recorder->timeline);
}

static void record_uses(Recorder *recorder, NodeId node) {
    Plan *plan = recorder->plan;
    bool is_root = recorder->pair && analysis_same_node(plan->analysis, node, recorder->pair->old);
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (can_end_early(recorder) || recorder->walk.ran_out)
            return;
        if (!recorder->ignores_plan && plan_erases(plan, user))
            continue;
        if (is_root && plan_rewires(plan, user))
            continue;
        recorder->walk.ran_out |= !plan_affords_step(plan, ++recorder->uses);
        record_use(plan, &recorder->walk, &recorder->timeline, use);
        if (user != recorder->except)
            alias_walk_follow(&recorder->walk, use);
    }
}

// Whether the plan changes nothing below the node.
static bool follows_match(Recorder *recorder, NodeId node) {
    const Plan *plan = recorder->plan;
    if (!recorder->last_matched)
        for (uint32_t i = 0; i < plan->matched.count; i++)
            if (graph_has(plan->graph, plan->matched.items[i], NODE_LIVE) &&
                graph_before(plan->graph, recorder->last_matched, plan->matched.items[i]))
                recorder->last_matched = plan->matched.items[i];
    return graph_has(plan->graph, node, NODE_LIVE) &&
           graph_before(plan->graph, recorder->last_matched, node);
}

// Records all that lies below the alias at once, if a long walk down may.
static bool record_from_memo(Recorder *recorder, NodeId alias) {
    const AliasWalk *walk = &recorder->walk;
    if (recorder->uses < LONG_SEARCH || walk->goes_up || !follows_match(recorder, alias))
        return false;
    const Summary *summary = summary_below(recorder->plan, walk, alias);
    if (summary->is_whole)
        record_all(recorder->plan, &recorder->timeline, &summary->timeline);
    return summary->is_whole;
}

static Timeline worst_timeline(Plan *plan, NodeId start) {
    Timeline worst = {.escapes = 2};
    for (Event event = 0; event < EVENT_COUNT; event++) {
        worst.first[event] = graph_node(plan->graph, 0)->next;
        worst.last[event] = graph_last(plan->graph);
    }
    plan->lost_at = start;
    return worst;
}

static Timeline record_from(Recorder *recorder, NodeId start, AliasKind kind) {
    Plan *plan = recorder->plan;
    AliasWalk *walk = &recorder->walk;
    walk->analysis = plan->analysis;
    walk->kind = kind;
    // With new strides, facts that depend on types may no longer hold.
    walk->typing = plan->retypes.count ? FOR_ANY_TYPES : BY_TYPES;
    alias_walk_add(walk, start);
    for (NodeId alias = alias_walk_next(walk); alias; alias = alias_walk_next(walk)) {
        if (record_from_memo(recorder, alias))
            continue;
        if (walk->goes_up)
            record_making(plan, walk, &recorder->timeline, alias);
        record_uses(recorder, alias);
        if (can_end_early(recorder))
            return recorder->timeline;
        if (recorder->pair)
            add_other_roots(recorder, alias);
    }
    return walk->ran_out ? worst_timeline(plan, start) : recorder->timeline;
}

Timeline timeline_below(Plan *plan, NodeId node, AliasKind kind) {
    return record_from(&(Recorder){.plan = plan}, node, kind);
}

Timeline timeline_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind) {
    return record_from(&(Recorder){.plan = plan, .walk.goes_up = true, .pair = pair}, other, kind);
}

Timeline timeline_whole(Plan *plan, NodeId node, AliasKind kind, NodeId except) {
    Recorder recorder = {
        .plan = plan, .walk.goes_up = true, .ignores_plan = true, .except = except};
    return record_from(&recorder, node, kind);
}

UseWalk use_walk_from(Plan *plan, NodeId value, AliasKind kind) {
    UseWalk walk = {.values = {.analysis = plan->analysis, .kind = kind}};
    alias_walk_add(&walk.values, value);
    return walk;
}

bool use_walk_next(Plan *plan, UseWalk *walk) {
    const Graph *graph = plan->graph;
    do {
        walk->use = walk->use ? graph->uses.items[walk->use].next : 0;
        while (!walk->use) {
            NodeId value = alias_walk_next(&walk->values);
            if (!value)
                return false;
            walk->use = graph_node(graph, value)->users;
        }
        walk->user = graph_user(graph, walk->use);
    } while (plan_erases(plan, walk->user));
    walk->index = graph_use_index(graph, walk->use);
    return true;
}

bool is_held_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind) {
    Timeline others = timeline_apart_from(plan, pair, other, kind);
    return timeline_is_held(&others);
}

typedef enum InputWrites { INPUT_NOT_ASKED, INPUT_UNWRITTEN, INPUT_MAY_BE_WRITTEN } InputWrites;

// The caller would see a first write to an input, so no rewrite makes one, and the answer holds for
// the run. A weight of an unrolled loop has thousands of users.
static bool is_never_written(Plan *plan, NodeId input) {
    VEC_EXTEND(plan->analysis->pool, plan->input_writes, input + 1);
    if (plan->input_writes.items[input] == INPUT_NOT_ASKED) {
        AliasWalk walk = {
            .analysis = plan->analysis, .kind = ALIAS_STORAGE, .typing = FOR_ANY_TYPES};
        const Summary *summary = summary_below(plan, &walk, input);
        bool is_unwritten = summary->is_whole && !summary->timeline.first[EVENT_WRITE];
        plan->input_writes.items[input] = is_unwritten ? INPUT_UNWRITTEN : INPUT_MAY_BE_WRITTEN;
    }
    return plan->input_writes.items[input] == INPUT_UNWRITTEN;
}

bool is_written_input(Plan *plan, NodeId node) {
    if (!form_is_source(graph_call(plan->graph, node)->form))
        return false;
    if (!memory_find_write(plan->memory, node, 0, WRITES_ALL) || is_never_written(plan, node))
        return false;
    return timeline_below(plan, node, ALIAS_STORAGE).first[EVENT_WRITE];
}

NodeId written_input_under(Plan *plan, NodeId node) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_STORAGE, .goes_up = true};
    alias_walk_add(&walk, node);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        if (is_written_input(plan, alias))
            return alias;
    return walk.ran_out ? node : 0;
}
