// A small graph that has an instance of a pattern in it, with plain values for its variables.
#include "check/lint/instance.h"

enum { SIDE = 4 };

typedef struct Witness {
    Pool *pool;
    Graph *graph;
    const Type *type;
    NodeId last_input;
    int64_t numbers; // so that they differ
    uint32_t mark;   // of the parts that have their value
} Witness;

static const Type *tensor_type(Graph *graph, const Rule *rule, uint32_t choice) {
    static const struct {
        char dtype[9];
        uint32_t rank;
    } choices[WITNESS_TYPES] = {{"float32", 2},  {"float32", 4}, {"float32", 3}, {"float32", 1},
                                {"bfloat16", 2}, {"int64", 2},   {"float32", 2}};
    Wish wish = {dtype_named(choices[choice].dtype), "cpu", choices[choice].rank, SIDE};
    if (choice == WITNESS_TYPES - 1)
        wish = wish_of_guards(&rule->guards, wish);
    Value shape[MAX_WISHED_RANK];
    Value strides[MAX_WISHED_RANK];
    for (size_t i = 0; i < MAX_WISHED_RANK; i++)
        shape[i] = value_int(wish.side);
    type_contiguous_strides(&graph->types, shape, wish.rank, strides);
    return type_intern(&graph->types, &(Type){.kind = TYPE_TENSOR,
                                              .count = wish.rank,
                                              .dtype = wish.dtype,
                                              .shape = shape,
                                              .strides = strides,
                                              .grad = GRAD_NOT_NEEDED,
                                              .offset = value_int(0),
                                              .device = wish.device});
}

static Value add_node(Witness *witness, const Call *call) {
    NodeId node = graph_make(witness->graph, call);
    graph_attach(witness->graph, node,
                 call->form == FORM_INPUT ? witness->last_input : graph_last(witness->graph));
    return value_node(node);
}

static Value add_input(Witness *witness, const char *name) {
    Value input = add_node(witness, &(Call){.form = FORM_INPUT});
    witness->last_input = input.node;
    graph_node(witness->graph, input.node)->type = witness->type->id;
    graph_set_node_text(witness->graph, input.node, (NodeText){.name = name ? name : "_"});
    return input;
}

static Value example_item(Witness *witness, const Parameter *parameter, uint32_t kinds,
                          const char *name) {
    ParameterKind kind = parameter ? parameter->kind : PARAMETER_TENSOR;
    bool takes_tensor = kind == PARAMETER_TENSOR || kind == PARAMETER_ANY;
    if (kinds ? (kinds & KIND_TENSOR) : takes_tensor)
        return add_input(witness, name);
    if (kind == PARAMETER_BOOL || kinds == KIND_BOOL)
        return value_bool(false);
    if (kind == PARAMETER_REAL || kinds == KIND_REAL)
        return value_real(0.5);
    if (kind == PARAMETER_DTYPE)
        return value_dtype(witness->type->dtype);
    if (kind == PARAMETER_INT)
        return value_int(parameter->role == ROLE_PLAIN ? SIDE : parameter->role == ROLE_END);
    return takes_tensor || kind == PARAMETER_SCALAR ? value_int(2 + witness->numbers++)
                                                    : NONE_VALUE;
}

static Value example(Witness *witness, const Parameter *parameter, const Part *symbol) {
    uint32_t kinds = symbol ? symbol->kinds : 0;
    const char *name = symbol && symbol->pattern ? symbol->pattern->syntax->text : NULL;
    if (!kinds && parameter && parameter->kind != PARAMETER_TENSOR &&
        parameter->fallback.kind != VALUE_UNSET && (!symbol || parameter->kind > PARAMETER_INT))
        return parameter->fallback;
    if (!parameter || !parameter->is_list)
        return example_item(witness, parameter, kinds, name);
    uint32_t count = parameter->role == ROLE_DIM ? 1 : witness->type->count;
    Value *items = POOL_ARRAY(witness->pool, Value, count);
    for (uint32_t i = 0; i < count; i++)
        items[i] = example_item(witness, parameter, 0, name);
    return value_items(VALUE_LIST, items, count);
}

static Value value_of(Witness *witness, Part *part, const Parameter *parameter);

static const Variant *variant_of(const Part *call) {
    const CallPattern *pattern = call->pattern->call;
    const Variant *usual = pattern->variants;
    while (!part_may_be(call, usual))
        usual++;
    for (const Variant *at = usual; at < pattern->variants + pattern->count; at++)
        if (part_may_be(call, at) && same_text(at->op->overload, "default"))
            usual = at;
    return usual;
}

static Value add_call(Witness *witness, const Part *part) {
    const Variant *variant = variant_of(part);
    const Signature *signature = &variant->op->signature;
    Value *arguments = POOL_ARRAY(witness->pool, Value, signature->count);
    const char **keywords = POOL_ARRAY(witness->pool, const char *, signature->count);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        Part *operand = part_operand(witness->pool, part, variant, i);
        arguments[i] =
            operand ? value_of(witness, operand, parameter) : example(witness, parameter, NULL);
        keywords[i] = parameter->name;
    }
    return add_node(witness, &(Call){.form = FORM_FUNCTION,
                                     .target = variant->op->name,
                                     .count = signature->count,
                                     .keyword_count = signature->count - signature->positional,
                                     .arguments = arguments,
                                     .keywords = keywords + signature->positional});
}

// After a call that is not wrapped, a written argument is the tensor that was passed.
static Value written_argument(Witness *witness, Part *call, const char *name) {
    Value node = value_of(witness, call, NULL);
    int place =
        call->kind == PART_CALL ? signature_find(&variant_of(call)->op->signature, name) : -1;
    return place < 0
               ? node
               : graph_fill(witness->graph, node.node,
                            graph_call(witness->graph, node.node)->arguments[place], witness->pool);
}

static Value add_result(Witness *witness, const Part *part) {
    if (part->pattern->kind == PATTERN_RESULT && part->pattern->written)
        return written_argument(witness, part->children.items[0], part->pattern->written);
    Value arguments[] = {value_of(witness, part->children.items[0], NULL),
                         part->constant.kind == VALUE_INT ? part->constant : value_int(0)};
    return add_node(witness, &(Call){.form = FORM_FUNCTION,
                                     .target = "operator.getitem",
                                     .count = COUNT_OF(arguments),
                                     .arguments = arguments});
}

static Value list_of(Witness *witness, const Part *part, const Parameter *parameter) {
    Parameter item = parameter ? *parameter : (Parameter){.kind = PARAMETER_TENSOR};
    item.is_list = false;
    item.fallback = (Value){0};
    Value *items = POOL_ARRAY(witness->pool, Value, part->children.count);
    for (uint32_t i = 0; i < part->children.count; i++)
        items[i] = value_of(witness, part->children.items[i], &item);
    return value_items(VALUE_LIST, items, part->children.count);
}

static Value value_of(Witness *witness, Part *part, const Parameter *parameter) {
    if (part->visits != witness->mark)
        part->value = part->kind == PART_SYMBOL     ? example(witness, parameter, part)
                      : part->kind == PART_CONSTANT ? part->constant
                      : part->kind == PART_CALL     ? add_call(witness, part)
                      : part->kind == PART_RESULT   ? add_result(witness, part)
                                                    : list_of(witness, part, parameter);
    part->visits = witness->mark;
    return part->value;
}

void instance_graph(Instances *instance, uint32_t type, Graph *graph) {
    Witness witness = {&graph->pool, graph, tensor_type(graph, instance->rule, type),
                       .mark = ++instance->graphs};
    Value roots[MAX_ROOTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < instance->rule->root_count; i++)
        if (instance->roots[i])
            roots[count++] = value_of(&witness, instance->roots[i], NULL);
    Value outputs = value_items(VALUE_TUPLE, roots, count);
    add_node(&witness, &(Call){.form = FORM_OUTPUT, .count = 1, .arguments = &outputs});
}
