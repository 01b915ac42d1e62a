#include "check/explain/idioms.h"

#include "matcher/goal.h"
#include "ops/shipped.h"

enum { NODE_BUDGET = 20000, GRAPH_BUDGET = 20000000 }; // search steps

// Adding it as text makes its calls match written-out forms, which those of a shipped file do not.
static void add_knowledge(Program *program) {
    const Source *file = shipped_files;
    while (!same_text(file->name, "explain.rw"))
        file++;
    program_add_text(program, file->name, file->text, file->size);
}

void op_lists_read(Pool *pool, OpLists *lists) {
    Program program = {.pool = pool};
    add_knowledge(&program);
    for (uint32_t i = 0; i < program.declarations.count; i++) {
        const Syntax *def = program.declarations.items[i];
        if (def->kind != SYNTAX_DEF)
            continue;
        Table *list = same_text(def->text, "idle") ? &lists->idle : &lists->decomposable;
        FOR_EACH_CHILD (def->last, name)
            table_add_named(pool, list, &name->text);
    }
}

bool op_list_has(const Table *list, const Op *op) {
    return table_named(list, op->ref.family->name) != NULL;
}

static bool refuse_value(Search *search, const Goal *goal, Value wanted) {
    (void)search, (void)goal, (void)wanted;
    return false;
}

static bool refuse_guard(Search *search, const Expr *guard) {
    (void)search, (void)guard;
    return false;
}

void idioms_init(Idioms *idioms, const Search *of_run, Pool *work, Pool *kept) {
    Analysis *analysis = of_run->analysis;
    *idioms = (Idioms){.program = {.pool = analysis->pool, .base_ops = analysis->ops},
                       .strict = {refuse_value, refuse_guard}};
    add_knowledge(&idioms->program);
    program_compile(&idioms->program, NULL, NULL);
    search_init(&idioms->search, of_run->labels, work, kept);
    idioms->search.first_new = of_run->first_new;
    // The run's labels know nothing of these patterns, and a search with a handler ignores labels.
    idioms->search.miss = &idioms->strict;
}

void idioms_forget(Idioms *idioms) {
    idioms->readings = (Table){0};
    idioms->steps = 0;
}

static Value variable_named(const Search *search, const char *name) {
    const Variable *variable = search->rule->variables.items;
    while (!same_text(variable->name, name))
        variable++;
    return search->slots.items[variable->slot];
}

static void read_written_op(Search *search, Reading *reading) {
    while (search_next(search) == OUTCOME_MATCH) {
        Value input = variable_named(search, "x");
        bool is_one_call = search->matched.count == 1;
        if (is_one_call || input.kind != VALUE_NODE)
            continue;
        if (search->matched.count <= reading->nodes.count)
            continue;
        reading->op = variable_named(search, "op").pointer;
        reading->input = input.node;
        reading->nodes.count = 0;
        for (uint32_t i = 0; i < search->matched.count; i++)
            VEC_PUSH(search->analysis->pool, reading->nodes, search->matched.items[i].node);
    }
}

static Fusion fusion_of(const Search *search, uint32_t other) {
    Fusion fusion = {.other = search->rule->roots[other].pattern};
    for (uint32_t i = 0; i < search->matched.count; i++) {
        NodeId node = search->matched.items[i].node;
        const CallInfo *info = analysis_call_info(search->analysis, node);
        VEC_PUSH(search->analysis->pool, fusion.nodes, node);
        if (info->kind != CALL_OP || info->facts.aliases.count || node == fusion.core)
            continue;
        fusion.core = node;
        fusion.computing++;
    }
    return fusion;
}

// Starts a search for one root alone, at this very node.
static void start_root(Idioms *idioms, const Rule *rule, uint32_t root, NodeId node) {
    Search *search = &idioms->search;
    idioms->steps += search->steps;
    search_start(search, rule, node, NODE_BUDGET);
    search->goals = NULL;
    search->choices.count = 0;
    push_goal(search, (Goal){.kind = GOAL_MATCH,
                             .pattern = rule->roots[root].pattern,
                             .value = value_node(node)});
}

static void read_by_rule(Idioms *idioms, const Rule *rule, NodeId node, Reading *reading) {
    Search *search = &idioms->search;
    start_root(idioms, rule, 0, node);
    if (rule->root_count == 1) {
        read_written_op(search, reading);
        return;
    }
    if (search_next(search) == OUTCOME_MATCH) {
        VEC_PUSH(search->analysis->pool, reading->fused, fusion_of(search, 1));
        return;
    }
    start_root(idioms, rule, 1, node);
    if (search_next(search) == OUTCOME_MATCH)
        VEC_PUSH(search->analysis->pool, reading->unfused, fusion_of(search, 0));
}

// An op with several results stands for the first of them.
static NodeId first_result(Analysis *analysis, NodeId node) {
    if (!call_has_several_results(analysis_call_info(analysis, node)))
        return node;
    FOR_EACH_USE (analysis->graph, node, use) {
        NodeId user = graph_user(analysis->graph, use);
        if (analysis_is_result(analysis, user) && !analysis_result_index(analysis, user))
            return user;
    }
    return node;
}

const Reading *read_value(Idioms *idioms, Value value) {
    static const Reading nothing = {0};
    Analysis *analysis = idioms->search.analysis;
    if (value.kind != VALUE_NODE)
        return &nothing;
    NodeId node = first_result(analysis, value.node);
    if (!graph_has(analysis->graph, node, NODE_LIVE) ||
        !call_is_matchable(analysis_call_info(analysis, node)))
        return &nothing;
    Reading *reading = table_get(&idioms->readings, node);
    if (reading)
        return reading;
    if (idioms->steps > GRAPH_BUDGET)
        return &nothing;
    reading = POOL_NEW(analysis->pool, Reading);
    table_add(analysis->pool, &idioms->readings, node, reading);
    for (uint32_t i = 0; i < idioms->program.rules.count; i++)
        read_by_rule(idioms, idioms->program.rules.items[i], node, reading);
    return reading;
}
