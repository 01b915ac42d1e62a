// Which forms suit a rule depends on what it makes.
//
// A rule *opens* an op if it replaces a call with the ops of its written-out form. It loses its
// forms, since it has nothing to do where the op is written out already.
//
// A *round trip* is a cast to float32, some ops, and a cast back to whatever dtype. On float32 both
// casts do nothing, and tracing leaves them out. A rule that fuses a round trip matches there too.
// One that only removes or moves the casts does not, and nor does one that keeps the old result:
// either would fire to no purpose, or for ever.
#include "dsl/compile.h"
#include "ops/shipped.h"

// Compares the ops that a replacement makes with those of some patterns.
typedef struct Comparison {
    Pool *pool;
    const Family *ignored; // counts as another op
    Table seen;            // the patterns, their op families, and the expressions walked so far
    bool *reads;           // by slot
    bool makes_some, makes_other;
} Comparison;

static Comparison start_comparison(Pool *pool, uint32_t slot_count) {
    return (Comparison){.pool = pool, .reads = POOL_ARRAY(pool, bool, slot_count)};
}

static bool first_sight(Comparison *comparison, const void *thing) {
    if (table_get(&comparison->seen, (uintptr_t)thing))
        return false;
    table_add(comparison->pool, &comparison->seen, (uintptr_t)thing, thing);
    return true;
}

static bool note_families(const Pattern *pattern, void *comparison) {
    if (!first_sight(comparison, pattern))
        return false;
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++)
        first_sight(comparison, pattern->call->variants[i].op->ref.family);
    FOR_EACH_FORM (pattern, form)
        note_families(form->pattern, comparison);
    return pattern_any_part(pattern, note_families, comparison);
}

// The slots of a def's body are its own, so there `in_rule` is false.
static void note_made(Comparison *comparison, const Expr *expr, bool in_rule) {
    if (!first_sight(comparison, expr))
        return;
    if (expr->kind == EXPR_DEF)
        note_made(comparison, expr->global->body, false);
    if (expr->kind == EXPR_SLOT && in_rule)
        comparison->reads[expr->slot] = true;
    if (expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_OP) {
        const Family *family = ((const OpRef *)expr->constant.pointer)->family;
        if (family != comparison->ignored && table_get(&comparison->seen, (uintptr_t)family))
            comparison->makes_some = true;
        else
            comparison->makes_other = true;
    }
    // An attribute such as `y.shape` keeps no node.
    for (uint32_t i = 0; i < expr->count && expr->kind != EXPR_ATTRIBUTE; i++)
        note_made(comparison, expr->children[i], in_rule);
}

void drop_forms_if_opening(Scope *scope, const Rule *rule) {
    if (rule->root_count != 1 || rule->replacements.count != 1)
        return;
    Pattern *call = (Pattern *)pattern_core(rule->roots[0].pattern);
    if (call->kind != PATTERN_CALL || !call->forms)
        return;
    for (uint32_t i = 0; i < call->count; i++)
        if (call->children[i]->depth)
            return;
    Comparison comparison = start_comparison(scope->compiler->pool, scope->compiler->slot_count);
    comparison.ignored = call->call->variants[0].op->ref.family;
    FOR_EACH_FORM (call, form)
        note_families(form->pattern, &comparison);
    note_made(&comparison, rule->replacements.items[0], true);
    if (comparison.makes_some && !comparison.makes_other)
        call->forms = NULL;
}

// ---- Round trips ----

typedef struct TripSearch {
    Compiler *compiler;
    const Rule *rule;
    Comparison made; // filled in at the first cast back
    bool widens;     // some op beneath that cast is given the dtype float32
} TripSearch;

static bool is_call_of(const Pattern *pattern, const char *family) {
    return pattern->kind == PATTERN_CALL &&
           same_text(pattern->call->variants[0].op->ref.family->name, family);
}

static bool is_cast(const Pattern *pattern) {
    return is_call_of(pattern, "aten::to") || is_call_of(pattern, "aten::type_as") ||
           is_call_of(pattern, "prims::convert_element_type");
}

static bool is_cast_back(const Pattern *pattern) {
    if (!is_call_of(pattern, "aten::to") && !is_call_of(pattern, "aten::type_as"))
        return false;
    if (pattern->count != 2 || pattern_core(pattern->children[1])->kind == PATTERN_CONSTANT)
        return false;
    const Pattern *source = pattern_core(pattern->children[0]);
    if (source->kind == PATTERN_RESULT)
        source = pattern_core(source->inner);
    return source->kind == PATTERN_CALL && !is_cast(source);
}

static bool is_float32(const Pattern *pattern) {
    return pattern->kind == PATTERN_CONSTANT && pattern->constant.kind == VALUE_DTYPE &&
           pattern->constant.dtype == dtype_named("float32");
}

static void allow_elision(Compiler *compiler, const Pattern *cast, FormKind kind) {
    if (!table_get(&compiler->elidable, (uintptr_t)cast->syntax))
        table_add(compiler->pool, &compiler->elidable, (uintptr_t)cast->syntax,
                  pool_copy(compiler->pool, &kind, sizeof kind));
}

static bool note_widening(const Pattern *pattern, void *context) {
    TripSearch *search = context;
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->count; i++) {
        if (!is_float32(pattern->children[i]))
            continue;
        search->widens = true;
        if (is_call_of(pattern, "aten::to"))
            allow_elision(search->compiler, pattern, FORM_ELIDED_WITHIN);
    }
    return false;
}

static void walk(TripSearch *search, const Pattern *pattern,
                 bool (*visit)(const Pattern *, void *)) {
    bool *seen = POOL_ARRAY(search->compiler->pool, bool, search->rule->slot_count);
    pattern_any(pattern, seen, visit, search);
}

static const Comparison *compare_sides(TripSearch *search) {
    const Rule *rule = search->rule;
    if (search->made.pool)
        return &search->made;
    search->made = start_comparison(search->compiler->pool, rule->slot_count);
    for (uint32_t i = 0; i < rule->root_count; i++)
        note_families(rule->roots[i].pattern, &search->made);
    for (uint32_t i = 0; i < rule->replacements.count; i++)
        note_made(&search->made, rule->replacements.items[i], true);
    return &search->made;
}

static bool is_read(const Comparison *made, const Pattern *pattern) {
    for (; pattern_is_modifier(pattern); pattern = pattern->inner)
        if (pattern->slot != NO_SLOT && made->reads[pattern->slot])
            return true;
    return false;
}

static bool note_round_trip(const Pattern *pattern, void *context) {
    TripSearch *search = context;
    if (!is_cast_back(pattern))
        return false;
    const Comparison *made = compare_sides(search);
    if (!made->makes_other || is_read(made, pattern->children[0]))
        return false;
    search->widens = false;
    walk(search, pattern->children[0], note_widening);
    if (search->widens || is_call_of(pattern, "aten::type_as"))
        allow_elision(search->compiler, pattern, FORM_ELIDED);
    return false;
}

void find_round_trips(Compiler *compiler, const Rule *rule) {
    if (syntax_is_shipped(rule->syntax) || !(rule->stages & TRACED_STAGES))
        return;
    TripSearch search = {.compiler = compiler, .rule = rule};
    for (uint32_t i = 0; i < rule->root_count; i++)
        walk(&search, rule->roots[i].pattern, note_round_trip);
}
