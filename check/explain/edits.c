#include "check/explain/edits.h"

#include "check/explain/explainer.h"
#include "ops/shipped.h"

// What to try at a wrong op.
typedef struct Edit {
    DifferenceKind kind;
    uint32_t way;  // the input to go on with; for another op, 1 swaps its inputs
    bool is_whole; // it is about the written-out op that the node ends
} Edit;

static const Edit edits[] = {
    {DIFFERENCE_OP, 0, false},    {DIFFERENCE_OP, 1, false},       {DIFFERENCE_OP, 0, true},
    {DIFFERENCE_EXTRA, 0, false}, {DIFFERENCE_EXTRA, 1, false},    {DIFFERENCE_EXTRA, 2, false},
    {DIFFERENCE_EXTRA, 0, true},  {DIFFERENCE_MISSING, 0, false},  {DIFFERENCE_MISSING, 1, false},
    {DIFFERENCE_PART, 0, false},  {DIFFERENCE_REPLACED, 0, false},
};

enum { MOST_LOST_OPS = 2 }; // in a part of a form that is given up

static Explainer *explainer_of(const Search *search) {
    return ((NearSearch *)search->miss)->explainer;
}

void push_match(Search *search, const Goal *parent, const Pattern *pattern, Value value,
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

bool is_at_root(const Search *search, const Goal *goal) {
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
bool forgive_op(Search *search, const Goal *goal, Difference *difference) {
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
