// The ops that a pattern needs, and that the graph lacks altogether.
#include "check/common/quote.h"
#include "check/explain/explainer.h"

enum { MAX_STEPS = 10000 };

typedef struct AbsenceSearch {
    const Explanation *explanation;
    bool within;
    uint32_t steps;
} AbsenceSearch;

static void note_op(Explanation *explanation, const char *name) {
    table_intern(explanation->pool, &explanation->ops, name, strlen(name));
}

static bool same_name(const void *entry, const void *name) {
    return same_text(entry, name);
}

static bool has_op(const Explanation *explanation, const char *name) {
    return table_find(&explanation->ops, hash_string(name), same_name, name) != NULL;
}

void note_graph_ops(Explainer *explainer) {
    Analysis *analysis = explainer->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    bool *seen = POOL_ARRAY(analysis->scratch, bool, analysis->call_infos.count);
    FOR_EACH_NODE (analysis->graph, node) {
        const CallInfo *info = analysis_call_info(analysis, node);
        for (uint32_t i = 0; !seen[info->id] && i < info->bound_call_count; i++) {
            note_op(explainer->explanation, info->bound_calls[i].op->name);
            note_op(explainer->explanation, info->bound_calls[i].op->ref.family->name);
        }
        seen[info->id] = true;
    }
    pool_release(analysis->scratch, mark);
}

static bool has_some_op(const Explanation *explanation, const CallPattern *call) {
    for (uint32_t i = 0; i < call->count; i++) {
        const OpRef *named = call->variants[i].named;
        if (has_op(explanation, named->op ? named->op->name : named->family->name))
            return true;
    }
    return false;
}

// A part of the pattern that every match needs and whose ops the graph lacks, or NULL. It is a
// call, or alternatives that are all absent.
static const Pattern *find_absent(AbsenceSearch *search, const Pattern *pattern, bool is_root) {
    if (++search->steps > MAX_STEPS || (pattern->kind == PATTERN_EACH && !is_root))
        return NULL;
    if (pattern->kind == PATTERN_OPERAND)
        return NULL;
    FOR_EACH_FORM (pattern, form) {
        AbsenceSearch whole = {search->explanation, .within = true};
        if ((form->stages & 1U << search->explanation->stage) &&
            !find_absent(&whole, form->pattern, is_root))
            return NULL;
    }
    if (pattern->inner)
        return find_absent(search, pattern->inner, is_root);
    if (pattern->kind == PATTERN_EITHER) {
        const Pattern *first = find_absent(search, pattern->children[0], is_root);
        const Pattern *second = first ? find_absent(search, pattern->children[1], is_root) : NULL;
        return !second ? NULL : search->within ? first : pattern;
    }
    if (pattern->kind == PATTERN_CALL && !has_some_op(search->explanation, pattern->call))
        return pattern;
    const Pattern *absent = NULL;
    for (uint32_t i = 0; search->within && !absent && i < pattern->count; i++)
        absent = find_absent(search, pattern->children[i], false);
    return absent;
}

static bool has_forms(const Explanation *explanation, const Pattern *pattern) {
    FOR_EACH_FORM (pattern, form)
        if (form->stages & 1U << explanation->stage)
            return true;
    return false;
}

bool may_be_idle(const Explanation *explanation, const Op *op) {
    if (op_list_has(&explanation->lists.idle, op))
        return true;
    if (takes_list(op))
        return false;
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if ((op->clauses.items[i].tags & TAG_ELIDABLE) && !op->clauses.items[i].condition)
            return true;
    return false;
}

Cause why_absent(const Explanation *explanation, const Pattern *call) {
    if (explanation->stage == STAGE_PRE_GRAD || has_forms(explanation, call))
        return CAUSE_NONE;
    if (has_some_op(explanation, call->call))
        return CAUSE_NONE;
    const Op *op = call->call->variants[0].op;
    if (op->signature.count && op->signature.parameters[0].written && !op_needs_wrapper(op))
        return CAUSE_FUNCTIONALIZED;
    // `reshape` and `to` survive as ops that they match.
    if (may_be_idle(explanation, op) && op_has_clause(op, CLAUSE_MATCHES))
        return CAUSE_NONE;
    if (op_list_has(&explanation->lists.decomposable, op))
        return CAUSE_DECOMPOSED;
    for (uint32_t i = 0; i < call->call->count; i++)
        if (!(call->call->variants[i].op->possible_tags & (TAG_COMPOSITE | TAG_DECOMPOSED)))
            return CAUSE_NONE;
    return CAUSE_DECOMPOSED;
}

static const char *say_cause(const Explanation *explanation, const Pattern *absent) {
    if (absent->kind != PATTERN_CALL)
        return "";
    Pool *pool = explanation->pool;
    const Op *op = absent->call->variants[0].op;
    const char *in_place = pool_format(pool, "%s_", op->ref.family->name);
    if (has_op(explanation, in_place))
        return pool_format(pool, ", only its in-place form, %s", op_dotted(pool, in_place));
    if (has_forms(explanation, absent))
        return ", as a call or written out";
    Cause cause = why_absent(explanation, absent);
    if (cause == CAUSE_FUNCTIONALIZED)
        return ", since PyTorch functionalizes in-place ops after pre_grad";
    if (cause == CAUSE_DECOMPOSED && may_be_idle(explanation, op))
        return ", which is dropped, or traced into other ops, after pre_grad";
    if (cause == CAUSE_DECOMPOSED && (op->possible_tags & TAG_COMPOSITE))
        return ", which is traced into other ops after pre_grad";
    if (cause == CAUSE_DECOMPOSED)
        return ", which Inductor decomposes after pre_grad";
    if (explanation->stage != STAGE_PRE_GRAD && may_be_idle(explanation, op))
        return ", which PyTorch drops where it changes nothing";
    return "";
}

const char *say_absent_op(const Explanation *explanation, const Rule *rule, bool within) {
    const Pattern *absent = find_absent(&(AbsenceSearch){.explanation = explanation},
                                        rule->roots[rule->anchor].pattern, true);
    AbsenceSearch search = {explanation, .within = true};
    for (uint32_t i = 0; within && !absent && i < rule->root_count; i++)
        if (!rule->roots[i].optional)
            absent = find_absent(&search, rule->roots[i].pattern, true);
    if (!absent)
        return NULL;
    return pool_format(explanation->pool, "the graph has no %s%s",
                       quote_ops(explanation->pool, absent), say_cause(explanation, absent));
}
