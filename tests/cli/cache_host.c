// A host with a custom pass, for test_cache.py:
//
//     cache_host FOLDER MAX_BYTES ROUNDS IDENTITY JOINT_IDENTITY
//
// The pass multiplies by a string, so that its result shows its identity and the round. An identity
// of "-" is none. Each round prints how the cache was used, how often the pass ran, and the graph.
#include <rewright.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Pass {
    char factor[256];
    int calls;
} Pass;

static rw_pass_status multiply(void *user, rw_context *context, rw_graph *graph) {
    Pass *pass = user;
    pass->calls++;
    rw_value operands[] = {{.kind = RW_NODE, .as.node = 1},
                           {.kind = RW_STRING, .as.text = pass->factor}};
    rw_call call = {RW_FUNCTION, "operator.mul", .count = 2, .arguments = operands};
    rw_node product =
        rw_graph_insert(context, graph, rw_graph_previous(graph, 0), &call, "y", NULL, 0);
    return product && rw_node_replace(context, graph, 1, product) ? RW_PASS_DONE : RW_PASS_FAILED;
}

static const char *identity(const char *word) {
    return strcmp(word, "-") == 0 ? NULL : word;
}

static bool run(rw_context *context, rw_cache *cache, char **identities, long round) {
    static const char text[] = "def forward(self, x):\n    return x\n";
    static const char *const uses[] = {"off", "hit", "miss", "bypass"};
    Pass pass = {.calls = 0};
    (void)snprintf(pass.factor, sizeof pass.factor, "%s%ld", identities[0], round);
    rw_graph *graph = rw_graph_read(context, "graph", text, strlen(text), 0);
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_pipeline_set_cache(pipeline, cache);
    rw_pipeline_add_custom(context, pipeline, RW_POST_GRAD, multiply, &pass,
                           identity(identities[0]) ? pass.factor : NULL);
    rw_pipeline_add_custom(context, pipeline, RW_JOINT, multiply, &pass, identity(identities[1]));
    rw_result *result = rw_pipeline_run(context, pipeline, RW_POST_GRAD, graph, NULL, NULL);
    bool done = result &&
                printf("%s %d\n%s\n", uses[rw_result_cache(result)], pass.calls,
                       rw_graph_write(context, graph, NULL)) > 0 &&
                fflush(stdout) == 0;
    rw_result_free(result);
    rw_pipeline_free(pipeline);
    rw_graph_free(graph);
    return done;
}

int main(int count, char **arguments) {
    if (count != 6)
        return puts(rw_engine_key()) < 0;
    rw_context *context = rw_context_new();
    rw_cache *cache = rw_cache_new(context, arguments[1], strtoull(arguments[2], NULL, 10));
    bool done = cache != NULL;
    for (long round = 0; done && round < strtol(arguments[3], NULL, 10); round++)
        done = run(context, cache, arguments + 4, round);
    (void)fputs(rw_context_messages(context), stderr);
    rw_cache_free(cache);
    rw_context_free(context);
    return !done;
}
