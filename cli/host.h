// What the tool knows of ops that no rule file declares: from a dump's record, and from the Python
// modules that --import names.
#ifndef RW_CLI_HOST_H
#define RW_CLI_HOST_H

#include "cli/run_check.h"

// The `user` of the callbacks below. Start with `(ToolHost){.runner = {.line = line}}`.
typedef struct ToolHost {
    Runner runner;
    const rw_graph *graph; // whose record to look in, or NULL
    rw_context *context;   // for the callbacks' own calls
} ToolHost;

// With --import, starts Python and loads the modules. False after complaining.
bool host_start(ToolHost *host);
void host_end(ToolHost *host);

bool host_declare(void *host, const char *name, const char **text); // an rw_declare_fn
// For a run: NULL without --import.
const rw_host *host_callbacks(const ToolHost *host);

#endif
