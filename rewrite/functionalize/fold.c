// When a rule has put another wrapped call between the views of an opened call and the nodes that
// undo them, that call is made again with the views as numbers. The host can then write the bases
// in place; given a view as a base, it would copy the view out and back.
#include "rewrite/functionalize/unpacked_call.h"

typedef struct Folder {
    Subject *subject;
    const OpenedCall *opened;
    NodeId call; // the one that the rule made
    const Meaning *meaning;
    const View **views; // by parameter of that call; NULL for one that is not folded
} Folder;

static NodeId value_undone(const Graph *graph, const View *view) {
    return graph_input(graph, view->back, view->scatters);
}

static Value operand(const Folder *folder, uint32_t parameter) {
    return graph_fill(folder->subject->graph, folder->call,
                      folder->meaning->readings[0].operands[parameter], folder->subject->scratch);
}

static bool precedes(const Graph *graph, Value value, NodeId node) {
    for (uint32_t i = 0; value_has_items(value) && i < value.count; i++)
        if (!precedes(graph, value.items[i], node))
            return false;
    return value.kind != VALUE_NODE ||
           (graph_has(graph, value.node, NODE_LIVE) && graph_before(graph, value.node, node));
}

// Files the view under the parameter that takes it, if nothing but its undoing reads the result.
static bool find_parameter(Folder *folder, const View *view) {
    Subject *subject = folder->subject;
    const Graph *graph = subject->graph;
    NodeId value = value_undone(graph, view);
    if (!view_is_intact(subject, view) || !subject_is_result(subject, value) ||
        graph_input(graph, value, 0) != folder->call || !is_only_user(graph, value, view->back) ||
        !precedes(graph, value_items(VALUE_LIST, view->placement.view, VIEW_NUMBERS), folder->call))
        return false;
    FOR_EACH_USE (graph, folder->call, use)
        if (graph_user(graph, use) != value &&
            subject_same_node(subject, graph_user(graph, use), value))
            return false;
    for (uint32_t i = 0; i < folder->meaning->readings[0].op->signature.count; i++) {
        if (folder->meaning->written_results[i] == subject_result_index(subject, value) &&
            value_identical(operand(folder, i), value_node(view->node))) {
            folder->views[i] = view;
            return true;
        }
    }
    return false;
}

static bool is_undone(const Graph *graph, const View *view) {
    return view->back && graph_has(graph, view->back, NODE_LIVE);
}

// The nearest other view of the same base, in the direction of `step`; or NULL.
static const View *sibling(const OpenedCall *opened, const View *view, int step) {
    for (int64_t i = view - opened->views.items + step; i >= 0 && i < opened->views.count;
         i += step)
        if (opened->views.items[i].placement.base == view->placement.base)
            return &opened->views.items[i];
    return NULL;
}

// The views of one base are undone one after another, and only the last gives a value to others.
static bool is_in_chain(const Graph *graph, const OpenedCall *opened, const View *view) {
    const View *before = sibling(opened, view, -1);
    const View *after = sibling(opened, view, 1);
    NodeId base = graph_input(graph, view->node, 0);
    return (!view->scatters ||
            graph_input(graph, view->back, 0) == (before ? before->back : base)) &&
           (!after || is_only_user(graph, view->back, after->back));
}

static bool find_call(Folder *folder) {
    Subject *subject = folder->subject;
    const Graph *graph = subject->graph;
    const OpenedCall *opened = folder->opened;
    for (uint32_t i = 0; i < opened->views.count && !folder->call; i++) {
        const View *view = &opened->views.items[i];
        if (is_undone(graph, view) && subject_is_result(subject, value_undone(graph, view)))
            folder->call = graph_input(graph, value_undone(graph, view), 0);
    }
    if (!folder->call || folder->call == opened->call ||
        graph_has(graph, folder->call, NODE_PINNED))
        return false;
    folder->meaning = subject_meaning(subject, folder->call);
    if (folder->meaning->wrapper != TAG_FUNCTIONALIZES_V2 || !folder->meaning->written_results)
        return false;
    FOR_EACH_USE (graph, folder->call, use)
        if (!subject_is_result(subject, graph_user(graph, use)))
            return false;
    folder->views = POOL_ARRAY(subject->scratch, const View *,
                               folder->meaning->readings[0].op->signature.count);
    for (uint32_t i = 0; i < opened->views.count; i++) {
        const View *view = &opened->views.items[i];
        if (is_undone(graph, view) &&
            !(find_parameter(folder, view) && is_in_chain(graph, opened, view)))
            return false;
    }
    return true;
}

// Fills in `placements`, by parameter.
static Value plan_call(const Folder *folder, Placement *placements) {
    Subject *subject = folder->subject;
    const Op *op = folder->meaning->readings[0].op;
    Value *operands = POOL_ARRAY(subject->scratch, Value, op->signature.count);
    ValueVec bases = {0};
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const View *view = folder->views[i];
        operands[i] = operand(folder, i);
        placements[i] = view ? view->placement : (Placement){0};
        placements[i].base = NO_BASE;
        if (!op->signature.parameters[i].written || operands[i].kind == VALUE_NONE)
            continue;
        for (uint32_t j = 0; view && j < i; j++)
            if (folder->views[j] && folder->views[j]->placement.base == view->placement.base)
                placements[i].base = placements[j].base;
        if (placements[i].base == NO_BASE) {
            placements[i].base = bases.count;
            VEC_PUSH(subject->scratch, bases,
                     view ? value_node(graph_input(subject->graph, view->node, 0)) : operands[i]);
        }
    }
    Evaluator evaluator = {.subject = subject, .scratch = subject->scratch, .in_rule = true};
    return wrapper_make_placed(&evaluator, NULL, &(Reading){.op = op, .operands = operands},
                               placements, value_items(VALUE_LIST, bases.items, bases.count));
}

// Plans a result of the new call, and gives the node that it replaces; or does neither.
static NodeId plan_result(const Folder *folder, const Placement *placements, NodeId call,
                          NodeId result) {
    Subject *subject = folder->subject;
    const Op *op = folder->meaning->readings[0].op;
    int64_t index = subject_result_index(subject, result);
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const View *view = folder->views[i];
        if (folder->meaning->written_results[i] != index || placements[i].base == NO_BASE)
            continue;
        if (view && sibling(folder->opened, view, 1))
            return 0;
        result = view ? view->back : result;
        index = wrapper_first_written(op) + placements[i].base;
        break;
    }
    uint32_t type = subject_type(subject, result)->id;
    NodeId made = subject_make_result(subject, call, index);
    subject->nodes.items[made].type = type;
    return result;
}

static void erase_if_unused(Graph *graph, NodeId node) {
    if (node && graph_has(graph, node, NODE_LIVE) && !graph_node(graph, node)->users)
        graph_erase(graph, node);
}

static void fold(const Folder *folder) {
    Subject *subject = folder->subject;
    Graph *graph = subject->graph;
    Placement *placements =
        POOL_ARRAY(subject->scratch, Placement, folder->meaning->readings[0].op->signature.count);
    subject->origin = graph_node(graph, folder->call)->origin;
    subject->planned_from = graph->nodes.count;
    NodeId call = plan_call(folder, placements).node;
    IdVec replaced = {0};
    FOR_EACH_USE (graph, folder->call, use) {
        NodeId old = plan_result(folder, placements, call, graph_user(graph, use));
        if (old)
            VEC_PUSH(subject->scratch, replaced, old);
    }
    attach_made(subject, call, call + replaced.count, folder->call);
    for (uint32_t i = 0; i < replaced.count; i++) {
        flag_users(graph, replaced.items[i]);
        hand_over(graph, replaced.items[i], call + 1 + i);
    }
    for (uint32_t i = folder->opened->views.count; i-- > 0;)
        erase_if_unused(graph, folder->opened->views.items[i].back);
    for (UseId use; (use = graph_node(graph, folder->call)->users);)
        graph_erase(graph, graph_user(graph, use));
    graph_erase(graph, folder->call);
}

void fold_opened_calls(Subject *subject, const OpenedCalls *all) {
    for (uint32_t i = all->count; i-- > 0;) {
        PoolMark mark = pool_mark(subject->scratch);
        Folder folder = {.subject = subject, .opened = all->items[i]};
        if (find_call(&folder))
            fold(&folder);
        pool_release(subject->scratch, mark);
    }
}
