// Patterns that can never match: no kind of value fits all the places of a variable, or a node
// would be its own input. Only what every match must go through counts, so alternatives do not.
#include "check/common/quote.h"
#include "check/lint/lint.h"

typedef struct BindingWalk {
    Pool *pool;
    const Rule *rule;
    KnownBindings *bindings;
    uint32_t *open_at; // by slot: 1 + the depth of calls at which it names what is being walked
    bool *entered;     // by slot, for a LET
    uint32_t depth;
} BindingWalk;

uint32_t kinds_taken(const Op *op, uint32_t place) {
    const Parameter *parameter = &op->signature.parameters[place];
    uint32_t kinds = ALL_KINDS;
    if (parameter->kind == PARAMETER_TENSOR && !parameter->is_list)
        kinds = KIND_TENSOR | (place || (op->possible_tags & TAG_WRAPS_NUMBERS) ? KIND_SCALAR : 0);
    else if (parameter_kind_is_number(parameter->kind))
        kinds = KIND_SCALAR | (parameter->is_list ? KIND_LIST | KIND_TUPLE : 0);
    else if (parameter->kind == PARAMETER_STRING && !parameter->is_list)
        kinds = KIND_STRING;
    else if (parameter->kind == PARAMETER_DTYPE && !parameter->is_list)
        kinds = KIND_DTYPE;
    return kinds | (parameter->optional ? KIND_NONE : 0);
}

// What any overload takes where the argument stands.
static uint32_t kinds_at(const CallPattern *call, const Pattern *argument) {
    uint32_t kinds = 0;
    for (const Variant *variant = call->variants; variant < call->variants + call->count;
         variant++) {
        const Op *op = variant->op;
        bool commutes = (op->possible_tags & TAG_COMMUTATIVE) && op->signature.count > 1;
        for (uint32_t i = 0; i < op->signature.count; i++)
            if (variant->operands[i] == argument)
                kinds |= kinds_taken(op, i) | (commutes && i < 2 ? kinds_taken(op, 1 - i) : 0);
    }
    return kinds ? kinds : ALL_KINDS;
}

static const char *say_kinds(Pool *pool, uint32_t kinds) {
    if (kinds & KIND_LIST)
        return "a list";
    if (kinds & KIND_TENSOR)
        return "a Tensor";
    if ((kinds & KIND_SCALAR) == KIND_SCALAR)
        return "a number";
    return kinds == KIND_NONE
               ? "None"
               : pool_format(pool, "of the kind %s",
                             quote_words(pool, kinds & ~(uint32_t)KIND_NONE, kind_words, " or "));
}

static bool narrow(BindingWalk *walk, const Pattern *pattern, uint32_t *kinds, uint32_t others) {
    if (*kinds & others) {
        *kinds &= others;
        return true;
    }
    report_add(walk->pool->report, SEVERITY_WARNING, syntax_place(pattern->syntax),
               "the rule '%s' can never match: `%s` would have to be both %s and %s",
               walk->rule->name, quote_syntax(walk->pool, pattern->syntax),
               say_kinds(walk->pool, *kinds), say_kinds(walk->pool, others));
    return false;
}

static bool walk_pattern(BindingWalk *walk, const Pattern *pattern, uint32_t kinds);

static bool walk_binding(BindingWalk *walk, const Pattern *pattern, uint32_t kinds) {
    uint32_t slot = pattern->slot;
    uint32_t open_at = walk->open_at[slot];
    if (open_at && open_at <= walk->depth) {
        report_add(walk->pool->report, SEVERITY_WARNING, syntax_place(pattern->syntax),
                   "the rule '%s' can never match: `%s` would have to be computed from itself",
                   walk->rule->name, quote_syntax(walk->pool, pattern->syntax));
        return false;
    }
    if (!narrow(walk, pattern, &walk->bindings->kinds[slot], kinds))
        return false;
    if (!pattern->inner || (pattern->kind == PATTERN_LET && walk->entered[slot]))
        return true;
    // An integer or a list may be dimensions, and the pattern -1 also matches the dimension 2.
    if (pattern->inner->kind == PATTERN_CONSTANT && is_literal(pattern->inner->syntax) &&
        pattern->inner->constant.kind != VALUE_INT && pattern->inner->constant.kind != VALUE_LIST)
        walk->bindings->values[slot] = pattern->inner->constant;
    walk->entered[slot] = true;
    walk->open_at[slot] = walk->depth + 1;
    bool fine = walk_pattern(walk, pattern->inner, kinds);
    walk->open_at[slot] = open_at;
    return fine;
}

static bool walk_children(BindingWalk *walk, const Pattern *pattern) {
    bool fine = true;
    walk->depth++;
    for (uint32_t i = 0; fine && i < pattern->count; i++)
        fine = walk_pattern(walk, pattern->children[i],
                            pattern->kind == PATTERN_CALL
                                ? kinds_at(pattern->call, pattern->children[i])
                                : ALL_KINDS);
    walk->depth--;
    return fine;
}

// Whether the overload would get a number where it takes a tensor, so that PyTorch would not pick
// it. `aten.max(x, 1)` does so for the overload of two tensors.
static bool has_number_for_tensor(const Variant *variant) {
    const Op *op = variant->op;
    for (uint32_t i = 0; !(op->possible_tags & TAG_WRAPS_NUMBERS) && i < op->signature.count; i++)
        if (op->signature.parameters[i].kind == PARAMETER_TENSOR && variant->operands[i] &&
            variant->operands[i]->kind == PATTERN_CONSTANT &&
            value_is_number(variant->operands[i]->constant))
            return true;
    return false;
}

// An op with several results cannot stand where one value belongs.
static bool check_results(BindingWalk *walk, const Pattern *pattern, uint32_t kinds) {
    bool has_several = false;
    for (uint32_t i = 0; !(kinds & KIND_LIST) && i < pattern->call->count; i++) {
        const Variant *variant = &pattern->call->variants[i];
        if (op_has_several_results(variant->op))
            has_several = true;
        else if (!has_number_for_tensor(variant))
            return true;
    }
    if (has_several)
        report_add(walk->pool->report, SEVERITY_WARNING, syntax_place(pattern->syntax),
                   "the rule '%s' can never match: `%s` has several results; pick one, as with [0]",
                   walk->rule->name, quote_syntax(walk->pool, pattern->syntax));
    return !has_several;
}

static bool walk_pattern(BindingWalk *walk, const Pattern *pattern, uint32_t kinds) {
    switch (pattern->kind) {
    case PATTERN_VARIABLE:
    case PATTERN_NAMED:
    case PATTERN_LET:
        return walk_binding(walk, pattern, kinds);
    case PATTERN_CALL:
        return check_results(walk, pattern, kinds) && walk_children(walk, pattern);
    case PATTERN_LIST:
        return walk_children(walk, pattern);
    case PATTERN_KINDED:
        return narrow(
                   walk, pattern, &kinds,
                   pattern->kinds |
                       (pattern->kinds & (KIND_LIST | KIND_TUPLE) ? KIND_LIST | KIND_TUPLE : 0)) &&
               walk_pattern(walk, pattern->inner, kinds);
    case PATTERN_GUARDED:
        for (uint32_t i = 0; i < pattern->guards->count; i++)
            VEC_PUSH(walk->pool, walk->bindings->guards, pattern->guards->items[i]);
        return walk_pattern(walk, pattern->inner, kinds);
    case PATTERN_SHARED:
        return walk_pattern(walk, pattern->inner, kinds);
    case PATTERN_RESULT:
    case PATTERN_ALL_RESULTS:
        return walk_pattern(walk, pattern->inner, ALL_KINDS);
    default:
        return true;
    }
}

bool lint_pattern(Pool *pool, const Rule *rule, KnownBindings *bindings) {
    uint32_t count = rule->slot_count;
    *bindings = (KnownBindings){.kinds = POOL_ARRAY(pool, uint32_t, count),
                                .values = POOL_ARRAY(pool, Value, count)};
    for (uint32_t i = 0; i < count; i++)
        bindings->kinds[i] = ALL_KINDS;
    BindingWalk walk = {
        pool, rule, bindings, POOL_ARRAY(pool, uint32_t, count), POOL_ARRAY(pool, bool, count), 0};
    for (uint32_t i = 0; i < rule->root_count; i++)
        if (!rule->roots[i].optional && !walk_pattern(&walk, rule->roots[i].pattern, ALL_KINDS))
            return false;
    for (uint32_t i = 0; i < rule->guards.count; i++)
        VEC_PUSH(pool, bindings->guards, rule->guards.items[i]);
    return true;
}
