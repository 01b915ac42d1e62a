#include "check/explain/near.h"

#include "matcher/goal.h"
#include "ops/shipped.h"

// What to try at a wrong op. Each goes on in one of two ways: with the first or the second input,
// or with the inputs in order or swapped.
enum { WAYS = 2, EDIT_COUNT = (DIFFERENCE_PART - DIFFERENCE_OP) * WAYS + 1 };

_Static_assert(offsetof(NearSearch, handler) == 0, "has_room casts the handler to its search");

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

static void push_match(Search *search, const Goal *parent, const Pattern *pattern, Value value,
                       const Site *site) {
    push_goal(search, (Goal){.kind = GOAL_MATCH,
                             .shared = parent->shared,
                             .pattern = pattern,
                             .value = value,
                             .site = site});
}

static bool is_matched(const Search *search, NodeId node) {
    for (uint32_t i = 0; i < search->matched.count; i++)
        if (search->matched.items[i].node == node)
            return true;
    return false;
}

// The value as a call that the match does not include yet, or NULL.
static const CallInfo *free_call(const Search *search, Value value) {
    if (value.kind != VALUE_NODE || is_matched(search, value.node))
        return NULL;
    const CallInfo *info = analysis_call_info(search->analysis, value.node);
    return info->kind == CALL_OP || info->kind == CALL_OPAQUE ? info : NULL;
}

static bool take_other_op(Search *search, const Goal *goal, bool swapped, Difference *difference) {
    const CallInfo *info = free_call(search, goal->value);
    const Pattern *pattern = goal->pattern;
    if (!info || (swapped && !(info->bound_call_count && info->bound_calls[0].commutative)))
        return false;
    const Graph *graph = search->analysis->graph;
    NodeId node = goal->value.node;
    const Call *call = graph_call(graph, node);
    const BoundCall *bound = info->bound_call_count ? info->bound_calls : NULL;
    uint32_t count = bound ? bound->op->signature.count : call->count;
    difference->unbinds = pattern->call->open || pattern->call->op_slot != NO_SLOT;
    for (uint32_t i = pattern->count; i-- > 0;) {
        const Pattern *child = pattern->children[i];
        uint32_t place = swapped && i < 2 ? 1 - i : i;
        if (pattern_core(child)->kind == PATTERN_CONSTANT)
            continue;
        Value operand = place >= count ? NONE_VALUE
                        : bound        ? bound->operands[place]
                                       : call->arguments[place];
        if (!operand.has_holes) {
            difference->unbinds = true;
            continue;
        }
        Site site = {node, bound, bound ? &bound->op->signature.parameters[place] : NULL};
        push_match(search, goal, child, graph_fill(graph, node, operand, search->work),
                   bound ? pool_copy(search->work, &site, sizeof site) : NULL);
    }
    return true;
}

static bool is_at_root(const Search *search, const Goal *goal) {
    if (goal->site || goal->value.kind != VALUE_NODE)
        return false;
    bool is_root = goal->value.node == search->anchor;
    for (uint32_t i = 0; i < search->rule->root_count; i++)
        is_root |= value_identical(search_root(search, i), goal->value);
    return is_root;
}

static bool make_edit(Search *search, const Goal *goal, uint32_t way, Difference *difference) {
    const Pattern *pattern = goal->pattern;
    const Graph *graph = search->analysis->graph;
    switch (difference->kind) {
    case DIFFERENCE_OP:
        return take_other_op(search, goal, way, difference);
    case DIFFERENCE_EXTRA:
        if (is_at_root(search, goal) || !free_call(search, goal->value) ||
            way >= graph_input_count(graph, goal->value.node))
            return false;
        push_match(search, goal, pattern, value_node(graph_input(graph, goal->value.node, way)),
                   goal->site);
        return true;
    case DIFFERENCE_MISSING:
        if (way >= pattern->count || !pattern->children[way]->depth)
            return false;
        for (uint32_t i = 0; i < pattern->count; i++)
            difference->unbinds |= i != way && pattern->children[i]->kind != PATTERN_CONSTANT;
        push_match(search, goal, pattern->children[way], goal->value, goal->site);
        return true;
    default:
        difference->unbinds = true;
        return !is_at_root(search, goal);
    }
}

// Tries the edit that the goal's `mark` numbers. It leaves a choice point with the next mark, which
// will fail to match in the same way, and so come back here to try the next edit.
static bool forgive_op(Search *search, const Goal *goal, Difference *difference) {
    if (goal->kind == GOAL_CALL)
        return false; // the op is right, and every way to read it has been tried
    if (goal->mark + 1 < EDIT_COUNT) {
        Goal next = *goal;
        next.mark++;
        push_choice(search, next);
    }
    difference->kind = (DifferenceKind)(DIFFERENCE_OP + goal->mark / WAYS);
    return make_edit(search, goal, goal->mark % WAYS, difference);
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

static bool forgive_value(Search *search, const Goal *goal, Value wanted) {
    if (goal->in_form || !has_room(search))
        return false;
    if (is_climbing(search))
        return true;
    const Pattern *pattern = goal->pattern;
    Difference difference = {.pattern = pattern,
                             .found = goal->value,
                             .wanted = wanted,
                             .site = goal->site ? *goal->site : (Site){0}};
    if (wanted.kind == VALUE_UNSET && pattern->kind == PATTERN_KINDED) {
        push_match(search, goal, pattern->inner, goal->value, goal->site);
    } else if (wanted.kind == VALUE_UNSET && pattern->kind == PATTERN_CALL) {
        if (!forgive_op(search, goal, &difference))
            return false;
    } else if (wanted.kind == VALUE_UNSET && meant_op(search, goal)) {
        push_match(search, goal, pattern->inner, value_node(meant_op(search, goal)), NULL);
    } else if (wanted.kind == VALUE_UNSET) {
        difference.kind = DIFFERENCE_PART;
        difference.unbinds = true;
    }
    record(search, difference);
    return true;
}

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
    Search *search = near->plan->search;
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
    plan_start(near->plan, rule, anchor, budget);
    VEC_EXTEND(search->analysis->pool, search->slots, differences_slot(search) + 1);
}

static const Difference *with_absent_roots(const NearSearch *near) {
    const Search *search = near->plan->search;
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
    Outcome outcome = search_next(near->plan->search);
    for (; outcome == OUTCOME_MATCH; outcome = search_next(near->plan->search)) {
        near->differences = with_absent_roots(near);
        if ((near->differences ? near->differences->count : 0) == near->tolerance)
            return true;
    }
    near->over_budget = outcome == OUTCOME_OVER_BUDGET;
    return false;
}

void near_finish(NearSearch *near) {
    near->plan->search->miss = NULL;
    graph_discard_from(near->plan->graph, near->plan->analysis->planned_from);
}

const Op *op_at(const Analysis *analysis, Value value) {
    const CallInfo *info =
        value.kind == VALUE_NODE ? analysis_call_info(analysis, value.node) : NULL;
    return info && info->bound_call_count ? info->bound_calls[0].op : NULL;
}

OpRelation difference_relation(const Analysis *analysis, const Difference *difference) {
    const Op *op = difference->kind == DIFFERENCE_OP ? op_at(analysis, difference->found) : NULL;
    for (uint32_t i = 0; op && i < difference->pattern->call->count; i++) {
        const Family *family = difference->pattern->call->variants[i].op->ref.family;
        if (family == op->ref.family)
            return RELATION_OVERLOAD;
        if (is_in_place_form(op->ref.family, family))
            return RELATION_IN_PLACE;
    }
    return RELATION_NONE;
}
