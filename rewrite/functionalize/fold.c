// When a rule has put another wrapped call between the views of an unpacked call and the nodes that
// undo them, that call is made again with the views as numbers. The host can then write the bases
// in place; given a view as a base, it would copy the view out and back.
#include "rewrite/functionalize/unpacked_call.h"

typedef struct Folder {
    Analysis *analysis;
    const UnpackedCall *unpacked;
    NodeId call; // the one that the rule made
    const CallInfo *info;
    const View **views; // by parameter of that call; NULL for one that is not folded
} Folder;

static Value operand(const Folder *folder, uint32_t parameter) {
    return graph_fill(folder->analysis->graph, folder->call,
                      folder->info->bound_calls[0].operands[parameter], folder->analysis->scratch);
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
    Analysis *analysis = folder->analysis;
    const Graph *graph = analysis->graph;
    NodeId value = view_written(graph, view);
    if (!view_is_intact(analysis, view) || !analysis_is_result(analysis, value) ||
        graph_input(graph, value, 0) != folder->call || !is_only_user(graph, value, view->undone) ||
        !precedes(graph, value_items(VALUE_LIST, view->placement.view, VIEW_NUMBERS), folder->call))
        return false;
    FOR_EACH_USE (graph, folder->call, use)
        if (graph_user(graph, use) != value &&
            analysis_same_node(analysis, graph_user(graph, use), value))
            return false;
    for (uint32_t i = 0; i < folder->info->bound_calls[0].op->signature.count; i++) {
        if (folder->info->written_results[i] == analysis_result_index(analysis, value) &&
            value_identical(operand(folder, i), value_node(view->node))) {
            folder->views[i] = view;
            return true;
        }
    }
    return false;
}

static bool is_undone(const Graph *graph, const View *view) {
    return view->undone && graph_has(graph, view->undone, NODE_LIVE);
}

// The nearest other view of the same base, in the direction of `step`; or NULL.
static const View *sibling(const UnpackedCall *unpacked, const View *view, int step) {
    for (int64_t i = view - unpacked->views.items + step; i >= 0 && i < unpacked->views.count;
         i += step)
        if (unpacked->views.items[i].placement.base == view->placement.base)
            return &unpacked->views.items[i];
    return NULL;
}

// The views of one base are undone one after another, and only the last gives a value to others.
static bool is_in_chain(const Graph *graph, const UnpackedCall *unpacked, const View *view) {
    const View *before = sibling(unpacked, view, -1);
    const View *after = sibling(unpacked, view, 1);
    NodeId base = graph_input(graph, view->node, 0);
    return (!view->scatters ||
            graph_input(graph, view->undone, 0) == (before ? before->undone : base)) &&
           (!after || is_only_user(graph, view->undone, after->undone));
}

static bool find_call(Folder *folder) {
    Analysis *analysis = folder->analysis;
    const Graph *graph = analysis->graph;
    const UnpackedCall *unpacked = folder->unpacked;
    for (uint32_t i = 0; i < unpacked->views.count && !folder->call; i++) {
        const View *view = &unpacked->views.items[i];
        if (is_undone(graph, view) && analysis_is_result(analysis, view_written(graph, view)))
            folder->call = graph_input(graph, view_written(graph, view), 0);
    }
    if (!folder->call || folder->call == unpacked->call ||
        graph_has(graph, folder->call, NODE_PINNED))
        return false;
    folder->info = analysis_call_info(analysis, folder->call);
    if (folder->info->wrapper != TAG_FUNCTIONALIZES_V2 || !folder->info->written_results)
        return false;
    FOR_EACH_USE (graph, folder->call, use)
        if (!analysis_is_result(analysis, graph_user(graph, use)))
            return false;
    folder->views = POOL_ARRAY(analysis->scratch, const View *,
                               folder->info->bound_calls[0].op->signature.count);
    for (uint32_t i = 0; i < unpacked->views.count; i++) {
        const View *view = &unpacked->views.items[i];
        if (is_undone(graph, view) &&
            !(find_parameter(folder, view) && is_in_chain(graph, unpacked, view)))
            return false;
    }
    return true;
}

// Fills in `placements`, by parameter.
static Value plan_call(const Folder *folder, Placement *placements) {
    Analysis *analysis = folder->analysis;
    const Op *op = folder->info->bound_calls[0].op;
    Value *operands = POOL_ARRAY(analysis->scratch, Value, op->signature.count);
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
            VEC_PUSH(analysis->scratch, bases,
                     view ? value_node(graph_input(analysis->graph, view->node, 0)) : operands[i]);
        }
    }
    Evaluator evaluator = {.analysis = analysis, .scratch = analysis->scratch, .in_rule = true};
    return wrapper_make_placed(&evaluator, NULL, &(BoundCall){.op = op, .operands = operands},
                               placements, value_items(VALUE_LIST, bases.items, bases.count));
}

// Plans the new call's counterpart of a result, and gives the node that it replaces. Of several
// views of one base only the last has a counterpart; for the others this gives 0.
static NodeId plan_result(const Folder *folder, const Placement *placements, NodeId call,
                          NodeId result) {
    Analysis *analysis = folder->analysis;
    const Op *op = folder->info->bound_calls[0].op;
    int64_t index = analysis_result_index(analysis, result);
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const View *view = folder->views[i];
        if (folder->info->written_results[i] != index || placements[i].base == NO_BASE)
            continue;
        if (view && sibling(folder->unpacked, view, 1))
            return 0;
        result = view ? view->undone : result;
        index = wrapper_first_written(op) + placements[i].base;
        break;
    }
    uint32_t type = analysis_type(analysis, result)->id;
    NodeId made = analysis_make_result(analysis, call, index);
    analysis->nodes.items[made].type = type;
    return result;
}

static void fold(const Folder *folder) {
    Analysis *analysis = folder->analysis;
    Graph *graph = analysis->graph;
    Placement *placements =
        POOL_ARRAY(analysis->scratch, Placement, folder->info->bound_calls[0].op->signature.count);
    analysis->origin = graph_made_for(graph, folder->call);
    analysis->planned_from = graph->nodes.count;
    NodeId call = plan_call(folder, placements).node;
    IdVec replaced = {0};
    FOR_EACH_USE (graph, folder->call, use) {
        NodeId old = plan_result(folder, placements, call, graph_user(graph, use));
        if (old)
            VEC_PUSH(analysis->scratch, replaced, old);
    }
    attach_new_nodes(analysis, call, call + replaced.count, folder->call);
    for (uint32_t i = 0; i < replaced.count; i++) {
        flag_users_changed(graph, replaced.items[i]);
        replace_quietly(graph, replaced.items[i], call + 1 + i);
    }
    for (uint32_t i = folder->unpacked->views.count; i-- > 0;)
        erase_if_unused(graph, folder->unpacked->views.items[i].undone);
    for (UseId use; (use = graph_node(graph, folder->call)->users);)
        graph_erase(graph, graph_user(graph, use));
    graph_erase(graph, folder->call);
}

void fold_unpacked_calls(Analysis *analysis, const UnpackedCalls *all) {
    for (uint32_t i = all->count; i-- > 0;) {
        PoolMark mark = pool_mark(analysis->scratch);
        Folder folder = {.analysis = analysis, .unpacked = all->items[i]};
        if (find_call(&folder))
            fold(&folder);
        pool_release(analysis->scratch, mark);
    }
}
