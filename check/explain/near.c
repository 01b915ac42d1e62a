#include "check/explain/near.h"

#include "check/explain/explainer.h"
#include "matcher/goal.h"
#include "ops/shipped.h"

// What to try at a wrong op.
typedef struct Edit {
    DifferenceKind kind;
    uint32_t way;  // the input to go on with; for another op, 1 swaps its inputs
    bool is_whole; // it is about the written-out op that the node ends
} Edit;

static const Edit edits[] = {
    {DIFFERENCE_OP, 0, false},       {DIFFERENCE_OP, 1, false},      {DIFFERENCE_OP, 0, true},
    {DIFFERENCE_EXTRA, 0, false},    {DIFFERENCE_EXTRA, 1, false},   {DIFFERENCE_EXTRA, 0, true},
    {DIFFERENCE_MISSING, 0, false},  {DIFFERENCE_MISSING, 1, false}, {DIFFERENCE_PART, 0, false},
    {DIFFERENCE_REPLACED, 0, false},
};

enum {
    MOST_IN_FORMS = 2, // differences within written-out forms, in one match
    MOST_LOST_OPS = 2, // in a part of a form that is given up
};

_Static_assert(offsetof(NearSearch, handler) == 0, "the handler is cast to its search");

static Explainer *explainer_of(const Search *search) {
    return ((NearSearch *)search->miss)->explainer;
}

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
                             .in_form = parent->in_form,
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
    if (!info->wrapper && is_temporary(explainer_of(search), value.node))
        return NULL;
    return info->kind == CALL_OP || info->kind == CALL_OPAQUE ? info : NULL;
}

static bool is_constant(const Pattern *pattern) {
    PatternKind kind = pattern_core(pattern)->kind;
    return kind == PATTERN_CONSTANT || kind == PATTERN_COMPUTED;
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
        if (is_constant(child))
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

// Goes on with one argument of the pattern's op, and gives up the others.
static void keep_only(Search *search, const Goal *goal, uint32_t child, Value value,
                      Difference *difference) {
    const Pattern *pattern = goal->pattern;
    for (uint32_t i = 0; i < pattern->count; i++)
        difference->unbinds |= i != child && !is_constant(pattern->children[i]);
    push_match(search, goal, pattern->children[child], value, goal->site);
}

static bool edit_whole_op(Search *search, const Goal *goal, Difference *difference) {
    if (goal->value.kind != VALUE_NODE || is_matched(search, goal->value.node))
        return false;
    const Reading *reading = read_value(&explainer_of(search)->idioms, goal->value);
    if (!reading->op || !goal->pattern->count)
        return false;
    if (difference->kind == DIFFERENCE_OP)
        keep_only(search, goal, 0, value_node(reading->input), difference);
    else
        push_match(search, goal, goal->pattern, value_node(reading->input), goal->site);
    return true;
}

static bool skip_node(Search *search, const Goal *goal, uint32_t input) {
    const Graph *graph = search->analysis->graph;
    if (!free_call(search, goal->value) || input >= graph_input_count(graph, goal->value.node))
        return false;
    push_match(search, goal, goal->pattern, value_node(graph_input(graph, goal->value.node, input)),
               goal->site);
    return true;
}

static bool skip_op(Search *search, const Goal *goal, uint32_t child, Difference *difference) {
    const Pattern *pattern = goal->pattern;
    if (child >= pattern->count || is_constant(pattern->children[child]))
        return false;
    // A variable matches anything, so going on with one shows nothing by itself.
    if (!pattern->children[child]->depth) {
        bool is_likely = difference->form || difference->cause == CAUSE_DROPPED;
        if (child || !is_likely || is_at_root(search, goal))
            return false;
    }
    keep_only(search, goal, child, goal->value, difference);
    return true;
}

// What a `let` names is not lost with one of its uses.
static bool has_many_ops(const Pattern *pattern, void *count) {
    if (pattern->kind == PATTERN_LET || pattern->kind == PATTERN_OPERAND)
        return false;
    if (pattern->kind == PATTERN_CALL && ++*(uint32_t *)count > MOST_LOST_OPS)
        return true;
    return pattern_any_part(pattern, has_many_ops, count);
}

static bool give_up_part(const Search *search, const Goal *goal, Difference *difference) {
    difference->unbinds = true;
    if (difference->form && has_many_ops(goal->pattern, &(uint32_t){0}))
        return false;
    return !is_at_root(search, goal) || difference->accounted;
}

static bool is_at_top_of_form(const Goal *goal) {
    const Goal *next = goal->next;
    return goal->in_form && next && next->kind == GOAL_FORM_DONE &&
           value_identical(next->value, goal->value);
}

static bool make_edit(Search *search, const Goal *goal, Edit edit, Difference *difference) {
    if (edit.kind == DIFFERENCE_EXTRA && is_at_root(search, goal))
        return false;
    // The rule's own call has these edits at the same node.
    if (edit.kind != DIFFERENCE_OP && is_at_top_of_form(goal))
        return false;
    if (edit.is_whole)
        return !difference->form && edit_whole_op(search, goal, difference);
    switch (edit.kind) {
    case DIFFERENCE_OP:
        return take_other_op(search, goal, edit.way, difference);
    case DIFFERENCE_EXTRA:
        return skip_node(search, goal, edit.way);
    case DIFFERENCE_MISSING:
        return skip_op(search, goal, edit.way, difference);
    case DIFFERENCE_REPLACED:
        // An erased node keeps its call and its inputs.
        if (difference->taken)
            push_match(search, goal, goal->pattern, value_node(difference->taken), goal->site);
        return difference->taken != 0;
    default:
        return give_up_part(search, goal, difference);
    }
}

// A shipped form has its casts, copies and reshapes only where tracing needs them.
static bool is_incidental(const Search *search, const Pattern *call) {
    return syntax_describes_torch(call->syntax) &&
           may_be_idle(explainer_of(search)->explanation, call->call->variants[0].op);
}

// Tries the edit that the goal's `mark` numbers. It leaves a choice point with the next mark, which
// will fail to match in the same way, and so come back here to try the next edit.
static bool forgive_op(Search *search, const Goal *goal, Difference *difference) {
    if (goal->kind == GOAL_CALL)
        return false; // the op is right, and every way to read it has been tried
    if (is_incidental(search, goal->pattern))
        return false;
    if (goal->mark + 1 < COUNT_OF(edits)) {
        Goal next = *goal;
        next.mark++;
        push_choice(search, next);
    }
    Edit edit = edits[goal->mark];
    difference->kind = edit.kind;
    difference->is_whole = edit.is_whole;
    find_cause(explainer_of(search), difference);
    return make_edit(search, goal, edit, difference);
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
