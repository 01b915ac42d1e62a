// Checking documents between messages, and publishing what is found.
//
// Each open document is checked as `rewright check` would check it, so a file may have diagnostics
// from its own check and from those of its importers. The editor is sent their union.
//
// A check gives way to a message that comes in, and starts again later. So a burst of edits is
// checked once, and a request does not wait for a large file or a slow test.
//
// All goes by a file's name, and not by its URI. An editor may spell that in another way than the
// server did before the file was opened, and to withdraw what the one had would clear the other.
#include <time.h>

#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

#define PUBLICATION                                                                                \
    "{\"jsonrpc\":\"2.0\",\"method\":\"textDocument/"                                              \
    "publishDiagnostics\",\"params\":{\"uri\":%s%s,\"diagnostics\":%s}}"

enum {
    BRIEF_MILLISECONDS = 10,
    CALLS_A_LOOK = 16, // looking at the clock or the input is a system call
};

// `set` is an object that only has keys. False if the key was in it.
static bool add_to_set(json_t *set, const char *key) {
    size_t before = json_object_size(set);
    json_object_set_new_nocheck(set, key, json_null());
    return json_object_size(set) > before;
}

// What all the checks have found in the file, each once. The caller frees only `items`.
static Findings all_found_in(const Server *server, const char *file) {
    size_t most = 0;
    for (size_t i = 0; i < server->document_count; i++)
        most += server->documents[i].found.count;
    Findings all = {.items = take_or_exit(most * sizeof(Finding))};
    json_t *seen = json_object();
    for (size_t i = 0; i < server->document_count; i++) {
        Findings found = server->documents[i].found;
        for (size_t j = 0; j < found.count; j++)
            if (strcmp(found.items[j].file, file) == 0 &&
                add_to_set(seen, found.items[j].diagnostic))
                all.items[all.count++] = found.items[j];
    }
    json_decref(seen);
    return all;
}

static void send_diagnostics(Server *server, const char *file, const char *diagnostics) {
    const Document *document = document_named(server, file);
    char version[40] = "";
    if (document)
        (void)snprintf(version, sizeof version, ",\"version\":%lld", (long long)document->version);
    char *uri = json_to_text(uri_to_json(server, file));
    size_t size = sizeof PUBLICATION + strlen(uri) + strlen(version) + strlen(diagnostics);
    char *message = take_or_exit(size);
    (void)snprintf(message, size, PUBLICATION, uri, version, diagnostics);
    transport_send(server->transport, message);
    free(message);
    free(uri);
}

// An editor that `is_waiting` hears even if nothing has changed.
static void publish(Server *server, const char *file, bool is_waiting) {
    Findings all = all_found_in(server, file);
    char *diagnostics = findings_to_text(all);
    const char *shown = json_string_value(json_object_get(server->published, file));
    if (is_waiting || strcmp(diagnostics, shown ? shown : "[]") != 0)
        send_diagnostics(server, file, diagnostics);
    if (all.count)
        json_object_set_new_nocheck(server->published, file, json_string_nocheck(diagnostics));
    else
        json_object_del(server->published, file);
    free(diagnostics);
    free(all.items);
}

// Publishes for the files of the findings that are not yet in the set `done`.
static void publish_each(Server *server, Findings findings, json_t *done) {
    for (size_t i = 0; i < findings.count; i++) {
        const char *file = findings.items[i].file;
        if (json_object_get(done, file))
            continue;
        add_to_set(done, file);
        const Document *document = document_named(server, file);
        if (!document || !document->is_edited) // else its own check is to come
            publish(server, file, false);
    }
}

// Takes over `found`.
static void replace_found(Server *server, Document *document, Findings found) {
    Findings earlier = document->found;
    document->found = found;
    publish(server, document->name, document->is_edited);
    document->is_stale = document->is_edited = false;
    json_t *done = json_object();
    add_to_set(done, document->name);
    publish_each(server, earlier, done);
    publish_each(server, found, done);
    json_decref(done);
    findings_free(earlier);
}

void retract_diagnostics(Server *server, Document *document) {
    replace_found(server, document, (Findings){0});
}

void mark_stale(Server *server, Document *changed) {
    for (size_t i = 0; i < server->document_count; i++) {
        server->documents[i].is_stale = true;
        if (changed) // those places are gone
            findings_drop(&server->documents[i].found, changed->name);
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
        replace_found(server, document, findings_of(server, &checkup));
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

static bool ranges_touch(TextRange a, TextRange b) {
    return !is_before(a.end, b.start) && !is_before(b.end, a.start);
}

static json_t *action_to_json(const Finding *finding, const char *uri) {
    return json_pack("{s:o, s:s, s:[o], s:b, s:{s:{s:[o]}}}", "title",
                     text_to_json(finding->fix_title), "kind", "quickfix", "diagnostics",
                     json_loads(finding->diagnostic, 0, NULL), "isPreferred", true, "edit",
                     "changes", uri, edit_to_json(finding->fix_range, finding->fix_text));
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
    char *file = name_of_uri(uri);
    Document *document = document_named(server, file);
    if (document && document->is_edited)
        check_document(&(CheckRound){server, .patience = PATIENCE_ENDLESS}, document);
    Findings all = all_found_in(server, file);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].fix_title && ranges_touch(all.items[i].range, range))
            json_array_append_new(actions, action_to_json(&all.items[i], uri));
    free(all.items);
    free(file);
    return actions;
}
