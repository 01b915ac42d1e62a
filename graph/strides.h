// The strides that PyTorch gives to new tensors and to views.
//
// As in PyTorch, questions about the order of strides take every symbol to be at least 2. Where a
// size is in fact 0 or 1, the strides that come out wrong are those that mean nothing.
#ifndef RW_GRAPH_STRIDES_H
#define RW_GRAPH_STRIDES_H

#include "graph/type.h"

// These two write a stride for each dimension of the result, and are false if those are not known.

// Of a dense copy, as from empty_like.
bool strides_like(Types *types, const Type *tensor, Value *strides);
// Of an elementwise result. The operands broadcast to `shape`; a number is a tensor of rank 0.
bool strides_pointwise(Types *types, const Type *operands, uint32_t count, const Value *shape,
                       uint32_t rank, Value *strides);

// Whether `shape` can be a view of the tensor. If so it writes the strides; some may be UNKNOWN.
Truth strides_of_view(Types *types, const Type *tensor, const Value *shape, uint32_t rank,
                      Value *strides);

// Whether the strides suggest channels-last order for a result, though they may have gaps.
Truth strides_suggest_channels_last(Types *types, const Type *tensor);

#endif
