// libFuzzer's entry point. FUZZ_TARGET names the target.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/targets.h"

#ifndef FUZZ_TARGET
#define FUZZ_TARGET fuzz_opt
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *fault = FUZZ_TARGET((const char *)data, size);
    if (fault) {
        (void)fprintf(stderr, "fault: %s\n", fault);
        abort();
    }
    return 0;
}
