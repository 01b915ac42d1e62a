// `thread-effects` and `drop-tokens`: the passes that build and remove chains of effect tokens.
//
// The wrapper takes a token, an op and that op's arguments. Its first result is the next token, and
// the op's results follow. A chain of tokens starts at an input or at the op that makes one, and
// ends in the output or in the op that sinks them. The `engine.*` spellings name these three ops.
#include "passes/builtin/builtin.h"
#include "passes/builtin/edit.h"
#include "passes/builtin/names.h"

// A graph, and the three ops that its chains of tokens are made of.
typedef struct Tokens {
    Analysis *analysis;
    Graph *graph;
    const OpRef *wrapper, *maker, *sink;
} Tokens;

static const OpRef *engine_op(Analysis *analysis, const char *name) {
    const OpRef *ref = ops_spelled(analysis->ops, name);
    if (!ref)
        report_fail(analysis->pool->report, NOWHERE, "'%s' must be spelt as a plain op", name);
    return ref;
}

static Tokens tokens_of(Analysis *analysis) {
    return (Tokens){analysis, analysis->graph, engine_op(analysis, "engine.with_effects"),
                    engine_op(analysis, "engine.make_token"),
                    engine_op(analysis, "engine.sink_tokens")};
}

// The target that calls the op. A variadic op is called by its family's name, with no overload.
static const char *tokens_target(const Op *op) {
    return op->signature.variadic ? op->ref.family->name : op->name;
}

static Call tokens_call_of(const OpRef *ref, const Value *arguments, uint32_t count) {
    const Op *op = ref->op ? ref->op : ref->family->overloads.items[0];
    return (Call){
        .form = FORM_FUNCTION, .target = tokens_target(op), .count = count, .arguments = arguments};
}

static bool tokens_calls(const Tokens *tokens, NodeId node, const OpRef *ref) {
    const CallInfo *info = analysis_call_info(tokens->analysis, node);
    return info->kind == CALL_OP && ref_covers(&info->bound_calls[0].op->ref, ref);
}

static bool is_wrapper(const Tokens *tokens, NodeId node) {
    const Call *call = graph_call(tokens->graph, node);
    return tokens_calls(tokens, node, tokens->wrapper) && call->count - call->keyword_count >= 2 &&
           call->arguments[0].kind == VALUE_HOLE;
}

// Which result the node picks, or -1 if it does something else.
static int64_t tokens_picked(const Tokens *tokens, NodeId node) {
    const CallInfo *info = analysis_call_info(tokens->analysis, node);
    return info->kind == CALL_RESULT && info->index >= 0 ? info->index : -1;
}

static bool starts_wrapper(const Tokens *tokens, UseId use) {
    NodeId user = graph_user(tokens->graph, use);
    return is_wrapper(tokens, user) && graph_node(tokens->graph, user)->inputs == use;
}

// PyTorch's own text does not mark token inputs, so one that a wrapper takes first counts too.
static bool is_token_input(const Tokens *tokens, NodeId node) {
    if (!has_form(tokens->graph, node, FORM_INPUT))
        return false;
    FOR_EACH_USE (tokens->graph, node, use)
        if (starts_wrapper(tokens, use))
            return true;
    return graph_has(tokens->graph, node, NODE_TOKEN);
}

static bool is_token(const Tokens *tokens, NodeId node) {
    return is_token_input(tokens, node) || tokens_calls(tokens, node, tokens->maker) ||
           (tokens_picked(tokens, node) == 0 &&
            is_wrapper(tokens, graph_input(tokens->graph, node, 0)));
}

// The node's users, each listed once.
static IdVec tokens_users(const Tokens *tokens, NodeId node) {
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

static void tokens_set_call(const Tokens *tokens, NodeId node, Call call) {
    edit_set_call(tokens->graph, node, &call);
    analysis_resolve(tokens->analysis, node);
}

static NodeId tokens_add_call(const Tokens *tokens, Call call, NodeId after, const Type *type) {
    NodeId node = analysis_make(tokens->analysis, &call);
    edit_attach(tokens->graph, node, after, type);
    return node;
}

static Call tokens_pick_call(const Tokens *tokens, NodeId whole, Value index, const Type *type) {
    Value arguments[] = {value_node(whole), index};
    return (Call){.form = FORM_FUNCTION,
                  .hint = call_hint_of(type),
                  .target = "operator.getitem",
                  .count = COUNT_OF(arguments),
                  .arguments = pool_copy(tokens->analysis->pool, arguments, sizeof arguments)};
}

static void tokens_set_pick(const Tokens *tokens, NodeId pick, NodeId whole, int64_t index) {
    tokens_set_call(
        tokens, pick,
        tokens_pick_call(tokens, whole, value_int(index), graph_type(tokens->graph, pick)));
}

// The outputs as a sequence. A lone value counts as a tuple of one.
static Value tokens_outputs(const Tokens *tokens) {
    Call call = graph_filled_call(tokens->graph, graph_last(tokens->graph), tokens->analysis->pool);
    return call.count && value_is_sequence(call.arguments[0])
               ? call.arguments[0]
               : value_items(VALUE_TUPLE, call.arguments, call.count);
}

static void tokens_set_outputs(const Tokens *tokens, Value like, const ValueVec *outputs) {
    Value all = value_items(like.kind, outputs->items, outputs->count);
    tokens_set_call(tokens, graph_last(tokens->graph),
                    (Call){.form = FORM_OUTPUT, .count = 1, .arguments = &all});
}

static void tokens_add_sink(const Tokens *tokens, const Value *ends, uint32_t count) {
    Value list = value_items(VALUE_LIST, ends, count);
    tokens_add_call(tokens, tokens_call_of(tokens->sink, &list, 1),
                    graph_node(tokens->graph, graph_last(tokens->graph))->previous, NULL);
}

static NodeId tokens_find(const Tokens *tokens, bool (*is_such)(const Tokens *, NodeId)) {
    FOR_EACH_NODE (tokens->graph, node)
        if (is_such(tokens, node))
            return node;
    return 0;
}

// ---- `thread-effects`: puts each call that has an effect into a chain of tokens ----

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
    graph_set_origin(tokens->graph, pick, origin_for(tokens->graph, whole));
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

// The token that a wrapper gives. Its pick is put right after the wrapper, so that any later node
// can read it.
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

// ---- `drop-tokens`: takes tokens out of the signature, and calls out of their wrappers ----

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

// The op within a wrapper, if it is declared stateful and so keeps its order once unwrapped; or
// NULL.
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

// Turns a wrapper back into a call of the op within. Nothing may still read the token that it
// gives.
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
