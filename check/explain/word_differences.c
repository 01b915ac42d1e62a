// The words for one difference between the graph and a pattern.
#include <math.h>

#include "check/explain/dynamic_floats.h"
#include "check/explain/wording.h"
#include "ops/shipped.h"

enum { MOST_PARTS = 2000 };

#define ROUNDING 0x1p-7 // the relative error of bfloat16, and some more

// "alpha=", or "" for a tensor, an item of a list, or a place with no name.
static const char *keyword_of(const Explainer *explainer, const Difference *difference) {
    const Parameter *parameter = difference->site.parameter;
    if (!parameter || parameter->kind == PARAMETER_TENSOR ||
        (parameter->is_list && !value_is_sequence(difference->found)))
        return "";
    return pool_format(scratch_of(explainer), "%s=", parameter->name);
}

// ---- Another value ----

static bool differs_by_rounding(Value wanted, Value found) {
    return wanted.kind == VALUE_REAL && found.kind == VALUE_REAL &&
           fabs(wanted.real - found.real) < ROUNDING * fabs(wanted.real);
}

static void word_constant(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Parameter *parameter = difference->site.parameter;
    const Pattern *pattern = difference->pattern;
    SyntaxKind kind = pattern->syntax->kind;
    bool is_default = parameter && value_identical(parameter->fallback, difference->wanted) &&
                      pattern->kind == PATTERN_CONSTANT &&
                      (kind == SYNTAX_CALL || kind == SYNTAX_BINARY);
    const char *found = word_typed_value(explainer, difference->found);
    const char *fit = difference->found.kind == VALUE_NODE ? "_" : found;
    reason->message =
        SAY(explainer, "expected %s%s, found %s",
            is_default ? SAY(explainer, "%s=", parameter->name) : keyword_of(explainer, difference),
            word_value(explainer, difference->wanted), found);
    if (is_default) {
        const Family *family = difference->site.bound->op->ref.family;
        reason->hint =
            SAY(explainer, "an argument that is left out must be its default: write %s(..., %s=%s)",
                op_dotted(scratch_of(explainer), family->name), parameter->name, fit);
    } else if (differs_by_rounding(difference->wanted, difference->found)) {
        reason->hint = SAY(explainer,
                           "the model, or PyTorch for the tensor's dtype, has rounded it: write "
                           "`%s` there, or a variable with a guard",
                           fit);
    } else {
        reason->hint = SAY(explainer, "write `%s` there, or a variable", fit);
    }
}

static void word_other_value(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Pattern *pattern = difference->pattern;
    const char *written = text_of(explainer, pattern->syntax);
    const char *found = word_typed_value(explainer, difference->found);
    if (pattern->kind == PATTERN_RESULT) {
        reason->message = SAY(explainer, "expected `%s`, found %s", written,
                              word_op(explainer, difference->found));
        reason->hint = "pick the result that the graph reads";
    } else if (pattern->kind == PATTERN_KINDED) {
        reason->message = SAY(explainer, "expected `%s`, found %s", written, found);
        reason->hint = "ask for another kind there, or for none";
    } else if (pattern->kind == PATTERN_CONSTANT || pattern->kind == PATTERN_COMPUTED) {
        word_constant(explainer, difference, reason);
    } else {
        const char *subject = difference->form ? "an operand" : SAY(explainer, "`%s`", written);
        reason->message = SAY(explainer, "expected %s to be %s, as it is elsewhere, found %s",
                              subject, word_value(explainer, difference->wanted), found);
        reason->hint = "if the two may differ, give them different names";
    }
    if (is_dynamic_float(explainer->plan->analysis, difference->found))
        reason->hint = DYNAMIC_FLOAT_HINT;
}

static void word_written(Explainer *explainer, const Difference *difference, Reason *reason) {
    const char *argument = difference->pattern->written;
    NodeId writer = difference->wanted.node;
    const CallInfo *info = analysis_call_info(explainer->plan->analysis, writer);
    reason->node = locate(explainer, writer);
    if (!info->wrapper) {
        reason->message = SAY(
            explainer, "the call writes `%s` in place, where other nodes or the caller may see it",
            argument);
        reason->hint = "run the rule in joint or post_grad, where the call is functional";
        return;
    }
    reason->blame = locate(explainer, difference->found.node);
    reason->message = SAY(explainer,
                          "expected `%s` as the call leaves it, found %s, which is not known to be "
                          "that very view",
                          argument, word_value(explainer, difference->found));
    reason->hint = "PyTorch has functionalized the call, and views its buffer anew: end the "
                   "pattern at the call, or pick the argument that the graph reads";
}

// ---- Another op ----

// A search of a rule's pattern for the alternatives that one call is among.
typedef struct Alternatives {
    const Pattern *call;
    const Pattern *either;
    uint32_t parts;
} Alternatives;

static bool ends_in(const Pattern *pattern, const Pattern *call) {
    pattern = pattern_core(pattern);
    if (pattern->kind != PATTERN_EITHER)
        return pattern == call;
    return ends_in(pattern->children[0], call) || ends_in(pattern->children[1], call);
}

static bool find_alternatives(const Pattern *pattern, void *context) {
    Alternatives *search = context;
    if (++search->parts > MOST_PARTS)
        return true;
    if (pattern->kind != PATTERN_EITHER || !ends_in(pattern, search->call))
        return pattern_any_part(pattern, find_alternatives, search);
    search->either = pattern;
    return true;
}

static void write_ops_once(Text *out, Table *written, const Pattern *call) {
    const char *ops = quote_ops(out->pool, call);
    uint32_t before = written->count;
    table_intern(out->pool, written, ops, strlen(ops));
    if (written->count > before)
        text_format(out, "%s%s", before ? " or " : "", ops);
}

// The ops of the alternatives that are no deeper than the call. One that is deeper only wraps it in
// optional ops, which nothing needs.
static void write_alternatives(Text *out, Table *written, const Pattern *pattern,
                               const Pattern *call) {
    pattern = pattern_core(pattern);
    if (pattern->kind == PATTERN_EITHER) {
        write_alternatives(out, written, pattern->children[0], call);
        write_alternatives(out, written, pattern->children[1], call);
        return;
    }
    if (pattern->kind != PATTERN_CALL || pattern == call)
        return;
    for (uint32_t i = 0; i < pattern->count; i++)
        if (pattern->children[i]->depth >= call->depth)
            return;
    write_ops_once(out, written, pattern);
}

const char *word_wanted(Explainer *explainer, const Difference *difference) {
    const Pattern *pattern = difference->pattern;
    if (pattern->kind != PATTERN_CALL)
        return SAY(explainer, "`%s`", text_of(explainer, pattern->syntax));
    Text text = {.pool = scratch_of(explainer)};
    Table written = {0};
    write_ops_once(&text, &written, pattern);
    if (difference->kind != DIFFERENCE_PART || difference->cause)
        return text_string(&text);
    const Rule *rule = explainer->near.rule;
    Alternatives search = {.call = pattern};
    for (uint32_t i = 0; !search.either && i < rule->root_count; i++)
        find_alternatives(rule->roots[i].pattern, &search);
    if (search.either)
        write_alternatives(&text, &written, search.either, pattern);
    return text_string(&text);
}

static bool covers(const Reading *reading, Value value) {
    for (uint32_t i = 0; value.kind == VALUE_NODE && i < reading->nodes.count; i++)
        if (reading->nodes.items[i] == value.node)
            return true;
    return false;
}

// The largest written-out op that the value and a node of the match are both in, or NULL.
static const char *enclosing_op(Explainer *explainer, Value value) {
    const Search *search = explainer->plan->search;
    const Reading *largest = read_value(&explainer->idioms, value);
    for (uint32_t i = 0; i < search->matched.count; i++) {
        const Reading *reading =
            read_value(&explainer->idioms, value_node(search->matched.items[i].node));
        if (covers(reading, value) && reading->nodes.count > largest->nodes.count)
            largest = reading;
    }
    return largest->op ? op_dotted(scratch_of(explainer), largest->op->family->name) : NULL;
}

void word_shape(Explainer *explainer, const Difference *difference, Reason *reason) {
    const char *wanted = word_wanted(explainer, difference);
    bool is_whole = difference->is_whole || (difference->kind == DIFFERENCE_PART &&
                                             read_value(&explainer->idioms, difference->found)->op);
    const char *op = is_whole ? word_whole_op(explainer, difference->found)
                              : word_op(explainer, difference->found);
    const char *found = is_whole ? SAY(explainer, "%s, written out", op) : op;
    if (difference->kind == DIFFERENCE_EXTRA) {
        reason->message = SAY(explainer, "expected %s, found %s%s in between", wanted, found,
                              is_whole ? "," : "");
        reason->hint =
            SAY(explainer, "put %s around it in the pattern; `op(p, ...) | p` allows both", op);
    } else if (difference->kind == DIFFERENCE_MISSING) {
        reason->message =
            SAY(explainer, "expected %s, but the graph goes straight to %s", wanted, found);
        reason->hint = "take that op out of the pattern; `op(p, ...) | p` allows both";
    } else {
        reason->message = SAY(explainer, "expected %s%s, found %s",
                              keyword_of(explainer, difference), wanted, found);
        if (!is_whole && is_unknown_call(explainer->plan->analysis, difference->found))
            reason->hint = "declare it with `op`, or give it a `spell`ing";
        else if (difference->kind == DIFFERENCE_OP)
            reason->hint = SAY(explainer, "match %s there, or add it with `|`", op);
        else
            reason->hint = "change that part of the pattern, or add an alternative with `|`";
    }
    if (is_whole || difference->form || difference->cause || difference->kind == DIFFERENCE_MISSING)
        return;
    const char *enclosing = enclosing_op(explainer, difference->found);
    if (!enclosing)
        return;
    reason->message = SAY(explainer, "%s, as part of a written-out %s", reason->message, enclosing);
    reason->hint = SAY(explainer, "%s matches all of that; or %s", enclosing, reason->hint);
}

// ---- The difference ----

// A shipped form is not the user's to change, and a `means` clause is.
static void word_form(Explainer *explainer, const Difference *difference, Reason *reason) {
    const char *op = quote_ops(scratch_of(explainer), difference->form);
    if (syntax_describes_torch(difference->pattern->syntax)) {
        reason->syntax = difference->form->syntax;
        reason->message =
            SAY(explainer, "this is nearly %s as PyTorch writes it out: %s", op, reason->message);
        reason->hint =
            SAY(explainer, "this is computed in another way: add those ops beside %s with `|`", op);
    } else {
        reason->message = SAY(explainer, "this is nearly what %s `means`: %s", op, reason->message);
        reason->hint =
            SAY(explainer, "if %s computes this too, give it another `means` clause", op);
    }
    if (is_dynamic_float(explainer->plan->analysis, difference->found))
        reason->hint = DYNAMIC_FLOAT_HINT;
}

Reason word_difference(Explainer *explainer, const Difference *difference) {
    Reason reason = {.kind = "pattern", .syntax = difference->pattern->syntax};
    NodeId node = difference_node(difference);
    reason.node = locate(explainer, node ? node : explainer->plan->search->anchor);
    if (difference->cause) {
        word_cause(explainer, difference, &reason);
    } else if (difference->kind == DIFFERENCE_VALUE) {
        word_other_value(explainer, difference, &reason);
    } else if (difference->kind == DIFFERENCE_WRITTEN) {
        word_written(explainer, difference, &reason);
    } else if (difference->kind == DIFFERENCE_ROOT) {
        reason.message =
            SAY(explainer, "nothing matches the root `%s`", text_of(explainer, reason.syntax));
        reason.hint = "write `optional(...)` around it, if the rule can do without it";
    } else {
        word_shape(explainer, difference, &reason);
    }
    if (difference->form)
        word_form(explainer, difference, &reason);
    return reason;
}
