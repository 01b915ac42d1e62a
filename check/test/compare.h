// Whether two graphs are the same but for names, spellings and the order of independent nodes.
#ifndef RW_CHECK_TEST_COMPARE_H
#define RW_CHECK_TEST_COMPARE_H

#include "dsl/program.h"
#include "eval/analysis.h"

typedef struct Comparison {
    Pool *pool;
    const Program *program;
    const Host *host;
    Stage stage;
    Text diff; // gains a line for each difference, with a few lines around it
} Comparison;

// Nested graphs count, and so do the annotations that `expected` has.
bool graphs_agree(Comparison *comparison, Graph *expected, Graph *actual);

#endif
