// Working out accounts, on demand and from the top.
//
// A tensor that nothing has written is what its op's clause says. After a write:
// - A view is still what its clause says, of its operand as that is now.
// - The tensor that owns the storage is what it was, but for the elements that the write reaches.
//   The update's own clause gives those, and the views between the two say where they lie.
// Everything else that a write may have touched is unknown.
#include "elements/account.h"

#include <math.h>

enum { MAX_ACCOUNT_DEPTH = 96, MAX_WRITTEN_VIEWS = 16, STEPS_A_PLANNED_NODE = 4000 };

Accountant *accountant_start(Analysis *analysis) {
    if (!analysis->accountant) {
        analysis->accountant = POOL_NEW(analysis->pool, Accountant);
        *analysis->accountant =
            (Accountant){.analysis = analysis,
                         .formulas = {.pool = analysis->pool, .scratch = analysis->scratch}};
    }
    analysis->accountant->planned.count = 0;
    analysis->accountant->making = NULL;
    analysis->accountant->supposes_nans = false;
    analysis->accountant->nan_source = 0;
    formulas_enter(&analysis->accountant->formulas, 0);
    return analysis->accountant;
}

// By the first clause whose condition holds.
static const Formula *by_call(Reading *reading, const BoundCall *bound, const Value *slots) {
    Evaluator *evaluator = &reading->evaluator;
    const ClauseVec *clauses = ops_elements(reading->accountant->analysis->ops, bound->op);
    for (uint32_t i = 0; i < clauses->count; i++) {
        const Clause *clause = &clauses->items[i];
        Value *frame = clause_frame(evaluator, bound->op, clause, bound->operands);
        memcpy(frame + bound->op->signature.count, slots, ELEMENTS_SLOT_COUNT * sizeof *slots);
        if (!clause->condition || evaluate_truth(evaluator, clause->condition, frame) == TRUTH_YES)
            return as_formula(evaluator, evaluate(evaluator, clause->items[0], frame));
    }
    return NULL;
}

// What a node's op says of a result with the type and indices of `result`, before it is rounded.
static const Formula *by_clauses(Accountant *accountant, NodeId node, const Account *result,
                                 NodeId moment, const Account *operand) {
    Analysis *analysis = accountant->analysis;
    Value *at = POOL_ARRAY(analysis->scratch, Value, result->indices.count);
    for (uint32_t i = 0; i < result->indices.count; i++)
        at[i] = value_formula(result->indices.items[i]);
    Value slots[ELEMENTS_SLOT_COUNT] = {[SLOT_AT] =
                                            value_items(VALUE_LIST, at, result->indices.count),
                                        [SLOT_RESULT] = {.kind = VALUE_TYPE, .type = result->type},
                                        [SLOT_WHICH] = UNKNOWN_VALUE};
    if (analysis_is_result(analysis, node)) {
        slots[SLOT_WHICH] = value_int(analysis_result_index(analysis, node));
        node = graph_input(analysis->graph, node, 0);
    }
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->kind != CALL_OP || info->wrapper || (facts_write(&info->facts) && !info->is_update))
        return NULL;
    Reading reading = {clause_evaluator(analysis, info, node), accountant, moment, operand};
    reading.evaluator.formulas = &accountant->formulas;
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        if (info->bound_calls[i].op->elements.count)
            return by_call(&reading, &info->bound_calls[i], slots);
    return NULL;
}

// An account with no formula yet. Its indices are in scratch memory.
static Account blank_account(Accountant *accountant, const Type *type) {
    uint32_t rank = type->kind == TYPE_TENSOR ? type->count : 0;
    return (Account){.indices = formula_indices(&accountant->formulas, type->shape, rank),
                     .type = type};
}

static NodeId before(const Analysis *analysis, NodeId node) {
    return graph_node(analysis->graph, node)->previous;
}

// The tensor that a node certainly is, or is a view of; or 0.
static NodeId viewed_by(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->is_update)
        return analysis_updated_input(analysis, node);
    if (info->value_class != CLASS_TENSOR || info->kind != CALL_OP ||
        facts_write(analysis_facts(analysis, node)))
        return 0;
    Derivation storage = alias_derive(analysis, node, ALIAS_STORAGE, BY_TYPES);
    if (storage.truth != TRUTH_YES)
        return 0;
    return graph_input(analysis->graph, node, storage.sources.items[0]);
}

// Where each element of `view` lies in `base`: the view of a tensor whose elements are their own
// index in one dimension. NULL unless views lead from one to the other.
static const Formula *coordinate_in(Accountant *accountant, NodeId view, NodeId base,
                                    uint32_t dimension, uint32_t views_left) {
    Analysis *analysis = accountant->analysis;
    Account result = blank_account(accountant, analysis_type(analysis, view));
    if (view == base)
        return result.indices.items[dimension];
    NodeId viewed = viewed_by(analysis, view);
    if (!viewed || !views_left)
        return NULL;
    const Formula *inner = coordinate_in(accountant, viewed, base, dimension, views_left - 1);
    if (analysis_call_info(analysis, view)->is_update)
        return inner;
    Account operand = blank_account(accountant, analysis_type(analysis, viewed));
    operand.formula = inner;
    const Formula *coordinate = by_clauses(accountant, view, &result, view, &operand);
    return formula_simplify(&accountant->formulas, coordinate, result.indices);
}

static bool leads_to(Analysis *analysis, NodeId view, NodeId base) {
    for (int count = 0; view && view != base && count < MAX_WRITTEN_VIEWS; count++) {
        // A write within a batch reaches more than one element's formula says.
        if (analysis_type(analysis, view)->kind != TYPE_TENSOR ||
            (analysis_call_info(analysis, view)->facts.tags & TAG_BATCHES))
            return false;
        view = viewed_by(analysis, view);
    }
    return view == base;
}

// Whether a write to one element leaves the others alone, as it does not in an expanded tensor.
static bool has_distinct_elements(Analysis *analysis, NodeId node, const Type *type) {
    return alias_derive(analysis, node, ALIAS_STORAGE, BY_TYPES).truth == TRUTH_NO ||
           type_is_contiguous(&analysis->graph->types, type) == TRUTH_YES;
}

static const Formula *after_update(Accountant *accountant, NodeId node, const Account *result,
                                   const History *history) {
    Analysis *analysis = accountant->analysis;
    Formulas *formulas = &accountant->formulas;
    NodeId write = history->write;
    if (history->is_exposed || !analysis_call_info(analysis, write)->is_update)
        return NULL;
    NodeId target = analysis_updated_input(analysis, write);
    if (!leads_to(analysis, target, node) || !has_distinct_elements(analysis, node, result->type))
        return NULL;

    Account written = blank_account(accountant, analysis_type(analysis, target));
    const Formula **targets = POOL_ARRAY(analysis->scratch, const Formula *, result->indices.count);
    for (uint32_t i = 0; i < result->indices.count; i++)
        targets[i] = coordinate_in(accountant, target, node, i, MAX_WRITTEN_VIEWS);
    const Formula *old = account_of(accountant, node, before(analysis, write)).formula;
    Scatter scatter = {written.indices,
                       {targets, result->indices.count},
                       by_clauses(accountant, write, &written, before(analysis, write), NULL)};
    const Formula *updated = formula_scatter(formulas, &scatter, result->indices, old);
    if (!history->overlaps)
        return updated;
    // The kernel may read what it has just written, unless it changes nothing, as the last step of
    // `x[:n] += 1` does.
    const Formula *same = formula_apply(formulas, OPERATOR_EQUAL, updated, old);
    return formula_holds(formulas, same, result->indices) ? old : NULL;
}

static bool is_constant_attribute(const Analysis *analysis, NodeId node) {
    return graph_has(analysis->graph, node, NODE_CONSTANT) &&
           analysis_call_info(analysis, node)->kind == CALL_ATTRIBUTE;
}

// Before it is rounded. NULL if it is not known.
static const Formula *work_out(Accountant *accountant, NodeId node, const Account *result,
                               NodeId moment, const History *history) {
    Analysis *analysis = accountant->analysis;
    if (!graph_has(analysis->graph, node, NODE_LIVE))
        return by_clauses(accountant, node, result, moment, NULL);
    if (is_constant_attribute(analysis, node))
        return constant_formula(accountant, node, result);
    if (!history->write) {
        NodeId op =
            analysis_is_result(analysis, node) ? graph_input(analysis->graph, node, 0) : node;
        return by_clauses(accountant, node, result, before(analysis, op), NULL);
    }
    if (viewed_by(analysis, node))
        return by_clauses(accountant, node, result, history->write, NULL);
    return after_update(accountant, node, result, history);
}

// A host is slow to give a type, so it is not asked about a node that only a guard has planned.
static const Type *type_of(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (graph_has(analysis->graph, node, NODE_LIVE) || info->kind != CALL_OP ||
        (info->facts.tags & TAG_AUTOCASTS))
        return analysis_type(analysis, node);
    const Type *declared = analysis_declared_type(analysis, node);
    return declared->kind == TYPE_TENSOR ? declared : analysis_type(analysis, node);
}

static const Formula *unknown_elements(Accountant *accountant, const Account *blank) {
    Formulas *formulas = &accountant->formulas;
    const Formula *arguments[MAX_RANK + MAX_BATCH_LEVELS];
    uint32_t count = 0;
    formulas_enter(formulas, formulas->subject.node);
    for (; count < blank->indices.count; count++)
        arguments[count] = blank->indices.items[count];
    bool may_be_batched = (accountant->analysis->seen_tags & TAG_BATCHES) != 0;
    for (uint32_t level = 1; may_be_batched && level <= MAX_BATCH_LEVELS; level++)
        arguments[count++] = formula_batch_index(formulas, level);
    return formula_unknown(formulas, blank->type->dtype, (FormulaList){arguments, count});
}

static Account new_account(Accountant *accountant, NodeId node, NodeId moment,
                           const History *history) {
    Analysis *analysis = accountant->analysis;
    Formulas *formulas = &accountant->formulas;
    const Type *type = type_of(analysis, node);
    // Ops may mean something else on a sparse tensor or a subclass.
    bool is_tensor =
        type->kind == TYPE_TENSOR && (!type->layout || starts_with(type->layout, "batched"));
    if (history->is_reshaped || (!is_tensor && type->kind != TYPE_SCALAR))
        return (Account){.type = type};

    PoolMark mark = pool_mark(analysis->scratch);
    Subject outer = formulas_enter(formulas, history->write ? history->write : node);
    // What a guard has planned is worked out anew for each question, so it gets few steps. It is
    // not simplified, since the proof may fail at its first leaf.
    bool is_planned = !graph_has(analysis->graph, node, NODE_LIVE);
    if (is_planned)
        formulas->subject.steps_left = STEPS_A_PLANNED_NODE;
    Account account = blank_account(accountant, type);
    if (is_tensor && formula_models(type->dtype) && accountant->depth < MAX_ACCOUNT_DEPTH) {
        accountant->depth++;
        const Formula *exact = work_out(accountant, node, &account, moment, history);
        accountant->depth--;
        account.formula = formula_cast(formulas, exact, type->dtype);
        if (!is_planned)
            account.formula = formula_simplify(formulas, account.formula, account.indices);
    }
    if (!account.formula)
        account.formula = unknown_elements(accountant, &account);
    account.indices.items =
        (const Formula *const *)pool_copy(analysis->pool, (const void *)account.indices.items,
                                          account.indices.count * sizeof *account.indices.items);
    formulas->subject = outer;
    pool_release(analysis->scratch, mark);
    return account;
}

static Account planned_account(Accountant *accountant, NodeId node, NodeId moment) {
    for (uint32_t i = 0; i < accountant->planned.count; i++)
        if (accountant->planned.items[i].node == node)
            return accountant->planned.items[i].account;
    Account account = new_account(accountant, node, moment, &(History){0});
    VEC_PUSH(accountant->analysis->pool, accountant->planned, (PlannedAccount){node, account});
    return account;
}

// An account as `Analysis.accounts` has it.
typedef struct Entry {
    Conclusion conclusion;
    Account account;
    uint32_t depth; // of the search that made it
    bool is_cut;    // that search reached MAX_ACCOUNT_DEPTH beneath it
} Entry;

// A rewrite forgets a node's entry for no write, and with it all that depends on that.
static Entry *entry_of(Analysis *analysis, NodeId node, NodeId write) {
    Entry *entry = table_get(&analysis->accounts, pair_key(node, write));
    if (entry)
        return entry;
    entry = POOL_NEW(analysis->pool, Entry);
    table_add(analysis->pool, &analysis->accounts, pair_key(node, write), entry);
    return entry;
}

// Has the entry that is being made, if any, depend on another.
static void depend_on(Accountant *accountant, Entry *entry) {
    Conclusion *source = &entry->conclusion;
    if (!accountant->making)
        return;
    Conclusion *dependent = &accountant->making->conclusion;
    if (!source->dependents.count || VEC_LAST(source->dependents) != dependent)
        VEC_PUSH(accountant->analysis->pool, source->dependents, dependent);
}

// One that was cut short is made again for a search that can go much further.
static bool serves(const Accountant *accountant, const Entry *entry) {
    if (entry->is_cut && accountant->depth + MAX_ACCOUNT_DEPTH / 2 <= entry->depth)
        return false;
    return entry->conclusion.holds;
}

static void make_entry(Accountant *accountant, Entry *entry, NodeId node, NodeId moment,
                       const History *history) {
    Entry *outer = accountant->making;
    accountant->making = entry;
    entry->depth = accountant->depth;
    entry->is_cut = accountant->depth >= MAX_ACCOUNT_DEPTH;
    if (history->write)
        depend_on(accountant, entry_of(accountant->analysis, node, 0));
    entry->account = new_account(accountant, node, moment, history);
    entry->conclusion.holds = true;
    accountant->making = outer;
}

// False, with no account, unless the tensor is to be read as all NaN.
static bool suppose_nans(Accountant *accountant, NodeId node, NodeId moment, Account *account) {
    Analysis *analysis = accountant->analysis;
    // An entry is remembered, and must hold in every case.
    if (!accountant->supposes_nans || accountant->making)
        return false;
    NodeId source = source_of_nans(analysis, node, moment);
    if (!source)
        return false;
    if (!accountant->nan_source)
        accountant->nan_source = source;
    *account = blank_account(accountant, analysis_type(analysis, node));
    account->formula = formula_number(&accountant->formulas, value_real(NAN));
    return true;
}

Account account_of(Accountant *accountant, NodeId node, NodeId moment) {
    Analysis *analysis = accountant->analysis;
    if (!graph_has(analysis->graph, node, NODE_LIVE))
        return planned_account(accountant, node, moment);
    if (graph_before(analysis->graph, moment, node))
        moment = node;
    Account supposed;
    if (suppose_nans(accountant, node, moment, &supposed))
        return supposed;
    while (analysis_call_info(analysis, node)->is_update) {
        depend_on(accountant, entry_of(analysis, node, 0));
        node = analysis_updated_input(analysis, node);
    }
    History history = history_of(analysis, node, moment);
    Entry *entry = entry_of(analysis, node, history.write);
    if (!serves(accountant, entry))
        make_entry(accountant, entry, node, moment, &history);
    depend_on(accountant, entry);
    if (accountant->making)
        accountant->making->is_cut |= entry->is_cut;
    return entry->account;
}
