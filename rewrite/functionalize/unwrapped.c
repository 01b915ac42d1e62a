// When a call that writes in place, and its functional form, may stand for each other. Nothing here
// allocates.
#include <stdlib.h>

#include "eval/alias.h"
#include "ops/shipped.h"
#include "rewrite/functionalize/unpacked_call.h"

static int compare_key(const void *name, const void *entry) {
    return strcmp(name, shipped_keys + ((const ShippedEntry *)entry)->key);
}

// The wrapper does not take the host's own ops.
bool has_functional_form(const Op *op) {
    return !op->result_count && op_needs_wrapper(op) &&
           !bsearch(op->ref.family->name, shipped_entries, shipped_entry_count,
                    sizeof *shipped_entries, compare_key);
}

static bool has_own_storage(const Analysis *analysis, NodeId tensor) {
    const Graph *graph = analysis->graph;
    const CallInfo *info = analysis_call_info(analysis, tensor);
    if (info->kind != CALL_RESULT)
        return info->kind == CALL_OP && info->allocates_result;
    NodeId producer = graph_input(graph, tensor, 0);
    FOR_EACH_USE (graph, producer, use) {
        const CallInfo *other = analysis_call_info(analysis, graph_user(graph, use));
        if (other->kind != CALL_RESULT || other->index < 0 ||
            (other->index == info->index && graph_user(graph, use) != tensor))
            return false;
    }
    const CallInfo *whole = analysis_call_info(analysis, producer);
    return whole->allocates_result || whole->is_unwrapped;
}

bool is_private_until(Analysis *analysis, NodeId tensor, NodeId call) {
    const Graph *graph = analysis->graph;
    if (!has_own_storage(analysis, tensor))
        return false;
    uint32_t uses_by_call = 0;
    FOR_EACH_USE (graph, tensor, use) {
        NodeId user = graph_user(graph, use);
        uses_by_call += user == call;
        if (graph_before(graph, user, call) &&
            inputs_have(alias_derive(analysis, user, ALIAS_STORAGE, FOR_ANY_TYPES).sources,
                        graph_use_index(graph, use)))
            return false;
    }
    return uses_by_call == 1;
}

bool may_write_again(Analysis *analysis, NodeId tensor, NodeId call, bool is_replacement) {
    const Graph *graph = analysis->graph;
    FOR_EACH_USE (graph, tensor, use) {
        NodeId user = graph_user(graph, use);
        bool is_new = is_replacement || graph_has(graph, user, NODE_CREATED | NODE_CHANGED);
        bool saves = inputs_have(analysis_call_info(analysis, user)->facts.saves,
                                 graph_use_index(graph, use));
        if (user != call && (graph_before(graph, call, user) || (is_new && saves)))
            return false;
    }
    return is_private_until(analysis, tensor, call);
}
