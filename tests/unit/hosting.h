// What a host does in most tests of the C API. Each of these asserts that it succeeds.
#ifndef RW_TESTS_HOSTING_H
#define RW_TESTS_HOSTING_H

#include "rewright.h"
#include "tests/unit/support.h"

// Asserts that a call failed with a message that contains `text`, and clears the context.
#define ASSERT_REFUSED(context, succeeded, text)                                                   \
    assert_refused(context, succeeded, text, __FILE__, __LINE__)

void assert_refused(rw_context *context, bool succeeded, const char *text, const char *file,
                    unsigned line);

rw_graph *read_graph(rw_context *context, const char *text);
rw_rules *compile_rules(rw_context *context, const char *text);
// A pipeline with these rules in the post-grad stage; with NULL, an empty one.
rw_pipeline *post_grad_pipeline(rw_context *context, const char *rules);
// Runs the post-grad stage and verifies the graph.
rw_cache_use run_post_grad(rw_context *context, const rw_pipeline *pipeline, rw_graph *graph,
                           const rw_host *host, void *user);
rw_node node_named(const rw_graph *graph, const char *name);
// A copy, for free().
char *graph_text(rw_context *context, const rw_graph *graph);

typedef struct Folder {
    char path[512];
} Folder;

Folder make_temporary_folder(void);
// Removes it with its files.
void remove_folder(const Folder *folder);

static inline rw_value node_value(rw_node node) {
    return (rw_value){.kind = RW_NODE, .as.node = node};
}

#endif
