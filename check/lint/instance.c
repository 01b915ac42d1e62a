#include "check/lint/instance.h"

enum { EXAMPLE_ITEMS = 2, MAX_CHOICES = 256 };

static InstancePart *new_part(Pool *pool, PartKind kind) {
    return pool_copy(pool, &(InstancePart){.kind = kind}, sizeof(InstancePart));
}

InstancePart *part_constant(Pool *pool, Value constant) {
    return pool_copy(pool, &(InstancePart){.kind = PART_CONSTANT, .constant = constant},
                     sizeof(InstancePart));
}

static void add_child(Pool *pool, InstancePart *parent, InstancePart *child) {
    child->uses++;
    VEC_PUSH(pool, parent->children, child);
}

// The choices are the digits of a counter, in the order in which they are met.
static uint32_t choose(Instances *all, uint32_t limit) {
    if (all->chosen == all->choices.count) {
        VEC_PUSH(all->pool, all->choices, 0);
        VEC_PUSH(all->pool, all->limits, limit);
    }
    all->faithful &= all->chosen < MAX_CHOICES;
    return all->choices.items[all->chosen++];
}

static InstancePart *build(Instances *all, const Pattern *pattern, bool shared);

static InstancePart *build_call(Instances *all, const Pattern *pattern, bool shared) {
    const CallPattern *call = pattern->call;
    InstancePart *part = new_part(all->pool, PART_CALL);
    const OpRef **refs = POOL_ARRAY(all->pool, const OpRef *, call->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < call->count; i++)
        if (!i || call->variants[i].named != call->variants[i - 1].named)
            refs[count++] = call->variants[i].named;
    InstancePart **op =
        call->op_slot == NO_SLOT ? &(InstancePart *){NULL} : &all->slots[call->op_slot];
    part->named = *op && (*op)->named ? (*op)->named : refs[count > 1 ? choose(all, count) : 0];
    *op = part;
    part->pattern = pattern;
    part->shared = shared;
    bool fits = false;
    for (uint32_t i = 0; i < call->count; i++)
        fits |= part_may_be(part, &call->variants[i]);
    all->faithful &= fits;
    for (uint32_t i = 0; i < pattern->count; i++)
        add_child(all->pool, part, build(all, pattern->children[i], shared));
    return part;
}

static InstancePart *result_of(Instances *all, const Pattern *pattern, InstancePart *op,
                               Value index, bool shared) {
    InstancePart *part = new_part(all->pool, PART_RESULT);
    part->pattern = pattern;
    part->constant = index;
    part->shared = shared;
    add_child(all->pool, part, op);
    return part;
}

static InstancePart *build_result(Instances *all, const Pattern *pattern, bool shared) {
    const Pattern *index = pattern->index;
    return result_of(all, pattern, build(all, pattern->inner, shared),
                     index && index->kind == PATTERN_CONSTANT ? index->constant : (Value){0},
                     shared);
}

static InstancePart *build_list(Instances *all, const Pattern *pattern, bool shared) {
    InstancePart *list = new_part(all->pool, PART_LIST);
    for (uint32_t i = 0; i < pattern->count; i++) {
        bool splices = pattern->children[i]->kind == PATTERN_SPLICE;
        list->open |= splices;
        add_child(all->pool, list,
                  splices ? new_part(all->pool, PART_SYMBOL)
                          : build(all, pattern->children[i], shared));
    }
    return list;
}

static InstancePart *build_examples(Instances *all, const Pattern *pattern, bool shared) {
    InstancePart *list = new_part(all->pool, PART_LIST);
    InstancePart *op = pattern->kind == PATTERN_EACH ? NULL : build(all, pattern->inner, shared);
    list->open = true;
    for (int item = 0; item < EXAMPLE_ITEMS; item++) {
        for (uint32_t i = 0; !op && i < pattern->each->locals.count; i++) {
            all->slots[pattern->each->locals.items[i]] = NULL;
            all->branches.items[pattern->each->locals.items[i]] = 0;
        }
        add_child(all->pool, list,
                  op ? result_of(all, pattern, op, value_int(item), shared)
                     : build(all, pattern->inner, shared));
    }
    return list;
}

static InstancePart *build_binding(Instances *all, const Pattern *pattern, bool shared) {
    InstancePart **slot = &all->slots[pattern->slot];
    if (pattern->kind == PATTERN_VARIABLE && !*slot) {
        *slot = new_part(all->pool, PART_SYMBOL);
        (*slot)->pattern = pattern;
    }
    if (pattern->kind == PATTERN_NAMED || !*slot) {
        InstancePart *inner = build(all, pattern->inner, shared);
        all->faithful &= !*slot;
        *slot = inner;
    }
    (*slot)->shared |= shared;
    return *slot;
}

static InstancePart *build_either(Instances *all, const Pattern *pattern, bool shared) {
    uint32_t *branch =
        pattern->slot == NO_SLOT ? &(uint32_t){0} : &all->branches.items[pattern->slot];
    if (!*branch)
        *branch = 1 + choose(all, 2);
    return build(all, pattern->children[*branch - 1], shared);
}

static InstancePart *build(Instances *all, const Pattern *pattern, bool shared) {
    switch (all->faithful ? pattern->kind : PATTERN_ANY) {
    case PATTERN_VARIABLE:
    case PATTERN_NAMED:
    case PATTERN_LET:
        return build_binding(all, pattern, shared);
    case PATTERN_CONSTANT:
        return part_constant(all->pool, pattern->constant);
    case PATTERN_CALL:
        return build_call(all, pattern, shared);
    case PATTERN_EITHER:
        return build_either(all, pattern, shared);
    case PATTERN_LIST:
        return build_list(all, pattern, shared);
    case PATTERN_KINDED: {
        InstancePart *part = build(all, pattern->inner, shared);
        part->kinds = part->kinds ? part->kinds & pattern->kinds : pattern->kinds;
        return part;
    }
    case PATTERN_SHARED:
    case PATTERN_GUARDED:
        return build(all, pattern->inner, shared || pattern->kind == PATTERN_SHARED);
    case PATTERN_RESULT:
        return build_result(all, pattern, shared);
    case PATTERN_ALL_RESULTS:
    case PATTERN_EACH:
        all->faithful &= ++all->lists < MAX_CHOICES;
        return build_examples(all, pattern, shared);
    default:
        return new_part(all->pool, PART_SYMBOL);
    }
}

static bool advance(Instances *all) {
    while (all->choices.count && ++VEC_LAST(all->choices) == VEC_LAST(all->limits))
        all->limits.count = --all->choices.count;
    return all->choices.count != 0;
}

bool instances_next(Instances *all) {
    const Rule *rule = all->rule;
    if (all->started && !advance(all))
        return false;
    all->started = all->faithful = true;
    all->chosen = all->lists = all->branches.count = 0;
    all->slots = POOL_ARRAY(all->pool, InstancePart *, rule->slot_count);
    VEC_EXTEND(all->pool, all->branches, rule->slot_count);
    for (uint32_t i = 0; i < rule->root_count; i++) {
        InstancePart *root =
            rule->roots[i].optional ? NULL : build(all, rule->roots[i].pattern, false);
        if (root)
            root->shared = true;
        all->roots[i] = root;
    }
    return true;
}

static bool writes_out(const Op *op) {
    for (uint32_t i = op->signature.positional; i < op->signature.count; i++)
        if (op->signature.parameters[i].written)
            return true;
    return false;
}

// A call with `...` also fits the overloads that have `out=`. Those are left out, unless the
// pattern's first overload is one.
bool part_may_be(const InstancePart *call, const Variant *variant) {
    const CallPattern *pattern = call->pattern->call;
    return ref_covers(call->named, &variant->op->ref) &&
           (!pattern->open || !writes_out(variant->op) || writes_out(pattern->variants[0].op));
}

InstancePart *part_operand(Pool *pool, const InstancePart *call, const Variant *variant,
                           uint32_t place) {
    const Pattern *operand = variant->operands[place];
    for (uint32_t i = 0; i < call->pattern->count; i++)
        if (call->pattern->children[i] == operand)
            return call->children.items[i];
    return operand ? part_constant(pool, operand->constant) : NULL;
}
