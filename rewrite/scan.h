// The one pass over a whole graph that a run of rules makes.
#ifndef RW_REWRITE_SCAN_H
#define RW_REWRITE_SCAN_H

#include "matcher/labels.h"
#include "rewrite/memory/memory.h"

typedef struct Scan {
    IdVec anchors; // where some rule is worth a search, in graph order
    SideEffects side_effects;
} Scan;

// Gives every node its meaning and its label.
void scan_graph(Scan *scan, Labels *labels);
// After edits to a graph whose nodes have their meanings, gives each its label again.
void scan_again(Scan *scan, Labels *labels);

#endif
