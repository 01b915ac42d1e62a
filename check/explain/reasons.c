// Putting a miss into words: what differs, and what would let the rule fire.
#include "check/common/quote.h"
#include "check/explain/guard_values.h"
#include "check/explain/survey.h"

static const char *text_of(const Survey *survey, const Syntax *syntax) {
    return quote_syntax(scratch_of(survey), syntax);
}

static const char *shown(const Survey *survey, Value value) {
    return quote_value(scratch_of(survey), survey->plan->analysis, value);
}

// "aten.relu", or for a node that is no op, what it is.
static const char *op_found(const Survey *survey, Value value) {
    Pool *pool = scratch_of(survey);
    Analysis *analysis = survey->plan->analysis;
    if (value.kind != VALUE_NODE)
        return shown(survey, value);
    const CallInfo *info = analysis_call_info(analysis, value.node);
    const char *target = graph_call(analysis->graph, value.node)->target;
    if (info->kind == CALL_RESULT)
        return pool_format(
            pool, "result %lld of %s", (long long)analysis_result_index(analysis, value.node),
            op_found(survey, value_node(graph_input(analysis->graph, value.node, 0))));
    if (info->kind == CALL_OP && info->bound_call_count && !wrapper_hides_call(info)) {
        const Op *op = info->bound_calls[0].op;
        return op_dotted(pool,
                         same_text(op->overload, "default") ? op->ref.family->name : op->name);
    }
    if (info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE)
        return pool_format(pool, "the %s %s", info->kind == CALL_INPUT ? "input" : "attribute",
                           shown(survey, value));
    return pool_format(pool, "%s%s", info->kind == CALL_ARITHMETIC ? "" : "the unknown call ",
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
        quote_typed_value(scratch_of(survey), survey->plan->analysis, difference->found);
    const char *written = text_of(survey, pattern->syntax);
    if (pattern->kind == PATTERN_RESULT) {
        bool is_hidden =
            pattern->written && !analysis_is_result(survey->plan->analysis, difference->found.node);
        reason->message =
            is_hidden
                ? SAY(survey,
                      "the call writes `%s` in place, where other nodes or the caller may see it",
                      pattern->written)
                : SAY(survey, "expected `%s`, found %s", written,
                      op_found(survey, difference->found));
        reason->hint = is_hidden
                           ? "run the rule in joint or post_grad, where the call is functional"
                           : "pick the result that the graph reads";
    } else if (pattern->kind == PATTERN_KINDED) {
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
                      op_dotted(scratch_of(survey), difference->site.bound->op->ref.family->name),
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
    Kinship kinship = difference_kinship(survey->plan->analysis, difference);
    if (kinship == KINSHIP_OVERLOAD) {
        Text schema = {.pool = scratch_of(survey)};
        op_write(&schema, op_at(survey->plan->analysis, difference->found));
        reason->message = SAY(survey, "expected `%s`, found another overload, %s",
                              text_of(survey, pattern->syntax), found);
        reason->hint = SAY(survey, "write the call so that it fits %s", text_string(&schema));
    } else if (kinship == KINSHIP_IN_PLACE) {
        reason->message = SAY(survey, "expected %s, found its in-place form, %s", wanted, found);
        reason->hint = "run the rule in joint or post_grad, where the op is functional";
    } else if (difference->kind == DIFFERENCE_EXTRA) {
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
    if (culprit.unknown)
        text_format(&text, " (%s)", culprit.unknown);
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
        VEC_PUSH(pool, finding->reasons,
                 reason_of_refusal(survey, verdict, obstacles->needs_precise));
    else if (!obstacles->differences)
        VEC_PUSH(pool, finding->reasons, reason_of_idleness(survey, obstacles->changes));
}
