// Putting into words why a match of the whole pattern, whose guards hold, was not rewritten.
#include "check/common/quote.h"
#include "check/explain/survey.h"

enum { LONGEST_OPERANDS = 200 };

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

static bool is_untyped(Analysis *analysis, NodeId node) {
    return analysis_type(analysis, node)->kind == TYPE_UNKNOWN;
}

static bool has_returns(const Op *op) {
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if (op->clauses.items[i].kind == CLAUSE_RETURNS)
            return true;
    return false;
}

#define TYPE_THE_GRAPH "give the graph types, or write `allow unchecked`"

// Why a new node has no type, though none of the new nodes before it lacks one.
static const char *untyped_node_hint(Survey *survey, NodeId node) {
    Analysis *analysis = survey->plan->analysis;
    Pool *pool = scratch_of(survey);
    const Op *op = op_at(analysis, value_node(node));
    Text operands = {.pool = pool};
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++) {
        NodeId input = graph_input(analysis->graph, node, i);
        if (is_untyped(analysis, input))
            return SAY(survey, "%s has no type: " TYPE_THE_GRAPH,
                       quote_value(pool, analysis, value_node(input)));
        text_format(&operands, "%s%s", i ? ", " : "",
                    quote_type(pool, analysis_type(analysis, input), false));
    }
    if (!op)
        return TYPE_THE_GRAPH;
    const char *name = op_dotted(pool, op->ref.family->name);
    if (!has_returns(op))
        return SAY(survey, "give %s a `returns` clause, or write `allow unchecked`", name);
    return SAY(survey,
               "%s has no known result for (%s): mend the call, or guard against these types", name,
               quote_short(pool, text_string(&operands), LONGEST_OPERANDS));
}

static const char *untyped_hint(Survey *survey) {
    const Plan *plan = survey->plan;
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (is_untyped(plan->analysis, plan->made.items[i]))
            return untyped_node_hint(survey, plan->made.items[i]);
    return TYPE_THE_GRAPH;
}

static const char *type_hint(Survey *survey, const Verdict *verdict) {
    const Type *old = verdict->old_type;
    const Type *new = verdict->new_type;
    if (verdict->expr)
        return "add a guard under which this has a value";
    if (old && new && (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN))
        return old->kind == TYPE_UNKNOWN ? TYPE_THE_GRAPH : untyped_hint(survey);
    if (strstr(verdict->why, "strides"))
        return "give the replacement the same strides, or write `allow strides`";
    if (strstr(verdict->why, "another dtype"))
        return "cast the replacement, or write `allow dtype` if the change is meant";
    if (strstr(verdict->why, "another shape"))
        return "reshape the replacement, or write `allow shape` if the change is meant";
    return "make the replacement of the same type as the value that it replaces";
}

static const char *refusal_hint(Survey *survey, const Verdict *verdict) {
    switch (verdict->refusal) {
    case REFUSAL_USERS:
        return "write `shared(...)` around it to keep it, or make it another root of the rule";
    case REFUSAL_TYPE:
        return type_hint(survey, verdict);
    case REFUSAL_CYCLE:
        return "no order of the nodes would do: match the roots in separate rules";
    case REFUSAL_MUTATION:
        if (strstr(verdict->why, "unknown call"))
            return "declare the call with `op`, so that its writes are known";
        return "move the write out of the match, or run the rule in a later stage";
    case REFUSAL_ALIAS:
        return "replace a view by a view, and a new tensor by a new one (aten.clone makes one)";
    case REFUSAL_EFFECT:
        return "write `allow effect` if the change is meant";
    case REFUSAL_AUTOGRAD:
        return "run the rule in post_grad, where the backward pass is already made";
    default:
        return "see docs/safety.md";
    }
}

// In full only where the annotations do not show the difference.
static void write_types(Text *out, Pool *pool, const Type *old, const Type *new) {
    bool whole = same_text(quote_type(pool, old, false), quote_type(pool, new, false));
    text_format(out, ": expected %s, found %s", quote_type(pool, old, whole),
                quote_type(pool, new, whole));
}

Reason reason_of_refusal(Survey *survey, const Verdict *verdict, bool needs_precise) {
    const Plan *plan = survey->plan;
    Reason reason = {.kind = refusal_names[verdict->refusal],
                     .hint = needs_precise ? "it fires in the mutation mode `precise`"
                                           : refusal_hint(survey, verdict),
                     .syntax = plan->rule->syntax->last,
                     .node = spot_of(survey, plan->search->anchor),
                     .blame = spot_of(survey, verdict->blame)};
    const Matched *inner =
        verdict->refusal == REFUSAL_USERS ? overused(plan, verdict->blame) : NULL;
    if (inner) {
        reason.syntax = inner->pattern->syntax;
        reason.node = spot_of(survey, inner->node);
    } else if (verdict->expr) {
        reason.syntax = verdict->expr->syntax;
    } else if (verdict->refusal == REFUSAL_MUTATION || verdict->refusal == REFUSAL_EFFECT) {
        reason.syntax = plan->rule->roots[plan->rule->anchor].pattern->syntax;
    }
    Text text = {.pool = survey->explanation->pool};
    if (verdict->expr)
        text_format(&text,
                    "`%s` has no value: ", quote_syntax(scratch_of(survey), verdict->expr->syntax));
    text_put(&text, verdict->why ? verdict->why : "the replacement is not known");
    if (verdict->blame)
        text_format(&text, " `%s`", reason.blame.text);
    if (verdict->blame && verdict->blame >= plan->analysis->planned_from)
        reason.blame = (Spot){0};
    if (reason.blame.line)
        text_format(&text, " on line %u", reason.blame.line);
    if (verdict->old_type && verdict->new_type)
        write_types(&text, scratch_of(survey), verdict->old_type, verdict->new_type);
    reason.message = text_string(&text);
    return reason;
}

// A match that passes every check, and was not rewritten.
Reason reason_of_idleness(Survey *survey, bool changes) {
    const Rule *rule = survey->plan->rule;
    const char *stage = stage_names[survey->explanation->stage];
    Reason reason = {.syntax = rule->syntax, .node = spot_of(survey, survey->plan->search->anchor)};
    if (!runs_in(rule, survey->explanation->stage)) {
        reason.kind = "stage";
        reason.message = SAY(survey, "it matches, but does not run in %s", stage);
        reason.hint = SAY(survey, "add %s to the rule's `in`", stage);
    } else if (!changes) {
        reason.kind = "unchanged";
        reason.message = "the replacement is the value that it would replace";
        reason.hint = "there is nothing to rewrite here";
    } else {
        reason.kind = "once";
        reason.message = "the rule is `once`, and this match comes of its own rewrite";
        reason.hint = "take `once` away, if the rule would still settle";
    }
    return reason;
}

Reason reason_of_budget(Survey *survey, const Rule *rule, NodeId anchor) {
    return (Reason){.kind = refusal_names[REFUSAL_BUDGET],
                    .message = "matching here takes more steps than the limit",
                    .hint = "give the pattern fewer ways to match, or split the rule",
                    .syntax = rule->syntax,
                    .node = spot_of(survey, anchor)};
}

Reason reason_of_taking(Survey *survey, const Rule *rule, NodeId anchor, NodeId taken) {
    const Rule *taker = survey_history(survey, taken)->taker;
    Reason reason = {.kind = "taken", .syntax = rule->syntax, .node = spot_of(survey, anchor)};
    if (taken != anchor)
        reason.blame = spot_of(survey, taken);
    reason.message =
        SAY(survey, "it matched, but the rule %s rewrote %s first", taker->name,
            quote_value(scratch_of(survey), survey->plan->analysis, value_node(taken)));
    reason.hint =
        survey_history(survey, taken)->taken_at == anchor
            ? SAY(survey, "give %s a higher `priority` than %s", rule->name, taker->name)
            : SAY(survey, "%s starts at another node, so priorities do not decide: give it a guard",
                  taker->name);
    return reason;
}
