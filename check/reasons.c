// Putting a miss into words: what differs, and what would let the rule fire.
#include "check/guard_values.h"
#include "check/quote.h"
#include "check/survey.h"

#define SAY(survey, ...) pool_format((survey)->explanation->pool, __VA_ARGS__)

static Pool *scratch_of(const Survey *survey) {
    return survey->plan->subject->scratch;
}

static const char *text_of(const Survey *survey, const Syntax *syntax) {
    return quote_syntax(scratch_of(survey), syntax);
}

static const char *shown(const Survey *survey, Value value) {
    return quote_value(scratch_of(survey), survey->plan->subject, value);
}

// "aten.relu", or for a node that is no op, what it is.
static const char *op_found(const Survey *survey, Value value) {
    Pool *pool = scratch_of(survey);
    Subject *subject = survey->plan->subject;
    if (value.kind != VALUE_NODE)
        return shown(survey, value);
    const Meaning *meaning = subject_meaning(subject, value.node);
    const char *target = graph_call(subject->graph, value.node)->target;
    if (meaning->kind == MEANING_RESULT)
        return pool_format(
            pool, "result %lld of %s", (long long)subject_result_index(subject, value.node),
            op_found(survey, value_node(graph_input(subject->graph, value.node, 0))));
    if (meaning->kind == MEANING_OP && meaning->reading_count && !wrapper_hides_call(meaning)) {
        const Op *op = meaning->readings[0].op;
        return op_dotted(pool,
                         same_text(op->overload, "default") ? op->ref.family->name : op->name);
    }
    if (meaning->kind == MEANING_INPUT || meaning->kind == MEANING_ATTRIBUTE)
        return pool_format(pool, "the %s %s",
                           meaning->kind == MEANING_INPUT ? "input" : "attribute",
                           shown(survey, value));
    return pool_format(pool, "%s%s", meaning->kind == MEANING_ARITHMETIC ? "" : "the unknown call ",
                       op_dotted(pool, target));
}

// "alpha=", or "" for a tensor, an item of a list, or a place with no name.
static const char *keyword_of(const Survey *survey, const Difference *difference) {
    const Parameter *parameter = difference->site.parameter;
    if (!parameter || parameter->kind == PARAMETER_TENSOR ||
        (parameter->is_list && !value_is_sequence(difference->found)))
        return "";
    return pool_format(scratch_of(survey), "%s=", parameter->name);
}

static void word_value(Survey *survey, const Difference *difference, Reason *reason) {
    const Pattern *pattern = difference->pattern;
    const char *keyword = keyword_of(survey, difference);
    const char *found =
        quote_typed_value(scratch_of(survey), survey->plan->subject, difference->found);
    const char *written = text_of(survey, pattern->syntax);
    if (pattern->kind == PATTERN_KINDED) {
        reason->message = SAY(survey, "expected `%s`, found %s", written, found);
        reason->hint = "ask for another kind there, or for none";
    } else if (pattern->kind != PATTERN_CONSTANT) {
        reason->message = SAY(survey, "expected `%s` to be %s, as it is elsewhere, found %s",
                              written, shown(survey, difference->wanted), found);
        reason->hint = "if the two may differ, give them different names";
    } else {
        const Parameter *parameter = difference->site.parameter;
        SyntaxKind kind = pattern->syntax->kind;
        bool is_default = parameter && value_identical(parameter->fallback, pattern->constant) &&
                          (kind == SYNTAX_CALL || kind == SYNTAX_BINARY);
        const char *fit = difference->found.kind == VALUE_NODE ? "_" : found;
        reason->message = SAY(survey, "expected %s%s, found %s",
                              is_default ? SAY(survey, "%s=", parameter->name) : keyword,
                              shown(survey, difference->wanted), found);
        reason->hint =
            is_default
                ? SAY(survey,
                      "an argument that is left out must be its default: write %s(..., %s=%s)",
                      op_dotted(scratch_of(survey), difference->site.reading->op->ref.family->name),
                      parameter->name, fit)
                : SAY(survey, "write `%s` there, or a variable", fit);
    }
}

static void word_part(Survey *survey, const Difference *difference, Reason *reason) {
    const Pattern *pattern = difference->pattern;
    const char *found = op_found(survey, difference->found);
    const char *wanted = pattern->kind == PATTERN_CALL
                             ? quote_ops(scratch_of(survey), pattern)
                             : SAY(survey, "`%s`", text_of(survey, pattern->syntax));
    if (difference->kind == DIFFERENCE_EXTRA) {
        reason->message = SAY(survey, "expected %s, found %s in between", wanted, found);
        reason->hint =
            SAY(survey, "put %s around it in the pattern; `op(p, ...) | p` allows both", found);
    } else if (difference->kind == DIFFERENCE_MISSING) {
        reason->message =
            SAY(survey, "expected %s, but the graph goes straight to %s", wanted, found);
        reason->hint = "take that op out of the pattern; `op(p, ...) | p` allows both";
    } else {
        reason->message =
            SAY(survey, "expected %s%s, found %s", keyword_of(survey, difference), wanted, found);
        bool is_unknown = starts_with(found, "the unknown call");
        reason->hint = is_unknown ? "declare it with `op`, or give it a `spell`ing"
                       : difference->kind == DIFFERENCE_OP
                           ? SAY(survey, "match %s there, or add it with `|`", found)
                           : "change that part of the pattern, or add an alternative with `|`";
    }
}

static Reason word_guard(Survey *survey, Evaluator *evaluator, const Expr *guard, Value *frame) {
    Culprit culprit = find_culprit(evaluator, guard, frame);
    Text text = {.pool = survey->explanation->pool};
    text_format(&text, "the guard `%s`", text_of(survey, culprit.expr->syntax));
    if (culprit.through)
        text_format(&text, ", within `%s`,", text_of(survey, culprit.through->syntax));
    text_put(&text, culprit.truth == TRUTH_NO ? " is false" : " cannot be proved");
    if (culprit.doubt)
        text_format(&text, " (%s)", culprit.doubt);
    if (culprit.values.size)
        text_format(&text, ": %s", text_string(&culprit.values));
    return (Reason){refusal_names[REFUSAL_GUARD],
                    text_string(&text),
                    culprit.truth == TRUTH_NO
                        ? "loosen the guard, if the rewrite is right for these values too"
                        : "a guard must be provable: give the graph types, or ask for less",
                    culprit.expr->syntax,
                    spot_of(survey, survey->plan->search->anchor),
                    {0}};
}

static Reason word_difference(Survey *survey, const Difference *difference, Evaluator *evaluator) {
    if (difference->kind == DIFFERENCE_GUARD)
        return word_guard(survey, evaluator, difference->guard, difference->frame);
    Reason reason = {.kind = "pattern", .syntax = difference->pattern->syntax};
    NodeId node = difference_node(difference);
    reason.node = spot_of(survey, node ? node : survey->plan->search->anchor);
    if (difference->kind == DIFFERENCE_VALUE) {
        word_value(survey, difference, &reason);
    } else if (difference->kind == DIFFERENCE_ROOT) {
        reason.message =
            SAY(survey, "nothing matches the root `%s`", text_of(survey, reason.syntax));
        reason.hint = "write `optional(...)` around it, if the rule can do without it";
    } else {
        word_part(survey, difference, &reason);
    }
    return reason;
}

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

static const char *type_hint(const Verdict *verdict) {
    const Type *old = verdict->old_type;
    const Type *new = verdict->new_type;
    if (verdict->expr)
        return "add a guard under which this has a value";
    if (old && new && (old->kind == TYPE_UNKNOWN || new->kind == TYPE_UNKNOWN))
        return "give the graph types and new ops `returns` clauses, or write `allow unchecked`";
    if (strstr(verdict->why, "strides"))
        return "give the replacement the same strides, or write `allow strides`";
    if (strstr(verdict->why, "another dtype"))
        return "cast the replacement, or write `allow dtype` if the change is meant";
    if (strstr(verdict->why, "another shape"))
        return "reshape the replacement, or write `allow shape` if the change is meant";
    return "make the replacement of the same type as the value that it replaces";
}

static const char *refusal_hint(const Verdict *verdict) {
    switch (verdict->refusal) {
    case REFUSAL_USERS:
        return "write `shared(...)` around it to keep it, or make it another root of the rule";
    case REFUSAL_TYPE:
        return type_hint(verdict);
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

static Reason word_refusal(Survey *survey, const Verdict *verdict, bool needs_precise) {
    const Plan *plan = survey->plan;
    Reason reason = {.kind = refusal_names[verdict->refusal],
                     .hint = needs_precise ? "it fires in the mutation mode `precise`"
                                           : refusal_hint(verdict),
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
        text_format(&text, "`%s` has no value: ", text_of(survey, verdict->expr->syntax));
    text_put(&text, verdict->why ? verdict->why : "the replacement is not known");
    if (verdict->blame)
        text_format(&text, " `%s`", reason.blame.text);
    if (verdict->blame && verdict->blame >= plan->subject->planned_from)
        reason.blame = (Spot){0};
    if (reason.blame.line)
        text_format(&text, " on line %u", reason.blame.line);
    if (verdict->old_type && verdict->new_type)
        text_format(&text, ": expected %s, found %s",
                    quote_type(scratch_of(survey), verdict->old_type, true),
                    quote_type(scratch_of(survey), verdict->new_type, true));
    reason.message = text_string(&text);
    return reason;
}

// A match that passes every check, and was not rewritten.
static Reason word_idleness(Survey *survey, bool changes) {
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

static void add_differences(Survey *survey, Finding *finding, const Difference *difference,
                            Evaluator *evaluator) {
    if (!difference)
        return;
    add_differences(survey, finding, difference->earlier, evaluator);
    VEC_PUSH(survey->explanation->pool, finding->reasons,
             word_difference(survey, difference, evaluator));
}

void add_reasons(Survey *survey, Finding *finding, const Obstacles *obstacles) {
    Pool *pool = survey->explanation->pool;
    const Verdict *verdict = &obstacles->verdict;
    Evaluator evaluator = obstacles->evaluator;
    add_differences(survey, finding, obstacles->differences, &evaluator);
    if (verdict->refusal == REFUSAL_GUARD)
        VEC_PUSH(pool, finding->reasons,
                 word_guard(survey, &evaluator, verdict->expr, obstacles->frame));
    else if (verdict->refusal)
        VEC_PUSH(pool, finding->reasons, word_refusal(survey, verdict, obstacles->needs_precise));
    else if (!obstacles->differences)
        VEC_PUSH(pool, finding->reasons, word_idleness(survey, obstacles->changes));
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
    reason.message = SAY(survey, "it matched, but the rule %s rewrote %s first", taker->name,
                         shown(survey, value_node(taken)));
    reason.hint =
        survey_history(survey, taken)->taken_at == anchor
            ? SAY(survey, "give %s a higher `priority` than %s", rule->name, taker->name)
            : SAY(survey, "%s starts at another node, so priorities do not decide: give it a guard",
                  taker->name);
    return reason;
}
