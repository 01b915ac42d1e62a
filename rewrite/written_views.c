// Version 2 of the functionalizing wrapper takes a written view as its base and some numbers, and
// returns the base, so a pattern finds no node for the argument, before the call or after. Where
// the view reshapes or permutes the whole base, the call is opened, for the length of a run, into
// what version 1 would have traced:
//
//     call = wrapper(op, base, geometry)         view = reshape(base)
//     result = call[1]                     ->    call = wrapper(op, view)
//                                                written = call[1]
//                                                result = reshape(written)
//
// Opening sets no flag on a node that stays. Closing revives the old nodes, so a call that no rule
// touched shows no edit; otherwise it sets the flags that were held back.
#include "rewrite/written_views.h"

#include "dsl/eval.h"

typedef struct View {
    NodeId base, node;     // `node` is 0 if the base is written as it is
    const OpRef *op;       // which makes the view, and undoes it
    Value back;            // the argument that undoes it
    const Type *base_type; // when the call was opened
} View;

typedef struct OpenedResult {
    NodeId old, written, back;
} OpenedResult;

typedef struct OpenedCall {
    NodeId old;
    NodeId first, call; // these and the nodes between them take the place of `old`
    uint32_t first_result;
    View *views; // by base
    uint32_t base_count;
    UseId *heirs; // by input of `old`: the new use that reads the same value, or 0
    VEC(OpenedResult) results;
} OpenedCall;

static const char geometry_words[][16] = {"size", "stride", "storage_offset"};
enum { SIZE, STRIDE, OFFSET };

static bool same_size(Evaluator *evaluator, Value a, Value b) {
    return values_equal(evaluator, NULL, a, b) == TRUTH_YES;
}

// Whether a dimension of the tensor is dimension `place` of the geometry.
static bool same_dimension(Evaluator *evaluator, const Type *tensor, uint32_t dimension,
                           const Value *geometry, uint32_t place) {
    Value size = tensor->shape[dimension];
    return same_size(evaluator, size, geometry[SIZE].items[place]) &&
           (same_size(evaluator, size, value_int(1)) ||
            same_size(evaluator, tensor->strides[dimension], geometry[STRIDE].items[place]));
}

static bool has_known_strides(const Type *type) {
    return type->kind == TYPE_TENSOR && type->strides && !type->strides_assumed;
}

static Value offset_of(const Type *type) {
    return type->offset.kind == VALUE_UNSET ? value_int(0) : type->offset;
}

static NodeId make_view(Evaluator *evaluator, const OpRef *op, NodeId base, Value argument) {
    Value arguments[] = {value_node(base), argument};
    Value made = op ? emit_call(evaluator, NULL, op, &(Call){.count = 2, .arguments = arguments})
                    : UNKNOWN_VALUE;
    return made.kind == VALUE_NODE ? made.node : 0;
}

static bool plan_permute(Evaluator *evaluator, View *view, const Value *geometry) {
    const Type *base = subject_type(evaluator->subject, view->base);
    uint32_t rank = base->count;
    Value *order = POOL_ARRAY(evaluator->scratch, Value, rank);
    Value *inverse = POOL_ARRAY(evaluator->scratch, Value, rank);
    if (geometry[SIZE].count != rank)
        return false;
    for (uint32_t place = 0; place < rank; place++) {
        uint32_t from = 0;
        while (from < rank && (inverse[from].kind != VALUE_UNSET ||
                               !same_dimension(evaluator, base, from, geometry, place)))
            from++;
        if (from == rank)
            return false;
        order[place] = value_int(from);
        inverse[from] = value_int(place);
    }
    view->op = ops_spelled(evaluator->subject->ops, "engine.permute");
    view->back = value_items(VALUE_LIST, inverse, rank);
    view->node = make_view(evaluator, view->op, view->base, value_items(VALUE_LIST, order, rank));
    return view->node != 0;
}

static bool plan_reshape(Evaluator *evaluator, View *view, const Value *geometry) {
    Subject *subject = evaluator->subject;
    Types *types = &subject->graph->types;
    const Type *base = subject_type(subject, view->base);
    uint32_t rank = geometry[SIZE].count;
    Value *shape = POOL_ARRAY(evaluator->scratch, Value, rank);
    Value *strides = POOL_ARRAY(evaluator->scratch, Value, rank);
    for (uint32_t i = 0; i < rank; i++) {
        shape[i] = as_number(evaluator, geometry[SIZE].items[i]);
        if (shape[i].kind != VALUE_INT && shape[i].kind != VALUE_SIZE)
            return false;
    }
    type_contiguous_strides(types, shape, rank, strides);
    Type dense = {.kind = TYPE_TENSOR, .count = rank, .shape = shape, .strides = strides};
    bool fits = type_is_contiguous(types, base) == TRUTH_YES &&
                same_size(evaluator, type_numel(types, base), type_numel(types, &dense));
    for (uint32_t i = 0; fits && i < rank; i++)
        fits = same_dimension(evaluator, &dense, i, geometry, i);
    if (!fits)
        return false;
    view->op = ops_spelled(subject->ops, "engine.reshape");
    view->back = emit_value(evaluator, NULL, value_items(VALUE_LIST, base->shape, base->count));
    view->node = make_view(evaluator, view->op, view->base, geometry[SIZE]);
    return view->node && view->back.kind != VALUE_UNKNOWN;
}

// False unless the view has each element of its base once.
static bool plan_view(Evaluator *evaluator, View *view, const Value *geometry) {
    const Type *base = subject_type(evaluator->subject, view->base);
    view->base_type = base;
    return has_known_strides(base) && value_is_sequence(geometry[SIZE]) &&
           value_is_sequence(geometry[STRIDE]) && geometry[SIZE].count == geometry[STRIDE].count &&
           geometry[SIZE].count <= MAX_RANK && geometry[OFFSET].kind != VALUE_UNSET &&
           same_size(evaluator, offset_of(base), geometry[OFFSET]) &&
           (plan_permute(evaluator, view, geometry) || plan_reshape(evaluator, view, geometry));
}

// Removes a keyword from a call whose arrays are the caller's own, and gives its value or UNSET.
static Value take_keyword(Call *call, const char *name) {
    Value *values = (Value *)call->arguments + (call->count - call->keyword_count);
    const char **keywords = (const char **)call->keywords;
    Value taken = {0};
    uint32_t kept = 0;
    for (uint32_t i = 0; i < call->keyword_count; i++) {
        if (same_text(keywords[i], name)) {
            taken = values[i];
        } else {
            values[kept] = values[i];
            keywords[kept++] = keywords[i];
        }
    }
    call->count -= call->keyword_count - kept;
    call->keyword_count = kept;
    return taken;
}

static Call filled_call(const Graph *graph, NodeId node, Pool *pool) {
    const Call *call = graph_call(graph, node);
    Value *arguments = POOL_ARRAY(pool, Value, call->count);
    for (uint32_t i = 0; i < call->count; i++)
        arguments[i] = graph_fill(graph, node, call->arguments[i], pool);
    return (Call){.form = call->form,
                  .hint = call->hint,
                  .target = call->target,
                  .count = call->count,
                  .keyword_count = call->keyword_count,
                  .arguments = arguments,
                  .keywords =
                      pool_copy(pool, call->keywords, call->keyword_count * sizeof(const char *))};
}

// Moves a written argument's geometry, if it has one, from the call to a node.
static bool plan_argument(Evaluator *evaluator, OpenedCall *opened, Call *call, const char *name) {
    Pool *pool = evaluator->scratch;
    Value geometry[COUNT_OF(geometry_words)];
    for (size_t i = 0; i < COUNT_OF(geometry_words); i++)
        geometry[i] = take_keyword(call, pool_format(pool, "_%s_%s", name, geometry_words[i]));
    if (geometry[SIZE].kind == VALUE_UNSET)
        return true;
    Value index = wrapper_keyword(call, pool_format(pool, "_%s_base_index", name));
    Value bases = wrapper_keyword(call, BASES_KEYWORD);
    if (index.kind != VALUE_INT || (uint64_t)index.integer >= opened->base_count ||
        bases.items[index.integer].kind != VALUE_NODE)
        return false;
    View *view = &opened->views[index.integer];
    Value *base = (Value *)&bases.items[index.integer];
    view->base = base->node;
    evaluator->sources = base;
    evaluator->source_count = 1;
    if (!plan_view(evaluator, view, geometry))
        return false;
    *base = value_node(view->node);
    return true;
}

static bool plan_call(Evaluator *evaluator, OpenedCall *opened) {
    Subject *subject = evaluator->subject;
    const Meaning *meaning = subject_meaning(subject, opened->old);
    const Signature *signature = &meaning->readings[0].op->signature;
    Call call = filled_call(subject->graph, opened->old, evaluator->scratch);
    Value bases = wrapper_keyword(&call, BASES_KEYWORD);
    opened->base_count = value_is_sequence(bases) && bases.count ? bases.count : 0;
    opened->first_result = meaning->result_count - opened->base_count;
    opened->views = POOL_ARRAY(subject->pool, View, opened->base_count);
    for (uint32_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].written &&
            !plan_argument(evaluator, opened, &call, signature->parameters[i].name))
            return false;
    opened->call = subject_make(subject, &call);
    return subject_meaning(subject, opened->call)->written_results != NULL;
}

// The view that a node reads the new value of, or NULL.
static const View *view_read_by(Subject *subject, const OpenedCall *opened, NodeId result) {
    uint64_t base = (uint64_t)(subject_result_index(subject, result) - opened->first_result);
    return base < opened->base_count && opened->views[base].node ? &opened->views[base] : NULL;
}

static bool plan_results(Evaluator *evaluator, OpenedCall *opened) {
    Subject *subject = evaluator->subject;
    const Graph *graph = subject->graph;
    FOR_EACH_USE (graph, opened->old, use) {
        NodeId old = graph_user(graph, use);
        if (!subject_is_result(subject, old) || graph_has(graph, old, NODE_PINNED))
            return false;
        const View *view = view_read_by(subject, opened, old);
        if (!view)
            continue;
        NodeId written =
            subject_make_result(subject, opened->call, subject_result_index(subject, old));
        NodeId back = make_view(evaluator, view->op, written, view->back);
        if (!back)
            return false;
        uint32_t view_type = subject_type(subject, view->node)->id;
        uint32_t old_type = subject_type(subject, old)->id;
        subject->nodes.items[written].type = view_type;
        subject->nodes.items[back].type = old_type;
        VEC_PUSH(subject->pool, opened->results, (OpenedResult){old, written, back});
    }
    return true;
}

static void find_heirs(Subject *subject, OpenedCall *opened) {
    const Graph *graph = subject->graph;
    opened->heirs = POOL_ARRAY(subject->pool, UseId, graph_input_count(graph, opened->old));
    for (uint32_t i = 0; i < graph_input_count(graph, opened->old); i++)
        for (NodeId node = opened->first; node <= opened->call; node++)
            for (uint32_t j = 0; j < graph_input_count(graph, node); j++)
                if (graph_input(graph, node, j) == graph_input(graph, opened->old, i))
                    opened->heirs[i] = graph_node(graph, node)->inputs + j;
}

static void attach_new(Subject *subject, NodeId node, NodeId after) {
    graph_attach(subject->graph, node, after);
    graph_node(subject->graph, node)->flags |= NODE_CREATED;
    graph_node(subject->graph, node)->type = subject->nodes.items[node].type;
}

// Gives the users of one node to another without flagging them, and erases it.
static void hand_over(Graph *graph, NodeId from, NodeId to) {
    for (UseId use; (use = graph_node(graph, from)->users);) {
        Node *user = graph_node(graph, graph_user(graph, use));
        uint32_t flags = user->flags;
        graph_rewire(graph, use, to);
        user->flags = flags;
    }
    graph_erase(graph, from);
}

static void commit_opening(Subject *subject, const OpenedCall *opened) {
    for (NodeId node = opened->first, after = opened->old; node <= opened->call; after = node++)
        attach_new(subject, node, after);
    for (uint32_t i = 0; i < opened->results.count; i++) {
        OpenedResult result = opened->results.items[i];
        attach_new(subject, result.written, result.old);
        attach_new(subject, result.back, result.written);
        hand_over(subject->graph, result.old, result.back);
    }
    hand_over(subject->graph, opened->old, opened->call);
}

// Gives the node that now stands where this one did.
static NodeId open_call(Subject *subject, NodeId node, OpenedCalls *all) {
    Graph *graph = subject->graph;
    PoolMark mark = pool_mark(subject->scratch);
    Evaluator evaluator = {.subject = subject, .scratch = subject->scratch, .in_rule = true};
    OpenedCall opened = {.old = node, .first = graph->nodes.count};
    subject->origin = graph_node(graph, node)->origin ? graph_node(graph, node)->origin : node;
    bool planned = plan_call(&evaluator, &opened) && plan_results(&evaluator, &opened);
    if (planned) {
        for (NodeId made = opened.first; made <= opened.call; made++)
            subject_type(subject, made);
        find_heirs(subject, &opened);
        VEC_PUSH(subject->pool, *all, pool_copy(subject->pool, &opened, sizeof opened));
        commit_opening(subject, &opened);
    } else {
        graph_discard_from(graph, opened.first);
    }
    subject->planned_from = graph->nodes.count;
    pool_release(subject->scratch, mark);
    return planned ? opened.call : node;
}

void written_views_open(Subject *subject, const Automaton *automaton, OpenedCalls *opened) {
    bool any_hidden = false;
    for (uint32_t i = 1; i < subject->meanings.count; i++)
        any_hidden |= wrapper_hides_call(subject->meanings.items[i]);
    if (!any_hidden)
        return;
    FOR_EACH_NODE (subject->graph, node) {
        const Meaning *meaning = subject_meaning(subject, node);
        uint32_t op = wrapper_hides_call(meaning) ? meaning->readings[0].op->id : UINT32_MAX;
        if (op < automaton->op_count && automaton->by_op[op].count &&
            !graph_has(subject->graph, node, NODE_PINNED))
            node = open_call(subject, node, opened);
    }
}

static bool is_only_user(const Graph *graph, NodeId node, NodeId user) {
    UseId use = graph_node(graph, node)->users;
    return use && graph_user(graph, use) == user && !graph->uses.items[use].next;
}

static bool results_are_intact(Subject *subject, const OpenedCall *opened) {
    const Graph *graph = subject->graph;
    FOR_EACH_USE (graph, opened->call, use) {
        NodeId user = graph_user(graph, use);
        bool intact = subject_is_result(subject, user) && !view_read_by(subject, opened, user);
        for (uint32_t i = 0; i < opened->results.count; i++)
            intact |= user == opened->results.items[i].written &&
                      is_only_user(graph, user, opened->results.items[i].back);
        if (!intact)
            return false;
    }
    return true;
}

static NodeId current_input(const Graph *graph, const OpenedCall *opened, uint32_t index) {
    UseId heir = opened->heirs[index];
    return heir ? graph->uses.items[heir].value : graph_input(graph, opened->old, index);
}

// The old call's geometry is true only of a base that is laid out as it was.
static bool keeps_layout(const Subject *subject, const View *view) {
    const Graph *graph = subject->graph;
    const Type *old = view->base_type;
    const Type *now =
        graph->types.all.items[subject->nodes.items[graph_input(graph, view->node, 0)].type];
    bool same = now && has_known_strides(now) && now->count == old->count &&
                value_identical(offset_of(now), offset_of(old));
    for (uint32_t i = 0; same && i < old->count; i++)
        same = value_identical(now->shape[i], old->shape[i]) &&
               value_identical(now->strides[i], old->strides[i]);
    return same;
}

static bool can_close(Subject *subject, const OpenedCall *opened) {
    const Graph *graph = subject->graph;
    bool can = graph_has(graph, opened->call, NODE_LIVE) && results_are_intact(subject, opened);
    for (uint32_t i = 0; can && i < opened->base_count; i++) {
        const View *view = &opened->views[i];
        can = !view->node ||
              (is_only_user(graph, view->node, opened->call) && keeps_layout(subject, view));
    }
    for (uint32_t i = 0; can && i < graph_input_count(graph, opened->old); i++)
        can = graph_has(graph, current_input(graph, opened, i), NODE_LIVE);
    return can;
}

static void revive(Graph *graph, NodeId old, NodeId stand_in) {
    graph_attach(graph, old, stand_in);
    Node *node = graph_node(graph, old);
    node->flags &= ~(uint32_t)NODE_ERASED;
    node->flags |= graph_node(graph, stand_in)->flags & (NODE_MOVED | NODE_RETYPED);
    hand_over(graph, stand_in, old);
}

static void close_call(Graph *graph, const OpenedCall *opened) {
    Node *old = graph_node(graph, opened->old);
    for (uint32_t i = 0; i < graph_input_count(graph, opened->old); i++)
        graph->uses.items[old->inputs + i].value = current_input(graph, opened, i);
    for (NodeId node = opened->first; node <= opened->call; node++)
        old->flags |= graph_node(graph, node)->flags & NODE_CHANGED;
    revive(graph, opened->old, opened->call);
    for (uint32_t i = 0; i < opened->results.count; i++) {
        OpenedResult result = opened->results.items[i];
        if (graph_has(graph, result.written, NODE_LIVE)) {
            revive(graph, result.old, result.back);
            graph_erase(graph, result.written);
        }
    }
}

static void flag_users(Graph *graph, NodeId node) {
    FOR_EACH_USE (graph, node, use)
        graph_node(graph, graph_user(graph, use))->flags |= NODE_CHANGED;
}

void written_views_close(Subject *subject, const OpenedCalls *all) {
    Graph *graph = subject->graph;
    // Last to first, since a call may read the result of one that was opened before it.
    for (uint32_t i = all->count; i-- > 0;) {
        const OpenedCall *opened = all->items[i];
        if (can_close(subject, opened))
            close_call(graph, opened);
        flag_users(graph, opened->call);
        for (uint32_t j = 0; j < opened->results.count; j++)
            flag_users(graph, opened->results.items[j].back);
        for (NodeId node = opened->call; node-- > opened->first;)
            if (graph_has(graph, node, NODE_LIVE) && !graph_node(graph, node)->users)
                graph_erase(graph, node);
    }
}
