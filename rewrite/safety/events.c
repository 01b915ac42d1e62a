#include "rewrite/safety/events.h"

#include "rewrite/safety/assumptions.h"

// A timeline while its walk goes on.
typedef struct Recorder {
    Plan *plan;
    AliasWalk walk;
    const Pair *pair; // the users of its root are left out; or NULL
    bool ignores_plan;
    NodeId except;
    Timeline timeline;
} Recorder;

bool makes_protected_view(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    if (!facts->aliases.count || (facts->certain_tags & (TAG_RETURNS_ARGUMENT | TAG_DETACHES)))
        return false;
    return call_has_several_results(analysis_call_info(plan->analysis, node)) ||
           plan_modes(plan, node).grad_off != TRUTH_NO;
}

static void record(Recorder *recorder, Event event, NodeId node) {
    const Graph *graph = recorder->plan->graph;
    Timeline *timeline = &recorder->timeline;
    if (!timeline->first[event] || graph_before(graph, node, timeline->first[event]))
        timeline->first[event] = node;
    if (!timeline->last[event] || graph_before(graph, timeline->last[event], node))
        timeline->last[event] = node;
}

// For an event after which the caller or the backward pass has the storage.
static void record_and_read_last(Recorder *recorder, Event event, NodeId node) {
    record(recorder, event, node);
    record(recorder, EVENT_READ, graph_last(recorder->plan->graph));
}

// A save matters only to a storage that something may write.
static void record_save(Recorder *recorder, NodeId op) {
    if (recorder->walk.kind == ALIAS_STORAGE && recorder->plan->memory->tracks_storage &&
        !recorder->timeline.first[EVENT_SAVE] && is_recorded(recorder->plan, op))
        record_and_read_last(recorder, EVENT_SAVE, op);
}

static void record_write(Recorder *recorder, NodeId write) {
    Plan *plan = recorder->plan;
    bool reshapes = memory_reshapes(plan->memory, write);
    if (recorder->walk.kind == ALIAS_IDENTITY && !reshapes)
        return;
    record(recorder, EVENT_WRITE, write);
    if (!recorder->timeline.first[EVENT_RECORDED_WRITE] && is_recorded(plan, write))
        record(recorder, EVENT_RECORDED_WRITE, write);
    // x.requires_grad_() makes a leaf.
    if (reshapes)
        record(recorder, EVENT_PROTECT, write);
}

static void record_use(Recorder *recorder, UseId use) {
    Plan *plan = recorder->plan;
    NodeId user = graph_user(plan->graph, use);
    uint32_t index = graph_use_index(plan->graph, use);
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    const Facts *facts =
        recorder->walk.typing == BY_TYPES ? analysis_facts(plan->analysis, user) : &info->facts;
    if (info->kind == CALL_OUTPUT || (facts->tags & TAG_FORBIDS_ALIASES)) {
        recorder->timeline.escapes++;
        record_and_read_last(recorder, EVENT_ESCAPE, user);
    }
    if (facts->tags & TAG_OPAQUE)
        record_and_read_last(recorder, EVENT_OUTSIDE, user);
    if (inputs_have(facts->writes, index))
        record_write(recorder, user);
    if (info->wrapper && inputs_have(facts->copies, index))
        record(recorder, EVENT_WRAPPED_WRITE, user);
    if (facts->certain_tags & TAG_READS_STORAGE)
        record(recorder, EVENT_STORAGE_READ, user);
    if (facts->tags & TAG_READS_OFFSET)
        record(recorder, EVENT_OFFSET_READ, user);
    // A type is a part of a tensor, but not of its storage.
    if ((facts->tags & TAG_READS_TYPE_ONLY) && recorder->walk.kind != ALIAS_IDENTITY)
        return;
    record(recorder, EVENT_READ, user);
    if (info->kind != CALL_OUTPUT && memory_backward(plan->memory, user))
        record(recorder, EVENT_BACKWARD_READ, user);
    if (inputs_have(facts->saves, index))
        record_save(recorder, user);
}

// The events of the node that makes an alias.
static void record_making(Recorder *recorder, NodeId node) {
    Plan *plan = recorder->plan;
    if (form_is_source(graph_call(plan->graph, node)->form) ||
        (analysis_facts(plan->analysis, node)->tags & TAG_OPAQUE))
        record_and_read_last(recorder, EVENT_OUTSIDE, node);
    if (plan_erases(plan, node))
        return;
    NodeId op = plan_op_of(plan, node);
    if (analysis_facts(plan->analysis, op)->saves_result)
        record_save(recorder, op);
    if (recorder->walk.kind == ALIAS_STORAGE && makes_protected_view(plan, node))
        record(recorder, EVENT_PROTECT, node);
}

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
        if (can_end_early(recorder))
            return;
        if (!recorder->ignores_plan && plan_erases(plan, user))
            continue;
        if (is_root && plan_rewires(plan, user))
            continue;
        record_use(recorder, use);
        if (user != recorder->except)
            alias_walk_follow(&recorder->walk, use);
    }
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
        if (walk->goes_up)
            record_making(recorder, alias);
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

bool is_held_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind) {
    Timeline others = timeline_apart_from(plan, pair, other, kind);
    return timeline_is_held(&others);
}

bool is_written_input(Plan *plan, NodeId node) {
    if (!form_is_source(graph_call(plan->graph, node)->form))
        return false;
    return memory_find_write(plan->memory, node, 0, WRITES_ALL) &&
           timeline_below(plan, node, ALIAS_STORAGE).first[EVENT_WRITE];
}
