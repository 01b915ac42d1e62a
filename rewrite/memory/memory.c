// Keeps the chains of effects and modes, and which nodes of a joint graph depend on a tangent.
#include "rewrite/memory/storage.h"

Modes memory_modes(Memory *memory, NodeId node) {
    LinkId link = chain_at(&memory->modes, node);
    return link ? memory->modes_after.items[link] : memory->first_modes;
}

static Truth switched(Truth before, const Facts *facts, Tags on, Tags off) {
    if (facts->certain_tags & (on | off))
        return truth_of(facts->certain_tags & on);
    return facts->tags & (on | off) ? TRUTH_MAYBE : before;
}

// A switch of autocast is for the device that its first argument names. Once a graph has named two,
// turning one off may leave the other on.
static Truth switched_autocast(Memory *memory, Truth before, NodeId node, const Facts *facts) {
    if (!(facts->tags & (TAG_AUTOCAST_ON | TAG_AUTOCAST_OFF)))
        return before;
    const BoundCall *bound = analysis_call_info(memory->analysis, node)->bound_calls;
    Value device = bound->op->signature.count ? bound->operands[0] : (Value){0};
    if (device.kind == VALUE_STRING && memory->autocast_device.kind == VALUE_UNSET)
        memory->autocast_device = device;
    memory->autocasts_several |=
        device.kind == VALUE_STRING && !value_identical(device, memory->autocast_device);
    Truth after = switched(before, facts, TAG_AUTOCAST_ON, TAG_AUTOCAST_OFF);
    return after == TRUTH_NO && before != TRUTH_NO && memory->autocasts_several ? TRUTH_MAYBE
                                                                                : after;
}

static void add_mode(Memory *memory, NodeId node, const Facts *facts) {
    const Graph *graph = memory->analysis->graph;
    Modes modes = memory_modes(memory, graph_node(graph, node)->previous);
    if ((facts->tags & TAG_RESTORES) && graph_input_count(graph, node)) {
        NodeId entry = graph_input(graph, node, 0);
        Tags changed = analysis_call_info(memory->analysis, entry)->facts.tags;
        Modes outer = memory_modes(memory, graph_node(graph, entry)->previous);
        modes.grad_off = changed & (TAG_GRAD_ON | TAG_GRAD_OFF) ? outer.grad_off : modes.grad_off;
        modes.autocast =
            changed & (TAG_AUTOCAST_ON | TAG_AUTOCAST_OFF) ? outer.autocast : modes.autocast;
        modes.inference = changed & TAG_INFERENCE ? outer.inference : modes.inference;
    }
    modes.inference |= (facts->tags & TAG_INFERENCE) != 0;
    modes.grad_off = switched(modes.grad_off, facts, TAG_GRAD_OFF, TAG_GRAD_ON);
    modes.autocast = switched_autocast(memory, modes.autocast, node, facts);
    LinkId link = chain_insert(&memory->modes, node);
    VEC_EXTEND(memory->analysis->pool, memory->modes_after, link + 1);
    memory->modes_after.items[link] = modes;
}

static void add_to_chains(Memory *memory, NodeId node) {
    const Facts *facts = &analysis_call_info(memory->analysis, node)->facts;
    if (facts->tags & TAGS_OF_EFFECTS)
        chain_insert(&memory->effects, node);
    if (facts->tags & TAG_MODE)
        add_mode(memory, node, facts);
}

static void note_if_backward(Memory *memory, NodeId node) {
    const Graph *graph = memory->analysis->graph;
    bool backward = graph_has(graph, node, NODE_TANGENT);
    for (uint32_t i = 0; i < graph_input_count(graph, node) && !backward; i++)
        backward = memory_backward(memory, graph_input(graph, node, i));
    if (backward) {
        VEC_EXTEND(memory->analysis->pool, memory->backward, node + 1);
        memory->backward.items[node] = true;
    }
}

static bool has_tangents(const Graph *graph) {
    FOR_EACH_NODE (graph, node)
        if (graph_call(graph, node)->form != FORM_INPUT || graph_has(graph, node, NODE_TANGENT))
            return graph_has(graph, node, NODE_TANGENT);
    return false;
}

void memory_init(Memory *memory, Analysis *analysis, const IdVec *side_effects, Modes first_modes) {
    Chain empty = {.pool = analysis->pool, .graph = analysis->graph};
    *memory = (Memory){.analysis = analysis,
                       .writes = empty,
                       .effects = empty,
                       .modes = empty,
                       .first_modes = first_modes,
                       .has_reshapes = analysis->caller_writes};
    if (analysis->seen_writes)
        storage_start(memory, side_effects);
    if (analysis->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE))
        for (uint32_t i = 0; i < side_effects->count; i++)
            add_to_chains(memory, side_effects->items[i]);
    if (analysis->stage == STAGE_JOINT && has_tangents(analysis->graph))
        FOR_EACH_NODE (analysis->graph, node)
            note_if_backward(memory, node);
}

void memory_add(Memory *memory, NodeId node) {
    if (analysis_call_info(memory->analysis, node)->has_side_effects) {
        if (memory->tracks_storage)
            storage_add(memory, node);
        add_to_chains(memory, node);
    }
    if (memory->backward.count)
        note_if_backward(memory, node);
}

void memory_retyped(Memory *memory, NodeId node) {
    if (memory->tracks_storage)
        storage_join_sources(memory, node, FOR_ANY_TYPES);
}

void memory_settle(Memory *memory) {
    if (!memory->analysis->seen_writes || memory->tracks_storage)
        return;
    storage_start(memory, &(IdVec){0});
    FOR_EACH_NODE (memory->analysis->graph, node)
        if (analysis_call_info(memory->analysis, node)->has_side_effects)
            storage_add(memory, node);
}

void memory_moved(Memory *memory, NodeId node) {
    add_to_chains(memory, node);
}

void memory_lift(Memory *memory, NodeId node) {
    chain_remove(&memory->effects, node);
    chain_remove(&memory->modes, node);
}

void memory_remove(Memory *memory, NodeId node) {
    memory_lift(memory, node);
    chain_remove(&memory->writes, node);
}

static bool updates_inputs(Analysis *analysis, NodeId write) {
    if (write == graph_last(analysis->graph))
        return true; // it stands for the caller
    const Facts *facts = analysis_facts(analysis, write);
    if ((facts->tags & (TAG_UPDATES_INPUT | TAG_OPAQUE)) != TAG_UPDATES_INPUT)
        return false;
    for (uint32_t i = 0; i < facts->writes.count; i++) {
        NodeId target = graph_input(analysis->graph, write, facts->writes.items[i]);
        if (call_is_computed(analysis_call_info(analysis, target)))
            return false;
    }
    return true;
}

bool memory_has_inner_writes(Memory *memory) {
    const Chain *writes = &memory->writes;
    for (LinkId link = writes->last; link; link = chain_previous(writes, link))
        if (!updates_inputs(memory->analysis, chain_node(writes, link)))
            return true;
    return false;
}

static bool is_written_around(Memory *memory, NodeId call) {
    const Graph *graph = memory->analysis->graph;
    for (uint32_t i = 0; i < graph_input_count(graph, call); i++)
        if (memory_find_write(memory, graph_input(graph, call, i), call, WRITES_DECLARED))
            return true;
    return memory_find_write(memory, call, call, WRITES_DECLARED);
}

bool memory_writes_around_bodies(Memory *memory) {
    FOR_EACH_NODE (memory->analysis->graph, node)
        if ((analysis_call_info(memory->analysis, node)->facts.tags & TAG_HIGHER_ORDER) &&
            is_written_around(memory, node))
            return true;
    return false;
}
