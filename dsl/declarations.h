// Compiling `op` and `spell` declarations for an op table.
#ifndef RW_DSL_DECLARATIONS_H
#define RW_DSL_DECLARATIONS_H

#include "ops/expr.h"

// dsl/clauses.c
// In the order of ClauseKind. Only the shipped files have `elements`.
extern const char clause_words[CLAUSE_ELEMENTS][WORD_SIZE];
// An empty table on top of `parent`. Either that or `declare` may be NULL.
OpTable ops_layer(Pool *pool, const OpTable *parent, Declarer *declare, void *user);

// dsl/schema.c
const char *schema_type_name(size_t index); // each type that has a meaning, then NULL
void signature_read(OpTable *ops, const Syntax *parameters, Signature *signature);
void parameter_read_type(Pool *pool, const Syntax *type, Parameter *parameter);
// "aten.add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)"
void op_write(Text *out, const Op *op);

#endif
