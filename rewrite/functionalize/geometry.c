// Turns the numbers that place a written view in its base into two ops: one that makes the view,
// and one that gives the new base from the view's new value. The simplest pair that fits is taken:
// slice and slice_scatter, two permutes, two reshapes, or as_strided and as_strided_scatter.
#include "rewrite/functionalize/unpacked_call.h"

static bool same_size(Evaluator *evaluator, Value a, Value b) {
    return values_equal(evaluator, NULL, a, b) == TRUTH_YES;
}

static bool same_dimension(Evaluator *evaluator, const Type *a, uint32_t i, const Type *b,
                           uint32_t j) {
    return same_size(evaluator, a->shape[i], b->shape[j]) &&
           (value_is_int(a->shape[i], 1) || same_size(evaluator, a->strides[i], b->strides[j]));
}

static bool has_known_strides(const Type *type) {
    return type->kind == TYPE_TENSOR && type->strides && !type->strides_assumed;
}

static Value offset_of(const Type *type) {
    return type->offset.kind == VALUE_UNSET ? value_int(0) : type->offset;
}

// NULL unless it is a list of `count` sizes.
static Value *read_sizes(Evaluator *evaluator, Value list, uint32_t count) {
    if (!value_is_sequence(list) || list.count != count || count > MAX_RANK)
        return NULL;
    Value *sizes = POOL_ARRAY(evaluator->scratch, Value, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        sizes[i] = as_number(evaluator, list.items[i]);
        if (!value_is_size(sizes[i]))
            return NULL;
    }
    return sizes;
}

static bool find_slice_layout(Evaluator *evaluator, const View *view, Type *layout) {
    Sizes *sizes = &evaluator->analysis->graph->types.sizes;
    const Type *base = view->base_type;
    Value dim = view->placement.view[VIEW_DIM];
    Value start = as_number(evaluator, view->placement.view[VIEW_START]);
    Value end = as_number(evaluator, view->placement.view[VIEW_END]);
    if (dim.kind != VALUE_INT || (uint64_t)dim.integer >= base->count ||
        size_less(start, value_int(0)) == TRUTH_YES || size_less(end, start) == TRUTH_YES)
        return false;
    Value *shape = pool_copy(evaluator->scratch, base->shape, base->count * sizeof *shape);
    shape[dim.integer] = size_apply(sizes, SIZE_SUBTRACT, end, start);
    layout->shape = shape;
    layout->offset =
        size_apply(sizes, SIZE_ADD, layout->offset,
                   size_apply(sizes, SIZE_MULTIPLY, start, base->strides[dim.integer]));
    return value_is_size(shape[dim.integer]) && value_is_size(layout->offset);
}

// The view's shape, strides and offset. False if they are not known.
static bool find_layout(Evaluator *evaluator, const View *view, Type *layout) {
    const Value *numbers = view->placement.view;
    *layout = *view->base_type;
    layout->offset = offset_of(layout);
    if (!has_known_strides(layout))
        return false;
    if (placement_is_slice(&view->placement))
        return find_slice_layout(evaluator, view, layout);
    if (!placement_is_view(&view->placement))
        return true;
    layout->count = numbers[VIEW_SIZE].count;
    layout->shape = read_sizes(evaluator, numbers[VIEW_SIZE], layout->count);
    layout->strides = read_sizes(evaluator, numbers[VIEW_STRIDE], layout->count);
    layout->offset = as_number(evaluator, numbers[VIEW_OFFSET]);
    return layout->shape && layout->strides && value_is_size(layout->offset);
}

// A call with the items of two lists as its arguments, or 0.
static NodeId make_call(Evaluator *evaluator, const OpRef *op, Value tensors, Value numbers) {
    uint32_t count = tensors.count + numbers.count;
    Value *arguments = POOL_ARRAY(evaluator->scratch, Value, count);
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = i < tensors.count ? tensors.items[i] : numbers.items[i - tensors.count];
    Value made =
        op ? emit_call(evaluator, NULL, op, &(Call){.count = count, .arguments = arguments})
           : UNKNOWN_VALUE;
    return made.kind == VALUE_NODE ? made.node : 0;
}

static bool make_view(Evaluator *evaluator, View *view, const char *maker, Value arguments,
                      const char *undoer, Value undo_arguments) {
    Analysis *analysis = evaluator->analysis;
    Value base = value_node(view->base);
    view->node = make_call(evaluator, ops_spelled(analysis->ops, maker),
                           value_items(VALUE_LIST, &base, 1), arguments);
    view->undo = ops_spelled(analysis->ops, undoer);
    view->undo_arguments = value_copy(analysis->pool, undo_arguments);
    return view->node && view->undo;
}

// For a permute or a reshape, which takes the list `there`, and undoes itself given `back`.
static bool make_whole_view(Evaluator *evaluator, View *view, const char *op, Value there,
                            Value back) {
    return back.kind != VALUE_UNKNOWN &&
           make_view(evaluator, view, op, value_items(VALUE_LIST, &there, 1), op,
                     value_items(VALUE_LIST, &back, 1));
}

// For a view that is undone by a scatter. Both ops take the same three numbers.
static bool make_partial_view(Evaluator *evaluator, View *view, const char *maker,
                              const char *undoer, uint32_t first_number) {
    Value numbers = value_items(VALUE_LIST, view->placement.view + first_number, 3);
    view->scatters = true;
    return make_view(evaluator, view, maker, numbers, undoer, numbers);
}

static bool find_permutation(Evaluator *evaluator, const Type *base, const Type *layout,
                             Value *order, Value *inverse) {
    for (uint32_t place = 0; layout->count == base->count && place < base->count; place++) {
        uint32_t from = 0;
        while (from < base->count && (inverse[from].kind != VALUE_UNSET ||
                                      !same_dimension(evaluator, base, from, layout, place)))
            from++;
        if (from == base->count)
            return false;
        order[place] = value_int(from);
        inverse[from] = value_int(place);
    }
    return layout->count == base->count;
}

static bool is_reshape(Evaluator *evaluator, const Type *base, const Type *layout) {
    Types *types = &evaluator->analysis->graph->types;
    return type_is_contiguous(types, base) == TRUTH_YES &&
           type_is_contiguous(types, layout) == TRUTH_YES &&
           same_size(evaluator, type_numel(types, base), type_numel(types, layout));
}

bool view_plan(Evaluator *evaluator, View *view) {
    const Type *base = view->base_type = analysis_type(evaluator->analysis, view->base);
    view->node = view->base;
    if (placement_is_slice(&view->placement))
        return make_partial_view(evaluator, view, "engine.slice", "engine.slice_scatter", VIEW_DIM);
    if (!placement_is_view(&view->placement))
        return true;
    Type layout;
    if (!find_layout(evaluator, view, &layout))
        return false;
    Value *order = POOL_ARRAY(evaluator->scratch, Value, base->count);
    Value *inverse = POOL_ARRAY(evaluator->scratch, Value, base->count);
    bool starts_alike = same_size(evaluator, offset_of(base), layout.offset);
    if (starts_alike && find_permutation(evaluator, base, &layout, order, inverse))
        return make_whole_view(evaluator, view, "engine.permute",
                               value_items(VALUE_LIST, order, base->count),
                               value_items(VALUE_LIST, inverse, base->count));
    if (starts_alike && is_reshape(evaluator, base, &layout))
        return make_whole_view(
            evaluator, view, "engine.reshape", view->placement.view[VIEW_SIZE],
            emit_value(evaluator, NULL, value_items(VALUE_LIST, base->shape, base->count)));
    return make_partial_view(evaluator, view, "engine.as_strided", "engine.as_strided_scatter",
                             VIEW_SIZE);
}

NodeId view_undo(Evaluator *evaluator, View *view, NodeId base, NodeId written) {
    Value tensors[] = {value_node(base), value_node(written)};
    Value list = view->scatters ? value_items(VALUE_LIST, tensors, 2)
                                : value_items(VALUE_LIST, tensors + 1, 1);
    return view->undone = make_call(evaluator, view->undo, list, view->undo_arguments);
}

// The offset past the last element, without the dimensions that step by a multiple of `period`.
static Value end_within(Sizes *sizes, const Type *layout, Value period) {
    Value end = size_apply(sizes, SIZE_ADD, layout->offset, value_int(1));
    for (uint32_t i = 0; i < layout->count; i++) {
        if (value_identical(layout->strides[i], period) ||
            value_is_int(size_apply(sizes, SIZE_MODULO, layout->strides[i], period), 0))
            continue;
        Value steps = size_apply(sizes, SIZE_SUBTRACT, layout->shape[i], value_int(1));
        end = size_apply(sizes, SIZE_ADD, end,
                         size_apply(sizes, SIZE_MULTIPLY, steps, layout->strides[i]));
    }
    return end;
}

// Whether `a` ends before `b` starts, in the storage or within every row of some length.
static bool lies_before(Sizes *sizes, const Type *a, const Type *b) {
    for (uint32_t i = 0; i <= a->count; i++) {
        Value period = i < a->count ? a->strides[i] : UNKNOWN_VALUE;
        Value next_row = size_apply(sizes, SIZE_ADD, a->offset, period);
        if (size_less(b->offset, end_within(sizes, a, period)) == TRUTH_NO &&
            (i == a->count || size_less(next_row, end_within(sizes, b, period)) == TRUTH_NO))
            return true;
    }
    return false;
}

bool views_are_disjoint(Evaluator *evaluator, const View *a, const View *b) {
    Sizes *sizes = &evaluator->analysis->graph->types.sizes;
    PoolMark mark = pool_mark(evaluator->scratch);
    Type first;
    Type second;
    bool disjoint = a->scatters && b->scatters && find_layout(evaluator, a, &first) &&
                    find_layout(evaluator, b, &second) &&
                    (lies_before(sizes, &first, &second) || lies_before(sizes, &second, &first));
    pool_release(evaluator->scratch, mark);
    return disjoint;
}

bool view_is_intact(const Analysis *analysis, const View *view) {
    const Graph *graph = analysis->graph;
    if (!graph_has(graph, view->node, NODE_LIVE))
        return false;
    NodeId base = graph_input(graph, view->node, 0);
    const Type *old = view->base_type;
    const Type *now = graph->types.all.items[analysis->nodes.items[base].type];
    if (now == old || placement_is_slice(&view->placement))
        return true;
    bool same = now && has_known_strides(now) && now->count == old->count &&
                value_identical(offset_of(now), offset_of(old));
    for (uint32_t i = 0; same && i < old->count; i++)
        same = value_identical(now->shape[i], old->shape[i]) &&
               value_identical(now->strides[i], old->strides[i]);
    return same;
}
