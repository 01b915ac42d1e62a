#include "passes/replay.h"

#include <stdlib.h>

#include "dsl/compile.h"
#include "eval/eval.h"
#include "graph/text/read.h"

const char mutation_words[MUTATION_OFF + 1][WORD_SIZE] = {"barrier", "precise", "off"};

// ---- Questions. Those about nodes are in the analysis's scratch pool ----

static void write_as_type(Text *out, Value value, const void *context) {
    Analysis *analysis = (Analysis *)context;
    if (value.kind == VALUE_NODE)
        type_write(out, analysis_type(analysis, value.node), true);
    else
        describe_value(out, analysis, value);
}

static void write_call_by_types(Text *out, Analysis *analysis, NodeId node) {
    Call call = graph_filled_call(analysis->graph, node, out->pool);
    uint32_t positional = call.count - call.keyword_count;
    text_format(out, "%s(", call.target ? call.target : "");
    for (uint32_t i = 0; i < call.count; i++) {
        text_put(out, i ? ", " : "");
        if (i >= positional)
            text_format(out, "%s=", call.keywords[i - positional]);
        value_write(out, call.arguments[i], write_as_type, analysis);
    }
    text_char(out, ')');
}

// A node that a rule made has no name, so it is known by its call and its origin.
static void write_as_node(Text *out, Value value, const void *context) {
    Analysis *analysis = (Analysis *)context;
    if (value.kind == VALUE_NODE && graph_made_for(analysis->graph, value.node)) {
        write_call_by_types(out, analysis, value.node);
        text_put(out, " for ");
        value = value_node(graph_origin(analysis->graph, value.node));
    }
    describe_value(out, analysis, value);
}

// A string among the arguments must not seem to end the question.
static const char *finish(Text *question) {
    text_string(question);
    for (char *at = question->data; (at = strstr(at, "=>"));)
        *at = '-';
    return question->data;
}

static const char *question_of_value(Analysis *analysis, const char *start, Value value) {
    Text text = {.pool = analysis->scratch};
    text_put(&text, start);
    value_write(&text, value, write_as_node, analysis);
    return finish(&text);
}

const char *question_of_op(Pool *pool, const char *name) {
    return pool_format(pool, "op %s", name);
}

const char *question_of_type(Analysis *analysis, NodeId node) {
    Text text = {.pool = analysis->scratch};
    text_put(&text, "type of ");
    write_call_by_types(&text, analysis, node);
    text_put(&text, analysis->modes.grad_off == TRUTH_YES ? " without grad" : "");
    text_put(&text, analysis->modes.autocast == TRUTH_YES ? " under autocast" : "");
    return finish(&text);
}

const char *question_of_meta(Analysis *analysis, NodeId node, const char *key) {
    Text start = {.pool = analysis->scratch};
    text_put(&start, "meta ");
    text_python_string(&start, key, strlen(key));
    text_put(&start, " of ");
    return question_of_value(analysis, text_string(&start), value_node(node));
}

const char *question_of_extern(Analysis *analysis, const char *name, Value arguments) {
    return question_of_value(analysis, pool_format(analysis->scratch, "extern %s of ", name),
                             arguments);
}

const char *question_of_constant(Analysis *analysis, NodeId node) {
    return question_of_value(analysis, "elements of ", value_node(node));
}

const char *question_of_zone(Analysis *analysis, NodeId node) {
    if (node == graph_last(analysis->graph))
        return "zone of output"; // which has no name in text
    return question_of_value(analysis, "zone of ", value_node(node));
}

// ---- Answers ----

static _Noreturn void fail_answer(const Replay *replay, const char *answer, const char *wanted) {
    const Source *source = replay->graph->source;
    const char *line =
        strstr(source->text, pool_format(&replay->graph->pool, RECORD_ARROW "%s\n", answer));
    uint32_t start = line ? (uint32_t)(line + strlen(RECORD_ARROW) - source->text) : 0;
    report_fail(replay->graph->pool.report, (Span){source, start, start},
                "this recorded answer is not %s", wanted);
}

// Nested graphs have names of their own, which the record does not know.
static const char *look_up(const Replay *replay, const Analysis *analysis, const char *question) {
    return analysis->graph == replay->graph ? layout_answer(replay->layout, question) : NULL;
}

static Value read_value(const Replay *replay, Analysis *analysis, const char *answer) {
    if (same_text(answer, "unknown"))
        return (Value){.kind = VALUE_UNKNOWN};
    Pool *pool = analysis->scratch;
    Source *source = POOL_NEW(pool, Source);
    *source = (Source){"<a recorded answer>", answer, .size = (uint32_t)strlen(answer)};
    const Syntax *syntax = parse_expression(pool, (Span){source, 0, source->size});
    if (!syntax)
        fail_answer(replay, answer, "a constant");
    Compiler compiler = {.pool = pool, .ops = analysis->ops, .globals = &(Table){0}};
    uint64_t parts = analysis->ops->parts; // an answer is no part of the rules
    Value value = compile_constant(&(Scope){.compiler = &compiler}, syntax);
    analysis->ops->parts = parts;
    return value;
}

static void read_integers(const Replay *replay, const char *answer, int64_t *numbers,
                          size_t count) {
    const char *at = answer;
    for (size_t i = 0; i < count; i++) {
        char *end = NULL;
        numbers[i] = strtoll(at, &end, 10);
        if (end == at || (i + 1 == count && *end))
            fail_answer(replay, answer, count == 1 ? "an integer" : "two integers");
        at = end;
    }
}

static const char *declare(void *user, const char *name) {
    const Replay *replay = user;
    const char *answer = layout_answer(replay->layout, question_of_op(&replay->graph->pool, name));
    if (answer || !replay->present->declare)
        return answer;
    return replay->present->declare(replay->present->user, name);
}

static const Type *type_of(void *user, Analysis *analysis, NodeId node) {
    const Host *present = ((const Replay *)user)->present;
    return present->type_of(present->user, analysis, node);
}

static const Type *infer(void *user, Analysis *analysis, NodeId node) {
    const Replay *replay = user;
    const char *answer = look_up(replay, analysis, question_of_type(analysis, node));
    if (answer)
        return type_read(&analysis->graph->types, answer, strlen(answer));
    if (replay->present->infer)
        return replay->present->infer(replay->present->user, analysis, node);
    return analysis_own_type(analysis, node);
}

static const Type *infer_undeclared(void *user, Analysis *analysis, NodeId node) {
    const Host *present = ((const Replay *)user)->present;
    return present->infer_undeclared(present->user, analysis, node);
}

static Value meta(void *user, Analysis *analysis, NodeId node, const char *key) {
    const Replay *replay = user;
    const char *answer = look_up(replay, analysis, question_of_meta(analysis, node, key));
    if (answer)
        return read_value(replay, analysis, answer);
    if (!replay->present->meta)
        return NONE_VALUE;
    return replay->present->meta(replay->present->user, analysis, node, key);
}

static Value call_extern(void *user, Analysis *analysis, const char *name, Value arguments) {
    const Replay *replay = user;
    const char *answer = look_up(replay, analysis, question_of_extern(analysis, name, arguments));
    if (answer)
        return read_value(replay, analysis, answer);
    if (!replay->present->call_extern)
        return (Value){.kind = VALUE_UNKNOWN};
    return replay->present->call_extern(replay->present->user, analysis, name, arguments);
}

static Value constant(void *user, Analysis *analysis, NodeId node) {
    const Replay *replay = user;
    const char *answer = look_up(replay, analysis, question_of_constant(analysis, node));
    if (answer)
        return read_value(replay, analysis, answer);
    if (!replay->present->constant)
        return NONE_VALUE;
    return replay->present->constant(replay->present->user, analysis, node);
}

static int64_t zone_of(void *user, Analysis *analysis, NodeId node) {
    const Replay *replay = user;
    const char *answer = look_up(replay, analysis, question_of_zone(analysis, node));
    int64_t zone = 0;
    if (answer)
        read_integers(replay, answer, &zone, 1);
    else if (replay->present->zone_of)
        zone = replay->present->zone_of(replay->present->user, analysis, node);
    return zone;
}

static void poll(void *user) {
    const Host *present = ((const Replay *)user)->present;
    present->poll(present->user);
}

static void bound_symbols(const Replay *replay) {
    const Table *record = &replay->layout->record;
    for (uint32_t i = 0; i < record->capacity; i++) {
        const RecordedAnswer *recorded = record->slots[i].entry;
        if (!recorded || !starts_with(recorded->question, QUESTION_BOUND))
            continue;
        const char *symbol = recorded->question + strlen(QUESTION_BOUND);
        int64_t bounds[2];
        read_integers(replay, recorded->answer, bounds, 2);
        if (bounds[0] > bounds[1])
            fail_answer(replay, recorded->answer, "a low bound and then a high one");
        size_bound(size_symbol(&replay->graph->types.sizes, symbol, strlen(symbol)), bounds[0],
                   bounds[1]);
    }
}

void replay_start(Replay *replay, Graph *graph, RewriteOptions *options) {
    const SourceLayout *layout = layout_of(graph);
    const Host *present = options->host;
    if (!layout->record.count)
        return;
    bool infers = present->infer || is_recorded_as(graph, QUESTION_INFERS, ANSWER_YES);
    bool has_externs = present->call_extern || is_recorded_as(graph, QUESTION_EXTERNS, ANSWER_YES);
    *replay =
        (Replay){.host = {.user = replay,
                          .declare = declare,
                          .type_of = present->type_of ? type_of : NULL,
                          .infer = infers ? infer : NULL,
                          .infer_undeclared = present->infer_undeclared ? infer_undeclared : NULL,
                          .meta = meta,
                          .call_extern = has_externs ? call_extern : NULL,
                          .constant = constant,
                          .poll = present->poll ? poll : NULL,
                          .zone_of = zone_of},
                 .present = present,
                 .graph = graph,
                 .layout = layout};
    bound_symbols(replay);
    options->host = &replay->host;
    options->for_inference |= is_recorded_as(graph, QUESTION_INFERENCE, ANSWER_YES);
}
