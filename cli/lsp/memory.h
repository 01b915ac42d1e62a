// The server's own memory, and Jansson's. Without it no message could be sent, so the server ends.
#ifndef RW_CLI_LSP_MEMORY_H
#define RW_CLI_LSP_MEMORY_H

#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

static inline void *resize_or_exit(void *block, size_t size) {
    void *resized = realloc(block, size ? size : 1);
    if (resized)
        return resized;
    complain_of_memory();
    exit(STATUS_FAULT);
}

static inline void *take_or_exit(size_t size) {
    return resize_or_exit(NULL, size);
}

static inline char *copy_or_exit(const char *text) {
    return memcpy(take_or_exit(strlen(text) + 1), text, strlen(text) + 1);
}

#endif
