#include "rewrite/safety/assumptions.h"

#include "rewrite/safety/memos.h"

Modes assume_first_modes(const Analysis *analysis, const IdVec *side_effects) {
    for (uint32_t i = 0; (analysis->seen_tags & TAG_GRAD_ON) && i < side_effects->count; i++) {
        Tags tags = analysis_call_info(analysis, side_effects->items[i])->facts.tags &
                    (TAG_GRAD_ON | TAG_GRAD_OFF);
        if (tags)
            return (Modes){.grad_off = tags == TAG_GRAD_ON ? TRUTH_MAYBE : TRUTH_NO};
    }
    return (Modes){0};
}

static bool has_mixed_floats(Plan *plan, NodeId node) {
    const Dtype *own = analysis_type(plan->analysis, node)->dtype;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, node, i));
        if (type->kind == TYPE_TENSOR && type->dtype->class == DTYPE_FLOAT && type->dtype != own)
            return true;
    }
    return false;
}

NodeId find_unmarked_autocast(Plan *plan) {
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const Type *stated = analysis_type(plan->analysis, node);
        if (!(analysis_call_info(plan->analysis, node)->facts.tags & TAG_AUTOCASTS) ||
            stated->kind != TYPE_TENSOR)
            continue;
        const Type *declared = analysis_declared_type(plan->analysis, node);
        if (declared->kind == TYPE_TENSOR ? declared->dtype != stated->dtype
                                          : has_mixed_floats(plan, node))
            return node;
    }
    return 0;
}

// What the node's type says, or MAYBE.
static Truth stated_need(Analysis *analysis, NodeId node) {
    const Type *type = analysis_type(analysis, node);
    if (type->grad != GRAD_UNKNOWN)
        return truth_of(type->grad == GRAD_NEEDED);
    if (analysis->for_inference && graph_has(analysis->graph, node, NODE_LIVE))
        return TRUTH_NO;
    bool is_exact = type->kind == TYPE_TENSOR && type->dtype->class != DTYPE_FLOAT &&
                    type->dtype->class != DTYPE_COMPLEX;
    return is_exact || analysis_call_info(analysis, node)->value_class == CLASS_SCALAR
               ? TRUTH_NO
               : TRUTH_MAYBE;
}

// Whether the node's op gives a result without a gradient, whatever its inputs need.
static bool cuts_gradient(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (info->kind != CALL_OP)
        return false;
    if ((info->facts.certain_tags & TAG_DETACHES) || !info->input_count)
        return true;
    bool is_off = plan->analysis->for_inference || plan_modes(plan, node).grad_off == TRUTH_YES;
    return is_off && !analysis_facts(plan->analysis, node)->aliases.count;
}

// Whether a write in grad mode may give the node's storage a gradient.
static bool may_gain_gradient(Plan *plan, NodeId node) {
    Memory *memory = plan->memory;
    NodeId write = memory_find_write(memory, node, node, WRITES_DECLARED);
    return write && (memory_modes(memory, write).grad_off != TRUTH_YES ||
                     chain_at(&memory->modes, write) != chain_at(&memory->modes, node));
}

static bool some_input_may_need(Plan *plan, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        if (stated_need(plan->analysis, graph_input(plan->graph, node, i)) != TRUTH_NO)
            return true;
    return !graph_input_count(plan->graph, node);
}

// The value whose need of a gradient the node simply has, as a view or a result of it; or 0.
static NodeId gradient_source(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (info->kind == CALL_RESULT)
        return graph_input(plan->graph, node, 0);
    if (info->input_count > 1 && plan_modes(plan, node).grad_off != TRUTH_YES)
        return 0;
    return alias_source(plan->analysis, node, ALIAS_STORAGE, BY_TYPES);
}

// x.add_(y) may give x a gradient.
static bool is_recorded_update(Plan *plan, NodeId node) {
    Analysis *analysis = plan->analysis;
    return analysis_call_info(analysis, node)->is_update &&
           plan_modes(plan, node).grad_off != TRUTH_YES &&
           stated_need(analysis, analysis_updated_input(analysis, node)) == TRUTH_MAYBE;
}

// The value whose need is the node's, unless the node itself decides; or 0.
static NodeId deciding_source(Plan *plan, NodeId node, AliasKind kind) {
    (void)kind;
    if (stated_need(plan->analysis, node) != TRUTH_MAYBE ||
        !call_is_computed(analysis_call_info(plan->analysis, node)))
        return 0;
    if (cuts_gradient(plan, node) || is_recorded_update(plan, node))
        return 0;
    NodeId source = gradient_source(plan, node);
    return source && !may_gain_gradient(plan, node) ? source : 0;
}

// For a node outside the match: it follows views to their base, and looks one step further.
static bool far_node_may_need(Plan *plan, NodeId view) {
    NodeId node = memo_top(plan, view, (Question){.topic = TOPIC_GRADIENT_SOURCE}, deciding_source);
    Truth stated = stated_need(plan->analysis, node);
    if (stated != TRUTH_MAYBE)
        return stated == TRUTH_YES;
    if (!call_is_computed(analysis_call_info(plan->analysis, node)))
        return true;
    if (cuts_gradient(plan, node))
        return may_gain_gradient(plan, node);
    if (is_recorded_update(plan, node))
        return true;
    return some_input_may_need(plan, node) || may_gain_gradient(plan, node);
}

static bool work_out_need(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    if (graph_has(graph, node, NODE_LIVE) && !graph_has(graph, node, MARK_MATCHED))
        return far_node_may_need(plan, node);
    Truth stated = stated_need(plan->analysis, node);
    if (stated != TRUTH_MAYBE || cuts_gradient(plan, node))
        return stated == TRUTH_YES;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        if (may_need_grad(plan, graph_input(graph, node, i)))
            return true;
    return !plan->analysis->for_inference &&
           !call_is_computed(analysis_call_info(plan->analysis, node));
}

// New nodes are asked inputs first, which keeps the recursion shallow.
bool may_need_grad(Plan *plan, NodeId node) {
    if (!graph_has(plan->graph, node, MARK_GRAD_KNOWN))
        plan_mark(plan, node, MARK_GRAD_KNOWN | (work_out_need(plan, node) ? MARK_GRAD : 0));
    return graph_has(plan->graph, node, MARK_GRAD);
}

bool is_recorded(Plan *plan, NodeId node) {
    return plan->analysis->stage == STAGE_PRE_GRAD &&
           plan_modes(plan, node).grad_off != TRUTH_YES && may_need_grad(plan, node);
}

static void state_need(Analysis *analysis, NodeId planned, GradNeed need) {
    Type fields = *analysis_type(analysis, planned);
    if (fields.kind != TYPE_TENSOR || fields.grad != GRAD_UNKNOWN ||
        (need == GRAD_NEEDED && stated_need(analysis, planned) == TRUTH_NO))
        return;
    fields.grad = need;
    analysis->nodes.items[planned].type = type_intern(&analysis->graph->types, &fields)->id;
}

static void pass_need(Analysis *analysis, NodeId old, NodeId planned) {
    GradNeed need = analysis_type(analysis, old)->grad;
    if (need != GRAD_UNKNOWN)
        state_need(analysis, planned, need);
}

static bool some_input_states_need(Analysis *analysis, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++)
        if (analysis_type(analysis, graph_input(analysis->graph, node, i))->grad != GRAD_UNKNOWN)
            return true;
    return false;
}

void plan_keep_stated_needs(Plan *plan) {
    Analysis *analysis = plan->analysis;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (graph_has(plan->graph, plan->pairs.items[i].new, MARK_NEW))
            pass_need(analysis, plan->pairs.items[i].old, plan->pairs.items[i].new);
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        pass_need(analysis, plan->retypes.items[i].node, plan->retypes.items[i].copy);
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (!may_need_grad(plan, plan->made.items[i]) &&
            some_input_states_need(analysis, plan->made.items[i]))
            state_need(analysis, plan->made.items[i], GRAD_NOT_NEEDED);
}

// Most graph text has an unknown call and states no gradients, and nothing could fire in it. So
// unless a gradient is known to be needed, such a call is taken to write only its arguments.
bool fears_unknown_calls(Plan *plan, NodeId saver) {
    return analysis_type(plan->analysis, saver)->grad == GRAD_NEEDED;
}

// For a value whose offset does not follow from another's: a node like it that has an offset.
static NodeId own_offset(Plan *plan, NodeId node, bool is_view, NodeId *anchor) {
    const Type *type = analysis_type(plan->analysis, node);
    *anchor = 0;
    if (type->kind != TYPE_TENSOR || type->offset.kind != VALUE_UNSET)
        return node;
    *anchor = is_view ? node : 0;
    return alias_base_at(plan->analysis, node, value_int(0));
}

// Whether a view that was taken again has an offset that counts from the same anchor.
static bool tells_offset(Analysis *analysis, NodeId view, NodeId again, NodeId anchor) {
    const Type *type = analysis_type(analysis, again);
    if (type->kind != analysis_type(analysis, view)->kind)
        return false;
    if (type->kind == TYPE_TENSOR && type->offset.kind == VALUE_UNSET)
        return false;
    // as_strided may count from the start of the storage.
    return !anchor || !(analysis_facts(analysis, view)->tags & TAG_READS_STORAGE);
}

bool copies_storage(Plan *plan, NodeId node) {
    return analysis_call_info(plan->analysis, node)->facts.tags & TAG_COPIES_STORAGE;
}

// The value whose offset the node's follows from, or 0.
static NodeId offset_source(Plan *plan, NodeId node) {
    if (copies_storage(plan, node))
        return graph_input(plan->graph, node, 0);
    return alias_source(plan->analysis, node, ALIAS_STORAGE, BY_TYPES);
}

// The results of a split are typed by its declaration if that can. The host would be asked for all
// of them at each root among them.
static NodeId view_again(Analysis *analysis, NodeId view, NodeId source, NodeId new_source) {
    NodeId again = alias_view_again(analysis, view, source, new_source);
    const Type *stated = analysis_type(analysis, view);
    if (stated->kind != TYPE_TUPLE || analysis_call_info(analysis, view)->kind != CALL_OP)
        return again;
    const Type *declared = analysis_declared_type(analysis, again);
    if (declared->kind != TYPE_TUPLE || declared->count != stated->count || !declared->count)
        return again;
    // The last piece lies beyond all the others, so its offset is the least likely to be known.
    const Type *last = declared->items[declared->count - 1];
    if (last->kind == TYPE_TENSOR && last->offset.kind != VALUE_UNSET)
        analysis->nodes.items[again].type = declared->id;
    return again;
}

// Takes the views again, last to first, from a node like `node` that has an offset.
static Offset offset_through(Plan *plan, IdVec views, NodeId node, NodeId again, NodeId anchor) {
    Analysis *analysis = plan->analysis;
    while (views.count) {
        NodeId view = views.items[--views.count];
        if (copies_storage(plan, view) && analysis_type(analysis, view)->kind == TYPE_TENSOR)
            again = alias_base_at(analysis, view, analysis_type(analysis, again)->offset);
        else
            again = view_again(analysis, view, node, again);
        node = view;
        if (tells_offset(analysis, view, again, anchor))
            continue;
        if (anchor && analysis_type(analysis, view)->kind == TYPE_TENSOR) {
            anchor = view;
            again = alias_base_at(analysis, view, value_int(0));
        } else {
            again = own_offset(plan, view, true, &anchor);
        }
    }
    return (Offset){anchor, analysis_type(analysis, again)->offset};
}

// The views from the node up to `top`, or else to their base, which this gives. It stops at a
// tensor once there are `most`.
static NodeId list_views(Plan *plan, NodeId node, NodeId top, uint32_t most, IdVec *views) {
    for (NodeId source; node != top && (source = offset_source(plan, node)); node = source) {
        if (views->count >= most && graph_has(plan->graph, node, NODE_LIVE) &&
            analysis_type(plan->analysis, node)->kind == TYPE_TENSOR)
            break;
        VEC_PUSH(plan->analysis->scratch, *views, node);
    }
    return node;
}

static Offset offset_from_base(Plan *plan, IdVec views, NodeId base) {
    bool is_view = alias_derive(plan->analysis, base, ALIAS_STORAGE, BY_TYPES).truth != TRUTH_NO;
    NodeId anchor = 0;
    NodeId again = own_offset(plan, base, is_view, &anchor);
    return offset_through(plan, views, base, again, anchor);
}

static Offset offset_from(Plan *plan, IdVec views, NodeId tensor, Offset offset) {
    NodeId again = alias_base_at(plan->analysis, tensor, offset.distance);
    return offset_through(plan, views, tensor, again, offset.anchor);
}

// The nearest tensor that the node's offset follows from, unless that is its base; or 0.
static NodeId climb_to_offset(Plan *plan, NodeId node, AliasKind kind) {
    (void)kind;
    NodeId source = list_views(plan, node, 0, 1, &(IdVec){0});
    return offset_source(plan, source) ? source : 0;
}

static void descend_offset(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *answer) {
    (void)kind;
    Offset *offset = answer;
    IdVec views = {0};
    NodeId top = list_views(plan, node, 0, 1, &views);
    *offset = source ? offset_from(plan, views, top, *offset) : offset_from_base(plan, views, top);
}

// Graph text states no offsets, and a graph traced on real tensors states 0 for all. So the views
// that lead to the node are taken again, from the top.
Offset assume_offset(Plan *plan, NodeId node, NodeId top) {
    IdVec views = {0};
    NodeId above = list_views(plan, node, top, top ? MOST_ALIASES : LONG_SEARCH, &views);
    if (above == top)
        return offset_from(plan, views, top, (Offset){top, value_int(0)});
    if (!offset_source(plan, above))
        return offset_from_base(plan, views, above);
    if (top)
        return (Offset){node, value_int(0)};
    Climb climb = {{.topic = TOPIC_OFFSET}, climb_to_offset, descend_offset, sizeof(Offset)};
    return offset_from(plan, views, above, *(const Offset *)memo_climb(plan, above, &climb));
}

bool may_have_offset(Plan *plan, NodeId value) {
    if (analysis_type(plan->analysis, value)->kind != TYPE_TENSOR)
        return false;
    Offset offset = assume_offset(plan, value, 0);
    return offset.anchor || !value_identical(offset.distance, value_int(0));
}
