// What an explanation has found, in words, so that it outlasts the run. See docs/checker.md.
#ifndef RW_CHECK_EXPLAIN_EXPLANATION_H
#define RW_CHECK_EXPLAIN_EXPLANATION_H

#include "check/explain/difference.h"
#include "check/explain/explain.h"
#include "check/explain/idioms.h"
#include "check/explain/sketch.h"

// One of a model's numbered modules.
typedef struct Layer {
    const char *name;  // "model.layers.7"
    const char *stack; // "model.layers", interned
    unsigned long number;
    uint32_t index; // in Explanation.layers
} Layer;

typedef VEC(const Layer *) Layers;

// Where a node is, in the graph's text and in the model. `text` is NULL if there is no node; any
// other member may be missing.
typedef struct Location {
    const char *text; // its statement
    const char *name;
    const char *graph; // the nested graph that it is in
    const char *file;
    uint32_t line;
    const char *source;  // the model's line
    const char *made_by; // a rule
    const Layer *layer;
    const Sketch *rewrite; // that was made there, for the page
    uint64_t order;        // for sorting: by run, then by the node that it came from
} Location;

// One thing that keeps a rule from firing.
typedef struct Reason {
    const char *kind; // "pattern", a refusal, or another word that docs/checker.md lists
    const char *message, *hint;
    const Syntax *syntax; // in the rule
    Location node, blame;
} Reason;

// The places where a rule fired, or where it missed for the same reasons.
typedef struct Finding {
    uint64_t key;        // the same for misses that fail alike
    int score;           // higher is nearer
    uint32_t matched;    // ops
    bool exact;          // the pattern matches
    bool weak;           // it has little more in common with the pattern than one op
    bool is_odd;         // it tells why some layers have fewer firings than the others
    bool would_fire;     // in the graph as it came
    bool has_shape;      // it differs from the pattern only in guards
    const Expr *guard;   // the first that does not hold, or NULL
    Cause cause;         // of a difference, if the graph shows one
    uint64_t spread;     // of two with one score, the one with less is nearer
    VEC(Reason) reasons; // at the first place
    VEC(Location) places;
    const Sketch *picture; // of the first place
} Finding;

// How a rule's firings are spread over the layers of the stacks in which it fired.
typedef struct Coverage {
    Layers usual;        // it fired as often as in most of their stack
    Layers odd;          // less often
    bool odd_ones_fired; // in some of those it fired all the same
} Coverage;

// A match that is refused has the whole pattern, and fails a guard or a safety check.
typedef enum Fate { FATE_FIRED, FATE_REFUSED, FATE_MISSED, FATE_COUNT } Fate;

typedef struct SummaryPart {
    uint32_t count;    // of places
    const char *words; // "fired 31, in 31 of 32 layers (not layers.7)"
} SummaryPart;

// All that there is to say of one rule: where it fired, and its misses, nearest first once the run
// is over.
typedef struct RuleReport {
    const Rule *rule;
    Finding fired;
    VEC(Finding *) misses;
    bool is_no_op; // its pattern is a call that PyTorch drops
    bool has_more; // misses that are near, but beyond the limit
    Coverage coverage;
    SummaryPart summary[FATE_COUNT]; // of all that is near, whatever the limit
} RuleReport;

// A report on each rule that was asked about. It holds text in place of nodes, since nodes are gone
// by the time it is written, and everything in it is in `pool`.
typedef struct Explanation {
    Pool *pool;
    Stage stage;
    bool draws;     // findings get pictures
    uint32_t limit; // of the misses of one rule
    VEC(RuleReport *) rule_reports;
    Table ops; // the names of the overloads and families that the graphs have or had
    OpLists lists;
    Layers layers; // of all the graphs
    Table layers_by_name, stacks;
    const Source *source; // of the latest graph
    IdVec line_starts;    // in that source
} Explanation;

enum { FEW_MISSES = 3, MANY_MISSES = 10 }; // the limits

static inline bool runs_in(const Rule *rule, Stage stage) {
    return (rule->stages & 1U << stage) != 0;
}

// check/explain/absent_ops.c
// Whether PyTorch drops the op where it changes nothing, as it may for any constants.
bool may_be_idle(const Explanation *explanation, const Op *op);
// CAUSE_DECOMPOSED or CAUSE_FUNCTIONALIZED if PyTorch has left no such call in the graph, and none
// that it could match as written out. Else CAUSE_NONE.
Cause why_absent(const Explanation *explanation, const Pattern *call);
// Says which op the pattern needs and the graph lacks, at a root or `within` it; or NULL.
const char *say_absent_op(const Explanation *explanation, const Rule *rule, bool within);
// check/explain/layers.c
Coverage find_coverage(const Explanation *explanation, const Finding *fired);
// For each odd layer, marks the nearest miss that it has and that no usual layer has.
void mark_odd_misses(const Explanation *explanation, RuleReport *rule_report);
// check/explain/summary.c
extern const char fate_words[FATE_COUNT][WORD_SIZE];
Fate fate_of(const Finding *miss);
void summarize(const Explanation *explanation, RuleReport *rule_report);
RuleSummaries list_summaries(Pool *pool, const Explanation *explanation);
// check/explain/explanation_write.c
// What there is to say of a rule as a whole, or NULL.
const char *note_on(const Explanation *explanation, const RuleReport *rule_report);
void explanation_write_text(Text *out, const Explanation *explanation);
void explanation_write_summary(Text *out, const Explanation *explanation);
void explanation_write_json(Text *out, const Explanation *explanation);
// check/explain/dot.c
void explanation_write_dot(Text *out, const Explanation *explanation);
// check/explain/page.c
// `title` names the graph, or is NULL.
void explanation_write_page(Text *out, const Explanation *explanation, const char *title);

#endif
