// The one pass over a whole graph that a run of rules makes.
#ifndef RW_MATCHER_SCAN_H
#define RW_MATCHER_SCAN_H

#include "matcher/labels.h"

// Both lists are in graph order.
typedef struct Scan {
    IdVec anchors;   // where some rule is worth a search
    IdVec landmarks; // see Meaning.is_landmark
} Scan;

// Gives every node its meaning and its label.
void scan_graph(Scan *scan, Labels *labels);
// After edits to a graph whose nodes have their meanings, gives each its label again.
void scan_again(Scan *scan, Labels *labels);

#endif
