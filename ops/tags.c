// The names of the tags that mean something to the engine.
#include "ops/table.h"

// In the order of Tag's bits.
static const char tag_names[][20] = {
    "commutative",       "wraps_numbers",   "random",       "collective",
    "stateful",          "opaque",          "higher_order", "functionalizes_v1",
    "functionalizes_v2", "updates_input",   "reshapes",     "reads_strides",
    "reads_storage",     "reads_type_only", "detaches",     "uninitialized",
    "autocasts",         "assertion",       "mode",         "grad_on",
    "grad_off",          "autocast_on",     "autocast_off", "restores",
    "adds_dim",          "slices",          "literal_dims", "returns_argument",
    "reads_offset",      "forbids_aliases", "hides_writes"};

uint32_t tag_named(const char *name) {
    for (uint32_t i = 0; i < COUNT_OF(tag_names); i++)
        if (same_text(tag_names[i], name))
            return 1U << i;
    return 0;
}

bool clause_gives_tag(const Clause *clause, const char *tag) {
    for (uint32_t i = 0; clause->kind == CLAUSE_TAGS && i < clause->count; i++)
        if (same_text(clause->words[i], tag))
            return true;
    return false;
}

bool op_may_have_tag(const Op *op, const char *tag) {
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if (clause_gives_tag(&op->clauses.items[i], tag))
            return true;
    return false;
}

// A tag that the engine does not know is allowed, so a slip in one that it does must be heard of.
void check_tag_name(Pool *pool, const Syntax *word) {
    static const char without_bits[][16] = {"pointwise", "composite", "fails", "tokenless",
                                            "copies_storage"};
    Suggestion suggestion = {.wrong = word->text};
    bool is_known = tag_named(word->text) != 0;
    for (size_t i = 0; !is_known && i < COUNT_OF(without_bits); i++) {
        is_known = same_text(without_bits[i], word->text);
        suggestion_offer(&suggestion, without_bits[i]);
    }
    for (size_t i = 0; !is_known && i < COUNT_OF(tag_names); i++)
        suggestion_offer(&suggestion, tag_names[i]);
    if (!is_known && suggestion.best && suggestion.distance <= 2)
        report_add(pool->report, SEVERITY_WARNING, syntax_place(word),
                   "the tag '%s' means nothing to the engine%s", word->text,
                   suggestion_text(pool, &suggestion));
}
