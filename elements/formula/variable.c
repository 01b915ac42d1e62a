// Indices and unknowns, as symbols of polynomials.
#include <math.h>

#include "elements/formula/diagram.h"
#include "graph/type.h"

// Where overflow is concerned, a symbolic size with no bound is taken to fit in 31 bits.
#define LARGEST_SIZE 2147483647.0

const Variable *lone_variable(const Formulas *formulas, Value value) {
    if (value.kind != VALUE_SIZE || value.size->kind != SIZE_SYMBOL)
        return NULL;
    return table_get(&formulas->variables_by_symbol, (uintptr_t)value.size);
}

bool is_unknown_real(const Formulas *formulas, Value value) {
    const Variable *variable = lone_variable(formulas, value);
    return variable && variable->is_real;
}

static double bound_magnitude(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX ? LARGEST_SIZE : fabs((double)bound);
}

double magnitude_of(const Formulas *formulas, Value value) {
    if (value.kind == VALUE_INT)
        return fabs((double)value.integer);
    const Variable *variable = lone_variable(formulas, value);
    const Size *size = value.size;
    if (variable)
        return variable->magnitude;
    if (size->kind == SIZE_SYMBOL)
        return fmax(bound_magnitude(size->bounds->low), bound_magnitude(size->bounds->high));
    if (size->kind == SIZE_OPERATION)
        return magnitude_of(formulas, size->op == SIZE_MODULO ? size->right : size->left);
    double total = 0;
    for (const Term *term = size->terms; term < size->terms + size->count; term++) {
        double product = fabs((double)term->coefficient);
        for (uint32_t i = 0; i < term->degree; i++)
            product *= magnitude_of(formulas, size_value(term->factors[i]));
        total += product;
    }
    return total;
}

void collect_variables(Formulas *formulas, Value value, VariableVec *found) {
    if (value.kind != VALUE_SIZE)
        return;
    const Variable *variable = lone_variable(formulas, value);
    const Size *size = value.size;
    if (variable)
        VEC_PUSH(formulas->scratch, *found, variable);
    if (size->kind == SIZE_OPERATION) {
        collect_variables(formulas, size->left, found);
        collect_variables(formulas, size->right, found);
    }
    for (uint32_t i = 0; size->kind == SIZE_SUM && i < size->count; i++)
        for (uint32_t j = 0; j < size->terms[i].degree; j++)
            collect_variables(formulas, size_value(size->terms[i].factors[j]), found);
}

static bool same_variable(const void *entry, const void *key) {
    const Variable *a = entry;
    const Variable *b = key;
    bool same = a->extent == b->extent && a->function.subject == b->function.subject &&
                a->function.op == b->function.op && a->function.dtype == b->function.dtype &&
                a->arguments.count == b->arguments.count;
    for (uint32_t i = 0; same && i < a->arguments.count; i++)
        same = a->arguments.items[i] == b->arguments.items[i];
    return same;
}

// The leaf of the one variable with these fields. A new one gets the range.
static const Formula *intern_variable(Formulas *formulas, const Variable *fields, Range range) {
    Pool *pool = formulas->pool;
    FormulaList arguments = fields->arguments;
    uint64_t hash = hash_mix(fields->extent ? fields->extent->id : 0,
                             pair_key(fields->function.subject, fields->function.op));
    for (uint32_t i = 0; i < arguments.count; i++)
        hash = hash_mix(hash, arguments.items[i]->id);
    Variable *variable = table_find(&formulas->variables, hash, same_variable, fields);
    if (variable)
        return variable->leaf;

    const char *name = pool_format(pool, "#%u", formulas->variables.count);
    Value symbol = size_symbol(&formulas->sizes, name, strlen(name));
    size_bound(symbol, range.low, range.high);
    variable = pool_copy(pool, fields, sizeof *fields);
    variable->leaf = leaf_of(formulas, symbol);
    if (arguments.count)
        variable->arguments.items = (const Formula *const *)pool_copy(
            pool, (const void *)arguments.items, arguments.count * sizeof *arguments.items);
    table_add(pool, &formulas->variables, hash, variable);
    table_add(pool, &formulas->variables_by_symbol, (uintptr_t)symbol.size, variable);
    return variable->leaf;
}

static double largest_leaf(const Formulas *formulas, const Formula *formula) {
    if (!formula->test)
        return magnitude_of(formulas, formula->value);
    return fmax(largest_leaf(formulas, formula->then), largest_leaf(formulas, formula->otherwise));
}

// Dimensions count from the last, so that tensors which broadcast together share their indices.
static const Formula *index_leaf(Formulas *formulas, uint32_t from_last, Value size) {
    const Formula *extent = formula_number(formulas, size);
    if (!extent)
        return NULL;
    if (formula_is(extent, 1))
        return integer_leaf(formulas, 0);
    Variable fields = {
        .extent = extent, .function.op = from_last, .magnitude = largest_leaf(formulas, extent)};
    bool is_bounded = size.kind == VALUE_INT && size.integer > 0;
    return intern_variable(formulas, &fields,
                           (Range){0, is_bounded ? size.integer - 1 : INT64_MAX});
}

FormulaList formula_indices(Formulas *formulas, const Value *shape, uint32_t rank) {
    const Formula **indices = POOL_ARRAY(formulas->scratch, const Formula *, rank);
    for (uint32_t i = 0; i < rank; i++)
        indices[i] = index_leaf(formulas, rank - 1 - i, shape[i]);
    return (FormulaList){indices, rank};
}

const Formula *formula_batch_index(Formulas *formulas, uint32_t level) {
    return index_leaf(formulas, MAX_RANK + level, value_int((int64_t)LARGEST_SIZE));
}

const Formula *formula_broadcast(Formulas *formulas, const Formula *index, const Formula *at) {
    if (!index || !at)
        return NULL;
    const Variable *own = lone_variable(formulas, index->value);
    const Variable *other = lone_variable(formulas, at->value);
    if (!own)
        return index;
    if (other && other->extent == own->extent)
        return at;
    const Formula *is_single =
        formula_apply(formulas, OPERATOR_LESS_EQUAL, own->extent, integer_leaf(formulas, 1));
    return formula_choose(formulas, is_single, integer_leaf(formulas, 0), at);
}

static uint32_t weight_of(Formulas *formulas, FormulaList leaves) {
    VariableVec found = {0};
    for (uint32_t i = 0; i < leaves.count; i++)
        collect_variables(formulas, leaves.items[i]->value, &found);
    uint32_t weight = 1;
    for (uint32_t i = 0; i < found.count; i++)
        weight += found.items[i]->weight;
    return weight;
}

static const Formula *unknown_leaf(Formulas *formulas, FormulaList leaves, const void *context) {
    const Variable *like = context;
    const Dtype *dtype = like->function.dtype;
    Variable fields = {.function = like->function,
                       .arguments = leaves,
                       .node = like->node,
                       .weight = weight_of(formulas, leaves),
                       .is_real = !dtype || dtype->class == DTYPE_FLOAT || !formula_models(dtype)};
    if (fields.weight > MAX_UNKNOWN_WEIGHT)
        return NULL;
    Range range = fields.is_real ? (Range){INT64_MIN, INT64_MAX} : dtype_range(dtype);
    fields.magnitude = fmax(-(double)range.low, (double)range.high);
    return intern_variable(formulas, &fields, range);
}

const Formula *unknown_like(Formulas *formulas, const Variable *like, FormulaList arguments) {
    return map_leaves(formulas, arguments, unknown_leaf, like);
}

// A truth value becomes a test, so that the leaves that follow from it are constants.
const Formula *unknown_of(Formulas *formulas, Function function, FormulaList arguments) {
    Variable like = {.function = function, .node = formulas->subject.node};
    const Formula *unknown = unknown_like(formulas, &like, arguments);
    if (function.dtype && function.dtype->class == DTYPE_BOOL)
        return formula_apply(formulas, OPERATOR_GREATER, unknown, integer_leaf(formulas, 0));
    return unknown;
}

const Formula *formula_unknown(Formulas *formulas, const Dtype *dtype, FormulaList arguments) {
    return unknown_of(formulas, (Function){formulas->subject.id, FUNCTION_ANY, dtype}, arguments);
}

// An unknown that is computed from another is blamed on that one.
NodeId formula_unknown_node(Formulas *formulas, const Formula *formula) {
    if (!formula || !take_step(formulas))
        return 0;
    NodeId node = 0;
    const Formula *parts[] = {formula->test, formula->then, formula->otherwise};
    for (size_t i = 0; i < COUNT_OF(parts) && !node; i++)
        node = formula_unknown_node(formulas, parts[i]);
    VariableVec found = {0};
    collect_variables(formulas, formula->value, &found);
    for (uint32_t i = 0; i < found.count && !node; i++) {
        const Variable *variable = found.items[i];
        for (uint32_t j = 0; j < variable->arguments.count && !node; j++)
            node = formula_unknown_node(formulas, variable->arguments.items[j]);
        if (!node)
            node = variable->node;
    }
    return node;
}

static Value export_size(Formulas *formulas, Value size, Sizes *graph_sizes) {
    SizeOp op = SIZE_ADD;
    Value left;
    Value right;
    if (lone_variable(formulas, size))
        return UNKNOWN_VALUE;
    if (size.kind != VALUE_SIZE || !size_split(&formulas->sizes, size, &op, &left, &right))
        return size;
    return size_apply(graph_sizes, op, export_size(formulas, left, graph_sizes),
                      export_size(formulas, right, graph_sizes));
}

Value formula_value(Formulas *formulas, const Formula *formula, Sizes *graph_sizes) {
    if (!formula || formula->test)
        return UNKNOWN_VALUE;
    return export_size(formulas, formula->value, graph_sizes);
}
