// The overloads of ops, and how they and other things that can be called are shown.
#ifndef RW_EDITOR_CALLEES_H
#define RW_EDITOR_CALLEES_H

#include "editor/names.h"

typedef struct Overload {
    const Op *op;
    const Syntax *declaration; // the one with its schema
} Overload;

typedef VEC(Overload) Overloads;

// Those that a symbol of an op stands for; for a parameter, those of its op that have it.
Overloads overloads_of(Unit *unit, const Symbol *symbol);
// The parameter of a schema, or NULL.
const Syntax *schema_parameter(const Syntax *declaration, const char *name);

typedef VEC(CalleeLabel) CalleeLabels;

// "aten::add.Tensor(Tensor self, …) -> Tensor", or "cast(x, dtype=None)".
CalleeLabel declaration_label(Pool *pool, const Syntax *declaration);
// Empty for what cannot be called, and for a function whose parameters have no names.
CalleeLabels labels_of(Unit *unit, const Symbol *callee);

// Appends the tokens of a span, with one space wherever there is a gap.
void write_on_one_line(Text *out, Span span);

#endif
