// What names stand for.
#include <math.h>
#include <stdarg.h>

#include "dsl/compile.h"
#include "elements/functions.h"
#include "ops/shipped.h"

void scope_fail(const Scope *scope, const Syntax *at, const char *format, ...) {
    Report *report = scope->compiler->pool->report;
    va_list arguments;
    va_start(arguments, format);
    report_add_list(report, SEVERITY_ERROR, at ? syntax_place(at) : NOWHERE, format, arguments);
    va_end(arguments);
    report_leave(report);
}

void scope_error(const Scope *scope, const Syntax *at, const char *format, ...) {
    Report *report = scope->compiler->pool->report;
    va_list arguments;
    va_start(arguments, format);
    report_add_list(report, SEVERITY_ERROR, syntax_place(at), format, arguments);
    va_end(arguments);
    scope_go_on(scope);
}

void scope_go_on(const Scope *scope) {
    if (!scope->compiler->recovery)
        report_leave(scope->compiler->pool->report);
}

void scope_fail_limit(const Scope *scope, const Syntax *at, const char *more, int limit) {
    scope->compiler->past_limit = true;
    scope_fail(scope, at, "%s than the limit of %d", more, limit);
}

Scope *scope_nested(Scope *outer) {
    Scope *scope = pool_copy(outer->compiler->pool, outer, sizeof *outer);
    scope->outer = outer;
    scope->owner = outer->owner ? outer->owner : outer;
    scope->names = NULL;
    return scope;
}

Name *scope_find(const Scope *scope, const char *name) {
    for (; scope; scope = scope->outer)
        for (Name *entry = scope->names; entry; entry = entry->next)
            if (entry->name[0] == name[0] && same_text(entry->name, name))
                return entry;
    return NULL;
}

Name *scope_add(Scope *scope, const char *name, NameKind kind, const Syntax *syntax) {
    scope_add_parts(scope, syntax, 1);
    Name *entry = pool_take(scope->compiler->pool, sizeof *entry);
    *entry = (Name){.name = name,
                    .kind = kind,
                    .syntax = syntax,
                    .home = scope,
                    .slot = NO_SLOT,
                    .next = scope->names};
    return scope->names = entry;
}

uint32_t scope_new_slot(Scope *scope, const Syntax *at) {
    Compiler *compiler = scope->compiler;
    if (compiler->slot_count == MAX_SLOTS)
        scope_fail_limit(scope, at, "more variables", MAX_SLOTS);
    if (scope->locals)
        VEC_PUSH(compiler->pool, *scope->locals, compiler->slot_count);
    return compiler->slot_count++;
}

Name *scope_add_slot(Scope *scope, const char *name, const Syntax *syntax) {
    Name *entry = scope_add(scope, name, NAME_SLOT, syntax);
    entry->slot = scope_new_slot(scope, syntax);
    return entry;
}

Global *scope_global(const Scope *scope, const Syntax *word) {
    const Compiler *compiler = scope->compiler;
    const char *name = word->text;
    if (compiler->globals && !syntax_describes_torch(word)) {
        Global *global = table_named(compiler->globals, name);
        return global && syntax_is_shipped(word) && !syntax_is_shipped(global->syntax) ? NULL
                                                                                       : global;
    }
    return shipped_global(compiler->ops, name);
}

// The tables beneath outlive this one, so nothing of theirs may be prepared from here.
Global *shipped_global(OpTable *ops, const char *name) {
    for (const OpTable *table = ops->parent; table; table = table->parent) {
        Global *ready = table_named(&table->defs, name);
        if (ready && ready->state == GLOBAL_READY)
            return ready;
    }
    Global *global = table_named(&ops->defs, name);
    const Syntax *def = global ? NULL : ops_shipped_def(ops, name);
    if (def) {
        global = POOL_NEW(ops->pool, Global);
        *global = (Global){.name = def->text, .syntax = def};
        table_add_named(ops->pool, &ops->defs, global);
    }
    return global;
}

void scope_miss(Scope *scope, const Syntax *name) {
    Compiler *compiler = scope->compiler;
    compiler->missed = compiler->tolerant;
    if (compiler->tolerant)
        return;
    scope_excuse_name(scope, name->text);
    Suggestion suggestion = {.wrong = name->text};
    for (const Scope *level = scope; level; level = level->outer)
        for (const Name *entry = level->names; entry; entry = entry->next)
            suggestion_offer(&suggestion, entry->name);
    for (uint32_t i = 0; compiler->globals && i < compiler->globals->capacity; i++) {
        const Global *global = compiler->globals->slots[i].entry;
        if (global)
            suggestion_offer(&suggestion, global->name);
    }
    for (uint32_t i = 0; i < builtin_count; i++)
        suggestion_offer(&suggestion, builtins[i].name);
    for (const Builtin *question = element_questions; question->name; question++)
        suggestion_offer(&suggestion, question->name);
    for (uint32_t i = 0; i < type_function_count; i++)
        suggestion_offer(&suggestion, type_functions[i].name);
    suggestion_offer(&suggestion, "True");
    suggestion_offer(&suggestion, "False");
    suggestion_offer(&suggestion, "None");
    suggestion_fail(compiler->pool, &suggestion, syntax_place(name),
                    pool_format(compiler->pool, "unknown name '%s'", name->text));
}

void scope_add_parts(const Scope *scope, const Syntax *at, uint64_t count) {
    scope->compiler->ops->parts += count;
    if (scope->compiler->ops->parts > MAX_PARTS)
        scope_fail_limit(scope, at, "with their names written out, the rules have more parts",
                         MAX_PARTS);
}

void scope_check_depth(const Scope *scope, const Syntax *at, uint32_t depth) {
    if (depth > MAX_COMPILE_DEPTH)
        scope_fail_limit(scope, at, "with the names that it uses, this nests deeper",
                         MAX_COMPILE_DEPTH);
}

static Value literal_named(const char *name) {
    if (same_text(name, "True") || same_text(name, "False"))
        return value_bool(name[0] == 'T');
    if (same_text(name, "None"))
        return NONE_VALUE;
    if (same_text(name, "inf") || same_text(name, "nan"))
        return value_real(name[0] == 'i' ? INFINITY : NAN);
    return same_text(name, "Ellipsis") ? (Value){.kind = VALUE_ELLIPSIS} : (Value){0};
}

const char torch_constant_names[TORCH_CONSTANT_COUNT][24] = {
    "torch.strided",       "torch.sparse_coo",      "torch.sparse_csr", "torch.contiguous_format",
    "torch.channels_last", "torch.preserve_format", "torch.jagged",     "torch.channels_last_3d"};

static Value torch_constant(const Scope *scope, const Syntax *syntax) {
    static const char dtypes[][16] = {"float16", "bfloat16", "float32", "float64", "int8",
                                      "uint8",   "int32",    "int64",   "bool",    "float8_e4m3fn"};
    const Dtype *dtype = dtype_named(syntax->text);
    if (dtype)
        return value_dtype(dtype);
    for (size_t i = 0; i < TORCH_CONSTANT_COUNT; i++)
        if (same_text(torch_constant_names[i] + strlen("torch."), syntax->text))
            return value_text(VALUE_NAME, torch_constant_names[i]);
    Suggestion suggestion = {.wrong = syntax->text};
    for (size_t i = 0; i < TORCH_CONSTANT_COUNT; i++)
        suggestion_offer(&suggestion, torch_constant_names[i] + strlen("torch."));
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        suggestion_offer(&suggestion, dtypes[i]);
    if (suggestion.best) {
        Pool *pool = scope->compiler->pool;
        suggestion.wrong = pool_format(pool, "torch.%s", suggestion.wrong);
        suggestion.best = pool_format(pool, "torch.%s", suggestion.best);
        suggestion_fail(pool, &suggestion, syntax_place(syntax),
                        pool_format(pool, "unknown constant '%s'", suggestion.wrong));
    }
    scope_fail(scope, syntax,
               "'torch.%s' is no constant; an op is named by its namespace, as in aten.%s",
               syntax->text, syntax->text);
}

static Global *param_named(const Scope *scope, const Syntax *name) {
    Global *global = scope->compiler->globals ? scope_global(scope, name) : NULL;
    return global && global->syntax->kind == SYNTAX_PARAM ? global : NULL;
}

enum { LONGEST_PATH = 5 }; // torch.ops.aten.add.Tensor

// The parts of `a.b.c` when `a` is no variable. Returns how many, or 0.
static uint32_t free_path(const Scope *scope, const Syntax *syntax, const Syntax **parts) {
    uint32_t count = 1;
    const Syntax *head = syntax;
    for (; head->kind == SYNTAX_ATTRIBUTE; head = head->first)
        count++;
    if (head->kind != SYNTAX_NAME || count > LONGEST_PATH || scope_find(scope, head->text) ||
        param_named(scope, head))
        return 0;
    for (uint32_t i = count; i > 0; syntax = syntax->first)
        parts[--i] = syntax;
    return count;
}

static bool names_attribute(const char *name) {
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        if (same_text(attribute_names[i], name))
            return true;
    return false;
}

void scope_check_method(const Scope *scope, const Syntax *attribute) {
    const char *name = attribute->text;
    if (ops_family(scope->compiler->ops, pool_format(scope->compiler->pool, "aten::%s", name)))
        scope_fail(scope, attribute, "an op is named by its namespace, as in aten.%s(x)", name);
}

static _Noreturn void fail_op(const Scope *scope, Span span, const char *family,
                              const char *overload) {
    const Compiler *compiler = scope->compiler;
    if (is_lost(compiler->globals, family) ||
        (is_lost(compiler->globals, LOST_IMPORT) && !starts_with(family, "aten::")))
        report_fail_again(compiler->pool->report);
    ops_fail_unknown(compiler->ops, span, family, overload);
}

static Value op_constant(Scope *scope, const Syntax **parts, uint32_t count) {
    Compiler *compiler = scope->compiler;
    Text name = {.pool = compiler->pool};
    text_put(&name, parts[0]->text);
    text_put(&name, "::");
    text_put(&name, parts[1]->text);
    const Family *family = ops_family(compiler->ops, text_string(&name));
    // `y.shape` with no `y` is a missing variable, not a missing op.
    if (!family && names_attribute(parts[1]->text))
        return (Value){0};
    if (!family && strlen(parts[0]->text) == 1) // `x.relu()` or `F.relu(x)`
        scope_check_method(scope, parts[1]);
    if (!family)
        fail_op(scope, parts[1]->span, text_string(&name), NULL);
    const OpRef *ref = &family->ref;
    if (count == 3) {
        text_char(&name, '.');
        text_put(&name, parts[2]->text);
        ref = ops_find(compiler->ops, text_string(&name));
        if (!ref)
            fail_op(scope, syntax_place(parts[2]), family->name, parts[2]->text);
    }
    return (Value){.kind = VALUE_OP, .pointer = ref};
}

Value scope_constant(Scope *scope, const Syntax *syntax) {
    if (syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_KINDED) {
        if (scope_find(scope, syntax->text))
            return (Value){0};
        Global *param = param_named(scope, syntax);
        if (!param)
            return literal_named(syntax->text);
        global_prepare(scope->compiler, param, syntax);
        return param->value;
    }
    const Syntax *parts[LONGEST_PATH];
    uint32_t count = free_path(scope, syntax, parts);
    if (count < 2)
        return (Value){0};
    if (count == 2 && same_text(parts[0]->text, "math") &&
        math_constant(parts[1]->text).kind != VALUE_UNSET)
        return math_constant(parts[1]->text);
    if (!same_text(parts[0]->text, "torch"))
        return count <= 3 ? op_constant(scope, parts, count) : (Value){0};
    if (count >= 4 && same_text(parts[1]->text, "ops"))
        return op_constant(scope, parts + 2, count - 2);
    return count == 2 ? torch_constant(scope, syntax) : (Value){0};
}

const char kind_words[KIND_WORD_COUNT][WORD_SIZE] = {
    "Tensor", "bool", "int", "float", "str", "list", "slice", "dtype", "device", "tuple", "Scalar"};

bool names_kinds(const Syntax *syntax) {
    if (syntax->kind == SYNTAX_LIST && syntax->first)
        syntax = syntax->first;
    for (size_t i = 0; syntax->kind == SYNTAX_NAME && i < COUNT_OF(kind_words); i++)
        if (same_text(kind_words[i], syntax->text))
            return true;
    return false;
}

uint32_t kinds_named(Pool *pool, const Syntax *name) {
    if (name->kind != SYNTAX_LIST) {
        uint32_t index = word_index(pool, name, kind_words, KIND_WORD_COUNT, "kind");
        return index == KIND_WORD_COUNT - 1 ? KIND_SCALAR : 1U << index;
    }
    uint32_t any = 0;
    FOR_EACH_CHILD (name, item)
        any |= kinds_named(pool, item);
    return any;
}

uint32_t word_index(Pool *pool, const Syntax *word, const char (*words)[WORD_SIZE], size_t count,
                    const char *what) {
    Suggestion suggestion = {.wrong = word->text ? word->text : "this"};
    for (uint32_t i = 0; i < count; i++)
        if (same_text(words[i], suggestion.wrong))
            return i;
    Text known = {.pool = pool};
    for (uint32_t i = 0; i < count; i++) {
        suggestion_offer(&suggestion, words[i]);
        text_format(&known, "%s%s", i ? ", " : "", words[i]);
    }
    suggestion_fail(
        pool, &suggestion, syntax_place(word),
        pool_format(pool, "'%s' is no %s (%s)", suggestion.wrong, what, text_string(&known)));
}
