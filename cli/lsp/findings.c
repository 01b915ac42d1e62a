#include "cli/lsp/findings.h"

#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

#define POSITION "{\"line\":%u,\"character\":%u}"
#define DIAGNOSTIC                                                                                 \
    "{\"range\":{\"start\":" POSITION ",\"end\":" POSITION                                         \
    "},\"severity\":%d,\"source\":\"rewright\",\"message\":%s%s%s}"
#define NOTES_KEY ",\"relatedInformation\":"

enum { SEVERITY_IS_ERROR = 1, SEVERITY_IS_WARNING = 2, MOST_DIGITS = 10 };

static json_t *notes_to_json(const Server *server, const Problem *problem) {
    json_t *notes = json_array();
    for (size_t i = 0; i < problem->notes.count; i++) {
        const ProblemNote *note = &problem->notes.items[i];
        json_array_append_new(notes, json_pack("{s:o, s:o}", "location",
                                               location_to_json(server, note->place), "message",
                                               text_to_json(note->message)));
    }
    return notes;
}

static char *diagnostic_text(const Server *server, const Problem *problem) {
    char *message = json_to_text(text_to_json(problem->message));
    char *notes =
        problem->notes.count ? json_to_text(notes_to_json(server, problem)) : copy_or_exit("");
    size_t size = sizeof DIAGNOSTIC + sizeof NOTES_KEY + (size_t)4 * MOST_DIGITS + strlen(message) +
                  strlen(notes);
    char *text = take_or_exit(size);
    TextRange range = problem->place.range;
    (void)snprintf(text, size, DIAGNOSTIC, range.start.line, range.start.character, range.end.line,
                   range.end.character, problem->is_error ? SEVERITY_IS_ERROR : SEVERITY_IS_WARNING,
                   message, notes[0] ? NOTES_KEY : "", notes);
    free(notes);
    free(message);
    return text;
}

static Finding finding_of(const Server *server, const Problem *problem) {
    Finding finding = {.file = copy_or_exit(problem->place.file),
                       .range = problem->place.range,
                       .diagnostic = diagnostic_text(server, problem)};
    if (problem->fix.title) {
        finding.fix_title = copy_or_exit(problem->fix.title);
        finding.fix_text = copy_or_exit(problem->fix.text);
        finding.fix_range = problem->fix.range;
    }
    return finding;
}

Findings findings_of(const Server *server, const Checkup *checkup) {
    size_t count = checkup->problems.count;
    Findings findings = {take_or_exit(count * sizeof(Finding)), count};
    for (size_t i = 0; i < count; i++)
        findings.items[i] = finding_of(server, &checkup->problems.items[i]);
    return findings;
}

static void free_finding(Finding *finding) {
    free(finding->file);
    free(finding->diagnostic);
    free(finding->fix_title);
    free(finding->fix_text);
}

void findings_drop(Findings *findings, const char *file) {
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++) {
        if (strcmp(findings->items[i].file, file) == 0)
            free_finding(&findings->items[i]);
        else
            findings->items[kept++] = findings->items[i];
    }
    findings->count = kept;
}

void findings_free(Findings findings) {
    for (size_t i = 0; i < findings.count; i++)
        free_finding(&findings.items[i]);
    free(findings.items);
}

char *findings_to_text(Findings findings) {
    size_t size = sizeof "[]";
    for (size_t i = 0; i < findings.count; i++)
        size += strlen(findings.items[i].diagnostic) + strlen(",");
    char *text = take_or_exit(size);
    char *out = stpcpy(text, "[");
    for (size_t i = 0; i < findings.count; i++)
        out = stpcpy(stpcpy(out, i ? "," : ""), findings.items[i].diagnostic);
    (void)stpcpy(out, "]");
    return text;
}
