#include "check/explain/near.h"

#include "check/explain/edits.h"
#include "check/explain/explainer.h"
#include "ops/shipped.h"

enum { MOST_IN_FORMS = 2 }; // differences within written-out forms, in one match

_Static_assert(offsetof(NearSearch, handler) == 0, "the handler is cast to its search");

// The differences are in a slot after the roots, so that backtracking takes them back.
static uint32_t differences_slot(const Search *search) {
    return search->rule->slot_count + search->rule->root_count;
}

static const Difference *differences_of(const Search *search) {
    return search->slots.items[differences_slot(search)].pointer;
}

static const Difference *chain(Pool *pool, Difference difference, const Difference *earlier) {
    difference.earlier = earlier;
    difference.count = earlier ? earlier->count + 1 : 1;
    difference.unbinds |= earlier && earlier->unbinds;
    return pool_copy(pool, &difference, sizeof difference);
}

static void record(Search *search, Difference difference) {
    const Difference *latest = chain(search->work, difference, differences_of(search));
    set_slot(search, differences_slot(search), (Value){.kind = VALUE_UNKNOWN, .pointer = latest});
}

// Whether the search is collecting further siblings. A node that does not match is then simply no
// sibling, so nothing is forgiven.
static bool gathers_siblings(const Search *search) {
    for (const Goal *goal = search->goals; goal; goal = goal->next)
        if (goal->kind == GOAL_SIBLING && !goal->value.integer)
            return true;
    return false;
}

// Whether one more difference may be forgiven. It also notes how far the search has got.
static bool has_room(Search *search) {
    NearSearch *near = (NearSearch *)search->miss;
    const Difference *earlier = differences_of(search);
    if (search->matched.count > near->progress)
        near->progress = search->matched.count;
    return (earlier ? earlier->count : 0) < near->tolerance && !gathers_siblings(search);
}

// Whether the search is on its way up to a root, where it will meet the same difference again.
static bool is_climbing(const Search *search) {
    GoalKind next = search->goals ? search->goals->kind : GOAL_MATCH;
    return next == GOAL_USERS || next == GOAL_RESULTS || next == GOAL_TAKE_ROOT;
}

// Where a pattern picks a result and the graph has another result or none: the op to go on matching
// at, or 0.
static NodeId meant_op(const Search *search, const Goal *goal) {
    if (goal->pattern->kind != PATTERN_RESULT || goal->value.kind != VALUE_NODE)
        return 0;
    NodeId node = goal->value.node;
    if (analysis_is_result(search->analysis, node))
        return graph_input(search->analysis->graph, node, 0);
    return is_at_root(search, goal) ? node : 0;
}

static NodeId writer_at(const Search *search, const Goal *goal) {
    const Pattern *pattern = goal->pattern;
    if (pattern->kind != PATTERN_RESULT || !pattern->written || goal->value.kind != VALUE_NODE)
        return 0;
    return find_writer(search->analysis, pattern, goal->value.node);
}

// Where a pattern picks a written argument, goes on at the call that writes it.
static bool forgive_written(Search *search, const Goal *goal, Difference *difference) {
    const Pattern *pattern = goal->pattern;
    NodeId writer = writer_at(search, goal);
    if (!writer)
        return false;
    bool is_other_result =
        analysis_is_result(search->analysis, goal->value.node) && meant_op(search, goal) == writer;
    if (is_other_result)
        return false;
    difference->kind = DIFFERENCE_WRITTEN;
    difference->wanted = value_node(writer);
    push_match(search, goal, pattern->inner, value_node(writer), NULL);
    return true;
}

// The call of the rule that a goal within a form is for. The goals that finish forms are still to
// come, the innermost first.
static const Pattern *call_of_form(const Search *search, const Goal *goal) {
    const Pattern *call = NULL;
    for (const Goal *later = goal->next ? goal->next : search->goals; later; later = later->next)
        if (later->kind == GOAL_FORM_DONE)
            call = later->pattern;
    return call;
}

static bool has_room_in_form(const Search *search) {
    uint32_t count = 0;
    for (const Difference *at = differences_of(search); at; at = at->earlier)
        count += at->form != NULL;
    return count < MOST_IN_FORMS;
}

// For a pattern that is neither a constant nor a repeated variable.
static bool forgive_shape(Search *search, const Goal *goal, Difference *difference) {
    const Pattern *pattern = goal->pattern;
    if (pattern->kind == PATTERN_CALL)
        return forgive_op(search, goal, difference);
    if (pattern->kind == PATTERN_KINDED) {
        push_match(search, goal, pattern->inner, goal->value, goal->site);
        return true;
    }
    if (difference->form)
        return false;
    if (forgive_written(search, goal, difference))
        return true;
    NodeId op = meant_op(search, goal);
    if (op) {
        push_match(search, goal, pattern->inner, value_node(op), NULL);
    } else {
        difference->kind = DIFFERENCE_PART;
        difference->unbinds = true;
    }
    return true;
}

static bool forgive_value(Search *search, const Goal *goal, Value wanted) {
    // To reach the call that writes is progress, even with no room left to go on.
    NearSearch *near = (NearSearch *)search->miss;
    if (!near->progress && writer_at(search, goal))
        near->progress = 1;
    if (!has_room(search) || (goal->in_form && !has_room_in_form(search)))
        return false;
    if (is_climbing(search))
        return true;
    Difference difference = {.pattern = goal->pattern,
                             .found = goal->value,
                             .wanted = value_copy(search->work, wanted),
                             .site = goal->site ? *goal->site : (Site){0},
                             .form = goal->in_form ? call_of_form(search, goal) : NULL};
    if (wanted.kind == VALUE_UNSET && !forgive_shape(search, goal, &difference))
        return false;
    record(search, difference);
    return true;
}

// The guards of a shipped form are not forgiven: they tell the op from others that look like it.
static bool forgive_guard(Search *search, const Expr *guard) {
    if (syntax_describes_torch(guard->syntax) || !has_room(search))
        return false;
    Value *frame =
        pool_copy(search->work, search->slots.items, search->rule->slot_count * sizeof(Value));
    record(search, (Difference){.kind = DIFFERENCE_GUARD, .guard = guard, .frame = frame});
    return true;
}

void near_start(NearSearch *near, const Rule *rule, NodeId anchor, uint32_t tolerance,
                bool labelled, uint64_t budget) {
    Search *search = near->explainer->plan->search;
    near->handler = (MissHandler){forgive_value, forgive_guard};
    near->rule = rule;
    near->tolerance = tolerance;
    near->progress = 0;
    if (tolerance && rule->root_count > 1) {
        near->lenient = *rule;
        near->lenient.roots = near->roots;
        for (uint32_t i = 0; i < rule->root_count; i++)
            near->roots[i] =
                (Root){.pattern = rule->roots[i].pattern, .optional = i != rule->anchor};
        rule = &near->lenient;
    }
    search->miss = tolerance || !labelled ? &near->handler : NULL;
    plan_start(near->explainer->plan, rule, anchor, budget);
    VEC_EXTEND(search->analysis->pool, search->slots, differences_slot(search) + 1);
}

static const Difference *with_absent_roots(const NearSearch *near) {
    const Search *search = near->explainer->plan->search;
    const Difference *differences = differences_of(search);
    for (uint32_t i = 0; i < near->rule->root_count; i++) {
        const Root *root = &near->rule->roots[i];
        Difference absent = {.kind = DIFFERENCE_ROOT, .pattern = root->pattern, .unbinds = true};
        if (!root->optional && search_root(search, i).kind == VALUE_NONE)
            differences = chain(search->work, absent, differences);
    }
    return differences;
}

bool near_next(NearSearch *near) {
    Outcome outcome = search_next(near->explainer->plan->search);
    for (; outcome == OUTCOME_MATCH; outcome = search_next(near->explainer->plan->search)) {
        near->differences = with_absent_roots(near);
        if ((near->differences ? near->differences->count : 0) == near->tolerance)
            return true;
    }
    near->over_budget = outcome == OUTCOME_OVER_BUDGET;
    return false;
}

void near_finish(NearSearch *near) {
    near->explainer->plan->search->miss = NULL;
    graph_discard_from(near->explainer->plan->graph, near->explainer->plan->analysis->planned_from);
}
