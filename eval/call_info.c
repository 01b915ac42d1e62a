// From a call as it was written to the op that it means.
#include "eval/eval.h"

static bool bind_application(Evaluator *evaluator, Value value, Reading *reading) {
    if (value.kind != VALUE_APPLICATION)
        return false;
    const Application *application = value.pointer;
    return bind_call(evaluator, application->ref, &application->call, reading);
}

static bool bind_spelling(Evaluator *evaluator, const Spelling *spelling, const char *name,
                          const Call *call, Reading *reading) {
    if (spelling->prefix) {
        Subject *subject = evaluator->subject;
        const Family *family = ops_family(
            subject->ops, pool_format(evaluator->scratch, "%s%s", spelling->prefix, name));
        return family && bind_call(evaluator, &family->ref, call, reading);
    }
    if (!spelling->signature)
        return bind_call(evaluator, spelling->meaning->constant.pointer, call, reading);
    Value *frame = POOL_ARRAY(evaluator->scratch, Value, spelling->slot_count + 1);
    if (!bind_signature(evaluator, spelling->signature, 0, false, call, frame))
        return false;
    frame[spelling->signature->count] = (Value){0};
    return bind_application(evaluator, evaluate(evaluator, spelling->meaning, frame), reading);
}

static bool bind_spelled(Evaluator *evaluator, const char *path, const Call *call,
                         Reading *reading) {
    OpTable *ops = evaluator->subject->ops;
    const char *dot = strrchr(path, '.');
    const Spellings *spellings = ops_spellings(ops, path);
    if (!spellings && dot)
        spellings =
            ops_spellings(ops, pool_format(evaluator->scratch, "%.*s.*", (int)(dot - path), path));
    for (uint32_t i = 0; spellings && i < spellings->list.count; i++)
        if (bind_spelling(evaluator, &spellings->list.items[i], dot ? dot + 1 : path, call,
                          reading))
            return true;
    return false;
}

static bool bind_written(Evaluator *evaluator, const Call *call, Reading *reading) {
    Pool *scratch = evaluator->scratch;
    if (call->form == FORM_METHOD)
        return bind_spelled(evaluator, pool_format(scratch, "Tensor.%s", call->target), call,
                            reading);
    if (call->form != FORM_FUNCTION)
        return false;
    if (starts_with(call->target, "torch.Tensor."))
        return bind_spelled(evaluator, strchr(call->target, '.') + 1, call, reading);
    if (strstr(call->target, "::")) {
        const OpRef *ref = ops_find(evaluator->subject->ops, call->target);
        return ref && bind_call(evaluator, ref, call, reading);
    }
    if (same_text(call->target, "getattr") && call->count == 2 &&
        call->arguments[1].kind == VALUE_STRING)
        return bind_spelled(evaluator, pool_format(scratch, "getattr.%s", call->arguments[1].text),
                            &(Call){.count = 1, .arguments = call->arguments}, reading);
    return bind_spelled(evaluator, call->target, call, reading);
}

static Reading keep_reading(Evaluator *evaluator, Reading reading) {
    const Signature *signature = &reading.op->signature;
    Value operands =
        value_items(VALUE_LIST, reading.operands, signature->count + signature->variadic);
    uint32_t certain = 0;
    if ((reading.op->possible_tags & TAG_COMMUTATIVE) && signature->count >= 2)
        facts_tags(evaluator, reading.op, reading.operands, &certain);
    return (Reading){reading.op, value_copy(evaluator->subject->pool, operands).items,
                     (certain & TAG_COMMUTATIVE) != 0};
}

static void add_readings(Evaluator *evaluator, Meaning *meaning, Reading first) {
    Pool *pool = evaluator->subject->pool;
    VEC(Reading) readings = {0};
    const Op *op = first.op;
    Reading kept = keep_reading(evaluator, first);
    VEC_PUSH(pool, readings, kept);
    for (uint32_t i = 0; !meaning->wrapper && i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind != CLAUSE_MATCHES ||
            clause_holds(evaluator, op, clause, first.operands) != TRUTH_YES)
            continue;
        Value *frame = clause_frame(evaluator, op, clause, first.operands);
        for (uint32_t j = 0; j < clause->count; j++) {
            Reading other;
            if (!bind_application(evaluator, evaluate(evaluator, clause->items[j], frame), &other))
                continue;
            kept = keep_reading(evaluator, other);
            VEC_PUSH(pool, readings, kept);
        }
    }
    meaning->readings = readings.items;
    meaning->reading_count = readings.count;
}

static Sort sort_of_result(const Parameter *result) {
    switch (result->kind) {
    case PARAMETER_ANY:
        return SORT_ANY;
    case PARAMETER_TENSOR:
        return result->is_list ? SORT_TENSORS : SORT_TENSOR;
    case PARAMETER_SCALAR:
    case PARAMETER_INT:
    case PARAMETER_REAL:
    case PARAMETER_BOOL:
        return result->is_list ? SORT_SCALARS : SORT_SCALAR;
    default:
        return SORT_OBJECT;
    }
}

static Sort sort_of_op(const Op *op) {
    if (op->result_count < 2)
        return op->result_count ? sort_of_result(&op->results[0]) : SORT_OBJECT;
    for (uint32_t i = 0; i < op->result_count; i++)
        if (sort_of_result(&op->results[i]) != SORT_TENSOR)
            return SORT_ANY;
    return SORT_TENSORS;
}

static void find_op(Evaluator *evaluator, const Call *call, Meaning *meaning) {
    Reading reading;
    if (!bind_written(evaluator, call, &reading)) {
        meaning->kind = MEANING_OPAQUE;
        meaning->sort = SORT_ANY;
        return;
    }
    meaning->kind = MEANING_OP;
    meaning->sort = sort_of_op(reading.op);
    meaning->wrapper = reading.op->possible_tags & (TAG_FUNCTIONALIZES_V1 | TAG_FUNCTIONALIZES_V2);
    if (meaning->wrapper && !wrapper_read(evaluator, call, meaning, &reading))
        meaning->wrapper = 0;
    add_readings(evaluator, meaning, reading);
}

// Python's operators on what is no tensor.
static bool find_structural(const Call *call, Meaning *meaning) {
    if (call->form != FORM_FUNCTION || !starts_with(call->target, "operator."))
        return false;
    bool indexes = same_text(call->target, "operator.getitem") && call->count == 2 &&
                   call->arguments[0].kind == VALUE_HOLE;
    Sort first = meaning->input_count ? meaning->input_sorts[0] : SORT_SCALAR;
    if (indexes && call->arguments[1].kind == VALUE_INT && first != SORT_TENSOR) {
        meaning->kind = MEANING_RESULT;
        meaning->index = call->arguments[1].integer;
        meaning->sort = first == SORT_TENSORS   ? SORT_TENSOR
                        : first == SORT_SCALARS ? SORT_SCALAR
                                                : SORT_ANY;
        return true;
    }
    meaning->sort = SORT_SCALAR;
    for (uint32_t i = 0; i < meaning->input_count; i++) {
        if (meaning->input_sorts[i] == SORT_SCALARS)
            meaning->sort = SORT_SCALARS;
        else if (meaning->input_sorts[i] != SORT_SCALAR && meaning->input_sorts[i] != SORT_OBJECT)
            return false;
    }
    meaning->kind = MEANING_ARITHMETIC;
    return true;
}

static void find_extended(Meaning *meaning) {
    const Facts *facts = &meaning->facts;
    Inputs tied = facts->writes.count ? facts->writes : facts->aliases;
    if (meaning->kind != MEANING_OP || tied.count != 1 || meaning_ties_storages(meaning) ||
        meaning->input_sorts[tied.items[0]] != SORT_TENSOR ||
        (facts->tags & (TAG_OPAQUE | TAG_RESHAPES | TAGS_OF_EFFECTS | TAG_MODE)))
        return;
    bool gives_it = meaning->sort == SORT_TENSOR && inputs_have(facts->aliases, tied.items[0]);
    bool gives_nothing = !meaning->wrapper && !meaning->readings[0].op->result_count;
    meaning->is_update = facts->writes.count && (gives_it || gives_nothing) &&
                         !meaning->facts_need_types && !meaning_has_out_argument(meaning);
    meaning->extends_input = facts->writes.count ? meaning->is_update : gives_it;
    meaning->extended = tied.items[0];
}

void meaning_find(Subject *subject, Meaning *meaning) {
    const Call *call = subject->graph->calls.items[meaning->call];
    PoolMark mark = pool_mark(subject->scratch);
    Evaluator evaluator = clause_evaluator(subject, meaning, 0);
    if (call->form == FORM_INPUT) {
        meaning->kind = MEANING_INPUT;
    } else if (call->form == FORM_ATTRIBUTE) {
        Graph *nested = graph_child(subject->graph, call->target);
        meaning->kind = MEANING_ATTRIBUTE;
        meaning->sort = nested ? nested_graph_sort(subject, nested) : SORT_TENSOR;
    } else if (call->form == FORM_OUTPUT) {
        meaning->kind = MEANING_OUTPUT;
    } else if (!find_structural(call, meaning)) {
        find_op(&evaluator, call, meaning);
    }
    if (call->hint == TYPE_TENSOR || call->hint == TYPE_SCALAR)
        meaning->sort = call->hint == TYPE_TENSOR ? SORT_TENSOR : SORT_SCALAR;
    evaluator.saw_hole = false;
    meaning->facts = facts_of(&evaluator, meaning);
    meaning->facts_need_types = evaluator.saw_hole;
    meaning->stands_alone = (meaning->kind == MEANING_OP || meaning->kind == MEANING_ARITHMETIC) &&
                            !facts_write(&meaning->facts) && !meaning->facts.aliases.count;
    find_extended(meaning);
    meaning->is_landmark = facts_act(&meaning->facts) || meaning_ties_storages(meaning);
    pool_release(subject->scratch, mark);
}
