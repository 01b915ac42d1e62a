#include "base/report.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/characters.h"
#include "base/system.h"

enum {
    MAX_MESSAGE = 2048,
    MAX_DIAGNOSTICS = 1000, // errors, and as many warnings; further ones are only counted
    MAX_NOTES = 5000,
    MAX_REPEATS = 10000,
    EXCERPT_REACH = 60, // bytes shown on each side of a fault in a long line
    EXCERPT_SIZE = 4 * EXCERPT_REACH + 32,
};

uint32_t count_line_ends(const char *text, size_t size) {
    uint32_t count = 0;
    const char *end = text + size;
    for (const char *at = text; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

Position span_position(Span span) {
    Position position = {.line = 1, .column = 1};
    const char *text = span.source->text;
    uint32_t start = span.start < span.source->size ? span.start : span.source->size;
    uint32_t counted = 0;
    if (span.source->lines_before) {
        position.line += span.source->lines_before[start / SOURCE_BLOCK];
        counted = start - start % SOURCE_BLOCK;
    }
    position.line += count_line_ends(text + counted, start - counted);
    position.line_start = start;
    while (position.line_start > 0 && text[position.line_start - 1] != '\n')
        position.line_start--;
    for (uint32_t i = position.line_start; i < start; i++)
        position.column += !continues_character(text[i]);
    return position;
}

// Writes the part of the line around the fault, and a caret under it.
static void write_excerpt(char *out, Span span, uint32_t line_start) {
    const char *text = span.source->text;
    uint32_t size = span.source->size;
    uint32_t at = span.start < size ? span.start : size;
    uint32_t from = at - line_start > EXCERPT_REACH ? at - EXCERPT_REACH : line_start;
    while (from < at && continues_character(text[from]))
        from++;
    uint32_t to = at;
    while (to < size && text[to] != '\n' && to - from < 2 * EXCERPT_REACH)
        to++;
    bool cut = to < size && text[to] != '\n';
    while (cut && to > at && continues_character(text[to]))
        to--;

    int indent = from > line_start ? 7 : 4;
    out += snprintf(out, 8, "%s", from > line_start ? "    ..." : "    ");
    for (uint32_t i = from; i < to; i++) {
        bool control = (unsigned char)text[i] < ' ' || text[i] == '\x7f';
        *out++ = (char)(control ? ' ' : text[i]);
        indent += i < at && !continues_character(text[i]);
    }
    (void)snprintf(out, (size_t)indent + 8, "%s\n%*s^\n", cut ? "..." : "", indent, "");
}

// A fault in a named pattern is met again at each use.
static bool is_repeated(const Report *report, const Diagnostic *new) {
    for (const Diagnostic *earlier = report->first; earlier; earlier = earlier->next)
        if (earlier->line == new->line && strcmp(earlier->rendered, new->rendered) == 0)
            return true;
    return false;
}

static void append(Report *report, Diagnostic *diagnostic) {
    if (report->last)
        report->last->next = diagnostic;
    else
        report->first = diagnostic;
    report->last = diagnostic;
    report->listed[diagnostic->severity]++;
}

static size_t stored_size(const char *string) {
    return string ? strlen(string) + 1 : 0;
}

// Copies a string, which may be NULL, to `*room`, and moves that past it.
static const char *store(char **room, const char *string) {
    if (!string)
        return NULL;
    const char *copy = memcpy(*room, string, stored_size(string));
    *room += stored_size(string);
    return copy;
}

static void record(Report *report, Severity severity, Span span, Fix fix, const char *message) {
    static const char *const labels[] = {"error", "warning", "note"};
    report->errors += severity == SEVERITY_ERROR;
    report->warnings += severity == SEVERITY_WARNING;
    if (report->listed[severity] == (severity == SEVERITY_NOTE ? MAX_NOTES : MAX_DIAGNOSTICS) ||
        report->repeats[severity] == MAX_REPEATS)
        return;

    Position position = {0};
    char place[32] = "";
    char excerpt[EXCERPT_SIZE] = "";
    const char *file = span.source ? span.source->name : "";
    if (span.source) {
        position = span_position(span);
        (void)snprintf(place, sizeof place, ":%u:%u: ", position.line, position.column);
        write_excerpt(excerpt, span, position.line_start);
    }
    size_t words_size = stored_size(file) + stored_size(message);
    size_t fix_size = stored_size(fix.wrong) + stored_size(fix.right);
    size_t rendered_size = words_size + strlen(place) + strlen(excerpt) + sizeof "warning: ";
    Diagnostic *made = system_resize(NULL, sizeof *made + words_size + fix_size + rendered_size);
    if (!made) {
        report->errors += severity != SEVERITY_ERROR;
        report->out_of_memory = true;
        return;
    }
    char *room = (char *)(made + 1);
    *made = (Diagnostic){
        .severity = severity, .line = position.line, .column = position.column, .span = span};
    made->file = store(&room, file);
    made->message = store(&room, message);
    made->fix.wrong = store(&room, fix.wrong);
    made->fix.right = store(&room, fix.right);
    (void)snprintf(room, rendered_size, "%s%s%s: %s\n%s", file, place, labels[severity], message,
                   excerpt);
    made->rendered = room;
    if (span.source && is_repeated(report, made)) {
        report->repeats[severity]++;
        system_free(made);
        return;
    }
    append(report, made);
    if (severity != SEVERITY_NOTE && report->listed[severity] == MAX_DIAGNOSTICS)
        record(report, SEVERITY_NOTE, NOWHERE, (Fix){0},
               severity == SEVERITY_ERROR ? "further errors are not listed"
                                          : "further warnings are not listed");
}

static void record_list(Report *report, Severity severity, Span span, Fix fix, const char *format,
                        va_list arguments) {
    char message[MAX_MESSAGE];
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): callers start the list
    if (vsnprintf(message, sizeof message, format, arguments) >= MAX_MESSAGE) {
        size_t end = MAX_MESSAGE - 4;
        while (end > 0 && continues_character(message[end]))
            end--;
        memcpy(message + end, "...", 4);
    }
    record(report, severity, span, fix, message);
}

void report_add_list(Report *report, Severity severity, Span span, const char *format,
                     va_list arguments) {
    record_list(report, severity, span, (Fix){0}, format, arguments);
}

void report_add_fixable(Report *report, Severity severity, Span span, Fix fix, const char *format,
                        ...) {
    va_list arguments;
    va_start(arguments, format);
    record_list(report, severity, span, fix, format, arguments);
    va_end(arguments);
}

void report_add(Report *report, Severity severity, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report_add_list(report, severity, span, format, arguments);
    va_end(arguments);
}

void report_fail(Report *report, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report_add_list(report, SEVERITY_ERROR, span, format, arguments);
    va_end(arguments);
    report_leave(report);
}

void report_out_of_memory(Report *report) {
    report->errors++;
    report->out_of_memory = true;
    report_leave(report);
}

void report_leave(Report *report) {
    assert(report->trap);
    longjmp(*report->trap, 1);
}

void report_fail_again(Report *report) {
    report->errors++;
    report_leave(report);
}

void report_poll(Report *report) {
    if (!report->keep_going || report->keep_going(report->user))
        return;
    report->stopped = true;
    report_fail_again(report);
}

static Diagnostic *last_note(Diagnostic *diagnostic) {
    while (diagnostic->next && diagnostic->next->severity == SEVERITY_NOTE)
        diagnostic = diagnostic->next;
    return diagnostic;
}

// The link in a sorted list at which the diagnostic belongs.
static Diagnostic **sorted_link(Diagnostic **link, const Diagnostic *new) {
    for (bool in_file = false; *link; link = &last_note(*link)->next) {
        const Diagnostic *at = *link;
        bool later = at->line != new->line ? at->line > new->line : at->column > new->column;
        bool same_file = strcmp(at->file, new->file) == 0;
        if (same_file ? later : in_file)
            break;
        in_file = same_file;
    }
    return link;
}

void report_sort(Report *report) {
    Diagnostic *rest = report->first;
    report->first = NULL;
    while (rest) {
        Diagnostic *head = rest;
        Diagnostic *tail = last_note(head);
        Diagnostic **link = sorted_link(&report->first, head);
        rest = tail->next;
        tail->next = *link;
        *link = head;
        if (!tail->next)
            report->last = tail;
    }
}

bool report_guard(Report *report, void (*body)(void *), void *argument) {
    jmp_buf trap;
    jmp_buf *outer = report->trap;
    report->trap = &trap;
    if (setjmp(trap)) {
        report->trap = outer;
        return false;
    }
    body(argument);
    report->trap = outer;
    return true;
}

void report_clear(Report *report) {
    while (report->first) {
        Diagnostic *next = report->first->next;
        system_free(report->first);
        report->first = next;
    }
    *report = (Report){.trap = report->trap};
}
