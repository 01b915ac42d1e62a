// The clock and the memory gauge that both harnesses use, so that they measure alike.
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// Memory is the growth of the process over several copies of a graph. The first copies are not
// counted: they fill the holes that parsing left in the heap.
enum { UNCOUNTED_COPIES = 8, COUNTED_COPIES = 8 };

__attribute__((noreturn)) static inline void die(const char *what, const char *detail) {
    (void)fprintf(stderr, "%s: %s\n", what, detail);
    _Exit(1);
}

static inline double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double resident_bytes(void) {
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        die("cannot read", "/proc/self/statm");
    (void)fclose(file);
    char *second_field;
    (void)strtod(line, &second_field);
    return strtod(second_field, &second_field) * (double)sysconf(_SC_PAGESIZE);
}

#endif
