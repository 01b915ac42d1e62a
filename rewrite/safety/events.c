#include "rewrite/safety/events.h"

#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/memos.h"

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
        if (can_end_early(recorder) || recorder->walk.ran_out)
            return;
        if (!recorder->ignores_plan && plan_erases(plan, user))
            continue;
        if (is_root && plan_rewires(plan, user))
            continue;
        recorder->uses++;
        record_use(recorder, use);
        if (user != recorder->except)
            alias_walk_follow(&recorder->walk, use);
    }
}

// The timeline below a node, as a memo has it.
typedef struct Summary {
    Timeline timeline;
    bool is_whole;  // not unless the aliases form a tree, since one might be counted twice
    bool has_saves; // they are left out until the graph has a write
} Summary;

static Question timeline_question(const AliasWalk *walk) {
    return (Question){TOPIC_TIMELINE, walk->kind, walk->typing};
}

static const Summary *find_summary(Plan *plan, const AliasWalk *walk, NodeId node) {
    const Summary *summary = memo_find(plan, node, timeline_question(walk));
    return summary && summary->has_saves == plan->memory->tracks_storage ? summary : NULL;
}

static void record_all(Recorder *recorder, const Timeline *timeline) {
    for (Event event = 0; event < EVENT_COUNT; event++) {
        if (!timeline->first[event])
            continue;
        record(recorder, event, timeline->first[event]);
        record(recorder, event, timeline->last[event]);
    }
    recorder->timeline.escapes += timeline->escapes;
}

// The node's own aliases have their summaries.
static void summarize(Plan *plan, const AliasWalk *walk, NodeId node) {
    Recorder recorder = {.plan = plan, .walk = {.kind = walk->kind, .typing = walk->typing}};
    Summary summary = {.is_whole = true, .has_saves = plan->memory->tracks_storage};
    FOR_EACH_USE (plan->graph, node, use) {
        record_use(&recorder, use);
        AliasLink link = alias_walk_link(walk, use);
        if (link != LINK_ONLY_SOURCE) {
            summary.is_whole &= link == LINK_NONE;
            continue;
        }
        const Summary *below = find_summary(plan, walk, graph_user(plan->graph, use));
        record_all(&recorder, &below->timeline);
        summary.is_whole &= below->is_whole;
    }
    summary.timeline = recorder.timeline;
    memo_keep(plan, node, timeline_question(walk), &summary, sizeof summary);
}

// Of the graph as it is, for a walk of that kind and typing.
static const Summary *summary_below(Plan *plan, const AliasWalk *walk, NodeId top) {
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
        record_all(recorder, &summary->timeline);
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

// Whether the use passes the value on: to an alias, to the caller or to an unknown call.
static bool passes_on(Plan *plan, UseId use, AliasKind kind) {
    Recorder recorder = {.plan = plan,
                         .walk = {.analysis = plan->analysis, .kind = kind, .typing = BY_TYPES}};
    record_use(&recorder, use);
    return timeline_is_held(&recorder.timeline) ||
           alias_walk_link(&recorder.walk, use) != LINK_NONE;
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
