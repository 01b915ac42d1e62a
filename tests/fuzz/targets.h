// What the fuzzers do with an input. Each returns NULL, or the promise that the engine broke.
#ifndef RW_TESTS_FUZZ_TARGETS_H
#define RW_TESTS_FUZZ_TARGETS_H

#include <stddef.h>

typedef const char *FuzzTarget(const char *data, size_t size);

// A rule file.
FuzzTarget fuzz_rules;
// Graph text.
FuzzTarget fuzz_graph;
// A rule file, then graph text from the first line that starts with `def forward`. It runs at
// every stage.
FuzzTarget fuzz_opt;

#endif
