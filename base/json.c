#include "base/json.h"

#include <assert.h>

void json_key(Text *out, const char *key) {
    if (out->size && !strchr("[{ ", out->data[out->size - 1]))
        text_put(out, ", ");
    if (key) {
        text_json_string(out, key, strlen(key));
        text_put(out, ": ");
    }
}

void json_open(Text *out, const char *key, char bracket) {
    json_key(out, key);
    text_char(out, bracket);
}

void json_close(Text *out, char bracket) {
    assert(bracket == ']' || bracket == '}');
    text_char(out, bracket);
}

void json_text(Text *out, const char *key, const char *string) {
    json_key(out, key);
    if (string)
        text_json_string(out, string, strlen(string));
    else
        text_put(out, "null");
}

void json_int(Text *out, const char *key, int64_t integer) {
    json_key(out, key);
    text_integer(out, integer);
}

void json_bool(Text *out, const char *key, bool truth) {
    json_key(out, key);
    text_put(out, truth ? "true" : "false");
}

void json_place(Text *out, Span span) {
    Position position = span.source ? span_position(span) : (Position){0};
    json_text(out, "file", span.source ? span.source->name : NULL);
    json_int(out, "line", position.line);
    json_int(out, "column", position.column);
}

void json_report(Text *out, const Report *report) {
    static const char severities[][8] = {"error", "warning", "note"};
    uint32_t counts[COUNT_OF(severities)] = {0};
    json_open(out, NULL, '{');
    json_int(out, "version", JSON_VERSION);
    json_open(out, "diagnostics", '[');
    for (const Diagnostic *at = report->first; at; at = at->next) {
        counts[at->severity]++;
        json_open(out, NULL, '{');
        json_text(out, "severity", severities[at->severity]);
        json_text(out, "file", at->line ? at->file : NULL);
        json_int(out, "line", at->line);
        json_int(out, "column", at->column);
        json_text(out, "message", at->message);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_int(out, "errors", counts[SEVERITY_ERROR] + report->out_of_memory);
    json_int(out, "warnings", counts[SEVERITY_WARNING]);
    json_close(out, '}');
    text_char(out, '\n');
}
