#include "rewrite/safety/itemwise.h"

static bool is_one_value(const CallInfo *info, Value argument) {
    if (argument.kind != VALUE_HOLE)
        return !argument.has_holes;
    ValueClass class = info->input_classes[argument.count];
    return class == CLASS_TENSOR || class == CLASS_SCALAR;
}

// Holes are numbered in the order written, so a list of them needs no search.
static int64_t place_in(Value list, uint32_t input) {
    if (!list.count || list.items[0].kind != VALUE_HOLE || input < list.items[0].count)
        return -1;
    uint32_t place = input - list.items[0].count;
    if (place >= list.count || list.items[place].kind != VALUE_HOLE)
        return -1;
    return list.items[place].count == input ? (int64_t)place : -1;
}

int64_t itemwise_place(const Analysis *analysis, NodeId node, uint32_t input) {
    const Call *call = graph_call(analysis->graph, node);
    int64_t place = -1;
    int64_t length = -1;
    for (uint32_t i = 0; i < call->count; i++) {
        Value argument = call->arguments[i];
        if (!value_is_sequence(argument)) {
            if (!is_one_value(analysis_call_info(analysis, node), argument))
                return -1;
            continue;
        }
        if (length >= 0 && argument.count != length)
            return -1;
        length = argument.count;
        if (place < 0)
            place = place_in(argument, input);
    }
    return place;
}

static Value filled(Analysis *analysis, NodeId node, Value part, const Table *stand_ins) {
    Value value = graph_fill(analysis->graph, node, part, analysis->scratch);
    const NodeId *stand_in = value.kind == VALUE_NODE ? table_get(stand_ins, value.node) : NULL;
    return stand_in ? value_node(*stand_in) : value;
}

NodeId itemwise_narrow(Analysis *analysis, NodeId node, uint32_t place, const Table *stand_ins) {
    Call call = *graph_call(analysis->graph, node);
    Value *arguments = POOL_ARRAY(analysis->scratch, Value, call.count);
    for (uint32_t i = 0; i < call.count; i++) {
        Value argument = call.arguments[i];
        if (value_is_sequence(argument)) {
            Value item = filled(analysis, node, argument.items[place], stand_ins);
            const Value *items = pool_copy(analysis->scratch, &item, sizeof item);
            arguments[i] = value_items(argument.kind, items, 1);
        } else {
            arguments[i] = filled(analysis, node, argument, stand_ins);
        }
    }
    call.arguments = arguments;
    return analysis_make(analysis, &call);
}
