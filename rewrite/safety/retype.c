// What a replacement with other strides, or an allowed other shape or dtype, does to its users.
//
// Users are typed again in graph order, each as a detached copy that reads the new values, until
// their types stop changing. The rewrite is refused if the difference reaches a node or a caller
// that could tell, unless the rule allows it.
#include "rewrite/plan/heap.h"
#include "rewrite/safety/observers.h"

enum { MOST_RETYPES = 10000 };

typedef struct Retyper {
    Plan *plan;
    Heap waiting;
    Table stand_ins; // by node: the node that has its new type
    Table queued;
    bool allowed;
    bool guessing; // the graph's strides are not stated, so only a sure difference counts
} Retyper;

static bool looks_same(const Type *old, const Type *new) {
    if (old->plain == new->plain)
        return true;
    if (old->kind != new->kind || old->count != new->count)
        return false;
    bool same = old->kind != TYPE_SCALAR || value_identical(old->value, new->value);
    for (uint32_t i = 0; same && old->kind == TYPE_TUPLE && i < old->count; i++)
        same = looks_same(old->items[i], new->items[i]);
    if (old->kind != TYPE_TENSOR)
        return same;
    return old->dtype == new->dtype &&same_shape(old, new) &&
           ((!old->strides && !new->strides) || type_same_strides(old, new) == TRUTH_YES);
}

static void add_users(Retyper *retyper, NodeId node, NodeId stand_in) {
    Plan *plan = retyper->plan;
    Pool *scratch = plan->subject->scratch;
    const NodeId *kept = pool_copy(scratch, &stand_in, sizeof stand_in);
    if (!table_get(&retyper->stand_ins, node))
        table_add(scratch, &retyper->stand_ins, node, kept);
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (plan_rewires(plan, user) && !table_get(&retyper->queued, user)) {
            table_add(scratch, &retyper->queued, user, kept);
            heap_push(scratch, &retyper->waiting, plan->graph, user);
        }
    }
}

static NodeId copy_user(Retyper *retyper, NodeId user) {
    Subject *subject = retyper->plan->subject;
    uint32_t count = graph_input_count(subject->graph, user);
    NodeId *inputs = POOL_ARRAY(subject->scratch, NodeId, count);
    for (uint32_t i = 0; i < count; i++) {
        const NodeId *stand_in =
            table_get(&retyper->stand_ins, graph_input(subject->graph, user, i));
        inputs[i] = stand_in ? *stand_in : graph_input(subject->graph, user, i);
    }
    return subject_make_from(subject, graph_node(subject->graph, user)->call, inputs);
}

// A view that cannot be made, as an equal op that does not depend on strides; or 0.
static NodeId relax(Plan *plan, NodeId copy) {
    Subject *subject = plan->subject;
    const Meaning *meaning = subject_meaning(subject, copy);
    for (uint32_t i = 1; i < meaning->reading_count; i++) {
        Reading reading = meaning->readings[i];
        if (reading.op->possible_tags & TAG_READS_STRIDES)
            continue;
        Value operands = value_items(VALUE_LIST, reading.operands,
                                     reading.op->signature.count + reading.op->signature.variadic);
        reading.operands = graph_fill(plan->graph, copy, operands, subject->scratch).items;
        Value made = emit_reading(&plan->evaluator, NULL, &reading);
        bool same_inputs = made.kind == VALUE_NODE &&
                           graph_input_count(plan->graph, made.node) == meaning->input_count;
        for (uint32_t j = 0; same_inputs && j < meaning->input_count; j++)
            same_inputs =
                graph_input(plan->graph, made.node, j) == graph_input(plan->graph, copy, j);
        if (same_inputs)
            return made.node;
    }
    return 0;
}

// Whether what the user computes, and not only its result's type, may depend on strides.
static bool can_tell(Retyper *retyper, NodeId user) {
    Plan *plan = retyper->plan;
    const Facts *facts = &subject_meaning(plan->subject, user)->facts;
    if (retyper->allowed)
        return (facts->certain_tags & TAG_READS_STORAGE) ||
               ((facts->certain_tags & TAG_RANDOM) && (facts->tags & TAG_READS_STRIDES));
    return (facts->tags & TAG_READS_STORAGE) ||
           ((facts->tags & TAG_READS_STRIDES) && (!facts->aliases_surely || facts_write(facts)));
}

// Whether the user may make a copy where it made a view, or the reverse.
static bool may_reshare(Subject *subject, NodeId user, NodeId copy) {
    Inputs viewed = subject_meaning(subject, user)->facts.aliases;
    bool changes = !looks_same(subject_type(subject, user), subject_type(subject, copy));
    for (uint32_t i = 0; i < viewed.count && !changes; i++)
        changes = graph_input(subject->graph, user, viewed.items[i]) !=
                  graph_input(subject->graph, copy, viewed.items[i]);
    const Facts *before = subject_facts(subject, user);
    const Facts *after = subject_facts(subject, copy);
    return changes && (before->aliases.count || after->aliases.count) &&
           !(before->aliases_surely && after->aliases_surely);
}

// Without grad mode, a tensor that is given back keeps its gradient, and a copy has none.
static bool may_cut_gradient(Plan *plan, NodeId user) {
    Inputs viewed = subject_meaning(plan->subject, user)->facts.aliases;
    if (plan->subject->stage != STAGE_PRE_GRAD ||
        regions_modes(plan->regions, user).grad_off == TRUTH_NO)
        return false;
    for (uint32_t i = 0; i < viewed.count; i++)
        if (may_need_grad(plan, graph_input(plan->graph, user, viewed.items[i])))
            return true;
    return false;
}

// Whether the user's result may begin elsewhere in its storage. The offset that a graph states for
// a view may be missing or wrong.
static bool may_shift(Plan *plan, NodeId user, NodeId copy) {
    Subject *subject = plan->subject;
    Value before = subject_type(subject, user)->offset;
    Value after = subject_type(subject, copy)->offset;
    if (before.kind != VALUE_UNSET && after.kind != VALUE_UNSET && !value_identical(before, after))
        return true;
    return subject_facts(subject, plan_op_of(plan, user))->aliases.count &&
           subject_facts(subject, plan_op_of(plan, copy))->aliases.count;
}

// A later write to the user's result, or to what that may be a view of; or 0.
static NodeId write_around(Plan *plan, NodeId user) {
    Inputs aliases = subject_meaning(plan->subject, user)->facts.aliases;
    NodeId write = regions_find_write(plan->regions, user, user, WRITES_ALL);
    for (uint32_t i = 0; i < aliases.count && !write; i++)
        write = regions_find_write(plan->regions, graph_input(plan->graph, user, aliases.items[i]),
                                   user, WRITES_ALL);
    return write;
}

// Whether two elements may lie in one place.
static bool may_overlap(Types *types, const Type *type) {
    if (type->kind != TYPE_TENSOR || type_is_contiguous(types, type) == TRUTH_YES)
        return false;
    for (uint32_t i = 0; i < type->count; i++)
        if (!type->strides || type->shape[i].kind != VALUE_INT ||
            type->strides[i].kind != VALUE_INT)
            return true;
    // Each dimension must step over all that the finer ones reach.
    for (uint32_t i = 0; i < type->count; i++) {
        double reached = 0;
        for (uint32_t j = 0; j < type->count; j++)
            if (j != i && type->strides[j].integer <= type->strides[i].integer)
                reached += ((double)type->shape[j].integer - 1) * (double)type->strides[j].integer;
        if (type->shape[i].integer > 1 && (double)type->strides[i].integer <= reached)
            return true;
    }
    return false;
}

static Verdict check_overlap(Plan *plan, NodeId root, const Type *old, const Type *new) {
    Types *types = &plan->graph->types;
    if (!may_overlap(types, old) && !may_overlap(types, new))
        return ACCEPTED;
    Reach reach = reach_from(plan, root, BOND_STORAGE);
    NodeId write = reach.first_write ? reach.first_write : reach.wrapped_write;
    return write ? refuse(REFUSAL_TYPE,
                          "the value's elements may start or stop overlapping, and are written by",
                          write)
                 : ACCEPTED;
}

// A host may type a call that its kernel would reject.
static bool has_no_type(Subject *subject, NodeId user, NodeId copy) {
    return subject_type(subject, copy)->kind == TYPE_UNKNOWN ||
           (facts_has_tag(subject, copy, "fails") == TRUTH_YES &&
            facts_has_tag(subject, user, "fails") != TRUTH_YES);
}

static NodeId typed_copy(Retyper *retyper, NodeId user) {
    Plan *plan = retyper->plan;
    Subject *subject = plan->subject;
    NodeId origin = subject->origin;
    Modes modes = subject->modes;
    subject->origin = graph_origin(plan->graph, user);
    subject->modes = regions_modes(plan->regions, user);
    NodeId copy = copy_user(retyper, user);
    NodeId relaxed = has_no_type(subject, user, copy) && retyper->allowed ? relax(plan, copy) : 0;
    if (relaxed)
        subject_type(subject, copy = relaxed);
    subject->origin = origin;
    subject->modes = modes;
    return copy;
}

static Verdict retype_user(Retyper *retyper, NodeId user) {
    Plan *plan = retyper->plan;
    Subject *subject = plan->subject;
    const Meaning *meaning = subject_meaning(subject, user);
    if (meaning->kind == MEANING_OUTPUT)
        return retyper->allowed || retyper->guessing
                   ? ACCEPTED
                   : refuse(REFUSAL_TYPE, "the replacement has other strides, which show in", user);
    if (can_tell(retyper, user))
        return refuse(REFUSAL_TYPE, "the replacement has other strides, which matter to", user);
    NodeId reshape = outdating_reshape(plan, user);
    for (uint32_t i = 0; i < meaning->input_count && !reshape; i++)
        reshape = outdating_reshape(plan, graph_input(plan->graph, user, i));
    if (reshape)
        return refuse(REFUSAL_TYPE,
                      "the replacement's type reaches a tensor that is changed in place by",
                      reshape);
    NodeId copy = typed_copy(retyper, user);
    const Type *old = subject_type(subject, user);
    const Type *new = subject_type(subject, copy);
    bool reshares = may_reshare(subject, user, copy);
    NodeId write = reshares ? write_around(plan, user) : 0;
    if (write)
        return refuse(REFUSAL_TYPE,
                      "the replacement's type may turn a copy into a view, or the reverse, before",
                      write);
    if (reshares && may_cut_gradient(plan, user))
        return refuse(REFUSAL_TYPE,
                      "the replacement's type may decide whether a gradient passes through", user);
    if (has_no_type(subject, user, copy)) {
        bool harmless = (plan->allowances & ALLOW_UNCHECKED) ||
                        (meaning->kind == MEANING_OPAQUE && retyper->allowed) ||
                        (retyper->guessing && !(meaning->facts.tags & TAG_READS_STRIDES) &&
                         !(plan->allowances & (ALLOW_SHAPE | ALLOW_DTYPE)));
        return harmless ? ACCEPTED
                        : refuse(REFUSAL_TYPE,
                                 "with the replacement's type, there is no known type for", user);
    }
    bool same = looks_same(old, new);
    bool shows = !same && (!retyper->guessing || (plan->allowances & (ALLOW_SHAPE | ALLOW_DTYPE)));
    VEC_PUSH(subject->pool, plan->retypes, (Retype){user, copy, shows, reshares});
    if (!same || (!retyper->guessing && may_shift(plan, user, copy)))
        add_users(retyper, user, copy);
    return ACCEPTED;
}

static Verdict retype_users(Plan *plan) {
    Retyper retyper = {.plan = plan,
                       .waiting = {.earliest_first = true},
                       .guessing = true,
                       .allowed =
                           (plan->allowances & (ALLOW_STRIDES | ALLOW_SHAPE | ALLOW_DTYPE)) != 0};
    Verdict verdict = ACCEPTED;
    const Type *first_old = NULL;
    const Type *first_new = NULL;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Type *old = subject_type(plan->subject, pair->old);
        const Type *new = subject_type(plan->subject, pair->new);
        if (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN || old->kind == TYPE_SCALAR ||
            looks_same(old, new))
            continue;
        retyper.guessing &= old->kind == TYPE_TENSOR && (!old->strides || old->strides_assumed);
        first_new = first_old ? first_new : new;
        first_old = first_old ? first_old : old;
        add_users(&retyper, pair->old, pair->new);
        verdict = verdict.refusal ? verdict : check_overlap(plan, pair->old, old, new);
    }
    for (uint32_t count = 0; retyper.waiting.nodes.count && !verdict.refusal; count++) {
        NodeId user = heap_pop(&retyper.waiting, plan->graph);
        verdict = count < MOST_RETYPES
                      ? retype_user(&retyper, user)
                      : refuse(REFUSAL_TYPE,
                               "the replacement's type changes too many others, as far as", user);
    }
    verdict.old_type = first_old;
    verdict.new_type = first_new;
    return verdict.refusal ? verdict : ACCEPTED;
}

Verdict plan_retypes(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (subject_type(plan->subject, plan->pairs.items[i].old)->plain !=
            subject_type(plan->subject, plan->pairs.items[i].new)->plain)
            return retype_users(plan);
    return ACCEPTED;
}
