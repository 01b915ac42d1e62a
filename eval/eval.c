// The interpreter of checked expressions. Operators, attributes and built-ins have their own files.
#include "eval/eval.h"

Value unknown_because(Evaluator *evaluator, const Expr *expr, const char *why) {
    if (!evaluator->unknown.why)
        evaluator->unknown = (UnknownCause){expr, why};
    return UNKNOWN_VALUE;
}

static Span place_of(const Expr *expr) {
    return expr ? syntax_place(expr->syntax) : NOWHERE;
}

void charge(Evaluator *evaluator, const Expr *expr, uint64_t steps) {
    evaluator->steps += steps;
    if (evaluator->steps > MAX_EVAL_STEPS)
        report_fail(evaluator->scratch->report, place_of(expr),
                    "evaluating this takes more steps than the limit of %d", MAX_EVAL_STEPS);
}

static void check_length(Evaluator *evaluator, const Expr *expr, uint64_t count) {
    if (count > MAX_LIST_LENGTH)
        report_fail(evaluator->scratch->report, place_of(expr),
                    "this list is longer than the limit of %d", MAX_LIST_LENGTH);
}

Value *list_items(Evaluator *evaluator, const Expr *expr, uint64_t count) {
    check_length(evaluator, expr, count);
    charge(evaluator, expr, count);
    return pool_take(evaluator->scratch, count * sizeof(Value));
}

// Lists may share their items, so a short expression could make one that no one can walk.
static void charge_nested(Evaluator *evaluator, const Expr *expr, Value list, uint32_t depth) {
    if (depth > MAX_VALUE_DEPTH / 2)
        report_fail(evaluator->scratch->report, place_of(expr),
                    "lists nest deeper than the limit of %d", MAX_VALUE_DEPTH / 2);
    charge(evaluator, expr, list.count);
    for (uint32_t i = 0; i < list.count; i++)
        if (value_has_items(list.items[i]))
            charge_nested(evaluator, expr, list.items[i], depth + 1);
}

Value make_list(Evaluator *evaluator, const Expr *expr, const Value *items, uint32_t count) {
    Value list = value_items(VALUE_LIST, items, count);
    charge_nested(evaluator, expr, list, 1);
    return list;
}

static void note_result(Analysis *analysis, NodeId op, NodeId node, Value *items, int64_t count) {
    if (!analysis_is_result(analysis, node) || graph_input(analysis->graph, node, 0) != op)
        return;
    int64_t index = analysis_result_index(analysis, node);
    if (index >= 0 && index < count && items[index].kind == VALUE_UNSET)
        items[index] = value_node(node);
}

// As analysis_result would give them, but in one pass.
static void find_results(Analysis *analysis, NodeId op, Value *items, int64_t count) {
    const Graph *graph = analysis->graph;
    memset(items, 0, (size_t)count * sizeof *items);
    FOR_EACH_USE (graph, op, use)
        note_result(analysis, op, graph_user(graph, use), items, count);
    for (NodeId planned = op > analysis->planned_from ? op : analysis->planned_from;
         planned < graph->nodes.count; planned++)
        note_result(analysis, op, planned, items, count);
    for (int64_t i = 0; i < count; i++)
        if (items[i].kind == VALUE_UNSET)
            items[i] = value_node(analysis_make_result(analysis, op, i));
}

Value as_sequence(Evaluator *evaluator, const Expr *expr, Value value) {
    if (value_is_sequence(value) || value.kind == VALUE_UNKNOWN)
        return value;
    value = as_number(evaluator, value);
    if (value_is_sequence(value))
        return value;
    int64_t count =
        value.kind == VALUE_NODE ? analysis_result_count(evaluator->analysis, value.node) : -1;
    if (count < 0)
        return unknown_because(evaluator, expr, "this is no list of a known length");
    Value *items = list_items(evaluator, expr, (uint64_t)count);
    charge(evaluator, expr, 10 * (uint64_t)count); // each may be a new node
    find_results(evaluator->analysis, value.node, items, count);
    return value_items(VALUE_LIST, items, (uint32_t)count);
}

static void push(Evaluator *evaluator, const Expr *expr, ValueVec *list, Value item) {
    check_length(evaluator, expr, (uint64_t)list->count + 1);
    charge(evaluator, expr, 1);
    VEC_PUSH(evaluator->scratch, *list, item);
}

// Adds the value of an item, or the items of a starred one. False if those are not known.
static bool gather(Evaluator *evaluator, const Expr *expr, Value *frame, ValueVec *list) {
    if (expr->kind != EXPR_STAR) {
        push(evaluator, expr, list, evaluate(evaluator, expr, frame));
        return true;
    }
    Value items = as_sequence(evaluator, expr, evaluate(evaluator, expr->children[0], frame));
    for (uint32_t i = 0; items.kind != VALUE_UNKNOWN && i < items.count; i++)
        push(evaluator, expr, list, items.items[i]);
    return items.kind != VALUE_UNKNOWN;
}

static Value evaluate_list(Evaluator *evaluator, const Expr *expr, Value *frame) {
    ValueVec list = {0};
    VEC_RESERVE(evaluator->scratch, list, expr->count);
    for (uint32_t i = 0; i < expr->count; i++) {
        if (!gather(evaluator, expr->children[i], frame, &list))
            return UNKNOWN_VALUE;
        if (expr->arity && list.count && VEC_LAST(list).kind == VALUE_NONE)
            list.count--;
    }
    return make_list(evaluator, expr, list.items, list.count);
}

static bool assign_targets(Evaluator *evaluator, const Expr *loop, Value item, Value *frame) {
    if (loop->arity == 1) {
        frame[loop->slot] = item;
        return true;
    }
    item = as_sequence(evaluator, loop, item);
    if (item.kind == VALUE_UNKNOWN || item.count != loop->arity)
        return false;
    memcpy(frame + loop->slot, item.items, item.count * sizeof *frame);
    return true;
}

// What a `for` goes through: the items of a list, or the keys of a dict.
static Value loop_items(Evaluator *evaluator, const Expr *loop, Value iterable) {
    if (iterable.kind != VALUE_DICT)
        return as_sequence(evaluator, loop, iterable);
    Value *keys = list_items(evaluator, loop, iterable.count / 2);
    for (uint32_t i = 0; i < iterable.count; i += 2)
        keys[i / 2] = iterable.items[i];
    return value_items(VALUE_LIST, keys, iterable.count / 2);
}

// Runs the loops of a comprehension from the one at `level`. False if the list is not known.
static bool run_loops(Evaluator *evaluator, const Expr *each, uint32_t level, Value *frame,
                      ValueVec *list) {
    if (level == each->count)
        return gather(evaluator, each->children[0], frame, list);
    const Expr *loop = each->children[level];
    Value items = loop_items(evaluator, loop, evaluate(evaluator, loop->children[0], frame));
    if (items.kind == VALUE_UNKNOWN)
        return false;
    for (uint32_t i = 0; i < items.count; i++) {
        charge(evaluator, loop, 1);
        if (!assign_targets(evaluator, loop, items.items[i], frame))
            return false;
        Truth keep = TRUTH_YES;
        for (uint32_t j = 1; j < loop->count && keep != TRUTH_NO; j++)
            keep = truth_and(keep, evaluate_truth(evaluator, loop->children[j], frame));
        if (keep == TRUTH_MAYBE ||
            (keep == TRUTH_YES && !run_loops(evaluator, each, level + 1, frame, list)))
            return false;
    }
    return true;
}

static Value evaluate_each(Evaluator *evaluator, const Expr *expr, Value *frame) {
    ValueVec list = {0};
    if (!run_loops(evaluator, expr, 1, frame, &list))
        return unknown_because(evaluator, expr, "the items of this list are not known");
    return make_list(evaluator, expr, list.items, list.count);
}

static Value evaluate_unpack(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Value whole = evaluate(evaluator, expr->children[0], frame);
    if (whole.kind == VALUE_NODE && analysis_result_count(evaluator->analysis, whole.node) < 0)
        return apply_index(evaluator, expr, whole, value_int(expr->slot));
    whole = as_sequence(evaluator, expr, whole);
    if (whole.kind == VALUE_UNKNOWN || whole.count != expr->arity)
        return unknown_because(evaluator, expr, "there are not as many values as names");
    return whole.items[expr->slot];
}

// `and` and `or` give an operand, as in Python, so that `gamma or 1` works for a tensor or None.
static Value evaluate_logic(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Truth deciding = expr->op == OPERATOR_OR ? TRUTH_YES : TRUTH_NO;
    Value first = evaluate(evaluator, expr->children[0], frame);
    bool is_present = expr->op == OPERATOR_OR && is_tensor(evaluator, first);
    Truth truth = is_present ? TRUTH_YES : value_is_true(evaluator, expr->children[0], first);
    if (truth == deciding)
        return first;
    Value second = evaluate(evaluator, expr->children[1], frame);
    if (truth != TRUTH_MAYBE)
        return second;
    return value_is_true(evaluator, expr->children[1], second) == deciding ? value_truth(deciding)
                                                                           : UNKNOWN_VALUE;
}

// The `x` of a comparison such as `len(x.users) == 1`.
static Value counted_value(const Expr *comparison, const Value *frame) {
    const Expr *users = comparison->children[0]->children[0];
    return frame[users->children[0]->slot];
}

// A weight in an unrolled loop has thousands of users. To compare their number with another, it is
// enough to count one more than that.
static Value compare_users(Evaluator *evaluator, const Expr *expr, NodeId node, Value *frame) {
    Value other = evaluate(evaluator, expr->children[1], frame);
    bool is_bound = other.kind == VALUE_INT && other.integer < INT64_MAX;
    int64_t most = is_bound ? other.integer + 1 : INT64_MAX;
    int64_t count = count_users_up_to(evaluator->analysis->graph, node, most);
    charge(evaluator, expr, (uint64_t)count);
    return apply_binary(evaluator, expr, expr->op, value_int(count), other);
}

static Value evaluate_binary(Evaluator *evaluator, const Expr *expr, Value *frame) {
    if (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR)
        return evaluate_logic(evaluator, expr, frame);
    if (expr->counts_users && counted_value(expr, frame).kind == VALUE_NODE)
        return compare_users(evaluator, expr, counted_value(expr, frame).node, frame);
    Value left = evaluate(evaluator, expr->children[0], frame);
    return apply_binary(evaluator, expr, expr->op, left,
                        evaluate(evaluator, expr->children[1], frame));
}

static Value evaluate_index(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Value object = evaluate(evaluator, expr->children[0], frame);
    Value index = evaluate(evaluator, expr->children[1], frame);
    if (evaluator->in_rule && is_reference(object) &&
        reference_class(evaluator, object) == CLASS_TENSOR)
        return emit_index(evaluator, expr, object, index);
    return apply_index(evaluator, expr, object, index);
}

static Value evaluate_if(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Truth truth = evaluate_truth(evaluator, expr->children[1], frame);
    if (truth != TRUTH_MAYBE)
        return evaluate(evaluator, expr->children[truth == TRUTH_YES ? 0 : 2], frame);
    Value first = evaluate(evaluator, expr->children[0], frame);
    return value_identical(first, evaluate(evaluator, expr->children[2], frame)) ? first
                                                                                 : UNKNOWN_VALUE;
}

// The children's values, at the start of `room` slots.
static Value *evaluate_children(Evaluator *evaluator, const Expr *expr, Value *frame,
                                uint32_t room) {
    charge(evaluator, expr, room);
    Value *values = POOL_ARRAY(evaluator->scratch, Value, room);
    for (uint32_t i = 0; i < expr->count; i++)
        values[i] = evaluate(evaluator, expr->children[i], frame);
    return values;
}

static Value call_builtin(Evaluator *evaluator, const Expr *expr, Value *frame) {
    ValueVec arguments = {0};
    for (uint32_t i = 0; i < expr->count; i++)
        if (!gather(evaluator, expr->children[i], frame, &arguments))
            return UNKNOWN_VALUE;
    for (uint32_t i = 0; i < arguments.count; i++)
        if (arguments.items[i].kind == VALUE_UNKNOWN)
            return UNKNOWN_VALUE;
    if (arguments.count < expr->builtin->least || arguments.count > expr->builtin->most)
        return unknown_because(evaluator, expr, "the number of arguments is wrong");
    return expr->builtin->call(evaluator, expr, arguments.items, arguments.count);
}

static Value call_type_function(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Value *arguments = evaluate_children(evaluator, expr, frame, MAX_BUILTIN_PARAMETERS);
    for (uint32_t i = 0; i < expr->count; i++)
        arguments[i] = as_type_argument(evaluator, arguments[i]);
    if (expr->function->tells_strides && arguments[0].kind == VALUE_TYPE &&
        arguments[0].type->strides_assumed) {
        if (evaluator->proves)
            return unknown_because(evaluator, expr, "the strides are not known");
        evaluator->saw_assumed = true;
    }
    TypeScope scope = {&evaluator->analysis->graph->types, evaluator->scratch, evaluator->device};
    Value result = expr->function->call(&scope, arguments);
    return result.kind == VALUE_UNKNOWN ? unknown_because(evaluator, expr, "this is not known")
                                        : result;
}

static Value call_extern(Evaluator *evaluator, const Expr *expr, Value *frame) {
    const Host *host = evaluator->analysis->host;
    const Global *global = expr->global;
    Report *report = evaluator->scratch->report;
    evaluator->analysis->ops->host_questions++;
    if (!host->call_extern) {
        report_add(report, SEVERITY_WARNING, syntax_place(global->syntax),
                   "no host provides the extern '%s', so rules that need its answer do not fire",
                   global->name);
        return unknown_because(evaluator, expr, "no host provides this extern");
    }
    Value *arguments = evaluate_children(evaluator, expr, frame, expr->count);
    for (uint32_t i = 0; i < expr->count; i++) {
        const Parameter *parameter = &global->signature.parameters[i];
        Parameter constant = *parameter;
        constant.symbolic = false;
        arguments[i] = as_number(evaluator, arguments[i]);
        if (!parameter_accepts(evaluator, &constant, arguments[i]) ||
            arguments[i].kind == VALUE_UNKNOWN ||
            (arguments[i].kind == VALUE_SIZE && parameter->kind != PARAMETER_ANY))
            return unknown_because(evaluator, expr->children[i],
                                   "this is no constant of the declared type");
    }
    Value result = host->call_extern(host->user, evaluator->analysis, global->name,
                                     value_items(VALUE_LIST, arguments, expr->count));
    if (result.kind == VALUE_UNKNOWN)
        return unknown_because(evaluator, expr, "the host does not know");
    if (!parameter_accepts(evaluator, &global->result, result))
        report_fail(report, expr->syntax->span, "the extern '%s' must return %s", global->name,
                    global->result.type);
    return result;
}

static Value written_argument(Evaluator *evaluator, const Expr *expr, NodeId call) {
    int64_t index = analysis_written_result(evaluator->analysis, call, expr->name);
    if (index < 0)
        return unknown_because(evaluator, expr, "this call does not write that argument");
    const BoundCall *bound = analysis_call_info(evaluator->analysis, call)->bound_calls;
    Value given = bound->operands[signature_find(&bound->op->signature, expr->name)];
    return given.kind == VALUE_NONE ? given
                                    : value_node(analysis_result(evaluator->analysis, call, index));
}

// `.meta`, `.has_tag` and a written argument.
static Value ask_node(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Analysis *analysis = evaluator->analysis;
    const Value *values = evaluate_children(evaluator, expr, frame, 2);
    if (values[0].kind != VALUE_NODE)
        return unknown_because(evaluator, expr, "this is no node");
    NodeId node = values[0].node;
    if (expr->kind == EXPR_WRITTEN)
        return written_argument(evaluator, expr, node);
    if (values[1].kind != VALUE_STRING)
        return unknown_because(evaluator, expr->children[1], "this is no string");
    if (expr->kind == EXPR_HAS_TAG)
        return value_truth(facts_has_tag(analysis, node, values[1].text));
    const Host *host = analysis->host;
    return host->meta ? host->meta(host->user, analysis, node, values[1].text) : NONE_VALUE;
}

typedef struct Arguments {
    ValueVec values, keyword_values;
    VEC(const char *) keywords;
} Arguments;

static void add_keyword(Evaluator *evaluator, Arguments *arguments, const char *name, Value value) {
    VEC_PUSH(evaluator->scratch, arguments->keywords, name);
    VEC_PUSH(evaluator->scratch, arguments->keyword_values, value);
}

static bool add_argument(Evaluator *evaluator, const Expr *expr, Value *frame,
                         Arguments *arguments) {
    if (expr->kind != EXPR_KEYWORD && expr->kind != EXPR_REST)
        return gather(evaluator, expr, frame, &arguments->values);
    Value value = evaluate(evaluator, expr->children[0], frame);
    if (expr->kind == EXPR_KEYWORD) {
        add_keyword(evaluator, arguments, expr->name, value);
        return true;
    }
    for (uint32_t i = 0; value.kind == VALUE_DICT && i < value.count; i += 2) {
        if (value.items[i].kind != VALUE_STRING)
            return false;
        add_keyword(evaluator, arguments, value.items[i].text, value.items[i + 1]);
    }
    return value.kind == VALUE_DICT || value.kind == VALUE_NONE;
}

static Value evaluate_apply(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Value callee = evaluate(evaluator, expr->children[0], frame);
    if (callee.kind != VALUE_OP)
        return unknown_because(evaluator, expr->children[0], "this is no op");
    Arguments arguments = {
        .values = {pool_take(evaluator->scratch, expr->count * sizeof(Value)), 0, expr->count}};
    for (uint32_t i = 1; i < expr->count; i++)
        if (!add_argument(evaluator, expr->children[i], frame, &arguments))
            return unknown_because(evaluator, expr->children[i], "these arguments are not known");
    for (uint32_t i = 0; i < arguments.keywords.count; i++)
        push(evaluator, expr, &arguments.values, arguments.keyword_values.items[i]);
    Application application = {callee.pointer,
                               {.count = arguments.values.count,
                                .keyword_count = arguments.keywords.count,
                                .arguments = arguments.values.items,
                                .keywords = arguments.keywords.items}};
    if (evaluator->in_rule)
        return emit_call(evaluator, expr, application.ref, &application.call);
    return (Value){.kind = VALUE_APPLICATION,
                   .pointer = pool_copy(evaluator->scratch, &application, sizeof application)};
}

static Value evaluate_on_graph(Evaluator *evaluator, const Expr *expr, Value *frame) {
    if (!evaluator->analysis)
        return unknown_because(evaluator, expr, "this needs a graph");
    switch (expr->kind) {
    case EXPR_STAGE:
        return value_text(VALUE_STRING, stage_names[evaluator->analysis->stage]);
    case EXPR_TYPE_FUNCTION:
        return call_type_function(evaluator, expr, frame);
    case EXPR_EXTERN:
        return call_extern(evaluator, expr, frame);
    case EXPR_APPLY:
        return evaluate_apply(evaluator, expr, frame);
    default:
        return ask_node(evaluator, expr, frame);
    }
}

Value evaluate(Evaluator *evaluator, const Expr *expr, Value *frame) {
    const Expr **children = expr->children;
    evaluator->steps++; // checked by the loops and calls, which alone repeat work
    switch (expr->kind) {
    case EXPR_CONSTANT:
        return expr->constant;
    case EXPR_SLOT:
        return frame[expr->slot].kind == VALUE_UNSET ? NONE_VALUE : frame[expr->slot];
    case EXPR_LAZY:
        if (frame[expr->slot].kind == VALUE_UNSET)
            frame[expr->slot] = evaluate(evaluator, children[0], frame);
        return frame[expr->slot];
    case EXPR_UNPACK:
        return evaluate_unpack(evaluator, expr, frame);
    case EXPR_LIST:
        return evaluate_list(evaluator, expr, frame);
    case EXPR_SLICE:
        return value_items(VALUE_SLICE, evaluate_children(evaluator, expr, frame, 3), 3);
    case EXPR_EACH:
        return evaluate_each(evaluator, expr, frame);
    case EXPR_ATTRIBUTE:
        return get_attribute(evaluator, expr, evaluate(evaluator, children[0], frame));
    case EXPR_IS_KIND:
        return value_truth(
            value_has_kind(evaluator, evaluate(evaluator, children[0], frame), expr->kinds));
    case EXPR_INDEX:
        return evaluate_index(evaluator, expr, frame);
    case EXPR_UNARY:
        return apply_unary(evaluator, expr, expr->op, evaluate(evaluator, children[0], frame));
    case EXPR_BINARY:
        return evaluate_binary(evaluator, expr, frame);
    case EXPR_IF:
        return evaluate_if(evaluator, expr, frame);
    case EXPR_BUILTIN:
        return call_builtin(evaluator, expr, frame);
    case EXPR_DEF:
        return evaluate(evaluator, expr->global->body,
                        evaluate_children(evaluator, expr, frame, expr->global->slot_count + 1));
    default:
        return evaluate_on_graph(evaluator, expr, frame);
    }
}

Truth evaluate_truth(Evaluator *evaluator, const Expr *expr, Value *frame) {
    return value_is_true(evaluator, expr, evaluate(evaluator, expr, frame));
}
