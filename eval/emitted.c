#include "eval/emitted.h"

enum { MOST_ARGUMENTS = 16 };

typedef struct Emitted {
    const OpRef *ref;
    Call call; // a node among its arguments stands for any tensor
    CallId made;
    uint8_t sources[MOST_ARGUMENTS]; // for each input of `made`, the argument that it is
} Emitted;

static bool is_constant(Value value) {
    bool constant = value.kind >= VALUE_NONE && value.kind <= VALUE_TUPLE &&
                    value.kind != VALUE_DEVICE; // an unnamed device is read from a node
    for (uint32_t i = 0; constant && value_is_sequence(value) && i < value.count; i++)
        constant = is_constant(value.items[i]);
    return constant;
}

// 0 if some argument is neither a tensor nor a constant.
static uint64_t hash_call(const Analysis *analysis, const OpRef *ref, const Call *call) {
    uint64_t hash = (uintptr_t)ref;
    for (uint32_t i = 0; i < call->count; i++) {
        Value value = call->arguments[i];
        const CallInfo *info =
            value.kind == VALUE_NODE ? analysis_call_info(analysis, value.node) : NULL;
        if (info ? info->value_class != CLASS_TENSOR || info->wrapper : !is_constant(value))
            return 0;
        hash = info ? hash + 1 : value_hash(hash, value);
    }
    return call->count <= MOST_ARGUMENTS ? hash : 0;
}

static bool is_alike(const void *entry, const void *key) {
    const Emitted *a = entry;
    const Emitted *b = key;
    bool alike = a->ref == b->ref && a->call.count == b->call.count &&
                 a->call.keyword_count == b->call.keyword_count;
    for (uint32_t i = 0; alike && i < a->call.count; i++)
        alike = a->call.arguments[i].kind == VALUE_NODE
                    ? b->call.arguments[i].kind == VALUE_NODE
                    : value_identical(a->call.arguments[i], b->call.arguments[i]);
    for (uint32_t i = 0; alike && i < a->call.keyword_count; i++)
        alike = same_text(a->call.keywords[i], b->call.keywords[i]);
    return alike;
}

NodeId emitted_repeat(Analysis *analysis, const OpRef *ref, const Call *call) {
    uint64_t hash = hash_call(analysis, ref, call);
    const Emitted *known =
        hash ? table_find(&analysis->emitted, hash, is_alike, &(Emitted){.ref = ref, .call = *call})
             : NULL;
    if (!known)
        return 0;
    NodeId inputs[MOST_ARGUMENTS];
    for (uint32_t i = 0; i < analysis->graph->calls.items[known->made]->input_count; i++)
        inputs[i] = call->arguments[known->sources[i]].node;
    return analysis_make_from(analysis, known->made, inputs);
}

// False unless exactly one argument is the node.
static bool find_source(const Call *call, NodeId node, uint8_t *source) {
    uint32_t found = 0;
    for (uint32_t i = 0; i < call->count; i++) {
        if (call->arguments[i].kind == VALUE_NODE && call->arguments[i].node == node) {
            *source = (uint8_t)i;
            found++;
        }
    }
    return found == 1;
}

void emitted_remember(Analysis *analysis, const OpRef *ref, const Call *call, NodeId made) {
    const Graph *graph = analysis->graph;
    Pool *pool = analysis->pool;
    uint64_t hash = hash_call(analysis, ref, call);
    uint32_t count = graph_input_count(graph, made);
    Emitted emitted = {.ref = ref, .call = *call, .made = graph_node(graph, made)->call};
    if (!hash || count > call->count)
        return;
    for (uint32_t i = 0; i < count; i++)
        if (!find_source(call, graph_input(graph, made, i), &emitted.sources[i]))
            return;
    const char **keywords = POOL_ARRAY(pool, const char *, call->keyword_count);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        keywords[i] = pool_strdup(pool, call->keywords[i]);
    emitted.call.keywords = keywords;
    emitted.call.arguments =
        value_copy(pool, value_items(VALUE_LIST, call->arguments, call->count)).items;
    table_add(pool, &analysis->emitted, hash, pool_copy(pool, &emitted, sizeof emitted));
}
