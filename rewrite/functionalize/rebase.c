// A rule may give a new call several views of one buffer to write, or one view while others are
// still to be read. The wrapper takes each view as a base of its own, and the host would copy it,
// since the storage is in use. So once the rules are done, the call is made again on the buffer:
//
//     call = wrapper(op, [q, k])                 call = wrapper(op, [buffer], numbers)
//     reader(call[1], call[2], v)          ->    new = call[1]
//                                                reader(as_strided(new, q's numbers), ...)
//
// The values are the same if no written view overlaps another, or a view that is read later. Those
// all come to share storage, so each op that reads one must be blind to that.
#include "rewrite/functionalize/unpacked_call.h"
#include "rewrite/functionalize/views.h"

typedef struct Rebaser {
    Analysis *analysis;
    Evaluator evaluator;
    NodeId call;
    const CallInfo *info;
    Value *operands; // by parameter
    Value base;
    IdVec views;   // the base, and all its views
    IdVec written; // those that the call writes
    IdVec later;   // the uses of others, after the call
    Table places;  // the types of those views, with their offsets in the buffer
} Rebaser;

// For a node that `find_place` has accepted.
static View view_of(const Rebaser *rebaser, NodeId node) {
    const Type *type = table_get(&rebaser->places, node);
    View view = {.base_type = analysis_type(rebaser->analysis, rebaser->base.node),
                 .scatters = true};
    view.placement.view[VIEW_SIZE] = value_items(VALUE_LIST, type->shape, type->count);
    view.placement.view[VIEW_STRIDE] = value_items(VALUE_LIST, type->strides, type->count);
    view.placement.view[VIEW_OFFSET] = type->offset;
    return view;
}

static bool find_place(Rebaser *rebaser, NodeId node) {
    if (table_get(&rebaser->places, node))
        return true;
    const Type *type = place_in(rebaser->analysis, node, rebaser->base.node, value_int(0));
    if (!type || type->plain != analysis_type(rebaser->analysis, node)->plain)
        return false;
    table_add(rebaser->analysis->scratch, &rebaser->places, node, type);
    return true;
}

static bool is_apart_from_written(Rebaser *rebaser, NodeId node) {
    if (!find_place(rebaser, node))
        return false;
    View view = view_of(rebaser, node);
    for (uint32_t i = 0; i < rebaser->written.count; i++) {
        View other = view_of(rebaser, rebaser->written.items[i]);
        if (!views_are_disjoint(&rebaser->evaluator, &view, &other))
            return false;
    }
    return true;
}

static bool writes_view(const Rebaser *rebaser, uint32_t parameter) {
    Value operand = rebaser->operands[parameter];
    return rebaser->info->written_results[parameter] >= 0 && operand.kind == VALUE_NODE &&
           base_of(rebaser->analysis, operand.node) == rebaser->base.node;
}

// Whether the graph allocates it, as a plain and contiguous tensor.
static bool is_own_buffer(Analysis *analysis, NodeId base) {
    const Type *type = analysis_type(analysis, base);
    NodeId op = analysis_is_result(analysis, base) ? graph_input(analysis->graph, base, 0) : base;
    return reads_only_values(analysis, op) && !analysis_call_info(analysis, op)->wrapper &&
           type->kind == TYPE_TENSOR && !analysis_facts(analysis, op)->copies.count &&
           (type->offset.kind == VALUE_UNSET || value_is_int(type->offset, 0)) &&
           type_is_contiguous(&analysis->graph->types, type) == TRUTH_YES;
}

static bool find_written(Rebaser *rebaser) {
    for (uint32_t i = 0; i < rebaser->info->bound_calls[0].op->signature.count; i++) {
        if (!writes_view(rebaser, i))
            continue;
        if (!is_apart_from_written(rebaser, rebaser->operands[i].node))
            return false;
        VEC_PUSH(rebaser->analysis->scratch, rebaser->written, rebaser->operands[i].node);
    }
    return true;
}

// Whether a wrapped call takes the use as a tensor that it writes.
static bool is_written_by(const Analysis *analysis, UseId use) {
    const CallInfo *info = analysis_call_info(analysis, graph_user(analysis->graph, use));
    if (!info->wrapper || !info->written_results)
        return info->wrapper != 0;
    for (uint32_t i = 0; i < info->bound_calls[0].op->signature.count; i++) {
        Value operand = info->bound_calls[0].operands[i];
        if (info->written_results[i] >= 0 && operand.has_holes &&
            (operand.kind != VALUE_HOLE || operand.count == graph_use_index(analysis->graph, use)))
            return true;
    }
    return false;
}

// Judges one use of the buffer or of a view, and lists it if it is to read the new buffer.
static bool take_use(Rebaser *rebaser, NodeId view, UseId use) {
    Analysis *analysis = rebaser->analysis;
    NodeId user = graph_user(analysis->graph, use);
    if (viewed_by(analysis, user) == view ||
        (analysis_call_info(analysis, user)->facts.certain_tags & TAG_READS_TYPE_ONLY))
        return true;
    if (is_written_by(analysis, use))
        return user == rebaser->call;
    if (!reads_only_values(analysis, user))
        return false;
    if (graph_before(analysis->graph, user, rebaser->call))
        return true;
    if (user != rebaser->call)
        VEC_PUSH(analysis->scratch, rebaser->later, use);
    return is_apart_from_written(rebaser, view);
}

static bool is_read_for_values(Analysis *analysis, NodeId tensor) {
    const Graph *graph = analysis->graph;
    IdVec views = {0};
    if (!list_views(analysis, tensor, &views))
        return false;
    for (uint32_t i = 0; i < views.count; i++)
        FOR_EACH_USE (graph, views.items[i], use)
            if (viewed_by(analysis, graph_user(graph, use)) != views.items[i] &&
                (!reads_only_values(analysis, graph_user(graph, use)) ||
                 is_written_by(analysis, use)))
                return false;
    return true;
}

// The parameter whose new value a result of the call is, or -1.
static int64_t parameter_of(const Rebaser *rebaser, NodeId result) {
    for (uint32_t i = 0; i < rebaser->info->bound_calls[0].op->signature.count; i++)
        if (rebaser->info->written_results[i] == analysis_result_index(rebaser->analysis, result))
            return i;
    return -1;
}

static bool can_rebase(Rebaser *rebaser) {
    Analysis *analysis = rebaser->analysis;
    const Graph *graph = analysis->graph;
    if (!is_own_buffer(analysis, rebaser->base.node) || !find_written(rebaser) ||
        !list_views(analysis, rebaser->base.node, &rebaser->views))
        return false;
    for (uint32_t i = 0; i < rebaser->views.count; i++)
        FOR_EACH_USE (graph, rebaser->views.items[i], use)
            if (!take_use(rebaser, rebaser->views.items[i], use))
                return false;
    FOR_EACH_USE (graph, rebaser->call, use) {
        NodeId result = graph_user(graph, use);
        if (!analysis_is_result(analysis, result) || graph_has(graph, result, NODE_PINNED))
            return false;
        int64_t parameter = parameter_of(rebaser, result);
        if (parameter >= 0 && writes_view(rebaser, (uint32_t)parameter) &&
            !is_read_for_values(analysis, result))
            return false;
    }
    return rebaser->written.count + rebaser->later.count > 1;
}

// With nodes for its symbolic numbers. Its base is NO_BASE if one cannot be made.
static Placement plan_placement(Rebaser *rebaser, NodeId view) {
    Placement placement = view_of(rebaser, view).placement;
    for (uint32_t i = VIEW_SIZE; i <= VIEW_OFFSET; i++) {
        placement.view[i] = emit_value(&rebaser->evaluator, NULL, placement.view[i]);
        if (placement.view[i].kind == VALUE_UNKNOWN)
            placement.base = NO_BASE;
    }
    return placement;
}

// The buffer is its first base. Gives 0 if it cannot be made.
static NodeId plan_call(Rebaser *rebaser, Placement *placements) {
    Pool *scratch = rebaser->analysis->scratch;
    const Op *op = rebaser->info->bound_calls[0].op;
    ValueVec bases = {0};
    VEC_PUSH(scratch, bases, rebaser->base);
    for (uint32_t i = 0; i < op->signature.count; i++) {
        placements[i].base = NO_BASE;
        if (writes_view(rebaser, i)) {
            placements[i] = plan_placement(rebaser, rebaser->operands[i].node);
            if (placements[i].base == NO_BASE)
                return 0;
        } else if (op->signature.parameters[i].written && rebaser->operands[i].kind != VALUE_NONE) {
            placements[i].base = bases.count;
            VEC_PUSH(scratch, bases, rebaser->operands[i]);
        }
    }
    Value call = wrapper_make_placed(&rebaser->evaluator, NULL,
                                     &(BoundCall){.op = op, .operands = rebaser->operands},
                                     placements, value_items(VALUE_LIST, bases.items, bases.count));
    return call.kind == VALUE_NODE ? call.node : 0;
}

// The same view of the new buffer, or 0.
static NodeId plan_view(Rebaser *rebaser, NodeId buffer, NodeId view) {
    Placement placement = plan_placement(rebaser, view);
    const OpRef *op = ops_spelled(rebaser->analysis->ops, "engine.as_strided");
    Value arguments[] = {value_node(buffer), placement.view[VIEW_SIZE], placement.view[VIEW_STRIDE],
                         placement.view[VIEW_OFFSET]};
    if (!op || placement.base == NO_BASE)
        return 0;
    Value made = emit_call(&rebaser->evaluator, NULL, op,
                           &(Call){.count = COUNT_OF(arguments), .arguments = arguments});
    return typed_like(rebaser->analysis, made.kind == VALUE_NODE ? made.node : 0, view);
}

// Lists a new node for each use in `later`, and then for each result of the call.
static bool plan_nodes(Rebaser *rebaser, IdVec *made) {
    Analysis *analysis = rebaser->analysis;
    const Graph *graph = analysis->graph;
    const Op *op = rebaser->info->bound_calls[0].op;
    Placement *placements = POOL_ARRAY(analysis->scratch, Placement, op->signature.count);
    NodeId call = plan_call(rebaser, placements);
    if (!call)
        return false;
    NodeId buffer =
        typed_like(analysis, analysis_make_result(analysis, call, wrapper_first_written(op)),
                   rebaser->base.node);
    for (uint32_t i = 0; i < rebaser->later.count; i++) {
        NodeId view = plan_view(rebaser, buffer, graph->uses.items[rebaser->later.items[i]].value);
        VEC_PUSH(analysis->scratch, *made, view);
    }
    FOR_EACH_USE (graph, rebaser->call, use) {
        NodeId old = graph_user(graph, use);
        int64_t parameter = parameter_of(rebaser, old);
        int64_t index = parameter < 0 ? analysis_result_index(analysis, old)
                                      : wrapper_first_written(op) + placements[parameter].base;
        NodeId new = 0;
        if (parameter >= 0 && writes_view(rebaser, (uint32_t)parameter))
            new = plan_view(rebaser, buffer, rebaser->operands[parameter].node);
        else if (parameter < 0 || placements[parameter].base != NO_BASE)
            new = typed_like(analysis, analysis_make_result(analysis, call, index), old);
        VEC_PUSH(analysis->scratch, *made, new);
    }
    for (uint32_t i = 0; i < made->count; i++)
        if (!made->items[i])
            return false;
    return true;
}

static bool rebase(Rebaser *rebaser) {
    Analysis *analysis = rebaser->analysis;
    Graph *graph = analysis->graph;
    NodeId first = graph->nodes.count;
    analysis->origin = graph_origin(graph, rebaser->call);
    analysis->planned_from = first;
    IdVec made = {0};
    if (!plan_nodes(rebaser, &made)) {
        graph_discard_from(graph, first);
        return false;
    }
    attach_new_nodes(analysis, first, graph->nodes.count - 1, rebaser->call);
    for (uint32_t i = 0; i < rebaser->later.count; i++)
        graph_rewire(graph, rebaser->later.items[i], made.items[i]);
    for (uint32_t i = rebaser->later.count; i < made.count; i++) {
        NodeId old = graph_user(graph, graph_node(graph, rebaser->call)->users);
        flag_users_changed(graph, old);
        replace_quietly(graph, old, made.items[i]);
    }
    graph_erase(graph, rebaser->call);
    for (NodeId node = graph->nodes.count; node-- > first;)
        if (!analysis_call_info(analysis, node)->wrapper)
            erase_if_unused(graph, node);
    for (uint32_t i = rebaser->views.count; i-- > 1;)
        erase_if_unused(graph, rebaser->views.items[i]);
    return true;
}

static void rebase_call(Analysis *analysis, NodeId call) {
    const CallInfo *info = analysis_call_info(analysis, call);
    uint32_t count = info->bound_calls[0].op->signature.count;
    Value *operands = POOL_ARRAY(analysis->scratch, Value, count);
    for (uint32_t i = 0; i < count; i++)
        operands[i] =
            graph_fill(analysis->graph, call, info->bound_calls[0].operands[i], analysis->scratch);
    for (uint32_t i = 0; i < count; i++) {
        if (info->written_results[i] < 0 || operands[i].kind != VALUE_NODE ||
            !viewed_by(analysis, operands[i].node))
            continue;
        Rebaser rebaser = {
            .analysis = analysis,
            .evaluator = {.analysis = analysis, .scratch = analysis->scratch, .in_rule = true},
            .call = call,
            .info = info,
            .operands = operands,
            .base = value_node(base_of(analysis, operands[i].node))};
        rebaser.evaluator.sources = &rebaser.base;
        rebaser.evaluator.source_count = 1;
        if (can_rebase(&rebaser) && rebase(&rebaser))
            return;
    }
}

static bool wants_rebasing(const CallInfo *info) {
    return info->wrapper == TAG_FUNCTIONALIZES_V2 && info->written_results && !info->is_unwrapped;
}

void rebase_new_calls(Analysis *analysis, NodeId first) {
    bool any = false;
    for (uint32_t i = 1; i < analysis->call_infos.count; i++)
        any |= wants_rebasing(analysis->call_infos.items[i]);
    // Autograd has still to see a pre-grad graph, and would follow each view.
    if (!any || analysis->stage == STAGE_PRE_GRAD)
        return;
    for (NodeId node = first, end = analysis->graph->nodes.count; node < end; node++) {
        PoolMark mark = pool_mark(analysis->scratch);
        if (graph_has(analysis->graph, node, NODE_LIVE) &&
            wants_rebasing(analysis_call_info(analysis, node)))
            rebase_call(analysis, node);
        pool_release(analysis->scratch, mark);
    }
}
