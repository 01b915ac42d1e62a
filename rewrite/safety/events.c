#include "rewrite/safety/events.h"

#include "rewrite/safety/assumptions.h"

bool makes_protected_view(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    if (!facts->aliases.count || (facts->certain_tags & (TAG_RETURNS_ARGUMENT | TAG_DETACHES)))
        return false;
    return call_has_several_results(analysis_call_info(plan->analysis, node)) ||
           plan_modes(plan, node).grad_off != TRUTH_NO;
}

static void record(const Plan *plan, Timeline *timeline, Event event, NodeId node) {
    const Graph *graph = plan->graph;
    if (!timeline->first[event] || graph_before(graph, node, timeline->first[event]))
        timeline->first[event] = node;
    if (!timeline->last[event] || graph_before(graph, timeline->last[event], node))
        timeline->last[event] = node;
}

// For an event after which the caller or the backward pass has the storage.
static void record_and_read_last(const Plan *plan, Timeline *timeline, Event event, NodeId node) {
    record(plan, timeline, event, node);
    record(plan, timeline, EVENT_READ, graph_last(plan->graph));
}

// A save matters only to a storage that something may write.
static void record_save(Plan *plan, const AliasWalk *walk, Timeline *timeline, NodeId op) {
    if (walk->kind == ALIAS_STORAGE && plan->memory->tracks_storage &&
        !timeline->first[EVENT_SAVE] && is_recorded(plan, op))
        record_and_read_last(plan, timeline, EVENT_SAVE, op);
}

static void record_write(Plan *plan, const AliasWalk *walk, Timeline *timeline, NodeId write) {
    bool reshapes = memory_reshapes(plan->memory, write);
    if (walk->kind == ALIAS_IDENTITY && !reshapes)
        return;
    record(plan, timeline, EVENT_WRITE, write);
    if (!timeline->first[EVENT_RECORDED_WRITE] && is_recorded(plan, write))
        record(plan, timeline, EVENT_RECORDED_WRITE, write);
    // x.requires_grad_() makes a leaf.
    if (reshapes)
        record(plan, timeline, EVENT_PROTECT, write);
}

void record_use(Plan *plan, const AliasWalk *walk, Timeline *timeline, UseId use) {
    NodeId user = graph_user(plan->graph, use);
    uint32_t index = graph_use_index(plan->graph, use);
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    const Facts *facts =
        walk->typing == BY_TYPES ? analysis_facts(plan->analysis, user) : &info->facts;
    if (info->kind == CALL_OUTPUT || (facts->tags & TAG_FORBIDS_ALIASES)) {
        timeline->escapes++;
        record_and_read_last(plan, timeline, EVENT_ESCAPE, user);
    }
    if (facts->tags & TAG_OPAQUE)
        record_and_read_last(plan, timeline, EVENT_OUTSIDE, user);
    if (inputs_have(facts->writes, index))
        record_write(plan, walk, timeline, user);
    if (info->wrapper && inputs_have(facts->copies, index))
        record(plan, timeline, EVENT_WRAPPED_WRITE, user);
    if (facts->certain_tags & TAG_READS_STORAGE)
        record(plan, timeline, EVENT_STORAGE_READ, user);
    if (facts->tags & TAG_READS_OFFSET)
        record(plan, timeline, EVENT_OFFSET_READ, user);
    // A type is a part of a tensor, but not of its storage.
    if ((facts->tags & TAG_READS_TYPE_ONLY) && walk->kind != ALIAS_IDENTITY)
        return;
    record(plan, timeline, EVENT_READ, user);
    if (info->kind != CALL_OUTPUT && memory_backward(plan->memory, user))
        record(plan, timeline, EVENT_BACKWARD_READ, user);
    if (inputs_have(facts->saves, index))
        record_save(plan, walk, timeline, user);
}

void record_making(Plan *plan, const AliasWalk *walk, Timeline *timeline, NodeId node) {
    if (form_is_source(graph_call(plan->graph, node)->form) ||
        (analysis_facts(plan->analysis, node)->tags & TAG_OPAQUE))
        record_and_read_last(plan, timeline, EVENT_OUTSIDE, node);
    if (plan_erases(plan, node))
        return;
    NodeId op = plan_op_of(plan, node);
    if (analysis_facts(plan->analysis, op)->saves_result)
        record_save(plan, walk, timeline, op);
    if (walk->kind == ALIAS_STORAGE && makes_protected_view(plan, node))
        record(plan, timeline, EVENT_PROTECT, node);
}

void record_all(const Plan *plan, Timeline *timeline, const Timeline *more) {
    for (Event event = 0; event < EVENT_COUNT; event++) {
        if (!more->first[event])
            continue;
        record(plan, timeline, event, more->first[event]);
        record(plan, timeline, event, more->last[event]);
    }
    timeline->escapes += more->escapes;
}
