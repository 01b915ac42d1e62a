// A graph and its nested graphs as bytes: all that a step can see or change, and no comments.
//
// The snapshot before a run is part of the cache's key, and the one after it is the entry. Nodes
// keep their numbers, so what the graph's text says of a node still fits once an entry is restored.
//
// A number is written in groups of 7 bits. A call or a type is written as its rank among those that
// have been mentioned, and then, the first time, in full.
#ifndef RW_PASSES_CACHE_SNAPSHOT_H
#define RW_PASSES_CACHE_SNAPSHOT_H

#include "graph/graph.h"
#include "passes/cache/cache.h"

void put_number(Text *out, uint64_t number);
void put_string(Text *out, const char *string); // may be NULL
// False if restoring it would not give the same graph.
bool snapshot_write(Text *out, Graph *graph);

// Reading fails if the bytes are not what this engine writes.
typedef struct Cursor {
    Pool *pool;
    Bytes rest;
} Cursor;

uint64_t take_number(Cursor *cursor);
const char *take_string(Cursor *cursor); // within the bytes, or NULL
// Makes the graph what the snapshot says. If it fails, no node has changed.
void snapshot_restore(Cursor *cursor, Graph *graph);

#endif
