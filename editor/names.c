// These are the compiler's rules of scope (dsl/scope.c), for syntax that need not compile:
//
// 1. Parameters, `let`s and `for`s bind a name for what follows them or lies within them.
// 2. Any other bare name in a pattern is a param, a literal, or else a variable of the whole
//    declaration. A guard may come before the pattern that binds it, so a first walk collects
//    these.
// 3. The head of a dotted name is a variable if there is one, and otherwise an op's namespace.
//
// The compiler keeps a `:=` within a comprehension to one item. Here it is the same variable as any
// of that name outside, which a renaming may safely assume.
#include "editor/names.h"

#include "dsl/compile.h"
#include "ops/shipped.h"

typedef struct Local {
    const char *name;
    Symbol symbol;
    bool names_op; // as `f` in `(f := aten.amax | aten.amin)(x)`
    struct Local *outer;
} Local;

// How the compiler reads a part. A `let` before `match` may turn out to be a pattern or a value.
typedef enum Usage { USAGE_VALUE, USAGE_EITHER, USAGE_PATTERN } Usage;

typedef struct Resolver {
    Unit *unit;
    const Syntax *declaration;
    Local *innermost;   // by the first rule
    Table variables;    // by the second
    Occurrences *found; // NULL in the first walk
} Resolver;

bool is_literal_name(const char *name) {
    static const char words[][WORD_SIZE] = {"_", "True", "False", "None", "inf", "nan", "Ellipsis"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (same_text(words[i], name))
            return true;
    return false;
}

static bool same_place(Span a, Span b) {
    return a.source == b.source && a.start == b.start;
}

bool symbol_is(const Symbol *symbol, const Symbol *wanted) {
    if (symbol->kind != wanted->kind)
        return false;
    if (symbol->kind == SYMBOL_BUILTIN)
        return same_text(symbol->name, wanted->name);
    if (!wanted->family)
        return same_place(symbol->definition, wanted->definition);
    if (!same_text(symbol->family, wanted->family) || !same_text(symbol->name, wanted->name))
        return false;
    if (symbol->kind == SYMBOL_OP_PARAMETER && !symbol->overload)
        return true;
    return !wanted->overload || (symbol->overload && same_text(symbol->overload, wanted->overload));
}

// ---- Names that no declaration binds for itself ----

static Symbol declared_symbol(SymbolKind kind, const Syntax *declaration) {
    if (!declaration)
        return (Symbol){0};
    return (Symbol){kind, declaration->text, declared_name(declaration),
                    .declaration = declaration};
}

static Symbol op_symbol(Pool *pool, const char *space, const char *name, const char *overload) {
    return (Symbol){SYMBOL_OP, name, .family = pool_format(pool, "%s::%s", space, name),
                    .overload = overload};
}

static bool is_builtin_name(const char *name) {
    return common_function(name) || type_function_named(name) || same_text(name, "isinstance") ||
           same_text(name, "shared") || same_text(name, "optional");
}

DottedName without_torch_ops(DottedName name) {
    if (name.count < 2 || !same_text(name.parts[0], "torch") || !same_text(name.parts[1], "ops"))
        return name;
    DottedName rest = {.count = name.count - 2};
    for (uint32_t i = 0; i < rest.count; i++)
        rest.parts[i] = name.parts[i + 2];
    return rest;
}

Symbol free_symbol(Unit *unit, const DottedName *name, const Source *from) {
    const char *head = name->parts[0];
    if (name->count == 1) {
        const Syntax *global = unit_global(unit, head, from);
        if (!global && is_builtin_name(head))
            return (Symbol){SYMBOL_BUILTIN, .name = head};
        return declared_symbol(SYMBOL_GLOBAL, global);
    }
    DottedName op = without_torch_ops(*name);
    if (op.count < 2 || op.count > 3)
        return (Symbol){0};
    if (same_text(op.parts[0], "torch") || same_text(op.parts[0], "math"))
        return (Symbol){0};
    return op_symbol(unit->pool, op.parts[0], op.parts[1], op.count == 3 ? op.parts[2] : NULL);
}

static Span name_span(const Syntax *syntax) {
    return token_span(syntax->span.source, first_token(syntax->span.source, syntax->at));
}

static Symbol parameter_symbol(const Syntax *declaration, const Syntax *parameter) {
    Span span = name_span(parameter);
    bool is_starred = parameter->text[0] == '*';
    if (is_starred)
        span = token_span(span.source, first_token(span.source, span.end));
    return (Symbol){SYMBOL_PARAMETER, parameter->text + is_starred, span,
                    .declaration = declaration};
}

Symbol keyword_symbol(const Symbol *callee, const char *keyword) {
    if (callee->kind == SYMBOL_OP)
        return (Symbol){SYMBOL_OP_PARAMETER, keyword, .family = callee->family,
                        .overload = callee->overload};
    const Syntax *declaration = callee->declaration;
    if (callee->kind != SYMBOL_GLOBAL || declaration->kind == SYNTAX_PARAM || !declaration->first)
        return (Symbol){0};
    FOR_EACH_CHILD (declaration->first, parameter)
        if (same_text(parameter->text, keyword))
            return parameter_symbol(declaration, parameter);
    return (Symbol){0};
}

// ---- Expressions and patterns ----

static void note_at(Resolver *resolver, Span span, const Syntax *syntax, Symbol symbol) {
    if (!resolver->found || symbol.kind == SYMBOL_NONE)
        return;
    Occurrence occurrence = {span, symbol, same_place(span, symbol.definition), syntax};
    VEC_PUSH(resolver->unit->pool, *resolver->found, occurrence);
}

static void note(Resolver *resolver, const Syntax *syntax, Symbol symbol) {
    if (resolver->found)
        note_at(resolver, name_span(syntax), syntax, symbol);
}

static Local *new_local(const Resolver *resolver, Symbol symbol) {
    Local *local = POOL_NEW(resolver->unit->pool, Local);
    *local = (Local){symbol.name, symbol, .outer = resolver->innermost};
    return local;
}

static Symbol variable_symbol(const Resolver *resolver, const Syntax *name) {
    return (Symbol){SYMBOL_VARIABLE, name->text, name_span(name),
                    .declaration = resolver->declaration};
}

static Local *find_local(const Resolver *resolver, const char *name) {
    for (Local *local = resolver->innermost; local; local = local->outer)
        if (same_text(local->name, name))
            return local;
    return table_named(&resolver->variables, name);
}

static Symbol param_symbol(const Resolver *resolver, const Syntax *name) {
    const Syntax *global = unit_global(resolver->unit, name->text, name->span.source);
    return declared_symbol(SYMBOL_GLOBAL, global && global->kind == SYNTAX_PARAM ? global : NULL);
}

static bool binds_variable(const Resolver *resolver, const Syntax *name, Usage usage) {
    if (usage == USAGE_VALUE || is_literal_name(name->text))
        return false;
    bool has_value = same_text(name->text, "stage") || same_text(name->text, "unknown");
    if (usage == USAGE_EITHER && has_value)
        return false;
    return name->kind == SYNTAX_NAMED || param_symbol(resolver, name).kind == SYMBOL_NONE;
}

static Local *resolve_name(Resolver *resolver, const Syntax *name, Usage usage) {
    Local *local = find_local(resolver, name->text);
    if (!local && binds_variable(resolver, name, usage)) {
        local = new_local(resolver, variable_symbol(resolver, name));
        table_add_named(resolver->unit->pool, &resolver->variables, local);
    }
    note(resolver, name, local ? local->symbol : param_symbol(resolver, name));
    return local;
}

static void resolve(Resolver *resolver, const Syntax *syntax, Usage usage);

static void resolve_from(Resolver *resolver, const Syntax *first, Usage usage) {
    for (const Syntax *syntax = first; syntax; syntax = syntax->next)
        resolve(resolver, syntax, usage);
}

// Returns the op that it names, if it does.
static Symbol resolve_dotted(Resolver *resolver, const Syntax *syntax, Usage usage) {
    const Syntax *head = syntax;
    uint32_t count = 1;
    for (; head->kind == SYNTAX_ATTRIBUTE; head = head->first)
        count++;
    bool is_free = head->kind == SYNTAX_NAME && !find_local(resolver, head->text) &&
                   param_symbol(resolver, head).kind == SYMBOL_NONE;
    if (!is_free)
        resolve(resolver, head, usage);
    if (!is_free || count > LONGEST_DOTTED_NAME || !resolver->found)
        return (Symbol){0};
    DottedName name = {.count = count};
    for (const Syntax *part = syntax; count > 0; part = part->first)
        name.parts[--count] = part->text;
    Symbol op = free_symbol(resolver->unit, &name, syntax->span.source);
    note_at(resolver, (Span){syntax->span.source, head->at, name_span(syntax).end}, syntax, op);
    return op;
}

// As compile_call and named_pattern_of decide it.
static bool calls_local(const Resolver *resolver, const Local *local, const Symbol *free,
                        Usage usage) {
    if (!local || resolver->declaration->kind == SYNTAX_OP)
        return false;
    if (local->names_op)
        return true;
    if (usage == USAGE_VALUE)
        return !common_function(local->name);
    if (free->kind == SYMBOL_GLOBAL)
        return free->declaration->kind != SYNTAX_PATTERN;
    return free->kind == SYMBOL_NONE;
}

static Symbol resolve_callee(Resolver *resolver, const Syntax *callee, Usage usage) {
    if (callee->kind == SYNTAX_ATTRIBUTE)
        return resolve_dotted(resolver, callee, usage);
    if (callee->kind != SYNTAX_NAME) {
        resolve(resolver, callee, usage);
        Local *named = callee->kind == SYNTAX_NAMED ? find_local(resolver, callee->text) : NULL;
        if (named)
            named->names_op = true;
        return (Symbol){0};
    }
    const Local *local = find_local(resolver, callee->text);
    Symbol symbol =
        free_symbol(resolver->unit, &(DottedName){{callee->text}, 1}, callee->span.source);
    if (calls_local(resolver, local, &symbol, usage))
        symbol = local->symbol;
    note(resolver, callee, symbol);
    return symbol;
}

static void resolve_call(Resolver *resolver, const Syntax *call, Usage usage) {
    Symbol callee = resolve_callee(resolver, call->first, usage);
    bool ends_in_kinds = callee.kind == SYMBOL_BUILTIN && same_text(callee.name, "isinstance");
    for (const Syntax *argument = call->first->next; argument; argument = argument->next) {
        if (argument->kind == SYNTAX_KEYWORD)
            note(resolver, argument, keyword_symbol(&callee, argument->text));
        if (!ends_in_kinds || argument->next)
            resolve(resolver, argument, usage);
    }
}

// A `let` or a `for`: its value does not see its own names.
static void resolve_binding(Resolver *resolver, const Syntax *binding, Usage usage) {
    resolve(resolver, binding->first->next, usage);
    FOR_EACH_CHILD (binding->first, target) {
        if (same_text(target->text, "_"))
            continue;
        resolver->innermost = new_local(resolver, variable_symbol(resolver, target));
        note(resolver, target, resolver->innermost->symbol);
    }
    resolve_from(resolver, binding->first->next->next, USAGE_VALUE);
}

static void resolve_each(Resolver *resolver, const Syntax *each, Usage usage) {
    Local *outer = resolver->innermost;
    for (const Syntax *loop = each->first->next; loop; loop = loop->next)
        resolve_binding(resolver, loop, usage);
    resolve(resolver, each->first, usage);
    resolver->innermost = outer;
}

static void resolve(Resolver *resolver, const Syntax *syntax, Usage usage) {
    switch (syntax->kind) {
    case SYNTAX_NAME:
    case SYNTAX_KINDED:
        resolve_name(resolver, syntax, usage);
        break;
    case SYNTAX_NAMED:
        resolve_name(resolver, syntax, usage);
        resolve(resolver, syntax->first, usage);
        break;
    case SYNTAX_ATTRIBUTE:
        resolve_dotted(resolver, syntax, usage);
        break;
    case SYNTAX_CALL:
        resolve_call(resolver, syntax, usage);
        break;
    case SYNTAX_EACH:
        resolve_each(resolver, syntax, usage);
        break;
    case SYNTAX_LET:
        resolve_binding(resolver, syntax, usage);
        break;
    default:
        resolve_from(resolver, syntax->first, usage);
    }
}

// ---- Declarations ----

static void bind_parameters(Resolver *resolver, const Syntax *parameters) {
    FOR_EACH_CHILD (parameters, parameter) {
        if (same_text(parameter->text, "*"))
            continue;
        Symbol symbol = parameter_symbol(resolver->declaration, parameter);
        resolver->innermost = new_local(resolver, symbol);
        note_at(resolver, symbol.definition, parameter, symbol);
    }
}

static void resolve_statements(Resolver *resolver, const Syntax *first) {
    Usage usage = USAGE_EITHER;
    for (const Syntax *statement = first; statement; statement = statement->next) {
        if (statement->kind == SYNTAX_MATCH)
            usage = USAGE_PATTERN;
        else if (statement->kind != SYNTAX_LET || usage == USAGE_PATTERN)
            usage = USAGE_VALUE;
        resolve(resolver, statement, usage);
    }
}

static void resolve_body(Resolver *resolver) {
    Occurrences *found = resolver->found;
    Local *parameters = resolver->innermost;
    resolver->found = NULL;
    resolve_statements(resolver, resolver->declaration->first->next);
    resolver->found = found;
    resolver->innermost = parameters;
    resolve_statements(resolver, resolver->declaration->first->next);
}

// From a name such as "aten::add.Tensor". With a schema, no overload means the plain one.
static Symbol declared_op(Pool *pool, const char *name, bool has_schema) {
    size_t size = strcspn(name, ".");
    const char *family = pool_string(pool, name, size);
    Symbol op = {SYMBOL_OP, strrchr(family, ':') + 1, .family = family};
    if (name[size])
        op.overload = name + size + 1;
    else if (has_schema)
        op.overload = "default";
    return op;
}

static void bind_op_parameter(Resolver *resolver, const Symbol *op, const char *name) {
    if (!find_local(resolver, name))
        resolver->innermost = new_local(resolver, keyword_symbol(op, name));
}

static void bind_schema(Resolver *resolver, const Symbol *op, const Syntax *schema) {
    VEC_LAST(*resolver->found).is_definition = true;
    FOR_EACH_CHILD (schema->first, parameter) {
        if (parameter->first->kind != SYNTAX_TYPE) // a `*` or a `...`
            continue;
        bind_op_parameter(resolver, op, parameter->text);
        note(resolver, parameter, keyword_symbol(op, parameter->text));
        VEC_LAST(*resolver->found).is_definition = true;
    }
}

static void bind_family(Resolver *resolver, const Symbol *op) {
    const Family *family = unit_family(resolver->unit, op->family);
    for (uint32_t i = 0; family && i < family->overloads.count; i++) {
        const Op *overload = family->overloads.items[i];
        if (op->overload && !same_text(op->overload, overload->overload))
            continue;
        for (uint32_t j = 0; j < overload->signature.count; j++)
            bind_op_parameter(resolver, op, overload->signature.parameters[j].name);
    }
}

static void resolve_clause(Resolver *resolver, const Syntax *clause) {
    bool has_tags = same_text(clause->text, "tags");
    bool has_parameters = same_text(clause->text, "writes") || same_text(clause->text, "aliases") ||
                          same_text(clause->text, "saves");
    FOR_EACH_CHILD (clause, child) {
        const Syntax *item = child->kind == SYNTAX_IF ? child->first : child;
        bool is_word = has_tags || (has_parameters && item->kind == SYNTAX_NAME &&
                                    !find_local(resolver, item->text));
        if (!is_word)
            resolve(resolver, item, USAGE_VALUE);
        if (item != child)
            resolve_from(resolver, item->next, USAGE_VALUE);
    }
}

static void resolve_op(Resolver *resolver, const Syntax *declaration) {
    const Syntax *schema = declaration->first->next;
    bool has_schema = schema->kind == SYNTAX_SIGNATURE;
    FOR_EACH_CHILD (declaration->first, name) {
        Symbol op = declared_op(resolver->unit->pool, name->text, has_schema);
        note_at(resolver, name->span, name, op);
        if (has_schema)
            bind_schema(resolver, &op, schema);
        else
            bind_family(resolver, &op);
    }
    for (const Syntax *clause = schema->next; clause; clause = clause->next)
        resolve_clause(resolver, clause);
}

static void note_rule(Resolver *resolver, const Syntax *name) {
    const Syntax *rule = program_find_rule(&resolver->unit->program, name->text, name);
    note(resolver, name, declared_symbol(SYMBOL_RULE, rule));
}

static void resolve_disabled(Resolver *resolver, const Syntax *name) {
    const Program *program = &resolver->unit->program;
    bool only_library = starts_with(name->text, "std.");
    const char *wanted = only_library ? name->text + strlen("std.") : name->text;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *rule = program->declarations.items[i];
        bool is_meant = rule->kind == SYNTAX_RULE && same_text(rule->text, wanted);
        if (is_meant && (!only_library || syntax_is_shipped(rule)))
            note_at(resolver, name->span, name, declared_symbol(SYMBOL_RULE, rule));
    }
}

static void resolve_test(Resolver *resolver, const Syntax *test) {
    for (const Syntax *clause = test->first->next; clause; clause = clause->next) {
        const Syntax *word = clause->first->next;
        bool counts_firings = word && word->kind == SYNTAX_NAME && same_text(word->text, "fires");
        if (counts_firings && clause->first->kind == SYNTAX_NAME)
            note_rule(resolver, clause->first);
    }
}

static void resolve_import(Resolver *resolver, const Syntax *import) {
    const Program *program = &resolver->unit->program;
    for (uint32_t i = 0; i < program->uses.count; i++) {
        const FileUse *use = &program->uses.items[i];
        if (use->import == import)
            note(resolver, import,
                 (Symbol){SYMBOL_FILE, import->text, .definition.source = use->source});
    }
}

static void resolve_global(Resolver *resolver, const Syntax *global) {
    const Syntax *first = unit_global(resolver->unit, global->text, global->span.source);
    note(resolver, global, declared_symbol(SYMBOL_GLOBAL, first));
    if (global->kind != SYNTAX_PARAM)
        bind_parameters(resolver, global->first);
    if (global->kind == SYNTAX_PATTERN)
        resolve_body(resolver);
    else
        resolve_from(resolver, global->first->next, USAGE_VALUE);
}

void find_occurrences(Unit *unit, const Syntax *declaration, Occurrences *found) {
    Resolver resolver = {unit, declaration, .found = found};
    switch (declaration->kind) {
    case SYNTAX_IMPORT:
        resolve_import(&resolver, declaration);
        break;
    case SYNTAX_OP:
        resolve_op(&resolver, declaration);
        break;
    case SYNTAX_SPELL:
        bind_parameters(&resolver, declaration->first);
        resolve(&resolver, declaration->last, USAGE_VALUE);
        break;
    case SYNTAX_RULE:
        note_rule(&resolver, declaration);
        resolve_body(&resolver);
        break;
    case SYNTAX_DISABLE:
        FOR_EACH_CHILD (declaration, name)
            resolve_disabled(&resolver, name);
        break;
    case SYNTAX_TEST:
        resolve_test(&resolver, declaration);
        break;
    default:
        resolve_global(&resolver, declaration);
    }
}

Occurrences find_mentions(Unit *unit, const char *word, const char *other) {
    Occurrences found = {0};
    for (uint32_t i = 0; i < unit->program.uses.count; i++) {
        const Syntax *tree = unit->program.uses.items[i].tree;
        for (const Syntax *declaration = tree ? tree->first : NULL; declaration;
             declaration = declaration->next) {
            Span span = declaration->span;
            if (span_has_word(span, word) || (other && span_has_word(span, other)))
                find_occurrences(unit, declaration, &found);
        }
    }
    return found;
}
