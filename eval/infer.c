// The type of a node: as annotated, as the host says, or else from its op's `returns` clauses.
//
// Annotations may leave out strides. Those are then worked out from the ops, taking the graph's
// inputs and the results of undescribed ops as contiguous, and are marked as assumed.
#include "eval/eval.h"

// What follows from a CallInfo and the types of a node's inputs.
struct Typed {
    uint32_t info;
    uint32_t *input_types;
    const Type *type;
    const Facts *facts;
};

typedef struct TypedKey {
    const Analysis *analysis;
    NodeId node;
} TypedKey;

static bool fits_node(const void *entry, const void *key) {
    const Typed *typed = entry;
    const Analysis *analysis = ((const TypedKey *)key)->analysis;
    NodeId node = ((const TypedKey *)key)->node;
    const CallInfo *info = analysis_call_info(analysis, node);
    bool fits = typed->info == info->id;
    for (uint32_t i = 0; fits && i < info->input_count; i++)
        fits = typed->input_types[i] ==
               analysis->nodes.items[graph_input(analysis->graph, node, i)].type;
    return fits;
}

static Typed *find_typed(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    uint64_t hash = info->id;
    for (uint32_t i = 0; i < info->input_count; i++)
        hash = hash_mix(hash,
                        (uint64_t)analysis_type(analysis, graph_input(analysis->graph, node, i))->id
                            << 32U);
    Typed *typed = table_find(&analysis->typed, hash, fits_node, &(TypedKey){analysis, node});
    if (typed)
        return typed;
    typed = POOL_NEW(analysis->pool, Typed);
    typed->info = info->id;
    typed->input_types = POOL_ARRAY(analysis->pool, uint32_t, info->input_count);
    for (uint32_t i = 0; i < info->input_count; i++)
        typed->input_types[i] = analysis->nodes.items[graph_input(analysis->graph, node, i)].type;
    table_add(analysis->pool, &analysis->typed, hash, typed);
    return typed;
}

static bool is_complete(const Type *type) {
    return type && (type->kind != TYPE_TENSOR || type->strides || type->layout);
}

// Most nodes have the input types that the last one with their CallInfo had.
static inline Typed *typed_entry(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    CallInfo *info = analysis->call_infos.items[analysis->nodes.items[node].info];
    Typed *typed = info->last_typed;
    for (uint32_t i = 0; typed && i < info->input_count; i++) {
        NodeId input = graph_input(graph, node, i);
        uint32_t known = analysis->nodes.items[input].type;
        if ((known ? known : graph_node(graph, input)->type) != typed->input_types[i])
            typed = NULL;
    }
    if (typed)
        return typed;
    typed = find_typed(analysis, node);
    // An annotation that is not complete does not tell the node's type by itself.
    for (uint32_t i = 0; i < info->input_count; i++) {
        const Type *type = graph->types.all.items[typed->input_types[i]];
        if (!is_complete(type) || type->kind == TYPE_UNKNOWN)
            return typed;
    }
    return info->last_typed = typed;
}

static const Facts *find_facts(Analysis *analysis, NodeId node) {
    PoolMark mark = pool_mark(analysis->scratch);
    Evaluator evaluator = clause_evaluator(analysis, analysis_call_info(analysis, node), node);
    Facts assumed = facts_of(&evaluator, analysis_call_info(analysis, node));
    evaluator.proves = true;
    Facts facts = facts_of(&evaluator, analysis_call_info(analysis, node));
    // Where nothing writes, only the caller could tell that assumed strides were wrong. But a call
    // like `contiguous` is there because they may be.
    if (!analysis->seen_writes && !(facts.tags & TAG_RETURNS_ARGUMENT))
        facts.aliases_surely |= assumed.aliases_surely && facts.aliases.count == 1;
    pool_release(analysis->scratch, mark);
    return pool_copy(analysis->pool, &facts, sizeof facts);
}

const Facts *analysis_typed_facts(Analysis *analysis, NodeId node) {
    // A pre-grad graph records a tensor as it is after the last change to its shape.
    if (analysis->stage == STAGE_PRE_GRAD && (analysis->seen_tags & TAG_RESHAPES))
        return &analysis_call_info(analysis, node)->facts;
    Typed *typed = typed_entry(analysis, node);
    if (!typed->facts)
        typed->facts = find_facts(analysis, node);
    return typed->facts;
}

const Type *scalar_type(Types *types, Value value) {
    const char *dtype = value.kind == VALUE_BOOL   ? "bool"
                        : value.kind == VALUE_REAL ? "float64"
                                                   : "int64";
    return type_intern(types,
                       &(Type){.kind = TYPE_SCALAR, .dtype = dtype_named(dtype), .value = value});
}

bool same_shape(const Type *a, const Type *b) {
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++)
        same = size_equal(a->shape[i], b->shape[i]) == TRUTH_YES;
    return same;
}

static const Type *type_from_value(Evaluator *evaluator, Value value, bool has_device,
                                   GradNeed grad) {
    Types *types = &evaluator->analysis->graph->types;
    value = as_type_argument(evaluator, value);
    if (value.kind == VALUE_TYPE) {
        Type fields = *value.type;
        fields.device = has_device && fields.device && fields.device[0] ? fields.device : NULL;
        fields.grad = grad;
        fields.strides_assumed |= evaluator->saw_assumed;
        return type_intern(types, &fields);
    }
    if (value_is_number(value) || value.kind == VALUE_SIZE)
        return scalar_type(types, value);
    if (!value_is_sequence(value))
        return value.kind == VALUE_NONE ? type_intern(types, &(Type){.kind = TYPE_NONE})
                                        : types->unknown;
    const Type **items = POOL_ARRAY(evaluator->scratch, const Type *, value.count);
    for (uint32_t i = 0; i < value.count; i++)
        items[i] = type_from_value(evaluator, value.items[i], has_device, grad);
    return type_intern(types, &(Type){.kind = TYPE_TUPLE, .count = value.count, .items = items});
}

// The argument that a written result is.
static Value written_argument(const BoundCall *bound, const Parameter *result) {
    const Signature *signature = &bound->op->signature;
    for (uint32_t i = 0; result->written && i < signature->count; i++)
        if (signature->parameters[i].written && signature->parameters[i].alias == result->alias)
            return bound->operands[i];
    return UNKNOWN_VALUE;
}

// Fills in one value for each result of the op.
static void find_results(Evaluator *evaluator, const BoundCall *bound, Value *results) {
    const Op *op = bound->op;
    bool reshapes = (op->possible_tags & TAG_RESHAPES) != 0;
    bool all_written = true;
    for (uint32_t i = 0; i < op->result_count; i++) {
        results[i] = reshapes ? UNKNOWN_VALUE : written_argument(bound, &op->results[i]);
        all_written &= results[i].kind != VALUE_UNKNOWN;
    }
    for (uint32_t i = 0; !all_written && i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        Truth holds = clause->kind == CLAUSE_RETURNS
                          ? clause_holds(evaluator, op, clause, bound->operands)
                          : TRUTH_NO;
        if (holds == TRUTH_NO)
            continue;
        Value *frame = clause_frame(evaluator, op, clause, bound->operands);
        if (holds == TRUTH_YES && clause->count == op->result_count) {
            for (uint32_t j = 0; j < clause->count; j++)
                results[j] = evaluate(evaluator, clause->items[j], frame);
        } else if (holds == TRUTH_YES && clause->count == 1) {
            Value all = evaluate(evaluator, clause->items[0], frame);
            if (value_is_sequence(all) && all.count == op->result_count)
                memcpy(results, all.items, all.count * sizeof *results);
        }
        return;
    }
}

static const Type *type_by_clauses(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    const BoundCall *bound = &info->bound_calls[0];
    Evaluator evaluator = clause_evaluator(analysis, info, node);
    const Type *first = NULL;
    bool is_without_grad = true;
    for (uint32_t i = 0; i < info->input_count; i++) {
        const Type *type = analysis_type(analysis, graph_input(analysis->graph, node, i));
        first = !first && type->kind == TYPE_TENSOR ? type : first;
        is_without_grad &= type->kind == TYPE_SCALAR || type->grad == GRAD_NOT_NEEDED;
    }
    evaluator.device = first ? first->device : NULL;

    uint32_t count = info->wrapper ? info->result_count : bound->op->result_count;
    Value *results = POOL_ARRAY(analysis->scratch, Value, count + 1);
    results[0] = NONE_VALUE;
    find_results(&evaluator, bound, results);
    for (uint32_t i = 0; info->written_results && i < bound->op->signature.count; i++)
        if (info->written_results[i] >= 0)
            results[info->written_results[i]] = bound->operands[i];
    Value all = count > 1 || info->wrapper ? value_items(VALUE_LIST, results, count) : results[0];
    return type_from_value(&evaluator, all, !first || first->device,
                           first && is_without_grad ? GRAD_NOT_NEEDED : GRAD_UNKNOWN);
}

const Type *analysis_declared_type(Analysis *analysis, NodeId node) {
    Typed *typed = typed_entry(analysis, node);
    if (!typed->type) {
        PoolMark mark = pool_mark(analysis->scratch);
        typed->type = type_by_clauses(analysis, node);
        pool_release(analysis->scratch, mark);
    }
    return typed->type;
}

static bool is_planned(const Analysis *analysis, NodeId node) {
    return !graph_has(analysis->graph, node, NODE_LIVE | NODE_ERASED);
}

static bool lacks_result(const Type *type) {
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        if (lacks_result(type->items[i]))
            return true;
    return type->kind == TYPE_UNKNOWN;
}

static bool has_sure_strides(Analysis *analysis, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++) {
        const Type *type = analysis_type(analysis, graph_input(analysis->graph, node, i));
        if (type->kind == TYPE_TENSOR && (!type->strides || type->strides_assumed))
            return false;
    }
    return true;
}

static const Type *with_assumed_strides(Analysis *analysis, const Type *type) {
    Type fields = *type;
    if (type->kind == TYPE_TENSOR)
        fields.strides_assumed = type->strides != NULL;
    if (type->kind == TYPE_TUPLE) {
        const Type **items = POOL_ARRAY(analysis->scratch, const Type *, type->count);
        for (uint32_t i = 0; i < type->count; i++)
            items[i] = with_assumed_strides(analysis, type->items[i]);
        fields.items = items;
    }
    return type_intern(&analysis->graph->types, &fields);
}

const Type *analysis_own_type(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    const Host *host = analysis->host;
    bool may_autocast = is_planned(analysis, node) ? analysis->modes.autocast != TRUTH_NO
                                                   : (analysis->seen_tags & TAG_AUTOCAST_ON) != 0;
    if (info->kind != CALL_OP || (may_autocast && (info->facts.tags & TAG_AUTOCASTS)))
        return analysis->graph->types.unknown;
    const Type *declared = analysis_declared_type(analysis, node);
    if (!host->infer_undeclared || may_autocast || !lacks_result(declared))
        return declared;
    const Type *told = host->infer_undeclared(host->user, analysis, node);
    if (!told)
        return declared;
    return has_sure_strides(analysis, node) ? told : with_assumed_strides(analysis, told);
}

// The inputs' types are known.
static const Type *infer(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    const Type *unknown = analysis->graph->types.unknown;
    bool planned = is_planned(analysis, node);
    if (info->kind == CALL_RESULT) {
        const Type *whole = analysis_type(analysis, graph_input(analysis->graph, node, 0));
        int64_t index = info->index < 0 ? info->index + whole->count : info->index;
        return whole->kind == TYPE_TUPLE && (uint64_t)index < whole->count ? whole->items[index]
                                                                           : unknown;
    }
    if (planned && analysis->host->infer) {
        const Type *type = analysis->host->infer(analysis->host->user, analysis, node);
        return type ? type : unknown;
    }
    return analysis_own_type(analysis, node);
}

static const Type *assume_strides(Analysis *analysis, NodeId node, const Type *stated) {
    Types *types = &analysis->graph->types;
    const Type *inferred = infer(analysis, node);
    Value strides[MAX_RANK];
    Type fields = *stated;
    fields.strides_assumed = true;
    if (inferred->kind == TYPE_TENSOR && inferred->count == stated->count && inferred->strides) {
        fields.strides = inferred->strides;
        fields.strides_assumed = inferred->strides_assumed;
        return type_intern(types, &fields);
    }
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->kind == CALL_RESULT)
        info = analysis_call_info(analysis, graph_input(analysis->graph, node, 0));
    if (info->kind == CALL_OP && info->facts.aliases.count)
        return stated;
    type_contiguous_strides(types, stated->shape, stated->count, strides);
    for (uint32_t i = 0; i < stated->count; i++)
        if (strides[i].kind == VALUE_UNKNOWN)
            return stated;
    fields.strides = strides;
    return type_intern(types, &fields);
}

// The type that the graph or the host states, or NULL. The host is asked once.
static inline const Type *stated_type(Analysis *analysis, NodeId node) {
    Graph *graph = analysis->graph;
    const Host *host = analysis->host;
    if (!graph_node(graph, node)->type && host->type_of && !graph_made_for(graph, node)) {
        const Type *told = host->type_of(host->user, analysis, node);
        graph_node(graph, node)->type = (told ? told : graph->types.unknown)->id;
    }
    const Type *type = graph_type(graph, node);
    return type && type->kind != TYPE_UNKNOWN ? type : NULL;
}

// Pushes the inputs that have no type yet. False if there are none.
static bool push_untyped_inputs(Analysis *analysis, NodeId node) {
    uint32_t before = analysis->stack.count;
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++) {
        NodeId input = graph_input(analysis->graph, node, i);
        if (!analysis->nodes.items[input].type)
            VEC_PUSH(analysis->pool, analysis->stack, input);
    }
    return analysis->stack.count > before;
}

// Types the node after all that it needs, without recursion.
__attribute__((noinline)) static const Type *work_out_type(Analysis *analysis, NodeId wanted) {
    uint32_t base = analysis->stack.count;
    VEC_PUSH(analysis->pool, analysis->stack, wanted);
    while (analysis->stack.count > base) {
        NodeId node = VEC_LAST(analysis->stack);
        if (!analysis->nodes.items[node].type) {
            const Type *type = stated_type(analysis, node);
            if (!is_complete(type) && push_untyped_inputs(analysis, node))
                continue;
            if (!is_complete(type))
                type = type ? assume_strides(analysis, node, type) : infer(analysis, node);
            analysis->nodes.items[node].type = type->id;
        }
        analysis->stack.count--;
    }
    return analysis_type(analysis, wanted);
}

const Type *analysis_type_slowly(Analysis *analysis, NodeId wanted) {
    const Type *type = graph_type(analysis->graph, wanted);
    if (!is_complete(type) || type->kind == TYPE_UNKNOWN)
        return work_out_type(analysis, wanted);
    analysis->nodes.items[wanted].type = type->id;
    return type;
}
