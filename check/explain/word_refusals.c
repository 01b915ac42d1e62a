// The words for a match of the whole pattern that a safety check refused.
#include "check/explain/dynamic_floats.h"
#include "check/explain/wording.h"
#include "ops/shipped.h"

enum { LONGEST_OPERANDS = 200, MOST_TEMPORARIES = 16 };

// The matched node that `user` reads, and that would be erased.
static const Matched *overused(const Plan *plan, NodeId user) {
    const Search *search = plan->search;
    for (const Matched *at = search->matched.items;
         at < search->matched.items + search->matched.count; at++)
        for (uint32_t i = 0; i < graph_input_count(plan->graph, user); i++)
            if (graph_input(plan->graph, user, i) == at->node &&
                !graph_has(plan->graph, at->node, MARK_ROOT | MARK_SHARED))
                return at;
    return NULL;
}

// Whether anything reads the node, or one of its results. Nothing does if a reader of a written
// view has been led past it.
static bool is_read(const Analysis *analysis, NodeId node) {
    FOR_EACH_USE (analysis->graph, node, use) {
        NodeId user = graph_user(analysis->graph, use);
        if (!analysis_is_result(analysis, user) || graph_node(analysis->graph, user)->users)
            return true;
    }
    return node == graph_last(analysis->graph);
}

// The node of the user's graph that reads a value through the nodes of an unpacked call.
static NodeId real_user(Explainer *explainer, NodeId node) {
    const Analysis *analysis = explainer->plan->analysis;
    for (int i = 0; i < MOST_TEMPORARIES; i++) {
        if (!is_temporary(explainer, node) || analysis_call_info(analysis, node)->wrapper)
            break;
        NodeId reader = 0;
        FOR_EACH_USE (analysis->graph, node, use)
            if (!reader || !is_read(analysis, reader))
                reader = graph_user(analysis->graph, use);
        if (!reader)
            break;
        node = reader;
    }
    return node;
}

// A joint graph has its backward pass after all of the forward one, from the first node that reads
// a tangent.
static bool is_in_backward_pass(const Graph *graph, NodeId node) {
    FOR_EACH_NODE (graph, input) {
        if (graph_call(graph, input)->form != FORM_INPUT)
            break;
        if (!graph_has(graph, input, NODE_TANGENT))
            continue;
        FOR_EACH_USE (graph, input, use)
            if (!graph_before(graph, node, graph_user(graph, use)))
                return true;
    }
    return false;
}

#define SHARE_IT "write `shared(...)` around it to keep it, or make it another root of the rule"

static const char *users_hint(const Plan *plan, NodeId user) {
    bool is_output = user == graph_last(plan->graph);
    if (plan->analysis->stage == STAGE_JOINT && !is_output &&
        is_in_backward_pass(plan->graph, user))
        return "that is the backward pass: run the rule in pre_grad, before it is made, "
               "or " SHARE_IT;
    if (plan->analysis->stage == STAGE_POST_GRAD && is_output && !plan->options->for_inference)
        return "if it is saved for the backward pass, run the rule in pre_grad; else " SHARE_IT;
    return SHARE_IT;
}

static bool is_untyped(Analysis *analysis, NodeId node) {
    return analysis_type(analysis, node)->kind == TYPE_UNKNOWN;
}

#define TYPE_THE_GRAPH "give the graph types, or write `allow unchecked`"

// A hint for the first new node that has no type.
static const char *untyped_node_hint(Explainer *explainer, NodeId node) {
    Analysis *analysis = explainer->plan->analysis;
    Pool *pool = scratch_of(explainer);
    const Op *op = op_at(analysis, value_node(node));
    Text operands = {.pool = pool};
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++) {
        NodeId input = graph_input(analysis->graph, node, i);
        if (is_untyped(analysis, input))
            return SAY(explainer, "%s has no type: " TYPE_THE_GRAPH,
                       word_value(explainer, value_node(input)));
        text_format(&operands, "%s%s", i ? ", " : "",
                    quote_type(pool, analysis_type(analysis, input), false));
    }
    if (!op)
        return TYPE_THE_GRAPH;
    const char *name = op_dotted(pool, op->ref.family->name);
    if (!op_has_clause(op, CLAUSE_RETURNS))
        return SAY(explainer, "give %s a `returns` clause, or write `allow unchecked`", name);
    return SAY(explainer,
               "%s has no known result for (%s): mend the call, or guard against these types", name,
               quote_short(pool, text_string(&operands), LONGEST_OPERANDS));
}

static const char *untyped_hint(Explainer *explainer) {
    const Plan *plan = explainer->plan;
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (is_untyped(plan->analysis, plan->made.items[i]))
            return untyped_node_hint(explainer, plan->made.items[i]);
    return TYPE_THE_GRAPH;
}

static const char *type_hint(Explainer *explainer, const Verdict *verdict) {
    const Type *old = verdict->old_type;
    const Type *new = verdict->new_type;
    if (verdict->expr)
        return "add a guard under which this has a value";
    if (old && new && (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN))
        return old->kind == TYPE_UNKNOWN ? TYPE_THE_GRAPH : untyped_hint(explainer);
    if (verdict->property == ALLOW_STRIDES)
        return "give the replacement the same strides, or write `allow strides`";
    if (verdict->property == ALLOW_DTYPE)
        return "cast the replacement, or write `allow dtype` if the change is meant";
    if (verdict->property == ALLOW_SHAPE)
        return "reshape the replacement, or write `allow shape` if the change is meant";
    return "make the replacement of the same type as the value that it replaces";
}

// The verdict's own expression may be within a def, whose variables are gone.
static bool replacement_names_dynamic_float(const Plan *plan, const Verdict *verdict) {
    const Rule *rule = plan->rule;
    for (uint32_t i = 0; verdict->expr && i < rule->replacements.count; i++)
        if (names_dynamic_float(plan->analysis, rule->replacements.items[i], plan->frame))
            return true;
    return false;
}

static const char *refusal_hint(Explainer *explainer, const Verdict *verdict) {
    switch (verdict->refusal) {
    case REFUSAL_USERS:
        return users_hint(explainer->plan, verdict->blame);
    case REFUSAL_TYPE:
        if (replacement_names_dynamic_float(explainer->plan, verdict))
            return DYNAMIC_FLOAT_HINT;
        return type_hint(explainer, verdict);
    case REFUSAL_CYCLE:
        return "no order of the nodes would do: match the roots in separate rules";
    case REFUSAL_MUTATION:
        if (verdict->blame &&
            (analysis_call_info(explainer->plan->analysis, verdict->blame)->facts.tags &
             TAG_OPAQUE))
            return "declare the call with `op`, so that its writes are known";
        return "move the write out of the match, or run the rule in a later stage";
    case REFUSAL_ALIAS:
        return "replace a view by a view, and a new tensor by a new one (aten.clone makes one)";
    case REFUSAL_EFFECT:
        return "write `allow effect` if the change is meant";
    case REFUSAL_AUTOGRAD:
        return "run the rule in post_grad, where the backward pass is already made";
    case REFUSAL_BUDGET:
        return "rewrite all its operands or results at once, with a list pattern";
    default:
        return "see docs/safety.md";
    }
}

// Writes both types: as annotations, or in full if those would look the same.
static void write_types(Text *out, Pool *pool, const Type *old, const Type *new) {
    bool whole = same_text(quote_type(pool, old, false), quote_type(pool, new, false));
    text_format(out, ": expected %s, found %s", quote_type(pool, old, whole),
                quote_type(pool, new, whole));
}

Reason word_refusal(Explainer *explainer, const Obstacles *obstacles) {
    const Verdict *verdict = &obstacles->verdict;
    const Plan *plan = explainer->plan;
    Reason reason = {.kind = refusal_names[verdict->refusal],
                     .hint = obstacles->needs_precise ? "it fires in the mutation mode `precise`"
                                                      : refusal_hint(explainer, verdict),
                     .syntax = plan->rule->syntax->last,
                     .node = locate(explainer, plan->search->anchor),
                     .blame = locate(explainer, verdict->blame)};
    const Matched *inner =
        verdict->refusal == REFUSAL_USERS ? overused(plan, verdict->blame) : NULL;
    if (inner) {
        // A node of a form that the engine ships has no place in the rule.
        bool is_in_form = syntax_describes_torch(inner->pattern->syntax);
        const Pattern *root = plan->rule->roots[plan->rule->anchor].pattern;
        reason.syntax = is_in_form ? root->syntax : inner->pattern->syntax;
        reason.blame = locate(explainer, real_user(explainer, verdict->blame));
        reason.node = locate(explainer, inner->node);
    } else if (verdict->expr) {
        reason.syntax = verdict->expr->syntax;
    } else if (verdict->refusal == REFUSAL_MUTATION || verdict->refusal == REFUSAL_EFFECT) {
        reason.syntax = plan->rule->roots[plan->rule->anchor].pattern->syntax;
    }
    Text text = {.pool = explainer->explanation->pool};
    if (verdict->expr)
        text_format(&text, "`%s` has no value: ",
                    quote_syntax(scratch_of(explainer), verdict->expr->syntax));
    text_put(&text, verdict->why ? verdict->why : "the replacement is not known");
    if (verdict->blame)
        text_format(&text, " `%s`", reason.blame.text);
    if (verdict->blame && verdict->blame >= plan->analysis->planned_from)
        reason.blame = (Location){0};
    if (reason.blame.line)
        text_format(&text, " on line %u", reason.blame.line);
    if (verdict->old_type && verdict->new_type)
        write_types(&text, scratch_of(explainer), verdict->old_type, verdict->new_type);
    reason.message = text_string(&text);
    return reason;
}
