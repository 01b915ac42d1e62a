// A match, a miss or a rewrite as a small graph of its own, from which DOT and the page draw.
#ifndef RW_CHECK_EXPLAIN_SKETCH_H
#define RW_CHECK_EXPLAIN_SKETCH_H

#include "graph/graph.h"

typedef enum SketchRole {
    SKETCH_NEIGHBOUR,
    SKETCH_MATCHED, // in a rewrite: and it stays
    SKETCH_BLAMED,
    SKETCH_ERASED,
    SKETCH_NEW,
    SKETCH_ROLE_COUNT,
} SketchRole;

typedef struct SketchNode {
    NodeId id; // in the run, which is over by the time that this is drawn
    SketchRole role;
    const char *text; // its statement
    const char *label;
    const char *type; // or NULL
    uint32_t line;    // or 0
    IdVec inputs;     // positions in the sketch
} SketchNode;

// That one node comes before another in the graph's order, where that is the trouble.
typedef struct Sequence {
    uint32_t first, then; // positions in the sketch
} Sequence;

// Its nodes are in the graph's order, with the new ones last.
typedef struct Sketch {
    VEC(SketchNode) nodes;
    VEC(Sequence) sequences;
    bool is_cut; // it would have had too many nodes
} Sketch;

#endif
