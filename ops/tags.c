// The names of the tags that mean something to the engine.
//
// A rule file may use any bare word as a tag of its own, so the engine can never take another one.
// A new tag is named "engine.NAME", which a `tags` clause accepts only once it is in this table.
// Give it a bit in ops/table.h, a row here and a row in docs/ops.md.
#include "ops/table.h"

static const struct {
    char name[32];
    Tags tag;
} known_tags[] = {
    {"commutative", TAG_COMMUTATIVE},
    {"wraps_numbers", TAG_WRAPS_NUMBERS},
    {"random", TAG_RANDOM},
    {"collective", TAG_COLLECTIVE},
    {"stateful", TAG_STATEFUL},
    {"opaque", TAG_OPAQUE},
    {"higher_order", TAG_HIGHER_ORDER},
    {"functionalizes_v1", TAG_FUNCTIONALIZES_V1},
    {"functionalizes_v2", TAG_FUNCTIONALIZES_V2},
    {"updates_input", TAG_UPDATES_INPUT},
    {"reshapes", TAG_RESHAPES},
    {"reads_strides", TAG_READS_STRIDES},
    {"reads_storage", TAG_READS_STORAGE},
    {"reads_type_only", TAG_READS_TYPE_ONLY},
    {"detaches", TAG_DETACHES},
    {"uninitialized", TAG_UNINITIALIZED},
    {"autocasts", TAG_AUTOCASTS},
    {"assertion", TAG_ASSERTION},
    {"mode", TAG_MODE},
    {"grad_on", TAG_GRAD_ON},
    {"grad_off", TAG_GRAD_OFF},
    {"autocast_on", TAG_AUTOCAST_ON},
    {"autocast_off", TAG_AUTOCAST_OFF},
    {"restores", TAG_RESTORES},
    {"adds_dim", TAG_ADDS_DIM},
    {"slices", TAG_SLICES},
    {"literal_dims", TAG_LITERAL_DIMS},
    {"returns_argument", TAG_RETURNS_ARGUMENT},
    {"reads_offset", TAG_READS_OFFSET},
    {"forbids_aliases", TAG_FORBIDS_ALIASES},
    {"hides_writes", TAG_HIDES_WRITES},
    {"pointwise", TAG_POINTWISE},
    {"composite", TAG_COMPOSITE},
    {"engine.decomposed", TAG_DECOMPOSED},
    {"fails", TAG_FAILS},
    {"tokenless", TAG_TOKENLESS},
    {"copies_storage", TAG_COPIES_STORAGE},
    {"engine.takes_aliases", TAG_TAKES_ALIASES},
    {"engine.elidable", TAG_ELIDABLE},
    {"engine.vanishes", TAG_VANISHES},
    {"engine.reinplaced", TAG_REINPLACED},
    {"engine.batches", TAG_BATCHES},
    {"engine.joins", TAG_JOINS},
    {"engine.itemwise", TAG_ITEMWISE},
    {"engine.inference", TAG_INFERENCE},
};

Tags tag_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(known_tags); i++)
        if (same_text(known_tags[i].name, name))
            return known_tags[i].tag;
    return 0;
}

static Suggestion nearest_tag(const char *name) {
    Suggestion suggestion = {.wrong = name};
    for (size_t i = 0; i < COUNT_OF(known_tags); i++)
        suggestion_offer(&suggestion, known_tags[i].name);
    return suggestion;
}

static bool is_engine_spelling(const Syntax *item) {
    return item->kind == SYNTAX_ATTRIBUTE && item->first->kind == SYNTAX_NAME &&
           same_text(item->first->text, "engine");
}

const char *tag_read(Pool *pool, const Syntax *item) {
    if (item->kind == SYNTAX_NAME)
        return item->text;
    if (!is_engine_spelling(item))
        report_fail(pool->report, syntax_place(item), "expected a name");
    const char *name = pool_format(pool, "engine.%s", item->text);
    if (tag_named(name))
        return name;
    Suggestion suggestion = nearest_tag(name);
    suggestion_fail(pool, &suggestion, syntax_place(item),
                    pool_format(pool, "this version of the engine has no tag '%s'", name));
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
// No op can have an unknown tag with a dot, so asking for one is always a slip.
void check_tag_name(Pool *pool, const Syntax *word) {
    if (tag_named(word->text))
        return;
    Suggestion suggestion = nearest_tag(word->text);
    bool is_near = suggestion.best && suggestion.distance <= 2;
    if (is_near || strchr(word->text, '.'))
        suggestion_report(
            pool, &suggestion, SEVERITY_WARNING, syntax_place(word),
            pool_format(pool, "the tag '%s' means nothing to the engine", word->text));
}
