#include "cli/stats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/characters.h"
#include "cli/load.h"

enum { STATS_FORMAT = 1 };

// In the order of rw_cache_use.
static const char *const cache_uses[] = {"off", "hit", "miss", "bypass"};

typedef const char *Counter(const rw_result *result, size_t index, uint64_t *count);

static void write_string(FILE *out, const char *text) {
    (void)fputc('"', out);
    for (const char *end = text + strlen(text); text < end;) {
        Escaped escaped = escape_character(text, (size_t)(end - text), '"', QUOTING_JSON);
        (void)fputs(escaped.text, out);
        text += escaped.consumed;
    }
    (void)fputc('"', out);
}

static void write_counts(FILE *out, const char *key, const rw_result *result, Counter *counter) {
    (void)fprintf(out, "  \"%s\": {", key);
    uint64_t count = 0;
    const char *name = NULL;
    for (size_t i = 0; (name = counter(result, i, &count)); i++) {
        (void)fputs(i ? ", " : "", out);
        write_string(out, name);
        (void)fprintf(out, ": %" PRIu64, count);
    }
    (void)fputs("},\n", out);
}

static void write_inputs(FILE *out, rw_context *context, const rw_graph *graph) {
    const char *joint = "";
    (void)fputs("  \"inputs\": [", out);
    for (rw_node node = 0; (node = next_input(context, graph, node)); joint = ", ") {
        (void)fputs(joint, out);
        write_string(out, rw_node_name(graph, node));
    }
    joint = "";
    size_t position = 0;
    (void)fputs("],\n  \"static_inputs\": [", out);
    for (rw_node node = 0; (node = next_input(context, graph, node)); position++) {
        if (rw_node_flags(graph, node) & RW_STATIC) {
            (void)fprintf(out, "%s%zu", joint, position);
            joint = ", ";
        }
    }
    (void)fputs("],\n", out);
}

static void write_json(FILE *out, rw_context *context, const Stats *stats) {
    const rw_result *result = stats->result;
    const Seconds *seconds = &stats->seconds;
    (void)fprintf(out, "{\n  \"version\": %d,\n  \"nodes_in\": %zu,\n  \"nodes_out\": %zu,\n",
                  STATS_FORMAT, rw_result_nodes_in(result), rw_result_nodes_out(result));
    write_counts(out, "fired", result, rw_result_fired);
    write_counts(out, "refused", result, rw_result_refused);
    (void)fprintf(out, "  \"mutation\": \"%s\",\n", mutation_name(rw_result_mutation(result)));
    write_inputs(out, context, stats->graph);
    (void)fprintf(out,
                  "  \"cache\": \"%s\",\n  \"seconds\": {\"compile\": %.9f, \"read\": %.9f, "
                  "\"rewrite\": %.9f, \"write\": %.9f}\n}\n",
                  cache_uses[rw_result_cache(result)], seconds->compile, seconds->read,
                  seconds->rewrite, seconds->write);
}

bool stats_write(rw_context *context, const Stats *stats, OutputFile *output) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return complain_of_memory();
    write_json(out, context, stats);
    bool whole = !ferror(out);
    bool done = fclose(out) == 0 && whole ? output_write(output, text, size) : complain_of_memory();
    free(text);
    return done;
}

static size_t summarize_counts(const char *verb, const rw_result *result, Counter *counter) {
    uint64_t count = 0;
    size_t index = 0;
    for (const char *name = NULL; (name = counter(result, index, &count)); index++)
        (void)fprintf(stderr, "%-7s %5" PRIu64 "  %s\n", verb, count, name);
    return index;
}

void stats_summarize(const Stats *stats) {
    const rw_result *result = stats->result;
    if (!summarize_counts("fired", result, rw_result_fired))
        (void)fputs("no rule fired\n", stderr);
    summarize_counts("refused", result, rw_result_refused);
    if (rw_result_cache(result) != RW_CACHE_OFF)
        (void)fprintf(stderr, "cache %s\n", cache_uses[rw_result_cache(result)]);
    (void)fprintf(stderr, "%zu nodes in, %zu out; mutation mode %s; rewritten in %.3f ms\n",
                  rw_result_nodes_in(result), rw_result_nodes_out(result),
                  mutation_name(rw_result_mutation(result)), stats->seconds.rewrite * 1e3);
}
