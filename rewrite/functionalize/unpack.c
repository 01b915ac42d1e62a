// Unpacking a call that writes in place, so that each tensor it writes has a node before the call
// and after it. rewrite/functionalize/unpacked_call.h has the picture. The new nodes are planned
// first, detached; a call for which any of them cannot be made stays as it is.
#include "rewrite/functionalize/unpacked_call.h"

typedef struct Unpacker {
    Analysis *analysis;
    Evaluator evaluator;
    UnpackedCall unpacked;
    const Op *op;
    Call call; // the old one, with its holes filled
} Unpacker;

// The node for a written tensor. NONE if the argument is None, UNKNOWN if it can have no node.
static Value plan_tensor(Unpacker *unpacker, uint32_t parameter, int64_t item, const char *name) {
    Analysis *analysis = unpacker->analysis;
    Evaluator *evaluator = &unpacker->evaluator;
    View view = {.parameter = parameter, .item = item};
    if (!wrapper_placement(analysis->scratch, &unpacker->call, name, &view.placement))
        return UNKNOWN_VALUE;
    if (view.placement.base == NO_BASE)
        return NONE_VALUE;
    for (uint32_t i = 0; i < VIEW_NUMBERS; i++)
        view.placement.view[i] = value_copy(analysis->pool, view.placement.view[i]);
    evaluator->sources = &wrapper_bases(&unpacker->call).items[view.placement.base];
    evaluator->source_count = 1;
    if (evaluator->sources->kind != VALUE_NODE)
        return UNKNOWN_VALUE;
    view.base = evaluator->sources->node;
    if (!view_plan(evaluator, &view))
        return UNKNOWN_VALUE;
    // Each view is about to be written as a copy, so the op must not see one through another.
    for (uint32_t i = 0; i < unpacker->unpacked.views.count; i++) {
        const View *other = &unpacker->unpacked.views.items[i];
        if (other->placement.base == view.placement.base &&
            !views_are_disjoint(evaluator, other, &view))
            return UNKNOWN_VALUE;
    }
    VEC_PUSH(analysis->pool, unpacker->unpacked.views, view);
    return value_node(view.node);
}

// An argument that an unwrapped call writes, or UNKNOWN.
static Value plan_unwrapped(Unpacker *unpacker, uint32_t parameter, int64_t item, Value given) {
    Analysis *analysis = unpacker->analysis;
    for (uint32_t i = 0; given.kind == VALUE_LIST && item < 0 && i < given.count; i++)
        if (plan_unwrapped(unpacker, parameter, i, given.items[i]).kind == VALUE_UNKNOWN)
            return UNKNOWN_VALUE;
    if (given.kind == VALUE_NONE || (given.kind == VALUE_LIST && item < 0))
        return given;
    if (given.kind != VALUE_NODE ||
        !is_private_until(analysis, given.node, unpacker->unpacked.old) ||
        analysis_type(analysis, given.node)->grad == GRAD_NEEDED)
        return UNKNOWN_VALUE;
    View view = {.parameter = parameter, .item = item, .base = given.node, .node = given.node};
    VEC_PUSH(analysis->pool, unpacker->unpacked.views, view);
    return given;
}

static Value plan_written(Unpacker *unpacker, uint32_t place, Value given) {
    Pool *scratch = unpacker->analysis->scratch;
    if (unpacker->unpacked.unwrapped)
        return plan_unwrapped(unpacker, place, -1, given);
    const Parameter *parameter = &unpacker->op->signature.parameters[place];
    if (!parameter->is_list)
        return plan_tensor(unpacker, place, -1, parameter->name);
    Value length = wrapper_list_length(scratch, &unpacker->call, parameter->name);
    if (length.kind != VALUE_INT)
        return length;
    Value *items = POOL_ARRAY(scratch, Value, (size_t)length.integer);
    for (uint32_t i = 0; i < length.integer; i++) {
        items[i] =
            plan_tensor(unpacker, place, i, pool_format(scratch, "%s_%u", parameter->name, i));
        if (items[i].kind == VALUE_UNKNOWN)
            return items[i];
    }
    return value_items(VALUE_LIST, items, (uint32_t)length.integer);
}

static bool plan_call(Unpacker *unpacker) {
    Analysis *analysis = unpacker->analysis;
    UnpackedCall *unpacked = &unpacker->unpacked;
    const Signature *signature = &unpacker->op->signature;
    const Value *given = analysis_call_info(analysis, unpacked->old)->bound_calls[0].operands;
    Value *operands = POOL_ARRAY(analysis->scratch, Value, signature->count);
    for (uint32_t i = 0; i < signature->count; i++) {
        operands[i] = graph_fill(analysis->graph, unpacked->old, given[i], analysis->scratch);
        if (signature->parameters[i].written)
            operands[i] = plan_written(unpacker, i, operands[i]);
        if (!value_is_known(operands[i]))
            return false;
    }
    Value call = wrapper_make(&unpacker->evaluator, NULL,
                              &(BoundCall){.op = unpacker->op, .operands = operands});
    if (call.kind != VALUE_NODE || !analysis_call_info(analysis, call.node)->written_results)
        return false;
    if (analysis->host->infer && analysis_type(analysis, call.node)->kind == TYPE_UNKNOWN)
        return false;
    unpacked->call = call.node;
    for (uint32_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].written && operands[i].kind == VALUE_LIST)
            analysis_make_result(analysis, call.node,
                                 analysis_call_info(analysis, call.node)->written_results[i]);
    unpacked->last_list = analysis->graph->nodes.count - 1;
    return true;
}

NodeId typed_like(Analysis *analysis, NodeId node, NodeId model) {
    uint32_t type = analysis_type(analysis, model)->id;
    if (node)
        analysis->nodes.items[node].type = type;
    return node;
}

static NodeId plan_new_value(Unpacker *unpacker, const View *view) {
    Analysis *analysis = unpacker->analysis;
    NodeId call = unpacker->unpacked.call;
    int32_t index = analysis_call_info(analysis, call)->written_results[view->parameter];
    NodeId value =
        view->item < 0
            ? analysis_make_result(analysis, call, index)
            : analysis_make_result(analysis, analysis_result(analysis, call, index), view->item);
    return typed_like(analysis, value, view->node);
}

// The node that takes the place of one of the old call's results, or 0.
static NodeId plan_stand_in(Unpacker *unpacker, NodeId old) {
    Analysis *analysis = unpacker->analysis;
    UnpackedCall *unpacked = &unpacker->unpacked;
    int64_t index = analysis_result_index(analysis, old);
    int64_t base = index - wrapper_first_written(unpacker->op);
    if (base < 0)
        return typed_like(analysis, analysis_make_result(analysis, unpacked->call, index), old);
    NodeId whole = 0;
    for (uint32_t i = 0; i < unpacked->views.count; i++) {
        View *view = &unpacked->views.items[i];
        if (view->placement.base != base)
            continue;
        NodeId value = plan_new_value(unpacker, view);
        if (view->undo)
            value = view_undo(&unpacker->evaluator, view, whole ? whole : view->base, value);
        whole = typed_like(analysis, value, old);
        if (!whole)
            break;
    }
    return whole;
}

static bool plan_results(Unpacker *unpacker) {
    Analysis *analysis = unpacker->analysis;
    UnpackedCall *unpacked = &unpacker->unpacked;
    const Graph *graph = analysis->graph;
    FOR_EACH_USE (graph, unpacked->old, use) {
        NodeId old = graph_user(graph, use);
        if (unpacked->unwrapped || !analysis_is_result(analysis, old) ||
            graph_has(graph, old, NODE_PINNED))
            return false;
        UnpackedResult result = {.old = old, .stand_in = plan_stand_in(unpacker, old)};
        if (!result.stand_in)
            return false;
        VEC_PUSH(analysis->pool, unpacked->results, result);
    }
    for (uint32_t i = 0; unpacked->unwrapped && i < unpacked->views.count; i++) {
        UnpackedResult result = {.old = unpacked->views.items[i].base,
                                 .stand_in = plan_new_value(unpacker, &unpacked->views.items[i])};
        VEC_PUSH(analysis->pool, unpacked->results, result);
    }
    unpacked->last = graph->nodes.count - 1;
    return true;
}

// Records how the new nodes are wired, so that repacking can tell what the rules have changed.
static void note_inputs(Analysis *analysis, UnpackedCall *unpacked) {
    const Graph *graph = analysis->graph;
    Table readers = {0};
    for (NodeId node = unpacked->first; node <= unpacked->last; node++) {
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
            NodeId input = graph_input(graph, node, i);
            UseId use = graph_node(graph, node)->inputs + i;
            VEC_PUSH(analysis->pool, unpacked->inputs, input);
            if (!table_get(&readers, input))
                table_add(analysis->scratch, &readers, input,
                          pool_copy(analysis->scratch, &use, sizeof use));
        }
    }
    unpacked->new_uses = POOL_ARRAY(analysis->pool, UseId, graph_input_count(graph, unpacked->old));
    for (uint32_t i = 0; i < graph_input_count(graph, unpacked->old); i++) {
        const UseId *new_use = table_get(&readers, graph_input(graph, unpacked->old, i));
        unpacked->new_uses[i] = new_use ? *new_use : 0;
    }
}

void attach_new_nodes(Analysis *analysis, NodeId first, NodeId last, NodeId after) {
    for (NodeId node = first; node <= last; after = node++) {
        graph_attach(analysis->graph, node, after);
        graph_node(analysis->graph, node)->flags |= NODE_CREATED;
        graph_node(analysis->graph, node)->type = analysis->nodes.items[node].type;
    }
}

void rewire_quietly(Graph *graph, UseId use, NodeId value) {
    Node *user = graph_node(graph, graph_user(graph, use));
    uint32_t flags = user->flags;
    graph_rewire(graph, use, value);
    user->flags = flags;
}

void replace_quietly(Graph *graph, NodeId from, NodeId to) {
    while (graph_node(graph, from)->users)
        rewire_quietly(graph, graph_node(graph, from)->users, to);
    graph_erase(graph, from);
}

void erase_if_unused(Graph *graph, NodeId node) {
    if (node && graph_has(graph, node, NODE_LIVE) && !graph_has(graph, node, NODE_PINNED) &&
        !graph_node(graph, node)->users)
        graph_erase(graph, node);
}

void flag_users_changed(Graph *graph, NodeId node) {
    FOR_EACH_USE (graph, node, use)
        graph_node(graph, graph_user(graph, use))->flags |= NODE_CHANGED;
}

bool is_only_user(const Graph *graph, NodeId node, NodeId user) {
    UseId use = graph_node(graph, node)->users;
    return use && graph_user(graph, use) == user && !graph->uses.items[use].next;
}

typedef struct Versions {
    NodeId original; // of a stand-in
    NodeId latest;   // of an original that unwrapped calls have written: the last one's stand-in
} Versions;

// One pass over the graph. A reader of a tensor that unwrapped calls write gets its latest version
// when the pass comes to it, and so moves once however many of them there are.
typedef struct UnpackingPass {
    Analysis *analysis;
    const Automaton *automaton;
    UnpackedCalls *all;
    NodeId node;
    VEC(Versions) versions; // by node
} UnpackingPass;

static NodeId original_of(const UnpackingPass *pass, NodeId node) {
    NodeId original = node < pass->versions.count ? pass->versions.items[node].original : 0;
    return original ? original : node;
}

static void read_latest_versions(const UnpackingPass *pass) {
    Graph *graph = pass->analysis->graph;
    for (uint32_t i = 0; i < graph_input_count(graph, pass->node); i++) {
        NodeId original = original_of(pass, graph_input(graph, pass->node, i));
        if (original < pass->versions.count && pass->versions.items[original].latest)
            rewire_quietly(graph, graph_node(graph, pass->node)->inputs + i,
                           pass->versions.items[original].latest);
    }
}

static void commit_unpacking(UnpackingPass *pass, const UnpackedCall *unpacked) {
    Analysis *analysis = pass->analysis;
    NodeId last = unpacked->last_list;
    attach_new_nodes(analysis, unpacked->first, last, unpacked->old);
    for (uint32_t i = 0; i < unpacked->results.count; i++) {
        UnpackedResult result = unpacked->results.items[i];
        attach_new_nodes(analysis, last + 1, result.stand_in,
                         unpacked->unwrapped ? last : result.old);
        NodeId original = unpacked->results.items[i].original = original_of(pass, result.old);
        pass->versions.items[result.stand_in].original = original;
        if (unpacked->unwrapped)
            pass->versions.items[original].latest = result.stand_in;
        else
            replace_quietly(analysis->graph, result.old, result.stand_in);
        last = result.stand_in;
    }
    graph_erase(analysis->graph, unpacked->old);
}

// Gives the node that now stands where this one did.
static NodeId unpack_call(UnpackingPass *pass, NodeId node) {
    Analysis *analysis = pass->analysis;
    Graph *graph = analysis->graph;
    PoolMark mark = pool_mark(analysis->scratch);
    Unpacker unpacker = {
        .analysis = analysis,
        .evaluator = {.analysis = analysis, .scratch = analysis->scratch, .in_rule = true},
        .unpacked = {.old = node,
                     .unwrapped = !analysis_call_info(analysis, node)->wrapper,
                     .first = graph->nodes.count},
        .op = analysis_call_info(analysis, node)->bound_calls[0].op,
        .call = graph_filled_call(graph, node, analysis->scratch)};
    UnpackedCall *unpacked = &unpacker.unpacked;
    analysis->origin = graph_origin(graph, node);
    bool planned = plan_call(&unpacker) && plan_results(&unpacker);
    if (planned) {
        for (NodeId made = unpacked->first; made <= unpacked->last_list; made++)
            analysis_type(analysis, made);
        if (unpacked->unwrapped)
            analysis_take_as_unwrapped(analysis, unpacked->call);
        note_inputs(analysis, unpacked);
        VEC_COVER(analysis->pool, pass->versions, graph->nodes.count);
        UnpackedCall *kept = pool_copy(analysis->pool, unpacked, sizeof *unpacked);
        VEC_PUSH(analysis->pool, *pass->all, kept);
        commit_unpacking(pass, kept);
    } else {
        graph_discard_from(graph, unpacked->first);
    }
    analysis->planned_from = graph->nodes.count;
    pool_release(analysis->scratch, mark);
    return planned ? unpacked->call : node;
}

static bool wants_unpacking(const CallInfo *info, const Automaton *automaton) {
    const Op *op = info->kind == CALL_OP ? info->bound_calls[0].op : NULL;
    if (!op || op->id >= automaton->op_count || !automaton->by_op[op->id].count)
        return false;
    return info->wrapper ? wrapper_hides_call(info) : has_functional_form(op);
}

static void run_pass(void *argument) {
    UnpackingPass *pass = argument;
    const Graph *graph = pass->analysis->graph;
    for (; pass->node; pass->node = graph_node(graph, pass->node)->next) {
        read_latest_versions(pass);
        if (wants_unpacking(analysis_call_info(pass->analysis, pass->node), pass->automaton) &&
            !graph_has(graph, pass->node, NODE_PINNED))
            pass->node = unpack_call(pass, pass->node);
    }
}

bool unpack_calls(Analysis *analysis, const Automaton *automaton, UnpackedCalls *unpacked) {
    bool any = false;
    for (uint32_t i = 1; i < analysis->call_infos.count; i++)
        any |= wants_unpacking(analysis->call_infos.items[i], automaton);
    if (!any)
        return false;
    const Graph *graph = analysis->graph;
    UnpackingPass pass = {.analysis = analysis,
                          .automaton = automaton,
                          .all = unpacked,
                          .node = graph_node(graph, 0)->next};
    if (report_guard(analysis->pool->report, run_pass, &pass))
        return true;
    // After a failure too, the remaining readers must see the writes so far.
    for (; pass.node; pass.node = graph_node(graph, pass.node)->next)
        read_latest_versions(&pass);
    report_leave(analysis->pool->report);
}
