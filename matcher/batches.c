// Where to look for siblings that share no tensor, and so cannot be reached through users.
//
// One pass over the graph sorts the nodes at which a rule is tried into batches. A node's depth is
// the most such nodes on any path to it. The depth grows along every path from one of them to
// another, so the nodes of one depth do not depend on each other, and joining each batch into one
// op makes no cycle. A batch also has one type, lies between the same writes and changes of mode,
// and is on one side of a joint graph, since a match that mixed those would be refused as a whole.
//
// The batches are kept while the graph changes, so that a run stays linear. They only propose: each
// member is matched as it is then, and the rewrite is checked like any other.
#include "matcher/goal.h"

// Each member of a batch may be tried with all the others, so this bounds the work for a node.
enum { MOST_IN_BATCH = 128 };
// The depth of a tangent. All that depends on one is then deeper than any forward node.
enum { BACKWARD_DEPTH = MAX_NODES };

static uint64_t hash_type(uint64_t hash, const Type *type) {
    hash = hash_mix(hash, pair_key(type->kind, type->count));
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        hash = hash_type(hash, type->items[i]);
    if (type->kind != TYPE_TENSOR)
        return hash;
    for (uint32_t i = 0; i < type->count; i++)
        hash = value_hash(hash, type->shape[i]);
    hash = value_hash(hash, value_dtype(type->dtype));
    hash = hash_mix(hash, type->device ? hash_string(type->device) : 0);
    return hash_mix(hash, type->grad == GRAD_NEEDED);
}

uint64_t batch_likeness(Analysis *analysis, uint64_t hash, Value value) {
    if (value.kind == VALUE_NODE &&
        analysis_call_info(analysis, value.node)->value_class != CLASS_SCALAR)
        return hash_type(hash + 1, analysis_type(analysis, value.node));
    for (uint32_t i = 0; value_is_sequence(value) && i < value.count; i++)
        hash = batch_likeness(analysis, hash, value.items[i]);
    return hash_mix(hash, value.kind == VALUE_NONE ? 2 : 3);
}

static bool is_tried_at(const Search *search, NodeId node) {
    const State *state = labels_state(search->labels, node);
    for (uint32_t i = 0; i < state->rule_count; i++)
        if (state->rules[i]->index == search->rule->index)
            return labels_anchor(search->labels, node);
    return false;
}

static uint32_t depth_before(const Graph *graph, const uint32_t *depths, NodeId node) {
    uint32_t depth = graph_has(graph, node, NODE_TANGENT) ? BACKWARD_DEPTH : 0;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        if (depths[graph_input(graph, node, i)] > depth)
            depth = depths[graph_input(graph, node, i)];
    return depth;
}

// The batch that is being filled for a key. A full one gives way to a new one.
static IdVec *open_batch(Search *search, Table *open, uint64_t key) {
    IdVec **batch = (IdVec **)table_get(open, key);
    if (!batch) {
        batch = POOL_NEW(search->work, IdVec *);
        table_add(search->work, open, key, (void *)batch);
    }
    if (!*batch || (*batch)->count == MOST_IN_BATCH)
        *batch = POOL_NEW(search->analysis->pool, IdVec);
    return *batch;
}

// The batch of each node at which the rule is tried.
static Table *find_batches(Search *search) {
    Analysis *analysis = search->analysis;
    const Graph *graph = analysis->graph;
    Table *batches = POOL_NEW(analysis->pool, Table);
    PoolMark mark = pool_mark(search->work);
    uint32_t *depths = POOL_ARRAY(search->work, uint32_t, graph->nodes.count);
    Table open = {0};
    uint32_t barriers = 0;
    FOR_EACH_NODE (graph, node) {
        const Facts *facts = &analysis_call_info(analysis, node)->facts;
        depths[node] = depth_before(graph, depths, node);
        if (is_tried_at(search, node)) {
            uint64_t place = hash_mix(1, pair_key(barriers, depths[node]++));
            IdVec *batch =
                open_batch(search, &open, batch_likeness(analysis, place, value_node(node)));
            VEC_PUSH(analysis->pool, *batch, node);
            table_add(analysis->pool, batches, node, batch);
        } else if (facts_write(facts) || (facts->tags & TAG_MODE)) {
            barriers++;
        }
    }
    pool_release(search->work, mark);
    return batches;
}

const IdVec *batch_of_anchor(Search *search) {
    Table *batches = table_get(&search->batches, search->rule->index);
    if (!batches) {
        batches = find_batches(search);
        table_add(search->analysis->pool, &search->batches, search->rule->index, batches);
    }
    return table_get(batches, search->anchor);
}
