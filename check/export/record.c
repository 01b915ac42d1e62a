// What the host knows of every node goes into the graph's own text: its whole type, its flags and
// its line in the model. The run then sees a Host whose callbacks pass through here, and each
// answer becomes a comment. One that a replay would assume anyway, such as a meta of None, is left
// out.
#include "check/export/record.h"

#include "check/common/layer.h"
#include "check/common/quote.h"
#include "grammar/rule_scanner.h"
#include "graph/polynomial.h"
#include "graph/text/write.h"
#include "passes/replay.h"

typedef struct Recorder {
    Text *out;
    const Pipeline *pipeline;
    Stage stage;
    Graph *graph;
    const Host *host;
    Pool pool;
    Table asked;
    Text comments;
} Recorder;

static void note(Recorder *recorder, const char *question, const char *answer) {
    uint32_t count = recorder->asked.count;
    table_intern(&recorder->pool, &recorder->asked, question, strlen(question));
    if (recorder->asked.count > count)
        text_format(&recorder->comments, RECORD_PREFIX "%s" RECORD_ARROW "%s\n", question, answer);
}

// Whether the rule language reads it as it is printed.
static bool is_literal_value(Value value) {
    if (!value_is_sequence(value))
        return value.kind >= VALUE_NONE && value.kind <= VALUE_STRING;
    for (uint32_t i = 0; i < value.count; i++)
        if (!is_literal_value(value.items[i]))
            return false;
    return true;
}

static void note_value(Recorder *recorder, const char *question, Value value) {
    Text text = {.pool = &recorder->pool};
    if (is_literal_value(value))
        value_write(&text, value, NULL, NULL);
    else if (value.kind == VALUE_DEVICE)
        text_format(&text, "torch.device(\"%s\")", value.text);
    else
        text_put(&text, "unknown");
    note(recorder, question, text_string(&text));
}

// The same rule text, without its comments and line breaks.
static const char *on_one_line(Pool *pool, const char *text) {
    Text line = {.pool = pool};
    uint32_t size = (uint32_t)strlen(text);
    uint32_t end = 0;
    for (RuleToken token = rule_lex(text, 0, size); token.kind != TOKEN_END;
         token = rule_lex(text, end, size)) {
        text_put(&line, end && token.start > end ? " " : "");
        text_append(&line, text + token.start, token.end - token.start);
        end = token.end;
    }
    return text_string(&line);
}

static void note_op(Recorder *recorder, const char *name, const char *text) {
    note(recorder, question_of_op(&recorder->pool, name), on_one_line(&recorder->pool, text));
}

// ---- The host, watched ----

static const char *declare(void *user, const char *name) {
    Recorder *recorder = user;
    const char *text = recorder->host->declare(recorder->host->user, name);
    if (text && *text)
        note_op(recorder, name, text);
    return text;
}

static const Type *type_of(void *user, Analysis *analysis, NodeId node) {
    const Host *host = ((Recorder *)user)->host;
    return host->type_of(host->user, analysis, node);
}

static const Type *note_type(Recorder *recorder, Analysis *analysis, NodeId node,
                             const Type *type) {
    note(recorder, question_of_type(analysis, node), quote_type(&recorder->pool, type, true));
    return type;
}

static const Type *infer(void *user, Analysis *analysis, NodeId node) {
    const Host *host = ((Recorder *)user)->host;
    return note_type(user, analysis, node, host->infer(host->user, analysis, node));
}

static const Type *infer_undeclared(void *user, Analysis *analysis, NodeId node) {
    const Host *host = ((Recorder *)user)->host;
    return note_type(user, analysis, node, host->infer_undeclared(host->user, analysis, node));
}

static Value meta(void *user, Analysis *analysis, NodeId node, const char *key) {
    const Host *host = ((Recorder *)user)->host;
    Value value = host->meta(host->user, analysis, node, key);
    if (value.kind != VALUE_NONE)
        note_value(user, question_of_meta(analysis, node, key), value);
    return value;
}

static Value call_extern(void *user, Analysis *analysis, const char *name, Value arguments) {
    const Host *host = ((Recorder *)user)->host;
    Value value = host->call_extern(host->user, analysis, name, arguments);
    note(user, QUESTION_EXTERNS, ANSWER_YES);
    note_value(user, question_of_extern(analysis, name, arguments), value);
    return value;
}

static Value constant(void *user, Analysis *analysis, NodeId node) {
    const Host *host = ((Recorder *)user)->host;
    Value value = host->constant(host->user, analysis, node);
    if (value.kind != VALUE_NONE)
        note_value(user, question_of_constant(analysis, node), value);
    return value;
}

static int64_t zone_of(void *user, Analysis *analysis, NodeId node) {
    const Host *host = ((Recorder *)user)->host;
    int64_t zone = host->zone_of(host->user, analysis, node);
    if (zone)
        note_value(user, question_of_zone(analysis, node), value_int(zone));
    return zone;
}

static void poll(void *user) {
    const Host *host = ((Recorder *)user)->host;
    host->poll(host->user);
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

// ---- What is known before the run ----

// FX's comment for the node's place in the model.
static const char *attribution_of(Recorder *recorder, Analysis *analysis, NodeId node) {
    const Host *host = recorder->host;
    Value trace = host->meta ? host->meta(host->user, analysis, node, "stack_trace") : NONE_VALUE;
    if (trace.kind != VALUE_STRING || !trace.count)
        return NO_ATTRIBUTION;
    return pool_format(&recorder->pool, "# File: %s", quote_frame(&recorder->pool, trace.text));
}

// Returns the node's layer. `earlier` is that of the node before.
static const char *note_layer(Recorder *recorder, Analysis *analysis, NodeId node,
                              const char *earlier) {
    const char *name = graph_node_text(analysis->graph, node).name;
    const char *layer = ask_layer(analysis, recorder->host, node);
    if (!name || same_text(layer, earlier))
        return earlier;
    note(recorder, question_of_layer(&recorder->pool, name), *layer ? layer : ANSWER_NO_LAYER);
    return pool_strdup(&recorder->pool, layer);
}

static void annotate_nodes(Analysis *analysis) {
    Recorder *recorder = analysis->host->user;
    Graph *graph = analysis->graph;
    const char *in_force = NO_ATTRIBUTION;
    const char *layer = "";
    FOR_EACH_NODE (graph, node) {
        NodeText text = graph_node_text(graph, node);
        analysis_type(analysis, node);
        if (!text.annotation && graph_type(graph, node) &&
            graph_type(graph, node)->kind != TYPE_UNKNOWN)
            text.annotation = pool_format(
                &graph->pool, "\"%s\"", quote_type(&recorder->pool, graph_type(graph, node), true));
        if (!graph->layout && call_is_computed(analysis_call_info(analysis, node))) {
            const char *attribution = attribution_of(recorder, analysis, node);
            if (!same_text(attribution, in_force))
                text.comment = in_force = pool_strdup(&graph->pool, attribution);
            layer = note_layer(recorder, analysis, node, layer);
        }
        graph_set_node_text(graph, node, text);
        if (recorder->host->zone_of)
            zone_of(recorder, analysis, node);
    }
}

static void note_settings(Recorder *recorder) {
    const StagePlan *plan = &recorder->pipeline->stages[recorder->stage];
    note(recorder, QUESTION_STAGE, stage_names[recorder->stage]);
    note(recorder, QUESTION_MUTATION, mutation_words[plan->mutation]);
    if (plan->for_inference)
        note(recorder, QUESTION_INFERENCE, ANSWER_YES);
    if (plan->skips_nested && recorder->graph->children.count)
        note(recorder, QUESTION_NESTED, ANSWER_YES);
    if (recorder->host->infer || recorder->host->infer_undeclared)
        note(recorder, QUESTION_INFERS, ANSWER_YES);
}

// The declarations that the host gave when the rules were compiled.
static void note_ops_of_rules(Recorder *recorder, const OpTable *ops) {
    for (uint32_t i = 0; i < ops->from_host.count; i++) {
        const Syntax *file = ops->from_host.items[i];
        if (!file->first)
            continue;
        const char *name = file->first->first->first->text;
        note_op(recorder, pool_string(&recorder->pool, name, strcspn(name, ".")),
                file->span.source->text);
    }
}

static void note_bounds(Recorder *recorder) {
    const Table *symbols = &recorder->graph->types.sizes.symbols;
    for (uint32_t i = 0; i < symbols->capacity; i++) {
        const Size *symbol = symbols->slots[i].entry;
        if (symbol)
            note(recorder,
                 pool_format(&recorder->pool, QUESTION_BOUND "%.*s", (int)symbol->length,
                             symbol->name),
                 pool_format(&recorder->pool, "%lld %lld", (long long)symbol->bounds->low,
                             (long long)symbol->bounds->high));
    }
}

static void run_and_write(void *argument) {
    Recorder *recorder = argument;
    const StagePlan *plan = &recorder->pipeline->stages[recorder->stage];
    Host host = host_watched(recorder->host, &watchers, recorder);
    note_settings(recorder);
    for (uint32_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].rules)
            note_ops_of_rules(recorder, &plan->steps.items[i].rules->program.ops);
    pass_run(annotate_nodes, recorder->graph, &(PassSetup){NULL, &host, recorder->stage});
    Text before = {.pool = &recorder->pool};
    graph_write(&before, recorder->graph);
    result_free(pipeline_run(recorder->pipeline, recorder->stage, recorder->graph, &host, NULL));
    note_bounds(recorder);
    // The host may have used the context, so `out` must not have been written before now.
    text_format(recorder->out, "%s\n%s", text_string(&recorder->comments), text_string(&before));
}

void record_run(Text *out, const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host) {
    Report *report = out->pool->report;
    Recorder recorder = {out, pipeline, stage, graph, host, .pool = {.report = report}};
    recorder.comments.pool = &recorder.pool;
    bool finished = report_guard(report, run_and_write, &recorder);
    pool_free(&recorder.pool);
    if (!finished)
        report_leave(report);
}
