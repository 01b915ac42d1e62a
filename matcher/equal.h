// When two arguments say the same: dimension -1 and rank - 1, the several ends of a whole slice,
// and a number and the list of that one number.
#ifndef RW_MATCHER_EQUAL_H
#define RW_MATCHER_EQUAL_H

#include "eval/eval.h"

// Where an argument stands.
typedef struct Site {
    NodeId node; // or 0 for any node that has this call; the answer then means "may be"
    const BoundCall *bound;
    const Parameter *parameter;
} Site;

// Whether the argument `found` at the site, which may be NULL, is `wanted`.
bool same_argument(Evaluator *evaluator, const Site *site, Value wanted, Value found);

#endif
