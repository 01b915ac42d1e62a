// Telling quickly that a tensor is data, of which nothing can be proved.
//
// A rule about masks is tried at every sum of a model. To follow `q * cos + turned * sin` back to
// its products takes a type and a formula for each of a dozen nodes. But the result of a product
// may be all NaN, and then so is each view of it, and each sum that it is in. One such path is
// enough, and its views need no type.
#include "elements/account.h"

enum { LONGEST_PATH = 8 };

static bool has_clause(const CallInfo *info) {
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        if (info->bound_calls[i].op->elements.count)
            return true;
    return false;
}

static bool is_float(Analysis *analysis, NodeId node) {
    const Type *type = analysis_type(analysis, node);
    return type->kind == TYPE_TENSOR && type->dtype->class == DTYPE_FLOAT;
}

// Whether each element of the result is NaN if all those of this input are, given that both are
// floats. Not so for `nan_to_num` or `where`.
static bool spreads_nan(const Facts *facts, uint32_t input) {
    if (inputs_have(facts->aliases, input))
        return facts->aliases.count == 1;
    if (!(facts->certain_tags & TAG_POINTWISE))
        return false;
    // `+`, `*`, `minimum` and `maximum`; or else a cast or a copy.
    return (facts->certain_tags & TAG_COMMUTATIVE) || inputs_have(facts->elided, input);
}

static NodeId source_within(Analysis *analysis, NodeId node, NodeId moment, uint32_t steps);

// For the tensor as it is made.
static NodeId source_of_call(Analysis *analysis, NodeId node, NodeId moment, uint32_t steps) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->kind != CALL_INPUT && (info->kind != CALL_OP || facts_write(&info->facts)))
        return 0;
    if (!has_clause(info))
        return is_float(analysis, node) ? node : 0;
    for (uint32_t i = 0; steps && i < info->input_count; i++) {
        if (!spreads_nan(&info->facts, i))
            continue;
        NodeId input = graph_input(analysis->graph, node, i);
        NodeId source = source_within(analysis, input, moment, steps - 1);
        if (!source)
            continue;
        bool is_view = inputs_have(info->facts.aliases, i);
        return is_view || is_float(analysis, node) ? source : 0;
    }
    return 0;
}

static NodeId source_within(Analysis *analysis, NodeId node, NodeId moment, uint32_t steps) {
    NodeId source = source_of_call(analysis, node, moment, steps);
    return source && !history_of(analysis, node, moment).write ? source : 0;
}

NodeId source_of_nans(Analysis *analysis, NodeId node, NodeId moment) {
    return is_float(analysis, node) ? source_within(analysis, node, moment, LONGEST_PATH) : 0;
}
