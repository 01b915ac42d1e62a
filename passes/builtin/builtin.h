// The built-in passes, most of which change a graph's signature. See docs/pipelines.md.
//
// A node that becomes an input, or stops being one, keeps its number: that is its identity.
#ifndef RW_PASSES_BUILTIN_BUILTIN_H
#define RW_PASSES_BUILTIN_BUILTIN_H

#include "eval/analysis.h"

typedef struct BuiltinPass {
    const char *name;
    void (*run)(Analysis *analysis);
    bool enters_nested;
} BuiltinPass;

// Fails if there is none.
const BuiltinPass *builtin_pass_named(Pool *pool, const char *name);

// What pass_run needs to make the Analysis that a pass works on.
typedef struct PassSetup {
    const OpTable *ops; // or NULL, for the shipped ops and the host's alone
    const Host *host;
    Stage stage;
} PassSetup;

// Runs a pass over one graph. If it fails, it has changed nothing.
void pass_run(void (*pass)(Analysis *analysis), Graph *graph, const PassSetup *setup);

// passes/builtin/params.c
void lift_params(Analysis *analysis);
void freeze_params(Analysis *analysis);
void mark_constants(Analysis *analysis);
// passes/builtin/tokens.c
void thread_effects(Analysis *analysis);
void drop_tokens(Analysis *analysis);

#endif
