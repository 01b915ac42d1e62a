// Facts from an op's schema and clauses. A condition that cannot be decided counts as "may".
#include "eval/eval.h"

// For each input of a node, how surely it is in a set.
typedef struct InputSet {
    const CallInfo *info;
    uint8_t *truths;
} InputSet;

Evaluator clause_evaluator(Analysis *analysis, const CallInfo *info, NodeId node) {
    return (Evaluator){.analysis = analysis,
                       .scratch = analysis->scratch,
                       .hole_classes = info ? info->input_classes : NULL,
                       .node = node};
}

Value *clause_frame(Evaluator *evaluator, const Op *op, const Clause *clause,
                    const Value *operands) {
    Value *frame = POOL_ARRAY(evaluator->scratch, Value, clause->slot_count);
    return memcpy(frame, operands, op->signature.count * sizeof *frame);
}

Truth clause_holds(Evaluator *evaluator, const Op *op, const Clause *clause,
                   const Value *operands) {
    if (!clause->condition)
        return TRUTH_YES;
    return evaluate_truth(evaluator, clause->condition,
                          clause_frame(evaluator, op, clause, operands));
}

Tags facts_tags(Evaluator *evaluator, const Op *op, const Value *operands, Tags *certain) {
    Tags possible = 0;
    *certain = 0;
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        Tags tags = clause->tags & ~TAG_FAILS;
        Truth holds = tags ? clause_holds(evaluator, op, clause, operands) : TRUTH_NO;
        possible |= holds != TRUTH_NO ? tags : 0;
        *certain |= holds == TRUTH_YES ? tags : 0;
    }
    return possible;
}

// Whether a clause that gives the bit `tag`, or the word `name`, holds of a node.
static Truth node_has(Analysis *analysis, NodeId node, Tags tag, const char *name) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->kind != CALL_OP)
        return info->kind == CALL_OPAQUE ? TRUTH_MAYBE : TRUTH_NO;
    Evaluator evaluator = clause_evaluator(analysis, info, node);
    const Op *op = info->bound_calls[0].op;
    Truth has = TRUTH_NO;
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if ((op->clauses.items[i].tags & tag) ||
            (name && clause_gives_tag(&op->clauses.items[i], name)))
            has = truth_or(has, clause_holds(&evaluator, op, &op->clauses.items[i],
                                             info->bound_calls[0].operands));
    return has;
}

Truth facts_node_has(Analysis *analysis, NodeId node, Tags tag) {
    return node_has(analysis, node, tag, NULL);
}

Truth facts_has_tag(Analysis *analysis, NodeId node, const char *tag) {
    return node_has(analysis, node, 0, tag);
}

static InputSet new_set(Evaluator *evaluator, const CallInfo *info, Truth all) {
    uint8_t *truths = pool_take(evaluator->scratch, info->input_count);
    return (InputSet){info, memset(truths, (int)all, info->input_count)};
}

static void add_holes(InputSet set, Value operand, Truth truth) {
    if (operand.kind == VALUE_HOLE)
        set.truths[operand.count] = (uint8_t)truth_or(set.truths[operand.count], truth);
    for (uint32_t i = 0; value_has_items(operand) && operand.has_holes && i < operand.count; i++)
        add_holes(set, operand.items[i], truth);
}

// Those of the set that may have storage.
static Inputs keep_set(Evaluator *evaluator, InputSet set) {
    IdVec kept = {0};
    for (uint32_t i = 0; i < set.info->input_count; i++) {
        ValueClass value_class = set.info->input_classes[i];
        if (set.truths[i] && (value_class == CLASS_TENSOR || value_class == CLASS_TENSORS ||
                              value_class == CLASS_ANY))
            VEC_PUSH(evaluator->analysis->pool, kept, i);
    }
    return (Inputs){kept.items, kept.count};
}

// Adds what the clauses of one kind list. False if the op has none.
static bool add_clauses(Evaluator *evaluator, ClauseKind kind, InputSet set, bool *lists_result) {
    const BoundCall *bound = &set.info->bound_calls[0];
    const Op *op = bound->op;
    bool found = false;
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind != kind)
            continue;
        found = true;
        Truth holds =
            clause->count ? clause_holds(evaluator, op, clause, bound->operands) : TRUTH_NO;
        for (uint32_t j = 0; holds != TRUTH_NO && j < clause->count; j++) {
            if (clause->parameters[j] < op->signature.count)
                add_holes(set, bound->operands[clause->parameters[j]], holds);
            else if (clause->parameters[j] > op->signature.count)
                add_holes(set, bound->operands[op->signature.count], holds);
            else if (lists_result)
                *lists_result = true;
        }
    }
    return found;
}

static void add_schema_aliases(InputSet set, bool only_written) {
    const BoundCall *bound = &set.info->bound_calls[0];
    const Op *op = bound->op;
    for (uint32_t i = 0; i < op->result_count; i++) {
        const Parameter *result = &op->results[i];
        for (uint32_t j = 0;
             (only_written ? result->written : result->alias) && j < op->signature.count; j++) {
            const Parameter *parameter = &op->signature.parameters[j];
            if (result->alias == '*' ||
                (parameter->alias == result->alias && (result->alias || parameter->written)))
                add_holes(set, bound->operands[j], result->alias == '*' ? TRUTH_MAYBE : TRUTH_YES);
        }
    }
}

static void find_storage_facts(Evaluator *evaluator, const CallInfo *info, Facts *facts) {
    const BoundCall *bound = &info->bound_calls[0];
    InputSet writes = new_set(evaluator, info, TRUTH_NO);
    for (uint32_t i = 0; i < bound->op->signature.count; i++)
        if (bound->op->signature.parameters[i].written)
            add_holes(writes, bound->operands[i], TRUTH_YES);
    add_clauses(evaluator, CLAUSE_WRITES, writes, NULL);
    facts->writes = keep_set(evaluator, writes);

    InputSet aliases = new_set(evaluator, info, TRUTH_NO);
    if (!add_clauses(evaluator, CLAUSE_ALIASES, aliases, NULL))
        add_schema_aliases(aliases, false);
    add_schema_aliases(aliases, true);
    facts->aliases = keep_set(evaluator, aliases);
    facts->aliases_surely =
        facts->aliases.count == 1 && aliases.truths[facts->aliases.items[0]] == TRUTH_YES;

    // An op gives back the very tensor that it writes.
    for (uint32_t i = 0; i < facts->aliases.count; i++)
        if (inputs_have(facts->writes, facts->aliases.items[i])) {
            facts->tags |= TAG_RETURNS_ARGUMENT;
            facts->certain_tags |= facts->aliases_surely ? TAG_RETURNS_ARGUMENT : 0;
        }
}

// A wrapper runs its op on copies of the written arguments.
static Inputs find_copies(Evaluator *evaluator, const CallInfo *info) {
    const BoundCall *bound = &info->bound_calls[0];
    InputSet copies = new_set(evaluator, info, truth_of(wrapper_hides_call(info)));
    for (uint32_t i = 0; info->written_results && i < bound->op->signature.count; i++)
        if (info->written_results[i] >= 0)
            add_holes(copies, bound->operands[i], TRUTH_YES);
    if (bound->op->signature.count && (bound->op->possible_tags & TAG_COPIES_STORAGE))
        add_holes(copies, bound->operands[0], TRUTH_YES);
    return keep_set(evaluator, copies);
}

// What the op would copy, or else the tensors of its first argument.
static Inputs find_reusable(Evaluator *evaluator, const CallInfo *info, const Facts *facts) {
    if (facts->copies.count || !(facts->tags & TAG_REINPLACED))
        return facts->copies;
    InputSet reusable = new_set(evaluator, info, TRUTH_NO);
    if (info->input_count)
        reusable.truths[0] = TRUTH_YES;
    if (info->bound_calls[0].op->signature.count)
        add_holes(reusable, info->bound_calls[0].operands[0], TRUTH_YES);
    return keep_set(evaluator, reusable);
}

// The last input that is no number.
static Inputs find_elided(Evaluator *evaluator, const CallInfo *info) {
    for (uint32_t i = info->input_count; i-- > 0;)
        if (info->input_classes[i] != CLASS_SCALAR)
            return (Inputs){pool_copy(evaluator->analysis->pool, &i, sizeof i), 1};
    return (Inputs){0};
}

// An op that vanishes for a certain number also does for a tensor that is full of it.
static bool may_vanish_for_tensor(const CallInfo *info) {
    if (info->kind != CALL_OP || !(info->bound_calls[0].op->possible_tags & TAG_VANISHES))
        return false;
    return info->input_count == 2 && info->input_classes[0] == CLASS_TENSOR &&
           info->input_classes[1] == CLASS_TENSOR;
}

static Inputs union_of(Evaluator *evaluator, const CallInfo *info, Inputs a, Inputs b) {
    if (!a.count || !b.count)
        return a.count ? a : b;
    InputSet both = new_set(evaluator, info, TRUTH_NO);
    for (uint32_t i = 0; i < info->input_count; i++)
        both.truths[i] = (uint8_t)truth_of(inputs_have(a, i) || inputs_have(b, i));
    return keep_set(evaluator, both);
}

// The tags that a higher-order op takes from the graphs that it runs.
static Tags tags_of_bodies(const CallInfo *info) {
    ValueClass worst = CLASS_TENSOR;
    for (uint32_t i = 0; i < info->input_count; i++)
        worst = info->input_classes[i] > worst ? info->input_classes[i] : worst;
    if (worst < CLASS_PURE_GRAPH || worst == CLASS_OPAQUE_GRAPH)
        return TAG_OPAQUE;
    return TAG_READS_STRIDES | TAG_READS_STORAGE |
           (worst == CLASS_EFFECTFUL_GRAPH ? TAG_STATEFUL : 0);
}

// The tags that an op is taken to have unless it is known not to.
static Tags assumed_tags(const CallInfo *info, Tags certain) {
    const Op *op = info->bound_calls[0].op;
    Tags assumed = 0;
    if ((op->possible_tags & TAG_HIGHER_ORDER) && !(certain & TAG_TAKES_ALIASES))
        assumed |= TAG_FORBIDS_ALIASES;
    if (info->wrapper || op_needs_wrapper(op))
        assumed |= TAG_REINPLACED;
    return assumed;
}

Facts facts_of(Evaluator *evaluator, const CallInfo *info) {
    Facts facts = {.tags = info->kind == CALL_OPAQUE ? TAG_OPAQUE : 0};
    if (info->kind != CALL_OP && info->kind != CALL_OPAQUE)
        return facts;
    if (info->kind == CALL_OP) {
        facts.tags = facts_tags(evaluator, info->bound_calls[0].op, info->bound_calls[0].operands,
                                &facts.certain_tags);
        facts.tags |= assumed_tags(info, facts.certain_tags);
        facts.copies = find_copies(evaluator, info);
    }
    if (may_vanish_for_tensor(info))
        facts.elided = keep_set(evaluator, new_set(evaluator, info, TRUTH_MAYBE));
    else if (facts.tags & TAG_ELIDABLE)
        facts.elided = find_elided(evaluator, info);
    // It finds the views that it writes by their strides and offsets.
    if (wrapper_hides_call(info)) {
        facts.tags |= TAG_READS_STRIDES | TAG_READS_STORAGE;
        facts.certain_tags |= TAG_READS_STORAGE;
    }
    if (facts.tags & TAG_HIGHER_ORDER)
        facts.tags |= tags_of_bodies(info);
    if (info->is_unwrapped)
        facts.writes = facts.copies;
    // Autograd records nothing of a call within a wrapper.
    InputSet saves = new_set(evaluator, info, TRUTH_NO);
    if ((facts.tags & (TAG_OPAQUE | TAG_HIGHER_ORDER)) ||
        !(info->wrapper || add_clauses(evaluator, CLAUSE_SAVES, saves, &facts.saves_result))) {
        saves = new_set(evaluator, info, TRUTH_MAYBE);
        facts.saves_result = true;
    }
    facts.saves = keep_set(evaluator, saves);
    if (facts.tags & TAG_OPAQUE) {
        facts.tags |=
            TAGS_OF_EFFECTS | TAG_READS_STRIDES | TAG_READS_STORAGE | TAG_RETURNS_ARGUMENT;
        facts.writes = facts.aliases = facts.saves;
    } else if (facts.tags & TAG_HIGHER_ORDER) {
        facts.tags |= TAG_RETURNS_ARGUMENT;
        facts.aliases = facts.saves;
    } else if (!info->wrapper) {
        find_storage_facts(evaluator, info, &facts);
    }
    facts.reusable = find_reusable(evaluator, info, &facts);
    // No rewrite moves an input.
    facts.placed = facts_reuse_inputs(&facts)
                       ? facts.aliases
                       : union_of(evaluator, info, facts.aliases, facts.reusable);
    return facts;
}
