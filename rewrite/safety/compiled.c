// The invariants of versions and sharing, as they must hold once the graph is compiled.
//
// Inductor drops a copy that changes nothing, and runs an op that works on a copy in place if no
// later node reads the original. It looks neither at that op's other operands nor at writes to what
// was copied. So these checks take such a copy for a view, and refuse where the rewrite would bring
// about one of those faults. Where the graph has it already, they do not.
#include "rewrite/safety/events.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/origins.h"

typedef enum When { BEFORE, AFTER } When;

// Where a value lies once the compiler has dropped every idle copy on the way to it.
typedef struct Location {
    NodeId base; // or 0 if it is too far to tell
    NodeId part; // the result of a split that it lies in, or 0
    NodeId wait; // the nearest `wait_tensor` on the way, or 0
    bool is_copied;
    bool is_far; // the way is long, and a memo gave the rest of it
} Location;

// Such a call gives back its operand, and Inductor takes the result for a tensor of its own.
static bool is_wait(Plan *plan, NodeId node) {
    const Facts *facts = &analysis_call_info(plan->analysis, node)->facts;
    return (facts->tags & TAG_COLLECTIVE) && facts->aliases.count && !facts->writes.count;
}

// What an input of a node is at that time.
static NodeId operand_at(const Plan *plan, When when, NodeId user, uint32_t index) {
    NodeId input = graph_input(plan->graph, user, index);
    if (when == BEFORE || !graph_has(plan->graph, input, MARK_REPLACED))
        return input;
    if (!graph_has(plan->graph, user, NODE_LIVE) || !plan_rewires(plan, user))
        return input;
    const Pair *pair = plan_pair_of(plan, input);
    return pair ? pair->new : input;
}

// Whether the plan changes nothing above the node.
static bool precedes_match(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, NODE_LIVE) && graph_before(plan->graph, node, plan->first);
}

static bool is_copy(Plan *plan, NodeId alias) {
    return alias_derive(plan->analysis, alias, ALIAS_STORAGE, BY_TYPES).truth == TRUTH_NO;
}

// What one alias adds to a way up.
static Location step_from(Plan *plan, NodeId alias, NodeId source) {
    return (Location){.base = source,
                      .part = analysis_is_result(plan->analysis, alias) ? alias : 0,
                      .wait = is_wait(plan, alias) ? alias : 0,
                      .is_copied = is_copy(plan, alias)};
}

// One way up, and then another from where it ends.
static Location joined(Location lower, Location upper) {
    return (Location){.base = upper.base,
                      .part = upper.part ? upper.part : lower.part,
                      .wait = lower.wait ? lower.wait : upper.wait,
                      .is_copied = lower.is_copied || upper.is_copied};
}

static void descend_location(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *answer) {
    (void)kind;
    Location *at = answer;
    *at = source ? joined(step_from(plan, node, source), *at) : (Location){.base = node};
}

// Goes on from a place above the match.
static Location far_location(Plan *plan, Location lower, AliasKind kind) {
    Climb climb = {
        {TOPIC_LOCATION, kind, BY_TYPES}, climb_to_source, descend_location, sizeof(Location)};
    Location at = joined(lower, *(const Location *)memo_climb(plan, lower.base, &climb));
    at.is_far = true;
    return at;
}

// `kind` is ALIAS_COMPILED or ALIAS_RETURNED.
static Location compiled_location(Plan *plan, When when, NodeId value, AliasKind kind) {
    Analysis *analysis = plan->analysis;
    Location at = {.base = value};
    for (int step = 0; step < MOST_ALIASES; step++) {
        Inputs sources = alias_derive(analysis, at.base, kind, BY_TYPES).sources;
        if (sources.count != 1)
            return at;
        // A copy that the rewrite erases might have been kept.
        if (plan_erases(plan, at.base) && is_copy(plan, at.base))
            return at;
        if (step >= LONG_SEARCH && precedes_match(plan, at.base))
            return far_location(plan, at, kind);
        NodeId source = operand_at(plan, when, at.base, sources.items[0]);
        at = joined(at, step_from(plan, at.base, source));
    }
    return (Location){.is_copied = true};
}

// Whether the root's users may come to lie, once compiled, in storage that something else has.
static bool may_move_once_compiled(Plan *plan, const Pair *pair) {
    Origin origin = pair->origins[ALIAS_STORAGE].new;
    if (!origin.fresh)
        return !keeps_origin(plan, pair, ALIAS_STORAGE);
    // Another root may have the same new storage.
    if (plan->pairs.count > 1)
        return true;
    return alias_derive(plan->analysis, origin.node, ALIAS_COMPILED, BY_TYPES).truth != TRUTH_NO;
}

// A question for each use that survives the rewrite, of a value or of an alias further down.
typedef struct UseCheck {
    Verdict (*check)(Plan *plan, NodeId user, uint32_t index);
    bool enters_reuse; // it also follows what may be computed in the value's storage
    Verdict if_lost;   // for more aliases than can be followed
} UseCheck;

static Verdict check_uses_below(Plan *plan, NodeId value, UseCheck uses) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_COMPILED};
    alias_walk_add(&walk, value);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        FOR_EACH_USE (plan->graph, alias, use) {
            NodeId user = graph_user(plan->graph, use);
            uint32_t index = graph_use_index(plan->graph, use);
            if (plan_erases(plan, user))
                continue;
            Verdict verdict = uses.check(plan, user, index);
            if (verdict.why)
                return verdict;
            if (uses.enters_reuse &&
                inputs_have(analysis_facts(plan->analysis, user)->reusable, index))
                alias_walk_add(&walk, user);
            alias_walk_follow(&walk, use);
        }
    return walk.ran_out ? uses.if_lost : ACCEPTED;
}

// Versions: what the compiled ops read.

static Location locate(Plan *plan, When when, NodeId user, uint32_t index) {
    return compiled_location(plan, when, operand_at(plan, when, user, index), ALIAS_COMPILED);
}

static bool may_overlap(Plan *plan, When when, NodeId call, uint32_t first, uint32_t second) {
    Location a = locate(plan, when, call, first);
    Location b = locate(plan, when, call, second);
    if (!a.base || !b.base)
        return when == AFTER;
    if (!analysis_same_node(plan->analysis, a.base, b.base))
        return false;
    if (a.part && b.part && plan_op_of(plan, a.part) == plan_op_of(plan, b.part) &&
        !analysis_same_node(plan->analysis, a.part, b.part))
        return false;
    // An op runs in place on an input only if the graph updates that input anyway.
    return !form_is_source(graph_call(plan->graph, a.base)->form) || is_written_input(plan, a.base);
}

// Whether the call may write one of the two operands while it reads the other.
static bool may_clash(const CallInfo *info, uint32_t first, uint32_t second) {
    if (info->input_classes[first] == CLASS_SCALAR || info->input_classes[second] == CLASS_SCALAR)
        return false;
    Inputs written = info->facts.writes.count ? info->facts.writes : info->facts.copies;
    if (!written.count || wrapper_hides_call(info))
        return first != second;
    return inputs_have(written, first) != inputs_have(written, second);
}

static bool comes_to_clash(Plan *plan, NodeId call, uint32_t operand) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        if (may_clash(info, operand, i) && may_overlap(plan, AFTER, call, operand, i) &&
            !may_overlap(plan, BEFORE, call, operand, i))
            return true;
    return false;
}

// Whether the operand may be read once the graph's inputs have been updated.
static bool reads_late(Plan *plan, NodeId reader, uint32_t operand) {
    const Facts *facts = &analysis_call_info(plan->analysis, reader)->facts;
    bool updates = (facts->tags & TAG_UPDATES_INPUT) && !inputs_have(facts->writes, operand);
    return updates || memory_backward(plan->memory, reader);
}

// Whether such a reader comes to read a copy of an input that is updated.
static bool comes_to_read_late(Plan *plan, NodeId reader, uint32_t operand) {
    if (!plan->analysis->seen_writes || !reads_late(plan, reader, operand))
        return false;
    Location after = locate(plan, AFTER, reader, operand);
    if (!after.base)
        return true;
    if (!after.is_copied || after.base == locate(plan, BEFORE, reader, operand).base)
        return false;
    return is_written_input(plan, after.base);
}

static Verdict check_compiled_use(Plan *plan, NodeId user, uint32_t index) {
    // n = -(-h)  →  n = h
    // auto_functionalized(op, src=h, dst=n)
    if (comes_to_clash(plan, user, index))
        return violation("once compiled, one storage may be read and written by", user);
    // t = (x * 1).clone()  →  t = x.clone()
    // x.add_(1); y.copy_(t)
    if (comes_to_read_late(plan, user, index))
        return violation("once compiled, an input may be overwritten before it is read by", user);
    return ACCEPTED;
}

// Whether the root's readers find it where it was, as in a chain of writes to one buffer.
static bool keeps_location(Plan *plan, const Pair *pair) {
    Location before = compiled_location(plan, BEFORE, pair->old, ALIAS_COMPILED);
    Location after = compiled_location(plan, AFTER, pair->new, ALIAS_COMPILED);
    return before.base && before.base == after.base && before.part == after.part;
}

static Verdict check_compiled_readers(Plan *plan, NodeId root) {
    Verdict lost = violation("there are too many views to follow from", root);
    return check_uses_below(plan, root, (UseCheck){.check = check_compiled_use, .if_lost = lost});
}

static bool is_whole(Plan *plan, NodeId call, uint32_t operand) {
    NodeId base = locate(plan, AFTER, call, operand).base;
    const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, call, operand));
    return !base || same_shape(type, analysis_type(plan->analysis, base));
}

// A rule may give a new call two different parts of one buffer: its author has seen them both.
static bool new_call_clashes(Plan *plan, NodeId call) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        for (uint32_t j = 0; j < info->input_count; j++) {
            if (!may_clash(info, i, j) || !may_overlap(plan, AFTER, call, i, j))
                continue;
            if (graph_input(plan->graph, call, i) == graph_input(plan->graph, call, j) ||
                is_whole(plan, call, i))
                return true;
        }
    return false;
}

// After pre-grad the compiler takes every value for constant: it merges equal ones when it divides
// a joint graph, and drops idle copies, even if they are then written.
static bool writes_constant(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (plan->analysis->stage == STAGE_PRE_GRAD || info->is_unwrapped)
        return false;
    Inputs writes = info->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++)
        if (plan->memory->backward.count || locate(plan, AFTER, node, writes.items[i]).is_copied)
            return true;
    return false;
}

static Verdict overwritten_through(NodeId wait) {
    return violation("once compiled, the value may be overwritten through the result of", wait);
}

static Verdict check_not_wait(Plan *plan, NodeId user, uint32_t index) {
    (void)index;
    return is_wait(plan, user) ? overwritten_through(user) : ACCEPTED;
}

static Verdict check_not_awaited(Plan *plan, NodeId value) {
    UseCheck uses = {.check = check_not_wait, .if_lost = overwritten_through(value)};
    return check_uses_below(plan, value, uses);
}

// An op may run in place on the result of a wait, whoever still reads its operand. So the rewrite
// may not let others read that operand.
static Verdict check_waits(Plan *plan, const Pair *pair) {
    if (!may_move_once_compiled(plan, pair))
        return ACCEPTED;
    Location after = compiled_location(plan, AFTER, pair->new, ALIAS_COMPILED);
    NodeId known_base = after.wait ? after.wait : after.base;
    if (!known_base)
        return overwritten_through(pair->old);
    if (graph_has(plan->graph, known_base, MARK_NEW))
        return ACCEPTED;
    Verdict verdict = check_not_awaited(plan, pair->old);
    return verdict.why ? verdict : check_not_awaited(plan, known_base);
}

Verdict check_compiled_reads(Plan *plan) {
    // y = x * 2  →  y = x.clone().mul_(2)
    // x.sum()
    for (uint32_t i = 0; i < plan->made.count && plan->has_side_effects; i++)
        if (writes_constant(plan, plan->made.items[i]))
            return violation("once compiled, another value may be overwritten by",
                             plan->made.items[i]);
    // n = -(-h)  →  n = h
    // all_reduce(wait_tensor(h)); n.sum()
    for (uint32_t i = 0; i < plan->pairs.count && (plan->analysis->seen_tags & TAG_COLLECTIVE);
         i++) {
        Verdict verdict = check_waits(plan, &plan->pairs.items[i]);
        if (verdict.why)
            return verdict;
    }
    if (!(plan->analysis->seen_tags & (TAG_REINPLACED | TAG_UPDATES_INPUT)))
        return ACCEPTED;
    // g(h)  →  op(src=h, dst=h.clone())
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (new_call_clashes(plan, plan->made.items[i]))
            return violation("once compiled, one storage may be read and written by",
                             plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (!may_move_once_compiled(plan, pair) || keeps_location(plan, pair))
            continue;
        Verdict verdict = check_compiled_readers(plan, pair->old);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}

// Sharing: what the caller gets.

static bool leads_to_output(Plan *plan, NodeId root, AliasKind kind) {
    return timeline_below(plan, root, kind).last[EVENT_ESCAPE] == graph_last(plan->graph);
}

// Whether the root's way to an output now begins at another base, which it then gives.
static bool is_returned_anew(Plan *plan, const Pair *pair, AliasKind kind, Location *after) {
    if (!may_move_once_compiled(plan, pair) || !leads_to_output(plan, pair->old, kind))
        return false;
    *after = compiled_location(plan, AFTER, pair->new, kind);
    return !after->base || after->base != compiled_location(plan, BEFORE, pair->old, kind).base;
}

// Whether the caller has or gets the base of the new value, other than through the root.
static bool is_base_held(Plan *plan, const Pair *pair, Location after, AliasKind kind) {
    if (graph_has(plan->graph, after.base, MARK_NEW))
        return false;
    if (after.is_far && is_sole_way(plan, pair, kind))
        return false;
    return is_held_apart_from(plan, pair, after.base, kind);
}

// Inductor keeps a `clone` of what the caller has or gets. That must be sure, so it is not enough
// that the base may be an alias of an input, as the result of a higher-order op may.
static bool keeps_copies(Plan *plan, const Pair *pair, Location after) {
    if (!after.is_copied && leads_to_output(plan, pair->old, ALIAS_STORAGE))
        return true;
    if (graph_has(plan->graph, after.base, MARK_NEW))
        return false;
    if (form_is_source(graph_call(plan->graph, after.base)->form))
        return true;
    if (alias_derive(plan->analysis, after.base, ALIAS_STORAGE, BY_TYPES).sources.count)
        return false;
    Timeline others = timeline_apart_from(plan, pair, after.base, ALIAS_STORAGE);
    return others.last[EVENT_ESCAPE] == graph_last(plan->graph);
}

// Whether dropping the copies of that kind would give the caller one storage twice.
static bool comes_to_return_twice(Plan *plan, AliasKind kind) {
    Table bases = {0}; // by new base: the first root that leads from it to an output
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        Location after;
        if (!is_returned_anew(plan, pair, kind, &after))
            continue;
        if (!after.base)
            return true;
        if (kind == ALIAS_COMPILED && keeps_copies(plan, pair, after))
            continue;
        uint64_t key = value_key(plan, after.part ? after.part : after.base);
        const Pair *first = table_get(&bases, key);
        if (first && !analysis_same_node(plan->analysis, first->old, pair->old))
            return true;
        if (!first)
            table_add(plan->analysis->scratch, &bases, key, pair);
        if (is_base_held(plan, pair, after, kind))
            return true;
    }
    return false;
}

// Whether the root's storage would reach the caller twice if all its idle copies were dropped.
static bool has_copies_to_drop(Plan *plan, const Pair *pair) {
    uint32_t views = timeline_below(plan, pair->old, ALIAS_STORAGE).escapes;
    if (timeline_below(plan, pair->old, ALIAS_COMPILED).escapes >= views + 2)
        return true;
    if (timeline_below(plan, pair->old, ALIAS_RETURNED).escapes <= views)
        return false;
    Origin origin = pair->origins[ALIAS_STORAGE].new;
    return views || (!origin.fresh && is_held_apart_from(plan, pair, origin.node, ALIAS_RETURNED));
}

// A copy is idle only if it has the strides of what it copies. So one that stayed may now go.
static bool comes_to_drop_copies(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Type *old = analysis_type(plan->analysis, pair->old);
        const Type *new = analysis_type(plan->analysis, pair->new);
        if (old->plain == new->plain || old->kind != TYPE_TENSOR || new->kind != TYPE_TENSOR)
            continue;
        if (type_same_strides(old, new) == TRUTH_NO && has_copies_to_drop(plan, pair))
            return true;
    }
    return false;
}

// Whether the user would give the caller its other operand if this one were uniform, and the caller
// has that anyway.
static bool may_return_other_operand(Plan *plan, const Pair *pair, NodeId user, uint32_t index) {
    if (analysis_facts(plan->analysis, user)->elided.count != 2)
        return false;
    return leads_to_output(plan, user, ALIAS_RETURNED) &&
           is_held_apart_from(plan, pair, graph_input(plan->graph, user, 1 - index),
                              ALIAS_RETURNED);
}

// Whether the user is uniform once the walk's values are.
static bool comes_to_be_uniform(Plan *plan, const AliasWalk *walk, NodeId user) {
    if (!call_is_computed(analysis_call_info(plan->analysis, user)))
        return false;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, user); i++) {
        NodeId input = graph_input(plan->graph, user, i);
        if (!alias_walk_has(walk, input) && !analysis_may_be_uniform(plan->analysis, input))
            return false;
    }
    return true;
}

// Whether the root comes to be uniform, and a sum or a product with it may then be dropped.
static bool comes_to_drop_user(Plan *plan, const Pair *pair) {
    if (!analysis_may_be_uniform(plan->analysis, pair->new) ||
        analysis_may_be_uniform(plan->analysis, pair->old))
        return false;
    AliasWalk walk = {.analysis = plan->analysis};
    alias_walk_add(&walk, pair->old);
    for (NodeId value = alias_walk_next(&walk); value; value = alias_walk_next(&walk))
        FOR_EACH_USE (plan->graph, value, use) {
            NodeId user = graph_user(plan->graph, use);
            if (plan_erases(plan, user))
                continue;
            if (comes_to_be_uniform(plan, &walk, user))
                alias_walk_add(&walk, user);
            else if (may_return_other_operand(plan, pair, user, graph_use_index(plan->graph, use)))
                return true;
        }
    return walk.ran_out;
}

// The operands of its op in whose storage the value may be computed. Each result of a wrapped call
// has its own.
static Inputs reusable_for(Plan *plan, NodeId value) {
    NodeId op = plan_op_of(plan, value);
    const CallInfo *info = analysis_call_info(plan->analysis, op);
    Inputs all = analysis_facts(plan->analysis, op)->reusable;
    if (op == value || !info->written_results)
        return all;
    const BoundCall *call = &info->bound_calls[0];
    int64_t result = analysis_result_index(plan->analysis, value);
    for (uint32_t i = 0; i < call->op->signature.count; i++) {
        if (info->written_results[i] != result)
            continue;
        const Value *operand = &call->operands[i];
        return operand->kind == VALUE_HOLE ? (Inputs){&operand->count, 1} : all;
    }
    return (Inputs){0};
}

// The one value in whose storage this one may lie or be computed; 0 if there is none, or several.
static NodeId climb_to_reused(Plan *plan, NodeId value, AliasKind kind) {
    NodeId source = climb_to_source(plan, value, kind);
    if (source)
        return source;
    Inputs reusable = reusable_for(plan, value);
    if (reusable.count != 1)
        return 0;
    return graph_input(plan->graph, plan_op_of(plan, value), reusable.items[0]);
}

// An input that the graph updates anyway, and in which the value may therefore be computed; or 0.
// If that is too far to tell, the value itself after the rewrite, and 0 before it.
static NodeId reused_input(Plan *plan, When when, NodeId value) {
    NodeId worst = when == AFTER ? value : 0;
    AliasWalk bases = {.analysis = plan->analysis};
    NodeId own = compiled_location(plan, when, value, ALIAS_COMPILED).base;
    if (!own)
        return worst;
    alias_walk_add(&bases, own);
    for (NodeId base = alias_walk_next(&bases); base; base = alias_walk_next(&bases)) {
        if (base != own && is_written_input(plan, base))
            return base;
        NodeId op = plan_op_of(plan, base);
        Inputs reusable = reusable_for(plan, base);
        for (uint32_t i = 0; i < reusable.count; i++) {
            NodeId operand = operand_at(plan, when, op, reusable.items[i]);
            NodeId next = compiled_location(plan, when, operand, ALIAS_COMPILED).base;
            if (!next)
                return worst;
            if (bases.visited >= LONG_SEARCH && precedes_match(plan, next))
                next = memo_top(plan, next, (Question){TOPIC_REUSE, ALIAS_COMPILED, BY_TYPES},
                                climb_to_reused);
            alias_walk_add(&bases, next);
        }
    }
    return bases.ran_out ? worst : 0;
}

// Whether what is computed in the root's storage may come to lie in an input that the graph
// updates. It does not in a chain of updates to a cache, where it lay there before.
static bool may_come_to_reuse(Plan *plan, const Pair *pair) {
    if (reused_input(plan, BEFORE, pair->old))
        return false;
    if (reused_input(plan, AFTER, pair->new))
        return true;
    NodeId base = compiled_location(plan, AFTER, pair->new, ALIAS_COMPILED).base;
    return base != compiled_location(plan, BEFORE, pair->old, ALIAS_COMPILED).base &&
           is_written_input(plan, base);
}

// Whether a reader that outlasts the inputs' updates comes to read what is computed in one of them.
static bool comes_to_read_reused(Plan *plan, NodeId reader, uint32_t operand) {
    if (reader != graph_last(plan->graph) && !reads_late(plan, reader, operand))
        return false;
    NodeId input = reused_input(plan, AFTER, operand_at(plan, AFTER, reader, operand));
    if (!input || reused_input(plan, BEFORE, operand_at(plan, BEFORE, reader, operand)))
        return false;
    // To compute an input's new value within it is what the compiler means to do.
    Inputs writes = analysis_call_info(plan->analysis, reader)->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++)
        if (graph_input(plan->graph, reader, writes.items[i]) == input)
            return false;
    return true;
}

static Verdict shared_with_caller(Plan *plan) {
    return violation("once compiled, the value may share storage with an input or a result of",
                     graph_last(plan->graph));
}

static Verdict check_reused_read(Plan *plan, NodeId reader, uint32_t operand) {
    return comes_to_read_reused(plan, reader, operand) ? shared_with_caller(plan) : ACCEPTED;
}

Verdict check_compiled_outputs(Plan *plan) {
    NodeId output = graph_last(plan->graph);
    Tags seen = plan->analysis->seen_tags;
    // n = -(-h)  →  n = h
    // return h.clone(), n.clone()
    if ((seen & (TAG_ELIDABLE | TAG_UPDATES_INPUT)) && graph_input_count(plan->graph, output) > 1 &&
        comes_to_return_twice(plan, ALIAS_COMPILED))
        return shared_with_caller(plan);
    // m = x * 1; n = -(-m)  →  n = m
    // return n
    if ((seen & TAG_VANISHES) && comes_to_return_twice(plan, ALIAS_RETURNED))
        return shared_with_caller(plan);
    // d = x - x  →  d = zeros_like(x)
    // return y + d
    for (uint32_t i = 0; i < plan->pairs.count && (seen & TAG_VANISHES); i++)
        if (comes_to_drop_user(plan, &plan->pairs.items[i]))
            return shared_with_caller(plan);
    // v = (x @ w)[:, 0]  →  v = x @ w[:, 0]
    // return v, v * 1
    if ((seen & TAG_ELIDABLE) && comes_to_drop_copies(plan))
        return shared_with_caller(plan);
    if (!plan->memory->tracks_storage || !(seen & (TAG_REINPLACED | TAG_COPIES_STORAGE)))
        return ACCEPTED;
    // n = -(-x)  →  n = x
    // x.copy_(h); return n.index_put([i], v)
    UseCheck uses = {
        .check = check_reused_read, .enters_reuse = true, .if_lost = shared_with_caller(plan)};
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count && !verdict.why; i++)
        if (may_come_to_reuse(plan, &plan->pairs.items[i]))
            verdict = check_uses_below(plan, plan->pairs.items[i].old, uses);
    return verdict;
}
