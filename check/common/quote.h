// Pieces of rules, as messages quote them.
#ifndef RW_CHECK_COMMON_QUOTE_H
#define RW_CHECK_COMMON_QUOTE_H

#include "dsl/pattern.h"
#include "eval/analysis.h"

// The text of a piece of syntax on one line, without comments, and cut short if it is long.
const char *quote_syntax(Pool *pool, const Syntax *syntax);
// "rules.rw:12".
const char *quote_line(Pool *pool, Span span);
// `analysis` may be NULL.
const char *quote_value(Pool *pool, const Analysis *analysis, Value value);
// The same, with its type if it is a node.
const char *quote_typed_value(Pool *pool, Analysis *analysis, Value value);
const char *quote_type(Pool *pool, const Type *type, bool whole);
// The ops that a pattern can end in: "aten.amax or aten.amin".
const char *quote_ops(Pool *pool, const Pattern *pattern);
// "aten.relu", "aten.add.Tensor".
const char *quote_op(Pool *pool, const OpRef *ref);
// The words of the bits that are set, with `joint` between them.
const char *quote_words(Pool *pool, uint32_t bits, const char (*words)[WORD_SIZE],
                        const char *joint);
// The innermost frame of a Python traceback, in the form of FX's comments. Of any other text, the
// first line.
const char *quote_frame(Pool *pool, const char *trace);
// Cuts text short, between characters, if it is longer than `limit` bytes.
const char *quote_short(Pool *pool, const char *text, size_t limit);

#endif
