// From a call as it was written to the op that it means.
#include "eval/eval.h"

static bool bind_application(Evaluator *evaluator, Value value, BoundCall *bound) {
    if (value.kind != VALUE_APPLICATION)
        return false;
    const Application *application = value.pointer;
    return bind_call(evaluator, application->ref, &application->call, bound);
}

static bool bind_spelling(Evaluator *evaluator, const Spelling *spelling, const char *name,
                          const Call *call, BoundCall *bound) {
    if (spelling->prefix) {
        Analysis *analysis = evaluator->analysis;
        const Family *family = ops_family(
            analysis->ops, pool_format(evaluator->scratch, "%s%s", spelling->prefix, name));
        return family && bind_call(evaluator, &family->ref, call, bound);
    }
    if (!spelling->signature)
        return bind_call(evaluator, spelling->meaning->constant.pointer, call, bound);
    Value *frame = POOL_ARRAY(evaluator->scratch, Value, spelling->slot_count + 1);
    if (!bind_signature(evaluator, spelling->signature, 0, false, call, frame))
        return false;
    frame[spelling->signature->count] = (Value){0};
    return bind_application(evaluator, evaluate(evaluator, spelling->meaning, frame), bound);
}

static bool bind_spelled(Evaluator *evaluator, const char *path, const Call *call,
                         BoundCall *bound) {
    OpTable *ops = evaluator->analysis->ops;
    const char *dot = strrchr(path, '.');
    const Spellings *spellings = ops_spellings(ops, path);
    if (!spellings && dot)
        spellings =
            ops_spellings(ops, pool_format(evaluator->scratch, "%.*s.*", (int)(dot - path), path));
    for (uint32_t i = 0; spellings && i < spellings->list.count; i++)
        if (bind_spelling(evaluator, &spellings->list.items[i], dot ? dot + 1 : path, call, bound))
            return true;
    return false;
}

static bool bind_written(Evaluator *evaluator, const Call *call, BoundCall *bound) {
    Pool *scratch = evaluator->scratch;
    if (call->form == FORM_METHOD)
        return bind_spelled(evaluator, pool_format(scratch, "Tensor.%s", call->target), call,
                            bound);
    if (call->form != FORM_FUNCTION)
        return false;
    if (starts_with(call->target, "torch.Tensor."))
        return bind_spelled(evaluator, strchr(call->target, '.') + 1, call, bound);
    if (strstr(call->target, "::")) {
        const OpRef *ref = ops_find(evaluator->analysis->ops, call->target);
        return ref && bind_call(evaluator, ref, call, bound);
    }
    if (same_text(call->target, "getattr") && call->count == 2 &&
        call->arguments[1].kind == VALUE_STRING)
        return bind_spelled(evaluator, pool_format(scratch, "getattr.%s", call->arguments[1].text),
                            &(Call){.count = 1, .arguments = call->arguments}, bound);
    return bind_spelled(evaluator, call->target, call, bound);
}

static BoundCall keep_bound_call(Evaluator *evaluator, BoundCall bound) {
    const Signature *signature = &bound.op->signature;
    Value operands =
        value_items(VALUE_LIST, bound.operands, signature->count + signature->variadic);
    Tags certain = 0;
    if ((bound.op->possible_tags & TAG_COMMUTATIVE) && signature->count >= 2)
        facts_tags(evaluator, bound.op, bound.operands, &certain);
    return (BoundCall){bound.op, value_copy(evaluator->analysis->pool, operands).items,
                       (certain & TAG_COMMUTATIVE) != 0};
}

static void add_bound_calls(Evaluator *evaluator, CallInfo *info, BoundCall first) {
    Pool *pool = evaluator->analysis->pool;
    VEC(BoundCall) bound_calls = {0};
    const Op *op = first.op;
    BoundCall kept = keep_bound_call(evaluator, first);
    VEC_PUSH(pool, bound_calls, kept);
    for (uint32_t i = 0; !info->wrapper && i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind != CLAUSE_MATCHES ||
            clause_holds(evaluator, op, clause, first.operands) != TRUTH_YES)
            continue;
        Value *frame = clause_frame(evaluator, op, clause, first.operands);
        for (uint32_t j = 0; j < clause->count; j++) {
            BoundCall other;
            if (!bind_application(evaluator, evaluate(evaluator, clause->items[j], frame), &other))
                continue;
            kept = keep_bound_call(evaluator, other);
            VEC_PUSH(pool, bound_calls, kept);
        }
    }
    info->bound_calls = bound_calls.items;
    info->bound_call_count = bound_calls.count;
}

static ValueClass class_of_result(const Parameter *result) {
    switch (result->kind) {
    case PARAMETER_ANY:
        return CLASS_ANY;
    case PARAMETER_TENSOR:
        return result->is_list ? CLASS_TENSORS : CLASS_TENSOR;
    case PARAMETER_SCALAR:
    case PARAMETER_INT:
    case PARAMETER_REAL:
    case PARAMETER_BOOL:
        return result->is_list ? CLASS_SCALARS : CLASS_SCALAR;
    default:
        return CLASS_OBJECT;
    }
}

static ValueClass class_of_op(const Op *op) {
    if (op->result_count < 2)
        return op->result_count ? class_of_result(&op->results[0]) : CLASS_OBJECT;
    for (uint32_t i = 0; i < op->result_count; i++)
        if (class_of_result(&op->results[i]) != CLASS_TENSOR)
            return CLASS_ANY;
    return CLASS_TENSORS;
}

static void find_op(Evaluator *evaluator, const Call *call, CallInfo *info) {
    BoundCall bound;
    if (!bind_written(evaluator, call, &bound)) {
        info->kind = CALL_OPAQUE;
        info->value_class = CLASS_ANY;
        return;
    }
    info->kind = CALL_OP;
    info->value_class = class_of_op(bound.op);
    info->wrapper = bound.op->possible_tags & (TAG_FUNCTIONALIZES_V1 | TAG_FUNCTIONALIZES_V2);
    if (info->wrapper && !wrapper_read(evaluator, call, info, &bound))
        info->wrapper = 0;
    add_bound_calls(evaluator, info, bound);
}

// Python's operators on what is no tensor.
static bool find_structural(const Call *call, CallInfo *info) {
    if (call->form != FORM_FUNCTION || !starts_with(call->target, "operator."))
        return false;
    bool indexes = same_text(call->target, "operator.getitem") && call->count == 2 &&
                   call->arguments[0].kind == VALUE_HOLE;
    ValueClass first = info->input_count ? info->input_classes[0] : CLASS_SCALAR;
    if (indexes && call->arguments[1].kind == VALUE_INT && first != CLASS_TENSOR) {
        info->kind = CALL_RESULT;
        info->index = call->arguments[1].integer;
        info->value_class = first == CLASS_TENSORS   ? CLASS_TENSOR
                            : first == CLASS_SCALARS ? CLASS_SCALAR
                                                     : CLASS_ANY;
        return true;
    }
    info->value_class = CLASS_SCALAR;
    for (uint32_t i = 0; i < info->input_count; i++) {
        if (info->input_classes[i] == CLASS_SCALARS)
            info->value_class = CLASS_SCALARS;
        else if (info->input_classes[i] != CLASS_SCALAR && info->input_classes[i] != CLASS_OBJECT)
            return false;
    }
    info->kind = CALL_ARITHMETIC;
    return true;
}

static bool is_update(const CallInfo *info) {
    const Facts *facts = &info->facts;
    if (info->kind != CALL_OP || facts->writes.count != 1 || info->facts_need_types)
        return false;
    if (facts->tags & (TAG_OPAQUE | TAG_RESHAPES | TAGS_OF_EFFECTS | TAG_MODE))
        return false;
    uint32_t target = facts->writes.items[0];
    if (info->input_classes[target] != CLASS_TENSOR || call_has_out_argument(info))
        return false;
    if (!info->wrapper && !info->bound_calls[0].op->result_count)
        return true;
    return info->value_class == CLASS_TENSOR && facts->aliases.count == 1 &&
           facts->aliases.items[0] == target;
}

void call_info_find(Analysis *analysis, CallInfo *info) {
    const Call *call = analysis->graph->calls.items[info->call];
    PoolMark mark = pool_mark(analysis->scratch);
    Evaluator evaluator = clause_evaluator(analysis, info, 0);
    if (call->form == FORM_INPUT) {
        info->kind = CALL_INPUT;
    } else if (call->form == FORM_ATTRIBUTE) {
        Graph *nested = graph_child(analysis->graph, call->target);
        info->kind = CALL_ATTRIBUTE;
        info->value_class = nested ? nested_graph_class(analysis, nested) : CLASS_TENSOR;
    } else if (call->form == FORM_OUTPUT) {
        info->kind = CALL_OUTPUT;
    } else if (!find_structural(call, info)) {
        find_op(&evaluator, call, info);
    }
    if (call->hint == TYPE_TENSOR || call->hint == TYPE_SCALAR)
        info->value_class = call->hint == TYPE_TENSOR ? CLASS_TENSOR : CLASS_SCALAR;
    evaluator.saw_hole = false;
    info->facts = facts_of(&evaluator, info);
    info->facts_need_types = evaluator.saw_hole;
    info->allocates_result = (info->kind == CALL_OP || info->kind == CALL_ARITHMETIC) &&
                             !facts_write(&info->facts) && !info->facts.aliases.count;
    info->is_update = is_update(info);
    info->updated_input = info->is_update ? info->facts.writes.items[0] : 0;
    Inputs aliases = info->facts.aliases;
    info->ties_storages = aliases.count > 1 ||
                          (aliases.count && info->input_classes[aliases.items[0]] != CLASS_TENSOR);
    info->has_side_effects = facts_act(&info->facts) || info->ties_storages;
    pool_release(analysis->scratch, mark);
}
