// Opening a wrapped call.
#include "rewrite/functionalize/unpacked_call.h"

typedef struct Opener {
    Subject *subject;
    Evaluator evaluator;
    OpenedCall opened;
    const Op *op;
    Call call; // the old one, with its holes filled
} Opener;

// The node for a written tensor; NONE; or UNKNOWN if it can have none.
static Value plan_tensor(Opener *opener, uint32_t parameter, int64_t item, const char *name) {
    Subject *subject = opener->subject;
    Evaluator *evaluator = &opener->evaluator;
    View view = {.parameter = parameter, .item = item};
    if (!wrapper_placement(subject->scratch, &opener->call, name, &view.placement))
        return UNKNOWN_VALUE;
    if (view.placement.base == NO_BASE)
        return NONE_VALUE;
    for (uint32_t i = 0; i < VIEW_NUMBERS; i++)
        view.placement.view[i] = value_copy(subject->pool, view.placement.view[i]);
    evaluator->sources = &wrapper_bases(&opener->call).items[view.placement.base];
    evaluator->source_count = 1;
    if (evaluator->sources->kind != VALUE_NODE)
        return UNKNOWN_VALUE;
    view.base = evaluator->sources->node;
    if (!view_plan(evaluator, &view))
        return UNKNOWN_VALUE;
    // Each view is about to be written as a copy, so the op must not see one through another.
    for (uint32_t i = 0; i < opener->opened.views.count; i++) {
        const View *other = &opener->opened.views.items[i];
        if (other->placement.base == view.placement.base &&
            !views_are_disjoint(evaluator, other, &view))
            return UNKNOWN_VALUE;
    }
    VEC_PUSH(subject->pool, opener->opened.views, view);
    return value_node(view.node);
}

// An argument that a bare call writes, or UNKNOWN.
static Value plan_bare(Opener *opener, uint32_t parameter, int64_t item, Value given) {
    Subject *subject = opener->subject;
    for (uint32_t i = 0; given.kind == VALUE_LIST && item < 0 && i < given.count; i++)
        if (plan_bare(opener, parameter, i, given.items[i]).kind == VALUE_UNKNOWN)
            return UNKNOWN_VALUE;
    if (given.kind == VALUE_NONE || (given.kind == VALUE_LIST && item < 0))
        return given;
    if (given.kind != VALUE_NODE || !is_private_until(subject, given.node, opener->opened.old) ||
        subject_type(subject, given.node)->grad == GRAD_NEEDED)
        return UNKNOWN_VALUE;
    View view = {.parameter = parameter, .item = item, .base = given.node, .node = given.node};
    VEC_PUSH(subject->pool, opener->opened.views, view);
    return given;
}

static Value plan_written(Opener *opener, uint32_t place, Value given) {
    Pool *scratch = opener->subject->scratch;
    if (opener->opened.bare)
        return plan_bare(opener, place, -1, given);
    const Parameter *parameter = &opener->op->signature.parameters[place];
    if (!parameter->is_list)
        return plan_tensor(opener, place, -1, parameter->name);
    Value length = wrapper_list_length(scratch, &opener->call, parameter->name);
    if (length.kind != VALUE_INT)
        return length;
    Value *items = POOL_ARRAY(scratch, Value, (size_t)length.integer);
    for (uint32_t i = 0; i < length.integer; i++) {
        items[i] = plan_tensor(opener, place, i, pool_format(scratch, "%s_%u", parameter->name, i));
        if (items[i].kind == VALUE_UNKNOWN)
            return items[i];
    }
    return value_items(VALUE_LIST, items, (uint32_t)length.integer);
}

static bool plan_call(Opener *opener) {
    Subject *subject = opener->subject;
    OpenedCall *opened = &opener->opened;
    const Signature *signature = &opener->op->signature;
    const Value *given = subject_meaning(subject, opened->old)->readings[0].operands;
    Value *operands = POOL_ARRAY(subject->scratch, Value, signature->count);
    for (uint32_t i = 0; i < signature->count; i++) {
        operands[i] = graph_fill(subject->graph, opened->old, given[i], subject->scratch);
        if (signature->parameters[i].written)
            operands[i] = plan_written(opener, i, operands[i]);
        if (operands[i].kind <= VALUE_UNKNOWN)
            return false;
    }
    Value call =
        wrapper_make(&opener->evaluator, NULL, &(Reading){.op = opener->op, .operands = operands});
    if (call.kind != VALUE_NODE || !subject_meaning(subject, call.node)->written_results)
        return false;
    if (subject->host->infer && subject_type(subject, call.node)->kind == TYPE_UNKNOWN)
        return false;
    opened->call = call.node;
    for (uint32_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].written && operands[i].kind == VALUE_LIST)
            subject_make_result(subject, call.node,
                                subject_meaning(subject, call.node)->written_results[i]);
    opened->last_list = subject->graph->nodes.count - 1;
    return true;
}

static NodeId typed_like(Subject *subject, NodeId node, NodeId model) {
    uint32_t type = subject_type(subject, model)->id;
    if (node)
        subject->nodes.items[node].type = type;
    return node;
}

static NodeId plan_new_value(Opener *opener, const View *view) {
    Subject *subject = opener->subject;
    NodeId call = opener->opened.call;
    int32_t index = subject_meaning(subject, call)->written_results[view->parameter];
    NodeId value =
        view->item < 0
            ? subject_make_result(subject, call, index)
            : subject_make_result(subject, subject_result(subject, call, index), view->item);
    return typed_like(subject, value, view->node);
}

// The node that takes the place of one of the old call's results, or 0.
static NodeId plan_stand_in(Opener *opener, NodeId old) {
    Subject *subject = opener->subject;
    OpenedCall *opened = &opener->opened;
    int64_t index = subject_result_index(subject, old);
    int64_t base = index - wrapper_first_written(opener->op);
    if (base < 0)
        return typed_like(subject, subject_make_result(subject, opened->call, index), old);
    NodeId whole = 0;
    for (uint32_t i = 0; i < opened->views.count; i++) {
        View *view = &opened->views.items[i];
        if (view->placement.base != base)
            continue;
        NodeId value = plan_new_value(opener, view);
        if (view->undo)
            value = view_undo(&opener->evaluator, view, whole ? whole : view->base, value);
        whole = typed_like(subject, value, old);
        if (!whole)
            break;
    }
    return whole;
}

static bool plan_results(Opener *opener) {
    Subject *subject = opener->subject;
    OpenedCall *opened = &opener->opened;
    const Graph *graph = subject->graph;
    FOR_EACH_USE (graph, opened->old, use) {
        NodeId old = graph_user(graph, use);
        if (opened->bare || !subject_is_result(subject, old) || graph_has(graph, old, NODE_PINNED))
            return false;
        OpenedResult result = {old, plan_stand_in(opener, old)};
        if (!result.stand_in)
            return false;
        VEC_PUSH(subject->pool, opened->results, result);
    }
    for (uint32_t i = 0; opened->bare && i < opened->views.count; i++) {
        OpenedResult result = {opened->views.items[i].base,
                               plan_new_value(opener, &opened->views.items[i])};
        VEC_PUSH(subject->pool, opened->results, result);
    }
    opened->last = graph->nodes.count - 1;
    return true;
}

static void note_inputs(Subject *subject, OpenedCall *opened) {
    const Graph *graph = subject->graph;
    Table readers = {0};
    for (NodeId node = opened->first; node <= opened->last; node++) {
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
            NodeId input = graph_input(graph, node, i);
            UseId use = graph_node(graph, node)->inputs + i;
            VEC_PUSH(subject->pool, opened->inputs, input);
            if (!table_get(&readers, input))
                table_add(subject->scratch, &readers, input,
                          pool_copy(subject->scratch, &use, sizeof use));
        }
    }
    opened->heirs = POOL_ARRAY(subject->pool, UseId, graph_input_count(graph, opened->old));
    for (uint32_t i = 0; i < graph_input_count(graph, opened->old); i++) {
        const UseId *heir = table_get(&readers, graph_input(graph, opened->old, i));
        opened->heirs[i] = heir ? *heir : 0;
    }
}

void attach_made(Subject *subject, NodeId first, NodeId last, NodeId after) {
    for (NodeId node = first; node <= last; after = node++) {
        graph_attach(subject->graph, node, after);
        graph_node(subject->graph, node)->flags |= NODE_CREATED;
        graph_node(subject->graph, node)->type = subject->nodes.items[node].type;
    }
}

static void hand_over_after(Graph *graph, NodeId from, NodeId to, NodeId after) {
    for (UseId use = graph_node(graph, from)->users, next; use; use = next) {
        NodeId user = graph_user(graph, use);
        uint32_t flags = graph_node(graph, user)->flags;
        next = graph->uses.items[use].next;
        if (graph_before(graph, after, user))
            graph_rewire(graph, use, to);
        graph_node(graph, user)->flags = flags;
    }
}

void hand_over(Graph *graph, NodeId from, NodeId to) {
    hand_over_after(graph, from, to, 0);
    graph_erase(graph, from);
}

void flag_users(Graph *graph, NodeId node) {
    FOR_EACH_USE (graph, node, use)
        graph_node(graph, graph_user(graph, use))->flags |= NODE_CHANGED;
}

bool is_only_user(const Graph *graph, NodeId node, NodeId user) {
    UseId use = graph_node(graph, node)->users;
    return use && graph_user(graph, use) == user && !graph->uses.items[use].next;
}

static void commit_opening(Subject *subject, const OpenedCall *opened) {
    NodeId last = opened->last_list;
    attach_made(subject, opened->first, last, opened->old);
    for (uint32_t i = 0; i < opened->results.count; i++) {
        OpenedResult result = opened->results.items[i];
        attach_made(subject, last + 1, result.stand_in, opened->bare ? last : result.old);
        if (opened->bare)
            hand_over_after(subject->graph, result.old, result.stand_in, opened->call);
        else
            hand_over(subject->graph, result.old, result.stand_in);
        last = result.stand_in;
    }
    graph_erase(subject->graph, opened->old);
}

// Gives the node that now stands where this one did.
static NodeId open_call(Subject *subject, NodeId node, OpenedCalls *all) {
    Graph *graph = subject->graph;
    PoolMark mark = pool_mark(subject->scratch);
    Opener opener = {
        .subject = subject,
        .evaluator = {.subject = subject, .scratch = subject->scratch, .in_rule = true},
        .opened = {.old = node,
                   .bare = !subject_meaning(subject, node)->wrapper,
                   .first = graph->nodes.count},
        .op = subject_meaning(subject, node)->readings[0].op,
        .call = graph_filled_call(graph, node, subject->scratch)};
    OpenedCall *opened = &opener.opened;
    subject->origin = graph_origin(graph, node);
    bool planned = plan_call(&opener) && plan_results(&opener);
    if (planned) {
        for (NodeId made = opened->first; made <= opened->last_list; made++)
            subject_type(subject, made);
        if (opened->bare)
            subject_take_as_bare(subject, opened->call);
        note_inputs(subject, opened);
        VEC_PUSH(subject->pool, *all, pool_copy(subject->pool, opened, sizeof *opened));
        commit_opening(subject, opened);
    } else {
        graph_discard_from(graph, opened->first);
    }
    subject->planned_from = graph->nodes.count;
    pool_release(subject->scratch, mark);
    return planned ? opened->call : node;
}

static bool wants_opening(const Meaning *meaning, const Automaton *automaton) {
    const Op *op = meaning->kind == MEANING_OP ? meaning->readings[0].op : NULL;
    if (!op || op->id >= automaton->op_count || !automaton->by_op[op->id].count)
        return false;
    return meaning->wrapper ? wrapper_hides_call(meaning) : has_functional_form(op);
}

bool open_calls(Subject *subject, const Automaton *automaton, OpenedCalls *opened) {
    bool any = false;
    for (uint32_t i = 1; i < subject->meanings.count; i++)
        any |= wants_opening(subject->meanings.items[i], automaton);
    if (!any)
        return false;
    FOR_EACH_NODE (subject->graph, node)
        if (wants_opening(subject_meaning(subject, node), automaton) &&
            !graph_has(subject->graph, node, NODE_PINNED))
            node = open_call(subject, node, opened);
    return true;
}
