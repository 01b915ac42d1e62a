#include "tests/unit/support.h"

#include <stdio.h>

typedef struct Trial {
    TestBody *body;
    const void *argument;
    Pool pool;
} Trial;

static void run_trial(void *argument) {
    Trial *trial = argument;
    trial->body(&trial->pool, trial->argument);
}

static bool mentions(const Report *report, const char *text) {
    for (const Diagnostic *diagnostic = report->first; diagnostic; diagnostic = diagnostic->next)
        if (strstr(diagnostic->rendered, text))
            return true;
    return false;
}

void assert_outcome(TestBody *body, const void *argument, const char *error, const char *file,
                    unsigned line) {
    Report report = {0};
    Trial trial = {body, argument, {.report = &report}};
    bool succeeded = report_guard(&report, run_trial, &trial) && !report.errors;
    bool expected = error ? !succeeded && mentions(&report, error) : succeeded;
    if (!expected) {
        printf("%s:%u: expected %s, but got%s\n", file, line, error ? error : "no error",
               report.first ? ":" : " no diagnostic");
        for (const Diagnostic *found = report.first; found; found = found->next)
            printf("%s", found->rendered);
    }
    pool_free(&trial.pool);
    report_clear(&report);
    CU_assertImplementation(expected, line, error ? error : "no error", file, "", CU_FALSE);
}

void assert_text(const char *actual, const char *expected, const char *file, unsigned line) {
    bool same = actual && strcmp(actual, expected) == 0;
    if (!same)
        printf("%s:%u:\n  expected %s\n  but got  %s\n", file, line, expected,
               actual ? actual : "NULL");
    CU_assertImplementation(same, line, expected, file, "", CU_FALSE);
}

Span test_span(Pool *pool, const char *text) {
    Source *source = POOL_NEW(pool, Source);
    *source = (Source){"test", pool_strdup(pool, text), .size = (uint32_t)strlen(text)};
    return (Span){source, 0, source->size};
}
