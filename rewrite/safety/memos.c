#include "rewrite/safety/memos.h"

#include <assert.h>

#include "rewrite/plan/wide.h"
#include "rewrite/safety/safety.h"

typedef enum Side { ABOVE, BELOW, SIDE_COUNT } Side;

// One that is forgotten keeps its room for the next answer.
typedef struct Memo {
    Question question;
    bool is_known;
    void *answer;
    struct Memo *next;
} Memo;

typedef struct NodeMemos {
    Memo *first;
    bool bears[SIDE_COUNT]; // some memo of that side rests on the node
} NodeMemos;

static Side side_of(Question question) {
    return question.topic >= TOPIC_TIMELINE ? BELOW : ABOVE;
}

static Memo *memo_of(const Plan *plan, NodeId node, Question question) {
    if (node >= plan->memos.count)
        return NULL;
    for (Memo *memo = plan->memos.items[node].first; memo; memo = memo->next)
        if (memo->question.topic == question.topic && memo->question.kind == question.kind &&
            memo->question.typing == question.typing)
            return memo;
    return NULL;
}

const void *memo_find(const Plan *plan, NodeId node, Question question) {
    const Memo *memo = memo_of(plan, node, question);
    return memo && memo->is_known ? memo->answer : NULL;
}

void memo_keep(Plan *plan, NodeId node, Question question, const void *answer, size_t size) {
    Pool *pool = plan->analysis->pool;
    assert(graph_has(plan->graph, node, NODE_LIVE));
    VEC_COVER(pool, plan->memos, plan->graph->nodes.count);
    NodeMemos *memos = plan->memos.items;
    Memo *memo = memo_of(plan, node, question);
    if (!memo) {
        memo = POOL_NEW(pool, Memo);
        *memo = (Memo){question, false, pool_take(pool, size), memos[node].first};
        memos[node].first = memo;
    }
    memcpy(memo->answer, answer, size);
    memo->is_known = true;
    memos[node].bears[side_of(question)] = true;
    // What a result is an alias of is a fact of its op.
    while (side_of(question) == ABOVE && analysis_is_result(plan->analysis, node)) {
        node = graph_input(plan->graph, node, 0);
        memos[node].bears[ABOVE] = true;
    }
}

void memo_keep_if_wide(Plan *plan, NodeId node, Question question) {
    if (has_many_users(plan->graph, node))
        memo_keep(plan, node, question, &(bool){true}, sizeof(bool));
}

NodeId climb_to_source(Plan *plan, NodeId node, AliasKind kind) {
    return alias_source(plan->analysis, node, kind, BY_TYPES);
}

const void *memo_climb(Plan *plan, NodeId node, const Climb *climb) {
    Pool *scratch = plan->analysis->scratch;
    Question question = climb->question;
    IdVec way = {0};
    NodeId source = node;
    for (; source && !memo_find(plan, source, question);
         source = climb->step(plan, source, question.kind))
        VEC_PUSH(scratch, way, source);
    void *answer = POOL_ARRAY(scratch, uint8_t, climb->size);
    if (source)
        memcpy(answer, memo_find(plan, source, question), climb->size);
    for (uint32_t i = way.count; i-- > 0; source = way.items[i]) {
        climb->descend(plan, way.items[i], source, question.kind, answer);
        memo_keep(plan, way.items[i], question, answer, climb->size);
    }
    return answer;
}

static void keep_top(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *top) {
    (void)plan;
    (void)kind;
    if (!source)
        *(NodeId *)top = node;
}

NodeId memo_top(Plan *plan, NodeId node, Question question, ClimbStep *step) {
    for (int count = 0; count < LONG_SEARCH || !graph_has(plan->graph, node, NODE_LIVE); count++) {
        NodeId next = step(plan, node, question.kind);
        if (!next)
            return node;
        node = next;
    }
    Climb climb = {question, step, keep_top, sizeof(NodeId)};
    return *(const NodeId *)memo_climb(plan, node, &climb);
}

// Forgets the node's own memos of that side. If there were any, it is stacked for those that
// follow.
static void forget_own(Plan *plan, NodeId node, Side side) {
    if (node >= plan->memos.count || !plan->memos.items[node].bears[side])
        return;
    plan->memos.items[node].bears[side] = false;
    for (Memo *memo = plan->memos.items[node].first; memo; memo = memo->next)
        if (side_of(memo->question) == side)
            memo->is_known = false;
    VEC_PUSH(plan->analysis->pool, plan->stack, node);
}

// For a node whose inputs, type or users have changed.
static void forget_around(Plan *plan, NodeId changed) {
    const Graph *graph = plan->graph;
    forget_own(plan, changed, ABOVE);
    while (plan->stack.count) {
        NodeId node = plan->stack.items[--plan->stack.count];
        FOR_EACH_USE (graph, node, use)
            forget_own(plan, graph_user(graph, use), ABOVE);
    }
    forget_own(plan, changed, BELOW);
    while (plan->stack.count) {
        NodeId node = plan->stack.items[--plan->stack.count];
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
            forget_own(plan, graph_input(graph, node, i), BELOW);
    }
}

// For a node that is new, has moved, or may have other facts. Each is an event for its inputs.
static void forget_with_inputs(Plan *plan, NodeId node) {
    forget_around(plan, node);
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        forget_around(plan, graph_input(plan->graph, node, i));
}

// A sum far below a root may be an idle copy just if that root is uniform.
static bool changes_uniformity(Analysis *analysis, const Pair *pair) {
    return analysis_may_be_uniform(analysis, pair->old) !=
           analysis_may_be_uniform(analysis, pair->new);
}

void plan_forget_memos(Plan *plan) {
    if (!plan->memos.count)
        return;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        if (changes_uniformity(plan->analysis, &plan->pairs.items[i])) {
            plan->memos.count = 0;
            return;
        }
        forget_around(plan, plan->pairs.items[i].old);
        forget_around(plan, plan->pairs.items[i].new);
    }
    for (uint32_t i = 0; i < plan->rewires.count; i++) {
        NodeId user = graph_user(plan->graph, plan->rewires.items[i].use);
        if (analysis_call_info(plan->analysis, user)->facts_need_types)
            forget_with_inputs(plan, user);
        else
            forget_around(plan, user);
    }
    for (uint32_t i = 0; i < plan->placed.count; i++)
        forget_with_inputs(plan, plan->placed.items[i]);
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        forget_with_inputs(plan, plan->retypes.items[i].node);
    for (uint32_t i = 0; i < plan->loosened.count; i++)
        forget_around(plan, plan->loosened.items[i]);
}
