// What a replacement with other strides, or an allowed other shape or dtype, does to its users.
//
// Users are typed again in graph order, each as a detached copy that reads the new values, until
// their types stop changing. The rewrite is refused if the difference reaches a node or a caller
// that could tell, unless the rule allows it. In the examples, `f` is a root that comes to be
// transposed in memory.
//
// An idle stride may decide the layout of an op's result, so a difference in one is followed too,
// and counts from where it becomes a real one.
//
// A call with thousands of operands is not typed again for a change to each, where its tags say
// what follows: a `cat` keeps its type, and a `_foreach_add` is typed for the one item.
#include "rewrite/plan/heap.h"
#include "rewrite/plan/wide.h"
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/itemwise.h"
#include "rewrite/safety/layouts.h"

enum { MOST_RETYPES = 10000 }; // beyond the roots' own users

typedef struct Places {
    IdVec each;
    Table found;
    bool is_whole; // an operand that differs is not one item
} Places;

typedef struct Retyper {
    Plan *plan;
    Heap waiting;
    Table stand_ins; // by node: the node that has its new type
    Table queued;
    Table reached;    // the queued users that read a real difference
    Table places;     // by itemwise call: the Places of its items that read a difference
    Table item_types; // by node that picks the result for such an item: its new type
    bool guessing;    // the graph's strides are not stated, so only a sure difference counts
} Retyper;

typedef enum Difference { DIFFERENCE_IDLE, DIFFERENCE_REAL } Difference;

static void add_user(Retyper *retyper, NodeId user, Difference difference) {
    Pool *scratch = retyper->plan->analysis->scratch;
    if (difference == DIFFERENCE_REAL && !table_get(&retyper->reached, user))
        table_add(scratch, &retyper->reached, user, retyper);
    if (!table_get(&retyper->queued, user)) {
        table_add(scratch, &retyper->queued, user, retyper);
        heap_push(scratch, &retyper->waiting, retyper->plan->graph, user);
    }
}

static void note_if_item(Retyper *retyper, UseId use) {
    Analysis *analysis = retyper->plan->analysis;
    NodeId user = graph_user(analysis->graph, use);
    const CallInfo *info = analysis_call_info(analysis, user);
    if (!(info->facts.certain_tags & TAG_ITEMWISE) || !has_many_inputs(analysis->graph, user))
        return;
    Places *places = table_get(&retyper->places, user);
    if (!places) {
        places = POOL_NEW(analysis->scratch, Places);
        table_add(analysis->scratch, &retyper->places, user, places);
    }
    int64_t place = itemwise_place(analysis, user, graph_use_index(analysis->graph, use));
    places->is_whole |= place < 0;
    if (place < 0 || table_get(&places->found, (uint64_t)place))
        return;
    table_add(analysis->scratch, &places->found, (uint64_t)place, places);
    VEC_PUSH(analysis->scratch, places->each, (uint32_t)place);
}

static void add_users(Retyper *retyper, NodeId node, NodeId stand_in, Difference difference) {
    Plan *plan = retyper->plan;
    Pool *scratch = plan->analysis->scratch;
    if (!table_get(&retyper->stand_ins, node))
        table_add(scratch, &retyper->stand_ins, node,
                  pool_copy(scratch, &stand_in, sizeof stand_in));
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (!plan_rewires(plan, user) || joins_alike(plan, user, node, stand_in))
            continue;
        note_if_item(retyper, use);
        add_user(retyper, user, difference);
    }
}

static NodeId copy_user(Retyper *retyper, NodeId user) {
    Analysis *analysis = retyper->plan->analysis;
    uint32_t count = graph_input_count(analysis->graph, user);
    NodeId *inputs = POOL_ARRAY(analysis->scratch, NodeId, count);
    for (uint32_t i = 0; i < count; i++) {
        const NodeId *stand_in =
            table_get(&retyper->stand_ins, graph_input(analysis->graph, user, i));
        inputs[i] = stand_in ? *stand_in : graph_input(analysis->graph, user, i);
    }
    NodeId copy = analysis_make_from(analysis, graph_node(analysis->graph, user)->call, inputs);
    const Type *item_type = table_get(&retyper->item_types, user);
    if (item_type)
        analysis->nodes.items[copy].type = item_type->id;
    return copy;
}

// A view that cannot be made, as an equal op that does not depend on strides; or 0.
static NodeId relax(Plan *plan, NodeId copy) {
    Analysis *analysis = plan->analysis;
    const CallInfo *info = analysis_call_info(analysis, copy);
    for (uint32_t i = 1; i < info->bound_call_count; i++) {
        BoundCall bound = info->bound_calls[i];
        if (bound.op->possible_tags & TAG_READS_STRIDES)
            continue;
        Value operands = value_items(VALUE_LIST, bound.operands,
                                     bound.op->signature.count + bound.op->signature.variadic);
        bound.operands = graph_fill(plan->graph, copy, operands, analysis->scratch).items;
        Value made = emit_bound_call(&plan->evaluator, NULL, &bound);
        bool same_inputs = made.kind == VALUE_NODE &&
                           graph_input_count(plan->graph, made.node) == info->input_count;
        for (uint32_t j = 0; same_inputs && j < info->input_count; j++)
            same_inputs =
                graph_input(plan->graph, made.node, j) == graph_input(plan->graph, copy, j);
        if (same_inputs)
            return made.node;
    }
    return 0;
}

// A host may type a call that its kernel would reject.
static bool has_no_type(Analysis *analysis, NodeId user, NodeId copy) {
    return analysis_type(analysis, copy)->kind == TYPE_UNKNOWN ||
           (facts_node_has(analysis, copy, TAG_FAILS) == TRUTH_YES &&
            facts_node_has(analysis, user, TAG_FAILS) != TRUTH_YES);
}

enum { ALL_ITEMS = -1 };

static NodeId typed_copy(Retyper *retyper, NodeId user, int64_t place) {
    Plan *plan = retyper->plan;
    Analysis *analysis = plan->analysis;
    NodeId origin = analysis->origin;
    Modes modes = analysis->modes;
    analysis->origin = graph_origin(plan->graph, user);
    analysis->modes = memory_modes(plan->memory, user);
    NodeId copy = place == ALL_ITEMS
                      ? copy_user(retyper, user)
                      : itemwise_narrow(analysis, user, (uint32_t)place, &retyper->stand_ins);
    bool may_relax = allows_other_types(plan) && place == ALL_ITEMS;
    NodeId relaxed = has_no_type(analysis, user, copy) && may_relax ? relax(plan, copy) : 0;
    if (relaxed)
        analysis_type(analysis, copy = relaxed);
    analysis->origin = origin;
    analysis->modes = modes;
    return copy;
}

static bool may_mind_idle_strides(const CallInfo *info) {
    if (info->kind != CALL_OP && info->kind != CALL_RESULT)
        return false;
    return !info->wrapper && info->value_class != CLASS_SCALAR &&
           !(info->facts.tags & TAG_HIGHER_ORDER);
}

// Whether a user that reads only other idle strides makes a real difference of them. If it only
// passes them on, its own users are added.
static bool minds_idle_strides(Retyper *retyper, NodeId user) {
    Analysis *analysis = retyper->plan->analysis;
    const CallInfo *info = analysis_call_info(analysis, user);
    if (!may_mind_idle_strides(info))
        return false;
    NodeId copy = typed_copy(retyper, user, ALL_ITEMS);
    const Type *old = analysis_type(analysis, user);
    const Type *new = analysis_type(analysis, copy);
    // c = column.clone()  →  c = column, whose last stride is not 1
    // c.view(torch.int16)
    if (has_no_type(analysis, user, copy))
        return (info->facts.tags & TAG_READS_OFFSET) != 0;
    if (!has_known_strides(old) || !has_known_strides(new))
        return false;
    // c = gray.clone()  →  c = gray, which has one channel and looks channels-last
    // conv2d(c, w).view(n, -1)
    if (!looks_same(old, new))
        return true;
    if (idle_strides_differ(old, new))
        add_users(retyper, user, copy, DIFFERENCE_IDLE);
    return false;
}

// Of an output: the graph is a body, and its caller was traced for the old types.
static bool is_preserved(Analysis *analysis, NodeId output) {
    const Host *host = analysis->host;
    return host->zone_of && host->zone_of(host->user, analysis, output) < 0;
}

static Verdict other_strides(const char *why, NodeId user) {
    return (Verdict){.property = ALLOW_STRIDES, .why = why, .blame = user};
}

static bool differences_show(const Retyper *retyper) {
    return !retyper->guessing || (retyper->plan->allowances & (ALLOW_SHAPE | ALLOW_DTYPE));
}

// For a user that has no type once it reads a real difference.
static Verdict check_untyped(const Retyper *retyper, NodeId user) {
    const Plan *plan = retyper->plan;
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    bool harmless = (plan->allowances & ALLOW_UNCHECKED) ||
                    (info->kind == CALL_OPAQUE && allows_other_types(plan)) ||
                    (!differences_show(retyper) && !(info->facts.tags & TAG_READS_STRIDES));
    return harmless ? ACCEPTED
                    : violation("with the replacement's type, there is no known type for", user);
}

static void add_picks(Retyper *retyper, NodeId op, uint32_t place, const Type *type,
                      Difference difference) {
    Plan *plan = retyper->plan;
    IdVec picks = labels_picks(plan->search->labels, op, place);
    for (uint32_t i = 0; i < picks.count; i++) {
        NodeId pick = picks.items[i];
        if (!graph_has(plan->graph, pick, NODE_LIVE) || graph_input(plan->graph, pick, 0) != op)
            continue;
        if (!plan_rewires(plan, pick) || table_get(&retyper->item_types, pick))
            continue;
        table_add(plan->analysis->scratch, &retyper->item_types, pick, type);
        add_user(retyper, pick, difference);
    }
}

static Verdict retype_item(Retyper *retyper, NodeId user, uint32_t place) {
    Analysis *analysis = retyper->plan->analysis;
    NodeId copy = typed_copy(retyper, user, place);
    if (has_no_type(analysis, user, copy))
        return table_get(&retyper->reached, user) ? check_untyped(retyper, user) : ACCEPTED;
    const Type *olds = analysis_type(analysis, user);
    const Type *news = analysis_type(analysis, copy);
    if (!graph_node(analysis->graph, user)->users && olds->kind != TYPE_TUPLE)
        return ACCEPTED;
    if (news->kind != TYPE_TUPLE || news->count != 1)
        return news->kind == TYPE_NONE ? ACCEPTED : check_untyped(retyper, user);
    const Type *new = news->items[0];
    const Type *old = olds->kind == TYPE_TUPLE && place < olds->count ? olds->items[place] : NULL;
    if (old && looks_same(old, new)) {
        if (idle_strides_differ(old, new))
            add_picks(retyper, user, place, new, DIFFERENCE_IDLE);
        return ACCEPTED;
    }
    if (old)
        VEC_PUSH(analysis->pool, retyper->plan->item_retypes,
                 (ItemRetype){user, place, new, differences_show(retyper)});
    add_picks(retyper, user, place, new, DIFFERENCE_REAL);
    return ACCEPTED;
}

// The items of an itemwise call that read a difference, if it can change only their results' types.
// Else NULL.
static const IdVec *items_to_retype(Retyper *retyper, NodeId user) {
    Plan *plan = retyper->plan;
    const Places *places = table_get(&retyper->places, user);
    if (!places || places->is_whole || plan->memory->has_reshapes)
        return NULL;
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    if (info->wrapper || info->facts.copies.count || (info->facts.tags & TAG_READS_STRIDES))
        return NULL;
    if (can_tell(plan, user))
        return NULL;
    if (info->facts.aliases.count && graph_node(plan->graph, user)->users)
        return NULL;
    return labels_only_picked(plan->search->labels, user) ? &places->each : NULL;
}

static Verdict retype_whole(Retyper *retyper, NodeId user) {
    Plan *plan = retyper->plan;
    Analysis *analysis = plan->analysis;
    const CallInfo *info = analysis_call_info(analysis, user);
    if (!table_get(&retyper->reached, user) && !minds_idle_strides(retyper, user))
        return ACCEPTED;
    // return f
    if (info->kind == CALL_OUTPUT)
        return retyper->guessing || (allows_other_types(plan) && !is_preserved(analysis, user))
                   ? ACCEPTED
                   : other_strides("the replacement has other strides, which show in", user);
    // torch.rand_like(f)
    if (can_tell(plan, user))
        return other_strides("the replacement has other strides, which matter to", user);
    // n = -f
    // n.t_()
    NodeId reshape = outdating_reshape(plan, user);
    for (uint32_t i = 0; i < info->input_count && !reshape; i++)
        reshape = outdating_reshape(plan, graph_input(plan->graph, user, i));
    if (reshape)
        return violation("the replacement's type reaches a tensor that is changed in place by",
                         reshape);
    NodeId copy = typed_copy(retyper, user, ALL_ITEMS);
    const Type *old = analysis_type(analysis, user);
    const Type *new = analysis_type(analysis, copy);
    bool reshares = may_reshare(analysis, user, copy);
    // f.contiguous().add_(1)
    // f.sum()
    NodeId write = reshares ? write_around(plan, user) : 0;
    if (write)
        return violation(
            "the replacement's type may turn a copy into a view, or the reverse, before", write);
    // with no_grad(): c = f.contiguous()
    // c.sum().backward()
    if (reshares && may_cut_gradient(plan, user))
        return violation("the replacement's type may decide whether a gradient passes through",
                         user);
    // f.view(-1)
    if (has_no_type(analysis, user, copy))
        return check_untyped(retyper, user);
    bool same = looks_same(old, new);
    bool shows = !same && differences_show(retyper);
    // Inductor copies the buffer by the strides that it was traced with.
    // auto_functionalized(op, dst=f)
    if (shows && info->facts.copies.count && (info->facts.tags & TAG_REINPLACED))
        return other_strides("the replacement has other strides, and is written by", user);
    VEC_PUSH(analysis->pool, plan->retypes, (Retype){user, copy, shows, reshares});
    if (!same || (!retyper->guessing && may_shift(plan, user, copy)))
        add_users(retyper, user, copy, DIFFERENCE_REAL);
    else if (idle_strides_differ(old, new))
        add_users(retyper, user, copy, DIFFERENCE_IDLE);
    return ACCEPTED;
}

// Whether retype_whole would copy the user, and not judge it by its kind and facts alone.
static bool needs_copy(Retyper *retyper, NodeId user) {
    const CallInfo *info = analysis_call_info(retyper->plan->analysis, user);
    if (!table_get(&retyper->reached, user))
        return may_mind_idle_strides(info);
    return info->kind != CALL_OUTPUT && !can_tell(retyper->plan, user);
}

static Verdict retype_user(Retyper *retyper, NodeId user) {
    const IdVec *places = items_to_retype(retyper, user);
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; places && i < places->count && !verdict.why; i++)
        verdict = retype_item(retyper, user, places->items[i]);
    if (places)
        return verdict;
    verdict = check_wide_call(retyper->plan, user);
    return verdict.why && needs_copy(retyper, user) ? verdict : retype_whole(retyper, user);
}

static Verdict retype_users(Plan *plan) {
    Retyper retyper = {.plan = plan, .waiting = {.earliest_first = true}, .guessing = true};
    Verdict verdict = ACCEPTED;
    const Type *first_old = NULL;
    const Type *first_new = NULL;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Type *old = analysis_type(plan->analysis, pair->old);
        const Type *new = analysis_type(plan->analysis, pair->new);
        if (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN || old->kind == TYPE_SCALAR)
            continue;
        bool same = looks_same(old, new);
        if (same && !idle_strides_differ(old, new))
            continue;
        retyper.guessing &= has_guessed_strides(old);
        first_new = first_old ? first_new : new;
        first_old = first_old ? first_old : old;
        add_users(&retyper, pair->old, pair->new, same ? DIFFERENCE_IDLE : DIFFERENCE_REAL);
        if (!same && !verdict.why)
            verdict = check_overlap(plan, pair->old, old, new);
    }
    for (uint32_t count = 0; retyper.waiting.nodes.count && !verdict.why; count++) {
        NodeId user = heap_pop(&retyper.waiting, plan->graph);
        verdict =
            count < MOST_RETYPES + plan->rewires.count
                ? retype_user(&retyper, user)
                : violation("the replacement's type changes too many others, as far as", user);
    }
    if (verdict.refusal == REFUSAL_BUDGET)
        return verdict;
    verdict.old_type = first_old;
    verdict.new_type = first_new;
    return verdict.why ? verdict : ACCEPTED;
}

Verdict plan_retypes(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (analysis_type(plan->analysis, plan->pairs.items[i].old)->plain !=
            analysis_type(plan->analysis, plan->pairs.items[i].new)->plain)
            return retype_users(plan);
    return ACCEPTED;
}
