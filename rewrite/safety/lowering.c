// The `alias` refusal for what a compiler does to the graph afterwards.
//
// Inductor drops a copy that changes nothing, and runs an op that works on a copy in place if no
// later node reads the original. It looks neither at that op's other operands nor at writes to what
// was copied. So the rewrites to `h` and `x` here are right as they stand, and wrong once compiled:
//
//     auto_functionalized(op, src=h, dst=-(-h))     # the kernel reads what it is writing
//     t = (x * 1).clone(); x.add_(1); y.copy_(t)    # y gets the new x
//
// Each root is followed down through views and such copies. Where it comes to a reader of one of
// these two kinds, the operands are followed up to their bases, before the rewrite and after it.
#include "rewrite/safety/observers.h"

enum { MOST_STEPS = 1024 };

typedef enum When { BEFORE, AFTER } When;

// Where an operand lies if every copy on the way to it is dropped.
typedef struct Location {
    NodeId base; // or 0 if it is too far to tell
    NodeId part; // the result of a split that it lies in, or 0
    bool is_copied;
} Location;

// The input that the compiler may put in the place of the node, or -1.
static int64_t elided_input(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (!(analysis_facts(plan->analysis, node)->tags & TAG_ELIDABLE))
        return -1;
    uint32_t count = info->input_count;
    while (count && info->input_classes[count - 1] == CLASS_SCALAR)
        count--;
    if (!count)
        return -1;
    const Type *own = analysis_type(plan->analysis, node);
    const Type *source = analysis_type(plan->analysis, graph_input(plan->graph, node, count - 1));
    bool are_known = own->kind == TYPE_TENSOR && source->kind == TYPE_TENSOR;
    if (are_known && (own->dtype != source->dtype || !same_shape(own, source)))
        return -1;
    return count - 1;
}

// The input that the node is a view of, or -1.
static int64_t viewed_input(Plan *plan, NodeId node) {
    Inputs aliases = analysis_facts(plan->analysis, plan_op_of(plan, node))->aliases;
    if (aliases.count != 1)
        return -1;
    return analysis_is_result(plan->analysis, node) ? 0 : aliases.items[0];
}

// Whether the user may lie in the storage of that input once compiled.
static bool may_stand_for(Plan *plan, NodeId user, uint32_t index) {
    return viewed_input(plan, user) == index || elided_input(plan, user) == index;
}

static NodeId input_at(const Plan *plan, When when, NodeId user, uint32_t index) {
    NodeId input = graph_input(plan->graph, user, index);
    if (when == BEFORE || !graph_has(plan->graph, input, MARK_REPLACED))
        return input;
    if (!graph_has(plan->graph, user, NODE_LIVE) || !plan_rewires(plan, user))
        return input;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (plan->pairs.items[i].old == input)
            return plan->pairs.items[i].new;
    return input;
}

static Location locate(Plan *plan, When when, NodeId user, uint32_t operand) {
    Location at = {.base = input_at(plan, when, user, operand)};
    for (int step = 0; step < MOST_STEPS; step++) {
        int64_t index = viewed_input(plan, at.base);
        // A copy that the rewrite erases might have been kept.
        if (index < 0 && !plan_erases(plan, at.base)) {
            index = elided_input(plan, at.base);
            at.is_copied |= index >= 0;
        }
        if (index < 0)
            return at;
        if (analysis_is_result(plan->analysis, at.base))
            at.part = at.base;
        at.base = input_at(plan, when, at.base, (uint32_t)index);
    }
    return (Location){.is_copied = true};
}

static bool is_external(Plan *plan, NodeId base) {
    CallKind kind = analysis_call_info(plan->analysis, base)->kind;
    return kind == CALL_INPUT || kind == CALL_ATTRIBUTE;
}

static bool is_written(Plan *plan, NodeId base) {
    return plan->analysis->seen_writes && observers_from(plan, base, ALIAS_STORAGE).first_write;
}

static bool may_overlap(Plan *plan, When when, NodeId call, uint32_t first, uint32_t second) {
    Location a = locate(plan, when, call, first);
    Location b = locate(plan, when, call, second);
    if (!a.base || !b.base)
        return when == AFTER;
    if (!analysis_same_node(plan->analysis, a.base, b.base))
        return false;
    if (a.part && b.part && plan_op_of(plan, a.part) == plan_op_of(plan, b.part) &&
        !analysis_same_node(plan->analysis, a.part, b.part))
        return false;
    // An op runs in place on an input only if the graph updates that input anyway.
    return !is_external(plan, a.base) || is_written(plan, a.base);
}

// Whether the call may write one of the two operands while it reads the other.
static bool may_clash(const CallInfo *info, uint32_t first, uint32_t second) {
    if (info->input_classes[first] == CLASS_SCALAR || info->input_classes[second] == CLASS_SCALAR)
        return false;
    Inputs written = info->facts.writes.count ? info->facts.writes : info->facts.copies;
    if (!written.count || wrapper_hides_call(info))
        return first != second;
    return inputs_have(written, first) != inputs_have(written, second);
}

static bool comes_to_clash(Plan *plan, NodeId call, uint32_t operand) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        if (may_clash(info, operand, i) && may_overlap(plan, AFTER, call, operand, i) &&
            !may_overlap(plan, BEFORE, call, operand, i))
            return true;
    return false;
}

// Whether a reader that runs after the graph's inputs are updated comes to read a copy of one.
static bool comes_to_read_late(Plan *plan, NodeId reader, uint32_t operand) {
    const Facts *facts = &analysis_call_info(plan->analysis, reader)->facts;
    bool updates = (facts->tags & TAG_UPDATES_INPUT) && !inputs_have(facts->writes, operand);
    if (!plan->analysis->seen_writes || !(updates || memory_backward(plan->memory, reader)))
        return false;
    Location after = locate(plan, AFTER, reader, operand);
    if (!after.base)
        return true;
    if (!after.is_copied || !is_external(plan, after.base))
        return false;
    return after.base != locate(plan, BEFORE, reader, operand).base && is_written(plan, after.base);
}

// Each node has one input that it may stand for, so none is met twice.
static Verdict check_readers(Plan *plan, NodeId root) {
    IdVec nodes = {0};
    VEC_PUSH(plan->analysis->scratch, nodes, root);
    for (uint32_t i = 0; i < nodes.count; i++) {
        if (i == MOST_STEPS)
            return refuse(REFUSAL_ALIAS, "the value has too many views to follow, as far as",
                          nodes.items[i]);
        FOR_EACH_USE (plan->graph, nodes.items[i], use) {
            NodeId user = graph_user(plan->graph, use);
            uint32_t index = graph_use_index(plan->graph, use);
            if (plan_erases(plan, user))
                continue;
            if (comes_to_clash(plan, user, index))
                return refuse(REFUSAL_ALIAS,
                              "once compiled, one storage may be read and written by", user);
            if (comes_to_read_late(plan, user, index))
                return refuse(REFUSAL_ALIAS,
                              "once compiled, an input may be overwritten before it is read by",
                              user);
            if (may_stand_for(plan, user, index))
                VEC_PUSH(plan->analysis->scratch, nodes, user);
        }
    }
    return ACCEPTED;
}

bool may_be_returned_once_lowered(Plan *plan, NodeId node) {
    IdVec nodes = {0};
    VEC_PUSH(plan->analysis->scratch, nodes, node);
    for (uint32_t i = 0; i < nodes.count; i++)
        FOR_EACH_USE (plan->graph, nodes.items[i], use) {
            NodeId user = graph_user(plan->graph, use);
            if (user == graph_last(plan->graph) || nodes.count == MOST_STEPS)
                return true;
            if (analysis_is_result(plan->analysis, user) ||
                may_stand_for(plan, user, graph_use_index(plan->graph, use)))
                VEC_PUSH(plan->analysis->scratch, nodes, user);
        }
    return false;
}

static bool is_whole(Plan *plan, NodeId call, uint32_t operand) {
    NodeId base = locate(plan, AFTER, call, operand).base;
    const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, call, operand));
    return !base || same_shape(type, analysis_type(plan->analysis, base));
}

// A rule may give a new call two different parts of one buffer: its author has seen them both.
static bool new_call_clashes(Plan *plan, NodeId call) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        for (uint32_t j = 0; j < info->input_count; j++) {
            if (!may_clash(info, i, j) || !may_overlap(plan, AFTER, call, i, j))
                continue;
            if (graph_input(plan->graph, call, i) == graph_input(plan->graph, call, j) ||
                is_whole(plan, call, i))
                return true;
        }
    return false;
}

// Whether the root's users will lie in no storage that anything else comes to share with them.
static bool stays_apart(Plan *plan, const Pair *pair) {
    Origin origin = pair->origins[ALIAS_STORAGE].new;
    if (!origin.fresh)
        return plan_keeps_origin(plan, pair, ALIAS_STORAGE);
    return plan->pairs.count == 1 && elided_input(plan, origin.node) < 0;
}

Verdict check_lowering(Plan *plan) {
    if (!(plan->analysis->seen_tags & (TAG_REINPLACED | TAG_UPDATES_INPUT)))
        return ACCEPTED;
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (new_call_clashes(plan, plan->made.items[i]))
            return refuse(REFUSAL_ALIAS, "once compiled, one storage may be read and written by",
                          plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        Verdict verdict = stays_apart(plan, pair) ? ACCEPTED : check_readers(plan, pair->old);
        if (verdict.refusal)
            return verdict;
    }
    return ACCEPTED;
}
