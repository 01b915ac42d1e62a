// Work whose failure should not end the checking.
#ifndef RW_CHECK_COMMON_ATTEMPT_H
#define RW_CHECK_COMMON_ATTEMPT_H

#include "eval/analysis.h"

// After a guard has caught a failure and cleaned up: leaves too, if no one should carry on.
static inline void leave_if_fatal(Report *report) {
    if (report_is_fatal(report))
        report_leave(report);
}

// Runs `body`. If it fails, and the failure is not fatal, its diagnostics are dropped.
bool attempt_quietly(Report *report, void (*body)(void *), void *argument);

// A Host's `call_extern`, for matches that no run has made.
Value extern_unknown(void *user, Analysis *analysis, const char *name, Value arguments);

#endif
