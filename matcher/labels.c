// A transition leads from a CallInfo and its inputs' states to a state. One that is met for the
// first time is built by trying the items that the automaton files under the node's op and
// arguments.
#include "matcher/labels.h"

#include <stdlib.h>

#include "matcher/equal.h"
#include "ops/cache.h"

enum { WIDEST = 16 }; // of a node with more inputs, each is taken to match anything

typedef struct Transition {
    const BoundCall *bound_calls; // each CallInfo has its own
    uint32_t state;
    uint32_t count;
    uint32_t inputs[WIDEST]; // the states of the first `count`
} Transition;

// A node that is being tried against an item, one argument at a time.
typedef struct ItemTrial {
    const Labels *labels;
    NodeId node;
    Site site;
    Evaluator *evaluator;
} ItemTrial;

static uint32_t state_id(const Labels *labels, NodeId node) {
    return labels->by_node.items[node] >> STATE_SHIFT;
}

bool labels_have(const Labels *labels, NodeId node, uint32_t item) {
    const State *state = labels_state(labels, node);
    uint32_t low = 0;
    for (uint32_t high = state->item_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (state->items[middle] < item)
            low = middle + 1;
        else
            high = middle;
    }
    return low < state->item_count && state->items[low] == item;
}

// Whether the argument is a node that may be a known float, as `Sym(0.0)` is. A label cannot tell
// which, so it admits every constant, and the search decides.
static bool may_be_known_float(const Labels *labels, NodeId node, const Parameter *parameter,
                               Value value) {
    if (value.kind != VALUE_HOLE || parameter->kind == PARAMETER_INT)
        return false;
    return analysis_call_info(labels->analysis, node)->input_classes[value.count] == CLASS_SCALAR;
}

static bool may_match(const ItemTrial *trial, const Pattern *pattern, Value value);

static bool list_may_match(const ItemTrial *trial, const Pattern *list, Value value) {
    ListFit fit = list_fit(list, value.count);
    if (!fit.fits)
        return false;
    for (uint32_t i = 0; i < list->count; i++)
        if (i != fit.splice &&
            !may_match(trial, list->children[i], value.items[list_fit_item(fit, i)]))
            return false;
    return true;
}

static bool items_may_match(const ItemTrial *trial, const Pattern *pattern, Value value) {
    if (!value_is_sequence(value))
        return value.kind == VALUE_HOLE;
    if (pattern->kind == PATTERN_LIST)
        return list_may_match(trial, pattern, value);
    for (uint32_t i = 0; i < value.count; i++)
        if (!may_match(trial, pattern->inner, value.items[i]))
            return false;
    return true;
}

static bool may_match(const ItemTrial *trial, const Pattern *pattern, Value value) {
    if (!pattern->shape)
        return true;
    const Graph *graph = trial->labels->analysis->graph;
    pattern = pattern_core(pattern);
    FOR_EACH_FORM (pattern, form)
        if (may_match(trial, form->pattern, value))
            return true;
    switch (pattern->kind) {
    case PATTERN_CONSTANT:
        return value_plainly_identical(pattern->constant, value) ||
               may_be_known_float(trial->labels, trial->node, trial->site.parameter, value) ||
               same_argument(trial->evaluator, &trial->site, pattern->constant, value);
    case PATTERN_CALL:
        return value.kind == VALUE_HOLE &&
               (graph_input_count(graph, trial->node) > WIDEST ||
                labels_have(trial->labels, graph_input(graph, trial->node, value.count),
                            pattern->call->item));
    case PATTERN_EITHER:
        return may_match(trial, pattern->children[0], value) ||
               may_match(trial, pattern->children[1], value);
    case PATTERN_RESULT:
        return value.kind == VALUE_HOLE && may_match(trial, pattern->inner, value);
    default:
        return items_may_match(trial, pattern, value);
    }
}

bool labels_allow(const Labels *labels, NodeId node, const BoundCall *bound, const Variant *variant,
                  bool swapped) {
    Evaluator evaluator = {.analysis = labels->analysis, .scratch = labels->analysis->scratch};
    ItemTrial trial = {labels, node, {.bound = bound}, &evaluator};
    const Signature *signature = &bound->op->signature;
    for (uint32_t i = 0; i < signature->count; i++) {
        uint32_t place = operand_place(i, swapped);
        trial.site.parameter = &signature->parameters[place];
        if (variant->operands[i] &&
            !may_match(&trial, variant->operands[i], bound->operands[place]))
            return false;
    }
    return true;
}

static void try_bucket(Labels *labels, NodeId node, const BoundCall *bound, const Bucket *bucket) {
    for (const Candidate *at = bucket ? bucket->first : NULL; at; at = at->next)
        if (at->variant->op == bound->op &&
            (labels_allow(labels, node, bound, at->variant, false) ||
             (bound->commutative && labels_allow(labels, node, bound, at->variant, true))))
            VEC_PUSH(labels->analysis->pool, labels->found, at->call->item);
}

static void try_demand(Labels *labels, NodeId node, const BoundCall *bound, uint64_t demand) {
    try_bucket(labels, node, bound,
               table_get(&labels->automaton->by_demand, demand_key(bound->op, demand)));
}

static bool may_read_known_float(const Labels *labels, NodeId node, const BoundCall *bound) {
    const Signature *signature = &bound->op->signature;
    for (uint32_t i = 0; i < signature->count; i++)
        if (may_be_known_float(labels, node, &signature->parameters[i], bound->operands[i]))
            return true;
    return false;
}

static void try_bound_call(Labels *labels, NodeId node, const BoundCall *bound) {
    const Graph *graph = labels->analysis->graph;
    if (bound->op->id >= labels->automaton->op_count)
        return;
    if (graph_input_count(graph, node) > WIDEST || may_read_known_float(labels, node, bound)) {
        try_bucket(labels, node, bound, &labels->automaton->by_op[bound->op->id]);
        return;
    }
    try_demand(labels, node, bound, 0);
    for (uint32_t i = 0; i < bound->op->signature.count; i++) {
        Value operand = bound->operands[i];
        if (!operand.has_holes)
            try_demand(labels, node, bound, value_equivalence_hash(operand));
        if (operand.kind != VALUE_HOLE)
            continue;
        const State *state = labels_state(labels, graph_input(graph, node, operand.count));
        for (uint32_t j = 0; j < state->item_count; j++)
            try_demand(labels, node, bound, demand_of_item(state->items[j]));
    }
}

static int compare_items(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static int compare_rules(const void *a, const void *b) {
    const Rule *first = *(const Rule *const *)a;
    const Rule *second = *(const Rule *const *)b;
    if (first->priority != second->priority)
        return first->priority > second->priority ? -1 : 1;
    return compare_items(&first->index, &second->index);
}

// Sorts an array, drops repeats, and returns the new count.
static uint32_t sort_distinct(void *array, uint32_t count, size_t size,
                              int (*compare)(const void *, const void *)) {
    if (count < 2)
        return count;
    char *items = array;
    qsort(items, count, size, compare);
    uint32_t kept = 1;
    for (uint32_t i = 1; i < count; i++)
        if (compare(items + i * size, items + (kept - 1) * size))
            memmove(items + kept++ * size, items + i * size, size);
    return kept;
}

static bool has_items(const void *entry, const void *key) {
    const State *state = entry;
    const IdVec *items = key;
    return state->item_count == items->count &&
           memcmp(state->items, items->items, items->count * sizeof *items->items) == 0;
}

// The pool that the BuiltAutomaton lies in, for about so many more bytes.
static Pool *lasting_pool(const Labels *labels, size_t size) {
    CallMemo *memo = ops_memo(labels->analysis->ops);
    if (!memo)
        return labels->analysis->pool;
    memo->size += size;
    return &memo->pool;
}

static const State *intern_state(Labels *labels) {
    BuiltAutomaton *built = labels->built;
    IdVec *found = &labels->found;
    if (!found->count)
        return built->states.items[0];
    found->count = sort_distinct(found->items, found->count, sizeof *found->items, compare_items);
    size_t size = found->count * sizeof *found->items;
    uint64_t hash = hash_bytes(found->items, size);
    State *state = table_find(&built->state_table, hash, has_items, found);
    if (state)
        return state;
    VEC(const Rule *) rules = {0};
    for (uint32_t i = 0; i < found->count; i++) {
        const Item *item = &labels->automaton->items[found->items[i]];
        for (uint32_t j = 0; j < item->rules.count; j++)
            VEC_PUSH(labels->analysis->scratch, rules, item->rules.items[j]);
    }
    rules.count =
        sort_distinct((void *)rules.items, rules.count, sizeof(const Rule *), compare_rules);
    size_t rules_size = rules.count * sizeof(const Rule *);
    Pool *pool = lasting_pool(labels, sizeof *state + size + rules_size);
    state = POOL_NEW(pool, State);
    *state = (State){built->states.count, found->count, pool_copy(pool, found->items, size),
                     (const Rule **)pool_copy(pool, (void *)rules.items, rules_size), rules.count};
    VEC_PUSH(pool, built->states, state);
    table_add(pool, &built->state_table, hash, state);
    return state;
}

static const State *build_state(Labels *labels, NodeId node) {
    const CallInfo *info = analysis_call_info(labels->analysis, node);
    PoolMark mark = pool_mark(labels->analysis->scratch);
    labels->found.count = 0;
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        try_bound_call(labels, node, &info->bound_calls[i]);
    const State *state = intern_state(labels);
    pool_release(labels->analysis->scratch, mark);
    return state;
}

static bool same_transition(const void *entry, const void *key) {
    const Transition *a = entry;
    const Transition *b = key;
    bool same = a->bound_calls == b->bound_calls;
    for (uint32_t i = 0; same && i < a->count; i++)
        same = a->inputs[i] == b->inputs[i];
    return same;
}

static uint32_t follow_transition(Labels *labels, NodeId node, const CallInfo *info) {
    Analysis *analysis = labels->analysis;
    Transition key = {.bound_calls = info->bound_calls,
                      .count = info->input_count <= WIDEST ? info->input_count : 0};
    uint64_t hash = (uintptr_t)info->bound_calls;
    for (uint32_t i = 0; i < key.count; i++) {
        key.inputs[i] = state_id(labels, graph_input(analysis->graph, node, i));
        hash = hash_mix(hash, (uint64_t)key.inputs[i] << 32U);
    }
    Table *transitions = info->is_remembered ? &labels->built->transitions : &labels->transitions;
    const Transition *known = table_find(transitions, hash, same_transition, &key);
    if (known)
        return known->state;
    key.state = build_state(labels, node)->id;
    Pool *pool = info->is_remembered ? lasting_pool(labels, sizeof key) : analysis->pool;
    table_add(pool, transitions, hash, pool_copy(pool, &key, sizeof key));
    return key.state;
}

static bool some_rule_names(const Automaton *automaton, const CallInfo *info) {
    for (uint32_t i = 0; i < info->bound_call_count; i++) {
        uint32_t op = info->bound_calls[i].op->id;
        if (op < automaton->op_count && automaton->by_op[op].count)
            return true;
    }
    return false;
}

static uint32_t find_state(Labels *labels, NodeId node) {
    const CallInfo *info = analysis_call_info(labels->analysis, node);
    if (info->kind == CALL_RESULT)
        return state_id(labels, graph_input(labels->analysis->graph, node, 0));
    if (!some_rule_names(labels->automaton, info) || wrapper_hides_call(info))
        return 0;
    return follow_transition(labels, node, info);
}

static BuiltAutomaton *recall_automaton(const Labels *labels) {
    static const State empty = {0};
    CallMemo *memo = ops_memo(labels->analysis->ops);
    Stage stage = labels->automaton->stage;
    if (memo && memo->automata[stage])
        return memo->automata[stage];
    Pool *pool = lasting_pool(labels, sizeof(BuiltAutomaton));
    BuiltAutomaton *built = POOL_NEW(pool, BuiltAutomaton);
    VEC_PUSH(pool, built->states, &empty);
    if (memo)
        memo->automata[stage] = built;
    return built;
}

void labels_init(Labels *labels, const Automaton *automaton, Analysis *analysis) {
    *labels = (Labels){.automaton = automaton, .analysis = analysis};
    labels->built = recall_automaton(labels);
    VEC_RESERVE(analysis->pool, labels->by_node, graph_room(analysis->graph));
    VEC_COVER(analysis->pool, labels->by_node, analysis->graph->nodes.count);
}

bool labels_keep(Labels *labels, UseId use) {
    NodeId user = graph_user(labels->analysis->graph, use);
    if (graph_input_count(labels->analysis->graph, user) <= WIDEST) {
        if (labels->picks.count)
            labels_note_pick(labels, use); // the user may be one that is never labelled
        return false;
    }
    labels->version++;
    labels_note_use(labels, use);
    return true;
}

bool labels_update(Labels *labels, NodeId node) {
    const Analysis *analysis = labels->analysis;
    VEC_COVER(analysis->pool, labels->by_node, analysis->graph->nodes.count);
    labels->version++;
    uint32_t old = state_id(labels, node);
    uint32_t state = find_state(labels, node);
    labels->by_node.items[node] =
        state << STATE_SHIFT | analysis_call_info(analysis, node)->value_class;
    if (labels->user_lists.count || labels->picks.count)
        labels_note_user(labels, node);
    return state != old;
}
