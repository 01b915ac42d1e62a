// Putting what was found into words: a message that says what kept the rule from firing, and a hint
// at what would let it. All of it is about the search's current match.
#ifndef RW_CHECK_EXPLAIN_WORDING_H
#define RW_CHECK_EXPLAIN_WORDING_H

#include "check/common/quote.h"
#include "check/explain/explainer.h"

#define SAY(explainer, ...) pool_format((explainer)->explanation->pool, __VA_ARGS__)

static inline const char *text_of(const Explainer *explainer, const Syntax *syntax) {
    return quote_syntax(scratch_of(explainer), syntax);
}

// check/explain/word_values.c
// These name no node that the user's graph lacks.
const char *word_value(Explainer *explainer, Value value);
// The same, with its type if it is a node.
const char *word_typed_value(Explainer *explainer, Value value);
// Whether it is a call that no op is known for.
bool is_unknown_call(const Analysis *analysis, Value value);
// "aten.relu", or for a node that is no op, what it is.
const char *word_op(Explainer *explainer, Value value);
// The op that ends at the value if it is written out, and else the value's own.
const char *word_whole_op(Explainer *explainer, Value value);

// check/explain/word_differences.c
Reason word_difference(Explainer *explainer, const Difference *difference);
// The ops that the pattern has there.
const char *word_wanted(Explainer *explainer, const Difference *difference);
// Fills in the message and the hint for another, an extra or a missing op.
void word_shape(Explainer *explainer, const Difference *difference, Reason *reason);

// check/explain/word_causes.c
void word_cause(Explainer *explainer, const Difference *difference, Reason *reason);

// check/explain/word_guards.c
Reason word_guard(Explainer *explainer, const Obstacles *obstacles, const Expr *guard,
                  Value *frame);

// check/explain/word_refusals.c
Reason word_refusal(Explainer *explainer, const Obstacles *obstacles);

#endif
