// Which rules are turned off. A name means every rule that has it, and `std.NAME` only the
// library's, so that a user's rule of that name can take its place.
#include "dsl/program.h"
#include "ops/shipped.h"

#define LIBRARY_PREFIX "std."

// Whether a declaration that could not be read may have had the rule.
static bool may_be_lost(const Program *program, const char *name) {
    for (uint32_t i = 0; i < program->lost.count; i++)
        if (program->lost.items[i]->kind == SYNTAX_IMPORT ||
            same_text(program->lost.items[i]->text, name))
            return true;
    return false;
}

static void disable(Program *program, const char *written, Span place) {
    Pool *pool = program->pool;
    bool only_library = starts_with(written, LIBRARY_PREFIX);
    const char *name = only_library ? written + strlen(LIBRARY_PREFIX) : written;
    Suggestion suggestion = {.wrong = name};
    bool found = false;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *rule = program->declarations.items[i];
        if (rule->kind != SYNTAX_RULE || (only_library && !syntax_is_shipped(rule)))
            continue;
        if (!same_text(rule->text, name))
            continue;
        found = true;
        if (!program_disables(program, rule))
            table_add(pool, &program->disabled_rules, (uintptr_t)rule, rule);
    }
    if (found || may_be_lost(program, name))
        return;
    for (uint32_t i = 0; i < program->declarations.count; i++)
        if (program->declarations.items[i]->kind == SYNTAX_RULE &&
            !same_text(program->declarations.items[i]->text, name))
            suggestion_offer(&suggestion, program->declarations.items[i]->text);
    suggestion_report(pool, &suggestion, SEVERITY_ERROR, place,
                      pool_format(pool, "there is no rule '%s' to disable", written));
}

void program_find_disabled(Program *program) {
    for (uint32_t i = 0; i < program->disabled.count; i++)
        disable(program, program->disabled.items[i], NOWHERE);
    for (uint32_t i = 0; i < program->declarations.count; i++)
        if (program->declarations.items[i]->kind == SYNTAX_DISABLE)
            FOR_EACH_CHILD (program->declarations.items[i], name)
                disable(program, name->text, syntax_place(name));
}
