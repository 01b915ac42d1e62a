// Names that are bound and never used. One that starts with `_` is meant to be.
#include "check/lint.h"

typedef struct Mention {
    const char *name;
    const Syntax *binding; // its first mention, if that binds it
    uint32_t count;
} Mention;

typedef struct Census {
    Pool *pool;
    Table by_name;
    VEC(Mention *) mentions;
} Census;

static void warn_unused(Pool *pool, const char *name, const Syntax *syntax) {
    if (name[0] != '_')
        report_add(pool->report, SEVERITY_WARNING, syntax_place(syntax),
                   "'%s' is bound and never used; if that is meant, call it '_' or '_%s'", name,
                   name);
}

static void mention(Census *census, const Syntax *syntax, bool binds) {
    Mention *known = table_named(&census->by_name, syntax->text);
    if (!known) {
        known = pool_copy(census->pool, &(Mention){syntax->text, binds ? syntax : NULL, 0},
                          sizeof(Mention));
        table_add_named(census->pool, &census->by_name, known);
        VEC_PUSH(census->pool, census->mentions, known);
    }
    known->count++;
}

// `binds` says that a name which stands alone here is a variable of a pattern.
static void count_names(Census *census, const Syntax *syntax, bool binds) {
    SyntaxKind kind = syntax->kind;
    if (kind == SYNTAX_NAME || kind == SYNTAX_NAMED || kind == SYNTAX_KINDED)
        mention(census, syntax, binds);
    else if (kind == SYNTAX_PARAMETER)
        mention(census, syntax, true);
    if (kind == SYNTAX_KINDED || kind == SYNTAX_PARAMETER)
        return;
    uint32_t place = 0;
    FOR_EACH_CHILD (syntax, child) {
        bool is_target = !place && (kind == SYNTAX_LET || kind == SYNTAX_FOR);
        bool is_global = !place && child->kind == SYNTAX_NAME &&
                         (kind == SYNTAX_CALL || kind == SYNTAX_ATTRIBUTE);
        bool is_condition = kind == SYNTAX_FOR && place > 1;
        count_names(census, child, is_target || (binds && !is_global && !is_condition));
        place++;
    }
}

static Census take_census(Pool *pool, const Syntax *first) {
    Census census = {.pool = pool};
    bool binds = true;
    for (const Syntax *part = first; part; part = part->next) {
        count_names(&census, part, binds);
        binds &= part->kind != SYNTAX_MATCH;
    }
    return census;
}

// The compiler does not look into a `let` that is never used, so the text decides what is
// mentioned.
void lint_unused_in_rule(Pool *pool, const Rule *rule) {
    Census census = take_census(pool, rule->syntax->first->next);
    for (uint32_t i = rule->variables.count; i-- > 0;) {
        const Mention *known = table_named(&census.by_name, rule->variables.items[i].name);
        if (known && known->count == 1 && known->binding)
            warn_unused(pool, known->name, known->binding);
    }
}

bool is_literal(const Syntax *syntax) {
    static const char literals[][6] = {"True", "False", "None", "inf", "nan"};
    if (syntax->kind == SYNTAX_ATTRIBUTE && syntax->first->kind == SYNTAX_NAME)
        return same_text(syntax->first->text, "torch") || same_text(syntax->first->text, "math");
    for (size_t i = 0; syntax->kind == SYNTAX_NAME && i < COUNT_OF(literals); i++)
        if (same_text(syntax->text, literals[i]))
            return true;
    FOR_EACH_CHILD (syntax, child)
        if (!is_literal(child))
            return false;
    return syntax->kind != SYNTAX_NAME;
}

void lint_unused_in_pattern(Pool *pool, const Program *program, const Syntax *declaration) {
    PoolMark mark = pool_mark(pool);
    Census census = take_census(pool, declaration->first);
    for (uint32_t i = 0; i < census.mentions.count; i++) {
        const Mention *known = census.mentions.items[i];
        if (known->count == 1 && known->binding &&
            !(known->binding->kind == SYNTAX_NAME && is_literal(known->binding)) &&
            !table_named(&program->globals, known->name))
            warn_unused(pool, known->name, known->binding);
    }
    pool_release(pool, mark);
}
