// The words for a value of the graph. A node that the engine made in unpacking a call that writes
// is told as the user's node that it stands for, or as an argument of that call.
#include "check/explain/wording.h"

enum { LONGEST_VALUE = 160 };

static const char *name_of(Explainer *explainer, NodeId node) {
    Location location = locate(explainer, node);
    return location.name ? location.name : location.text;
}

// The name of the written argument that a node picks from a wrapped call, or NULL.
static const char *written_name(Analysis *analysis, NodeId node) {
    if (!analysis_is_result(analysis, node))
        return NULL;
    const CallInfo *info = analysis_call_info(analysis, graph_input(analysis->graph, node, 0));
    const Signature *signature = info->written_results ? &info->bound_calls[0].op->signature : NULL;
    for (uint32_t i = 0; signature && i < signature->count; i++)
        if (info->written_results[i] == analysis_result_index(analysis, node))
            return signature->parameters[i].name;
    return NULL;
}

// The parameter of a wrapped call that takes the node, or NULL.
static const char *argument_name(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    FOR_EACH_USE (graph, node, use) {
        const CallInfo *info = analysis_call_info(analysis, graph_user(graph, use));
        const BoundCall *bound = info->written_results ? info->bound_calls : NULL;
        for (uint32_t i = 0; bound && i < bound->op->signature.count; i++)
            if (bound->operands[i].kind == VALUE_HOLE &&
                bound->operands[i].count == graph_use_index(graph, use))
                return bound->op->signature.parameters[i].name;
    }
    return NULL;
}

static const char *word_node(Explainer *explainer, NodeId node) {
    Analysis *analysis = explainer->plan->analysis;
    const char *name = name_of(explainer, node);
    if (!is_temporary(explainer, node) || node_history(explainer, node)->stands_for)
        return name;
    const char *written = written_name(analysis, node);
    if (written)
        return pool_format(analysis->scratch, "`%s` after %s", written, name);
    const char *argument = argument_name(analysis, node);
    if (argument)
        return pool_format(analysis->scratch, "the view that %s takes as `%s`", name, argument);
    return name;
}

static void write_reference(Text *out, Value value, const void *context) {
    Explainer *explainer = *(Explainer *const *)context;
    if (value.kind == VALUE_NODE)
        text_put(out, word_node(explainer, value.node));
    else
        describe_value(out, explainer->plan->analysis, value);
}

const char *word_value(Explainer *explainer, Value value) {
    Text text = {.pool = explainer->explanation->pool};
    value_write(&text, value, write_reference, (const void *)&explainer);
    return quote_short(text.pool, text_string(&text), LONGEST_VALUE);
}

const char *word_typed_value(Explainer *explainer, Value value) {
    const char *words = word_value(explainer, value);
    if (value.kind != VALUE_NODE)
        return words;
    const Type *type = analysis_type(explainer->plan->analysis, value.node);
    if (type->kind == TYPE_UNKNOWN)
        return words;
    return SAY(explainer, "%s (%s)", words, quote_type(scratch_of(explainer), type, false));
}

bool is_unknown_call(const Analysis *analysis, Value value) {
    if (value.kind != VALUE_NODE)
        return false;
    const CallInfo *info = analysis_call_info(analysis, value.node);
    return info->kind == CALL_OPAQUE || (info->kind == CALL_OP && !info->bound_call_count);
}

const char *word_op(Explainer *explainer, Value value) {
    Pool *pool = scratch_of(explainer);
    Analysis *analysis = explainer->plan->analysis;
    if (value.kind != VALUE_NODE)
        return word_value(explainer, value);
    const CallInfo *info = analysis_call_info(analysis, value.node);
    const char *target = graph_call(analysis->graph, value.node)->target;
    if (info->kind == CALL_RESULT) {
        const char *op =
            word_op(explainer, value_node(graph_input(analysis->graph, value.node, 0)));
        const char *written = written_name(analysis, value.node);
        if (written)
            return pool_format(pool, "`.%s` of %s", written, op);
        return pool_format(pool, "result %lld of %s",
                           (long long)analysis_result_index(analysis, value.node), op);
    }
    if (is_temporary(explainer, value.node) && !info->wrapper)
        return word_value(explainer, value);
    if (info->kind == CALL_OP && info->bound_call_count) {
        const Op *op = info->bound_calls[0].op;
        return op_dotted(pool,
                         same_text(op->overload, "default") ? op->ref.family->name : op->name);
    }
    if (info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE)
        return pool_format(pool, "the %s %s", info->kind == CALL_INPUT ? "input" : "attribute",
                           word_value(explainer, value));
    return pool_format(pool, "%s%s", is_unknown_call(analysis, value) ? "the unknown call " : "",
                       op_dotted(pool, target));
}

const char *word_whole_op(Explainer *explainer, Value value) {
    const Reading *reading = read_value(&explainer->idioms, value);
    if (reading->op)
        return op_dotted(scratch_of(explainer), reading->op->family->name);
    bool is_result =
        value.kind == VALUE_NODE && analysis_is_result(explainer->plan->analysis, value.node);
    return word_op(explainer,
                   is_result ? value_node(plan_op_of(explainer->plan, value.node)) : value);
}
