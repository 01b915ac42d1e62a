// What a run did: as JSON for programs, and as a summary for people.
#ifndef RW_CLI_STATS_H
#define RW_CLI_STATS_H

#include "cli/files.h"

typedef struct Seconds {
    double compile, read, rewrite, write;
} Seconds;

typedef struct Stats {
    const rw_graph *graph; // after the run
    const rw_result *result;
    Seconds seconds;
} Stats;

bool stats_write(rw_context *context, const Stats *stats, OutputFile *output);
void stats_summarize(const Stats *stats);

#endif
