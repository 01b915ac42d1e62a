// Why a graph lacks what a pattern asks for, where the model may well have had it: PyTorch, or
// another rule, changed the graph first.
#include "check/explain/explainer.h"
#include "check/explain/probe.h"

enum {
    MOST_PARTS = 200,  // of a pattern that one question looks at, as a `let` may have many parents
    MOST_VIEWS = 8,    // between a call that writes and a reader of what it wrote
    MOST_READERS = 32, // of one of those views
};

static const Op *first_op(const Pattern *call) {
    return call->call->variants[0].op;
}

static bool names_family(const Pattern *call, const Family *family) {
    for (uint32_t i = 0; i < call->call->count; i++)
        if (call->call->variants[i].op->ref.family == family)
            return true;
    return false;
}

static void set_cause(Difference *difference, Cause cause, uint32_t accounted) {
    difference->cause = cause;
    difference->accounted = accounted;
}

// ---- Constants, and ops that change nothing ----

static bool makes_constant(const Op *op) {
    if (op->possible_tags & (TAG_UNINITIALIZED | TAGS_OF_EFFECTS))
        return false;
    if (op->possible_tags & TAG_READS_TYPE_ONLY)
        return true;
    for (uint32_t i = 0; i < op->signature.count; i++)
        if (op->signature.parameters[i].kind == PARAMETER_TENSOR)
            return false;
    return true;
}

// Whether it is a call such as `ones(...)`, or is computed from one.
static bool starts_from_constant(const Pattern *pattern, void *parts) {
    if (++*(uint32_t *)parts > MOST_PARTS)
        return false;
    if (pattern->kind == PATTERN_CALL && makes_constant(first_op(pattern)))
        return true;
    return pattern_any_part(pattern, starts_from_constant, parts);
}

static bool is_folded(Analysis *analysis, const Pattern *call, Value found) {
    if (found.kind != VALUE_NODE)
        return false;
    if (graph_has(analysis->graph, found.node, NODE_CONSTANT))
        return true; // freezing works out whatever depends only on parameters
    const Op *op = op_at(analysis, found);
    return op && makes_constant(op) && starts_from_constant(call, &(uint32_t){0});
}

// What the op's own clauses say of a call with the pattern's constants. An operand such as
// `zeros(...)` may be the constant that they ask for.
static Truth is_elidable(Analysis *analysis, const Variant *variant) {
    const Op *op = variant->op;
    if (!(op->possible_tags & TAG_ELIDABLE) || takes_list(op))
        return TRUTH_NO;
    PoolMark mark = pool_mark(analysis->scratch);
    Value *operands = POOL_ARRAY(analysis->scratch, Value, op->signature.count);
    Truth elidable = TRUTH_NO;
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const Pattern *operand = variant->operands[i] ? pattern_core(variant->operands[i]) : NULL;
        bool is_constant = operand && operand->kind == PATTERN_CONSTANT;
        operands[i] = is_constant ? operand->constant : UNKNOWN_VALUE;
        if (operand && operand->kind == PATTERN_CALL && makes_constant(first_op(operand)))
            elidable = TRUTH_MAYBE;
    }
    Evaluator evaluator = {.analysis = analysis, .scratch = analysis->scratch};
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if ((clause->tags & TAG_ELIDABLE) &&
            clause_holds(&evaluator, op, clause, operands) == TRUTH_YES)
            elidable = TRUTH_YES;
    }
    pool_release(analysis->scratch, mark);
    return elidable;
}

Truth is_dropped(Explainer *explainer, const Pattern *call) {
    Analysis *analysis = explainer->plan->analysis;
    if (analysis->stage == STAGE_PRE_GRAD)
        return TRUTH_NO;
    if (may_be_idle(explainer->explanation, first_op(call)))
        return TRUTH_MAYBE;
    Truth dropped = TRUTH_NO;
    for (uint32_t i = 0; i < call->call->count; i++) {
        Truth elidable = is_elidable(analysis, &call->call->variants[i]);
        dropped = elidable > dropped ? elidable : dropped;
    }
    return dropped;
}

static bool op_is_view(const Op *op) {
    return op && op->result_count == 1 && op->results[0].alias && !op->results[0].written;
}

// Whether it is a view or a cast that may undo the one beneath it, as in `t(t(x))`.
static bool may_cancel(const Pattern *call) {
    const Pattern *inner = call->count ? pattern_core(call->children[0]) : NULL;
    if (!inner || inner->kind != PATTERN_CALL || !op_is_view(first_op(call)))
        return false;
    return names_family(inner, first_op(call)->ref.family);
}

// ---- Fusions ----

// The call that a pattern of rules/explain.rw ends in without its optional ops, or NULL.
static const Pattern *plain_call(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    if (pattern->kind == PATTERN_EITHER)
        return plain_call(pattern->children[1]);
    return pattern->kind == PATTERN_CALL ? pattern : NULL;
}

// The first argument of such a call that is a call too, or NULL.
static const Pattern *next_link(const Pattern *link) {
    for (uint32_t i = 0; i < link->count; i++)
        if (plain_call(link->children[i]))
            return plain_call(link->children[i]);
    return NULL;
}

static bool share_an_op(const Pattern *call, const Pattern *other) {
    for (uint32_t i = 0; i < other->call->count; i++)
        if (names_family(call, other->call->variants[i].op->ref.family))
            return true;
    return false;
}

// A search of a rule's pattern for a chain of ops, each somewhere beneath the one before.
typedef struct ChainSearch {
    const Pattern *link;
    uint32_t *parts;
    uint32_t length; // of the longest start of the chain that was found
} ChainSearch;

static uint32_t links_from(const Pattern *pattern, const Pattern *link, uint32_t *parts);

static bool seek_chain(const Pattern *pattern, void *context) {
    ChainSearch *search = context;
    if (++*search->parts > MOST_PARTS)
        return true;
    uint32_t length = links_from(pattern, search->link, search->parts);
    search->length = length > search->length ? length : search->length;
    return pattern_any_part(pattern, seek_chain, search);
}

static uint32_t links_from(const Pattern *pattern, const Pattern *link, uint32_t *parts) {
    if (pattern->kind != PATTERN_CALL || !share_an_op(pattern, link))
        return 0;
    ChainSearch beneath = {.link = next_link(link)};
    beneath.parts = parts;
    if (beneath.link)
        pattern_any_part(pattern, seek_chain, &beneath);
    return 1 + beneath.length;
}

static bool has_only_variables(const Pattern *call) {
    for (uint32_t i = 0; i < call->count; i++)
        if (call->children[i]->shape)
            return false;
    return true;
}

// How many of the ops that went into the fusion the pattern has, from its top.
static uint32_t count_fused(const Pattern *call, const Fusion *fusion) {
    const Pattern *top = plain_call(fusion->other);
    // A call that matches the whole of it would have matched about as many nodes.
    if (!next_link(top) && call->forms && share_an_op(call, top))
        return fusion->nodes.count;
    uint32_t most = 0;
    for (const Pattern *link = top; link; link = next_link(link)) {
        uint32_t length = links_from(call, link, &(uint32_t){0});
        // `sin(x) + y` is no biased product, though `x + y` may be.
        if (length == 1 && link == top && next_link(link) && !has_only_variables(call))
            continue;
        most = length > most ? length : most;
    }
    return most;
}

static void find_fusion(Explainer *explainer, Difference *difference) {
    const Pattern *call = difference->pattern;
    const Reading *reading = read_value(&explainer->idioms, difference->found);
    for (uint32_t i = 0; i < reading->fused.count; i++) {
        uint32_t fused = count_fused(call, &reading->fused.items[i]);
        if (fused <= difference->accounted)
            continue;
        set_cause(difference, CAUSE_FUSED, fused);
        difference->fusion = &reading->fused.items[i];
    }
    for (uint32_t i = 0; !difference->cause && i < reading->unfused.count; i++) {
        const Pattern *fused = plain_call(reading->unfused.items[i].other);
        if (next_link(fused) || !share_an_op(call, fused) || call->count < fused->count)
            continue;
        set_cause(difference, CAUSE_UNFUSED, 1);
        difference->fusion = &reading->unfused.items[i];
    }
}

// ---- Writes ----

static bool calls_op_of(const Analysis *analysis, NodeId node, const Pattern *call) {
    const Op *op = op_at(analysis, value_node(node));
    return op && names_family(call, op->ref.family);
}

// In a pre-grad graph the call is not above its readers, but beside them.
static NodeId writing_user(const Analysis *analysis, const Pattern *call, NodeId value) {
    uint32_t readers = 0;
    FOR_EACH_USE (analysis->graph, value, use) {
        NodeId user = graph_user(analysis->graph, use);
        if (++readers > MOST_READERS)
            break;
        if (!analysis_call_info(analysis, user)->wrapper && calls_op_of(analysis, user, call))
            return user;
    }
    return 0;
}

static bool is_view(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    return info->kind == CALL_RESULT || (info->kind == CALL_OP && info->facts.aliases.count);
}

NodeId find_writer(const Analysis *analysis, const Pattern *result, NodeId value) {
    const Graph *graph = analysis->graph;
    const Pattern *call = pattern_core(result->inner);
    if (call->kind != PATTERN_CALL)
        return 0;
    NodeId user = writing_user(analysis, call, value);
    if (user)
        return user;
    for (int views = 0; views < MOST_VIEWS; views++) {
        if (calls_op_of(analysis, value, call))
            return value;
        // A node of an unpacked call stands for the call, and its last input leads there.
        NodeId origin = graph_made_for(graph, value);
        bool is_unpacked = origin && calls_op_of(analysis, origin, call);
        uint32_t inputs = graph_input_count(graph, value);
        if (!inputs || !(is_unpacked || is_view(analysis, value)))
            return 0;
        value = graph_input(graph, value, is_unpacked && inputs > 1);
    }
    return 0;
}

// ---- Choosing the cause ----

// The node that had the pattern's op where another rule has put this value, or 0.
static NodeId find_taken(Explainer *explainer, const Pattern *call, Value found) {
    NodeId node = found.kind == VALUE_NODE ? found.node : 0;
    while (node && maker_of(explainer, node) != explainer->near.rule) {
        node = node_history(explainer, node)->replaces;
        if (node &&
            root_fit(analysis_call_info(explainer->plan->analysis, node), call) == ROOT_FIT_SAME)
            return node;
    }
    return 0;
}

static Cause relate_ops(const Pattern *call, const Op *op) {
    for (uint32_t i = 0; op && i < call->call->count; i++) {
        const Family *family = call->call->variants[i].op->ref.family;
        if (family == op->ref.family)
            return CAUSE_OVERLOAD;
        if (is_in_place_form(op->ref.family, family))
            return CAUSE_IN_PLACE;
        if (is_in_place_form(family, op->ref.family))
            return CAUSE_FUNCTIONALIZED;
    }
    return CAUSE_NONE;
}

// The causes that the graph itself shows.
static void find_evident_cause(Explainer *explainer, Difference *difference) {
    Analysis *analysis = explainer->plan->analysis;
    const Pattern *call = difference->pattern;
    if (difference->kind == DIFFERENCE_OP && !difference->is_whole) {
        Cause relation = relate_ops(call, op_at(analysis, difference->found));
        set_cause(difference, relation, relation != CAUSE_NONE);
    }
    if (difference->kind == DIFFERENCE_REPLACED && !difference->form) {
        difference->taken = find_taken(explainer, call, difference->found);
        difference->cause = difference->taken ? CAUSE_TAKEN : CAUSE_NONE;
    }
    if (difference->kind != DIFFERENCE_PART || difference->form)
        return;
    find_fusion(explainer, difference);
    if (difference->cause || analysis->stage == STAGE_PRE_GRAD)
        return;
    if (is_folded(analysis, call, difference->found))
        set_cause(difference, CAUSE_FOLDED, 1);
    else if (may_cancel(call) && !op_is_view(op_at(analysis, difference->found)))
        set_cause(difference, CAUSE_DROPPED, 0);
}

static bool seems_dropped(Explainer *explainer, const Difference *difference) {
    const Pattern *call = difference->pattern;
    Truth dropped = is_dropped(explainer, call);
    if (dropped != TRUTH_MAYBE || !call->count || call->children[0]->depth)
        return dropped != TRUTH_NO;
    // Nothing beneath the op can show that it is missing. The graph may as well have its parts, or
    // another view or cast in its place.
    if (why_absent(explainer->explanation, call))
        return false;
    const Analysis *analysis = explainer->plan->analysis;
    const Op *op = op_at(analysis, difference->found);
    return !op ||
           !(is_view(analysis, difference->found.node) || may_be_idle(explainer->explanation, op));
}

void find_cause(Explainer *explainer, Difference *difference) {
    find_evident_cause(explainer, difference);
    if (difference->cause || difference->form || difference->kind == DIFFERENCE_REPLACED)
        return;
    if (difference->kind == DIFFERENCE_MISSING && seems_dropped(explainer, difference))
        difference->cause = CAUSE_DROPPED;
    else
        difference->cause = why_absent(explainer->explanation, difference->pattern);
}
