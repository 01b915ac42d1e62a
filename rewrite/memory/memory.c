// Keeps the chains of effects and modes, and the direction of a joint graph's nodes.
#include "rewrite/memory/storage.h"

Modes regions_modes(Regions *regions, NodeId node) {
    LinkId link = chain_at(&regions->modes, node);
    return link ? regions->modes_after.items[link] : regions->first_modes;
}

static Truth switched(Truth before, const Facts *facts, uint32_t on, uint32_t off) {
    if (facts->certain_tags & (on | off))
        return truth_of(facts->certain_tags & on);
    return facts->tags & (on | off) ? TRUTH_MAYBE : before;
}

// A switch of autocast is for the device that its first argument names. Once a graph has named two,
// turning one off may leave the other on.
static Truth switched_autocast(Regions *regions, Truth before, NodeId node, const Facts *facts) {
    if (!(facts->tags & (TAG_AUTOCAST_ON | TAG_AUTOCAST_OFF)))
        return before;
    const Reading *reading = subject_meaning(regions->subject, node)->readings;
    Value device = reading->op->signature.count ? reading->operands[0] : (Value){0};
    if (device.kind == VALUE_STRING && regions->autocast_device.kind == VALUE_UNSET)
        regions->autocast_device = device;
    regions->autocasts_several |=
        device.kind == VALUE_STRING && !value_identical(device, regions->autocast_device);
    Truth after = switched(before, facts, TAG_AUTOCAST_ON, TAG_AUTOCAST_OFF);
    return after == TRUTH_NO && before != TRUTH_NO && regions->autocasts_several ? TRUTH_MAYBE
                                                                                 : after;
}

static void add_mode(Regions *regions, NodeId node, const Facts *facts) {
    const Graph *graph = regions->subject->graph;
    Modes modes = regions_modes(regions, graph_node(graph, node)->previous);
    if ((facts->tags & TAG_RESTORES) && graph_input_count(graph, node)) {
        NodeId entry = graph_input(graph, node, 0);
        uint32_t changed = subject_meaning(regions->subject, entry)->facts.tags;
        Modes outer = regions_modes(regions, graph_node(graph, entry)->previous);
        modes.grad_off = changed & (TAG_GRAD_ON | TAG_GRAD_OFF) ? outer.grad_off : modes.grad_off;
        modes.autocast =
            changed & (TAG_AUTOCAST_ON | TAG_AUTOCAST_OFF) ? outer.autocast : modes.autocast;
    }
    modes.grad_off = switched(modes.grad_off, facts, TAG_GRAD_OFF, TAG_GRAD_ON);
    modes.autocast = switched_autocast(regions, modes.autocast, node, facts);
    LinkId link = chain_insert(&regions->modes, node);
    VEC_EXTEND(regions->subject->pool, regions->modes_after, link + 1);
    regions->modes_after.items[link] = modes;
}

static void add_to_order(Regions *regions, NodeId node) {
    const Facts *facts = &subject_meaning(regions->subject, node)->facts;
    if (facts->tags & TAGS_OF_EFFECTS)
        chain_insert(&regions->effects, node);
    if (facts->tags & TAG_MODE)
        add_mode(regions, node, facts);
}

static void add_direction(Regions *regions, NodeId node) {
    const Graph *graph = regions->subject->graph;
    bool backward = graph_has(graph, node, NODE_TANGENT);
    for (uint32_t i = 0; i < graph_input_count(graph, node) && !backward; i++)
        backward = regions_backward(regions, graph_input(graph, node, i));
    if (backward) {
        VEC_EXTEND(regions->subject->pool, regions->backward, node + 1);
        regions->backward.items[node] = true;
    }
}

static bool has_tangents(const Graph *graph) {
    FOR_EACH_NODE (graph, node)
        if (graph_call(graph, node)->form != FORM_INPUT || graph_has(graph, node, NODE_TANGENT))
            return graph_has(graph, node, NODE_TANGENT);
    return false;
}

// Grad mode is taken to be on at the start, unless the first change to it turns it on.
static Modes find_first_modes(const Subject *subject, const IdVec *landmarks) {
    for (uint32_t i = 0; (subject->seen_tags & TAG_GRAD_ON) && i < landmarks->count; i++) {
        uint32_t tags = subject_meaning(subject, landmarks->items[i])->facts.tags &
                        (TAG_GRAD_ON | TAG_GRAD_OFF);
        if (tags)
            return (Modes){tags == TAG_GRAD_ON ? TRUTH_MAYBE : TRUTH_NO, TRUTH_NO};
    }
    return (Modes){TRUTH_NO, TRUTH_NO};
}

void regions_init(Regions *regions, Subject *subject, const Landmarks *landmarks) {
    const IdVec *urgent = &landmarks->urgent;
    Chain empty = {.pool = subject->pool, .graph = subject->graph};
    *regions = (Regions){.subject = subject,
                         .writes = empty,
                         .effects = empty,
                         .modes = empty,
                         .first_modes = find_first_modes(subject, urgent)};
    if (subject->seen_writes)
        writes_start(regions, landmarks);
    if (subject->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE))
        for (uint32_t i = 0; i < urgent->count; i++)
            add_to_order(regions, urgent->items[i]);
    if (subject->stage == STAGE_JOINT && has_tangents(subject->graph))
        FOR_EACH_NODE (subject->graph, node)
            add_direction(regions, node);
}

void regions_add(Regions *regions, NodeId node) {
    if (subject_meaning(regions->subject, node)->is_landmark) {
        if (regions->tracks_storage)
            writes_add(regions, node);
        add_to_order(regions, node);
    }
    if (regions->backward.count)
        add_direction(regions, node);
}

void regions_settle(Regions *regions) {
    if (!regions->subject->seen_writes || regions->tracks_storage)
        return;
    writes_start(regions, &(Landmarks){0});
    FOR_EACH_NODE (regions->subject->graph, node)
        if (subject_meaning(regions->subject, node)->is_landmark)
            writes_add(regions, node);
}

void regions_moved(Regions *regions, NodeId node) {
    add_to_order(regions, node);
}

void regions_lift(Regions *regions, NodeId node) {
    chain_remove(&regions->effects, node);
    chain_remove(&regions->modes, node);
}

void regions_remove(Regions *regions, NodeId node) {
    regions_lift(regions, node);
    if (regions->tracks_storage)
        writes_remove(regions, node);
}
