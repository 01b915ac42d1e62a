// Ops that a rule cannot match where they are written out: one that is gone by the later stages and
// has no form, or one whose `means` clause is no pattern.
#include "check/common/quote.h"
#include "check/lint/lint.h"

// An op that `emits` another, as `aten.to` does, survives as that one.
static bool is_gone(const Op *op) {
    return (op->possible_tags & (TAG_COMPOSITE | TAG_DECOMPOSED)) &&
           !op_has_clause(op, CLAUSE_EMITS);
}

static bool names_only_gone_ops(const CallPattern *call) {
    for (uint32_t i = 0; i < call->count; i++)
        if (!is_gone(call->variants[i].op))
            return false;
    return true;
}

// A call that every match needs and that none can have, or NULL. `entered` has a flag for each LET.
static const Pattern *find_gone(const Pattern *pattern, bool *entered) {
    if (pattern->kind == PATTERN_LET) {
        if (entered[pattern->slot])
            return NULL;
        entered[pattern->slot] = true;
    }
    if (pattern->kind == PATTERN_RESULT && pattern->forms)
        return NULL;
    if (pattern->inner)
        return find_gone(pattern->inner, entered);
    if (pattern->kind == PATTERN_EITHER) {
        const Pattern *first = find_gone(pattern->children[0], entered);
        return first && find_gone(pattern->children[1], entered) ? first : NULL;
    }
    if (pattern->kind == PATTERN_CALL && !pattern->forms && names_only_gone_ops(pattern->call))
        return pattern;
    const Pattern *gone = NULL;
    for (uint32_t i = 0; !gone && i < pattern->count; i++)
        gone = find_gone(pattern->children[i], entered);
    return gone;
}

static void lint_meanings(Pool *pool, const Rule *rule) {
    const MeaningFault *fault = &rule->meaning_fault;
    if (fault->part)
        report_add(pool->report, SEVERITY_WARNING, syntax_place(fault->part),
                   "the rule '%s' cannot match %s where it is written out: %s", rule->name,
                   op_dotted(pool, fault->op->ref.family->name), fault->reason);
}

void lint_stages(Pool *pool, const Rule *rule) {
    lint_meanings(pool, rule);
    if (rule->stages & 1U << STAGE_PRE_GRAD)
        return;
    bool *entered = POOL_ARRAY(pool, bool, rule->slot_count);
    const Pattern *gone = NULL;
    for (uint32_t i = 0; !gone && i < rule->root_count; i++)
        if (!rule->roots[i].optional)
            gone = find_gone(rule->roots[i].pattern, entered);
    if (gone)
        report_add(pool->report, SEVERITY_WARNING, syntax_place(gone->syntax),
                   "the rule '%s' needs %s, which PyTorch decomposes after pre_grad; match it "
                   "there, or match the ops that it becomes",
                   rule->name, quote_ops(pool, gone));
}
