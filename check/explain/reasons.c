// Putting a miss into words: what kept the rule from firing, and a hint at what would let it.
#include "check/common/quote.h"
#include "check/explain/dynamic_floats.h"
#include "check/explain/explainer.h"
#include "check/explain/guard_values.h"

// ---- Matches of the whole pattern that were not rewritten ----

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
                       quote_value(pool, analysis, value_node(input)));
        text_format(&operands, "%s%s", i ? ", " : "",
                    quote_type(pool, analysis_type(analysis, input), false));
    }
    if (!op)
        return TYPE_THE_GRAPH;
    const char *name = op_dotted(pool, op->ref.family->name);
    if (!has_returns(op))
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
    if (strstr(verdict->why, "strides"))
        return "give the replacement the same strides, or write `allow strides`";
    if (strstr(verdict->why, "another dtype"))
        return "cast the replacement, or write `allow dtype` if the change is meant";
    if (strstr(verdict->why, "another shape"))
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
        return "write `shared(...)` around it to keep it, or make it another root of the rule";
    case REFUSAL_TYPE:
        if (replacement_names_dynamic_float(explainer->plan, verdict))
            return DYNAMIC_FLOAT_HINT;
        return type_hint(explainer, verdict);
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

// Writes both types: as annotations, or in full if those would look the same.
static void write_types(Text *out, Pool *pool, const Type *old, const Type *new) {
    bool whole = same_text(quote_type(pool, old, false), quote_type(pool, new, false));
    text_format(out, ": expected %s, found %s", quote_type(pool, old, whole),
                quote_type(pool, new, whole));
}

static Reason reason_of_refusal(Explainer *explainer, const Verdict *verdict, bool needs_precise) {
    const Plan *plan = explainer->plan;
    Reason reason = {.kind = refusal_names[verdict->refusal],
                     .hint = needs_precise ? "it fires in the mutation mode `precise`"
                                           : refusal_hint(explainer, verdict),
                     .syntax = plan->rule->syntax->last,
                     .node = locate(explainer, plan->search->anchor),
                     .blame = locate(explainer, verdict->blame)};
    const Matched *inner =
        verdict->refusal == REFUSAL_USERS ? overused(plan, verdict->blame) : NULL;
    if (inner) {
        reason.syntax = inner->pattern->syntax;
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

// Whether the match can have come about only after its rule's phase had ended.
static bool comes_too_late(Explainer *explainer) {
    const Search *search = explainer->plan->search;
    if (search->rule->phase >= VEC_LAST(search->labels->automaton->phases))
        return false;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        const Rule *maker = node_history(explainer, search->matched.items[i].node)->maker;
        if (maker && maker->phase > search->rule->phase)
            return true;
    }
    return !search->rule->once;
}

// A match that passes every check, and was not rewritten.
static Reason reason_of_no_rewrite(Explainer *explainer, bool changes) {
    const Rule *rule = explainer->plan->rule;
    const char *stage = stage_names[explainer->explanation->stage];
    Reason reason = {.syntax = rule->syntax,
                     .node = locate(explainer, explainer->plan->search->anchor)};
    if (!rule->stages) {
        reason.kind = "disabled";
        reason.message = "it matches, but is disabled";
        reason.hint = "take its name out of `disable`";
    } else if (!runs_in(rule, explainer->explanation->stage)) {
        reason.kind = "stage";
        reason.message = SAY(explainer, "it matches, but does not run in %s", stage);
        reason.hint = SAY(explainer, "add %s to the rule's `in`", stage);
    } else if (rule->for_inference && !explainer->plan->options->for_inference) {
        reason.kind = "inference";
        reason.message = "it matches, but the graph is not known to be for inference";
        reason.hint = "run the model under no_grad, or say --inference or inference=True";
    } else if (!changes) {
        reason.kind = "unchanged";
        reason.message = "the replacement is the value that it would replace";
        reason.hint = "there is nothing to rewrite here";
    } else if (comes_too_late(explainer)) {
        reason.kind = "phase";
        reason.message = SAY(explainer, "it matches only after its phase, %lld, has ended",
                             (long long)rule->phase);
        reason.hint = "give it the phase of the rule that makes the match";
    } else {
        reason.kind = "once";
        reason.message = "the rule is `once`, and this match comes of its own rewrite";
        reason.hint = "take `once` away, if the rule would still settle";
    }
    return reason;
}

Reason reason_of_budget(Explainer *explainer, const Rule *rule, NodeId anchor) {
    return (Reason){.kind = refusal_names[REFUSAL_BUDGET],
                    .message = "matching here takes more steps than the limit",
                    .hint = "give the pattern fewer ways to match, or split the rule",
                    .syntax = rule->syntax,
                    .node = locate(explainer, anchor)};
}

Reason reason_of_preemption(Explainer *explainer, const Rule *rule, NodeId anchor, NodeId taken) {
    const Rule *rewriter = node_history(explainer, taken)->rewriter;
    Reason reason = {.kind = "taken", .syntax = rule->syntax, .node = locate(explainer, anchor)};
    if (taken != anchor)
        reason.blame = locate(explainer, taken);
    reason.message =
        SAY(explainer, "it matched, but the rule %s rewrote %s first", rewriter->name,
            quote_value(scratch_of(explainer), explainer->plan->analysis, value_node(taken)));
    if (rewriter->phase < rule->phase)
        reason.hint = SAY(explainer, "%s runs in an earlier `phase`", rewriter->name);
    else if (node_history(explainer, taken)->rewritten_at == anchor)
        reason.hint =
            SAY(explainer, "give %s a higher `priority` than %s", rule->name, rewriter->name);
    else
        reason.hint = SAY(explainer,
                          "%s starts at another node, so priorities do not decide: give it a "
                          "guard, or a later `phase`",
                          rewriter->name);
    return reason;
}

// ---- Differences from the pattern, and guards that do not hold ----

static const char *text_of(const Explainer *explainer, const Syntax *syntax) {
    return quote_syntax(scratch_of(explainer), syntax);
}

static const char *shown(const Explainer *explainer, Value value) {
    return quote_value(scratch_of(explainer), explainer->plan->analysis, value);
}

// "aten.relu", or for a node that is no op, what it is.
static const char *op_found(const Explainer *explainer, Value value) {
    Pool *pool = scratch_of(explainer);
    Analysis *analysis = explainer->plan->analysis;
    if (value.kind != VALUE_NODE)
        return shown(explainer, value);
    const CallInfo *info = analysis_call_info(analysis, value.node);
    const char *target = graph_call(analysis->graph, value.node)->target;
    if (info->kind == CALL_RESULT)
        return pool_format(
            pool, "result %lld of %s", (long long)analysis_result_index(analysis, value.node),
            op_found(explainer, value_node(graph_input(analysis->graph, value.node, 0))));
    if (info->kind == CALL_OP && info->bound_call_count && !wrapper_hides_call(info)) {
        const Op *op = info->bound_calls[0].op;
        return op_dotted(pool,
                         same_text(op->overload, "default") ? op->ref.family->name : op->name);
    }
    if (info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE)
        return pool_format(pool, "the %s %s", info->kind == CALL_INPUT ? "input" : "attribute",
                           shown(explainer, value));
    return pool_format(pool, "%s%s", info->kind == CALL_ARITHMETIC ? "" : "the unknown call ",
                       op_dotted(pool, target));
}

// "alpha=", or "" for a tensor, an item of a list, or a place with no name.
static const char *keyword_of(const Explainer *explainer, const Difference *difference) {
    const Parameter *parameter = difference->site.parameter;
    if (!parameter || parameter->kind == PARAMETER_TENSOR ||
        (parameter->is_list && !value_is_sequence(difference->found)))
        return "";
    return pool_format(scratch_of(explainer), "%s=", parameter->name);
}

static void word_value(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Pattern *pattern = difference->pattern;
    const char *keyword = keyword_of(explainer, difference);
    const char *found =
        quote_typed_value(scratch_of(explainer), explainer->plan->analysis, difference->found);
    const char *written = text_of(explainer, pattern->syntax);
    if (pattern->kind == PATTERN_RESULT) {
        bool is_hidden = pattern->written &&
                         !analysis_is_result(explainer->plan->analysis, difference->found.node);
        reason->message =
            is_hidden
                ? SAY(explainer,
                      "the call writes `%s` in place, where other nodes or the caller may see it",
                      pattern->written)
                : SAY(explainer, "expected `%s`, found %s", written,
                      op_found(explainer, difference->found));
        reason->hint = is_hidden
                           ? "run the rule in joint or post_grad, where the call is functional"
                           : "pick the result that the graph reads";
    } else if (pattern->kind == PATTERN_KINDED) {
        reason->message = SAY(explainer, "expected `%s`, found %s", written, found);
        reason->hint = "ask for another kind there, or for none";
    } else if (pattern->kind != PATTERN_CONSTANT) {
        reason->message = SAY(explainer, "expected `%s` to be %s, as it is elsewhere, found %s",
                              written, shown(explainer, difference->wanted), found);
        reason->hint = "if the two may differ, give them different names";
    } else {
        const Parameter *parameter = difference->site.parameter;
        SyntaxKind kind = pattern->syntax->kind;
        bool is_default = parameter && value_identical(parameter->fallback, pattern->constant) &&
                          (kind == SYNTAX_CALL || kind == SYNTAX_BINARY);
        const char *fit = difference->found.kind == VALUE_NODE ? "_" : found;
        reason->message = SAY(explainer, "expected %s%s, found %s",
                              is_default ? SAY(explainer, "%s=", parameter->name) : keyword,
                              shown(explainer, difference->wanted), found);
        reason->hint =
            is_default
                ? SAY(explainer,
                      "an argument that is left out must be its default: write %s(..., %s=%s)",
                      op_dotted(scratch_of(explainer),
                                difference->site.bound->op->ref.family->name),
                      parameter->name, fit)
                : SAY(explainer, "write `%s` there, or a variable", fit);
    }
}

static void word_part(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Pattern *pattern = difference->pattern;
    const char *found = op_found(explainer, difference->found);
    const char *wanted = pattern->kind == PATTERN_CALL
                             ? quote_ops(scratch_of(explainer), pattern)
                             : SAY(explainer, "`%s`", text_of(explainer, pattern->syntax));
    OpRelation relation = difference_relation(explainer->plan->analysis, difference);
    if (relation == RELATION_OVERLOAD) {
        Text schema = {.pool = scratch_of(explainer)};
        op_write(&schema, op_at(explainer->plan->analysis, difference->found));
        reason->message = SAY(explainer, "expected `%s`, found another overload, %s",
                              text_of(explainer, pattern->syntax), found);
        reason->hint = SAY(explainer, "write the call so that it fits %s", text_string(&schema));
    } else if (relation == RELATION_IN_PLACE) {
        reason->message = SAY(explainer, "expected %s, found its in-place form, %s", wanted, found);
        reason->hint = "run the rule in joint or post_grad, where the op is functional";
    } else if (difference->kind == DIFFERENCE_EXTRA) {
        reason->message = SAY(explainer, "expected %s, found %s in between", wanted, found);
        reason->hint =
            SAY(explainer, "put %s around it in the pattern; `op(p, ...) | p` allows both", found);
    } else if (difference->kind == DIFFERENCE_MISSING) {
        reason->message =
            SAY(explainer, "expected %s, but the graph goes straight to %s", wanted, found);
        reason->hint = "take that op out of the pattern; `op(p, ...) | p` allows both";
    } else {
        reason->message = SAY(explainer, "expected %s%s, found %s",
                              keyword_of(explainer, difference), wanted, found);
        bool is_unknown = starts_with(found, "the unknown call");
        reason->hint = is_unknown ? "declare it with `op`, or give it a `spell`ing"
                       : difference->kind == DIFFERENCE_OP
                           ? SAY(explainer, "match %s there, or add it with `|`", found)
                           : "change that part of the pattern, or add an alternative with `|`";
    }
}

static Reason word_guard(Explainer *explainer, Evaluator *evaluator, const Expr *guard,
                         Value *frame) {
    GuardFault fault = find_guard_fault(evaluator, guard, frame);
    Text text = {.pool = explainer->explanation->pool};
    text_format(&text, "the guard `%s`", text_of(explainer, fault.expr->syntax));
    if (fault.through)
        text_format(&text, ", within `%s`,", text_of(explainer, fault.through->syntax));
    text_put(&text, fault.truth == TRUTH_NO ? " is false" : " cannot be proved");
    if (fault.unknown)
        text_format(&text, " (%s)", fault.unknown);
    if (fault.values.size)
        text_format(&text, ": %s", text_string(&fault.values));
    const char *hint = "loosen the guard, if the rewrite is right for these values too";
    if (fault.truth != TRUTH_NO)
        hint = "a guard must be provable: give the graph types, or ask for less";
    if (fault.truth != TRUTH_NO && names_dynamic_float(explainer->plan->analysis, guard, frame))
        hint = DYNAMIC_FLOAT_HINT;
    return (Reason){refusal_names[REFUSAL_GUARD],
                    text_string(&text),
                    hint,
                    fault.expr->syntax,
                    locate(explainer, explainer->plan->search->anchor),
                    {0}};
}

static Reason word_difference(Explainer *explainer, const Difference *difference,
                              Evaluator *evaluator) {
    if (difference->kind == DIFFERENCE_GUARD)
        return word_guard(explainer, evaluator, difference->guard, difference->frame);
    Reason reason = {.kind = "pattern", .syntax = difference->pattern->syntax};
    NodeId node = difference_node(difference);
    reason.node = locate(explainer, node ? node : explainer->plan->search->anchor);
    if (difference->kind == DIFFERENCE_VALUE) {
        word_value(explainer, difference, &reason);
        if (is_dynamic_float(explainer->plan->analysis, difference->found))
            reason.hint = DYNAMIC_FLOAT_HINT;
    } else if (difference->kind == DIFFERENCE_ROOT) {
        reason.message =
            SAY(explainer, "nothing matches the root `%s`", text_of(explainer, reason.syntax));
        reason.hint = "write `optional(...)` around it, if the rule can do without it";
    } else {
        word_part(explainer, difference, &reason);
    }
    return reason;
}

static void add_differences(Explainer *explainer, Finding *finding, const Difference *difference,
                            Evaluator *evaluator) {
    if (!difference)
        return;
    add_differences(explainer, finding, difference->earlier, evaluator);
    VEC_PUSH(explainer->explanation->pool, finding->reasons,
             word_difference(explainer, difference, evaluator));
}

void add_reasons(Explainer *explainer, Finding *finding, const Obstacles *obstacles) {
    Pool *pool = explainer->explanation->pool;
    const Verdict *verdict = &obstacles->verdict;
    Evaluator evaluator = obstacles->evaluator;
    add_differences(explainer, finding, obstacles->differences, &evaluator);
    if (verdict->refusal == REFUSAL_GUARD)
        VEC_PUSH(pool, finding->reasons,
                 word_guard(explainer, &evaluator, verdict->expr, obstacles->frame));
    else if (verdict->refusal)
        VEC_PUSH(pool, finding->reasons,
                 reason_of_refusal(explainer, verdict, obstacles->needs_precise));
    else if (!obstacles->differences)
        VEC_PUSH(pool, finding->reasons, reason_of_no_rewrite(explainer, obstacles->changes));
}
