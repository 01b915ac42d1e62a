#include "check/lint.h"

#include "check/test.h"

void lint_program(Report *report, const Program *program) {
    check_test_blocks(report, program);
}
