// Runs rules until none fires.
//
// A refusal can depend on what is far away (a write, a sibling, a busy value's users), so once the
// worklist is empty, nodes that did not fire are tried again if anything has fired since.
//
// When nothing fires any more, equal nodes that the rules made are shared. That may let a rule
// match, so the rules then run again.
//
// All phases share the labels. When one has settled, every node where a rule may match is among
// those that did not fire, and the next phase starts from them.
#include "rewrite/rewrite.h"
#include "ops/cache.h"
#include "rewrite/commit.h"
#include "rewrite/functionalize/unpack.h"
#include "rewrite/lineage.h"
#include "rewrite/plan/snowball.h"
#include "rewrite/plan/wide.h"
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/safety.h"
#include "rewrite/scan.h"
#include "rewrite/share.h"
#include "rewrite/worklist.h"

enum {
    // Fuel is how many rewrites a run may make; it stops rules that undo each other.
    FUEL_PER_NODE = 8,
    LEAST_FUEL = 1000,
    NODES_PER_REWRITE = 32, // so many new nodes burn the fuel of one more rewrite
    LEAST_BUDGET = 1000000, // search steps for one rule at one node
    BUDGET_PER_NODE = 32,
    SPENT_BUDGET = 256, // once a rule has wasted WASTE_FACTOR budgets in all
    WASTE_FACTOR = 16,
    POLL_INTERVAL = 1024, // visits between calls of the host's `poll`
    MOST_SHARINGS = 4,    // a rule may undo each one, and must not run out of fuel for that
};

typedef struct RuleState {
    uint64_t wasted;     // steps of searches that did not fire
    uint64_t last_fired; // the count of rewrites after it last did
} RuleState;

// One run of an automaton over one graph. It owns all that the run learns, and frees it at the end:
// only the edits and the tally outlive it.
typedef struct RewriteRun {
    const Automaton *automaton;
    Graph *graph;
    const RewriteOptions *options;
    Tally *tally;
    RewriteOptions *within; // what survey_for_bodies fills in
    Pool pool;              // for the whole run
    Pool scratch;           // released after each match
    Pool work, kept;        // the search's
    Pool sharing;
    OpTable ops;
    Analysis analysis;
    Memory memory;
    Labels labels;
    Search search;
    Plan plan;
    Lineage lineage;
    UnpackedCalls unpacked;
    Worklist worklist;

    IdVec results; // scratch
    Table refused; // by rule and node
    RuleState *rules;
    int64_t phase;
    uint64_t rewrites, fuel, budget, tries;
} RewriteRun;

// Names the rules that fired in the last quarter of the fuel.
static _Noreturn void fail_out_of_fuel(RewriteRun *run) {
    const Program *program = run->automaton->program;
    Text names = {.pool = &run->pool};
    const Rule *first = run->plan.rule;
    for (uint32_t i = 0; i < program->rules.count; i++) {
        if (run->rules[i].last_fired <= run->fuel - run->fuel / 4)
            continue;
        first = names.size ? first : program->rules.items[i];
        text_format(&names, "%s%s", names.size ? ", " : "", program->rules.items[i]->name);
    }
    report_fail(
        run->pool.report, syntax_place(first->syntax),
        "out of fuel: after the limit of %llu rewrites, these rules still fire: %s. Give one a "
        "guard, or mark it `once`",
        (unsigned long long)run->fuel, text_string(&names));
}

static void fire(RewriteRun *run) {
    const Watcher *watcher = run->options->watcher;
    uint32_t index = run->plan.rule->index;
    if (run->rewrites >= run->fuel)
        fail_out_of_fuel(run);
    if (watcher && watcher->firing)
        watcher->firing(watcher->context, &run->plan);
    plan_extend_line(&run->plan);
    plan_commit(&run->plan);
    run->tally->fired[index]++;
    run->rewrites += 1 + run->plan.made.count / NODES_PER_REWRITE;
    run->rules[index].last_fired = run->rewrites;
    if (run->automaton->has_once)
        lineage_record(&run->lineage, &run->plan);
    worklist_revisit_around(&run->worklist, &run->plan);
}

static void count_refusal(RewriteRun *run, const Rule *rule, NodeId node, Refusal refusal) {
    uint64_t key = pair_key(rule->index, node);
    if (!refusal || table_get(&run->refused, key))
        return;
    table_add(&run->pool, &run->refused, key, rule);
    run->tally->refused[refusal]++;
}

static bool is_allowed(RewriteRun *run) {
    const Watcher *watcher = run->options->watcher;
    return !watcher || !watcher->allows || watcher->allows(watcher->context, &run->plan);
}

// Considers the search's match. Of several refusals at one root, the one from the latest check
// counts. A match that is put off ends the visit, as one that fires does.
static bool try_match(RewriteRun *run, Refusal *furthest) {
    PoolMark mark = pool_mark(&run->scratch);
    NodeId planned = run->graph->nodes.count;
    Verdict verdict = plan_consider(&run->plan);
    bool passes = !verdict.refusal && run->plan.pairs.count;
    bool waits = passes && plan_snowballs(&run->plan);
    bool fires = passes && !waits && is_allowed(run);
    run->search.steps += run->plan.matched.count + run->plan.evaluator.steps / 16;
    plan_charge_wide_work(&run->plan, planned);
    *furthest = later_refusal(*furthest, verdict.refusal);
    if (verdict.refusal)
        search_note_refusal(&run->search, verdict.refusal);
    if (fires)
        fire(run);
    if (waits)
        worklist_put_off(&run->worklist, run->search.anchor);
    plan_clear(&run->plan);
    if (!fires)
        graph_discard_from(run->graph, planned);
    pool_release(&run->scratch, mark);
    return fires || waits;
}

static void start_rule(RewriteRun *run, const Rule *rule, NodeId node) {
    bool spent = run->rules[rule->index].wasted > WASTE_FACTOR * run->budget;
    plan_start(&run->plan, rule, node, spent ? SPENT_BUDGET : run->budget);
}

// If the rule does not fire, `*refusal` says why, unless it did not even match.
static bool try_rule(RewriteRun *run, const Rule *rule, NodeId node, Refusal *refusal) {
    RuleState *state = &run->rules[rule->index];
    start_rule(run, rule, node);
    Refusal furthest = REFUSAL_NONE;
    Outcome outcome = search_next(&run->search);
    for (; outcome == OUTCOME_MATCH; outcome = search_next(&run->search))
        if (!lineage_forbids(&run->lineage, &run->search) && try_match(run, &furthest))
            return true;
    graph_discard_from(run->graph, run->analysis.planned_from);
    if (run->search.steps > SPENT_BUDGET)
        state->wasted += run->search.steps;
    furthest = later_refusal(furthest, (Refusal)run->search.known_refusal);
    *refusal = outcome == OUTCOME_OVER_BUDGET ? REFUSAL_BUDGET : furthest;
    return false;
}

static bool is_active(const RewriteRun *run, const Rule *rule) {
    return rule->phase == run->phase && (!rule->for_inference || run->options->for_inference);
}

// Whether the rule could match here only with some op written out.
static bool needs_forms(RewriteRun *run, const Rule *rule, NodeId node) {
    if (!(rule->form_stages & 1U << run->automaton->stage))
        return false;
    start_rule(run, rule, node);
    run->search.skips_forms = true;
    Outcome outcome = search_next(&run->search);
    run->search.skips_forms = false;
    graph_discard_from(run->graph, run->analysis.planned_from);
    return outcome != OUTCOME_MATCH;
}

// Tries rules of one priority. Those that name the graph's own ops go first, and their refusals
// stand for the node. So of a file's two rules for `conv2d` and for the `convolution` that it
// becomes, each keeps its own graphs.
static bool try_equals(RewriteRun *run, const Rule *const *rules, uint32_t count, NodeId node) {
    bool some_wait = false;
    bool some_refused = false;
    Refusal refusal = REFUSAL_NONE;
    for (uint32_t i = 0; i < count; i++) {
        if (!is_active(run, rules[i]))
            continue;
        if (count > 1 && needs_forms(run, rules[i], node)) {
            some_wait = true;
            continue;
        }
        if (try_rule(run, rules[i], node, &refusal))
            return true;
        count_refusal(run, rules[i], node, refusal);
        some_refused |= refusal != REFUSAL_NONE;
    }
    for (uint32_t i = 0; some_wait && i < count; i++) {
        if (!is_active(run, rules[i]) || !needs_forms(run, rules[i], node))
            continue;
        if (try_rule(run, rules[i], node, &refusal))
            return true;
        if (!some_refused)
            count_refusal(run, rules[i], node, refusal);
    }
    return false;
}

static void poll_host(RewriteRun *run) {
    const Host *host = run->options->host;
    if (host->poll && ++run->tries % POLL_INTERVAL == 0)
        host->poll(host->user);
}

static bool stays_in_turn(const RewriteRun *run, NodeId node) {
    return graph_has(run->graph, node, NODE_LIVE) && !worklist_is_put_off(&run->worklist, node);
}

// For a rule that has fired at one of an op's many results: tries it once at each of the others.
// A new visit after each rewrite would first pass all the results and rules that have failed.
static void sweep_results(RewriteRun *run, const Rule *rule, NodeId op) {
    const Graph *graph = run->graph;
    run->results.count = 0;
    FOR_EACH_USE (graph, op, use)
        if (analysis_is_result(&run->analysis, graph_user(graph, use)))
            VEC_PUSH(&run->pool, run->results, graph_user(graph, use));
    for (uint32_t i = 0; i < run->results.count && stays_in_turn(run, op); i++) {
        NodeId result = run->results.items[i];
        if (!graph_has(graph, result, NODE_LIVE) || graph_input(graph, result, 0) != op)
            continue;
        poll_host(run);
        run->search.only_result = result;
        try_rule(run, rule, op, &(Refusal){0});
    }
    run->search.only_result = 0;
}

static void visit(RewriteRun *run, NodeId node) {
    poll_host(run);
    if (run->plan.lines.count && node_snowballs(&run->plan, node)) {
        worklist_put_off(&run->worklist, node);
        return;
    }
    const State *state = labels_state(&run->labels, node);
    for (uint32_t first = 0, end = 0; first < state->rule_count; first = end) {
        while (end < state->rule_count &&
               state->rules[end]->priority == state->rules[first]->priority)
            end++;
        if (try_equals(run, state->rules + first, end - first, node)) {
            if (run->search.tries_results && has_many_results(&run->analysis, node))
                sweep_results(run, run->search.rule, node);
            if (graph_has(run->graph, node, NODE_LIVE))
                worklist_add(&run->worklist, node);
            return;
        }
    }
    worklist_keep_waiting(&run->worklist, node);
}

static void run_to_fixpoint(RewriteRun *run) {
    for (uint64_t before = UINT64_MAX; before != run->rewrites;) {
        before = run->rewrites;
        search_forget_batches(&run->search);
        worklist_start_round(&run->worklist);
        for (NodeId node; (node = worklist_next(&run->worklist));)
            visit(run, node);
        search_forget_refusals(&run->search);
    }
}

// Whether any node gave way to an equal one.
static bool share_made_nodes(RewriteRun *run, NodeId first_made) {
    Sharing sharing;
    if (!sharing_start(&sharing, &run->plan, &run->sharing, first_made))
        return false;
    bool shared = false;
    while (sharing_plan_next(&sharing)) {
        PoolMark mark = pool_mark(&run->scratch);
        plan_commit(&run->plan);
        lineage_merge(&run->lineage, &run->plan);
        worklist_revisit_around(&run->worklist, &run->plan);
        plan_clear(&run->plan);
        pool_release(&run->scratch, mark);
        shared = true;
    }
    plan_clear(&run->plan);
    return shared;
}

static void rewrite_and_share(RewriteRun *run) {
    NodeId first_made = run->graph->nodes.count;
    run_to_fixpoint(run);
    for (int count = 0; count < MOST_SHARINGS; count++) {
        if (!share_made_nodes(run, first_made))
            return;
        uint64_t before = run->rewrites;
        run_to_fixpoint(run);
        if (run->rewrites == before)
            return;
    }
}

// Each has the whole of the fuel.
static void run_phases(RewriteRun *run) {
    const Automaton *automaton = run->automaton;
    for (uint32_t i = 0; i < automaton->phases.count; i++) {
        run->phase = automaton->phases.items[i];
        run->rewrites = 0;
        run->rules = POOL_ARRAY(&run->pool, RuleState, automaton->program->rules.count);
        rewrite_and_share(run);
    }
}

static void start_analysis(RewriteRun *run) {
    const Program *program = run->automaton->program;
    const RewriteOptions *options = run->options;
    run->ops = ops_layer(&run->pool, &program->ops, options->host->declare, options->host->user);
    ops_borrow_cache(&run->ops);
    pool_take(&run->scratch, 1); // so that releasing it keeps a chunk
    analysis_start(&run->analysis, run->graph, &run->ops, options->host, run->automaton->stage,
                   &run->scratch);
    run->analysis.for_inference = options->for_inference && run->automaton->stage == STAGE_PRE_GRAD;
}

// Works out what each node is, and where rules may match.
static GraphScan analyse_graph(RewriteRun *run) {
    start_analysis(run);
    labels_init(&run->labels, run->automaton, &run->analysis);
    GraphScan scan = {0};
    scan_graph(&scan, &run->labels);
    if (unpack_calls(&run->analysis, run->automaton, &run->unpacked))
        scan_again(&scan, &run->labels);
    if (take_shortcuts(&run->labels, &run->unpacked))
        scan_again(&scan, &run->labels);
    return scan;
}

// Such writes may spoil what a checkpoint's body saves, and outdate the types that it records.
static bool is_written_around(RewriteRun *run) {
    const RewriteOptions *options = run->options;
    if (run->automaton->stage != STAGE_PRE_GRAD)
        return false;
    const Host *host = options->host;
    return options->is_written_around ||
           (host->zone_of && host->zone_of(host->user, &run->analysis, graph_last(run->graph)) ==
                                 ZONE_WRITTEN_AROUND);
}

static void run_rules(void *argument) {
    RewriteRun *run = argument;
    const RewriteOptions *options = run->options;
    GraphScan scan = analyse_graph(run);
    if (!scan.anchors.count && !options->watcher && options->mutation != MUTATION_OFF)
        return; // nothing can fire, and there is no mode to fall back from
    if (is_written_around(run)) {
        analysis_let_caller_write(&run->analysis);
        VEC_PUSH(&run->pool, scan.side_effects, graph_last(run->graph));
    }
    Modes first_modes = assume_first_modes(&run->analysis, &scan.side_effects);
    if (options->may_autocast)
        first_modes.autocast = TRUTH_MAYBE;
    memory_init(&run->memory, &run->analysis, &scan.side_effects, first_modes);
    search_init(&run->search, &run->labels, &run->work, &run->kept);
    bool falls_back = options->mutation == MUTATION_OFF && memory_has_inner_writes(&run->memory);
    run->tally->fell_back |= falls_back;
    run->plan = (Plan){.analysis = &run->analysis,
                       .graph = run->graph,
                       .memory = &run->memory,
                       .search = &run->search,
                       .options = options,
                       .mutation = falls_back ? MUTATION_BARRIER : options->mutation};
    plan_set_wide_budget(&run->plan, run->automaton->program->rules.count);
    run->fuel = LEAST_FUEL + (uint64_t)FUEL_PER_NODE * run->graph->live_count;
    run->budget = LEAST_BUDGET + (uint64_t)BUDGET_PER_NODE * run->graph->live_count;
    worklist_init(&run->worklist, &run->labels, scan.anchors, run->automaton->depth);
    if (options->watcher && options->watcher->starting)
        options->watcher->starting(options->watcher->context, &run->plan);
    NodeId first_new = run->graph->nodes.count;
    run_phases(run);
    if (options->watcher && options->watcher->settled)
        options->watcher->settled(options->watcher->context, &run->plan);
    restore_detours(&run->analysis, &run->unpacked);
    fold_unpacked_calls(&run->analysis, &run->unpacked);
    rebase_new_calls(&run->analysis, first_new);
}

static void survey_for_bodies(void *argument) {
    RewriteRun *run = argument;
    start_analysis(run);
    IdVec side_effects = {0};
    FOR_EACH_NODE (run->graph, node) {
        analysis_resolve(&run->analysis, node);
        if (analysis_call_info(&run->analysis, node)->has_side_effects)
            VEC_PUSH(&run->pool, side_effects, node);
    }
    memory_init(&run->memory, &run->analysis, &side_effects, (Modes){0});
    // A region is traced once for all its calls, so its types may not show the autocast of one.
    run->within->may_autocast |= (run->analysis.seen_tags & TAG_AUTOCAST_ON) != 0;
    run->within->is_written_around |= memory_writes_around_bodies(&run->memory);
}

// Gives the run its pools, and frees them however the work ends.
static void within_run(void (*work)(void *run), RewriteRun run) {
    Report *report = run.graph->pool.report;
    run.pool = run.scratch = run.work = run.kept = run.sharing = (Pool){.report = report};
    bool finished = report_guard(report, work, &run);
    plan_clear(&run.plan);
    restore_detours(&run.analysis, &run.unpacked);
    repack_calls(&run.analysis, &run.unpacked);
    ops_return_cache(&run.ops);
    pool_free(&run.pool);
    pool_free(&run.scratch);
    pool_free(&run.work);
    pool_free(&run.kept);
    pool_free(&run.sharing);
    if (!finished)
        report_leave(report);
}

RewriteOptions options_for_bodies(const Automaton *automaton, Graph *graph,
                                  const RewriteOptions *options) {
    RewriteOptions within = *options;
    RewriteRun run = {
        .automaton = automaton, .graph = graph, .options = options, .within = &within};
    if (automaton->stage == STAGE_PRE_GRAD)
        within_run(survey_for_bodies, run);
    return within;
}

void rewrite_graph(const Automaton *automaton, Graph *graph, const RewriteOptions *options,
                   Tally *tally) {
    within_run(
        run_rules,
        (RewriteRun){.automaton = automaton, .graph = graph, .options = options, .tally = tally});
}
