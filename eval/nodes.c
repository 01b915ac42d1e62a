// Planning nodes, and questions about nodes that look past a single one.
#include "eval/analysis.h"

enum { NOT_ASKED, CONSTANT, VARYING };

static NodeId adopt(Subject *subject, NodeId node) {
    graph_node(subject->graph, node)->origin = subject->origin;
    subject_resolve(subject, node);
    return node;
}

NodeId subject_make(Subject *subject, const Call *call) {
    return adopt(subject, graph_make(subject->graph, call));
}

NodeId subject_make_from(Subject *subject, CallId call, const NodeId *inputs) {
    return adopt(subject, graph_make_from(subject->graph, call, inputs));
}

int64_t subject_result_count(Subject *subject, NodeId node) {
    const Meaning *meaning = subject_meaning(subject, node);
    if (meaning->sort == SORT_TENSOR || meaning->sort == SORT_SCALAR)
        return -1;
    if (meaning->wrapper)
        return meaning->result_count;
    if (meaning->kind == MEANING_OP && meaning->readings[0].op->result_count > 1)
        return meaning->readings[0].op->result_count;
    const Type *type = subject_type(subject, node);
    return type->kind == TYPE_TUPLE ? (int64_t)type->count : -1;
}

int64_t subject_result_index(Subject *subject, NodeId result) {
    int64_t index = subject_meaning(subject, result)->index;
    int64_t count =
        index < 0 ? subject_result_count(subject, graph_input(subject->graph, result, 0)) : -1;
    return count > 0 ? index + count : index;
}

static bool picks(Subject *subject, NodeId candidate, NodeId node, int64_t index) {
    return subject_is_result(subject, candidate) &&
           graph_input(subject->graph, candidate, 0) == node &&
           subject_result_index(subject, candidate) == index;
}

NodeId subject_make_result(Subject *subject, NodeId node, int64_t index) {
    Value arguments[] = {value_node(node), value_int(index)};
    return subject_make(subject, &(Call){.form = FORM_FUNCTION,
                                         .target = "operator.getitem",
                                         .count = 2,
                                         .arguments = arguments});
}

NodeId subject_result(Subject *subject, NodeId node, int64_t index) {
    const Graph *graph = subject->graph;
    FOR_EACH_USE (graph, node, use)
        if (picks(subject, graph_user(graph, use), node, index))
            return graph_user(graph, use);
    NodeId first = node > subject->planned_from ? node : subject->planned_from;
    for (NodeId planned = first; planned < graph->nodes.count; planned++)
        if (picks(subject, planned, node, index))
            return planned;
    return subject_make_result(subject, node, index);
}

int64_t subject_written_result(const Subject *subject, NodeId node, const char *name) {
    const Meaning *meaning = subject_meaning(subject, node);
    int place =
        meaning->written_results ? signature_find(&meaning->readings[0].op->signature, name) : -1;
    return place < 0 ? -1 : meaning->written_results[place];
}

bool subject_same_node(Subject *subject, NodeId a, NodeId b) {
    const Graph *graph = subject->graph;
    while (a != b && subject_is_result(subject, a) && subject_is_result(subject, b)) {
        if (subject_result_index(subject, a) != subject_result_index(subject, b))
            return false;
        a = graph_input(graph, a, 0);
        b = graph_input(graph, b, 0);
    }
    return a == b || (subject_meaning(subject, a)->kind == MEANING_ATTRIBUTE &&
                      graph_node(graph, a)->call == graph_node(graph, b)->call);
}

// NOT_ASKED if that depends on the node's inputs.
static uint8_t own_constness(const Subject *subject, NodeId node) {
    const Graph *graph = subject->graph;
    const Meaning *meaning = subject_meaning(subject, node);
    if (graph_has(graph, node, NODE_CONSTANT))
        return CONSTANT;
    // Text has no flags. Once parameters have become inputs, what is left in it as an attribute is
    // a constant, unless something may write it.
    if (meaning->kind == MEANING_ATTRIBUTE && subject->stage != STAGE_PRE_GRAD && graph->source &&
        !subject->seen_writes && !graph_has(graph, node, NODE_PARAMETER))
        return CONSTANT;
    bool varies = meaning->kind > MEANING_ARITHMETIC || facts_act(&meaning->facts) ||
                  (meaning->facts.tags & TAG_UNINITIALIZED);
    return varies ? VARYING : NOT_ASKED;
}

// Decides a node, or pushes an input that must be decided first.
static void decide_constness(Subject *subject, NodeId node) {
    uint8_t *known = subject->constness.items;
    known[node] = own_constness(subject, node);
    NodeId undecided = 0;
    for (uint32_t i = 0; !known[node] && i < graph_input_count(subject->graph, node); i++) {
        NodeId input = graph_input(subject->graph, node, i);
        known[node] = known[input] == VARYING ? VARYING : NOT_ASKED;
        undecided = known[input] ? undecided : input;
    }
    if (!known[node] && undecided)
        VEC_PUSH(subject->pool, subject->stack, undecided);
    else if (!known[node])
        known[node] = CONSTANT;
}

bool subject_is_constant(Subject *subject, NodeId node) {
    VEC_EXTEND(subject->pool, subject->constness, subject->graph->nodes.count);
    uint32_t base = subject->stack.count;
    VEC_PUSH(subject->pool, subject->stack, node);
    while (subject->stack.count > base) {
        if (subject->constness.items[VEC_LAST(subject->stack)])
            subject->stack.count--;
        else
            decide_constness(subject, VEC_LAST(subject->stack));
    }
    return subject->constness.items[node] == CONSTANT;
}

void subject_note_replacement(Subject *subject, NodeId old, NodeId replacement) {
    uint8_t was = old < subject->constness.count ? subject->constness.items[old] : NOT_ASKED;
    if (was && (was == CONSTANT) != subject_is_constant(subject, replacement))
        subject->constness.count = 0;
}
