// Names that are bound and never used. One that starts with `_` is meant to be.
#include "check/lint/lint.h"

// One side of a `|` in a pattern, within others.
typedef struct Branch {
    const Syntax *either, *side;
    const struct Branch *outer;
} Branch;

typedef struct Mention {
    const char *name;
    const Syntax *binding; // its first mention, if that binds it
    const Branch *branch;  // of its latest mention
    bool is_used;          // a later mention can meet it in one match
} Mention;

// The names that one declaration mentions, in order of first mention.
typedef struct NameUses {
    Pool *pool;
    const Branch *branch;
    Table by_name;
    VEC(Mention *) mentions;
} NameUses;

static void warn_unused(Pool *pool, const char *name, const Syntax *syntax) {
    if (name[0] == '_')
        return;
    Fix fix = {name, pool_format(pool, "_%s", name)};
    report_add_fixable(pool->report, SEVERITY_WARNING, syntax_place(syntax), fix,
                       "'%s' is bound and never used; if that is meant, call it '_' or '%s'", name,
                       fix.right);
}

static bool exclude_each_other(const Branch *first, const Branch *second) {
    for (; first; first = first->outer)
        for (const Branch *other = second; other; other = other->outer)
            if (other->either == first->either)
                return other->side != first->side;
    return false;
}

static void mention(NameUses *uses, const Syntax *syntax, bool binds) {
    Mention *known = table_named(&uses->by_name, syntax->text);
    if (known) {
        known->is_used |= !exclude_each_other(known->branch, uses->branch);
        known->branch = uses->branch;
        return;
    }
    known = POOL_NEW(uses->pool, Mention);
    *known = (Mention){syntax->text, binds ? syntax : NULL, .branch = uses->branch};
    table_add_named(uses->pool, &uses->by_name, known);
    VEC_PUSH(uses->pool, uses->mentions, known);
}

// `binds` says that a name which stands alone here is a variable of a pattern.
static void count_names(NameUses *uses, const Syntax *syntax, bool binds) {
    SyntaxKind kind = syntax->kind;
    if (kind == SYNTAX_NAME || kind == SYNTAX_NAMED || kind == SYNTAX_KINDED)
        mention(uses, syntax, binds);
    else if (kind == SYNTAX_PARAMETER)
        mention(uses, syntax, true);
    if (kind == SYNTAX_KINDED || kind == SYNTAX_PARAMETER)
        return;
    uint32_t place = 0;
    const Branch *outer = uses->branch;
    FOR_EACH_CHILD (syntax, child) {
        bool is_target = !place && (kind == SYNTAX_LET || kind == SYNTAX_FOR);
        bool is_global = !place && child->kind == SYNTAX_NAME &&
                         (kind == SYNTAX_CALL || kind == SYNTAX_ATTRIBUTE);
        bool is_condition = kind == SYNTAX_FOR && place > 1;
        if (binds && kind == SYNTAX_BINARY && syntax->op == OPERATOR_BIT_OR)
            uses->branch = pool_copy(uses->pool, &(Branch){syntax, child, outer}, sizeof(Branch));
        count_names(uses, child, is_target || (binds && !is_global && !is_condition));
        place++;
    }
    uses->branch = outer;
}

static NameUses find_name_uses(Pool *pool, const Syntax *first, bool binds) {
    NameUses uses = {.pool = pool};
    for (const Syntax *part = first; part; part = part->next) {
        count_names(&uses, part, binds);
        binds &= part->kind != SYNTAX_MATCH;
    }
    return uses;
}

// The compiler does not look into a `let` that is never used, so the text decides what is
// mentioned.
void lint_unused_in_rule(Pool *pool, const Rule *rule) {
    NameUses uses = find_name_uses(pool, rule->syntax->first->next, true);
    for (uint32_t i = rule->variables.count; i-- > 0;) {
        const Mention *known = table_named(&uses.by_name, rule->variables.items[i].name);
        if (known && !known->is_used && known->binding)
            warn_unused(pool, known->name, known->binding);
    }
}

void lint_unused_in_global(Pool *pool, const Program *program, const Syntax *declaration) {
    bool is_def = declaration->kind == SYNTAX_DEF;
    NameUses uses = find_name_uses(pool, declaration->first, !is_def);
    for (uint32_t i = 0; i < uses.mentions.count; i++) {
        const Mention *known = uses.mentions.items[i];
        if (!known->is_used && known->binding &&
            !(is_def && known->binding->kind == SYNTAX_PARAMETER) &&
            !(known->binding->kind == SYNTAX_NAME && is_literal(known->binding)) &&
            !table_named(&program->globals, known->name))
            warn_unused(pool, known->name, known->binding);
    }
}
