// Random programs of views, writes and what the rules match.
#ifndef TESTS_STORAGES_PROGRAMS_H
#define TESTS_STORAGES_PROGRAMS_H

#include "rewright.h"

typedef enum ProgramKind {
    PROGRAM_INFERENCE,  // a pre-grad graph that may write anything
    PROGRAM_TRAINING,   // the same, but its inputs need gradients
    PROGRAM_FUNCTIONAL, // a post-grad graph that writes only its inputs
    PROGRAM_KINDS,
} ProgramKind;

typedef struct Program {
    rw_graph *graph; // the caller frees it
    ProgramKind kind;
    bool has_disjoint_inputs;
} Program;

// The same seed gives the same program. Errors are left in the context.
Program program_generate(rw_context *context, uint64_t seed);

#endif
