#include "check/common/attempt.h"

bool attempt_quietly(Report *report, void (*body)(void *), void *argument) {
    Report before = *report;
    if (report_guard(report, body, argument))
        return true;
    leave_if_fatal(report);
    report_clear(&(Report){.first = before.last ? before.last->next : report->first});
    *report = before;
    if (report->last)
        report->last->next = NULL;
    return false;
}

Value extern_unknown(void *user, Analysis *analysis, const char *name, Value arguments) {
    (void)user, (void)analysis, (void)name, (void)arguments;
    return UNKNOWN_VALUE;
}
