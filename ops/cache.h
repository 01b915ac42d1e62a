// Keeps the shipped declarations that one run has compiled for the runs that follow.
//
// A run takes an OpCache off the shelf of its rules, has it to itself, and puts it back. So threads
// need no lock, and each that runs at one time fills a cache of its own. A cache holds only what
// follows from rules/torch/ and the rules: never a host's declaration, nor a name that nothing
// declares. So its size is bounded, and a run finds in it just what it would have compiled.
#ifndef RW_OPS_CACHE_H
#define RW_OPS_CACHE_H

#include <stdatomic.h>

#include "ops/expr.h"

enum { SHELF_PLACES = 16, MAX_MEMO_SIZE = 2 << 20 };

// A cache's room for what runs work out from its ops: see eval/call_memo.h. One that has grown past
// MAX_MEMO_SIZE takes no more calls, and is emptied when its run ends.
typedef struct CallMemo {
    Pool pool;
    Table entries;
    struct BuiltAutomaton *automata[STAGE_COUNT]; // or NULL; see matcher/labels.h
    size_t size;                                  // in bytes, roughly
} CallMemo;

// The caches that no run is using. All zeros is empty.
struct OpShelf {
    _Atomic(struct OpCache *) places[SHELF_PLACES];
};

// Slips a cache beneath an empty table, if its parent has a shelf.
void ops_borrow_cache(OpTable *ops);
// Once the table is done with, whether or not its run failed. It may be all zeros.
void ops_return_cache(OpTable *ops);
CallMemo *ops_memo(const OpTable *ops); // NULL if it has no cache
// No run may be under way.
void shelf_clear(OpShelf *shelf);

#endif
