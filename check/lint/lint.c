#include "check/lint/lint.h"

#include "check/common/attempt.h"
#include "check/test/test.h"

typedef struct LintJob {
    const RuleSet *set;
    Pool pool;
} LintJob;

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

static void lint_globals(Pool *pool, const Program *program) {
    for (uint32_t i = 0; i < program->sound_globals.count; i++) {
        const Global *global = program->sound_globals.items[i];
        PoolMark mark = pool_mark(pool);
        if (global->syntax->kind == SYNTAX_PATTERN || global->syntax->kind == SYNTAX_DEF)
            lint_unused_in_global(pool, program, global->syntax);
        if (global->syntax->kind == SYNTAX_DEF)
            lint_kinds_in_def(pool, global);
        pool_release(pool, mark);
    }
}

static void lint_each_rule(Pool *pool, const Program *program) {
    for (uint32_t i = 0; i < program->rules.count; i++) {
        const Rule *rule = program->rules.items[i];
        PoolMark mark = pool_mark(pool);
        KnownBindings bindings;
        report_poll(pool->report);
        lint_unused_in_rule(pool, rule);
        lint_stages(pool, rule);
        if (lint_pattern(pool, rule, &bindings)) {
            lint_kinds(pool, rule, &bindings);
            lint_guards(pool, rule, &bindings);
        }
        pool_release(pool, mark);
    }
}

static void lint_faulty_rules(Pool *pool, const Program *program) {
    for (uint32_t i = 0; i < program->faulty_rules.count; i++) {
        PoolMark mark = pool_mark(pool);
        KnownBindings bindings;
        if (lint_pattern(pool, program->faulty_rules.items[i], &bindings))
            lint_kinds(pool, program->faulty_rules.items[i], &bindings);
        pool_release(pool, mark);
    }
}

// The rules that did compile, of a set that did not, with automata built for them alone.
typedef struct PartialRules {
    Program program;
    Automaton automata[STAGE_COUNT];
} PartialRules;

static void build_automata(void *argument) {
    PartialRules *partial = argument;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        automaton_build(&partial->automata[stage], &partial->program, stage);
}

static void lint_loops_of_partial_rules(Pool *pool, const Program *program) {
    PartialRules partial = {.program = *program};
    partial.program.pool = pool;
    if (attempt_quietly(pool->report, build_automata, &partial))
        lint_loops(pool, partial.automata);
}

static void lint(void *argument) {
    LintJob *job = argument;
    const Program *program = &job->set->program;
    pool_take(&job->pool, 1); // so that releasing it keeps a chunk
    lint_globals(&job->pool, program);
    lint_each_rule(&job->pool, program);
    lint_faulty_rules(&job->pool, program);
    lint_shadows(&job->pool, program);
    if (job->set->state == RULES_COMPILED)
        lint_loops(&job->pool, job->set->automata);
    else
        lint_loops_of_partial_rules(&job->pool, program);
}

void lint_rules(Report *report, const RuleSet *set) {
    check_test_blocks(report, &set->program);
    LintJob job = {set, {.report = report}};
    bool finished = report_guard(report, lint, &job);
    pool_free(&job.pool);
    if (!finished)
        report_leave(report);
}
