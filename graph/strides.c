#include "graph/strides.h"

static const Premise large_symbols = {.least = 2};

static Value times(Types *types, Value a, Value b) {
    return size_apply(&types->sizes, SIZE_MULTIPLY, a, b);
}

static bool is_empty(const Value *shape, uint32_t rank) {
    for (uint32_t i = 0; i < rank; i++)
        if (value_is_int(shape[i], 0))
            return true;
    return false;
}

typedef enum StrideOrder { ORDER_LESS, ORDER_SAME, ORDER_GREATER, ORDER_UNKNOWN } StrideOrder;

// A multiple is at least its factor, unless it is 0 and the tensor empty.
static bool at_most(Types *types, Value a, Value b) {
    return size_less_given(&large_symbols, b, a) == TRUTH_NO ||
           (b.kind == VALUE_SIZE && value_is_int(size_apply(&types->sizes, SIZE_MODULO, b, a), 0));
}

// "At most" counts as less: two strides that are only sometimes equal are equal when a dimension
// has size 1, and its place in the order does not matter.
static StrideOrder compare(Types *types, Value a, Value b) {
    if (size_equal_given(&large_symbols, a, b) == TRUTH_YES)
        return ORDER_SAME;
    if (at_most(types, a, b))
        return ORDER_LESS;
    return at_most(types, b, a) ? ORDER_GREATER : ORDER_UNKNOWN;
}

// Operands that together decide the order of a result's dimensions.
typedef struct StrideSources {
    Types *types;
    const Type *operands;
    uint32_t count;
    const Value *shape;
    uint32_t rank;
} StrideSources;

// 0 where the operand is broadcast.
static Value stride_along(const StrideSources *sources, const Type *operand, uint32_t dim) {
    if (dim + operand->count < sources->rank)
        return value_int(0);
    uint32_t own = dim + operand->count - sources->rank;
    if (value_is_int(operand->shape[own], 1) && !value_is_int(sources->shape[dim], 1))
        return value_int(0);
    return operand->strides ? operand->strides[own] : UNKNOWN_VALUE;
}

// The first operand that tells two dimensions apart decides. SAME if none does.
static StrideOrder compare_dims(const StrideSources *sources, uint32_t first, uint32_t second) {
    for (uint32_t i = 0; i < sources->count; i++) {
        Value a = stride_along(sources, &sources->operands[i], first);
        Value b = stride_along(sources, &sources->operands[i], second);
        if (value_is_int(a, 0) || value_is_int(b, 0))
            continue;
        StrideOrder order = compare(sources->types, a, b);
        if (order != ORDER_SAME)
            return order;
        order = compare(sources->types, sources->shape[first], sources->shape[second]);
        if (order == ORDER_GREATER || order == ORDER_UNKNOWN)
            return order;
    }
    return ORDER_SAME;
}

// Innermost first. The comparison is no total order, so the steps must be those of PyTorch's
// insertion sort, which passes over a dimension that it cannot place.
static bool sort_dims(const StrideSources *sources, uint32_t *dims) {
    for (uint32_t i = 0; i < sources->rank; i++) {
        dims[i] = sources->rank - 1 - i;
        for (uint32_t moving = i, other = i; other-- > 0;) {
            StrideOrder order = compare_dims(sources, dims[other], dims[moving]);
            if (order == ORDER_UNKNOWN)
                return false;
            if (order == ORDER_LESS)
                break;
            if (order == ORDER_GREATER) {
                uint32_t dim = dims[moving];
                dims[moving] = dims[other];
                dims[other] = dim;
                moving = other;
            }
        }
    }
    return true;
}

static void dense_strides(const StrideSources *sources, const uint32_t *dims, Value *strides) {
    Value stride = value_int(1);
    for (uint32_t i = 0; i < sources->rank; i++) {
        strides[dims[i]] = stride;
        if (!value_is_int(sources->shape[dims[i]], 0))
            stride = times(sources->types, stride, sources->shape[dims[i]]);
    }
}

static bool all_have_strides(const StrideSources *sources, const Value *strides) {
    Type wanted = {.kind = TYPE_TENSOR, .count = sources->rank, .strides = strides};
    for (uint32_t i = 0; i < sources->count; i++)
        if (type_same_strides(&sources->operands[i], &wanted) != TRUTH_YES)
            return false;
    return true;
}

static bool all_contiguous(const StrideSources *sources) {
    for (uint32_t i = 0; i < sources->count; i++)
        if (type_is_contiguous(sources->types, &sources->operands[i]) != TRUTH_YES)
            return false;
    return true;
}

static bool choose_strides(const StrideSources *sources, Value *strides) {
    uint32_t dims[MAX_RANK];
    if (sort_dims(sources, dims)) {
        dense_strides(sources, dims, strides);
        return true;
    }
    type_contiguous_strides(sources->types, sources->shape, sources->rank, strides);
    return all_contiguous(sources);
}

bool strides_like(Types *types, const Type *tensor, Value *strides) {
    StrideSources sources = {types, tensor, 1, tensor->shape, tensor->count};
    if (!choose_strides(&sources, strides))
        return false;
    if (tensor->strides && all_have_strides(&sources, strides))
        memcpy(strides, tensor->strides, tensor->count * sizeof *strides);
    return true;
}

static bool identical_sizes(const Value *a, const Value *b, uint32_t count) {
    return value_identical(value_items(VALUE_LIST, a, count), value_items(VALUE_LIST, b, count));
}

// Operands of one shape and one dense layout pass it on, without being sorted.
static bool shared_strides(const StrideSources *sources, Value *strides) {
    const Type *first = sources->operands;
    bool identical = true;
    for (const Type *operand = first; operand < first + sources->count; operand++) {
        if (operand->count != sources->rank || !operand->strides ||
            !identical_sizes(operand->shape, sources->shape, sources->rank))
            return false;
        identical = identical && identical_sizes(operand->strides, first->strides, sources->rank);
    }
    type_contiguous_strides(sources->types, sources->shape, sources->rank, strides);
    if (all_have_strides(sources, strides))
        return true;
    if (sources->rank == 4) {
        dense_strides(sources, (const uint32_t[]){1, 3, 2, 0}, strides);
        if (all_have_strides(sources, strides))
            return true;
    }
    return identical && strides_like(sources->types, first, strides) &&
           all_have_strides(sources, strides);
}

bool strides_pointwise(Types *types, const Type *operands, uint32_t count, const Value *shape,
                       uint32_t rank, Value *strides) {
    StrideSources sources = {types, operands, count, shape, rank};
    return shared_strides(&sources, strides) || choose_strides(&sources, strides);
}

// A view is made of runs: neighbouring dimensions of the tensor that one stride can walk. Each run
// must hold a whole number of the view's dimensions. It is always safe to end a run early, so an
// undecided comparison only matters when no view is found.
typedef struct ViewPlanner {
    Types *types;
    const Value *shape;
    Value *strides;
    uint32_t unplaced; // the view's first dimensions
    bool is_unsure;
} ViewPlanner;

static bool surely_equal(ViewPlanner *planner, Value a, Value b) {
    Truth equal = size_equal_given(&large_symbols, a, b);
    planner->is_unsure |= equal == TRUTH_MAYBE;
    return equal == TRUTH_YES;
}

static bool place_run(ViewPlanner *planner, Value length, Value step) {
    Value covered = value_int(1);
    while (planner->unplaced && (value_is_int(planner->shape[planner->unplaced - 1], 1) ||
                                 !surely_equal(planner, covered, length))) {
        planner->strides[--planner->unplaced] = times(planner->types, covered, step);
        covered = times(planner->types, covered, planner->shape[planner->unplaced]);
    }
    return surely_equal(planner, covered, length);
}

static Value stride_at(const Type *tensor, uint32_t dim) {
    return tensor->strides ? tensor->strides[dim] : UNKNOWN_VALUE;
}

static bool place_runs(ViewPlanner *planner, const Type *tensor) {
    Value step = stride_at(tensor, tensor->count - 1);
    Value length = tensor->shape[tensor->count - 1];
    for (uint32_t dim = tensor->count - 1; dim-- > 0;) {
        if (!value_is_int(tensor->shape[dim], 1) &&
            !surely_equal(planner, stride_at(tensor, dim), times(planner->types, length, step))) {
            if (!place_run(planner, length, step))
                return false;
            step = stride_at(tensor, dim);
            length = value_int(1);
        }
        length = times(planner->types, length, tensor->shape[dim]);
    }
    return place_run(planner, length, step) && !planner->unplaced;
}

Truth strides_of_view(Types *types, const Type *tensor, const Value *shape, uint32_t rank,
                      Value *strides) {
    Value numel = type_numel(types, &(Type){.kind = TYPE_TENSOR, .count = rank, .shape = shape});
    Truth fits = size_equal(numel, type_numel(types, tensor));
    if (fits != TRUTH_YES)
        return fits;
    if (!tensor->count || is_empty(shape, rank)) {
        type_contiguous_strides(types, shape, rank, strides);
        return TRUTH_YES;
    }
    ViewPlanner planner = {types, shape, strides, rank, false};
    if (place_runs(&planner, tensor))
        return TRUTH_YES;
    return planner.is_unsure ? TRUTH_MAYBE : TRUTH_NO;
}

Truth strides_suggest_channels_last(Types *types, const Type *tensor) {
    uint32_t rank = tensor->count;
    if ((rank != 4 && rank != 5) || is_empty(tensor->shape, rank))
        return TRUTH_NO;
    if (!tensor->strides)
        return TRUTH_MAYBE;
    const Value *strides = tensor->strides;
    Truth ordered = truth_of(!value_is_int(strides[1], 0));
    Value extent = times(types, strides[1], tensor->shape[1]);
    for (uint32_t dim = rank - 1; dim > 1; dim--) {
        ordered =
            truth_and(ordered, truth_not(size_less_given(&large_symbols, strides[dim], extent)));
        extent = times(types, strides[dim], tensor->shape[dim]);
    }
    // With one element a sample, both orders fit, and the contiguous one is taken.
    Truth against = truth_or(size_equal_given(&large_symbols, extent, strides[1]),
                             size_less_given(&large_symbols, strides[0], extent));
    return truth_and(ordered, truth_not(against));
}
