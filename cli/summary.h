// One summary for the explanations of several graphs, in the order of the rules.
#ifndef RW_CLI_SUMMARY_H
#define RW_CLI_SUMMARY_H

#include "editor/editor.h"

// What one rule has done in the graphs so far. It owns its strings.
typedef struct RuleTally {
    char *rule;
    char *lines; // one for each graph in which it fired or nearly did; or NULL
    bool has_fired;
} RuleTally;

// All zeros is an empty one.
typedef struct Summary {
    RuleTally *tallies;
    size_t count, graphs;
} Summary;

// False after complaining.
bool summary_add(Summary *summary, const char *graph, const Explained *explained);
void summary_print(const Summary *summary);
void summary_free(Summary *summary);

#endif
