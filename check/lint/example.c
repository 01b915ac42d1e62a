// A small graph that has an instance of a pattern in it, with plain values for its variables. The
// search for loops runs the rules on such graphs.
#include <assert.h>

#include "check/lint/instance.h"

// ---- Guessing a tensor type that passes the guards, from the constants in them ----

enum { MAX_SIDE = 4096, MAX_STEPS = 1000 }; // so that the largest tensor's size fits 64 bits

enum { MAX_GUESSED_RANK = 5 };

// A tensor type whose dimensions all have the size `side`.
typedef struct TypeGuess {
    const Dtype *dtype;
    const char *device;
    uint32_t rank;
    int64_t side;
} TypeGuess;

typedef struct TypeGuesser {
    TypeGuess guess;
    int64_t multiple; // of the side
    uint32_t steps;
} TypeGuesser;

static bool is_attribute(const Expr *expr, Attribute attribute) {
    return expr->kind == EXPR_ATTRIBUTE && expr->attribute == attribute;
}

static void fit_number(TypeGuesser *guesser, const Expr *left, Operator op, int64_t number) {
    TypeGuess *guess = &guesser->guess;
    if (number < 0 || number > MAX_SIDE || op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL)
        return;
    number += op == OPERATOR_GREATER;
    if (op == OPERATOR_MODULO && number && guesser->multiple % number &&
        guesser->multiple <= MAX_SIDE)
        guesser->multiple = number % guesser->multiple ? number * guesser->multiple : number;
    else if (is_attribute(left, ATTRIBUTE_RANK) && number <= MAX_GUESSED_RANK)
        guess->rank = (uint32_t)number;
    else if (op != OPERATOR_MODULO && number > guess->side)
        guess->side = number;
}

// For `left op right`; of a list, the first item will do.
static void fit_comparison(TypeGuesser *guesser, const Expr *left, Operator op, const Expr *right) {
    right = right->kind == EXPR_LIST && right->count ? right->children[0] : right;
    if (right->kind != EXPR_CONSTANT || op == OPERATOR_NOT_EQUAL || op == OPERATOR_NOT_IN)
        return;
    Value value = right->constant;
    if (value.kind == VALUE_DTYPE)
        guesser->guess.dtype = value.dtype;
    else if (value.kind == VALUE_INT)
        fit_number(guesser, left, op, value.integer);
    else if ((value.kind == VALUE_STRING || value.kind == VALUE_DEVICE) &&
             (is_attribute(left, ATTRIBUTE_TYPE) || is_attribute(left, ATTRIBUTE_DEVICE)))
        guesser->guess.device = value.text;
}

static void fit_guard(TypeGuesser *guesser, const Expr *expr) {
    if (++guesser->steps > MAX_STEPS)
        return;
    if (expr->kind == EXPR_BINARY && (operator_is_comparison(expr->op) ||
                                      operator_is_logical(expr->op) || expr->op == OPERATOR_MODULO))
        fit_comparison(guesser, expr->children[0], expr->op, expr->children[1]);
    if (expr->kind == EXPR_DEF)
        fit_guard(guesser, expr->global->body);
    for (uint32_t i = 0; i < expr->count; i++)
        fit_guard(guesser, expr->children[i]);
}

// What the guards do not mention stays as it is in `guess`.
static TypeGuess guess_from_guards(const ExprVec *guards, TypeGuess guess) {
    TypeGuesser guesser = {guess, .multiple = 1};
    for (uint32_t i = 0; i < guards->count; i++)
        fit_guard(&guesser, guards->items[i]);
    int64_t side =
        (guesser.guess.side + guesser.multiple - 1) / guesser.multiple * guesser.multiple;
    guesser.guess.side = side <= MAX_SIDE ? side : guess.side;
    return guesser.guess;
}

// ---- Building the graph ----

enum { SIDE = 4 };

// Turns the parts of an instance into nodes. Every tensor input has the same `type`.
typedef struct ExampleBuilder {
    Pool *pool;
    Graph *graph;
    const Type *type;
    NodeId last_input;
    int64_t numbers; // how many have been made up, so that each differs
    uint32_t mark;   // a part whose `visits` is this already has its `value`
} ExampleBuilder;

static const Type *tensor_type(Graph *graph, const Rule *rule, uint32_t choice) {
    static const struct {
        char dtype[9];
        uint32_t rank;
    } choices[EXAMPLE_TYPES] = {{"float32", 2},  {"float32", 4}, {"float32", 3}, {"float32", 1},
                                {"bfloat16", 2}, {"int64", 2},   {"float32", 2}};
    TypeGuess guess = {dtype_named(choices[choice].dtype), "cpu", choices[choice].rank, SIDE};
    if (choice == EXAMPLE_TYPES - 1)
        guess = guess_from_guards(&rule->guards, guess);
    Value shape[MAX_GUESSED_RANK];
    Value strides[MAX_GUESSED_RANK];
    for (size_t i = 0; i < MAX_GUESSED_RANK; i++)
        shape[i] = value_int(guess.side);
    type_contiguous_strides(&graph->types, shape, guess.rank, strides);
    return type_intern(&graph->types, &(Type){.kind = TYPE_TENSOR,
                                              .count = guess.rank,
                                              .dtype = guess.dtype,
                                              .shape = shape,
                                              .strides = strides,
                                              .grad = GRAD_NOT_NEEDED,
                                              .offset = value_int(0),
                                              .device = guess.device});
}

static Value add_node(ExampleBuilder *builder, const Call *call) {
    NodeId node = graph_make(builder->graph, call);
    graph_attach(builder->graph, node,
                 call->form == FORM_INPUT ? builder->last_input : graph_last(builder->graph));
    return value_node(node);
}

static Value add_input(ExampleBuilder *builder, const char *name) {
    Value input = add_node(builder, &(Call){.form = FORM_INPUT});
    builder->last_input = input.node;
    graph_node(builder->graph, input.node)->type = builder->type->id;
    graph_set_node_text(builder->graph, input.node, (NodeText){.name = name ? name : "_"});
    return input;
}

static Value example_item(ExampleBuilder *builder, const Parameter *parameter, uint32_t kinds,
                          const char *name) {
    ParameterKind kind = parameter ? parameter->kind : PARAMETER_TENSOR;
    bool takes_tensor = kind == PARAMETER_TENSOR || kind == PARAMETER_ANY;
    if (kinds ? (kinds & KIND_TENSOR) : takes_tensor)
        return add_input(builder, name);
    if (kind == PARAMETER_BOOL || kinds == KIND_BOOL)
        return value_bool(false);
    if (kind == PARAMETER_REAL || kinds == KIND_REAL)
        return value_real(0.5);
    if (kind == PARAMETER_DTYPE)
        return value_dtype(builder->type->dtype);
    if (kind == PARAMETER_INT)
        return value_int(parameter->role == ROLE_PLAIN ? SIDE : parameter->role == ROLE_END);
    return takes_tensor || kind == PARAMETER_SCALAR ? value_int(2 + builder->numbers++)
                                                    : NONE_VALUE;
}

// Whether a variable in such a place gets the parameter's default, and not a made-up value.
static bool prefers_default(ParameterKind kind) {
    return kind != PARAMETER_ANY && kind != PARAMETER_TENSOR && kind != PARAMETER_SCALAR &&
           kind != PARAMETER_INT;
}

static Value example(ExampleBuilder *builder, const Parameter *parameter,
                     const InstancePart *symbol) {
    uint32_t kinds = symbol ? symbol->kinds : 0;
    const char *name = symbol && symbol->pattern ? symbol->pattern->syntax->text : NULL;
    if (!kinds && parameter && parameter->kind != PARAMETER_TENSOR &&
        parameter->fallback.kind != VALUE_UNSET && (!symbol || prefers_default(parameter->kind)))
        return parameter->fallback;
    if (!parameter || !parameter->is_list)
        return example_item(builder, parameter, kinds, name);
    uint32_t count = parameter->role == ROLE_DIM ? 1 : builder->type->count;
    Value *items = POOL_ARRAY(builder->pool, Value, count);
    for (uint32_t i = 0; i < count; i++)
        items[i] = example_item(builder, parameter, 0, name);
    return value_items(VALUE_LIST, items, count);
}

static Value value_of(ExampleBuilder *builder, InstancePart *part, const Parameter *parameter);

static const Variant *variant_of(const InstancePart *call) {
    const CallPattern *pattern = call->pattern->call;
    const Variant *usual = pattern->variants;
    while (!part_may_be(call, usual))
        usual++;
    for (const Variant *at = usual; at < pattern->variants + pattern->count; at++)
        if (part_may_be(call, at) && same_text(at->op->overload, "default"))
            usual = at;
    return usual;
}

static Value add_call(ExampleBuilder *builder, const InstancePart *part) {
    const Variant *variant = variant_of(part);
    const Signature *signature = &variant->op->signature;
    Value *arguments = POOL_ARRAY(builder->pool, Value, signature->count);
    const char **keywords = POOL_ARRAY(builder->pool, const char *, signature->count);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        InstancePart *operand = part_operand(builder->pool, part, variant, i);
        arguments[i] =
            operand ? value_of(builder, operand, parameter) : example(builder, parameter, NULL);
        keywords[i] = parameter->name;
    }
    return add_node(builder, &(Call){.form = FORM_FUNCTION,
                                     .target = variant->op->name,
                                     .count = signature->count,
                                     .keyword_count = signature->count - signature->positional,
                                     .arguments = arguments,
                                     .keywords = keywords + signature->positional});
}

// After a call that is not wrapped, a written argument is the tensor that was passed.
static Value written_argument(ExampleBuilder *builder, InstancePart *call, const char *name) {
    Value node = value_of(builder, call, NULL);
    int place =
        call->kind == PART_CALL ? signature_find(&variant_of(call)->op->signature, name) : -1;
    return place < 0
               ? node
               : graph_fill(builder->graph, node.node,
                            graph_call(builder->graph, node.node)->arguments[place], builder->pool);
}

static Value add_result(ExampleBuilder *builder, const InstancePart *part) {
    if (part->pattern->kind == PATTERN_RESULT && part->pattern->written)
        return written_argument(builder, part->children.items[0], part->pattern->written);
    Value arguments[] = {value_of(builder, part->children.items[0], NULL),
                         part->constant.kind == VALUE_INT ? part->constant : value_int(0)};
    return add_node(builder, &(Call){.form = FORM_FUNCTION,
                                     .target = "operator.getitem",
                                     .count = COUNT_OF(arguments),
                                     .arguments = arguments});
}

static Value list_of(ExampleBuilder *builder, const InstancePart *part,
                     const Parameter *parameter) {
    Parameter item = parameter ? *parameter : (Parameter){.kind = PARAMETER_TENSOR};
    item.is_list = false;
    item.fallback = (Value){0};
    Value *items = POOL_ARRAY(builder->pool, Value, part->children.count);
    for (uint32_t i = 0; i < part->children.count; i++)
        items[i] = value_of(builder, part->children.items[i], &item);
    return value_items(VALUE_LIST, items, part->children.count);
}

static Value build_value(ExampleBuilder *builder, const InstancePart *part,
                         const Parameter *parameter) {
    switch (part->kind) {
    case PART_SYMBOL:
        return example(builder, parameter, part);
    case PART_CONSTANT:
        return part->constant;
    case PART_CALL:
        return add_call(builder, part);
    case PART_RESULT:
        return add_result(builder, part);
    default:
        return list_of(builder, part, parameter);
    }
}

static Value value_of(ExampleBuilder *builder, InstancePart *part, const Parameter *parameter) {
    if (part->visits != builder->mark)
        part->value = build_value(builder, part, parameter);
    part->visits = builder->mark;
    return part->value;
}

void instance_graph(Instances *instance, uint32_t type, Graph *graph) {
    assert(instance->faithful && type < EXAMPLE_TYPES);
    ExampleBuilder builder = {&graph->pool, graph, tensor_type(graph, instance->rule, type),
                              .mark = ++instance->graphs};
    Value roots[MAX_ROOTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < instance->rule->root_count; i++)
        if (instance->roots[i])
            roots[count++] = value_of(&builder, instance->roots[i], NULL);
    Value outputs = value_items(VALUE_TUPLE, roots, count);
    add_node(&builder, &(Call){.form = FORM_OUTPUT, .count = 1, .arguments = &outputs});
}
