// A run through the cache.
//
// The key is a digest of the engine, the whole pipeline, the graph, and what the host says of the
// graph's ops, types and zones. A host may be asked more during the run, so its callbacks are
// watched: a result is stored only if nothing that the key leaves out could have changed it.
#include "graph/text/layout.h"
#include "ops/shipped.h"
#include "passes/cache/snapshot.h"
#include "passes/pipeline.h"

// One run through the cache. The run sees a Host whose callbacks pass through here. Answers that
// come while the key is being made go into it; later ones are noted, to decide whether the result
// may be stored.
typedef struct CachedRun {
    const Pipeline *pipeline;
    Stage stage;
    Graph *graph;
    const Host *host;
    const char *host_identity;
    Pool pool;
    Text key;
    bool key_is_done;
    bool asked_of_identity; // the host gave an answer that only its identity can vouch for
    bool asked_beyond_key;  // it read meta or a constant's elements, which no key covers
    Result *result;
} CachedRun;

// ---- The host, watched ----

static const char *declare(void *user, const char *name) {
    CachedRun *run = user;
    const char *text = run->host->declare(run->host->user, name);
    run->asked_of_identity |= run->key_is_done;
    if (!run->key_is_done)
        put_string(&run->key, text);
    return text;
}

static const Type *type_of(void *user, Analysis *analysis, NodeId node) {
    CachedRun *run = user;
    run->asked_of_identity |= run->key_is_done;
    return run->host->type_of(run->host->user, analysis, node);
}

static const Type *infer(void *user, Analysis *analysis, NodeId node) {
    CachedRun *run = user;
    run->asked_of_identity = true;
    return run->host->infer(run->host->user, analysis, node);
}

static const Type *infer_undeclared(void *user, Analysis *analysis, NodeId node) {
    CachedRun *run = user;
    run->asked_of_identity = true;
    return run->host->infer_undeclared(run->host->user, analysis, node);
}

static Value meta(void *user, Analysis *analysis, NodeId node, const char *key) {
    CachedRun *run = user;
    Value value = run->host->meta(run->host->user, analysis, node, key);
    // No rule has asked for the region, and most hosts have none.
    run->asked_beyond_key |= value.kind != VALUE_NONE || !same_text(key, REGION_KEY);
    return value;
}

static Value constant(void *user, Analysis *analysis, NodeId node) {
    CachedRun *run = user;
    Value elements = run->host->constant(run->host->user, analysis, node);
    run->asked_beyond_key |= elements.kind != VALUE_NONE;
    return elements;
}

static bool has_constant_node(Analysis *analysis, Value value) {
    for (uint32_t i = 0; value_has_items(value) && i < value.count; i++)
        if (has_constant_node(analysis, value.items[i]))
            return true;
    return value.kind == VALUE_NODE && analysis_is_constant(analysis, value.node);
}

static Value call_extern(void *user, Analysis *analysis, const char *name, Value arguments) {
    CachedRun *run = user;
    run->asked_of_identity = true;
    run->asked_beyond_key |= run->host->constant && has_constant_node(analysis, arguments);
    return run->host->call_extern(run->host->user, analysis, name, arguments);
}

static int64_t zone_of(void *user, Analysis *analysis, NodeId node) {
    CachedRun *run = user;
    int64_t zone = run->host->zone_of(run->host->user, analysis, node);
    if (!run->key_is_done)
        put_number(&run->key, (uint64_t)zone);
    return zone;
}

static void poll(void *user) {
    const CachedRun *run = user;
    run->host->poll(run->host->user);
}

static const Host watchers = {.declare = declare,
                              .type_of = type_of,
                              .infer = infer,
                              .infer_undeclared = infer_undeclared,
                              .meta = meta,
                              .call_extern = call_extern,
                              .constant = constant,
                              .poll = poll,
                              .zone_of = zone_of};

// ---- The key ----

// False if a step has no identity.
static bool put_pipeline(Text *key, const Pipeline *pipeline) {
    for (Stage stage = 0; stage < STAGE_COUNT; stage++) {
        const StagePlan *plan = &pipeline->stages[stage];
        put_number(key, plan->mutation);
        put_number(key, plan->unchecked);
        put_number(key, plan->for_inference);
        put_number(key, plan->skips_nested);
        put_number(key, plan->steps.count);
        for (uint32_t i = 0; i < plan->steps.count; i++) {
            const PipelineStep *step = &plan->steps.items[i];
            if (!step->identity)
                return false;
            put_string(key, step->rules ? "rules" : step->builtin ? "built-in" : "custom");
            put_string(key, step->identity);
        }
    }
    return true;
}

static void ask_of_each_node(Analysis *analysis) {
    const Host *host = analysis->host;
    FOR_EACH_NODE (analysis->graph, node) {
        if (host->type_of && !graph_type(analysis->graph, node))
            analysis_type(analysis, node);
        if (host->zone_of)
            host->zone_of(host->user, analysis, graph_origin(analysis->graph, node));
    }
}

// Asks the host for every declaration and type now, so that the answers are in the key. It also
// puts each value's uses in the order of the nodes, as a restored graph has them: the order of uses
// is not in the key, so it must not depend on earlier edits.
static void prepare_for_key(Graph *graph, const PassSetup *setup) {
    if (setup->host->declare || setup->host->type_of || setup->host->zone_of)
        pass_run(ask_of_each_node, graph, setup);
    FOR_EACH_NODE (graph, node)
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
            graph_rewire(graph, graph_node(graph, node)->inputs + i, graph_input(graph, node, i));
    for (uint32_t i = 0; i < graph->children.count; i++)
        prepare_for_key(graph->children.items[i], setup);
}

static void put_record(Text *key, const SourceLayout *layout) {
    put_number(key, layout->record.count);
    for (uint32_t i = 0; i < layout->record.capacity; i++) {
        const RecordedAnswer *recorded = layout->record.slots[i].entry;
        if (!recorded)
            continue;
        put_string(key, recorded->question);
        put_string(key, recorded->answer);
    }
}

static bool make_key(CachedRun *run, const Host *host, char digest[DIGEST_TEXT_SIZE]) {
    Text *key = &run->key;
    put_string(key, shipped_engine_key);
    put_number(key, run->stage);
    if (!put_pipeline(key, run->pipeline))
        return false;
    put_string(key, run->host_identity);
    bool callbacks[] = {host->declare,     host->type_of, host->infer,    host->meta,
                        host->call_extern, host->zone_of, host->constant, host->infer_undeclared};
    for (size_t i = 0; i < COUNT_OF(callbacks); i++)
        put_number(key, callbacks[i]);
    put_record(key, layout_of(run->graph));
    prepare_for_key(run->graph, &(PassSetup){NULL, host, run->stage});
    graph_forget_edits(run->graph);
    snapshot_write(key, run->graph);
    hash_digest(key->data, key->size, digest);
    run->key_is_done = true;
    return true;
}

// ---- The entry ----

static void put_result(Text *out, const Result *result) {
    put_number(out, result->mutation);
    put_number(out, result->nodes_in);
    put_number(out, result->nodes_out);
    for (Refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        put_number(out, result->refused[refusal]);
    put_number(out, result->fired.count);
    for (uint32_t i = 0; i < result->fired.count; i++) {
        put_string(out, result->fired.items[i]->name);
        put_number(out, result->fired.items[i]->count);
    }
}

static void take_result(Cursor *cursor, Result *result) {
    result->mutation = (Mutation)take_number(cursor);
    result->nodes_in = take_number(cursor);
    result->nodes_out = take_number(cursor);
    for (Refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        result->refused[refusal] = take_number(cursor);
    for (uint64_t count = take_number(cursor); count; count--) {
        const char *name = take_string(cursor);
        result_add_fired(result, name, take_number(cursor));
    }
}

static CacheUse restore(CachedRun *run, Bytes entry) {
    Cursor cursor = {&run->pool, entry};
    run->result = result_new(run->pool.report);
    take_result(&cursor, run->result);
    snapshot_restore(&cursor, run->graph);
    result_warn_of_mode(run->result, run->pipeline, run->stage, run->pool.report);
    return CACHE_HIT;
}

// A run that warns is not stored, since the warning points into a file that a later run may have
// elsewhere. The warning about the mutation mode has no place, and a hit gives it again.
static CacheUse run_and_store(CachedRun *run, const Host *host, const char *key) {
    const Report *report = run->pool.report;
    uint32_t warnings = report->warnings;
    const Result *result = run->result =
        pipeline_run(run->pipeline, run->stage, run->graph, host, NULL);
    warnings += result->mutation != run->pipeline->stages[run->stage].mutation;
    if (result->uncacheable || run->asked_beyond_key || report->warnings != warnings ||
        (run->asked_of_identity && !run->host_identity))
        return CACHE_BYPASS;
    Text entry = {.pool = &run->pool};
    put_result(&entry, result);
    if (!snapshot_write(&entry, run->graph))
        return CACHE_BYPASS;
    cache_write(run->pipeline->cache, &run->pool, key, (Bytes){entry.data, entry.size});
    return CACHE_MISS;
}

static void run_cached(void *argument) {
    CachedRun *run = argument;
    Cache *cache = run->pipeline->cache;
    Host host = host_watched(run->host, &watchers, run);
    char key[DIGEST_TEXT_SIZE];
    CacheUse use = CACHE_BYPASS;
    if (make_key(run, &host, key)) {
        Bytes entry = cache_read(cache, &run->pool, key);
        use = entry.data ? restore(run, entry) : run_and_store(run, &host, key);
    } else {
        run->result = pipeline_run(run->pipeline, run->stage, run->graph, run->host, NULL);
    }
    run->result->cache = use;
    atomic_fetch_add(&cache->counts[use], 1);
}

Result *pipeline_run_cached(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                            const char *host_identity) {
    if (!pipeline->cache)
        return pipeline_run(pipeline, stage, graph, host, NULL);
    Report *report = graph->pool.report;
    CachedRun run = {pipeline, stage, graph, host, .pool = {.report = report}};
    run.host_identity = host_identity && *host_identity ? host_identity : NULL;
    run.key.pool = &run.pool;
    bool finished = report_guard(report, run_cached, &run);
    pool_free(&run.pool);
    if (!finished) {
        result_free(run.result);
        report_leave(report);
    }
    return run.result;
}
