#include "passes/builtin/tokens.h"

static const OpRef *engine_op(Analysis *analysis, const char *name) {
    const OpRef *ref = ops_spelled(analysis->ops, name);
    if (!ref)
        report_fail(analysis->pool->report, NOWHERE, "'%s' must be spelt as a plain op", name);
    return ref;
}

Tokens tokens_of(Analysis *analysis) {
    return (Tokens){analysis, analysis->graph, engine_op(analysis, "engine.with_effects"),
                    engine_op(analysis, "engine.make_token"),
                    engine_op(analysis, "engine.sink_tokens")};
}

const char *tokens_target(const Op *op) {
    return op->signature.variadic ? op->ref.family->name : op->name;
}

Call tokens_call_of(const OpRef *ref, const Value *arguments, uint32_t count) {
    const Op *op = ref->op ? ref->op : ref->family->overloads.items[0];
    return (Call){
        .form = FORM_FUNCTION, .target = tokens_target(op), .count = count, .arguments = arguments};
}

bool tokens_calls(const Tokens *tokens, NodeId node, const OpRef *ref) {
    const CallInfo *info = analysis_call_info(tokens->analysis, node);
    return info->kind == CALL_OP && ref_covers(&info->bound_calls[0].op->ref, ref);
}

bool is_wrapper(const Tokens *tokens, NodeId node) {
    const Call *call = graph_call(tokens->graph, node);
    return tokens_calls(tokens, node, tokens->wrapper) && call->count - call->keyword_count >= 2 &&
           call->arguments[0].kind == VALUE_HOLE;
}

int64_t tokens_picked(const Tokens *tokens, NodeId node) {
    const CallInfo *info = analysis_call_info(tokens->analysis, node);
    return info->kind == CALL_RESULT && info->index >= 0 ? info->index : -1;
}

bool starts_wrapper(const Tokens *tokens, UseId use) {
    NodeId user = graph_user(tokens->graph, use);
    return is_wrapper(tokens, user) && graph_node(tokens->graph, user)->inputs == use;
}

bool is_token_input(const Tokens *tokens, NodeId node) {
    if (!has_form(tokens->graph, node, FORM_INPUT))
        return false;
    FOR_EACH_USE (tokens->graph, node, use)
        if (starts_wrapper(tokens, use))
            return true;
    return graph_has(tokens->graph, node, NODE_TOKEN);
}

bool is_token(const Tokens *tokens, NodeId node) {
    return is_token_input(tokens, node) || tokens_calls(tokens, node, tokens->maker) ||
           (tokens_picked(tokens, node) == 0 &&
            is_wrapper(tokens, graph_input(tokens->graph, node, 0)));
}

IdVec tokens_users(const Tokens *tokens, NodeId node) {
    IdVec users = {0};
    Table seen = {0};
    FOR_EACH_USE (tokens->graph, node, use) {
        NodeId user = graph_user(tokens->graph, use);
        if (!table_get(&seen, user)) {
            table_add(tokens->analysis->pool, &seen, user, tokens);
            VEC_PUSH(tokens->analysis->pool, users, user);
        }
    }
    return users;
}

void tokens_set_call(const Tokens *tokens, NodeId node, Call call) {
    edit_set_call(tokens->graph, node, &call);
    analysis_resolve(tokens->analysis, node);
}

NodeId tokens_add_call(const Tokens *tokens, Call call, NodeId after, const Type *type) {
    NodeId node = analysis_make(tokens->analysis, &call);
    edit_attach(tokens->graph, node, after, type);
    return node;
}

Call tokens_pick_call(const Tokens *tokens, NodeId whole, Value index, const Type *type) {
    Value arguments[] = {value_node(whole), index};
    return (Call){.form = FORM_FUNCTION,
                  .hint = call_hint_of(type),
                  .target = "operator.getitem",
                  .count = COUNT_OF(arguments),
                  .arguments = pool_copy(tokens->analysis->pool, arguments, sizeof arguments)};
}

void tokens_set_pick(const Tokens *tokens, NodeId pick, NodeId whole, int64_t index) {
    tokens_set_call(
        tokens, pick,
        tokens_pick_call(tokens, whole, value_int(index), graph_type(tokens->graph, pick)));
}

Value tokens_outputs(const Tokens *tokens) {
    Call call = graph_filled_call(tokens->graph, graph_last(tokens->graph), tokens->analysis->pool);
    return call.count && value_is_sequence(call.arguments[0])
               ? call.arguments[0]
               : value_items(VALUE_TUPLE, call.arguments, call.count);
}

void tokens_set_outputs(const Tokens *tokens, Value like, const ValueVec *outputs) {
    Value all = value_items(like.kind, outputs->items, outputs->count);
    tokens_set_call(tokens, graph_last(tokens->graph),
                    (Call){.form = FORM_OUTPUT, .count = 1, .arguments = &all});
}

void tokens_add_sink(const Tokens *tokens, const Value *ends, uint32_t count) {
    Value list = value_items(VALUE_LIST, ends, count);
    tokens_add_call(tokens, tokens_call_of(tokens->sink, &list, 1),
                    graph_node(tokens->graph, graph_last(tokens->graph))->previous, NULL);
}

NodeId tokens_find(const Tokens *tokens, bool (*is_such)(const Tokens *, NodeId)) {
    FOR_EACH_NODE (tokens->graph, node)
        if (is_such(tokens, node))
            return node;
    return 0;
}
