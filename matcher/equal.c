#include "matcher/equal.h"

// The type of the call's first tensor, or NULL.
static const Type *first_tensor(Evaluator *evaluator, const Site *site) {
    Value operand = site->bound->operands[0];
    if (value_is_sequence(operand) && operand.count)
        operand = operand.items[0];
    Analysis *analysis = evaluator->analysis;
    if (operand.kind == VALUE_HOLE)
        operand = value_node(graph_input(analysis->graph, site->node, operand.count));
    if (operand.kind != VALUE_NODE)
        return NULL;
    const Type *type = analysis_type(analysis, operand.node);
    if (type->kind == TYPE_TUPLE && type->count)
        type = type->items[0];
    return type->kind == TYPE_TENSOR ? type : NULL;
}

static bool same_dimension(Evaluator *evaluator, const Site *site, int64_t a, int64_t b) {
    int64_t low = a < b ? a : b;
    int64_t high = a < b ? b : a;
    if (low >= 0 || high < 0 || low < -MAX_RANK || high > MAX_RANK)
        return false;
    if (!site->node)
        return true;
    const Type *type = first_tensor(evaluator, site);
    if (!type)
        return false;
    int64_t rank = type->count + ((site->bound->op->possible_tags & TAG_ADDS_DIM) != 0);
    return low + (rank ? rank : 1) == high;
}

static bool ends_whole(Evaluator *evaluator, const Site *site, Value end) {
    if (end.kind == VALUE_NONE || value_is_int(end, INT64_MAX) || !site->node)
        return true;
    const Type *type = first_tensor(evaluator, site);
    int place = signature_find(&site->bound->op->signature, "dim");
    Value dim = place < 0 ? value_int(0) : site->bound->operands[place];
    if (!type || dim.kind != VALUE_INT)
        return false;
    int64_t index = dim.integer < 0 ? dim.integer + type->count : dim.integer;
    return (uint64_t)index < type->count &&
           size_less(as_number(evaluator, end), type->shape[index]) == TRUTH_NO;
}

static bool starts_whole(Value start) {
    return start.kind == VALUE_NONE || value_is_int(start, 0);
}

static bool same_item(Evaluator *evaluator, const Site *site, Value wanted, Value found) {
    if (value_plainly_identical(wanted, found))
        return true;
    if (site->node ? values_same(evaluator, wanted, found) : value_equivalent(wanted, found))
        return true;
    switch (site->parameter->role) {
    case ROLE_DIM:
        return wanted.kind == VALUE_INT && found.kind == VALUE_INT &&
               same_dimension(evaluator, site, wanted.integer, found.integer);
    case ROLE_START:
        return starts_whole(wanted) && starts_whole(found);
    case ROLE_END:
        return ends_whole(evaluator, site, wanted) && ends_whole(evaluator, site, found);
    default:
        return false;
    }
}

bool same_argument(Evaluator *evaluator, const Site *site, Value wanted, Value found) {
    if (!site)
        return values_same(evaluator, wanted, found);
    if (value_is_sequence(found) || found.kind == VALUE_DEVICE)
        wanted = parameter_normalize(evaluator->scratch, site->parameter, wanted);
    else if (found.kind == VALUE_INT && value_is_sequence(wanted) && wanted.count == 1)
        wanted = wanted.items[0];
    if (!value_is_sequence(wanted) || !value_is_sequence(found))
        return same_item(evaluator, site, wanted, found);
    bool same = wanted.count == found.count;
    for (uint32_t i = 0; same && i < found.count; i++)
        same = same_item(evaluator, site, wanted.items[i], found.items[i]);
    return same;
}
