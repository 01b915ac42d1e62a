// Following storage through views, near one rewrite. Walks are bounded: one that runs out assumes
// the worst.
#include "rewrite/plan.h"

enum { MOST_VIEWS = 1024 };

static bool is_local(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_MATCHED | MARK_NEW);
}

static bool is_private(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_NEW) || plan_erases(plan, node);
}

Origin origin_of(Plan *plan, NodeId node) {
    Subject *subject = plan->subject;
    bool sure = true;
    while (is_local(plan, node)) {
        if (subject_is_result(subject, node)) {
            NodeId producer = graph_input(plan->graph, node, 0);
            if (has_fresh_results(subject, producer))
                return (Origin){node, is_private(plan, producer), sure};
            node = producer;
            continue;
        }
        const Facts *facts = subject_facts(subject, node);
        if (facts->aliases.count != 1)
            return (Origin){node, !facts->aliases.count && is_private(plan, node),
                            sure && !facts->aliases.count};
        sure &= facts->aliases_surely;
        node = graph_input(plan->graph, node, facts->aliases.items[0]);
    }
    return (Origin){node, false, sure};
}

static void visit(Plan *plan, NodeId node) {
    if (graph_has(plan->graph, node, MARK_SEEN))
        return;
    plan_mark(plan, node, MARK_SEEN);
    VEC_PUSH(plan->subject->pool, plan->walked, node);
}

// With new strides, facts that depend on types may no longer hold.
static const Facts *facts_after(Plan *plan, NodeId node) {
    return plan->retypes.count ? &subject_meaning(plan->subject, node)->facts
                               : subject_facts(plan->subject, node);
}

static bool may_save(Plan *plan, NodeId node) {
    return plan->subject->stage == STAGE_PRE_GRAD && plan->regions->tracks_storage &&
           may_need_grad(plan, node);
}

static void follow_use(Plan *plan, Reach *reach, UseId use) {
    const Graph *graph = plan->graph;
    NodeId user = graph_user(graph, use);
    uint32_t index = use - graph_node(graph, user)->inputs;
    MeaningKind kind = subject_meaning(plan->subject, user)->kind;
    const Facts *facts = facts_after(plan, user);
    if (kind == MEANING_RESULT || inputs_have(facts->aliases, index))
        visit(plan, user);
    if (kind == MEANING_OUTPUT)
        reach->escape = user;
    if (facts->tags & TAG_OPAQUE)
        reach->external = user;
    if (inputs_have(facts->writes, index) &&
        (!reach->first_write || graph_before(graph, user, reach->first_write)))
        reach->first_write = user;
    if (facts->certain_tags & TAG_READS_STORAGE)
        reach->storage_reader = user;
    if (facts->tags & TAG_READS_TYPE_ONLY)
        return;
    if (graph_before(graph, reach->last_read, user))
        reach->last_read = user;
    if (kind != MEANING_OUTPUT && regions_backward(plan->regions, user))
        reach->backward_reader = user;
    if (!reach->saver && inputs_have(facts->saves, index) && may_save(plan, user))
        reach->saver = user;
}

// Adds what the node may be a view of.
static void follow_inputs(Plan *plan, Reach *reach, NodeId node) {
    const Meaning *meaning = subject_meaning(plan->subject, node);
    const Facts *facts = subject_facts(plan->subject, node);
    if (meaning->kind == MEANING_INPUT || meaning->kind == MEANING_ATTRIBUTE ||
        (facts->tags & TAG_OPAQUE))
        reach->external = node;
    if (meaning->kind == MEANING_RESULT)
        visit(plan, graph_input(plan->graph, node, 0));
    for (uint32_t i = 0; i < facts->aliases.count; i++)
        visit(plan, graph_input(plan->graph, node, facts->aliases.items[i]));
    if (facts->saves_result && !plan_erases(plan, node) && may_save(plan, node))
        reach->saver = node;
}

static Reach walk(Plan *plan, NodeId start, bool around) {
    const Graph *graph = plan->graph;
    Reach reach = {0};
    plan->walked.count = 0;
    visit(plan, start);
    for (uint32_t i = 0; i < plan->walked.count && !(around && reach.external); i++) {
        NodeId node = plan->walked.items[i];
        if (i == MOST_VIEWS) {
            NodeId end = graph_last(graph);
            NodeId write = plan->regions->tracks_storage ? node : 0;
            NodeId reader = plan->subject->seen_tags & TAG_READS_STORAGE ? node : 0;
            reach = (Reach){
                write, end, end, node, node, reader, plan->regions->backward.count ? node : 0};
            break;
        }
        if (around)
            follow_inputs(plan, &reach, node);
        // The outside users of a replaced root are on the other side of the question.
        bool is_other_side = around && graph_has(graph, node, MARK_REPLACED);
        for (UseId use = around && reach.external ? 0 : graph_node(graph, node)->users; use;
             use = graph->uses.items[use].next) {
            NodeId user = graph_user(graph, use);
            if (!plan_erases(plan, user) && !(is_other_side && plan_rewires(plan, user)))
                follow_use(plan, &reach, use);
        }
    }
    for (uint32_t i = 0; i < plan->walked.count; i++)
        graph_node(plan->graph, plan->walked.items[i])->flags &= ~(uint32_t)MARK_SEEN;
    return reach;
}

Reach reach_of_root(Plan *plan, NodeId root) {
    return walk(plan, root, false);
}

Reach reach_around(Plan *plan, NodeId node) {
    return walk(plan, node, true);
}
