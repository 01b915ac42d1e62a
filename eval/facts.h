// What a call may do besides computing its value.
#ifndef RW_EVAL_FACTS_H
#define RW_EVAL_FACTS_H

#include "ops/expr.h"

typedef struct CallInfo CallInfo;
typedef struct Analysis Analysis;

// Some of a node's inputs, by their numbers, in rising order.
typedef struct Inputs {
    const uint32_t *items;
    uint32_t count;
} Inputs;

// What a call may write, alias and save for the backward pass, and its tags. Each is an upper bound
// unless its name says otherwise, so a check that trusts them errs towards refusing. Ask
// eval/alias.h what a value is an alias of.
typedef struct Facts {
    Tags tags;         // that it may have
    Tags certain_tags; // that it has
    Inputs writes;
    Inputs aliases;      // its results may share storage with these
    bool aliases_surely; // and do, with the one of them
    Inputs copies;       // a result may lie in a copy of their whole storage, where they lay
    Inputs reusable;     // the compiler may compute the results in their storage
    Inputs placed;       // a result may lie where one of these did: the aliases, and the reusable
    // The compiler may put this one in the place of the result. Of two, as in `x + y`, it may put
    // either there if the other is uniform.
    Inputs elided;
    bool saves_result; // for the backward pass, as `saves`
    Inputs saves;
} Facts;

static inline bool inputs_have(Inputs inputs, uint32_t index) {
    const uint32_t *items = inputs.items;
    uint32_t count = inputs.count;
    for (; count > 1; count -= count / 2)
        if (items[count / 2] <= index)
            items += count / 2;
    return count && items[0] == index;
}

// Whether it is a functional itemwise op. If that runs in place, each result lies in the same item
// of its first list, and those are all inputs of the graph.
static inline bool facts_reuse_inputs(const Facts *facts) {
    return (facts->certain_tags & TAG_ITEMWISE) && !facts->writes.count && !facts->copies.count;
}

// Whether the compiler may drop the call even on the way to an output.
static inline bool facts_vanish(const Facts *facts) {
    return (facts->tags & TAG_VANISHES) || facts->elided.count == 2;
}

static inline bool facts_write(const Facts *facts) {
    return facts->writes.count || (facts->tags & TAG_OPAQUE);
}

// Whether it must stay, and in its place, though nothing reads it.
static inline bool facts_act(const Facts *facts) {
    return facts_write(facts) || (facts->tags & (TAGS_OF_EFFECTS | TAG_MODE));
}

// The facts of a call, given what the evaluator can tell of its holes.
Facts facts_of(Evaluator *evaluator, const CallInfo *info);
// The tags that a bound call may have, and in `*certain` those that it has. TAG_FAILS is left
// out, since its conditions are costly and few callers need it: they ask `facts_node_has`.
Tags facts_tags(Evaluator *evaluator, const Op *op, const Value *operands, Tags *certain);
// Whether a node has one of the engine's tags, given the types of its inputs.
Truth facts_node_has(Analysis *analysis, NodeId node, Tags tag);
// The same for any tag, by name.
Truth facts_has_tag(Analysis *analysis, NodeId node, const char *tag);

#endif
