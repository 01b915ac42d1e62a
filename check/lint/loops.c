// Rules that undo or feed each other for ever.
//
// The engine itself runs all the rules on a small example of each rule's pattern. If they still
// fire after many more rewrites than the example has nodes, and keep coming back to one rule, that
// is a loop. So a guard, a priority, `once` or a refusal that ends a loop in a run ends it here
// too.
#include "check/common/attempt.h"
#include "check/common/quote.h"
#include "check/lint/instance.h"
#include "check/lint/lint.h"
#include "eval/eval.h"
#include "rewrite/plan/plan.h"
#include "rewrite/rewrite.h"

enum {
    MAX_INSTANCES = 16,
    FEW_FIRINGS = 48,  // enough to suspect a loop
    MAX_FIRINGS = 256, // enough to report it
    MAX_LOOPS = 100,
    STEPS_SHOWN = 8,
    LONGEST_TERM = 120,
};

typedef struct Step {
    const Rule *rule;
    const char *before, *after; // only for the first few
} Step;

// One run over one example. Its report is its own, as nothing that it says is for the user.
typedef struct Trial {
    Report report;
    Pool pool;
    const Automaton *automata;
    Instances *instance;
    uint32_t type;
    Stage stage;
    uint32_t limit; // of firings
    Graph *graph;
    uint64_t key; // of the example, in its stage
    Step steps[MAX_FIRINGS];
    uint32_t count;
    bool out_of_memory;
} Trial;

static void write_term(Text *out, Analysis *analysis, Value value);

static void write_call(Text *out, Analysis *analysis, NodeId node) {
    const BoundCall *bound = analysis_call_info(analysis, node)->bound_calls;
    const Signature *signature = &bound->op->signature;
    text_format(out, "%s(", op_dotted(out->pool, bound->op->ref.family->name));
    for (uint32_t i = 0, written = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        if (value_identical(parameter->fallback, bound->operands[i]))
            continue;
        text_put(out, written ? ", " : "");
        if (written++ != i || i >= signature->positional)
            text_format(out, "%s=", parameter->name);
        write_term(out, analysis, graph_fill(analysis->graph, node, bound->operands[i], out->pool));
    }
    text_char(out, ')');
}

// A value as one nested expression.
static void write_term(Text *out, Analysis *analysis, Value value) {
    if (out->size > LONGEST_TERM)
        return;
    const CallInfo *info =
        value.kind == VALUE_NODE ? analysis_call_info(analysis, value.node) : NULL;
    if (value_is_sequence(value)) {
        text_char(out, '[');
        for (uint32_t i = 0; i < value.count; i++) {
            text_put(out, i ? ", " : "");
            write_term(out, analysis, value.items[i]);
        }
        text_char(out, ']');
    } else if (info && info->kind == CALL_RESULT) {
        write_term(out, analysis, value_node(graph_input(analysis->graph, value.node, 0)));
        text_format(out, "[%lld]", (long long)info->index);
    } else if (info && info->bound_call_count) {
        write_call(out, analysis, value.node);
    } else {
        describe_value(out, analysis, value);
    }
}

static const char *quote_term(Pool *pool, Analysis *analysis, NodeId node) {
    Text text = {.pool = pool};
    write_term(&text, analysis, value_node(node));
    return quote_short(pool, text_string(&text), LONGEST_TERM);
}

static void on_firing(void *context, Plan *plan) {
    Trial *trial = context;
    if (trial->count == trial->limit)
        report_leave(&trial->report);
    Step *step = &trial->steps[trial->count++];
    step->rule = plan->rule;
    if (trial->limit == MAX_FIRINGS && trial->count <= FEW_FIRINGS + STEPS_SHOWN) {
        step->before = quote_term(&trial->pool, plan->analysis, plan->pairs.items[0].old);
        step->after = quote_term(&trial->pool, plan->analysis, plan->pairs.items[0].new);
    }
}

static void make_example(void *argument) {
    Trial *trial = argument;
    trial->graph = graph_new(&trial->report);
    instance_graph(trial->instance, trial->type, trial->graph);
    trial->key = hash_mix(UINT64_MAX, pair_key(trial->stage, trial->type));
    FOR_EACH_NODE (trial->graph, node) {
        const Call *call = graph_call(trial->graph, node);
        Value arguments = value_items(VALUE_LIST, call->arguments, call->count);
        trial->key = value_hash(hash_mix(trial->key, hash_string(call->target ? call->target : "")),
                                graph_fill(trial->graph, node, arguments, &trial->pool));
    }
}

static void run_example(void *argument) {
    Trial *trial = argument;
    // The example returns its roots, which a larger graph need not.
    RewriteOptions options = {.mutation = MUTATION_BARRIER,
                              .unchecked = true,
                              .waived = 1U << REFUSAL_ALIAS,
                              .host = &(Host){.call_extern = extern_unknown},
                              .watcher = &(Watcher){.context = trial, .firing = on_firing}};
    Tally tally = {.fired =
                       POOL_ARRAY(&trial->pool, uint64_t, trial->automata->program->rules.count)};
    rewrite_graph(&trial->automata[trial->stage], trial->graph, &options, &tally);
}

// The steps' texts last until the next run. An example that is in `tried` is not run.
static void run_trial(Trial *trial, uint32_t limit, const Table *tried) {
    pool_free(&trial->pool);
    trial->pool = (Pool){.report = &trial->report};
    trial->count = 0;
    trial->limit = limit;
    trial->graph = NULL;
    if (report_guard(&trial->report, make_example, trial) && !table_get(tried, trial->key))
        report_guard(&trial->report, run_example, trial);
    graph_free(trial->graph);
    trial->out_of_memory |= trial->report.out_of_memory;
    report_clear(&trial->report);
}

// The first step of a rule that still fires at the end, with `*end` its next; or NULL.
static const Step *find_loop(const Trial *trial, const Step **end) {
    const Step *steps = trial->steps;
    for (uint32_t first = 0; trial->count == trial->limit && first < FEW_FIRINGS; first++) {
        uint32_t late = 0;
        *end = NULL;
        for (uint32_t i = first + 1; i < trial->limit; i++) {
            *end = !*end && steps[i].rule == steps[first].rule ? &steps[i] : *end;
            late += i >= trial->limit / 2 && steps[i].rule == steps[first].rule;
        }
        if (late > 1)
            return &steps[first];
    }
    return NULL;
}

static void warn_of_loop(Pool *pool, const Trial *trial, const Step *first, const Step *end) {
    Text chain = {.pool = pool};
    for (const Step *at = first; at < end && at < first + STEPS_SHOWN; at++)
        text_format(&chain, "%s -> ", at->rule->name);
    report_add(pool->report, SEVERITY_WARNING, syntax_place(first->rule->syntax),
               "a loop that never ends, in %s: %s%s%s; end it with a guard, or with `once`",
               stage_names[trial->stage], text_string(&chain),
               end - first > STEPS_SHOWN ? "... -> " : "", first->rule->name);
    for (const Step *at = first; at <= end && at <= first + STEPS_SHOWN; at++)
        report_add(pool->report, SEVERITY_NOTE, syntax_place(at->rule->syntax),
                   "%s%s turns %s into %s%s", at == first ? "" : "then ", at->rule->name,
                   at->before, at->after, at == end ? ", and so on" : "");
}

typedef struct Hunt {
    Pool *pool;
    Trial trial;
    Table tried; // by the key of an example
    uint32_t loops;
    bool *looping; // by rule: it is in a loop that has been told
} Hunt;

// Whether the trial ended in a loop that has not been told.
static bool is_news(const Hunt *hunt, const Step **first, const Step **end) {
    *first = find_loop(&hunt->trial, end);
    for (const Step *at = *first; at && at < *end; at++)
        if (!hunt->looping[at->rule->index])
            return true;
    return false;
}

// True if the rule has been seen to fire on the example.
static bool try_example(Hunt *hunt, const Rule *rule) {
    Trial *trial = &hunt->trial;
    const Step *first = NULL;
    const Step *end = NULL;
    run_trial(trial, FEW_FIRINGS, &hunt->tried);
    if (!table_get(&hunt->tried, trial->key))
        table_add(hunt->pool, &hunt->tried, trial->key, rule);
    if (is_news(hunt, &first, &end))
        run_trial(trial, MAX_FIRINGS, &(Table){0});
    if (trial->out_of_memory)
        report_out_of_memory(hunt->pool->report);
    if (is_news(hunt, &first, &end)) {
        warn_of_loop(hunt->pool, trial, first, end);
        hunt->loops++;
        for (const Step *at = first; at < end; at++)
            hunt->looping[at->rule->index] = true;
    }
    return trial->count && trial->steps[0].rule == rule;
}

// Traced graphs come first. A stage with the same rules as a later one would show nothing new.
static uint32_t distinct_stages(const Program *program) {
    uint32_t stages = 1U << STAGE_POST_GRAD;
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (program->rules.items[i]->stages != (1U << STAGE_COUNT) - 1)
            stages |= program->rules.items[i]->stages;
    return stages;
}

static void hunt_from(Hunt *hunt, const Rule *rule, uint32_t stages) {
    Trial *trial = &hunt->trial;
    Instances instance = {.pool = hunt->pool, .rule = rule};
    trial->instance = &instance;
    for (uint32_t count = 0; count < MAX_INSTANCES && instances_next(&instance); count++) {
        for (uint32_t stage = STAGE_COUNT; stage-- > 0;) {
            if (!(stages & 1U << stage) || !instance.faithful || hunt->looping[rule->index])
                continue;
            trial->stage = (Stage)stage;
            uint32_t types = rule->guards.count && !count ? WITNESS_TYPES : 1;
            for (trial->type = 0; trial->type < types && !try_example(hunt, rule);)
                trial->type++;
        }
    }
    trial->instance = NULL;
}

static void hunt_all(void *argument) {
    Hunt *hunt = argument;
    const Program *program = hunt->trial.automata->program;
    uint32_t stages = distinct_stages(program);
    hunt->looping = POOL_ARRAY(hunt->pool, bool, program->rules.count);
    const bool *fed = find_fed_rules(hunt->pool, program);
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (fed[i] && hunt->loops < MAX_LOOPS)
            hunt_from(hunt, program->rules.items[i], program->rules.items[i]->stages & stages);
}

void lint_loops(Pool *pool, const Automaton automata[STAGE_COUNT]) {
    Hunt *hunt = POOL_NEW(pool, Hunt);
    hunt->pool = pool;
    hunt->trial.automata = automata;
    bool finished = report_guard(pool->report, hunt_all, hunt);
    pool_free(&hunt->trial.pool);
    if (!finished)
        report_leave(pool->report);
}
