// `thread-effects`: puts each call that has an effect into a chain of tokens.
#include "passes/builtin/names.h"
#include "passes/builtin/tokens.h"

static bool needs_token(const Tokens *tokens, NodeId node) {
    Analysis *analysis = tokens->analysis;
    const CallInfo *info = analysis_call_info(analysis, node);
    const Facts *facts = &info->facts;
    return info->kind == CALL_OP && !info->wrapper && (facts->tags & TAG_STATEFUL) &&
           !(facts->tags & (TAG_MODE | TAG_HIGHER_ORDER)) && !facts_write(facts) &&
           !facts->aliases.count && !tokens_calls(tokens, node, tokens->wrapper) &&
           !tokens_calls(tokens, node, tokens->maker) &&
           !tokens_calls(tokens, node, tokens->sink) &&
           facts_node_has(analysis, node, TAG_TOKENLESS) == TRUTH_NO;
}

static NodeId add_pick(const Tokens *tokens, NodeId whole, Value index, const Type *type) {
    NodeId pick =
        tokens_add_call(tokens, tokens_pick_call(tokens, whole, index, type), whole, type);
    graph_node(tokens->graph, pick)->origin = origin_for(tokens->graph, whole);
    return pick;
}

static void return_first(const Tokens *tokens, NodeId token) {
    Value old = tokens_outputs(tokens);
    ValueVec outputs = {0};
    VEC_PUSH(tokens->analysis->pool, outputs, value_node(token));
    for (uint32_t i = 0; i < old.count; i++)
        VEC_PUSH(tokens->analysis->pool, outputs, old.items[i]);
    tokens_set_outputs(tokens, old, &outputs);
}

static NodeId add_maker(const Tokens *tokens) {
    Graph *graph = tokens->graph;
    NodeId maker = tokens_add_call(tokens, tokens_call_of(tokens->maker, NULL, 0),
                                   last_leading_input(graph), NULL);
    Type type = *analysis_type(tokens->analysis, maker);
    type.offset = (Value){0}; // so that it is written as PyTorch writes it
    type.grad = GRAD_UNKNOWN;
    graph_node(graph, maker)->type = type_intern(&graph->types, &type)->id;
    return maker;
}

static void become_input(const Tokens *tokens, NodeId maker, NodeId after, Names *names) {
    Graph *graph = tokens->graph;
    tokens_set_call(tokens, maker, (Call){.form = FORM_INPUT, .hint = TYPE_TENSOR});
    edit_set_name(graph, maker, names_take(names, "token"));
    graph_node(graph, maker)->flags |= NODE_TOKEN;
    graph_move(graph, maker, after);
}

// Lets the caller give the tokens that the graph makes, and take those that it sinks.
static void lift_tokens(const Tokens *tokens) {
    Graph *graph = tokens->graph;
    Names names = names_of_nodes(graph, tokens->analysis->pool);
    IdVec ends = {0};
    NodeId last = 0;
    for (NodeId node = graph_node(graph, 0)->next, next = 0; node; node = next) {
        next = graph_node(graph, node)->next;
        if (is_token_input(tokens, node)) {
            graph_node(graph, node)->flags |= NODE_TOKEN;
        } else if (tokens_calls(tokens, node, tokens->maker)) {
            become_input(tokens, node, last, &names);
            last = node;
        } else if (tokens_calls(tokens, node, tokens->sink) && !graph_node(graph, node)->users) {
            for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
                VEC_PUSH(tokens->analysis->pool, ends, graph_input(graph, node, i));
            graph_erase(graph, node);
        }
    }
    while (ends.count)
        return_first(tokens, ends.items[--ends.count]);
}

// The call of the op itself, whatever Python name the graph has for it.
static Call plain_call(const Tokens *tokens, NodeId node) {
    Pool *pool = tokens->analysis->pool;
    const BoundCall *bound = &analysis_call_info(tokens->analysis, node)->bound_calls[0];
    const Signature *signature = &bound->op->signature;
    Call call = graph_filled_call(tokens->graph, node, pool);
    if (!strstr(call.target, "::") && !signature->variadic) {
        const char **keywords = POOL_ARRAY(pool, const char *, signature->count);
        for (uint32_t i = 0; i < signature->count; i++)
            keywords[i] = signature->parameters[i].name;
        Value operands = value_items(VALUE_LIST, bound->operands, signature->count);
        call = (Call){.count = signature->count,
                      .keyword_count = signature->count - signature->positional,
                      .arguments = graph_fill(tokens->graph, node, operands, pool).items,
                      .keywords = keywords + signature->positional};
    }
    call.target = tokens_target(bound->op);
    return call;
}

// Gives the users of a call that has just been wrapped the results that they had.
static void redirect_users(const Tokens *tokens, NodeId node, const Op *op, const Type *type) {
    Graph *graph = tokens->graph;
    IdVec users = tokens_users(tokens, node);
    bool has_tuple = op->result_count > 1;
    NodeId whole = 0;
    for (uint32_t i = 0; i < users.count; i++) {
        NodeId user = users.items[i];
        if (has_tuple && tokens_picked(tokens, user) >= 0) {
            tokens_set_pick(tokens, user, node, tokens_picked(tokens, user) + 1);
            continue;
        }
        Value rest[] = {value_int(1), NONE_VALUE, NONE_VALUE};
        Value index = has_tuple ? value_items(VALUE_SLICE, rest, COUNT_OF(rest)) : value_int(1);
        whole = whole ? whole : add_pick(tokens, node, index, type);
        for (uint32_t j = 0; j < graph_input_count(graph, user); j++)
            if (graph_input(graph, user, j) == node)
                graph_rewire(graph, graph_node(graph, user)->inputs + j, whole);
    }
}

// Puts a call into the chain, just after `token`. Returns the token that follows it.
static NodeId wrap(const Tokens *tokens, NodeId node, NodeId token) {
    Analysis *analysis = tokens->analysis;
    const Op *op = analysis_call_info(analysis, node)->bound_calls[0].op;
    const Type *type = analysis_type(analysis, node);
    Call inner = plain_call(tokens, node);
    Value *arguments = POOL_ARRAY(analysis->pool, Value, inner.count + 2);
    arguments[0] = value_node(token);
    arguments[1] = value_text(VALUE_NAME, inner.target);
    for (uint32_t i = 0; i < inner.count; i++)
        arguments[i + 2] = inner.arguments[i];
    Call outer = tokens_call_of(tokens->wrapper, arguments, inner.count + 2);
    outer.keyword_count = inner.keyword_count;
    outer.keywords = inner.keywords;
    tokens_set_call(tokens, node, outer);
    edit_set_type(tokens->graph, node, NULL);
    redirect_users(tokens, node, op, type);
    NodeId next = add_pick(tokens, node, value_int(0), graph_type(tokens->graph, token));
    edit_replace(tokens->graph, token, next, next);
    return next;
}

// The token that a wrapper gives, ready for the very next node.
static NodeId token_after(const Tokens *tokens, NodeId wrapper) {
    Graph *graph = tokens->graph;
    FOR_EACH_USE (graph, wrapper, use) {
        if (tokens_picked(tokens, graph_user(graph, use)) == 0) {
            graph_move(graph, graph_user(graph, use), wrapper);
            return graph_user(graph, use);
        }
    }
    return add_pick(tokens, wrapper, value_int(0),
                    graph_type(graph, graph_input(graph, wrapper, 0)));
}

static void wrap_all(const Tokens *tokens) {
    Graph *graph = tokens->graph;
    NodeId token = tokens_find(tokens, is_token);
    if (token && graph_input_count(graph, token) == 0 && !has_form(graph, token, FORM_INPUT))
        graph_move(graph, token, last_leading_input(graph));
    if (!token || graph_before(graph, tokens_find(tokens, needs_token), token))
        token = add_maker(tokens);
    FOR_EACH_NODE (graph, node) {
        if (is_wrapper(tokens, node))
            token = token_after(tokens, node);
        else if (needs_token(tokens, node))
            token = wrap(tokens, node, token);
    }
    if (!graph_node(graph, token)->users)
        tokens_add_sink(tokens, &(Value){.kind = VALUE_NODE, .node = token}, 1);
}

// A nested graph keeps its signature, which the op that runs it relies on.
void thread_effects(Analysis *analysis) {
    Tokens tokens = tokens_of(analysis);
    if (tokens_find(&tokens, needs_token))
        wrap_all(&tokens);
    if (!analysis->graph->parent)
        lift_tokens(&tokens);
}
