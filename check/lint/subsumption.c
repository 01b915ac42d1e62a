// Subsumption: whether one rule's pattern covers an instance of another's, and so matches every
// graph that the instance stands for.
//
// It is a backtracking match over a list of goals. The pattern's variables stand for anything, and
// the instance's symbols only for themselves. What is in doubt does not match, so a shadowed rule
// may be missed, but no other rule is reported.
#include "check/lint/instance.h"
#include "dsl/compile.h"

enum { MAX_STEPS = 1000 };

// A pattern that is still to match a part, and the goals that come after it.
typedef struct CoverGoal {
    const Pattern *pattern;
    InstancePart *part; // NULL for any root of the instance that is still free
    bool shared;
    const struct CoverGoal *next;
} CoverGoal;

// The state of one match. Each step undoes its changes before it returns, which is how it
// backtracks.
typedef struct Cover {
    Pool *pool;
    const Instances *instance;
    InstancePart **slots;
    VEC(InstancePart *) inner; // the nodes that the earlier rule would erase
    uint32_t taken;            // a bit for each root of the instance
    uint32_t steps;
} Cover;

static bool covers(Cover *cover, const CoverGoal *wants);

static const CoverGoal *want(Cover *cover, const Pattern *pattern, InstancePart *part, bool shared,
                             const CoverGoal *next) {
    return pool_copy(cover->pool, &(CoverGoal){pattern, part, shared, next}, sizeof(CoverGoal));
}

static bool covers_inner(Cover *cover, const CoverGoal *at, const Pattern *pattern,
                         InstancePart *part) {
    return covers(cover, &(CoverGoal){pattern, part, at->shared, at->next});
}

static bool same_constant(Value a, Value b) {
    if (value_is_sequence(a) && a.count == 1 && b.kind == VALUE_INT)
        a = a.items[0];
    if (value_is_sequence(b) && b.count == 1 && a.kind == VALUE_INT)
        b = b.items[0];
    return value_equivalent(a, b);
}

static bool same_part(const InstancePart *a, const InstancePart *b) {
    return a == b || (a->kind == PART_CONSTANT && b->kind == PART_CONSTANT &&
                      value_equivalent(a->constant, b->constant));
}

static bool covers_binding(Cover *cover, const CoverGoal *at) {
    const Pattern *pattern = at->pattern;
    InstancePart *held = cover->slots[pattern->slot];
    if (held && !same_part(held, at->part))
        return false;
    bool descends = pattern->inner && !(held && pattern->kind == PATTERN_LET);
    bool revisits = held && !descends;
    cover->slots[pattern->slot] = at->part;
    at->part->visits += revisits;
    bool found =
        descends ? covers_inner(cover, at, pattern->inner, at->part) : covers(cover, at->next);
    at->part->visits -= revisits;
    cover->slots[pattern->slot] = held;
    return found;
}

// The earlier rule has matched a node, and goes on to `wants`.
static bool covers_past(Cover *cover, const CoverGoal *at, const CoverGoal *wants) {
    uint32_t count = cover->inner.count;
    if (!at->shared)
        VEC_PUSH(cover->pool, cover->inner, at->part);
    at->part->visits++;
    bool found = covers(cover, wants);
    at->part->visits--;
    cover->inner.count = count;
    return found;
}

static bool commutes(Cover *cover, const InstancePart *call, const Variant *variant) {
    const Op *op = variant->op;
    if (!(op->possible_tags & TAG_COMMUTATIVE) || op->signature.count < 2)
        return false;
    Value *operands = POOL_ARRAY(cover->pool, Value, op->signature.count + 1);
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const InstancePart *part = part_operand(cover->pool, call, variant, i);
        operands[i] = part && part->kind == PART_CONSTANT ? part->constant : UNKNOWN_VALUE;
    }
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if ((op->clauses.items[i].tags & TAG_COMMUTATIVE) &&
            clause_holds(&(Evaluator){.scratch = cover->pool}, op, &op->clauses.items[i],
                         operands) == TRUTH_YES)
            return true;
    return false;
}

static bool is_wanted(const CoverGoal *wants, const CoverGoal *end, const Pattern *pattern,
                      const InstancePart *part) {
    for (; wants != end; wants = wants->next)
        if (wants->pattern == pattern && (!part || same_part(wants->part, part)) &&
            (part || !wants->part->uses))
            return true;
    return false;
}

static const Variant *variant_with(const CallPattern *call, const Op *op) {
    for (const Variant *at = call->variants; at < call->variants + call->count; at++)
        if (at->op == op)
            return at;
    return NULL;
}

static void want_operand(Cover *cover, const CoverGoal *at, const Pattern *operand,
                         InstancePart *part, const CoverGoal **wants) {
    if (operand && !is_wanted(*wants, at->next, operand, part))
        *wants = want(cover, operand, part ? part : POOL_NEW(cover->pool, InstancePart), at->shared,
                      *wants);
}

const Expr *plain_equal(const Clause *clause) {
    const Expr *call =
        clause->kind == CLAUSE_MATCHES && !clause->condition ? clause->items[0] : NULL;
    if (!call || call->kind != EXPR_APPLY || call->children[0]->kind != EXPR_CONSTANT ||
        call->children[0]->constant.kind != VALUE_OP)
        return NULL;
    for (uint32_t i = 1; i < call->count; i++)
        if (call->children[i]->kind != EXPR_SLOT)
            return NULL;
    return call;
}

// As want_overload, for each overload that the equal call may turn out to be.
static bool want_equal(Cover *cover, const CoverGoal *at, const Variant *theirs, const Expr *equal,
                       const CoverGoal **wants) {
    const OpRef *ref = equal->children[0]->constant.pointer;
    const CoverGoal *more = *wants;
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        const Variant *ours = variant_with(at->pattern->call, op);
        if (!ref_covers(ref, &op->ref) || !call_fits(equal->syntax, op, NULL))
            continue;
        if (!ours)
            return false;
        for (uint32_t j = 0; j < op->signature.count; j++)
            want_operand(
                cover, at, ours->operands[j],
                j + 1 < equal->count
                    ? part_operand(cover->pool, at->part, theirs, equal->children[j + 1]->slot)
                    : part_constant(cover->pool, op->signature.parameters[j].fallback),
                &more);
    }
    *wants = more;
    return true;
}

// Adds what one overload of the part demands. False if the pattern lacks that overload.
static bool want_overload(Cover *cover, const CoverGoal *at, const Variant *theirs, bool swapped,
                          const CoverGoal **wants) {
    const CallPattern *call = at->pattern->call;
    const Op *op = theirs->op;
    const Variant *ours = variant_with(call, op);
    for (uint32_t i = 0; !ours && !swapped && i < op->clauses.count; i++) {
        const Expr *equal = plain_equal(&op->clauses.items[i]);
        if (equal && call->op_slot == NO_SLOT && want_equal(cover, at, theirs, equal, wants))
            return true;
    }
    if (!ours || (swapped && !commutes(cover, at->part, theirs)) ||
        (op->signature.variadic && !call->open))
        return false;
    for (uint32_t i = 0; i < op->signature.count; i++)
        want_operand(cover, at, ours->operands[i],
                     part_operand(cover->pool, at->part, theirs, swapped && i < 2 ? 1 - i : i),
                     wants);
    return true;
}

static bool covers_call(Cover *cover, const CoverGoal *at, bool swapped) {
    const CallPattern *theirs = at->part->pattern->call;
    const CoverGoal *wants = at->next;
    for (const Variant *variant = theirs->variants; variant < theirs->variants + theirs->count;
         variant++)
        if (part_may_be(at->part, variant) && !want_overload(cover, at, variant, swapped, &wants))
            return false;
    // Two calls that share a variable for their op, or for their other arguments, may differ.
    const CallPattern *call = at->pattern->call;
    const uint32_t slots[] = {call->op_slot, call->star_slot, call->keywords_slot};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        if (slots[i] == NO_SLOT)
            continue;
        Pattern variable = {.kind = PATTERN_VARIABLE, .slot = slots[i]};
        InstancePart *part =
            i ? POOL_NEW(cover->pool, InstancePart)
              : part_constant(cover->pool, value_text(VALUE_NAME, at->part->named->family->name));
        wants = want(cover, pool_copy(cover->pool, &variable, sizeof variable), part, true, wants);
    }
    return covers_past(cover, at, wants);
}

static bool covers_result(Cover *cover, const CoverGoal *at) {
    const Pattern *pattern = at->pattern;
    InstancePart *part = at->part;
    const char *written = part->pattern->written;
    if (!pattern->written != !written || (written && !same_text(written, pattern->written)) ||
        (pattern->arity && pattern->arity != part->pattern->arity))
        return false;
    const CoverGoal *wants = at->next;
    if (pattern->index)
        wants = want(cover, pattern->index,
                     part->constant.kind ? part_constant(cover->pool, part->constant)
                                         : POOL_NEW(cover->pool, InstancePart),
                     true, wants);
    return covers_past(cover, at,
                       want(cover, pattern->inner, part->children.items[0], at->shared, wants));
}

static bool covers_list(Cover *cover, const CoverGoal *at) {
    const Pattern *pattern = at->pattern;
    const InstancePart *list = at->part;
    bool is_constant = list->kind == PART_CONSTANT && value_is_sequence(list->constant);
    uint32_t count = is_constant ? list->constant.count : list->children.count;
    ListFit fit = list_fit(pattern, count);
    if ((!is_constant && list->kind != PART_LIST) || list->open || !fit.fits)
        return false;
    const CoverGoal *wants = at->next;
    for (uint32_t i = 0; i < pattern->count; i++) {
        uint32_t place = list_fit_item(fit, i);
        InstancePart *item = i == fit.splice ? POOL_NEW(cover->pool, InstancePart)
                             : is_constant ? part_constant(cover->pool, list->constant.items[place])
                                           : list->children.items[place];
        wants = want(cover, i == fit.splice ? pattern->children[i]->inner : pattern->children[i],
                     item, at->shared, wants);
    }
    return covers(cover, wants);
}

static bool has_kind(Cover *cover, const InstancePart *part, uint32_t kinds) {
    if (part->kind == PART_CONSTANT)
        return value_has_kind(&(Evaluator){.scratch = cover->pool}, part->constant, kinds) ==
               TRUTH_YES;
    const Op *op = part->kind == PART_CALL ? part->pattern->call->variants[0].op : NULL;
    bool is_tensor = op && !op_has_several_results(op) && op->result_count &&
                     op->results[0].kind == PARAMETER_TENSOR;
    uint32_t known = is_tensor ? KIND_TENSOR : part->kind == PART_LIST ? KIND_LIST : part->kinds;
    return known && !(known & ~kinds);
}

static bool covers_some_root(Cover *cover, const CoverGoal *at) {
    bool found = false;
    for (uint32_t i = 0; !found && i < cover->instance->rule->root_count; i++) {
        CoverGoal root = *at;
        root.part = cover->instance->roots[i];
        if (!root.part || (cover->taken & 1U << i))
            continue;
        cover->taken ^= 1U << i;
        found = covers(cover, &root);
        cover->taken ^= 1U << i;
    }
    return found;
}

// The earlier rule would be refused if it had to erase a node that others may use.
static bool erases_freely(const Cover *cover) {
    for (uint32_t i = 0; i < cover->inner.count; i++) {
        const InstancePart *part = cover->inner.items[i];
        bool is_root = false;
        for (uint32_t j = 0; j < cover->instance->rule->root_count; j++)
            is_root |= (cover->taken & 1U << j) && cover->instance->roots[j] == part;
        if (!is_root && (part->shared || part->visits < part->uses))
            return false;
    }
    return true;
}

static bool covers(Cover *cover, const CoverGoal *wants) {
    if (!wants)
        return erases_freely(cover);
    if (++cover->steps > MAX_STEPS)
        return false;
    const Pattern *pattern = wants->pattern;
    InstancePart *part = wants->part;
    if (!part)
        return covers_some_root(cover, wants);
    switch (pattern->kind) {
    case PATTERN_ANY:
        return covers(cover, wants->next);
    case PATTERN_VARIABLE:
    case PATTERN_NAMED:
    case PATTERN_LET:
        return covers_binding(cover, wants);
    case PATTERN_CONSTANT:
        return part->kind == PART_CONSTANT && same_constant(pattern->constant, part->constant) &&
               covers(cover, wants->next);
    case PATTERN_CALL:
        return part->kind == PART_CALL &&
               (covers_call(cover, wants, false) || covers_call(cover, wants, true));
    case PATTERN_EITHER:
        return pattern->slot == NO_SLOT &&
               (covers_inner(cover, wants, pattern->children[0], part) ||
                covers_inner(cover, wants, pattern->children[1], part));
    case PATTERN_LIST:
        return covers_list(cover, wants);
    case PATTERN_KINDED:
        return has_kind(cover, part, pattern->kinds) &&
               covers_inner(cover, wants, pattern->inner, part);
    case PATTERN_SHARED:
        return covers(cover, &(CoverGoal){pattern->inner, part, true, wants->next});
    case PATTERN_RESULT:
        return part->kind == PART_RESULT && part->pattern->kind == PATTERN_RESULT &&
               covers_result(cover, wants);
    default:
        return false;
    }
}

bool subsumes_instance(Pool *pool, const Rule *earlier, const Instances *instance) {
    PoolMark mark = pool_mark(pool);
    uint32_t anchor = instance->rule->anchor;
    Cover cover = {pool, instance, POOL_ARRAY(pool, InstancePart *, earlier->slot_count),
                   .taken = 1U << anchor};
    const CoverGoal *wants = NULL;
    for (uint32_t i = 0; i < earlier->root_count; i++)
        if (i != earlier->anchor && !earlier->roots[i].optional)
            wants = want(&cover, earlier->roots[i].pattern, NULL, false, wants);
    bool takes = covers(&cover, &(CoverGoal){earlier->roots[earlier->anchor].pattern,
                                             instance->roots[anchor], false, wants});
    pool_release(pool, mark);
    return takes;
}
