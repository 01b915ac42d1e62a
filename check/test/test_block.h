// A `test` block, checked against the rules around it. docs/checker.md has its clauses.
#ifndef RW_CHECK_TEST_TEST_BLOCK_H
#define RW_CHECK_TEST_TEST_BLOCK_H

#include "rewrite/rewrite.h"

// What may follow `with`. The modes come first, in the order of Mutation.
enum { TEST_OPTION_COUNT = 5 };
extern const char test_option_words[TEST_OPTION_COUNT][WORD_SIZE];

// `expect RULE fires N`, or with no rule, `expect refused REASON N`.
typedef struct ExpectedCount {
    const Syntax *syntax;
    const Rule *rule;
    Refusal refusal;
    uint64_t count;
} ExpectedCount;

typedef struct TestBlock {
    const Syntax *syntax;
    uint32_t stages;     // a bit for each; 0 if it leaves them open
    const Syntax *graph; // the clause `graph`
    const Syntax *goal;  // the clause `expect graph`, or NULL
    const Syntax *mode;  // the word that set `mutation`, or NULL
    Mutation mutation;
    bool unchecked;
    bool for_inference;
    VEC(ExpectedCount) expectations;
} TestBlock;

// Reports the block's faults and leaves those clauses out. It does not read the graphs.
TestBlock test_block_read(Pool *pool, const Program *program, const Syntax *syntax);
// Fills an empty graph from one of the block's clauses. The places of a string are those in the
// rule file.
void test_block_graph(Pool *pool, const Syntax *clause, Graph *graph);
// If the diagnostic is about the graph in the clause's string, its `span` becomes that place in the
// rule file, for an editor to show. `clause` may be NULL.
void test_block_place(const Syntax *clause, Diagnostic *diagnostic);
// The stages to run in, given the block's graph.
uint32_t test_block_stages(const TestBlock *block, const Program *program, const Graph *graph);

#endif
