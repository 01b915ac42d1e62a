// Making a planned rewrite. From the first change to the graph until the match is erased, nothing
// allocates, so the rewrite is whole even if the bookkeeping after it fails.
#include "rewrite/commit.h"

#include <assert.h>

#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/safety.h"

// Makes room for all that erase_match may list.
static void reserve(Plan *plan) {
    size_t inputs = 0;
    size_t count = plan->matched.count;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        inputs += graph_input_count(plan->graph, node);
        if (!plan_erases(plan, node) || graph_has(plan->graph, node, MARK_REPLACED))
            continue;
        FOR_EACH_USE (plan->graph, node, use) {
            count++;
            inputs += graph_input_count(plan->graph, graph_user(plan->graph, use));
        }
    }
    VEC_RESERVE(plan->analysis->pool, plan->erased, count);
    VEC_RESERVE(plan->analysis->pool, plan->loosened, inputs);
}

static void attach_nodes(Plan *plan) {
    Graph *graph = plan->graph;
    NodeId after = plan->place;
    while (graph_has(graph, after, MARK_MOVING))
        after = graph_node(graph, after)->previous;
    for (uint32_t i = 0; i < plan->placed.count; after = plan->placed.items[i++]) {
        NodeId node = plan->placed.items[i];
        if (graph_has(graph, node, MARK_MOVING)) {
            graph_move(graph, node, after);
        } else {
            graph_attach(graph, node, after);
            graph_node(graph, node)->flags |= NODE_CREATED;
            graph_node(graph, node)->type = plan->analysis->nodes.items[node].type;
        }
    }
    graph->edited = true;
}

// A new node stands for the anchor of the match, unless it takes the place of another root, whose
// meta it must inherit. Graph text has none, and keeps a replacement together under one comment.
static void assign_origins(Plan *plan) {
    if (plan->pairs.count == 1 || !plan->analysis->host->meta)
        return;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (graph_has(plan->graph, pair->new, MARK_NEW))
            graph_set_origin(plan->graph, pair->new, graph_origin(plan->graph, pair->old));
    }
}

static void show_new_type(Plan *plan, NodeId node) {
    Graph *graph = plan->graph;
    graph_node(graph, node)->type = plan->analysis->nodes.items[node].type;
    graph_node(graph, node)->flags |= NODE_RETYPED;
    if (node < graph->node_texts.count)
        graph->node_texts.items[node].annotation = NULL;
}

// The items of the call's type are copied at their first change, and from then on are its own.
static void apply_item_retype(Plan *plan, const ItemRetype *retype) {
    Types *types = &plan->graph->types;
    const Type *old = analysis_type(plan->analysis, retype->node);
    const Type **items = (const Type **)table_get(&plan->own_items, old->id);
    if (!items)
        items = (const Type **)pool_copy(types->pool, (const void *)old->items,
                                         old->count * sizeof(const Type *));
    const Type *new = type_own_tuple(types, items, old->count);
    table_add(plan->analysis->pool, &plan->own_items, new->id, (const void *)items);
    items[retype->index] = retype->type;
    plan->analysis->nodes.items[retype->node].type = new->id;
    if (retype->shows)
        show_new_type(plan, retype->node);
}

static void apply_retype(Plan *plan, const Retype *retype) {
    Graph *graph = plan->graph;
    Node *node = graph_node(graph, retype->node);
    plan->analysis->nodes.items[retype->node] = plan->analysis->nodes.items[retype->copy];
    if (node->call != graph_node(graph, retype->copy)->call) {
        node->call = graph_node(graph, retype->copy)->call;
        node->flags |= NODE_CHANGED;
    }
    if (plan->allowances & (ALLOW_SHAPE | ALLOW_DTYPE | ALLOW_UNCHECKED))
        analysis_forget_elements(plan->analysis, retype->node);
    if (retype->shows)
        show_new_type(plan, retype->node);
}

static void erase(Plan *plan, NodeId node) {
    Pool *pool = plan->analysis->pool;
    const Graph *graph = plan->graph;
    assert(!graph_node(graph, node)->users);
    uint32_t count = graph_input_count(graph, node);
    VEC_RESERVE(pool, plan->loosened, (size_t)plan->loosened.count + count);
    VEC_PUSH(pool, plan->erased, node);
    const Use *inputs = graph->uses.items + graph_node(graph, node)->inputs;
    for (uint32_t i = 0; i < count; i++)
        plan->loosened.items[plan->loosened.count++] = inputs[i].value;
    graph_erase(plan->graph, node);
}

static inline void erase_if_dead(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    if (!plan_erases(plan, node))
        return;
    // What is left outside the match only picks an unread result, or checks a type.
    for (UseId use = graph_node(graph, node)->users; use;) {
        NodeId user = graph_user(graph, use);
        if (graph_has(graph, user, MARK_MATCHED) || graph_node(graph, user)->users)
            return;
        erase(plan, user);
        use = graph_node(graph, node)->users;
    }
    erase(plan, node);
}

// A node is looked at again each time that it loses a user.
static void erase_match(Plan *plan) {
    for (uint32_t i = 0; i < plan->matched.count; i++)
        erase_if_dead(plan, plan->matched.items[i]);
    for (uint32_t i = 0; i < plan->loosened.count; i++)
        erase_if_dead(plan, plan->loosened.items[i]);
}

// Nodes outside the match that only it used.
static void erase_orphans(Plan *plan) {
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->loosened.count; i++) {
        NodeId node = plan->loosened.items[i];
        const CallInfo *info = analysis_call_info(plan->analysis, node);
        if (graph_has(graph, node, NODE_LIVE) && !graph_node(graph, node)->users &&
            !graph_has(graph, node, NODE_PINNED | MARK_NEW) && info->kind != CALL_INPUT &&
            !facts_act(&info->facts))
            erase(plan, node);
    }
}

static void update_memory(Plan *plan) {
    Memory *memory = plan->memory;
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->erased.count; i++)
        if (analysis_call_info(plan->analysis, plan->erased.items[i])->has_side_effects)
            memory_remove(memory, plan->erased.items[i]);
    for (uint32_t i = 0; i < plan->placed.count; i++) {
        if (graph_has(graph, plan->placed.items[i], MARK_MOVING))
            memory_moved(memory, plan->placed.items[i]);
        else
            memory_add(memory, plan->placed.items[i]);
    }
    for (uint32_t i = 0; i < plan->rewires.count; i++)
        memory_rewired(memory, plan->rewires.items[i].use);
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        memory_retyped(memory, plan->retypes.items[i].node);
    memory_settle(memory);
}

void plan_commit(Plan *plan) {
    assert(plan->pairs.count && !plan->erased.count);
    if (plan->analysis->stage == STAGE_PRE_GRAD && !plan->analysis->host->infer)
        plan_keep_stated_needs(plan);
    reserve(plan);
    for (uint32_t i = 0; plan->has_side_effects && i < plan->placed.count; i++)
        if (graph_has(plan->graph, plan->placed.items[i], MARK_MOVING))
            memory_lift(plan->memory, plan->placed.items[i]);
    attach_nodes(plan);
    assign_origins(plan);
    for (uint32_t i = 0; i < plan->rewires.count; i++)
        graph_rewire(plan->graph, plan->rewires.items[i].use, plan->rewires.items[i].value);
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        apply_retype(plan, &plan->retypes.items[i]);
    erase_match(plan);
    erase_orphans(plan);
    for (uint32_t i = 0; i < plan->item_retypes.count; i++)
        apply_item_retype(plan, &plan->item_retypes.items[i]);
    update_memory(plan);
    plan_pass_on_overwrites(plan);
    plan_forget_memos(plan);
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        analysis_note_replacement(plan->analysis, plan->pairs.items[i].old,
                                  plan->pairs.items[i].new);
}
