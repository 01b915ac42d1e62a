// The type of a node: as annotated, as the host says, or else from its op's `returns` clauses.
//
// Annotations may leave out strides. Those are then worked out from the ops, taking the graph's
// inputs and the results of undescribed ops as contiguous, and are marked as assumed.
#include "eval/eval.h"

// What follows from a meaning and the types of a node's inputs.
struct Typed {
    uint32_t meaning;
    uint32_t *input_types;
    const Type *type;
    const Facts *facts;
};

typedef struct TypedKey {
    const Subject *subject;
    NodeId node;
} TypedKey;

static bool fits_node(const void *entry, const void *key) {
    const Typed *typed = entry;
    const Subject *subject = ((const TypedKey *)key)->subject;
    NodeId node = ((const TypedKey *)key)->node;
    const Meaning *meaning = subject_meaning(subject, node);
    bool fits = typed->meaning == meaning->id;
    for (uint32_t i = 0; fits && i < meaning->input_count; i++)
        fits = typed->input_types[i] ==
               subject->nodes.items[graph_input(subject->graph, node, i)].type;
    return fits;
}

static Typed *find_typed(Subject *subject, NodeId node) {
    const Meaning *meaning = subject_meaning(subject, node);
    uint64_t hash = meaning->id;
    for (uint32_t i = 0; i < meaning->input_count; i++)
        hash = hash_mix(
            hash, (uint64_t)subject_type(subject, graph_input(subject->graph, node, i))->id << 32U);
    Typed *typed = table_find(&subject->typed, hash, fits_node, &(TypedKey){subject, node});
    if (typed)
        return typed;
    typed = POOL_NEW(subject->pool, Typed);
    typed->meaning = meaning->id;
    typed->input_types = POOL_ARRAY(subject->pool, uint32_t, meaning->input_count);
    for (uint32_t i = 0; i < meaning->input_count; i++)
        typed->input_types[i] = subject->nodes.items[graph_input(subject->graph, node, i)].type;
    table_add(subject->pool, &subject->typed, hash, typed);
    return typed;
}

static bool is_complete(const Type *type) {
    return type && (type->kind != TYPE_TENSOR || type->strides || type->layout);
}

// Most nodes have the input types that the last one of their meaning had.
static inline Typed *typed_entry(Subject *subject, NodeId node) {
    const Graph *graph = subject->graph;
    Meaning *meaning = subject->meanings.items[subject->nodes.items[node].meaning];
    Typed *typed = meaning->last_typed;
    for (uint32_t i = 0; typed && i < meaning->input_count; i++) {
        NodeId input = graph_input(graph, node, i);
        uint32_t known = subject->nodes.items[input].type;
        if ((known ? known : graph_node(graph, input)->type) != typed->input_types[i])
            typed = NULL;
    }
    if (typed)
        return typed;
    typed = find_typed(subject, node);
    // An annotation that is not complete does not tell the node's type by itself.
    for (uint32_t i = 0; i < meaning->input_count; i++) {
        const Type *type = graph->types.all.items[typed->input_types[i]];
        if (!is_complete(type) || type->kind == TYPE_UNKNOWN)
            return typed;
    }
    return meaning->last_typed = typed;
}

static const Facts *find_facts(Subject *subject, NodeId node) {
    PoolMark mark = pool_mark(subject->scratch);
    Evaluator evaluator = clause_evaluator(subject, subject_meaning(subject, node), node);
    Facts assumed = facts_of(&evaluator, subject_meaning(subject, node));
    evaluator.proves = true;
    Facts facts = facts_of(&evaluator, subject_meaning(subject, node));
    // Where nothing writes, only the caller could tell that assumed strides were wrong. But a call
    // like `contiguous` is there because they may be.
    if (!subject->seen_writes && !(facts.tags & TAG_RETURNS_ARGUMENT))
        facts.aliases_surely |= assumed.aliases_surely && facts.aliases.count == 1;
    pool_release(subject->scratch, mark);
    return pool_copy(subject->pool, &facts, sizeof facts);
}

const Facts *subject_typed_facts(Subject *subject, NodeId node) {
    // A pre-grad graph records a tensor as it is after the last change to its shape.
    if (subject->stage == STAGE_PRE_GRAD && (subject->seen_tags & TAG_RESHAPES))
        return &subject_meaning(subject, node)->facts;
    Typed *typed = typed_entry(subject, node);
    if (!typed->facts)
        typed->facts = find_facts(subject, node);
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
    Types *types = &evaluator->subject->graph->types;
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
static Value written_argument(const Reading *reading, const Parameter *result) {
    const Signature *signature = &reading->op->signature;
    for (uint32_t i = 0; result->written && i < signature->count; i++)
        if (signature->parameters[i].written && signature->parameters[i].alias == result->alias)
            return reading->operands[i];
    return UNKNOWN_VALUE;
}

// Fills in one value for each result of the op.
static void find_results(Evaluator *evaluator, const Reading *reading, Value *results) {
    const Op *op = reading->op;
    bool reshapes = (op->possible_tags & TAG_RESHAPES) != 0;
    bool all_written = true;
    for (uint32_t i = 0; i < op->result_count; i++) {
        results[i] = reshapes ? UNKNOWN_VALUE : written_argument(reading, &op->results[i]);
        all_written &= results[i].kind != VALUE_UNKNOWN;
    }
    for (uint32_t i = 0; !all_written && i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        Truth holds = clause->kind == CLAUSE_RETURNS
                          ? clause_holds(evaluator, op, clause, reading->operands)
                          : TRUTH_NO;
        if (holds == TRUTH_NO)
            continue;
        Value *frame = clause_frame(evaluator, op, clause, reading->operands);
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

static const Type *type_by_clauses(Subject *subject, NodeId node) {
    const Meaning *meaning = subject_meaning(subject, node);
    const Reading *reading = &meaning->readings[0];
    Evaluator evaluator = clause_evaluator(subject, meaning, node);
    const Type *first = NULL;
    bool is_without_grad = true;
    for (uint32_t i = 0; i < meaning->input_count; i++) {
        const Type *type = subject_type(subject, graph_input(subject->graph, node, i));
        first = !first && type->kind == TYPE_TENSOR ? type : first;
        is_without_grad &= type->kind == TYPE_SCALAR || type->grad == GRAD_NOT_NEEDED;
    }
    evaluator.device = first ? first->device : NULL;

    uint32_t count = meaning->wrapper ? meaning->result_count : reading->op->result_count;
    Value *results = POOL_ARRAY(subject->scratch, Value, count + 1);
    results[0] = NONE_VALUE;
    find_results(&evaluator, reading, results);
    for (uint32_t i = 0; meaning->written_results && i < reading->op->signature.count; i++)
        if (meaning->written_results[i] >= 0)
            results[meaning->written_results[i]] = reading->operands[i];
    Value all =
        count > 1 || meaning->wrapper ? value_items(VALUE_LIST, results, count) : results[0];
    return type_from_value(&evaluator, all, !first || first->device,
                           first && is_without_grad ? GRAD_NOT_NEEDED : GRAD_UNKNOWN);
}

const Type *subject_declared_type(Subject *subject, NodeId node) {
    Typed *typed = typed_entry(subject, node);
    if (!typed->type) {
        PoolMark mark = pool_mark(subject->scratch);
        typed->type = type_by_clauses(subject, node);
        pool_release(subject->scratch, mark);
    }
    return typed->type;
}

static bool is_planned(const Subject *subject, NodeId node) {
    return !graph_has(subject->graph, node, NODE_LIVE | NODE_ERASED);
}

// The inputs' types are known.
static const Type *infer(Subject *subject, NodeId node) {
    const Meaning *meaning = subject_meaning(subject, node);
    const Type *unknown = subject->graph->types.unknown;
    bool planned = is_planned(subject, node);
    if (meaning->kind == MEANING_RESULT) {
        const Type *whole = subject_type(subject, graph_input(subject->graph, node, 0));
        int64_t index = meaning->index < 0 ? meaning->index + whole->count : meaning->index;
        return whole->kind == TYPE_TUPLE && (uint64_t)index < whole->count ? whole->items[index]
                                                                           : unknown;
    }
    if (planned && subject->host->infer) {
        const Type *type = subject->host->infer(subject->host->user, subject, node);
        return type ? type : unknown;
    }
    bool may_autocast =
        planned ? subject->modes.autocast != TRUTH_NO : (subject->seen_tags & TAG_AUTOCAST_ON) != 0;
    if (meaning->kind != MEANING_OP || (may_autocast && (meaning->facts.tags & TAG_AUTOCASTS)))
        return unknown;
    return subject_declared_type(subject, node);
}

static const Type *assume_strides(Subject *subject, NodeId node, const Type *stated) {
    Types *types = &subject->graph->types;
    const Type *inferred = infer(subject, node);
    Value strides[MAX_RANK];
    Type fields = *stated;
    fields.strides_assumed = true;
    if (inferred->kind == TYPE_TENSOR && inferred->count == stated->count && inferred->strides) {
        fields.strides = inferred->strides;
        fields.strides_assumed = inferred->strides_assumed;
        return type_intern(types, &fields);
    }
    const Meaning *meaning = subject_meaning(subject, node);
    if (meaning->kind == MEANING_RESULT)
        meaning = subject_meaning(subject, graph_input(subject->graph, node, 0));
    if (meaning->kind == MEANING_OP && meaning->facts.aliases.count)
        return stated;
    type_contiguous_strides(types, stated->shape, stated->count, strides);
    for (uint32_t i = 0; i < stated->count; i++)
        if (strides[i].kind == VALUE_UNKNOWN)
            return stated;
    fields.strides = strides;
    return type_intern(types, &fields);
}

// The type that the graph or the host states, or NULL. The host is asked once.
static inline const Type *stated_type(Subject *subject, NodeId node) {
    Graph *graph = subject->graph;
    const Host *host = subject->host;
    if (!graph_node(graph, node)->type && host->type_of && !graph_node(graph, node)->origin) {
        const Type *told = host->type_of(host->user, subject, node);
        graph_node(graph, node)->type = (told ? told : graph->types.unknown)->id;
    }
    const Type *type = graph_type(graph, node);
    return type && type->kind != TYPE_UNKNOWN ? type : NULL;
}

// Pushes the inputs that have no type yet. False if there are none.
static bool push_untyped_inputs(Subject *subject, NodeId node) {
    uint32_t before = subject->stack.count;
    for (uint32_t i = 0; i < graph_input_count(subject->graph, node); i++) {
        NodeId input = graph_input(subject->graph, node, i);
        if (!subject->nodes.items[input].type)
            VEC_PUSH(subject->pool, subject->stack, input);
    }
    return subject->stack.count > before;
}

// Types the node after all that it needs, without recursion.
__attribute__((noinline)) static const Type *work_out_type(Subject *subject, NodeId wanted) {
    uint32_t base = subject->stack.count;
    VEC_PUSH(subject->pool, subject->stack, wanted);
    while (subject->stack.count > base) {
        NodeId node = VEC_LAST(subject->stack);
        if (!subject->nodes.items[node].type) {
            const Type *type = stated_type(subject, node);
            if (!is_complete(type) && push_untyped_inputs(subject, node))
                continue;
            if (!is_complete(type))
                type = type ? assume_strides(subject, node, type) : infer(subject, node);
            subject->nodes.items[node].type = type->id;
        }
        subject->stack.count--;
    }
    return subject_type(subject, wanted);
}

const Type *subject_type_slowly(Subject *subject, NodeId wanted) {
    const Type *type = graph_type(subject->graph, wanted);
    if (!is_complete(type) || type->kind == TYPE_UNKNOWN)
        return work_out_type(subject, wanted);
    subject->nodes.items[wanted].type = type->id;
    return type;
}
