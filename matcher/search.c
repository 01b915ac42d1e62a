// The search machine: its loop, its choices and its guards.
#include <assert.h>

#include "matcher/goal.h"

void search_init(Search *search, Labels *labels, Pool *work, Pool *kept) {
    // With a chunk in each, releasing to the start frees nothing.
    pool_take(work, 1);
    pool_take(kept, 1);
    *search = (Search){.labels = labels,
                       .analysis = labels->analysis,
                       .first_new = labels->analysis->graph->nodes.count,
                       .work = work,
                       .kept = kept,
                       .work_start = pool_mark(work),
                       .kept_start = pool_mark(kept)};
}

void push_choice(Search *search, Goal alternative) {
    push_goal(search, alternative);
    VEC_PUSH(search->analysis->pool, search->choices,
             (Choice){search->goals, pool_mark(search->work), search->trail.count,
                      search->matched.count, search->pending});
    search->goals = search->goals->next;
}

static bool backtrack(Search *search) {
    if (!search->choices.count)
        return false;
    Choice choice = search->choices.items[--search->choices.count];
    assert(choice.trail <= search->trail.count && choice.matched <= search->matched.count);
    for (; search->trail.count > choice.trail; search->trail.count--)
        search->slots.items[VEC_LAST(search->trail).slot] = VEC_LAST(search->trail).value;
    search->goals = choice.goals;
    search->matched.count = choice.matched;
    search->pending = choice.pending;
    pool_release(search->work, choice.mark);
    return true;
}

void clear_locals(Search *search, const EachPattern *each) {
    for (uint32_t i = 0; i < each->locals.count; i++)
        if (search->slots.items[each->locals.items[i]].kind != VALUE_UNSET)
            set_slot(search, each->locals.items[i], (Value){0});
}

bool miss(Search *search, const Goal *goal, Value wanted) {
    return search->miss && search->miss->value(search, goal, wanted);
}

// Only in a graph that writes does it matter where a match begins.
static NodeId first_matched(const Search *search) {
    const Graph *graph = search->analysis->graph;
    NodeId first = search->anchor;
    for (uint32_t i = 0; search->analysis->seen_writes && i < search->matched.count; i++) {
        NodeId node = search->matched.items[i].node;
        if (graph_has(graph, node, NODE_LIVE) && graph_before(graph, node, first))
            first = node;
    }
    return first;
}

Value *search_frame(const Search *search, Evaluator *evaluator) {
    Analysis *analysis = search->analysis;
    uint32_t count = search->rule->slot_count;
    *evaluator = (Evaluator){.analysis = analysis,
                             .scratch = analysis->scratch,
                             .in_rule = true,
                             .proves = true,
                             .sources = search->slots.items,
                             .source_count = count,
                             .first_matched = first_matched(search)};
    return pool_copy(analysis->scratch, search->slots.items, count * sizeof(Value));
}

static const Expr *first_failed(Evaluator *evaluator, const ExprVec *guards, Value *frame) {
    for (uint32_t i = 0; i < guards->count; i++) {
        evaluator->unknown = (UnknownCause){0};
        const Expr *guard = guards->items[i];
        if (value_is_true(evaluator, guard, evaluate_for_match(evaluator, guard, frame)) !=
            TRUTH_YES)
            return guard;
    }
    evaluator->unknown = (UnknownCause){0};
    return NULL;
}

static const Expr *failed_pending(const Search *search, const Pending *earlier,
                                  Evaluator *evaluator, Value *frame) {
    const Expr *failed = NULL;
    for (const Pending *at = search->pending; at != earlier && !failed; at = at->earlier)
        failed = first_failed(evaluator, at->guards, frame);
    return failed;
}

const Expr *search_failed_guard(const Search *search, Evaluator *evaluator, Value *frame) {
    const Expr *failed = failed_pending(search, NULL, evaluator, frame);
    return failed ? failed : first_failed(evaluator, &search->rule->guards, frame);
}

bool settle_guards(Search *search, const Pending *earlier) {
    if (search->pending == earlier)
        return true;
    PoolMark mark = pool_mark(search->analysis->scratch);
    Evaluator evaluator;
    const Expr *failed =
        failed_pending(search, earlier, &evaluator, search_frame(search, &evaluator));
    pool_release(search->analysis->scratch, mark);
    search->steps += evaluator.steps;
    search->pending = earlier;
    return !failed || (search->miss && search->miss->guard(search, failed));
}

static bool assumption_applies(const Assumption *assumption, const Value *frame) {
    if (assumption->choice == NO_SLOT)
        return true;
    return value_is_int(frame[assumption->choice], assumption->branch);
}

// A parameter that the form's pattern has not bound is as the form assumes, or has its default.
static void assume_unbound(const OpForm *form, Value *frame) {
    for (uint32_t i = 0; i < form->assumptions.count; i++) {
        const Assumption *assumption = &form->assumptions.items[i];
        if (frame[assumption->slot].kind == VALUE_UNSET && assumption_applies(assumption, frame))
            frame[assumption->slot] = assumption->value;
    }
    const Signature *signature = &form->variant->op->signature;
    for (uint32_t i = 0; i < signature->count; i++) {
        const Expr *operand = form->operands[i];
        if (operand && operand->kind == EXPR_SLOT && frame[operand->slot].kind == VALUE_UNSET)
            frame[operand->slot] = signature->parameters[i].fallback;
    }
}

// The slot of a COMPUTED pattern holds the goal that met it.
static bool computed_parts_hold(Search *search, const OpForm *form, Evaluator *evaluator,
                                Value *frame) {
    for (uint32_t i = 0; i < form->computed.count; i++) {
        const Pattern *part = form->computed.items[i];
        const Goal *goal = frame[part->slot].pointer;
        if (!goal)
            continue;
        Value wanted = evaluate(evaluator, part->expr, frame);
        if (wanted.kind == VALUE_UNKNOWN)
            return false;
        if (!same_argument(evaluator, goal->site, wanted, goal->value) &&
            !miss(search, goal, wanted))
            return false;
    }
    return true;
}

static bool form_guards_hold(Search *search, const OpForm *form, Evaluator *evaluator,
                             Value *frame) {
    const Expr *failed = first_failed(evaluator, &form->guards, frame);
    return !failed || (search->miss && search->miss->guard(search, failed));
}

static bool may_take(const Evaluator *evaluator, const Op *op, const Parameter *parameter,
                     Value value) {
    if (value.kind == VALUE_UNSET || value.kind == VALUE_UNKNOWN)
        return false;
    if (value_is_number(value) && parameter->kind == PARAMETER_TENSOR)
        return (op->possible_tags & TAG_WRAPS_NUMBERS) != 0;
    return parameter_accepts(evaluator, parameter, value);
}

static bool find_operands(const OpForm *form, Evaluator *evaluator, Value *frame, Value *operands,
                          Pool *pool) {
    const Signature *signature = &form->variant->op->signature;
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        Value value = parameter->fallback;
        if (form->operands[i])
            value = evaluate_for_match(evaluator, form->operands[i], frame);
        bool is_free = value.kind == VALUE_NONE && !form->variant->operands[i];
        if (!is_free && !may_take(evaluator, form->variant->op, parameter, value))
            return false;
        operands[i] = value_copy(pool, value);
    }
    return true;
}

const BoundCall *form_call(Search *search, const OpForm *form, const Pending *earlier) {
    const Op *op = form->variant->op;
    Value *operands = POOL_ARRAY(search->work, Value, op->signature.count);
    PoolMark mark = pool_mark(search->analysis->scratch);
    Evaluator evaluator;
    Value *frame = search_frame(search, &evaluator);
    assume_unbound(form, frame);
    bool holds = !failed_pending(search, earlier, &evaluator, frame) &&
                 form_guards_hold(search, form, &evaluator, frame) &&
                 computed_parts_hold(search, form, &evaluator, frame) &&
                 find_operands(form, &evaluator, frame, operands, search->work);
    pool_release(search->analysis->scratch, mark);
    search->steps += evaluator.steps;
    search->pending = earlier;
    if (!holds)
        return NULL;
    return pool_copy(search->work, &(BoundCall){.op = op, .operands = operands}, sizeof(BoundCall));
}

void search_start(Search *search, const Rule *rule, NodeId anchor, uint64_t budget) {
    assert(rule->root_count && rule->root_count <= MAX_ROOTS);
    pool_release(search->work, search->work_start);
    pool_release(search->kept, search->kept_start);
    search->evaluator = (Evaluator){.analysis = search->analysis, .scratch = search->work};
    search->rule = rule;
    search->anchor = anchor;
    search->slots.count = search->matched.count = 0;
    search->pending = NULL;
    search->choices.count = search->trail.count = 0;
    search->goals = NULL;
    search->resumes = search->has_narrowed = search->tries_results = false;
    search->steps = 0;
    search->group = search->known_refusal = 0;
    search->budget = budget;
    VEC_EXTEND(search->analysis->pool, search->slots, rule->slot_count + rule->root_count);
    const Pattern *first = rule->roots[0].pattern;
    bool has_no_climb = rule->root_count == 1 && first->kind == PATTERN_CALL && !first->forms;
    if (has_no_climb) {
        search->slots.items[rule->slot_count] = value_node(anchor);
        push_goal(search,
                  (Goal){.kind = GOAL_MATCH, .pattern = first, .value = value_node(anchor)});
    } else {
        uint32_t all = (uint32_t)((1ULL << rule->root_count) - 1);
        search->in_order = rule->has_twins && !search->miss;
        if (search->in_order)
            push_choice(search, (Goal){.kind = GOAL_ANY_ORDER, .index = all});
        push_goal(search, (Goal){.kind = GOAL_ROOTS, .index = all});
    }
}

Outcome search_next(Search *search) {
    if (search->resumes && !backtrack(search))
        return OUTCOME_EXHAUSTED;
    search->resumes = true;
    while (search->goals) {
        if (++search->steps > search->budget)
            return OUTCOME_OVER_BUDGET;
        const Goal *goal = search->goals;
        search->goals = goal->next;
        search->evaluator.steps = 0;
        bool holds =
            goal_descends(goal->kind) ? step_descend(search, goal) : step_climb(search, goal);
        if (!holds && !backtrack(search))
            return OUTCOME_EXHAUSTED;
    }
    return OUTCOME_MATCH;
}
