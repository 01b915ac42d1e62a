// Matching a value against a pattern, from a root down to its leaves. Each step checks one level
// and pushes goals for the parts beneath it. Where there are several ways to go on, it takes the
// first and leaves a choice for the rest: the branches of a `|`, the two orders of a commutative
// op, the calls that an op `matches`, or the forms in which an op is written out.
#include <assert.h>

#include "matcher/goal.h"

#define NOTHING ((Value){0})

static void note_node(Search *search, const Goal *goal, NodeId node) {
    VEC_PUSH(search->analysis->pool, search->matched, (Matched){node, goal->shared, goal->pattern});
}

static void defer(Search *search, const ExprVec *guards) {
    search->pending = pool_copy(search->work, &(Pending){guards, search->pending}, sizeof(Pending));
}

static bool bind_slot(Search *search, const Goal *goal, uint32_t slot) {
    Value held = search->slots.items[slot];
    if (held.kind == VALUE_UNSET) {
        set_slot(search, slot, goal->value);
        return true;
    }
    return same_argument(&search->evaluator, goal->site, held, goal->value) ||
           miss(search, goal, held);
}

// Decides a leaf at once, which fails early and saves a goal; anything else waits its turn.
static bool want(Search *search, const Goal *parent, const Pattern *pattern, Value value,
                 const Site *site) {
    Goal goal = {.kind = GOAL_MATCH,
                 .shared = parent->shared,
                 .in_form = parent->in_form,
                 .pattern = pattern,
                 .value = value,
                 .site = site};
    if (pattern->kind == PATTERN_VARIABLE)
        return bind_slot(search, &goal, pattern->slot);
    if (pattern->kind == PATTERN_CONSTANT)
        return same_argument(&search->evaluator, site, pattern->constant, value) ||
               miss(search, &goal, pattern->constant);
    if (pattern->kind != PATTERN_ANY)
        push_goal(search, goal);
    return true;
}

static const Pattern *take_branch(Search *search, const Pattern *either, uint32_t branch) {
    if (either->slot != NO_SLOT)
        set_slot(search, either->slot, value_int(branch));
    return either->children[branch];
}

// The branch of an EITHER to match now. If the other may still be taken, it leaves a choice.
static const Pattern *choose_branch(Search *search, const Goal *goal) {
    const Pattern *either = goal->pattern;
    if (either->slot != NO_SLOT && search->slots.items[either->slot].kind != VALUE_UNSET)
        return either->children[search->slots.items[either->slot].integer];
    Goal second = *goal;
    second.kind = GOAL_BRANCH;
    push_choice(search, second);
    return take_branch(search, either, 0);
}

// One way to read a node as a call pattern: one of the node's bound calls, an overload of the
// pattern, and an order of the first two operands. Ways are numbered, so that a choice can resume
// at the next.
typedef struct Way {
    const BoundCall *bound;
    const Variant *variant;
    bool swapped;
} Way;

static uint32_t count_orders(const BoundCall *bound, const Variant *variant) {
    return variant->op == bound->op ? 1U + bound->commutative : 0;
}

// No fewer than there are.
static uint32_t count_ways(const CallInfo *info, const CallPattern *call) {
    if (info->bound_call_count == 1)
        return 1U + info->bound_calls[0].commutative;
    uint32_t count = 0;
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        for (uint32_t j = 0; j < call->count; j++)
            count += count_orders(&info->bound_calls[i], &call->variants[j]);
    return count;
}

// The number of the first possible way from the goal's `index` on, or UINT32_MAX.
static uint32_t find_way(Search *search, const Goal *goal, bool prunes, Way *way) {
    NodeId node = goal->value.node;
    const CallInfo *info = analysis_call_info(search->analysis, node);
    const CallPattern *call = goal->pattern->call;
    uint32_t number = 0;
    for (uint32_t i = 0; i < info->bound_call_count; i++) {
        const BoundCall *bound = &info->bound_calls[i];
        for (uint32_t j = 0; j < call->count; j++) {
            uint32_t orders = count_orders(bound, &call->variants[j]);
            for (uint32_t swapped = 0; swapped < orders; swapped++, number++) {
                *way = (Way){bound, &call->variants[j], swapped};
                if (number < goal->index)
                    continue;
                if (!prunes || labels_allow(search->labels, node, bound, way->variant, swapped))
                    return number;
            }
        }
    }
    return UINT32_MAX;
}

// `rest` is a list, or a dict of names and values. When it is repeated, each argument is compared
// as its own parameter has it, so that dimensions may be written in either way.
static bool bind_rest(Search *search, const Goal *goal, Way way, uint32_t slot, ValueKind kind) {
    const Signature *signature = &way.bound->op->signature;
    Value held = search->slots.items[slot];
    ValueVec rest = {0};
    for (uint32_t i = 0; i < signature->count; i++) {
        bool by_position = goal->pattern->call->star_slot != NO_SLOT && i < signature->positional;
        if (way.variant->operands[i] || by_position != (kind == VALUE_LIST))
            continue;
        Site site = {goal->value.node, way.bound, &signature->parameters[i]};
        Value operand = way.bound->operands[operand_place(i, way.swapped)];
        operand = graph_fill(search->analysis->graph, site.node, operand, search->work);
        if (!by_position)
            VEC_PUSH(search->work, rest, value_text(VALUE_STRING, site.parameter->name));
        if (held.kind == kind && rest.count < held.count &&
            same_argument(&search->evaluator, &site, held.items[rest.count], operand))
            operand = held.items[rest.count];
        VEC_PUSH(search->work, rest, operand);
    }
    Goal whole = {.in_form = goal->in_form,
                  .pattern = goal->pattern,
                  .value = value_items(kind, rest.items, rest.count)};
    return bind_slot(search, &whole, slot);
}

// A later use of a `let` may be another node that picks the same result, or the shared one. Any
// other use of a call adds nothing, and where the call is elided, its node is no part of the match.
static bool notes_later_use(const Goal *goal, const Pattern *let) {
    PatternKind kind = pattern_core(let)->kind;
    return kind == PATTERN_RESULT || (kind == PATTERN_CALL && goal->shared);
}

// Settles the commonest operands without a goal or a site.
static bool holds_plainly(Search *search, const Goal *goal, const Pattern *pattern, Value operand) {
    if (pattern->kind == PATTERN_CONSTANT)
        return value_plainly_identical(pattern->constant, operand) ||
               (operand.kind == VALUE_LIST && value_identical(pattern->constant, operand));
    if (pattern->kind == PATTERN_LET)
        return !notes_later_use(goal, pattern) &&
               value_plainly_identical(search->slots.items[pattern->slot], operand);
    if (pattern->kind != PATTERN_VARIABLE)
        return pattern->kind == PATTERN_ANY;
    if (search->slots.items[pattern->slot].kind != VALUE_UNSET)
        return value_plainly_identical(search->slots.items[pattern->slot], operand);
    set_slot(search, pattern->slot, operand);
    return true;
}

static bool want_operands(Search *search, const Goal *goal, Way way) {
    const Signature *signature = &way.bound->op->signature;
    NodeId node = goal->value.node;
    // Last to first, so that the first is matched first.
    for (uint32_t i = signature->count; i-- > 0;) {
        const Pattern *pattern = way.variant->operands[i];
        if (!pattern)
            continue;
        uint32_t place = operand_place(i, way.swapped);
        Value operand =
            graph_fill(search->analysis->graph, node, way.bound->operands[place], search->work);
        if (holds_plainly(search, goal, pattern, operand))
            continue;
        Site *site = pool_take(search->work, sizeof *site);
        *site = (Site){node, way.bound, &signature->parameters[place]};
        if (pattern->kind == PATTERN_CALL)
            push_goal(search, (Goal){GOAL_MATCH, goal->shared, goal->in_form, .pattern = pattern,
                                     .value = operand, .site = site});
        else if (!want(search, goal, pattern, operand, site))
            return false;
    }
    return true;
}

static bool has_unseen_arguments(const CallPattern *call, const BoundCall *bound) {
    const Signature *signature = &bound->op->signature;
    const Value *rest = signature->variadic ? bound->operands[signature->count].items : NULL;
    return rest && !call->open && (rest[0].count || rest[1].count);
}

static bool bind_op(Search *search, const Goal *goal, Way way) {
    Goal op = {.in_form = goal->in_form,
               .pattern = goal->pattern,
               .value = {.kind = VALUE_OP, .pointer = way.variant->named}};
    return bind_slot(search, &op, goal->pattern->call->op_slot);
}

static inline bool match_arguments(Search *search, const Goal *goal, Way way) {
    const CallPattern *call = goal->pattern->call;
    return (call->op_slot == NO_SLOT || bind_op(search, goal, way)) &&
           (call->star_slot == NO_SLOT ||
            bind_rest(search, goal, way, call->star_slot, VALUE_LIST)) &&
           (call->keywords_slot == NO_SLOT ||
            bind_rest(search, goal, way, call->keywords_slot, VALUE_DICT)) &&
           want_operands(search, goal, way);
}

static bool match_call(Search *search, const Goal *goal) {
    const CallPattern *call = goal->pattern->call;
    if (goal->value.kind != VALUE_NODE)
        return miss(search, goal, NOTHING);
    NodeId node = goal->value.node;
    // A form has no node that a rule made, so a rule that writes an op out cannot go on for ever.
    if (goal->in_form && node >= search->first_new)
        return false;
    const CallInfo *info = analysis_call_info(search->analysis, node);
    if (wrapper_hides_call(info) ||
        (!search->miss && !labels_have(search->labels, node, call->item)))
        return miss(search, goal, NOTHING);
    Way way;
    uint32_t ways = count_ways(info, call);
    // The node's label has already vouched for a call that can be read only one way.
    uint32_t number = find_way(search, goal, ways > 1 && !search->miss, &way);
    if (number == UINT32_MAX || has_unseen_arguments(call, way.bound))
        return miss(search, goal, NOTHING);
    if (number + 1 < ways) {
        Goal rest = *goal;
        rest.kind = GOAL_CALL;
        rest.index = number + 1;
        push_choice(search, rest);
    }
    note_node(search, goal, node);
    return match_arguments(search, goal, way);
}

static bool form_applies(const Search *search, const Goal *goal, const OpForm *form) {
    if (form->kind == FORM_ELIDED_WITHIN && !goal->in_form)
        return false;
    return (form->stages & 1U << search->labels->automaton->stage) != 0;
}

// Leaves a choice for the first of these forms that applies.
static void offer_forms(Search *search, const Goal *goal, const OpForm *form) {
    while (form && !form_applies(search, goal, form))
        form = form->next;
    if (!form || goal->value.kind != VALUE_NODE)
        return;
    Goal next = *goal;
    next.kind = GOAL_FORM;
    next.data = (void *)form;
    push_choice(search, next);
}

static bool match_form(Search *search, const Goal *goal) {
    const OpForm *form = goal->data;
    offer_forms(search, goal, form->next);
    Goal done = *goal;
    done.kind = GOAL_FORM_DONE;
    done.pattern = form->call;
    done.pending = search->pending;
    push_goal(search, done);
    return want(search, &(Goal){.shared = goal->shared, .in_form = true}, form->pattern,
                goal->value, goal->site);
}

static bool finish_form(Search *search, const Goal *goal) {
    const OpForm *form = goal->data;
    const BoundCall *bound = form_call(search, form, goal->pending);
    if (!bound)
        return false;
    if (form->late_guards.count)
        defer(search, &form->late_guards);
    // An elided call has no node, so its argument takes its place as the form.
    Goal call = *goal;
    call.in_form |= form->kind != FORM_WRITTEN_OUT;
    return match_arguments(search, &call, (Way){bound, form->variant, false});
}

// The op whose result the value is, or 0.
static NodeId producer_of(const Search *search, Value value) {
    return value.kind == VALUE_NODE && analysis_is_result(search->analysis, value.node)
               ? graph_input(search->analysis->graph, value.node, 0)
               : 0;
}

static bool match_result(Search *search, const Goal *goal) {
    Analysis *analysis = search->analysis;
    const Pattern *pattern = goal->pattern;
    NodeId producer = producer_of(search, goal->value);
    // Only a fixed index finds a result that the graph never reads.
    if (!producer || (pattern->index && pattern->index->kind != PATTERN_CONSTANT &&
                      !graph_has(analysis->graph, goal->value.node, NODE_LIVE)))
        return miss(search, goal, NOTHING);
    int64_t index = analysis_result_index(analysis, goal->value.node);
    bool from_end = pattern->index && pattern->index->kind == PATTERN_CONSTANT &&
                    pattern->index->constant.kind == VALUE_INT &&
                    pattern->index->constant.integer < 0;
    int64_t count = pattern->arity || from_end ? analysis_result_count(analysis, producer) : -1;
    if ((pattern->arity && count != pattern->arity) ||
        (pattern->written &&
         analysis_written_result(analysis, producer, pattern->written) != index))
        return miss(search, goal, NOTHING);
    note_node(search, goal, goal->value.node);
    return want(search, goal, pattern->inner, value_node(producer), NULL) &&
           (!pattern->index ||
            want(search, goal, pattern->index,
                 value_int(from_end && count > 0 ? index - count : index), NULL));
}

static bool match_all_results(Search *search, const Goal *goal) {
    Analysis *analysis = search->analysis;
    Value list = goal->value;
    if (list.kind == VALUE_NODE)
        return want(search, goal, goal->pattern->inner, list, goal->site);
    NodeId producer =
        value_is_sequence(list) && list.count ? producer_of(search, list.items[0]) : 0;
    if (!producer || analysis_result_count(analysis, producer) != list.count)
        return miss(search, goal, NOTHING);
    for (uint32_t i = 0; i < list.count; i++) {
        if (producer_of(search, list.items[i]) != producer ||
            analysis_result_index(analysis, list.items[i].node) != i)
            return miss(search, goal, NOTHING);
        note_node(search, goal, list.items[i].node);
    }
    return want(search, goal, goal->pattern->inner, value_node(producer), NULL);
}

static bool match_list(Search *search, const Goal *goal) {
    const Pattern *pattern = goal->pattern;
    Value list = as_sequence(&search->evaluator, NULL, goal->value);
    ListFit fit = list_fit(pattern, list.count);
    if (list.kind == VALUE_UNKNOWN || !fit.fits)
        return miss(search, goal, NOTHING);
    for (uint32_t i = pattern->count; i-- > 0;) {
        const Pattern *child = pattern->children[i];
        Value item;
        if (i == fit.splice) {
            child = child->inner;
            item = value_items(VALUE_LIST, fit.spliced ? list.items + i : NULL, fit.spliced);
        } else {
            item = list.items[list_fit_item(fit, i)];
        }
        if (!want(search, goal, child, item, goal->site))
            return false;
    }
    return true;
}

void match_collections(Search *search, const EachPattern *each, const Value *columns,
                       uint32_t length) {
    clear_locals(search, each);
    for (size_t i = 0; i < each->count; i++)
        push_goal(search, (Goal){.kind = GOAL_MATCH,
                                 .pattern = each->collections[i],
                                 .value = value_items(VALUE_LIST, columns + i * length, length)});
}

// An item's cells in `data` are written again if the search comes back to it.
static bool match_item(Search *search, const Goal *goal) {
    const EachPattern *each = goal->pattern->each;
    assert(goal->index <= goal->value.count);
    if (goal->index == goal->value.count) {
        match_collections(search, each, goal->data, goal->value.count);
        return true;
    }
    clear_locals(search, each);
    Goal done = *goal;
    done.kind = GOAL_ITEM_DONE;
    done.pending = search->pending;
    push_goal(search, done);
    return want(search, goal, goal->pattern->inner, goal->value.items[goal->index], goal->site);
}

static bool finish_item(Search *search, const Goal *goal) {
    if (!settle_guards(search, goal->pending))
        return false;
    const EachPattern *each = goal->pattern->each;
    Value *columns = goal->data;
    for (size_t i = 0; i < each->count; i++) {
        Value value = search->slots.items[each->targets[i]];
        columns[i * goal->value.count + goal->index] =
            value.kind == VALUE_UNSET ? NONE_VALUE : value;
    }
    Goal next = *goal;
    next.index++;
    return match_item(search, &next);
}

static bool match_each(Search *search, const Goal *goal) {
    Goal first = *goal;
    first.value = as_sequence(&search->evaluator, NULL, goal->value);
    if (first.value.kind == VALUE_UNKNOWN)
        return miss(search, goal, NOTHING);
    first.data =
        POOL_ARRAY(search->work, Value, (size_t)first.value.count * goal->pattern->each->count);
    return match_item(search, &first);
}

// A `let` whose pattern has been matched at an earlier use.
static bool match_again(Search *search, const Goal *goal) {
    if (!bind_slot(search, goal, goal->pattern->slot))
        return false;
    if (notes_later_use(goal, goal->pattern) && goal->value.kind == VALUE_NODE)
        note_node(search, goal, goal->value.node);
    return true;
}

// For a pattern that does not just pass its value on to another.
static bool match_core(Search *search, const Goal *goal) {
    const Pattern *pattern = goal->pattern;
    if (pattern->forms && !goal->mark &&
        !search->skips_forms) // an explanation comes back with a mark
        offer_forms(search, goal, pattern->forms);
    switch (pattern->kind) {
    case PATTERN_OPERAND:
        return bind_slot(search, goal, pattern->slot);
    case PATTERN_COMPUTED:
        goal = pool_copy(search->work, goal, sizeof *goal); // form_call reads it later
        set_slot(search, pattern->slot, (Value){.kind = VALUE_UNKNOWN, .pointer = goal});
        return true;
    case PATTERN_CALL:
        return match_call(search, goal);
    case PATTERN_LIST:
        return match_list(search, goal);
    case PATTERN_RESULT:
        return match_result(search, goal);
    case PATTERN_ALL_RESULTS:
        return match_all_results(search, goal);
    case PATTERN_EACH:
        return match_each(search, goal);
    default:
        return want(search, goal, pattern, goal->value, goal->site);
    }
}

// Modifiers and alternatives pass the same value on, so it goes down through them in one step.
static bool match_from(Search *search, const Goal *start, const Pattern *pattern) {
    Goal goal = *start;
    goal.kind = GOAL_MATCH;
    for (;; search->steps++) {
        goal.pattern = pattern;
        const Pattern *next = pattern->inner;
        switch (pattern->kind) {
        case PATTERN_EITHER:
            next = choose_branch(search, &goal);
            break;
        case PATTERN_KINDED:
            if (value_has_kind(&search->evaluator, goal.value, pattern->kinds) != TRUTH_YES)
                return miss(search, &goal, NOTHING);
            break;
        case PATTERN_NAMED:
            if (!bind_slot(search, &goal, pattern->slot))
                return false;
            break;
        case PATTERN_LET:
            if (search->slots.items[pattern->slot].kind != VALUE_UNSET)
                return match_again(search, &goal);
            set_slot(search, pattern->slot, goal.value);
            break;
        case PATTERN_SHARED:
            goal.shared = true;
            break;
        case PATTERN_GUARDED:
            defer(search, pattern->guards);
            break;
        default:
            return match_core(search, &goal);
        }
        pattern = next;
    }
}

bool step_descend(Search *search, const Goal *goal) {
    switch (goal->kind) {
    case GOAL_MATCH:
        if (goal->pattern->kind == PATTERN_CALL) // the commonest, whose goal needs no copy
            return match_core(search, goal);
        return match_from(search, goal, goal->pattern);
    case GOAL_BRANCH:
        return match_from(search, goal, take_branch(search, goal->pattern, 1));
    case GOAL_CALL:
        return match_call(search, goal);
    case GOAL_FORM:
        return match_form(search, goal);
    case GOAL_FORM_DONE:
        return finish_form(search, goal);
    default:
        assert(goal->kind == GOAL_ITEM_DONE);
        return finish_item(search, goal);
    }
}
