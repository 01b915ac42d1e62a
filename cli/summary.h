// One summary for the explanations of several graphs.
//
// The text of an explanation ends in a summary: a heading, an indented line `RULE: WORDS` for each
// rule that fired or nearly did, and a list of those that never fired. Here the lines of all graphs
// are put in the order of their rules.
#ifndef RW_CLI_SUMMARY_H
#define RW_CLI_SUMMARY_H

#include "cli/messages.h"

typedef struct SummaryLine {
    char *rule;
    char *words; // with the graph and its stage; NULL says that the rule never fired in one graph
} SummaryLine;

// All zeros is an empty one.
typedef struct Summary {
    SummaryLine *lines;
    size_t count, graphs;
} Summary;

// Prints an explanation under its graph's name, and keeps its summary. False after complaining.
bool summary_take(Summary *summary, const char *graph, const char *explanation);
void summary_print(const Summary *summary);
void summary_free(Summary *summary);

#endif
