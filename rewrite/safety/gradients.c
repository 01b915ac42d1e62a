// The invariant of gradients: each root depends on the same gradient sources and tangents.
//
// One root must need a gradient just when it did. Where roots that had an op each come to be
// computed by one, which is a *join*, the backward pass of each visits the operands of all. Where
// it never went before, it may raise, or turn a gradient into NaN, or give zeros for None.
#include "rewrite/plan/heap.h"
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/safety.h"

// Such a view says that it needs a gradient, but a backward pass cannot start from it.
static bool is_unrecorded_view(Plan *plan, NodeId node) {
    if (!graph_has(plan->graph, node, NODE_LIVE) ||
        alias_derive(plan->analysis, node, ALIAS_STORAGE, BY_TYPES).truth == TRUTH_NO)
        return false;
    return !facts_write(analysis_facts(plan->analysis, plan_op_of(plan, node))) &&
           memory_modes(plan->memory, node).grad_off != TRUTH_NO;
}

static NodeId climb_to_unrecorded_view(Plan *plan, NodeId node, AliasKind kind) {
    return is_unrecorded_view(plan, node) ? 0 : climb_to_source(plan, node, kind);
}

// Such a view that is the very tensor that the node gives, or 0.
static NodeId unrecorded_view_of(Plan *plan, NodeId node) {
    Question question = {TOPIC_UNRECORDED_VIEW, ALIAS_IDENTITY, BY_TYPES};
    NodeId top = memo_top(plan, node, question, climb_to_unrecorded_view);
    return is_unrecorded_view(plan, top) ? top : 0;
}

static Verdict check_need(Plan *plan, const Pair *pair) {
    const Type *old = analysis_type(plan->analysis, pair->old);
    bool had = may_need_grad(plan, pair->old);
    bool has = may_need_grad(plan, pair->new);
    // y = x.detach() * 1  →  y = x * 1
    // A value may lose a gradient that it only might have had.
    if (had != has && (has || old->grad == GRAD_NEEDED))
        return (Verdict){.why = "the replacement differs in requires_grad",
                         .old_type = old,
                         .new_type = analysis_type(plan->analysis, pair->new)};
    if (plan->analysis->modes.grad_off == TRUTH_NO) {
        if (!has || keeps_origin(plan, pair, ALIAS_IDENTITY))
            return ACCEPTED;
        // with no_grad(): v = h[1:]
        // return v.t().t()  →  return v
        NodeId view = unrecorded_view_of(plan, pair->new);
        return view
                   ? violation("the replacement is a view that is made without grad mode, by", view)
                   : ACCEPTED;
    }
    if (keeps_origin(plan, pair, ALIAS_STORAGE) && keeps_origin(plan, pair, ALIAS_IDENTITY))
        return ACCEPTED;
    // with no_grad(): y = x.view(x.shape)  →  y = x
    // y.sin()
    const Origin origins[] = {pair->origins[ALIAS_STORAGE].old, pair->origins[ALIAS_STORAGE].new};
    for (size_t i = 0; i < COUNT_OF(origins); i++)
        if (!origins[i].fresh && may_need_grad(plan, origins[i].node))
            return violation("grad mode is off, and a gradient may be needed for", origins[i].node);
    return ACCEPTED;
}

Verdict check_requires_grad(Plan *plan) {
    if (plan->analysis->stage != STAGE_PRE_GRAD)
        return ACCEPTED;
    // Inputs first, which keeps the recursion shallow.
    for (uint32_t i = 0; i < plan->made.count; i++)
        may_need_grad(plan, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Verdict verdict = check_need(plan, &plan->pairs.items[i]);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}

// Whether a gradient can flow back to a node. An answer is kept for the whole run, so all searches
// together are linear. A later rewrite may cut a path, but the original backward pass did take it.
typedef enum Flow { FLOW_UNKNOWN, FLOW_NONE, FLOW_ARRIVES } Flow;

// What is known of the gradient that comes back from one user.
static Flow flow_from(Plan *plan, NodeId user) {
    const Facts *facts = &analysis_call_info(plan->analysis, user)->facts;
    if (user == graph_last(plan->graph) || facts_write(facts))
        return FLOW_ARRIVES;
    if ((facts->certain_tags & TAG_DETACHES) || !may_need_grad(plan, user))
        return FLOW_NONE;
    return plan->flows.items[user];
}

// Searches depth first. `path` holds the use by which each node on it is left.
static bool is_idle(Plan *plan, NodeId root) {
    const Graph *graph = plan->graph;
    VEC_EXTEND(plan->analysis->pool, plan->flows, graph->nodes.count);
    IdVec path = {0};
    UseId use = graph_node(graph, root)->users;
    while (use || path.count) {
        if (!use) {
            use = path.items[--path.count];
            plan->flows.items[graph_user(graph, use)] = FLOW_NONE;
        }
        Flow flow = flow_from(plan, graph_user(graph, use));
        if (flow == FLOW_ARRIVES)
            break;
        if (flow == FLOW_NONE) {
            use = graph->uses.items[use].next;
            continue;
        }
        VEC_PUSH(plan->analysis->scratch, path, use);
        use = graph_node(graph, graph_user(graph, use))->users;
    }
    for (uint32_t i = 0; i < path.count; i++)
        plan->flows.items[graph_user(graph, path.items[i])] = FLOW_ARRIVES;
    return !use;
}

// A root that no backward pass goes through, if one may go through another; else 0.
static NodeId idle_root(Plan *plan) {
    NodeId idle = 0;
    bool some_is_read = false;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (!graph_has(plan->graph, node, MARK_ROOT) || analysis_is_result(plan->analysis, node) ||
            !is_recorded(plan, node))
            continue;
        if (is_idle(plan, node))
            idle = node;
        else
            some_is_read = true;
    }
    return some_is_read ? idle : 0;
}

// Autograd keeps one history and one version counter for a tensor and its views. Unlike in Memory,
// each parameter, buffer and attribute counts as a tensor of its own. Otherwise one update of a
// running mean would overwrite every saved weight.
typedef struct Counter {
    NodeId last_write;
    bool has_overwrite; // on the way to it, a tensor was saved and then written
} Counter;

typedef struct Counters {
    Plan *plan;
    Counter **of; // by node
    Counter inputs, too_many;
} Counters;

static bool may_be_another_input(const Graph *graph, NodeId node) {
    return graph_call(graph, node)->form == FORM_INPUT &&
           !graph_has(graph, node, NODE_STATIC | NODE_DISJOINT);
}

// Gives a counter to the node and its aliases. A walk meets one that has a counter already only if
// an earlier walk ran out.
static void give_counter(Counters *counters, NodeId node, Counter *unused) {
    Analysis *analysis = counters->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    AliasWalk walk = {.analysis = analysis, .kind = ALIAS_VERSION, .goes_up = true};
    Counter *counter = unused;
    alias_walk_add(&walk, node);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        walk.ran_out |= counters->of[alias] != NULL;
        if (may_be_another_input(analysis->graph, alias))
            counter = &counters->inputs;
        FOR_EACH_USE (analysis->graph, alias, use) {
            if (walk.ran_out)
                break;
            alias_walk_follow(&walk, use);
        }
    }
    for (uint32_t i = 0; i < walk.aliases.count; i++)
        counters->of[walk.aliases.items[i]] = walk.ran_out ? &counters->too_many : counter;
    pool_release(analysis->scratch, mark);
}

static Counter *counter_of_input(const Counters *counters, NodeId node, uint32_t index) {
    return counters->of[graph_input(counters->plan->graph, node, index)];
}

static Inputs declared_writes(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    return facts->tags & TAG_OPAQUE ? (Inputs){0} : facts->writes;
}

static bool meets_overwrite(const Counters *counters, NodeId node) {
    const Graph *graph = counters->plan->graph;
    const Facts *facts = analysis_facts(counters->plan->analysis, node);
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
        const Counter *input = counter_of_input(counters, node, i);
        if (input->has_overwrite)
            return true;
        if (graph_before(graph, node, input->last_write) && inputs_have(facts->saves, i))
            return true;
    }
    return facts->saves_result && graph_before(graph, node, counters->of[node]->last_write);
}

static void find_overwrites(Plan *plan) {
    const Graph *graph = plan->graph;
    Pool *scratch = plan->analysis->scratch;
    Counter *own = POOL_ARRAY(scratch, Counter, graph->nodes.count);
    Counters counters = {.plan = plan,
                         .of = POOL_ARRAY(scratch, Counter *, graph->nodes.count),
                         .too_many.has_overwrite = true};
    FOR_EACH_NODE (graph, node) {
        if (!counters.of[node])
            give_counter(&counters, node, &own[node]);
        Inputs writes = declared_writes(plan, node);
        for (uint32_t i = 0; i < writes.count; i++)
            counter_of_input(&counters, node, writes.items[i])->last_write = node;
    }
    FOR_EACH_NODE (graph, node) {
        if (!meets_overwrite(&counters, node) || !is_recorded(plan, node))
            continue;
        counters.of[node]->has_overwrite = true;
        Inputs writes = declared_writes(plan, node);
        for (uint32_t i = 0; i < writes.count; i++)
            counter_of_input(&counters, node, writes.items[i])->has_overwrite = true;
    }
    VEC_EXTEND(plan->analysis->pool, plan->overwritten, graph->nodes.count);
    FOR_EACH_NODE (graph, node)
        plan->overwritten.items[node] = counters.of[node]->has_overwrite;
}

// Whether a backward pass through a live node raises. The first call makes a pass over the graph.
static bool has_overwrite(Plan *plan, NodeId node) {
    if (!plan->overwritten.count)
        find_overwrites(plan);
    return plan->overwritten.items[node];
}

void plan_pass_on_overwrites(Plan *plan) {
    const Graph *graph = plan->graph;
    if (!plan->overwritten.count)
        return;
    VEC_COVER(plan->analysis->pool, plan->overwritten, graph->nodes.count);
    bool *overwritten = plan->overwritten.items;
    // A later write may have overwritten a root, and now goes to its replacement.
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        overwritten[pair->new] |= overwritten[pair->old];
        overwritten[pair->origins[ALIAS_STORAGE].new.node] |= overwritten[pair->old];
    }
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++)
            overwritten[plan->made.items[i]] |=
                overwritten[graph_input(graph, plan->made.items[i], j)];
}

static void add_if_reader(Plan *plan, Table *readers, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        if (table_get(readers, graph_input(plan->graph, node, i))) {
            table_add(plan->analysis->scratch, readers, node, plan);
            return;
        }
}

// Whether some root depends on the operand after the rewrite, but did not before it.
static bool is_gained(Plan *plan, NodeId operand) {
    Pool *scratch = plan->analysis->scratch;
    Table readers = {0};
    Heap matched = {.earliest_first = true};
    table_add(scratch, &readers, operand, plan);
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (plan->matched.items[i] != operand)
            heap_push(scratch, &matched, plan->graph, plan->matched.items[i]);
    while (matched.nodes.count)
        add_if_reader(plan, &readers, heap_pop(&matched, plan->graph));
    for (uint32_t i = 0; i < plan->made.count; i++)
        add_if_reader(plan, &readers, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (table_get(&readers, plan->pairs.items[i].new) &&
            !table_get(&readers, plan->pairs.items[i].old))
            return true;
    return false;
}

// An operand of the replacement that passes the test and that some root gains, or 0.
static NodeId gained_operand(Plan *plan, bool (*passes)(Plan *, NodeId)) {
    const Graph *graph = plan->graph;
    NodeId harmless = 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++) {
            NodeId operand = graph_input(graph, plan->made.items[i], j);
            if (operand == harmless || !graph_has(graph, operand, NODE_LIVE) ||
                !passes(plan, operand))
                continue;
            if (is_gained(plan, operand))
                return operand;
            harmless = operand;
        }
    return 0;
}

static Verdict check_join(Plan *plan) {
    if (plan->rule->root_count == 1 && search_root(plan->search, 0).kind != VALUE_LIST)
        return ACCEPTED;
    // a = x @ p; b = x @ q  →  a, b = x @ stack([p, q])
    // return a, b.detach()
    NodeId idle = idle_root(plan);
    if (idle && gained_operand(plan, may_need_grad))
        return violation("the backward pass would come to go through", idle);
    // q = h.exp(); q.neg_()
    // a = x @ p; b = x @ q  →  a, b = x @ stack([p, q])
    NodeId overwritten = plan->analysis->seen_writes ? gained_operand(plan, has_overwrite) : 0;
    if (overwritten)
        return violation(
            "a write has spoilt what the backward pass needs, and it would come to reach",
            overwritten);
    return ACCEPTED;
}

static bool needs_tangent(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_BACKWARD) || memory_backward(plan->memory, node);
}

// It also gives the new nodes their MARK_BACKWARD, which check_backward_reads goes on to use.
static Verdict check_tangents(Plan *plan) {
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        for (uint32_t j = 0; j < graph_input_count(plan->graph, node); j++)
            if (needs_tangent(plan, graph_input(plan->graph, node, j)))
                plan_mark(plan, node, MARK_BACKWARD);
    }
    // y = x @ p; g = x @ tangent  →  y, g = x @ stack([p, tangent])
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (needs_tangent(plan, pair->new) && !needs_tangent(plan, pair->old))
            return violation("a tangent would be needed for the forward value", pair->old);
    }
    return ACCEPTED;
}

Verdict check_gradient_sources(Plan *plan) {
    if (plan->memory->backward.count)
        return check_tangents(plan);
    return plan->analysis->stage == STAGE_PRE_GRAD ? check_join(plan) : ACCEPTED;
}
