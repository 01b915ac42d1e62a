#include "check/lint.h"

#include "check/test.h"

typedef struct Job {
    const RuleSet *set;
    Pool pool;
} Job;

static void lint_each_rule(Pool *pool, const Program *program) {
    for (uint32_t i = 0; i < program->rules.count; i++) {
        const Rule *rule = program->rules.items[i];
        PoolMark mark = pool_mark(pool);
        Certainties certainties;
        lint_unused_in_rule(pool, rule);
        if (lint_pattern(pool, rule, &certainties)) {
            lint_kinds(pool, rule, &certainties);
            lint_guards(pool, rule, &certainties);
        }
        pool_release(pool, mark);
    }
}

static void lint(void *argument) {
    Job *job = argument;
    const Program *program = &job->set->program;
    bool compiled = job->set->state == RULES_COMPILED;
    pool_take(&job->pool, 1); // so that releasing it keeps a chunk
    for (uint32_t i = 0; compiled && i < program->declarations.count; i++)
        if (program->declarations.items[i]->kind == SYNTAX_PATTERN)
            lint_unused_in_pattern(&job->pool, program, program->declarations.items[i]);
    lint_each_rule(&job->pool, program);
    lint_shadows(&job->pool, program);
    if (compiled)
        lint_loops(&job->pool, job->set);
}

void lint_rules(Report *report, const RuleSet *set) {
    check_test_blocks(report, &set->program);
    Job job = {set, {.report = report}};
    bool finished = report_guard(report, lint, &job);
    pool_free(&job.pool);
    if (!finished)
        report_leave(report);
}
