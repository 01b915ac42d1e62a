// Rules whose every match an earlier, unguarded rule also takes: in each of its stages, each
// instance of the later pattern is matched by some earlier one.
#include "check/common/quote.h"
#include "check/lint/instance.h"
#include "check/lint/lint.h"

enum { MAX_INSTANCES = 4096, MAX_NAMED = 4, FILTER_DEPTH = 4 };

static uint64_t bit_of(uint64_t hash, uint32_t depth) {
    return 1ULL << (hash_mix(hash_mix(UINT64_MAX, depth), hash) % 64);
}

static uint64_t bit_of_op(const OpRef *ref, uint32_t depth) {
    return bit_of(ref->family->overloads.items[0]->id, depth);
}

static uint64_t bit_of_constant(Value constant, uint32_t depth) {
    bool is_one = value_is_sequence(constant) && constant.count == 1;
    return bit_of(value_equivalence_hash(is_one ? constant.items[0] : constant), depth);
}

// Whether some overload has a default for the argument, so that the other rule may leave it out.
static bool is_some_default(const CallPattern *call, const Pattern *argument) {
    for (const Variant *at = call->variants; at < call->variants + call->count; at++)
        for (uint32_t i = 0; i < at->op->signature.count; i++)
            if (at->operands[i] == argument &&
                at->op->signature.parameters[i].fallback.kind != VALUE_UNSET)
                return true;
    return false;
}

// A Bloom filter of the ops and constants that every match has, each with its depth. An instance
// that lacks one of the bits cannot match, which rules out most pairs of rules at once.
static uint64_t required_bits(const Pattern *pattern, uint32_t depth) {
    if (pattern_is_modifier(pattern) || pattern->kind == PATTERN_RESULT)
        return required_bits(pattern->inner, depth);
    if (pattern->kind != PATTERN_CALL || depth > FILTER_DEPTH)
        return 0;
    const Variant *first = pattern->call->variants;
    bool is_one_op = first->named == first[pattern->call->count - 1].named;
    uint64_t bits = is_one_op ? bit_of_op(first->named, depth) : 0;
    for (uint32_t i = 0; i < pattern->count; i++)
        if (pattern->children[i]->kind != PATTERN_CONSTANT)
            bits |= required_bits(pattern->children[i], depth + 1);
        else if (!is_some_default(pattern->call, pattern->children[i]))
            bits |= bit_of_constant(pattern->children[i]->constant, depth + 1);
    return bits;
}

// The op, and those that a pattern may take it for.
static uint64_t bits_of_equals(const OpRef *ref, uint32_t depth) {
    uint64_t bits = bit_of_op(ref, depth);
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        for (uint32_t j = 0; j < op->clauses.count; j++) {
            const Expr *equal = plain_equal(&op->clauses.items[j]);
            bits |= equal ? bit_of_op(equal->children[0]->constant.pointer, depth) : 0;
        }
    }
    return bits;
}

// The filter of required_bits, for the ops and constants that the instance has.
static uint64_t present_bits(const InstancePart *part, uint32_t depth) {
    bool is_call = part->kind == PART_CALL;
    if (part->kind == PART_CONSTANT)
        return bit_of_constant(part->constant, depth);
    if (depth > FILTER_DEPTH || (!is_call && part->kind != PART_RESULT))
        return 0;
    uint64_t bits = is_call ? bits_of_equals(part->named, depth) : 0;
    for (uint32_t i = 0; i < part->children.count; i++)
        bits |= present_bits(part->children.items[i], depth + is_call);
    return bits;
}

// Whether `earlier` is tried first, and has no guard, `once` or stricter check that could let
// `rule` fire where both match.
static bool goes_first(const Rule *earlier, const Rule *rule) {
    uint32_t further = rule->allowances & ~earlier->allowances & ~(uint32_t)ALLOW_FASTMATH;
    if (earlier->phase != rule->phase || (earlier->for_inference && !rule->for_inference))
        return false;
    return !earlier->guards.count && !earlier->once && !further &&
           (earlier->priority != rule->priority ? earlier->priority > rule->priority
                                                : earlier->index < rule->index);
}

typedef VEC(const Rule *) RuleVec;

static void note_shadower(Pool *pool, RuleVec *shadowers, const Rule *shadower) {
    for (uint32_t i = 0; i < shadowers->count; i++)
        if (shadowers->items[i] == shadower)
            return;
    VEC_PUSH(pool, *shadowers, shadower);
}

// The earlier rules that together take every match of the rule. Empty if some match is left to it.
static RuleVec find_shadowers(Pool *pool, const Program *program, const uint64_t *required,
                              const Rule *rule) {
    RuleVec shadowers = {0};
    Instances instance = {.pool = pool, .rule = rule};
    for (uint32_t count = 0; instances_next(&instance); count++) {
        if (count == MAX_INSTANCES || !instance.faithful)
            return (RuleVec){0};
        uint32_t stages = rule->stages;
        uint64_t present = present_bits(instance.roots[rule->anchor], 0);
        for (uint32_t i = 0; stages && i < program->rules.count; i++) {
            const Rule *earlier = program->rules.items[i];
            if ((required[i] & ~present) || !(earlier->stages & stages) ||
                !goes_first(earlier, rule) || !subsumes_instance(pool, earlier, &instance))
                continue;
            stages &= ~earlier->stages;
            note_shadower(pool, &shadowers, earlier);
        }
        if (stages)
            return (RuleVec){0};
    }
    return shadowers;
}

static void warn_shadowed(Pool *pool, const Rule *rule, RuleVec shadowers) {
    Text names = {.pool = pool};
    for (uint32_t i = 0; i < shadowers.count && i < MAX_NAMED; i++)
        text_format(&names, "%s'%s' (%s)", i ? " or " : "", shadowers.items[i]->name,
                    quote_line(pool, syntax_place(shadowers.items[i]->syntax)));
    report_add(
        pool->report, SEVERITY_WARNING, syntax_place(rule->syntax),
        "the rule '%s' is shadowed: every match of it is taken first by the unguarded rule "
        "%s%s, so it fires only where that is refused; give it a higher priority, or remove it",
        rule->name, text_string(&names), shadowers.count > MAX_NAMED ? " or another" : "");
}

void lint_shadows(Pool *pool, const Program *program) {
    uint64_t *required = POOL_ARRAY(pool, uint64_t, program->rules.count);
    for (uint32_t i = 0; i < program->rules.count; i++) {
        const Rule *rule = program->rules.items[i];
        required[i] = required_bits(rule->roots[rule->anchor].pattern, 0);
    }
    for (uint32_t i = 0; i < program->rules.count; i++) {
        report_poll(pool->report);
        PoolMark mark = pool_mark(pool);
        RuleVec shadowers = find_shadowers(pool, program, required, program->rules.items[i]);
        if (shadowers.count)
            warn_shadowed(pool, program->rules.items[i], shadowers);
        pool_release(pool, mark);
    }
}
