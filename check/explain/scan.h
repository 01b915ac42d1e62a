// Searching for one rule at one node, apart from the run, and keeping what is found.
#ifndef RW_CHECK_EXPLAIN_SCAN_H
#define RW_CHECK_EXPLAIN_SCAN_H

#include "check/explain/survey.h"

enum { ROUND_BUDGET = 4000000 }; // search steps for one rule and one tolerance

// The best match at one node.
typedef struct Nearest {
    NodeId anchor;
    uint32_t progress;
    uint32_t tolerance, ordinal; // which match it is; the ordinal is 0 while there is none
    bool is_in_place;            // the node has the in-place form of the root op
    bool is_final;               // more differences can explain no more
    Finding finding;             // without words
} Nearest;

// One search at one node.
typedef struct Scan {
    Survey *survey;
    Account *account;
    Nearest *nearest;
    uint32_t tolerance;
    // Called for each match, with its ordinal, until it returns false.
    bool (*visit)(struct Scan *scan, uint32_t ordinal);
} Scan;

// A match that no run would consider may make an expression fail: that ends the scan alone.
// Returns the steps that it took.
uint64_t run_scan(Scan scan);
IdVec matched_nodes(const Survey *survey, Pool *pool);

// How a node's op compares with those that the rule's anchor can end in.
typedef enum Anchorage { ANCHORAGE_NONE, ANCHORAGE_IN_PLACE, ANCHORAGE_SAME } Anchorage;
// By meaning.
const Anchorage *find_anchors(Analysis *analysis, const Rule *rule);
// Whether a run would search for the rule at the node.
bool is_labelled(const Survey *survey, const Rule *rule, NodeId node);

Finding *find_miss(const Account *account, uint64_t key); // or NULL
Finding *add_miss(Survey *survey, Account *account, const Finding *like);
void add_place(Survey *survey, Finding *finding, NodeId node);

#endif
