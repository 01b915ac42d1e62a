// Which values may be aliases of which: the one derivation, and the one walk that follows it.
//
// Each value lies in a *storage* and has an *identity*. A view has the storage of its input and an
// identity of its own, and an in-place op gives back both. No other code reads that from an op's
// facts, so all of the engine treats several results, several bases and unknown calls alike.
#ifndef RW_EVAL_ALIAS_H
#define RW_EVAL_ALIAS_H

#include "eval/analysis.h"

// What a value may have in common with an input.
typedef enum AliasKind {
    ALIAS_STORAGE,  // x.t()
    ALIAS_IDENTITY, // x.contiguous(), x.add_(1): it is that very tensor
    // Four variants of storage, each as one observer sees it.
    ALIAS_VERSION,   // autograd's version counter, which an unknown call is not taken to pass on
    ALIAS_COMPILED,  // also x.clone() and x * 1, which the compiler may drop
    ALIAS_PLACEMENT, // those, and x.slice_scatter(y) and x.index_put(…), which may lie where x did
    ALIAS_RETURNED,  // also x * 1, which it drops even on the way to an output
} AliasKind;

// `x.reshape(…)` is a view or a copy according to the strides of x. Whoever is changing types, or
// may not allocate, asks for what holds whatever they are.
typedef enum Typing { BY_TYPES, FOR_ANY_TYPES } Typing;

typedef struct Derivation {
    Inputs sources; // the inputs that the value may be an alias of
    Truth truth;    // NO: it is new. MAYBE: it is new, or any source's. YES: it is the one source's
} Derivation;

static inline Derivation perhaps_from(Inputs sources) {
    return (Derivation){sources, sources.count ? TRUTH_MAYBE : TRUTH_NO};
}

// Of an op's `elided` inputs, the one that may take its place, or none. It has as many
// elements as the op, and its dtype unless both are floats.
Inputs alias_elided(Analysis *analysis, NodeId op, Inputs elided);

// It is inlined, since callers name one kind and then little is left of it.
__attribute__((always_inline)) static inline Derivation
alias_derive(Analysis *analysis, NodeId node, AliasKind kind, Typing typing) {
    static const uint32_t list_input = 0;
    NodeId op = analysis_op_of(analysis, node);
    const CallInfo *info = analysis_call_info(analysis, op);
    const Facts *facts = typing == BY_TYPES ? analysis_facts(analysis, op) : &info->facts;
    Derivation own = perhaps_from(facts->aliases);
    if (facts->aliases_surely)
        own.truth = TRUTH_YES;

    if (kind == ALIAS_IDENTITY && !(facts->certain_tags & TAG_RETURNS_ARGUMENT))
        own = perhaps_from(facts->tags & TAG_RETURNS_ARGUMENT ? facts->aliases : (Inputs){0});
    if (kind == ALIAS_VERSION && (facts->tags & TAG_OPAQUE))
        own = perhaps_from((Inputs){0});
    if (kind == ALIAS_PLACEMENT && own.truth != TRUTH_YES)
        own = perhaps_from(facts->placed);
    bool may_go = kind == ALIAS_COMPILED || kind == ALIAS_PLACEMENT ||
                  (kind == ALIAS_RETURNED && facts_vanish(facts));
    if (may_go && own.truth == TRUTH_NO && facts->elided.count)
        own = perhaps_from(alias_elided(analysis, op, facts->elided));
    if (op == node)
        return own;

    // values, indices = x.max(0)
    if (own.truth == TRUTH_NO && call_has_several_results(info))
        return own;
    // first, second = x.split(2)
    return (Derivation){{&list_input, 1}, TRUTH_YES};
}

// The one value that the node may be an alias of; 0 if there is none, or several.
static inline NodeId alias_source(Analysis *analysis, NodeId node, AliasKind kind, Typing typing) {
    Inputs sources = alias_derive(analysis, node, kind, typing).sources;
    return sources.count == 1 ? graph_input(analysis->graph, node, sources.items[0]) : 0;
}

// The limit of every search along aliases. Whoever reaches it must assume the worst.
enum { MOST_ALIASES = 1024 };

// A breadth-first walk over the aliases of a value, in scratch memory. The walker chooses which
// uses to go down, and so can leave out a part of the graph:
//
//     AliasWalk walk = {.analysis = analysis, .kind = ALIAS_STORAGE, .goes_up = true};
//     alias_walk_add(&walk, start);
//     for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
//         FOR_EACH_USE (graph, alias, use)
//             alias_walk_follow(&walk, use);
typedef struct AliasWalk {
    Analysis *analysis;
    AliasKind kind;
    Typing typing;
    bool goes_up; // also to each alias's sources, and to other nodes that pick the same result

    IdVec aliases; // in the order found
    Table found;   // the same but for the first, by node
    uint32_t visited;
    bool ran_out; // there are more than MOST_ALIASES, and it has stopped
} AliasWalk;

// Where a use leads a walk.
typedef enum AliasLink {
    LINK_NONE,
    LINK_ONLY_SOURCE, // to the user, which may be an alias of no other value
    LINK_SOME_SOURCE, // to the user, which has several sources
    LINK_OVERWRITES,  // to what the user overwrites with the value
} AliasLink;

AliasLink alias_walk_link(const AliasWalk *walk, UseId use);
bool alias_walk_has(const AliasWalk *walk, NodeId node);
void alias_walk_add(AliasWalk *walk, NodeId node);
// Adds the user, if it may be an alias of the value that it uses.
void alias_walk_follow(AliasWalk *walk, UseId use);
// 0 at the end.
NodeId alias_walk_next(AliasWalk *walk);

// Offsets follow from taking a chain of views again, as detached nodes. The first function gives
// its top, which is a node like `base` at that offset, and the second each view below.
NodeId alias_base_at(Analysis *analysis, NodeId base, Value offset);
NodeId alias_view_again(Analysis *analysis, NodeId view, NodeId source, NodeId new_source);

#endif
