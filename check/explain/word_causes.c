// The words for a difference that has a cause: what PyTorch, or another rule, did first.
#include "check/explain/wording.h"
#include "dsl/declarations.h"

static const char *stage_of(const Explainer *explainer) {
    return stage_names[explainer->explanation->stage];
}

static void word_fusion(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Fusion *fusion = difference->fusion;
    bool is_written_out = read_value(&explainer->idioms, difference->found)->op != NULL;
    const char *written = text_of(explainer, difference->pattern->syntax);
    const char *whole = word_whole_op(explainer, difference->found);
    if (explainer->explanation->stage == STAGE_PRE_GRAD) {
        reason->message = SAY(explainer, "expected `%s`, but the model calls %s", written, whole);
        reason->hint = SAY(explainer, "match %s there, or add it with `|`", whole);
    } else if (fusion->computing == 1) {
        const char *core = word_op(explainer, value_node(fusion->core));
        bool is_unary = graph_input_count(explainer->plan->graph, fusion->core) == 1;
        reason->message = SAY(explainer, "expected `%s`, but PyTorch has %s that into %s", written,
                              is_unary ? "turned" : "fused", core);
        reason->hint = SAY(explainer,
                           "match %s there; or, if the model has the separate ops, run the rule "
                           "earlier, as in pre_grad",
                           is_written_out ? whole : core);
    } else if (is_written_out) {
        reason->message =
            SAY(explainer, "expected `%s`, but this is %s, which PyTorch has decomposed otherwise",
                written, whole);
        reason->hint = SAY(explainer, "match %s, which also matches what it becomes", whole);
    } else {
        reason->message =
            SAY(explainer,
                "expected `%s`, but one of Inductor's own patterns has rewritten that "
                "into other ops",
                written);
        reason->hint = "run the rule earlier, as in pre_grad, or match the ops that end here";
    }
}

static void word_unfused(Explainer *explainer, const Difference *difference, Reason *reason) {
    reason->message =
        SAY(explainer, "expected %s, but the graph has it as separate ops, ending in %s",
            word_wanted(explainer, difference), word_op(explainer, difference->found));
    reason->hint = "match those ops, or add them with `|`";
    if (explainer->explanation->stage != STAGE_PRE_GRAD)
        reason->hint = SAY(explainer,
                           "%s: Inductor's own patterns may fuse them only later, or may "
                           "have taken the op apart",
                           reason->hint);
}

static void word_taken(Explainer *explainer, const Difference *difference, Reason *reason) {
    const Search *search = explainer->plan->search;
    bool is_root = difference->found.node == search->anchor;
    *reason =
        reason_of_taking(explainer, explainer->near.rule,
                         is_root ? difference->taken : search->anchor, difference->taken, true);
    reason->syntax = difference->pattern->syntax;
    reason->message = SAY(explainer, "expected %s, but the rule %s rewrote %s first",
                          word_wanted(explainer, difference),
                          node_history(explainer, difference->taken)->rewriter->name,
                          word_value(explainer, value_node(difference->taken)));
    // Nodes are numbered as they are made. If the match has a later one, no priority would help.
    for (uint32_t i = 0; i < search->matched.count; i++) {
        NodeId node = search->matched.items[i].node;
        if (node > difference->found.node && maker_of(explainer, node))
            reason->hint = SAY(explainer, "it needs %s to fire first: give %s a later `phase`",
                               maker_of(explainer, node)->name,
                               node_history(explainer, difference->taken)->rewriter->name);
    }
}

void word_cause(Explainer *explainer, const Difference *difference, Reason *reason) {
    const char *wanted = word_wanted(explainer, difference);
    const char *written = text_of(explainer, difference->pattern->syntax);
    const char *found = word_op(explainer, difference->found);
    Text schema = {.pool = scratch_of(explainer)};
    switch (difference->cause) {
    case CAUSE_OVERLOAD:
        op_write(&schema, op_at(explainer->plan->analysis, difference->found));
        reason->message =
            SAY(explainer, "expected `%s`, found another overload, %s", written, found);
        reason->hint = SAY(explainer, "write the call so that it fits %s", text_string(&schema));
        break;
    case CAUSE_IN_PLACE:
        reason->message = SAY(explainer, "expected %s, found its in-place form, %s", wanted, found);
        reason->hint = "run the rule in joint or post_grad, where the op is functional";
        break;
    case CAUSE_FUNCTIONALIZED:
        if (explainer->explanation->stage == STAGE_PRE_GRAD) {
            word_shape(explainer, difference, reason);
            break;
        }
        reason->message =
            SAY(explainer, "expected %s, but PyTorch has functionalized in-place ops: found %s",
                wanted, found);
        reason->hint = "match the op that does not write, or run the rule in pre_grad";
        break;
    case CAUSE_DECOMPOSED:
        reason->message =
            SAY(explainer, "expected %s, but PyTorch decomposes that op before %s%s", wanted,
                stage_of(explainer),
                may_be_idle(explainer->explanation, difference->pattern->call->variants[0].op)
                    ? ", or drops it where it changes nothing"
                    : "");
        reason->hint = "run the rule in pre_grad, or match the ops that it becomes";
        break;
    case CAUSE_DROPPED:
        reason->message = SAY(explainer,
                              "expected `%s`, but the graph goes straight to %s: PyTorch drops "
                              "that op where it changes nothing",
                              written, word_whole_op(explainer, difference->found));
        reason->hint = "take that op out of the pattern; `op(p, ...) | p` allows both";
        break;
    case CAUSE_FOLDED:
        reason->message = SAY(
            explainer, "expected `%s`, but PyTorch has folded constants: found %s", written, found);
        reason->hint = "write a variable there, and ask `all_true` or `value_of` of it in a guard";
        break;
    case CAUSE_UNFUSED:
        word_unfused(explainer, difference, reason);
        break;
    case CAUSE_FUSED:
        word_fusion(explainer, difference, reason);
        break;
    default:
        word_taken(explainer, difference, reason);
    }
}
