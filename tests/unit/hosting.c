#include "tests/unit/hosting.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void assert_refused(rw_context *context, bool succeeded, const char *text, const char *file,
                    unsigned line) {
    const char *messages = rw_context_messages(context);
    assert_text(succeeded                ? "(it succeeded)"
                : strstr(messages, text) ? text
                                         : messages,
                text, file, line);
    rw_context_clear(context);
}

static void assert_quiet(rw_context *context, bool succeeded) {
    ASSERT_TEXT(rw_context_messages(context), "");
    CU_ASSERT_FATAL(succeeded);
}

rw_graph *read_graph(rw_context *context, const char *text) {
    rw_graph *graph = rw_graph_read(context, "graph", text, strlen(text), 0);
    assert_quiet(context, graph != NULL);
    return graph;
}

rw_rules *compile_rules(rw_context *context, const char *text) {
    rw_rules *rules = rw_rules_new(context);
    assert_quiet(context, rules && rw_rules_add_text(context, rules, "rules", text, strlen(text)) &&
                              rw_rules_compile(context, rules, NULL, NULL));
    return rules;
}

rw_pipeline *post_grad_pipeline(rw_context *context, const char *rules) {
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_rules *compiled = rules ? compile_rules(context, rules) : NULL;
    assert_quiet(context, pipeline && (!compiled || rw_pipeline_add_rules(context, pipeline,
                                                                          RW_POST_GRAD, compiled)));
    rw_rules_free(compiled);
    return pipeline;
}

rw_cache_use run_post_grad(rw_context *context, const rw_pipeline *pipeline, rw_graph *graph,
                           const rw_host *host, void *user) {
    rw_result *result = rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, host, user);
    assert_quiet(context, result && rw_graph_verify(context, graph));
    rw_cache_use use = rw_result_cache(result);
    rw_result_free(result);
    return use;
}

rw_node node_named(const rw_graph *graph, const char *name) {
    for (rw_node node = 0; (node = rw_graph_next(graph, node));)
        if (rw_node_name(graph, node) && strcmp(rw_node_name(graph, node), name) == 0)
            return node;
    ASSERT_TEXT("(no such node)", name);
    return 0;
}

char *graph_text(rw_context *context, const rw_graph *graph) {
    const char *text = rw_graph_write(context, graph, NULL);
    CU_ASSERT(text != NULL);
    return strdup(text ? text : "");
}

Folder make_temporary_folder(void) {
    Folder folder = {P_tmpdir "/rewright-test-XXXXXX"};
    CU_ASSERT_FATAL(mkdtemp(folder.path) != NULL);
    return folder;
}

void remove_folder(const Folder *folder) {
    DIR *stream = opendir(folder->path);
    for (const struct dirent *entry = NULL; stream && (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            CU_ASSERT(unlinkat(dirfd(stream), entry->d_name, 0) == 0);
    CU_ASSERT(stream && closedir(stream) == 0 && rmdir(folder->path) == 0);
}
