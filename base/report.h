// Diagnostics, and the way out of a failed operation.
//
// All memory belongs to a Pool, so a failure has nothing to release on its way out: report_fail
// jumps to the innermost report_guard. Every entry point of the library opens a guard, and so no
// jump crosses a host's frames. Code that holds anything else (a file, a half-made edit) must not
// allocate or fail while it does, or must open a guard of its own.
#ifndef RW_BASE_REPORT_H
#define RW_BASE_REPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { SOURCE_BLOCK = 4096 };

typedef struct Source {
    const char *name;
    const char *text; // UTF-8, with a NUL after the last byte
    uint32_t size;
    const uint32_t *lines_before; // the line ends before each SOURCE_BLOCK bytes; may be NULL
} Source;

// The bytes [start, end) of a source. With no source, it is no place at all.
typedef struct Span {
    const Source *source;
    uint32_t start, end;
} Span;

#define NOWHERE ((Span){0})

typedef struct Position {
    uint32_t line, column; // from 1; a column counts characters
    uint32_t line_start;   // a byte offset
} Position;

typedef enum Severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE } Severity;

// An edit that mends what a diagnostic is about, which an editor offers. All zeros is none.
typedef struct Fix {
    const char *wrong; // text that overlaps the diagnostic's place; NULL for just that place
    const char *right; // what to put there; "" removes it
} Fix;

typedef struct Diagnostic {
    struct Diagnostic *next;
    Severity severity;
    uint32_t line, column; // 0 when it has no place
    const char *file;      // "" when it has no place
    Span span;             // its source may have been freed since, so it can only be compared
    const char *message;
    const char *rendered; // "file:line:column: error: message", the line and a caret
    Fix fix;
} Diagnostic;

// One thread's diagnostics, in a list in the order of their making, and the place that a failure
// jumps to. The counts include diagnostics that were left off the list as repeats or as too many.
// All zeros is an empty report.
typedef struct Report {
    Diagnostic *first, *last;
    uint32_t errors, warnings;
    uint32_t listed[SEVERITY_NOTE + 1];  // by severity
    uint32_t repeats[SEVERITY_NOTE + 1]; // those that were not listed a second time
    bool out_of_memory;                  // also counted in `errors`; it has no Diagnostic
    bool stopped; // the host asked to stop, so no one should carry on after the failure
    jmp_buf *trap;
    bool (*keep_going)(void *user); // for report_poll; may be NULL
    void *user;
} Report;

void report_clear(Report *report);

// Whether no one should carry on after the latest failure.
static inline bool report_is_fatal(const Report *report) {
    return report->out_of_memory || report->stopped;
}

// Lets the report's owner stop long work on rules: that is a fatal failure, with no diagnostic.
void report_poll(Report *report);

// Runs `body`. False if it left through a failure.
bool report_guard(Report *report, void (*body)(void *), void *argument);

// Records a diagnostic and returns.
void report_add(Report *report, Severity severity, Span span, const char *format, ...)
    PRINTF_LIKE(4);
void report_add_list(Report *report, Severity severity, Span span, const char *format,
                     va_list arguments);
void report_add_fixable(Report *report, Severity severity, Span span, Fix fix, const char *format,
                        ...) PRINTF_LIKE(5);

_Noreturn void report_fail(Report *report, Span span, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void report_out_of_memory(Report *report);
// Leaves with the errors that are already recorded.
_Noreturn void report_leave(Report *report);
// Fails for a fault that was described when it was first met.
_Noreturn void report_fail_again(Report *report);

// Orders the diagnostics by file, as the files first appear, then by place. A note stays with the
// diagnostic before it.
void report_sort(Report *report);

Position span_position(Span span);
uint32_t count_line_ends(const char *text, size_t size);

#endif
