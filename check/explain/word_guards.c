// The words for a guard that does not hold.
#include <stdlib.h>

#include "check/explain/dynamic_floats.h"
#include "check/explain/guard_values.h"
#include "check/explain/wording.h"

enum { LONGEST_VALUES = 300, MOST_PARTS = 1000, MOST_ANCESTORS = 1000 };

static void write_values(Explainer *explainer, Text *out, const GuardFault *fault) {
    Text values = {.pool = scratch_of(explainer)};
    for (uint32_t i = 0; i < fault->values.count && values.size < LONGEST_VALUES; i++) {
        const NamedValue *named = &fault->values.items[i];
        const char *name = text_of(explainer, named->syntax);
        const char *shown = named->value.kind == VALUE_UNKNOWN
                                ? "not known"
                                : word_typed_value(explainer, named->value);
        const char *item = pool_format(values.pool, "`%s` is %s", name, shown);
        if (!same_text(name, shown) && !strstr(text_string(&values), item))
            text_format(&values, "%s%s", values.size ? ", " : "", item);
    }
    if (values.size)
        text_format(out, ": %s", text_string(&values));
}

// The evaluator calls a node that has no name `%12`, which means nothing to the user.
static void write_unknown(Explainer *explainer, Text *out, const char *why) {
    const char *mark = strchr(why, '%');
    char *rest = NULL;
    unsigned long node = mark ? strtoul(mark + 1, &rest, 10) : 0;
    if (!node || node >= explainer->plan->graph->nodes.count) {
        text_format(out, " (%s)", why);
        return;
    }
    text_format(out, " (%.*s%s%s)", (int)(mark - why), why,
                word_value(explainer, value_node((NodeId)node)), rest);
}

// ---- Too few siblings ----

// The root that gathers siblings, or -1.
static int sibling_root(const Rule *rule) {
    for (uint32_t i = 0; i < rule->root_count; i++)
        if (rule->roots[i].pattern->kind == PATTERN_EACH)
            return (int)i;
    return -1;
}

// Whether the expression takes the length of a list that the siblings fill.
static bool counts_siblings(const Expr *expr, const EachPattern *each, uint32_t *parts) {
    if (!expr || ++*parts > MOST_PARTS)
        return false;
    bool is_length = expr->kind == EXPR_BUILTIN && same_text(expr->builtin->name, "len") &&
                     expr->children[0]->kind == EXPR_SLOT;
    for (uint32_t i = 0; is_length && i < each->count; i++)
        if (each->collections[i]->slot == expr->children[0]->slot)
            return true;
    for (uint32_t i = 0; i < expr->count; i++)
        if (counts_siblings(expr->children[i], each, parts))
            return true;
    return false;
}

static bool asks_for_more(const Expr *expr) {
    return expr->kind == EXPR_BINARY &&
           (expr->op == OPERATOR_GREATER || expr->op == OPERATOR_GREATER_EQUAL) &&
           expr->children[0]->kind == EXPR_BUILTIN;
}

// Whether a node is computed from an earlier one, as far as a short walk shows.
static bool depends_on(const Graph *graph, Pool *pool, NodeId node, NodeId earlier) {
    IdVec stack = {0};
    Table seen = {0};
    VEC_PUSH(pool, stack, node);
    while (stack.count && seen.count < MOST_ANCESTORS) {
        NodeId at = stack.items[--stack.count];
        if (at == earlier)
            return true;
        if (graph_before(graph, at, earlier) || table_get(&seen, at))
            continue;
        table_add(pool, &seen, at, graph);
        for (uint32_t i = 0; i < graph_input_count(graph, at); i++)
            VEC_PUSH(pool, stack, graph_input(graph, at, i));
    }
    return false;
}

static const char *why_in_other_batch(Explainer *explainer, NodeId peer) {
    Analysis *analysis = explainer->plan->analysis;
    const Graph *graph = analysis->graph;
    NodeId anchor = explainer->plan->search->anchor;
    if (depends_on(graph, analysis->scratch, peer, anchor) ||
        depends_on(graph, analysis->scratch, anchor, peer))
        return "one is computed from the other";
    const Type *mine = analysis_type(analysis, anchor);
    const Type *theirs = analysis_type(analysis, peer);
    if (mine->dtype != theirs->dtype || !same_shape(mine, theirs))
        return SAY(explainer, "it gives %s, and not %s",
                   quote_type(analysis->scratch, theirs, false),
                   quote_type(analysis->scratch, mine, false));
    return "its operands have other types, or it lies at another depth or beyond a write";
}

// "`x` and `s`": the variables that all siblings share and that hold nodes.
static const char *shared_names(Explainer *explainer, const Value *frame) {
    const Rule *rule = explainer->near.rule;
    Text names = {.pool = scratch_of(explainer)};
    for (uint32_t i = 0; i < rule->variables.count; i++) {
        const Variable *variable = &rule->variables.items[i];
        if (variable->slot != NO_SLOT && frame[variable->slot].kind == VALUE_NODE)
            text_format(&names, "%s`%s`", names.size ? " and " : "", variable->name);
    }
    return names.size ? text_string(&names) : NULL;
}

static void word_siblings(Explainer *explainer, const Obstacles *obstacles, int root,
                          Reason *reason) {
    const Search *search = explainer->plan->search;
    const Pattern *element = explainer->near.rule->roots[root].pattern->inner;
    uint32_t count = search_root(search, (uint32_t)root).count;
    const char *group =
        count == 1 ? "it has no sibling" : SAY(explainer, "there are just %u siblings", count);
    const char *shared = shared_names(explainer, obstacles->frame);
    reason->message = SAY(explainer, "%s, so %s", group, reason->message);
    if (shared) {
        reason->hint = SAY(explainer, "no other node matches `%s` with the same %s",
                           text_of(explainer, element->syntax), shared);
    } else if (obstacles->peer) {
        reason->blame = locate(explainer, obstacles->peer);
        reason->hint = SAY(explainer, "%s matches too, but in another batch: %s",
                           word_value(explainer, value_node(obstacles->peer)),
                           why_in_other_batch(explainer, obstacles->peer));
    } else {
        reason->hint =
            SAY(explainer, "no other node matches `%s`", text_of(explainer, element->syntax));
    }
}

// ---- The guard ----

Reason word_guard(Explainer *explainer, const Obstacles *obstacles, const Expr *guard,
                  Value *frame) {
    const Search *search = explainer->plan->search;
    Evaluator evaluator = obstacles->evaluator;
    GuardFault fault = find_guard_fault(&evaluator, guard, frame);
    Text text = {.pool = explainer->explanation->pool};
    text_format(&text, "the guard `%s`", text_of(explainer, fault.expr->syntax));
    if (fault.through)
        text_format(&text, ", within `%s`,", text_of(explainer, fault.through->syntax));
    text_put(&text, fault.truth == TRUTH_NO ? " is false" : " cannot be proved");
    if (fault.unknown)
        write_unknown(explainer, &text, fault.unknown);
    write_values(explainer, &text, &fault);
    Reason reason = {.kind = refusal_names[REFUSAL_GUARD],
                     .message = text_string(&text),
                     .hint = "loosen the guard, if the rewrite is right for these values too",
                     .syntax = fault.expr->syntax,
                     .node = locate(explainer, search->anchor)};
    if (fault.truth != TRUTH_NO) {
        bool is_dynamic = names_dynamic_float(search->analysis, guard, frame);
        reason.hint = is_dynamic
                          ? DYNAMIC_FLOAT_HINT
                          : "a guard must be provable: give the graph types, or ask for less";
        return reason;
    }
    const Rule *rule = explainer->near.rule;
    int root = sibling_root(rule);
    bool has_siblings = root >= 0 && search_root(search, (uint32_t)root).kind == VALUE_LIST;
    if (!has_siblings || fault.through)
        return reason;
    bool wants_more = search_root(search, (uint32_t)root).count == 1 || asks_for_more(fault.expr);
    if (wants_more && counts_siblings(fault.expr, rule->roots[root].pattern->each, &(uint32_t){0}))
        word_siblings(explainer, obstacles, root, &reason);
    return reason;
}
