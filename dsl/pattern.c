// Making patterns, and measuring them as they are made.
#include "dsl/compile.h"
#include "ops/shipped.h"

bool pattern_any_part(const Pattern *pattern, bool (*visit)(const Pattern *, void *),
                      void *context) {
    if (pattern->inner && visit(pattern->inner, context))
        return true;
    for (uint32_t i = 0; i < pattern->count; i++)
        if (visit(pattern->children[i], context))
            return true;
    for (uint32_t i = 0; pattern->kind == PATTERN_EACH && i < pattern->each->count; i++)
        if (visit(pattern->each->collections[i], context))
            return true;
    return pattern->kind == PATTERN_RESULT && pattern->index && visit(pattern->index, context);
}

typedef struct PatternWalk {
    bool *seen;
    bool (*visit)(const Pattern *, void *);
    void *context;
} PatternWalk;

static bool walk_into(const Pattern *pattern, void *context) {
    const PatternWalk *walk = context;
    if (pattern->kind == PATTERN_LET) {
        if (walk->seen[pattern->slot])
            return false;
        walk->seen[pattern->slot] = true;
    }
    return walk->visit(pattern, walk->context) || pattern_any_part(pattern, walk_into, context);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the walk writes to `seen`
bool pattern_any(const Pattern *pattern, bool *seen, bool (*visit)(const Pattern *, void *),
                 void *context) {
    return walk_into(pattern, &(PatternWalk){seen, visit, context});
}

static void check_size(const Scope *scope, const Syntax *at, uint32_t size) {
    if (size > MAX_PATTERN_SIZE)
        scope_fail_limit(scope, at, "with its names written out, the pattern has more parts",
                         MAX_PATTERN_SIZE);
}

Pattern *pattern_new(Scope *scope, PatternKind kind, const Syntax *syntax, const Pattern *inner) {
    check_size(scope, syntax, ++scope->compiler->patterns);
    scope_add_parts(scope, syntax, 1);
    Pattern *pattern = pool_take(scope->compiler->pool, sizeof *pattern);
    *pattern = (Pattern){.kind = kind, .slot = NO_SLOT, .syntax = syntax, .inner = inner};
    return pattern;
}

static bool absorb(const Pattern *part, void *context) {
    Pattern *whole = context;
    whole->depth = part->depth > whole->depth ? part->depth : whole->depth;
    whole->height = part->height > whole->height ? part->height : whole->height;
    whole->faulty |= part->faulty;
    whole->weight += whole->kind == PATTERN_CALL ? 0 : part->weight;
    return whole->weight > MAX_PATTERN_SIZE;
}

static uint64_t shape_of(const Pattern *pattern) {
    uint64_t shape = pattern->kind;
    switch (pattern->kind) {
    case PATTERN_ANY:
    case PATTERN_VARIABLE:
    case PATTERN_COMPUTED:
        return 0;
    case PATTERN_CONSTANT:
        return hash_mix(shape, value_equivalence_hash(pattern->constant));
    case PATTERN_CALL:
        return pattern->shape;
    case PATTERN_EITHER:
    case PATTERN_LIST:
        for (uint32_t i = 0; i < pattern->count; i++)
            shape = hash_mix(shape + 1, pattern->children[i]->shape);
        return shape;
    case PATTERN_RESULT:
    case PATTERN_ALL_RESULTS:
    case PATTERN_SPLICE:
    case PATTERN_EACH:
        return hash_mix(shape, pattern->inner->shape);
    default:
        return pattern->inner->shape;
    }
}

const Pattern *pattern_finish(Scope *scope, Pattern *pattern) {
    pattern_any_part(pattern, absorb, pattern);
    pattern->depth += pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_RESULT ||
                      pattern->kind == PATTERN_ALL_RESULTS;
    pattern->shape = shape_of(pattern);
    scope_check_depth(scope, pattern->syntax, ++pattern->height);
    check_size(scope, pattern->syntax, ++pattern->weight);
    return pattern;
}

const Pattern *pattern_wrap(Scope *scope, PatternKind kind, const Syntax *syntax,
                            const Pattern *inner, uint32_t slot) {
    Pattern *pattern = pattern_new(scope, kind, syntax, inner);
    pattern->slot = slot;
    return pattern_finish(scope, pattern);
}

const Pattern *pattern_constant(Scope *scope, const Syntax *syntax, Value value) {
    if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        value = value_text(VALUE_NAME, ref_name(ref));
    }
    Pattern *pattern = pattern_new(scope, PATTERN_CONSTANT, syntax, NULL);
    pattern->constant = value;
    return pattern_finish(scope, pattern);
}

const Pattern *pattern_either(Scope *scope, const Syntax *syntax, const Pattern *first,
                              const Pattern *second, uint32_t slot) {
    Pattern *pattern = pattern_new(scope, PATTERN_EITHER, syntax, NULL);
    pattern->slot = slot;
    pattern->children = POOL_ARRAY(scope->compiler->pool, const Pattern *, 2);
    pattern->children[pattern->count++] = first;
    pattern->children[pattern->count++] = second;
    return pattern_finish(scope, pattern);
}

// Whether the pattern has an op of the rule's own, beneath an OpForm's parameter, that is not
// shared.
static bool has_inner_operand(const Pattern *pattern, void *in_operand) {
    if (!pattern->depth || pattern->kind == PATTERN_SHARED)
        return false;
    bool is_rules_own = in_operand && !syntax_is_shipped(pattern->syntax);
    if (is_rules_own && !pattern_is_modifier(pattern))
        return true;
    return pattern_any_part(pattern, has_inner_operand,
                            pattern->kind == PATTERN_OPERAND ? (void *)pattern : in_operand);
}

// All beneath a shared node is shared. So a form may share the cast in `silu(x)`, but not that in
// `silu(linear(x, w))`: a product that has other users would be computed twice.
const Pattern *pattern_shared(Scope *scope, const Syntax *syntax, const Pattern *inner) {
    if (syntax_describes_torch(syntax) && has_inner_operand(inner, NULL))
        return inner;
    return pattern_wrap(scope, PATTERN_SHARED, syntax, inner, NO_SLOT);
}

const Pattern *pattern_guarded(Scope *scope, const Pattern *inner, const ExprVec *guards) {
    Pattern *pattern = pattern_new(scope, PATTERN_GUARDED, inner->syntax, inner);
    pattern->guards = guards;
    return pattern_finish(scope, pattern);
}
