// The one pass over a whole graph that a run of rules makes.
#ifndef RW_REWRITE_SCAN_H
#define RW_REWRITE_SCAN_H

#include "matcher/labels.h"

// Both lists are in graph order.
typedef struct GraphScan {
    IdVec anchors; // where some rule is worth a search
    IdVec side_effects;
} GraphScan;

// Gives every node its CallInfo and its label.
void scan_graph(GraphScan *scan, Labels *labels);
// After edits to a graph whose nodes have their CallInfos, gives each its label again.
void scan_again(GraphScan *scan, Labels *labels);

#endif
