// Compiling a program's declarations. A fault in one does not hide those in the others.
#include "dsl/program.h"

#include "dsl/compile.h"
#include "ops/shipped.h"

typedef struct DeclarationJob {
    Program *program;
    Compiler compiler;
    const Syntax *syntax;
    // Apart, so that the library can gain a rule whose name some user has already taken.
    Table rule_names, library_rule_names;
} DeclarationJob;

static bool is_global(const Syntax *syntax) {
    return syntax->kind == SYNTAX_PARAM || syntax->kind == SYNTAX_EXTERN ||
           syntax->kind == SYNTAX_DEF || syntax->kind == SYNTAX_PATTERN;
}

// Adds a Global to a table of names that must differ.
static Global *claim_name(Pool *pool, Table *table, const Syntax *syntax) {
    const Global *earlier = table_named(table, syntax->text);
    if (earlier)
        report_fail(pool->report, syntax_place(syntax), "'%s' is already defined, at %s:%u",
                    syntax->text, earlier->syntax->span.source->name,
                    span_position(earlier->syntax->span).line);
    Global *global = POOL_NEW(pool, Global);
    *global = (Global){.name = syntax->text, .syntax = syntax};
    table_add_named(pool, table, global);
    return global;
}

static void attempt(DeclarationJob *job, void (*step)(void *)) {
    if (!report_guard(job->program->pool->report, step, job))
        leave_if_hopeless(&job->program->ops);
}

// A use of the name then fails with no message of its own.
static void declare_lost(Program *program, const char *name, const Syntax *syntax) {
    Global global = {.name = name, .syntax = syntax, .state = GLOBAL_BROKEN};
    if (!table_named(&program->globals, name))
        table_add_named(program->pool, &program->globals,
                        pool_copy(program->pool, &global, sizeof global));
}

static void declare_all_lost(Program *program) {
    for (uint32_t i = 0; i < program->lost.count; i++) {
        const Syntax *syntax = program->lost.items[i];
        if (syntax->kind != SYNTAX_RULE)
            declare_lost(program, syntax->kind == SYNTAX_IMPORT ? LOST_IMPORT : syntax->text,
                         syntax);
    }
}

static const char *family_of(Pool *pool, const Syntax *op) {
    const char *name = op->first->first->text;
    return pool_string(pool, name, strcspn(name, "."));
}

static void add_schema(void *argument) {
    DeclarationJob *job = argument;
    ops_add_schema(&job->program->ops, job->syntax);
}

static void declare_op(DeclarationJob *job) {
    Program *program = job->program;
    if (report_guard(program->pool->report, add_schema, job))
        return;
    leave_if_hopeless(&program->ops);
    declare_lost(program, family_of(program->pool, job->syntax), job->syntax);
}

static void declare_names(void *argument) {
    DeclarationJob *job = argument;
    Program *program = job->program;
    if (job->syntax->kind == SYNTAX_OP)
        declare_op(job);
    if (job->syntax->kind == SYNTAX_RULE)
        claim_name(program->pool,
                   syntax_is_shipped(job->syntax) ? &job->library_rule_names : &job->rule_names,
                   job->syntax);
    if (!is_global(job->syntax))
        return;
    Global *global = claim_name(program->pool, &program->globals, job->syntax);
    if (job->syntax->kind == SYNTAX_EXTERN)
        VEC_PUSH(program->pool, program->externs, global);
}

// Text is a literal, but a string needs no quotes, and a dtype no `torch.`.
static Value parse_setting(DeclarationJob *job, const Global *param, const char *text) {
    Pool *pool = job->program->pool;
    Parameter type = {0};
    parameter_read_type(pool, param->syntax->first, &type);
    ParameterKind kind = type.is_list ? PARAMETER_ANY : type.kind;
    if (type.optional && same_text(text, "None"))
        return NONE_VALUE;
    if (kind == PARAMETER_STRING && text[0] != '"' && text[0] != '\'')
        return value_text(VALUE_STRING, text);
    if (kind == PARAMETER_BOOL && (same_text(text, "0") || same_text(text, "1")))
        return value_bool(text[0] == '1');
    if (same_text(text, "true") || same_text(text, "false"))
        return value_bool(text[0] == 't');
    if (kind == PARAMETER_DTYPE && dtype_named(text))
        return value_dtype(dtype_named(text));
    Source *source = POOL_NEW(pool, Source);
    *source =
        (Source){pool_format(pool, "<%s>", param->name), text, .size = (uint32_t)strlen(text)};
    const Syntax *syntax = parse_expression(pool, (Span){source, 0, source->size});
    Compiler compiler = {.pool = pool, .ops = &job->program->ops, .globals = &(Table){0}};
    Scope scope = {.compiler = &compiler};
    if (!syntax ||
        (syntax->kind == SYNTAX_NAME && scope_constant(&scope, syntax).kind == VALUE_UNSET))
        return value_text(VALUE_STRING, text);
    return compile_constant(&scope, syntax);
}

static void apply_settings(void *argument) {
    DeclarationJob *job = argument;
    Program *program = job->program;
    for (uint32_t i = 0; i < program->settings.count; i++) {
        const Setting *setting = &program->settings.items[i];
        Global *global = table_named(&program->globals, setting->name);
        if (is_lost(&program->globals, global ? setting->name : LOST_IMPORT))
            continue;
        if (global && global->syntax->kind == SYNTAX_PARAM) {
            global->value =
                setting->text ? parse_setting(job, global, setting->text) : setting->value;
            continue;
        }
        Suggestion suggestion = {.wrong = setting->name};
        for (uint32_t j = 0; j < program->declarations.count; j++)
            if (program->declarations.items[j]->kind == SYNTAX_PARAM)
                suggestion_offer(&suggestion, program->declarations.items[j]->text);
        suggestion_report(
            program->pool, &suggestion, SEVERITY_ERROR, NOWHERE,
            pool_format(program->pool, "the rules have no param '%s'", setting->name));
    }
}

static void describe_ops(void *argument) {
    DeclarationJob *job = argument;
    Program *program = job->program;
    if (job->syntax->kind == SYNTAX_OP &&
        !is_lost(&program->globals, family_of(program->pool, job->syntax)))
        ops_add_clauses(&program->ops, &program->globals, job->syntax);
    else if (job->syntax->kind == SYNTAX_SPELL)
        ops_add_spelling(&program->ops, &program->globals, job->syntax);
}

static void check_globals(void *argument) {
    DeclarationJob *job = argument;
    if (!is_global(job->syntax))
        return;
    Global *global = table_named(&job->program->globals, job->syntax->text);
    if (global->syntax->kind != SYNTAX_PATTERN)
        global_prepare(&job->compiler, global, job->syntax);
    else if (!check_named_pattern(&job->compiler, global))
        return;
    VEC_PUSH(job->program->pool, job->program->sound_globals, global);
}

// One warning stands for a run of such rules.
static void warn_of_missing_forms(const Program *program, const Rule *rule) {
    if (!rule->lacks_forms || (program->rules.count && VEC_LAST(program->rules)->lacks_forms))
        return;
    report_add(program->pool->report, SEVERITY_WARNING, syntax_place(rule->syntax),
               "the rule '%s' has no room for more written-out forms, so from here on some ops "
               "match only as calls; `in pre_grad` needs no forms",
               rule->name);
}

static void compile_rules(void *argument) {
    DeclarationJob *job = argument;
    Program *program = job->program;
    if (job->syntax->kind == SYNTAX_TEST)
        VEC_PUSH(program->pool, program->tests, job->syntax);
    if (job->syntax->kind != SYNTAX_RULE)
        return;
    Rule *rule = NULL;
    if (compile_rule(&job->compiler, job->syntax, &rule)) {
        warn_of_missing_forms(program, rule);
        rule->index = program->rules.count;
        if (program_disables(program, job->syntax))
            rule->stages = 0;
        VEC_PUSH(program->pool, program->rules, rule);
    } else if (rule) {
        VEC_PUSH(program->pool, program->faulty_rules, rule);
    }
}

static void for_each_declaration(DeclarationJob *job, void (*step)(void *)) {
    for (uint32_t i = 0; i < job->program->declarations.count; i++) {
        report_poll(job->program->pool->report);
        job->syntax = job->program->declarations.items[i];
        attempt(job, step);
    }
}

const Syntax *program_find_rule(const Program *program, const char *name, const Syntax *from) {
    bool in_library = from && syntax_is_shipped(from);
    const Syntax *found = NULL;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *declaration = program->declarations.items[i];
        if (declaration->kind != SYNTAX_RULE || !same_text(declaration->text, name))
            continue;
        if (syntax_is_shipped(declaration) == in_library)
            return declaration;
        found = declaration;
    }
    return found;
}

static DeclarationJob start_job(Program *program) {
    return (DeclarationJob){.program = program,
                            .compiler = {.pool = program->pool,
                                         .ops = &program->ops,
                                         .globals = &program->globals,
                                         .items = &program->items,
                                         .form_patterns = &program->form_patterns}};
}

void program_declare(Program *program, Declarer *declare, void *user) {
    program->ops = ops_layer(program->pool, program->base_ops, declare, user);
    DeclarationJob job = start_job(program);
    for_each_declaration(&job, declare_names);
    declare_all_lost(program);
    attempt(&job, apply_settings);
    program_find_disabled(program);
    for_each_declaration(&job, describe_ops);
}

void program_compile(Program *program, Declarer *declare, void *user) {
    Pool *pool = program->pool;
    uint32_t errors = pool->report->errors;
    program_declare(program, declare, user);
    DeclarationJob job = start_job(program);
    for_each_declaration(&job, check_globals);
    for_each_declaration(&job, compile_rules);
    program->ops.declare = NULL;
    if (pool->report->errors > errors)
        report_leave(pool->report);
    if (program->broken)
        report_fail(pool->report, NOWHERE, "a rule file had faults, so the rules cannot be used");
    program_digest(program);
}
