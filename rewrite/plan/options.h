// How a run judges matches, and the reasons that it may give.
#ifndef RW_REWRITE_PLAN_OPTIONS_H
#define RW_REWRITE_PLAN_OPTIONS_H

#include "rewrite/memory/memory.h"

// In the order in which they are checked.
typedef enum Refusal {
    REFUSAL_NONE,
    REFUSAL_GUARD,
    REFUSAL_USERS,
    REFUSAL_TYPE,
    REFUSAL_CYCLE,
    REFUSAL_MUTATION,
    REFUSAL_ALIAS,
    REFUSAL_EFFECT,
    REFUSAL_AUTOGRAD,
    REFUSAL_BUDGET,
    REFUSAL_COUNT,
} Refusal;

extern const char refusal_names[REFUSAL_COUNT][WORD_SIZE];

// The one whose match got through more of the checks.
static inline Refusal later_refusal(Refusal a, Refusal b) {
    return a > b ? a : b;
}

typedef struct Plan Plan;

// Hooks by which `explain` follows a run, and a host holds rewrites back. Any function may be NULL.
typedef struct Watcher {
    void *context;
    void (*starting)(void *context, Plan *plan); // nothing has fired yet
    bool (*allows)(void *context, Plan *plan);   // the plan has passed every check
    void (*firing)(void *context, Plan *plan);   // and is about to be committed
    void (*settled)(void *context, Plan *plan);  // nothing fires any more
} Watcher;

typedef struct RewriteOptions {
    Mutation mutation;
    bool unchecked;
    bool for_inference;     // no gradient will be taken through the graph
    bool may_autocast;      // the graph is nested in one that may turn autocast on
    bool is_written_around; // or that may write its operands or results
    // A bit for each refusal not to make: for looking for loops, and to test that each is needed.
    uint32_t waived;
    const Host *host; // not NULL
    const Watcher *watcher;
} RewriteOptions;

#endif
