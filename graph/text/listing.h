// Finding the graphs in a file.
#ifndef RW_GRAPH_TEXT_LISTING_H
#define RW_GRAPH_TEXT_LISTING_H

#include "grammar/graph_syntax.h"

// One graph, which may be nested in another.
typedef struct Listing {
    Lines lines;
    Line def;            // it starts at the word `def`
    Line header;         // it starts at the word `class`; all zeros for a bare function
    uint32_t first_def;  // where the file's first graph starts
    uint32_t limit;      // where the next one starts, or the file ends
    bool header_is_bare; // nothing but the prefix stands before `class`
    struct Listing *parent, *first_child, *last_child, *next;
} Listing;

// The graph that `choice` picks, as for graph_read. Fails if there is none.
const Listing *listing_choose(Pool *pool, const Source *source, uint32_t choice);

// Whatever stands between `class` and the bases. It need not be an identifier.
const char *listing_class_name(Pool *pool, const Listing *listing);

#endif
