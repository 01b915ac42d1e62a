// Checking documents between messages, and publishing what is found.
//
// Each open document is checked as `rewright check` would check it, so a file may have diagnostics
// from its own check and from those of its importers. The editor is sent their union.
//
// A check gives way to a message that comes in, and starts again later. So a burst of edits is
// checked once, and a request does not wait for a large file or a slow test.
#include <string.h>
#include <time.h>

#include "cli/lsp/server.h"

enum {
    SEVERITY_IS_ERROR = 1,
    SEVERITY_IS_WARNING = 2,
    BRIEF_MILLISECONDS = 10,
    CALLS_A_LOOK = 16, // looking at the clock or the input is a system call
};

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

static json_t *problem_to_json(const Server *server, const Problem *problem) {
    json_t *json =
        json_pack("{s:o, s:i, s:s, s:o}", "range", range_to_json(problem->place.range), "severity",
                  problem->is_error ? SEVERITY_IS_ERROR : SEVERITY_IS_WARNING, "source", "rewright",
                  "message", text_to_json(problem->message));
    if (problem->notes.count)
        json_object_set_new(json, "relatedInformation", notes_to_json(server, problem));
    return json;
}

// A finding is an array: the diagnostic, and then the title and the edit of its fix if it has one.
static json_t *finding_to_json(const Server *server, const Problem *problem) {
    const QuickFix *fix = &problem->fix;
    if (!fix->title)
        return json_pack("[o]", problem_to_json(server, problem));
    return json_pack("[o, o, o]", problem_to_json(server, problem), text_to_json(fix->title),
                     edit_to_json(fix->range, fix->text));
}

static json_t *group_by_uri(const Server *server, const Checkup *checkup) {
    json_t *found = json_object();
    for (size_t i = 0; i < checkup->problems.count; i++) {
        const Problem *problem = &checkup->problems.items[i];
        json_array_append_new(array_for_file(server, found, problem->place.file),
                              finding_to_json(server, problem));
    }
    return found;
}

static bool is_among_first(json_t *array, size_t count, json_t *item) {
    for (size_t i = 0; i < count; i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return false;
}

static json_t *all_found_in(const Server *server, const char *uri) {
    json_t *all = json_array();
    for (size_t i = 0; i < server->document_count; i++) {
        json_t *found = json_object_get(server->documents[i].found, uri);
        size_t earlier = json_array_size(all);
        for (size_t j = 0; j < json_array_size(found); j++)
            if (!is_among_first(all, earlier, json_array_get(found, j)))
                json_array_append(all, json_array_get(found, j));
    }
    return all;
}

// Takes over the reference to `findings`.
static void send_diagnostics(Server *server, const char *uri, json_t *findings) {
    json_t *diagnostics = json_array();
    for (size_t i = 0; i < json_array_size(findings); i++)
        json_array_append(diagnostics, json_array_get(json_array_get(findings, i), 0));
    if (json_array_size(findings))
        json_object_set(server->published, uri, findings);
    else
        json_object_del(server->published, uri);
    json_decref(findings);
    json_t *params = json_pack("{s:s, s:o}", "uri", uri, "diagnostics", diagnostics);
    const Document *document = document_at(server, uri);
    if (document)
        json_object_set_new(params, "version", json_integer(document->version));
    server_notify(server, "textDocument/publishDiagnostics", params);
}

static void publish_if_changed(Server *server, const char *uri) {
    const Document *document = document_at(server, uri);
    if (document && document->is_edited && strcmp(document->uri, uri) == 0)
        return; // its own check is to come
    json_t *all = all_found_in(server, uri);
    json_t *shown = json_object_get(server->published, uri);
    if (shown ? !json_equal(shown, all) : json_array_size(all) > 0)
        send_diagnostics(server, uri, all);
    else
        json_decref(all);
}

static void publish_each(Server *server, json_t *found) {
    for (void *at = json_object_iter(found); at; at = json_object_iter_next(found, at))
        publish_if_changed(server, json_object_iter_key(at));
}

// Takes over the reference to `found`.
static void replace_found(Server *server, Document *document, json_t *found) {
    json_t *earlier = document->found;
    document->found = found;
    if (document->is_edited)
        send_diagnostics(server, document->uri, all_found_in(server, document->uri));
    json_object_update_missing(earlier, found);
    publish_each(server, earlier);
    json_decref(earlier);
    document->is_stale = document->is_edited = false;
}

void retract_diagnostics(Server *server, Document *document) {
    replace_found(server, document, json_object());
}

void mark_stale(Server *server, Document *changed) {
    for (size_t i = 0; i < server->document_count; i++) {
        server->documents[i].is_stale = true;
        if (changed) // those places are gone
            json_object_del(server->documents[i].found, changed->uri);
    }
    if (changed)
        changed->is_edited = true;
}

// ---- Checking ----

// One go at the stale documents.
typedef struct CheckRound {
    Server *server;
    Patience patience;
    clock_t start;
    unsigned calls;
} CheckRound;

static bool is_brief_since(clock_t start) {
    return clock() - start < BRIEF_MILLISECONDS * CLOCKS_PER_SEC / 1000;
}

static bool round_goes_on(void *argument) {
    CheckRound *round = argument;
    if (round->patience == PATIENCE_ENDLESS || ++round->calls % CALLS_A_LOOK != 0)
        return true;
    if (round->patience == PATIENCE_WHILE_IDLE)
        return !transport_has_message(round->server->transport);
    return is_brief_since(round->start);
}

// False if it was interrupted.
static bool check_document(CheckRound *round, Document *document) {
    Server *server = round->server;
    clock_t start = clock();
    Checkup checkup = {round_goes_on, .user = round};
    if (!editor_check(server->context, &(Question){&server->workspace, .file = document->name},
                      &checkup))
        complain("out of memory while checking %s", document->name);
    if (!checkup.was_stopped) {
        document->is_slow = !is_brief_since(start);
        replace_found(server, document, group_by_uri(server, &checkup));
    } else if (round->patience == PATIENCE_BRIEF) {
        document->is_slow = true;
    }
    return !checkup.was_stopped;
}

// Those that were edited go first.
static Document *next_to_check(const CheckRound *round) {
    Document *next = NULL;
    for (size_t i = 0; i < round->server->document_count; i++) {
        Document *document = &round->server->documents[i];
        if (!document->is_stale || (round->patience == PATIENCE_BRIEF && document->is_slow))
            continue;
        if (document->is_edited)
            return document;
        next = next ? next : document;
    }
    return next;
}

void check_documents(Server *server, Patience patience) {
    CheckRound round = {server, patience, .start = clock()};
    Document *document = next_to_check(&round);
    while (document && check_document(&round, document))
        document = next_to_check(&round);
}

// ---- Quick fixes ----

static bool is_before(TextPosition a, TextPosition b) {
    return a.line < b.line || (a.line == b.line && a.character < b.character);
}

static bool touches(json_t *diagnostic, TextRange range) {
    TextRange own;
    return range_from_json(json_object_get(diagnostic, "range"), &own) &&
           !is_before(own.end, range.start) && !is_before(range.end, own.start);
}

json_t *on_code_action(Request *request) {
    Server *server = request->server;
    const char *uri = requested_uri(request);
    TextRange range;
    if (!uri || !range_from_json(json_object_get(request->params, "range"), &range))
        return request_fail(request, ERROR_INVALID_PARAMS, "expected a textDocument and a range");
    json_t *actions = json_array();
    json_t *only = json_object_get(json_object_get(request->params, "context"), "only");
    if (json_array_size(only) && !array_has_string(only, "quickfix"))
        return actions;
    Document *document = document_at(server, uri);
    if (document && document->is_edited)
        check_document(&(CheckRound){server, .patience = PATIENCE_ENDLESS}, document);
    json_t *shown = json_object_get(server->published, document ? document->uri : uri);
    for (size_t i = 0; i < json_array_size(shown); i++) {
        json_t *diagnostic = NULL;
        json_t *title = NULL;
        json_t *edit = NULL;
        bool has_fix =
            json_unpack(json_array_get(shown, i), "[o, o, o]", &diagnostic, &title, &edit) == 0;
        if (has_fix && touches(diagnostic, range))
            json_array_append_new(actions,
                                  json_pack("{s:O, s:s, s:[O], s:b, s:{s:{s:[O]}}}", "title", title,
                                            "kind", "quickfix", "diagnostics", diagnostic,
                                            "isPreferred", true, "edit", "changes", uri, edit));
    }
    return actions;
}
