// Planning the nodes that a rule's expressions call for.
#include "eval/emitted.h"
#include "eval/eval.h"

enum { MAX_EMITS = 4 }; // how many `emits` clauses may follow one another

// The call that an `emits` clause puts in place of this one. False if none applies.
static bool follow_emits(Evaluator *evaluator, BoundCall *bound) {
    const Op *op = bound->op;
    Evaluator inner = clause_evaluator(evaluator->analysis, NULL, 0);
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind != CLAUSE_EMITS || !clause->count ||
            clause_holds(&inner, op, clause, bound->operands) != TRUTH_YES)
            continue;
        Value other =
            evaluate(&inner, clause->items[0], clause_frame(&inner, op, clause, bound->operands));
        const Application *application = other.pointer;
        BoundCall emitted;
        if (other.kind == VALUE_APPLICATION &&
            bind_call(evaluator, application->ref, &application->call, &emitted)) {
            *bound = emitted;
            return true;
        }
    }
    return false;
}

static bool has_number_first(const Evaluator *evaluator, const BoundCall *bound) {
    const Op *op = bound->op;
    return (op->possible_tags & TAG_COMMUTATIVE) && (op->possible_tags & TAG_WRAPS_NUMBERS) &&
           op->signature.count >= 2 && !is_tensor(evaluator, bound->operands[0]) &&
           is_tensor(evaluator, bound->operands[1]);
}

// Python evaluates `2 * x` as `x * 2`.
static void put_tensor_first(Evaluator *evaluator, BoundCall *bound) {
    Value *operands = (Value *)bound->operands;
    const Op *op = bound->op;
    if (!has_number_first(evaluator, bound))
        return;
    Evaluator inner = clause_evaluator(evaluator->analysis, NULL, 0);
    Tags certain = 0;
    facts_tags(&inner, op, operands, &certain);
    if (certain & TAG_COMMUTATIVE) {
        Value number = operands[0];
        operands[0] = operands[1];
        operands[1] = number;
    }
}

static bool is_default(const Parameter *parameter, Value operand) {
    return parameter->fallback.kind != VALUE_UNSET && value_identical(parameter->fallback, operand);
}

// As a tracer writes it: by position up to the last that is not its default, then by name.
static Value make_node(Evaluator *evaluator, const Op *op, const Value *operands) {
    const Signature *signature = &op->signature;
    Value none = value_items(VALUE_LIST, NULL, 0);
    Value rest = signature->variadic ? operands[signature->count].items[0] : none;
    Value named = signature->variadic ? operands[signature->count].items[1] : none;
    size_t most = (size_t)signature->count + rest.count + named.count;
    Value *arguments = pool_take(evaluator->scratch, most * sizeof *arguments);
    const char **keywords = pool_take(evaluator->scratch, most * sizeof *keywords);
    Call call = {.form = FORM_FUNCTION,
                 .target = op->name,
                 .count = signature->positional,
                 .arguments = arguments,
                 .keywords = keywords};
    while (!rest.count && call.count &&
           is_default(&signature->parameters[call.count - 1], operands[call.count - 1]))
        call.count--;
    memcpy(arguments, operands, call.count * sizeof *arguments);
    for (uint32_t i = 0; i < rest.count; i++)
        arguments[call.count++] = rest.items[i];
    for (uint32_t i = signature->positional; i < signature->count; i++) {
        if (!is_default(&signature->parameters[i], operands[i])) {
            keywords[call.keyword_count++] = signature->parameters[i].name;
            arguments[call.count++] = operands[i];
        }
    }
    for (uint32_t i = 0; i < named.count; i += 2) {
        keywords[call.keyword_count++] = named.items[i].text;
        arguments[call.count++] = named.items[i + 1];
    }
    // A higher-order op has no overloads to name.
    if (op->possible_tags & TAG_HIGHER_ORDER)
        call.target = op->ref.family->name;
    return value_node(analysis_make(evaluator->analysis, &call));
}

Value as_operand(Evaluator *evaluator, const Expr *expr, Value value) {
    if (value_is_sequence(value)) {
        Value *items = list_items(evaluator, expr, value.count);
        for (uint32_t i = 0; i < value.count; i++)
            items[i] = as_operand(evaluator, expr, value.items[i]);
        return value_items(value.kind, items, value.count);
    }
    Analysis *analysis = evaluator->analysis;
    const CallInfo *info =
        value.kind == VALUE_NODE ? analysis_call_info(analysis, value.node) : NULL;
    return info && info->wrapper && info->bound_calls[0].op->result_count == 1
               ? value_node(analysis_result(analysis, value.node, 0))
               : value;
}

Value emit_bound_call(Evaluator *evaluator, const Expr *expr, const BoundCall *bound) {
    const Signature *signature = &bound->op->signature;
    uint32_t count = signature->count + signature->variadic;
    Value *operands = pool_take(evaluator->scratch, count * sizeof *operands);
    for (uint32_t i = 0; i < count; i++) {
        Value operand = bound->operands[i];
        // A tracer passes a list of tensors item by item.
        if (i < signature->count && signature->parameters[i].kind == PARAMETER_TENSOR &&
            signature->parameters[i].is_list && operand.kind == VALUE_NODE)
            operand = as_sequence(evaluator, expr, operand);
        operands[i] = emit_value(evaluator, expr, operand);
        if (operands[i].kind == VALUE_UNKNOWN)
            return operands[i];
        if (i < signature->count && signature->parameters[i].is_list &&
            operands[i].kind == VALUE_TUPLE)
            operands[i].kind = VALUE_LIST;
    }
    charge(evaluator, expr, count + STEPS_A_NODE);
    if (op_needs_wrapper(bound->op))
        return wrapper_make(evaluator, expr, &(BoundCall){.op = bound->op, .operands = operands});
    return make_node(evaluator, bound->op, operands);
}

// Whether the node that a bound call makes may depend on what its tensors are.
static bool may_vary(const Evaluator *evaluator, const BoundCall *bound) {
    const Op *op = bound->op;
    return op_has_clause(op, CLAUSE_EMITS) || op_needs_wrapper(op) ||
           has_number_first(evaluator, bound);
}

// A node that is known to be one number, as `Sym(0.25)` is, as that number; in a list too.
static Value as_known_number(Evaluator *evaluator, const Expr *expr, Value value) {
    if (!value_is_sequence(value)) {
        Value number = as_number(evaluator, value);
        return value_is_number(number) ? number : value;
    }
    Value *items = list_items(evaluator, expr, value.count);
    for (uint32_t i = 0; i < value.count; i++)
        items[i] = as_known_number(evaluator, expr, value.items[i]);
    return value_items(value.kind, items, value.count);
}

Value emit_call(Evaluator *evaluator, const Expr *expr, const OpRef *ref, const Call *call) {
    NodeId repeated = emitted_repeat(evaluator->analysis, ref, call);
    if (repeated) {
        charge(evaluator, expr, call->count + STEPS_A_NODE);
        return value_node(repeated);
    }
    BoundCall bound;
    Call plain = *call;
    Value arguments =
        as_operand(evaluator, expr, value_items(VALUE_LIST, call->arguments, call->count));
    plain.arguments = arguments.items;
    bool needs_numbers = !bind_call(evaluator, ref, &plain, &bound);
    if (needs_numbers) {
        plain.arguments = as_known_number(evaluator, expr, arguments).items;
        if (!bind_call(evaluator, ref, &plain, &bound))
            return unknown_because(evaluator, expr, "no overload of the op takes these arguments");
    }
    bool varies = needs_numbers || may_vary(evaluator, &bound);
    put_tensor_first(evaluator, &bound);
    for (int i = 0; i < MAX_EMITS && follow_emits(evaluator, &bound);)
        i++;
    Value made = emit_bound_call(evaluator, expr, &bound);
    if (!varies && made.kind == VALUE_NODE)
        emitted_remember(evaluator->analysis, ref, call, made.node);
    return made;
}

// ---- Indices ----
//
// `x[index]` on a tensor is a view for each item of the index, as tracing gives. Which op that is
// comes from the spelling of `operator.getitem`.

#define NO_VIEW "a tensor's index may have only integers, slices, None and `...`"

static bool is_whole(Value item) {
    return item.kind == VALUE_SLICE && item.items[0].kind == VALUE_NONE &&
           item.items[1].kind == VALUE_NONE && item.items[2].kind == VALUE_NONE;
}

// The view by one item, with `skipped` dimensions between it and the first or the last.
static Value view_by(Evaluator *evaluator, const Expr *expr, Value tensor, Value item,
                     uint32_t skipped, bool from_end) {
    static const Value bounds[] = {
        {.kind = VALUE_NONE}, {.kind = VALUE_NONE}, {.kind = VALUE_NONE}};
    if (tensor.kind == VALUE_UNKNOWN || is_whole(item))
        return tensor;
    const Spellings *spellings = ops_spellings(evaluator->analysis->ops, "operator.getitem");
    const Spelling *spelling = spellings ? &spellings->list.items[0] : NULL;
    if (!spelling || !spelling->signature || spelling->signature->count != 2)
        return unknown_because(evaluator, expr, NO_VIEW);
    uint32_t count = skipped + 1 + from_end;
    Value *index = list_items(evaluator, expr, count);
    for (uint32_t i = 0; i < count; i++)
        index[i] = value_items(VALUE_SLICE, bounds, COUNT_OF(bounds));
    if (from_end)
        index[0] = (Value){.kind = VALUE_ELLIPSIS};
    index[from_end ? 1 : skipped] = item;
    Value *frame = POOL_ARRAY(evaluator->scratch, Value, spelling->slot_count);
    frame[0] = tensor;
    frame[1] = value_items(VALUE_TUPLE, index, count);
    Value view = evaluate(evaluator, spelling->meaning, frame);
    return view.kind == VALUE_NODE ? view : unknown_because(evaluator, expr, NO_VIEW);
}

static uint32_t dimensions_in(const Value *items, uint32_t count) {
    uint32_t dimensions = 0;
    for (uint32_t i = 0; i < count; i++)
        dimensions += items[i].kind != VALUE_NONE;
    return dimensions;
}

Value emit_index(Evaluator *evaluator, const Expr *expr, Value tensor, Value index) {
    bool has_commas = expr->children[1]->kind == EXPR_LIST && expr->children[1]->syntax->integer;
    if (index.kind == VALUE_UNKNOWN || (has_commas && index.count > MAX_RANK))
        return unknown_because(evaluator, expr, NO_VIEW);
    const Value *items = has_commas ? index.items : &index;
    uint32_t count = has_commas ? index.count : 1;
    uint32_t gap = 0;
    while (gap < count && items[gap].kind != VALUE_ELLIPSIS)
        gap++;
    // From the `...` outwards, so that no view moves the dimension of another.
    for (uint32_t i = gap; i-- > 0;)
        tensor = view_by(evaluator, expr, tensor, items[i], dimensions_in(items, i), false);
    for (uint32_t i = gap + 1; i < count; i++)
        tensor = view_by(evaluator, expr, tensor, items[i],
                         dimensions_in(items + i + 1, count - i - 1), true);
    return tensor;
}
