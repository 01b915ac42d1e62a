// Where version 2 of the functionalizing wrapper finds the tensors that its op writes.
#ifndef RW_EVAL_WRAPPER_H
#define RW_EVAL_WRAPPER_H

#include "eval/eval.h"

// A view is given by the first three, as for `as_strided`, or by the last three, as for `slice`.
enum { VIEW_SIZE, VIEW_STRIDE, VIEW_OFFSET, VIEW_DIM, VIEW_START, VIEW_END, VIEW_NUMBERS };
enum { NO_BASE = -1 };

typedef struct Placement {
    int64_t base;             // among the call's bases, or NO_BASE for an argument that is None
    Value view[VIEW_NUMBERS]; // all UNSET for the whole of the base
} Placement;

static inline bool placement_is_slice(const Placement *placement) {
    return placement->view[VIEW_DIM].kind != VALUE_UNSET;
}

static inline bool placement_is_view(const Placement *placement) {
    return placement_is_slice(placement) || placement->view[VIEW_SIZE].kind != VALUE_UNSET;
}

// The index of the first result that is a written tensor.
static inline uint32_t wrapper_first_written(const Op *op) {
    return op->result_count ? op->result_count : 1;
}

// A list, which is empty if the call has none.
Value wrapper_bases(const Call *call);
// The length of a written list: an INT, NONE, or UNSET if the call does not say.
Value wrapper_list_length(Pool *pool, const Call *call, const char *name);
// Item 0 of the list `xs` has the name `xs_0`. False if the call does not say.
bool wrapper_placement(Pool *pool, const Call *call, const char *name, Placement *placement);
// A call of version 2, given a placement for each parameter. The op writes no list.
Value wrapper_make_placed(Evaluator *evaluator, const Expr *expr, const BoundCall *bound,
                          const Placement *placements, Value bases);

#endif
