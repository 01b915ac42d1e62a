// Rules that undo or feed each other for ever.
//
// The engine itself runs all the rules on a small example of each rule's pattern. If they still
// fire after many more rewrites than the example has nodes, and keep coming back to one rule, that
// is a loop. So a guard, a priority, `once` or a refusal that ends a loop in a run ends it here
// too.
#include <assert.h>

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

typedef struct FiringRecord {
    const Rule *rule;
    const char *before, *after; // only for the first few
} FiringRecord;

// One run of all the rules over one example, which is cut off after `limit` firings. It has a
// report of its own, since a failure on an example is nothing to tell the user.
typedef struct ExampleRun {
    Report report;
    Pool pool;
    const Automaton *automata;
    Instances *instance;
    uint32_t type;
    Stage stage;
    uint32_t limit; // of firings
    Graph *graph;
    uint64_t key; // of the example, in its stage
    FiringRecord steps[MAX_FIRINGS];
    uint32_t count;
    bool out_of_memory;
} ExampleRun;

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
    ExampleRun *run = context;
    if (run->count == run->limit)
        report_leave(&run->report);
    FiringRecord *step = &run->steps[run->count++];
    step->rule = plan->rule;
    if (run->limit == MAX_FIRINGS && run->count <= FEW_FIRINGS + STEPS_SHOWN) {
        step->before = quote_term(&run->pool, plan->analysis, plan->pairs.items[0].old);
        step->after = quote_term(&run->pool, plan->analysis, plan->pairs.items[0].new);
    }
}

static void make_example(void *argument) {
    ExampleRun *run = argument;
    run->graph = graph_new(&run->report);
    instance_graph(run->instance, run->type, run->graph);
    run->key = hash_mix(UINT64_MAX, pair_key(run->stage, run->type));
    FOR_EACH_NODE (run->graph, node) {
        const Call *call = graph_call(run->graph, node);
        Value arguments = value_items(VALUE_LIST, call->arguments, call->count);
        run->key = value_hash(hash_mix(run->key, hash_string(call->target ? call->target : "")),
                              graph_fill(run->graph, node, arguments, &run->pool));
    }
}

static void run_example(void *argument) {
    ExampleRun *run = argument;
    // The example returns its roots, which a larger graph need not.
    RewriteOptions options = {.mutation = MUTATION_BARRIER,
                              .for_inference = true,
                              .unchecked = true,
                              .waived = 1U << REFUSAL_ALIAS,
                              .host = &(Host){.call_extern = extern_unknown},
                              .watcher = &(Watcher){.context = run, .firing = on_firing}};
    Tally tally = {.fired = POOL_ARRAY(&run->pool, uint64_t, run->automata->program->rules.count)};
    rewrite_graph(&run->automata[run->stage], run->graph, &options, &tally);
}

// The steps' texts last until the next run. An example that is in `tried` is not run.
static void run_up_to(ExampleRun *run, uint32_t limit, const Table *tried) {
    assert(limit <= MAX_FIRINGS);
    pool_free(&run->pool);
    run->pool = (Pool){.report = &run->report};
    run->count = 0;
    run->limit = limit;
    run->graph = NULL;
    if (report_guard(&run->report, make_example, run) && !table_get(tried, run->key))
        report_guard(&run->report, run_example, run);
    graph_free(run->graph);
    run->out_of_memory |= run->report.out_of_memory;
    report_clear(&run->report);
}

// The first step of a rule that still fires at the end, with `*end` its next; or NULL.
static const FiringRecord *find_loop(const ExampleRun *run, const FiringRecord **end) {
    const FiringRecord *steps = run->steps;
    for (uint32_t first = 0; run->count == run->limit && first < FEW_FIRINGS; first++) {
        uint32_t late = 0;
        *end = NULL;
        for (uint32_t i = first + 1; i < run->limit; i++) {
            *end = !*end && steps[i].rule == steps[first].rule ? &steps[i] : *end;
            late += i >= run->limit / 2 && steps[i].rule == steps[first].rule;
        }
        if (late > 1)
            return &steps[first];
    }
    return NULL;
}

static void warn_of_loop(Pool *pool, const ExampleRun *run, const FiringRecord *first,
                         const FiringRecord *end) {
    Text chain = {.pool = pool};
    for (const FiringRecord *at = first; at < end && at < first + STEPS_SHOWN; at++)
        text_format(&chain, "%s -> ", at->rule->name);
    report_add(pool->report, SEVERITY_WARNING, syntax_place(first->rule->syntax),
               "a loop that never ends, in %s: %s%s%s; end it with a guard, or with `once`",
               stage_names[run->stage], text_string(&chain),
               end - first > STEPS_SHOWN ? "... -> " : "", first->rule->name);
    for (const FiringRecord *at = first; at <= end && at <= first + STEPS_SHOWN; at++)
        report_add(pool->report, SEVERITY_NOTE, syntax_place(at->rule->syntax),
                   "%s%s turns %s into %s%s", at == first ? "" : "then ", at->rule->name,
                   at->before, at->after, at == end ? ", and so on" : "");
}

// The search for loops in one rule set. It runs each distinct example once, and reports each loop
// once.
typedef struct LoopSearch {
    Pool *pool;
    ExampleRun run;
    Table tried; // by the key of an example
    uint32_t loops;
    bool *looping; // by rule: it is in a loop that has been reported
} LoopSearch;

// Whether the run ended in a loop that has not been reported.
static bool found_new_loop(const LoopSearch *search, const FiringRecord **first,
                           const FiringRecord **end) {
    *first = find_loop(&search->run, end);
    for (const FiringRecord *at = *first; at && at < *end; at++)
        if (!search->looping[at->rule->index])
            return true;
    return false;
}

// True if the rule has been seen to fire on the example.
static bool try_example(LoopSearch *search, const Rule *rule) {
    ExampleRun *run = &search->run;
    const FiringRecord *first = NULL;
    const FiringRecord *end = NULL;
    run_up_to(run, FEW_FIRINGS, &search->tried);
    if (!table_get(&search->tried, run->key))
        table_add(search->pool, &search->tried, run->key, rule);
    if (found_new_loop(search, &first, &end))
        run_up_to(run, MAX_FIRINGS, &(Table){0});
    if (run->out_of_memory)
        report_out_of_memory(search->pool->report);
    if (found_new_loop(search, &first, &end)) {
        warn_of_loop(search->pool, run, first, end);
        search->loops++;
        for (const FiringRecord *at = first; at < end; at++)
            search->looping[at->rule->index] = true;
    }
    return run->count && run->steps[0].rule == rule;
}

// The stages to search: post_grad, and those of each rule that does not run in all. Any other has
// no rule that post_grad lacks.
static uint32_t distinct_stages(const Program *program) {
    uint32_t stages = 1U << STAGE_POST_GRAD;
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (program->rules.items[i]->stages != (1U << STAGE_COUNT) - 1)
            stages |= program->rules.items[i]->stages;
    return stages;
}

static void search_from(LoopSearch *search, const Rule *rule, uint32_t stages) {
    report_poll(search->pool->report);
    ExampleRun *run = &search->run;
    Instances instance = {.pool = search->pool, .rule = rule};
    run->instance = &instance;
    for (uint32_t count = 0; count < MAX_INSTANCES && instances_next(&instance); count++) {
        for (uint32_t stage = STAGE_COUNT; stage-- > 0;) {
            if (!(stages & 1U << stage) || !instance.faithful || search->looping[rule->index])
                continue;
            run->stage = (Stage)stage;
            uint32_t types = rule->guards.count && !count ? EXAMPLE_TYPES : 1;
            for (run->type = 0; run->type < types && !try_example(search, rule);)
                run->type++;
        }
    }
    run->instance = NULL;
}

static void search_all(void *argument) {
    LoopSearch *search = argument;
    const Program *program = search->run.automata->program;
    uint32_t stages = distinct_stages(program);
    search->looping = POOL_ARRAY(search->pool, bool, program->rules.count);
    const bool *may_loop = find_loop_candidates(search->pool, program);
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (may_loop[i] && search->loops < MAX_LOOPS)
            search_from(search, program->rules.items[i], program->rules.items[i]->stages & stages);
}

void lint_loops(Pool *pool, const Automaton automata[STAGE_COUNT]) {
    LoopSearch *search = POOL_NEW(pool, LoopSearch);
    search->pool = pool;
    search->run.automata = automata;
    bool finished = report_guard(pool->report, search_all, search);
    pool_free(&search->run.pool);
    if (!finished)
        report_leave(pool->report);
}
