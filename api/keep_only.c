// Rules cut down to one, so that it can be tested by itself.
#include "api/api.h"

static void make_once(Pool *pool, const Syntax *rule) {
    Syntax *header = rule->first;
    FOR_EACH_CHILD (header, clause)
        if (same_text(clause->text, "once"))
            return;
    Syntax *once = POOL_NEW(pool, Syntax);
    *once = (Syntax){.kind = SYNTAX_CLAUSE, .span = rule->span, .at = rule->at, .text = "once"};
    once->next = header->first;
    header->first = once;
    header->last = header->last ? header->last : once;
}

static void keep_rule(const Entry *entry, RuleSet *set, const char *name) {
    const char *function = "rw_rules_keep_only";
    Program *program = &set->program;
    entry_require(entry, set->state == RULES_OPEN, function, "rw_rules_compile was already called");
    const Syntax *found = program_find_rule(program, name, NULL);
    if (!found)
        report_fail(entry->report, NOWHERE, "there is no rule '%s'", name);
    set->pool.report = entry->report;
    make_once(&set->pool, found);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *declaration = program->declarations.items[i];
        if (declaration->kind != SYNTAX_RULE || declaration == found)
            program->declarations.items[kept++] = declaration;
    }
    program->declarations.count = kept;
}

bool rw_rules_keep_only(rw_context *context, rw_rules *rules, const char *name) {
    if (!GIVEN(context, rules, name))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    keep_rule(&entry, (RuleSet *)rules, name);
    return entry_close(&entry);
}
