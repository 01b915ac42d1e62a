// A graph repeats its types and constants, so a guard meets the same few at match after match. A
// run remembers the guard's answer by what it reads of the match: see Reads, in ops/expr.h.
#include "eval/eval.h"

enum { MOST_ANSWERS = 4096, LONGEST_LIST = 8 };

typedef struct Answer {
    const Expr *expr;
    const Value *given; // what it saw at each of its reads
    uint32_t count;
    Value value;
    uint64_t steps; // that it took; each later asker is charged them too
} Answer;

static bool is_short_list_of_atoms(Value value) {
    if (!value_is_sequence(value) || value.count > LONGEST_LIST)
        return false;
    for (uint32_t i = 0; i < value.count; i++)
        if (!value_is_atom(value.items[i]))
            return false;
    return true;
}

// As much of a value as the look shows, or UNKNOWN if that is too much to remember.
static Value seen_of(Analysis *analysis, Value value, Look look) {
    if (value.kind == VALUE_UNSET)
        return NONE_VALUE;
    if (value_is_atom(value))
        return value;
    if (value.kind != VALUE_NODE)
        return is_short_list_of_atoms(value) ? value : UNKNOWN_VALUE;
    if (look == LOOK_AT_ABSENCE)
        return (Value){.kind = VALUE_NODE};
    // The guard may not come to ask for this type, so one that must be inferred is left alone.
    bool is_at_hand =
        analysis->nodes.items[value.node].type || graph_node(analysis->graph, value.node)->type;
    if (look == LOOK_AT_TYPE && is_at_hand)
        return (Value){.kind = VALUE_TYPE, .type = analysis_type(analysis, value.node)};
    return UNKNOWN_VALUE;
}

static bool look_same(Value a, Value b) {
    if (value_is_sequence(a))
        return value_identical(a, b);
    return a.kind == b.kind && a.integer == b.integer;
}

static bool same_question(const void *entry, const void *key) {
    const Answer *a = entry;
    const Answer *b = key;
    if (a->expr != b->expr)
        return false;
    for (uint32_t i = 0; i < b->count; i++)
        if (!look_same(a->given[i], b->given[i]))
            return false;
    return true;
}

static Value evaluate_and_remember(Evaluator *evaluator, Answer answer, uint64_t hash,
                                   Value *frame) {
    Analysis *analysis = evaluator->analysis;
    uint64_t steps = evaluator->steps;
    uint32_t nodes = analysis->graph->nodes.count;
    Value value = evaluate(evaluator, answer.expr, frame);
    // What is unknown has a cause, which the next asker must be told too.
    if (evaluator->unknown.why)
        return value;
    // A float of a symbolic size is a node, which is made from whatever in the match has that size.
    if (analysis->graph->nodes.count != nodes)
        return value;
    if (!value_is_atom(value) && !is_short_list_of_atoms(value))
        return value;
    if (analysis->answers.count == MOST_ANSWERS)
        return value;
    Pool *pool = analysis->pool;
    Value given = value_items(VALUE_LIST, answer.given, answer.count);
    answer.given = value_copy(pool, given).items;
    answer.value = value_copy(pool, value);
    answer.steps = evaluator->steps - steps;
    table_add(pool, &analysis->answers, hash, pool_copy(pool, &answer, sizeof answer));
    return value;
}

Value evaluate_for_match(Evaluator *evaluator, const Expr *expr, Value *frame) {
    assert(evaluator->in_rule && evaluator->proves);
    const Reads *reads = expr->reads;
    if (!reads)
        return evaluate(evaluator, expr, frame);
    Value given[MOST_READS];
    uint32_t count = reads->count;
    uint64_t hash = (uintptr_t)expr;
    for (uint32_t i = 0; i < count; i++) {
        given[i] = seen_of(evaluator->analysis, frame[reads->slots[i]], reads->looks[i]);
        if (given[i].kind == VALUE_UNKNOWN)
            return evaluate(evaluator, expr, frame);
        bool is_list = value_is_sequence(given[i]);
        hash = is_list ? value_hash(hash, given[i]) : hash_mix(hash, (uint64_t)given[i].integer);
    }
    Answer question = {.expr = expr, .given = given, .count = count};
    const Answer *known = table_find(&evaluator->analysis->answers, hash, same_question, &question);
    if (!known)
        return evaluate_and_remember(evaluator, question, hash, frame);
    evaluator->steps += known->steps;
    return known->value;
}
