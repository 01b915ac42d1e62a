// Running on a graph whose text has the record of an earlier run.
//
// A record is a list of questions with the answers that a host gave, and check/export/record.c
// writes it. A question names a call by its callee, its constants and its inputs' types, and a node
// by its name, so an answer also serves other rules that ask the same. Whatever the record lacks is
// asked of the present host.
#ifndef RW_PASSES_REPLAY_H
#define RW_PASSES_REPLAY_H

#include "graph/text/layout.h"
#include "rewrite/plan/options.h"

// The questions that are about the whole run.
#define QUESTION_STAGE "stage"
#define QUESTION_MUTATION "mutation"
#define QUESTION_INFERENCE "inference"
#define QUESTION_NESTED "skips nested"
#define QUESTION_INFERS "infers"
#define QUESTION_EXTERNS "has externs"
#define QUESTION_BOUND "bounds of " // and a symbol
#define ANSWER_YES "True"

extern const char mutation_words[MUTATION_OFF + 1][WORD_SIZE];

// The others, one for each callback of a Host.
const char *question_of_op(Pool *pool, const char *name);
const char *question_of_type(Analysis *analysis, NodeId node);
const char *question_of_meta(Analysis *analysis, NodeId node, const char *key);
const char *question_of_extern(Analysis *analysis, const char *name, Value arguments);
const char *question_of_constant(Analysis *analysis, NodeId node);
const char *question_of_zone(Analysis *analysis, NodeId node);

// A Host that answers from the record first.
typedef struct Replay {
    Host host;
    const Host *present;
    Graph *graph;
    const SourceLayout *layout;
} Replay;

// If the graph has a record, makes the options follow it. The replay must not move afterwards.
void replay_start(Replay *replay, Graph *graph, RewriteOptions *options);

static inline bool is_recorded_as(const Graph *graph, const char *question, const char *answer) {
    const char *recorded = layout_answer(layout_of(graph), question);
    return recorded && same_text(recorded, answer);
}

#endif
