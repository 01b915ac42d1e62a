// Runs a graph without PyTorch, on tensors whose whole storage holds one number.
#ifndef TESTS_STORAGES_MODEL_H
#define TESTS_STORAGES_MODEL_H

#include "rewright.h"

enum { INPUTS = 3, OUTPUTS = 3, SEEN = INPUTS + OUTPUTS };

typedef struct Caller {
    bool shares_inputs; // the inputs are views of one tensor
    bool wants_gradients;
} Caller;

// What the caller sees after the call. The arrays are of its inputs and then the outputs.
typedef struct Observation {
    uint64_t values[SEEN];
    uint64_t storages[SEEN];   // the first that shares storage with each
    uint64_t identities[SEEN]; // the first that is the same tensor
    uint64_t derivatives[SEEN];
    uint64_t draws;
    bool backward_raises; // a tensor that it needs was written after it was saved
} Observation;

// Exits if the graph has an op that the model lacks.
Observation model_run(rw_context *context, const rw_graph *graph, Caller caller);
// What differs, or NULL.
const char *observations_differ(const Observation *before, const Observation *after);

#endif
