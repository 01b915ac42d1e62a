// `drop-tokens`: takes tokens out of the signature, and calls out of their wrappers.
#include "passes/builtin/tokens.h"

static void unlift_tokens(const Tokens *tokens) {
    Graph *graph = tokens->graph;
    Pool *pool = tokens->analysis->pool;
    Value old = tokens_outputs(tokens);
    ValueVec kept = {0};
    ValueVec ends = {0};
    for (uint32_t i = 0; i < old.count; i++) {
        Value output = old.items[i];
        ValueVec *list = output.kind == VALUE_NODE && is_token(tokens, output.node) ? &ends : &kept;
        VEC_PUSH(pool, *list, output);
    }
    if (ends.count) {
        tokens_set_outputs(tokens, old, &kept);
        tokens_add_sink(tokens, ends.items, ends.count);
    }
    NodeId body = graph_node(graph, last_leading_input(graph))->next;
    for (NodeId input = 0; (input = tokens_find(tokens, is_token_input));) {
        tokens_set_call(tokens, input, tokens_call_of(tokens->maker, NULL, 0));
        graph_node(graph, input)->flags &= ~(uint32_t)INPUT_FLAGS;
        graph_move(graph, input, graph_node(graph, body)->previous);
    }
}

// The op within a wrapper, if it is declared so that it keeps its place without one.
static const Op *stateful_op_within(const Tokens *tokens, NodeId wrapper) {
    Value name = graph_call(tokens->graph, wrapper)->arguments[1];
    const OpRef *ref = name.kind == VALUE_NAME && strstr(name.text, "::")
                           ? ops_find(tokens->analysis->ops, name.text)
                           : NULL;
    const Op *op = !ref ? NULL : ref->op ? ref->op : ref->family->overloads.items[0];
    return op && (op->possible_tags & TAG_STATEFUL) &&
                   !(op->possible_tags & (TAG_HIGHER_ORDER | TAG_TOKENLESS))
               ? op
               : NULL;
}

static bool resists_unwrapping(const Tokens *tokens, NodeId node) {
    const Graph *graph = tokens->graph;
    bool wraps = is_wrapper(tokens, node);
    bool token = is_token(tokens, node);
    if (wraps &&
        !(stateful_op_within(tokens, node) && is_token(tokens, graph_input(graph, node, 0))))
        return true;
    if (tokens_calls(tokens, node, tokens->sink))
        return graph_node(graph, node)->users != 0;
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if ((wraps && tokens_picked(tokens, user) < 0) ||
            (token && !starts_wrapper(tokens, use) && !tokens_calls(tokens, user, tokens->sink)))
            return true;
    }
    return token && has_form(graph, node, FORM_INPUT);
}

// PyTorch names a node after the wrapper, which would mislead once that is gone.
static void forget_name_of_wrapper(Graph *graph, NodeId node, const OpRef *wrapper) {
    NodeText written = graph_node_text(graph, node);
    const char *space_end = strrchr(wrapper->family->name, ':');
    if (written.name && space_end && starts_with(written.name, space_end + 1)) {
        written.name = NULL;
        graph_set_node_text(graph, node, written);
    }
}

// Nothing reads the token that it gives any more.
static void unwrap(const Tokens *tokens, NodeId node) {
    Graph *graph = tokens->graph;
    const Op *op = stateful_op_within(tokens, node);
    IdVec picks = tokens_users(tokens, node);
    Call call = graph_filled_call(graph, node, tokens->analysis->pool);
    const Type *type = NULL;
    call.target = call.arguments[1].text;
    call.arguments += 2;
    call.count -= 2;
    for (uint32_t i = 0; i < picks.count; i++) {
        NodeId pick = picks.items[i];
        int64_t index = tokens_picked(tokens, pick);
        if (index && op->result_count > 1) {
            tokens_set_pick(tokens, pick, node, index - 1);
            continue;
        }
        if (index) {
            type = analysis_type(tokens->analysis, pick);
            call.hint = graph_call(graph, pick)->hint;
            graph_node(graph, node)->flags |= graph_node(graph, pick)->flags & NODE_PINNED;
            edit_replace(graph, pick, 0, node);
        }
        graph_erase(graph, pick);
    }
    tokens_set_call(tokens, node, call);
    edit_set_type(graph, node, type);
    forget_name_of_wrapper(graph, node, tokens->wrapper);
}

void drop_tokens(Analysis *analysis) {
    Tokens tokens = tokens_of(analysis);
    Graph *graph = analysis->graph;
    if (!graph->parent)
        unlift_tokens(&tokens);
    if (tokens_find(&tokens, resists_unwrapping))
        return;
    for (NodeId node = graph_last(graph), previous = 0; node; node = previous) {
        previous = graph_node(graph, node)->previous;
        if (is_wrapper(&tokens, node))
            unwrap(&tokens, node);
        else if (tokens_calls(&tokens, node, tokens.sink) ||
                 tokens_calls(&tokens, node, tokens.maker))
            graph_erase(graph, node);
    }
}
