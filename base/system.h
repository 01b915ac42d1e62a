// The only calls that take memory from the system. Tests replace them to fail each in turn.
#ifndef RW_BASE_SYSTEM_H
#define RW_BASE_SYSTEM_H

#include <stddef.h>

// Like realloc: `block` may be NULL, and it stays valid when the result is NULL.
void *system_resize(void *block, size_t size);
void system_free(void *block);

#endif
