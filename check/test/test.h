// Running `test` blocks.
#ifndef RW_CHECK_TEST_TEST_H
#define RW_CHECK_TEST_TEST_H

#include "passes/rule_set.h"
#include "rewrite/rewrite.h"

typedef struct TestCounts {
    size_t passed, failed;
} TestCounts;

// Runs the tests of the file of that name, or of all files for NULL. Each expectation that is not
// met is an error in the report; this fails only when nothing more can be done.
TestCounts run_tests(Report *report, const RuleSet *set, const char *file, const Host *host);

// Reports the faults in every block and in its graphs, but runs nothing.
void check_test_blocks(Report *report, const Program *program);

#endif
