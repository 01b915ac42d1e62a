// A graph's text with the record of a run on it, from which passes/replay.h repeats the run.
#ifndef RW_CHECK_EXPORT_RECORD_H
#define RW_CHECK_EXPORT_RECORD_H

#include "passes/pipeline.h"

// Runs the stage, and writes the graph as it was before.
void record_run(Text *out, const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host);

#endif
