#include "base/system.h"

// Sanitizers track only the C library's allocator.
#ifdef RW_SYSTEM_MALLOC
#include <stdlib.h>

void *system_resize(void *block, size_t size) {
    return realloc(block, size);
}

void system_free(void *block) {
    free(block);
}
#else
// No mi_heap_t: a heap dies with its thread, and objects move between threads.
#include <mimalloc.h>

void *system_resize(void *block, size_t size) {
    return mi_realloc(block, size);
}

void system_free(void *block) {
    mi_free(block);
}
#endif
