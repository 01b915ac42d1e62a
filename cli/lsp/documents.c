// The open files and the project's folders, as the editor reports them.
#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

Document *document_named(const Server *server, const char *name) {
    for (size_t i = 0; i < server->document_count; i++)
        if (strcmp(server->documents[i].name, name) == 0)
            return &server->documents[i];
    return NULL;
}

static Document *document_at(const Server *server, const char *uri) {
    char *name = name_of_uri(uri);
    Document *document = document_named(server, name);
    free(name);
    return document;
}

static json_t *document_member(const Request *request, const char *key) {
    return json_object_get(json_object_get(request->params, "textDocument"), key);
}

const char *requested_uri(Request *request) {
    const char *uri = json_string_value(document_member(request, "uri"));
    if (!uri)
        request_fail(request, ERROR_INVALID_PARAMS, "expected a textDocument with a uri");
    return uri;
}

Document *requested_document(Request *request) {
    const char *uri = requested_uri(request);
    Document *document = uri ? document_at(request->server, uri) : NULL;
    if (uri && !document)
        request_fail(request, ERROR_INVALID_PARAMS, "the document is not open");
    return document;
}

static void list_open_files(Server *server) {
    size_t count = server->document_count;
    server->open_files = resize_or_exit(server->open_files, count * sizeof(OpenFile));
    for (size_t i = 0; i < count; i++) {
        const Document *document = &server->documents[i];
        server->open_files[i] = (OpenFile){document->name, document->text, document->size};
    }
    server->workspace.open.items = server->open_files;
    server->workspace.open.count = count;
}

static void replace_text(Document *document, size_t start, size_t end, const json_t *text) {
    size_t size = json_string_length(text);
    size_t rest = document->size - end;
    if (size > end - start)
        document->text = resize_or_exit(document->text, start + size + rest);
    memmove(document->text + start + size, document->text + end, rest);
    memcpy(document->text + start, json_string_value(text), size);
    document->size = start + size + rest;
}

static void finish_edit(Request *request, Document *document) {
    document->version = json_integer_value(document_member(request, "version"));
    list_open_files(request->server);
    mark_stale(request->server, document);
}

static Document *add_document(Server *server, const char *uri) {
    size_t count = ++server->document_count;
    server->documents = resize_or_exit(server->documents, count * sizeof(Document));
    server->documents[count - 1] =
        (Document){copy_or_exit(uri), name_of_uri(uri), .text = take_or_exit(0)};
    return &server->documents[count - 1];
}

json_t *on_open(Request *request) {
    const char *uri = requested_uri(request);
    json_t *text = document_member(request, "text");
    if (!uri || !json_is_string(text))
        return request_fail(request, ERROR_INVALID_PARAMS, "expected a uri and a text");
    Document *document = document_at(request->server, uri);
    if (!document)
        document = add_document(request->server, uri);
    replace_text(document, 0, document->size, text);
    finish_edit(request, document);
    return NULL;
}

static bool has_range(json_t *change) {
    json_t *range = json_object_get(change, "range");
    return range && !json_is_null(range);
}

static bool are_changes(json_t *changes) {
    for (size_t i = 0; i < json_array_size(changes); i++) {
        json_t *change = json_array_get(changes, i);
        if (!json_is_string(json_object_get(change, "text")))
            return false;
        if (has_range(change) &&
            !range_from_json(json_object_get(change, "range"), &(TextRange){0}))
            return false;
    }
    return json_is_array(changes);
}

static void apply_change(Document *document, json_t *change) {
    size_t start = 0;
    size_t end = document->size;
    TextRange range;
    if (range_from_json(json_object_get(change, "range"), &range)) {
        start = text_offset(document->text, document->size, range.start);
        end = text_offset(document->text, document->size, range.end);
    }
    replace_text(document, start, end < start ? start : end, json_object_get(change, "text"));
}

json_t *on_change(Request *request) {
    Document *document = requested_document(request);
    json_t *changes = json_object_get(request->params, "contentChanges");
    if (!document)
        return NULL;
    if (!are_changes(changes))
        return request_fail(request, ERROR_INVALID_PARAMS,
                            "expected contentChanges, each with a text and perhaps a range");
    for (size_t i = 0; i < json_array_size(changes); i++)
        apply_change(document, json_array_get(changes, i));
    finish_edit(request, document);
    return NULL;
}

// An editor that watches no files says nothing else of the disk.
json_t *on_save(Request *request) {
    mark_stale(request->server, requested_document(request));
    return NULL;
}

json_t *on_disk_change(Request *request) {
    mark_stale(request->server, NULL);
    return NULL;
}

static void free_document(Document *document) {
    free(document->uri);
    free(document->name);
    free(document->text);
    findings_free(document->found);
}

json_t *on_close(Request *request) {
    Server *server = request->server;
    Document *document = requested_document(request);
    if (!document)
        return NULL;
    mark_stale(server, document);
    retract_diagnostics(server, document);
    free_document(document);
    *document = server->documents[--server->document_count];
    list_open_files(server);
    return NULL;
}

// ---- Folders ----

// The caller frees it. NULL unless the folder is on this machine.
static char *folder_path(json_t *folder) {
    const char *uri = json_string_value(json_object_get(folder, "uri"));
    char *path = name_of_uri(uri ? uri : "");
    if (path[0] != '/') {
        free(path);
        return NULL;
    }
    size_t size = strlen(path);
    if (path[size - 1] == '/')
        path[size - 1] = '\0';
    return path;
}

void add_project_folders(Server *server, json_t *folders) {
    StringList *list = &server->folders;
    size_t most = list->count + json_array_size(folders) + 1;
    list->items = resize_or_exit((void *)list->items, most * sizeof *list->items);
    for (size_t i = 0; i < json_array_size(folders); i++) {
        char *path = folder_path(json_array_get(folders, i));
        if (path)
            list->items[list->count++] = path;
    }
    list->items[list->count] = NULL;
    server->workspace.folders = (const char *const *)list->items;
}

static void remove_folder(StringList *list, json_t *folder) {
    char *path = folder_path(folder);
    for (size_t i = list->count; path && i-- > 0;) {
        if (strcmp(list->items[i], path) == 0) {
            free(list->items[i]);
            list->items[i] = list->items[--list->count];
        }
    }
    free(path);
}

json_t *on_folder_change(Request *request) {
    json_t *event = json_object_get(request->params, "event");
    json_t *removed = json_object_get(event, "removed");
    for (size_t i = 0; i < json_array_size(removed); i++)
        remove_folder(&request->server->folders, json_array_get(removed, i));
    add_project_folders(request->server, json_object_get(event, "added"));
    return on_disk_change(request);
}

void free_documents(Server *server) {
    for (size_t i = 0; i < server->document_count; i++)
        free_document(&server->documents[i]);
    free(server->documents);
    free(server->open_files);
    for (size_t i = 0; i < server->folders.count; i++)
        free(server->folders.items[i]);
    free((void *)server->folders.items);
}
