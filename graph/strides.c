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

// Two strides that are only sometimes equal are so when a dimension has size 1, which has no order.
static StrideOrder compare(Types *types, Value a, Value b) {
    if (size_equal_given(&large_symbols, a, b) == TRUTH_YES)
        return ORDER_SAME;
    if (at_most(types, a, b))
        return ORDER_LESS;
    return at_most(types, b, a) ? ORDER_GREATER : ORDER_UNKNOWN;
}

// Operands that together decide the order of a result's dimensions.
typedef struct Ballot {
    Types *types;
    const Type *operands;
    uint32_t count;
    const Value *shape;
    uint32_t rank;
} Ballot;

// 0 where the operand is broadcast.
static Value stride_along(const Ballot *ballot, const Type *operand, uint32_t dim) {
    if (dim + operand->count < ballot->rank)
        return value_int(0);
    uint32_t own = dim + operand->count - ballot->rank;
    if (value_is_int(operand->shape[own], 1) && !value_is_int(ballot->shape[dim], 1))
        return value_int(0);
    return operand->strides ? operand->strides[own] : UNKNOWN_VALUE;
}

// The first operand that tells two dimensions apart decides. SAME if none does.
static StrideOrder compare_dims(const Ballot *ballot, uint32_t first, uint32_t second) {
    for (uint32_t i = 0; i < ballot->count; i++) {
        Value a = stride_along(ballot, &ballot->operands[i], first);
        Value b = stride_along(ballot, &ballot->operands[i], second);
        if (value_is_int(a, 0) || value_is_int(b, 0))
            continue;
        StrideOrder order = compare(ballot->types, a, b);
        if (order != ORDER_SAME)
            return order;
        order = compare(ballot->types, ballot->shape[first], ballot->shape[second]);
        if (order == ORDER_GREATER || order == ORDER_UNKNOWN)
            return order;
    }
    return ORDER_SAME;
}

// Innermost first. The comparison is no total order, so the steps must be those of PyTorch's
// insertion sort, which passes over a dimension that it cannot place.
static bool sort_dims(const Ballot *ballot, uint32_t *dims) {
    for (uint32_t i = 0; i < ballot->rank; i++) {
        dims[i] = ballot->rank - 1 - i;
        for (uint32_t moving = i, other = i; other-- > 0;) {
            StrideOrder order = compare_dims(ballot, dims[other], dims[moving]);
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

static void dense_strides(const Ballot *ballot, const uint32_t *dims, Value *strides) {
    Value stride = value_int(1);
    for (uint32_t i = 0; i < ballot->rank; i++) {
        strides[dims[i]] = stride;
        if (!value_is_int(ballot->shape[dims[i]], 0))
            stride = times(ballot->types, stride, ballot->shape[dims[i]]);
    }
}

static bool all_have_strides(const Ballot *ballot, const Value *strides) {
    Type wanted = {.kind = TYPE_TENSOR, .count = ballot->rank, .strides = strides};
    for (uint32_t i = 0; i < ballot->count; i++)
        if (type_same_strides(&ballot->operands[i], &wanted) != TRUTH_YES)
            return false;
    return true;
}

static bool all_contiguous(const Ballot *ballot) {
    for (uint32_t i = 0; i < ballot->count; i++)
        if (type_is_contiguous(ballot->types, &ballot->operands[i]) != TRUTH_YES)
            return false;
    return true;
}

static bool elect_strides(const Ballot *ballot, Value *strides) {
    uint32_t dims[MAX_RANK];
    if (sort_dims(ballot, dims)) {
        dense_strides(ballot, dims, strides);
        return true;
    }
    type_contiguous_strides(ballot->types, ballot->shape, ballot->rank, strides);
    return all_contiguous(ballot);
}

bool strides_like(Types *types, const Type *tensor, Value *strides) {
    Ballot ballot = {types, tensor, 1, tensor->shape, tensor->count};
    if (!elect_strides(&ballot, strides))
        return false;
    if (tensor->strides && all_have_strides(&ballot, strides))
        memcpy(strides, tensor->strides, tensor->count * sizeof *strides);
    return true;
}

static bool identical_sizes(const Value *a, const Value *b, uint32_t count) {
    return value_identical(value_items(VALUE_LIST, a, count), value_items(VALUE_LIST, b, count));
}

// Operands of one shape and one dense layout pass it on, without being sorted.
static bool shared_strides(const Ballot *ballot, Value *strides) {
    const Type *first = ballot->operands;
    bool identical = true;
    for (const Type *operand = first; operand < first + ballot->count; operand++) {
        if (operand->count != ballot->rank || !operand->strides ||
            !identical_sizes(operand->shape, ballot->shape, ballot->rank))
            return false;
        identical = identical && identical_sizes(operand->strides, first->strides, ballot->rank);
    }
    type_contiguous_strides(ballot->types, ballot->shape, ballot->rank, strides);
    if (all_have_strides(ballot, strides))
        return true;
    if (ballot->rank == 4) {
        dense_strides(ballot, (const uint32_t[]){1, 3, 2, 0}, strides);
        if (all_have_strides(ballot, strides))
            return true;
    }
    return identical && strides_like(ballot->types, first, strides) &&
           all_have_strides(ballot, strides);
}

bool strides_pointwise(Types *types, const Type *operands, uint32_t count, const Value *shape,
                       uint32_t rank, Value *strides) {
    Ballot ballot = {types, operands, count, shape, rank};
    return shared_strides(&ballot, strides) || elect_strides(&ballot, strides);
}

// A view is made of runs: neighbouring dimensions of the tensor that one stride can walk. Each run
// must hold a whole number of the view's dimensions. It is always safe to end a run early, so a
// doubt only matters when no view is found.
typedef struct Viewer {
    Types *types;
    const Value *shape;
    Value *strides;
    uint32_t unplaced; // the view's first dimensions
    bool doubt;
} Viewer;

static bool surely_equal(Viewer *viewer, Value a, Value b) {
    Truth equal = size_equal_given(&large_symbols, a, b);
    viewer->doubt |= equal == TRUTH_MAYBE;
    return equal == TRUTH_YES;
}

static bool place_run(Viewer *viewer, Value length, Value step) {
    Value covered = value_int(1);
    while (viewer->unplaced && (value_is_int(viewer->shape[viewer->unplaced - 1], 1) ||
                                !surely_equal(viewer, covered, length))) {
        viewer->strides[--viewer->unplaced] = times(viewer->types, covered, step);
        covered = times(viewer->types, covered, viewer->shape[viewer->unplaced]);
    }
    return surely_equal(viewer, covered, length);
}

static Value stride_at(const Type *tensor, uint32_t dim) {
    return tensor->strides ? tensor->strides[dim] : UNKNOWN_VALUE;
}

static bool place_runs(Viewer *viewer, const Type *tensor) {
    Value step = stride_at(tensor, tensor->count - 1);
    Value length = tensor->shape[tensor->count - 1];
    for (uint32_t dim = tensor->count - 1; dim-- > 0;) {
        if (!value_is_int(tensor->shape[dim], 1) &&
            !surely_equal(viewer, stride_at(tensor, dim), times(viewer->types, length, step))) {
            if (!place_run(viewer, length, step))
                return false;
            step = stride_at(tensor, dim);
            length = value_int(1);
        }
        length = times(viewer->types, length, tensor->shape[dim]);
    }
    return place_run(viewer, length, step) && !viewer->unplaced;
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
    Viewer viewer = {types, shape, strides, rank, false};
    if (place_runs(&viewer, tensor))
        return TRUTH_YES;
    return viewer.doubt ? TRUTH_MAYBE : TRUTH_NO;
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
