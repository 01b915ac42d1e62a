#include "matcher/automaton.h"

#include "eval/eval.h"

enum { MOST_DEMANDS = 8, MAX_ITEMS = 1000000 };

// An argument must meet at least one of these.
typedef struct Demands {
    uint64_t list[MOST_DEMANDS];
    uint32_t count;
} Demands;

// False if the pattern can match without meeting any demand that has a key.
static bool add_demands(Pool *pool, const Pattern *pattern, const Parameter *parameter,
                        Demands *demands) {
    pattern = pattern_core(pattern);
    FOR_EACH_FORM (pattern, form)
        if (!add_demands(pool, form->pattern, parameter, demands))
            return false;
    if (pattern->kind == PATTERN_EITHER)
        return add_demands(pool, pattern->children[0], parameter, demands) &&
               add_demands(pool, pattern->children[1], parameter, demands);
    if (pattern->kind == PATTERN_RESULT)
        return add_demands(pool, pattern->inner, parameter, demands);
    if (demands->count == MOST_DEMANDS)
        return false;
    if (pattern->kind == PATTERN_CALL)
        demands->list[demands->count++] = demand_of_item(pattern->call->item);
    else if (pattern->kind == PATTERN_CONSTANT && parameter->role == ROLE_PLAIN)
        demands->list[demands->count++] =
            value_equivalence_hash(parameter_normalize(pool, parameter, pattern->constant));
    else
        return false;
    return true;
}

// The demands of the argument whose buckets are the emptiest so far.
static Demands rarest_demands(const Automaton *automaton, const Variant *variant) {
    Demands best = {.count = 1};
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; i < variant->op->signature.count; i++) {
        Demands demands = {.count = 0};
        const Parameter *parameter = &variant->op->signature.parameters[i];
        if (!variant->operands[i] ||
            !add_demands(automaton->program->pool, variant->operands[i], parameter, &demands))
            continue;
        // Nearly every node has an argument's default, so that is the worst demand to file under.
        bool is_default = variant->operands[i]->kind == PATTERN_CONSTANT &&
                          value_identical(variant->operands[i]->constant, parameter->fallback);
        uint64_t crowd = is_default ? UINT32_MAX : 0;
        for (uint32_t j = 0; j < demands.count; j++) {
            const Bucket *bucket =
                table_get(&automaton->by_demand, demand_key(variant->op, demands.list[j]));
            crowd += bucket ? bucket->count : 0;
        }
        if (crowd < least) {
            least = crowd;
            best = demands;
        }
    }
    return best;
}

static void file_in(Pool *pool, Bucket *bucket, const CallPattern *call, const Variant *variant) {
    Candidate candidate = {call, variant, bucket->first};
    bucket->first = pool_copy(pool, &candidate, sizeof candidate);
    bucket->count++;
}

static void file_variant(Automaton *automaton, const CallPattern *call, const Variant *variant) {
    Pool *pool = automaton->program->pool;
    Demands demands = rarest_demands(automaton, variant);
    file_in(pool, &automaton->by_op[variant->op->id], call, variant);
    for (uint32_t i = 0; i < demands.count; i++) {
        uint64_t key = demand_key(variant->op, demands.list[i]);
        Bucket *bucket = table_get(&automaton->by_demand, key);
        if (!bucket) {
            bucket = POOL_NEW(pool, Bucket);
            table_add(pool, &automaton->by_demand, key, bucket);
        }
        file_in(pool, bucket, call, variant);
    }
}

static bool add_items(const Pattern *pattern, void *context) {
    Automaton *automaton = context;
    FOR_EACH_FORM (pattern, form)
        if (form->stages & 1U << automaton->stage)
            add_items(form->pattern, automaton);
    if (pattern->kind == PATTERN_CALL) {
        const CallPattern *call = pattern->call;
        if (automaton->items[call->item].pattern)
            return false;
        automaton->items[call->item].pattern = pattern;
        for (uint32_t i = 0; i < call->count; i++)
            file_variant(automaton, call, &call->variants[i]);
    }
    return pattern_any_part(pattern, add_items, automaton);
}

// A root that picks a result is anchored at the op that has it.
static void anchor_rule(Automaton *automaton, const Pattern *pattern, const Rule *rule) {
    FOR_EACH_FORM (pattern, form)
        if (form->stages & 1U << automaton->stage)
            anchor_rule(automaton, form->pattern, rule);
    if (pattern->kind == PATTERN_CALL) {
        VEC_PUSH(automaton->program->pool, automaton->items[pattern->call->item].rules, rule);
    } else if (pattern->kind == PATTERN_EITHER) {
        anchor_rule(automaton, pattern->children[0], rule);
        anchor_rule(automaton, pattern->children[1], rule);
    } else {
        anchor_rule(automaton, pattern->inner, rule);
    }
}

static void add_phase(Automaton *automaton, int64_t phase) {
    uint32_t place = automaton->phases.count;
    while (place && automaton->phases.items[place - 1] > phase)
        place--;
    if (place && automaton->phases.items[place - 1] == phase)
        return;
    VEC_PUSH(automaton->program->pool, automaton->phases, phase);
    int64_t *at = automaton->phases.items + place;
    memmove(at + 1, at, (automaton->phases.count - place - 1) * sizeof *at);
    *at = phase;
}

void automaton_build(Automaton *automaton, const Program *program, Stage stage) {
    *automaton = (Automaton){.program = program,
                             .stage = stage,
                             .item_count = program->items.count,
                             .op_count = program->ops.op_count};
    if (automaton->item_count > MAX_ITEMS)
        report_fail(program->pool->report, NOWHERE,
                    "the rules have more distinct sub-patterns than the limit of %d", MAX_ITEMS);
    automaton->items = POOL_ARRAY(program->pool, Item, automaton->item_count);
    automaton->by_op = POOL_ARRAY(program->pool, Bucket, automaton->op_count);
    for (uint32_t i = 0; i < program->rules.count; i++) {
        const Rule *rule = program->rules.items[i];
        if (!(rule->stages & 1U << stage))
            continue;
        for (uint32_t j = 0; j < rule->root_count; j++)
            add_items(rule->roots[j].pattern, automaton);
        anchor_rule(automaton, rule->roots[rule->anchor].pattern, rule);
        add_phase(automaton, rule->phase);
        automaton->rule_count++;
        automaton->has_once |= rule->once;
        automaton->depth = rule->depth > automaton->depth ? rule->depth : automaton->depth;
    }
}
