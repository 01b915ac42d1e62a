// Faults that show in the rules themselves, with no graph and no PyTorch.
#ifndef RW_CHECK_LINT_H
#define RW_CHECK_LINT_H

#include "dsl/program.h"

// Adds errors and warnings to the report. The program has been through program_compile, which may
// have failed: the rules that it did compile are checked.
void lint_program(Report *report, const Program *program);

#endif
