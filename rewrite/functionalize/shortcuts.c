// After a call that writes a view, tracing puts the view back into its base and cuts it out again
// for each reader. A pattern has no such detour, so for the length of a run the reader takes a
// shortcut to the written tensor:
//
//     written = call[1]                          written = call[1]
//     whole = slice_scatter(base, written)  ->   whole = slice_scatter(base, written)
//     reader(slice(whole))                       reader(written)
//
// If the reader writes the same view again and nothing else needs `whole`, that is taken out too,
// so that `written` has one user, as it would have if the calls wrote a whole tensor.
//
// A shortcut is taken only where it lets more patterns match, and none fewer. Afterwards the
// detours are put back, since the host writes a base in place only if all else reads the base. That
// must work after a failure too, so it allocates nothing.
#include "rewrite/functionalize/unpacked_call.h"
#include "rewrite/functionalize/views.h"

// Whether the use may read the written tensor or the view that is cut from `whole`, as it suits. An
// op that may run in place must not come to overlap with another of its arguments unnoticed.
static bool may_read_either(Analysis *analysis, UseId use, NodeId whole) {
    const Graph *graph = analysis->graph;
    NodeId user = graph_user(graph, use);
    const CallInfo *info = analysis_call_info(analysis, user);
    bool may_write = info->wrapper || (info->facts.tags & TAG_REINPLACED);
    for (uint32_t i = 0; may_write && i < info->input_count; i++)
        if (i != graph_use_index(graph, use) &&
            base_of(analysis, graph_input(graph, user, i)) == base_of(analysis, whole))
            return false;
    return reads_only_values(analysis, user);
}

static void relabel(Labels *labels, NodeId node) {
    const Graph *graph = labels->analysis->graph;
    labels_update(labels, node);
    FOR_EACH_USE (graph, node, use)
        if (analysis_is_result(labels->analysis, graph_user(graph, use)))
            labels_update(labels, graph_user(graph, use));
}

// Has the use read `written`, if its user then matches more patterns and none fewer.
static bool try_shortcut(Labels *labels, UseId use, NodeId written) {
    Graph *graph = labels->analysis->graph;
    NodeId user = graph_user(graph, use);
    NodeId detour = graph->uses.items[use].value;
    const State *before = labels_state(labels, user);
    rewire_quietly(graph, use, written);
    relabel(labels, user);
    bool gains = labels_state(labels, user)->item_count > before->item_count;
    for (uint32_t i = 0; gains && i < before->item_count; i++)
        gains = labels_have(labels, user, before->items[i]);
    if (!gains) {
        rewire_quietly(graph, use, detour);
        relabel(labels, user);
    }
    return gains;
}

// Whether a view of `whole` has just the elements that the written view has of its base.
static bool is_same_view(Analysis *analysis, const View *view, NodeId whole, NodeId node) {
    const Type *base = view->base_type;
    if (analysis_type(analysis, node)->plain != analysis_type(analysis, view->node)->plain ||
        analysis_type(analysis, whole)->plain != base->plain)
        return false;
    // A base that the graph itself takes as a view may lie anywhere.
    if (viewed_by(analysis, view->base) && !graph_has(analysis->graph, view->base, NODE_CREATED))
        return false;
    Value offset = base->offset.kind == VALUE_UNSET ? value_int(0) : base->offset;
    const Type *written = place_in(analysis, view->node, view->base, offset);
    const Type *read = place_in(analysis, node, whole, offset);
    return written && read && written->plain == read->plain &&
           value_identical(written->offset, read->offset);
}

// The node that gives the base once all its views are undone.
static NodeId whole_of(const UnpackedCall *unpacked, const View *view) {
    NodeId whole = 0;
    for (uint32_t i = 0; i < unpacked->views.count; i++)
        if (unpacked->views.items[i].placement.base == view->placement.base)
            whole = unpacked->views.items[i].undone;
    return whole;
}

static void shorten_reads(Labels *labels, UnpackedCall *unpacked, View *view) {
    Analysis *analysis = labels->analysis;
    Graph *graph = analysis->graph;
    NodeId whole = whole_of(unpacked, view);
    IdVec views = {0};
    if (!list_views(analysis, whole, &views))
        return;
    for (uint32_t i = 1; i < views.count; i++) {
        NodeId detour = views.items[i];
        if (!is_same_view(analysis, view, whole, detour))
            continue;
        for (UseId use = graph_node(graph, detour)->users, next; use; use = next) {
            next = graph->uses.items[use].next;
            if (!may_read_either(analysis, use, whole))
                continue;
            VEC_PUSH(analysis->pool, view->shortcuts, (Shortcut){use, detour});
            if (!try_shortcut(labels, use, view_written(graph, view)))
                view->shortcuts.count--;
        }
    }
}

static bool is_alone_in_base(const UnpackedCall *unpacked, const View *view) {
    for (uint32_t i = 0; i < unpacked->views.count; i++)
        if (&unpacked->views.items[i] != view &&
            unpacked->views.items[i].placement.base == view->placement.base)
            return false;
    return view->undone != 0;
}

// Takes `first->undone` out, if all that needs it is the second write to the same view.
static void skip_undoing(Graph *graph, View *first, View *second) {
    if (first->shortcuts.count != 1 || first->shortcuts.items[0].detour != second->node ||
        graph_node(graph, second->node)->users || first->scatters != second->scatters)
        return;
    FOR_EACH_USE (graph, first->undone, use)
        if (graph_user(graph, use) != second->node && graph_user(graph, use) != second->undone)
            return;
    first->shortcuts.count = 0;
    second->earlier = first;
    if (second->scatters)
        rewire_quietly(graph, graph_node(graph, second->undone)->inputs,
                       graph_input(graph, first->undone, 0));
    graph_erase(graph, second->node);
    graph_erase(graph, first->undone);
}

bool take_shortcuts(Labels *labels, const UnpackedCalls *all) {
    Analysis *analysis = labels->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    Table by_undone = {0};
    bool any = false;
    for (uint32_t i = 0; i < all->count; i++) {
        UnpackedCall *unpacked = all->items[i];
        for (uint32_t j = 0; j < unpacked->views.count; j++) {
            View *view = &unpacked->views.items[j];
            if (!view->undone)
                continue;
            shorten_reads(labels, unpacked, view);
            any |= view->shortcuts.count > 0;
            if (!is_alone_in_base(unpacked, view))
                continue;
            View *earlier = table_get(&by_undone, view->base);
            if (earlier)
                skip_undoing(analysis->graph, earlier, view);
            table_add(analysis->scratch, &by_undone, view->undone, view);
        }
    }
    pool_release(analysis->scratch, mark);
    return any;
}

// ---- Putting the detours back ----

static bool has_same_type(const Analysis *analysis, NodeId a, NodeId b) {
    const Type *first = analysis->graph->types.all.items[analysis->nodes.items[a].type];
    const Type *second = analysis->graph->types.all.items[analysis->nodes.items[b].type];
    return first && second && first->plain == second->plain;
}

// The use by which a wrapped call takes the tensor whose new value this is; else 0.
static UseId use_written(Analysis *analysis, NodeId value) {
    const Graph *graph = analysis->graph;
    if (!analysis_is_result(analysis, value))
        return 0;
    NodeId call = graph_input(graph, value, 0);
    const CallInfo *info = analysis_call_info(analysis, call);
    for (uint32_t i = 0; info->written_results && i < info->bound_calls[0].op->signature.count;
         i++) {
        Value operand = info->bound_calls[0].operands[i];
        if (operand.kind == VALUE_HOLE &&
            info->written_results[i] == analysis_result_index(analysis, value))
            return graph_node(graph, call)->inputs + operand.count;
    }
    return 0;
}

// Whether an erased node's inputs from `first` on are all there before `place`.
static bool inputs_precede(const Graph *graph, NodeId node, uint32_t first, NodeId place) {
    for (uint32_t i = first; i < graph_input_count(graph, node); i++)
        if (!graph_has(graph, graph_input(graph, node, i), NODE_LIVE) ||
            !graph_before(graph, graph_input(graph, node, i), place))
            return false;
    return true;
}

static void attach_again(Graph *graph, NodeId node, NodeId after) {
    graph_attach(graph, node, after);
    graph_node(graph, node)->flags &= ~(uint32_t)NODE_ERASED;
}

// Undoes skip_undoing. If the two calls have become one, the first view takes over the undoing.
static void restore_undoing(Analysis *analysis, View *first, View *second) {
    Graph *graph = analysis->graph;
    if (!second->undone || !graph_has(graph, second->undone, NODE_LIVE))
        return;
    UseId use = use_written(analysis, view_written(graph, second));
    NodeId written = use ? graph->uses.items[use].value : 0;
    if (!written || !use_written(analysis, written) ||
        !has_same_type(analysis, written, second->node)) {
        first->undone = second->undone;
        second->undone = 0;
        return;
    }
    Use *inputs = graph->uses.items + graph_node(graph, first->undone)->inputs;
    inputs[first->scatters].value = written;
    if (first->scatters)
        inputs[0].value = graph_input(graph, second->undone, 0);
    NodeId call = graph_user(graph, use);
    if (!inputs_precede(graph, first->undone, 0, graph_node(graph, written)->next) ||
        !inputs_precede(graph, second->node, 1, call))
        return;
    attach_again(graph, first->undone, written);
    attach_again(graph, second->node, graph_node(graph, call)->previous);
    rewire_quietly(graph, use, second->node);
    if (second->scatters)
        rewire_quietly(graph, graph_node(graph, second->undone)->inputs, first->undone);
}

// Moves the views of a detour, and the undoing beneath them, in front of a reader that a rule has
// put earlier. False if they read something that comes later.
static bool put_before(Analysis *analysis, const View *view, NodeId node, NodeId reader) {
    Graph *graph = analysis->graph;
    if (graph_before(graph, node, reader))
        return true;
    NodeId viewed = viewed_by(analysis, node);
    if (node != view->undone && (!viewed || !put_before(analysis, view, viewed, reader)))
        return false;
    if (!inputs_precede(graph, node, 0, reader))
        return false;
    graph_move(graph, node, graph_node(graph, reader)->previous);
    return true;
}

// Whether the use can read the detour again, which then lies before it.
static bool prepare_detour(Analysis *analysis, const View *view, UseId use, NodeId detour) {
    const Graph *graph = analysis->graph;
    NodeId user = graph_user(graph, use);
    NodeId value = graph->uses.items[use].value;
    return graph_has(graph, user, NODE_LIVE) && graph_has(graph, detour, NODE_LIVE) &&
           graph_has(graph, view->undone, NODE_LIVE) && value == view_written(graph, view) &&
           analysis_is_result(analysis, value) && user != view->undone &&
           has_same_type(analysis, value, detour) && may_read_either(analysis, use, detour) &&
           put_before(analysis, view, detour, user);
}

static void erase_unused_views(Analysis *analysis, NodeId node) {
    Graph *graph = analysis->graph;
    while (graph_has(graph, node, NODE_LIVE) && !graph_has(graph, node, NODE_PINNED) &&
           !graph_node(graph, node)->users && viewed_by(analysis, node)) {
        graph_erase(graph, node);
        node = viewed_by(analysis, node);
    }
}

static void restore_reads(Analysis *analysis, View *view) {
    Graph *graph = analysis->graph;
    for (uint32_t i = 0; i < view->shortcuts.count; i++) {
        Shortcut shortcut = view->shortcuts.items[i];
        NodeId user = graph_user(graph, shortcut.use);
        if (prepare_detour(analysis, view, shortcut.use, shortcut.detour))
            rewire_quietly(graph, shortcut.use, shortcut.detour);
        else if (graph_has(graph, user, NODE_LIVE))
            graph_node(graph, user)->flags |= NODE_CHANGED;
    }
    // The readers that rules have made.
    NodeId detour = view->shortcuts.items[0].detour;
    for (UseId use = graph_node(graph, view_written(graph, view))->users, next; use; use = next) {
        next = graph->uses.items[use].next;
        if (prepare_detour(analysis, view, use, detour))
            graph_rewire(graph, use, detour);
    }
    for (uint32_t i = 0; i < view->shortcuts.count; i++)
        erase_unused_views(analysis, view->shortcuts.items[i].detour);
    view->shortcuts.count = 0;
}

void restore_detours(Analysis *analysis, const UnpackedCalls *all) {
    for (uint32_t i = all->count; i-- > 0;) {
        for (uint32_t j = 0; j < all->items[i]->views.count; j++) {
            View *view = &all->items[i]->views.items[j];
            if (view->shortcuts.count)
                restore_reads(analysis, view);
            if (view->earlier)
                restore_undoing(analysis, view->earlier, view);
            view->earlier = NULL;
        }
    }
}
