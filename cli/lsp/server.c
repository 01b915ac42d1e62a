// JSON-RPC, and the life of a session from `initialize` to `exit`.
#include "cli/lsp/server.h"

#include "cli/lsp/memory.h"

json_t *request_fail(Request *request, ErrorCode code, const char *message) {
    free(request->error);
    request->code = code;
    request->error = copy_or_exit(message);
    return NULL;
}

// Takes over the reference to `message`.
static void send_message(const Server *server, json_t *message) {
    char *body = json_to_text(message);
    transport_send(server->transport, body);
    free(body);
}

json_t *client_capability(const Server *server, const char *path) {
    json_t *value = json_object_get(server->capabilities, "textDocument");
    for (; *path; path += *path == '.') {
        size_t size = strcspn(path, ".");
        value = json_object_getn(value, path, size);
        path += size;
    }
    return value;
}

static json_t *server_capabilities(void) {
    static const char text[] =
        "{\"textDocumentSync\": {\"openClose\": true, \"change\": 2, \"save\": true},"
        " \"completionProvider\": {\"triggerCharacters\": [\".\", \"\\\"\", \"/\"]},"
        " \"signatureHelpProvider\": {\"triggerCharacters\": [\"(\", \",\", \"=\"]},"
        " \"codeActionProvider\": {\"codeActionKinds\": [\"quickfix\"]},"
        " \"renameProvider\": {\"prepareProvider\": true},"
        " \"hoverProvider\": true,"
        " \"definitionProvider\": true,"
        " \"referencesProvider\": true,"
        " \"documentHighlightProvider\": true,"
        " \"documentSymbolProvider\": true,"
        " \"workspaceSymbolProvider\": true,"
        " \"documentFormattingProvider\": true,"
        " \"workspace\": {\"workspaceFolders\": {\"supported\": true, \"changeNotifications\": "
        "true}}}";
    return json_loads(text, 0, NULL);
}

static json_t *on_initialize(Request *request) {
    Server *server = request->server;
    if (!json_is_object(request->params))
        return request_fail(request, ERROR_INVALID_PARAMS, "expected an object");
    server->capabilities = json_incref(json_object_get(request->params, "capabilities"));
    add_project_folders(server, json_object_get(request->params, "workspaceFolders"));
    if (!server->folders.count) {
        json_t *root = json_pack("[{s:O?}]", "uri", json_object_get(request->params, "rootUri"));
        add_project_folders(server, root);
        json_decref(root);
    }
    server->phase = PHASE_RUNNING;
    return json_pack("{s:o, s:{s:s, s:s}}", "capabilities", server_capabilities(), "serverInfo",
                     "name", "rewright", "version", rw_version());
}

static json_t *on_shutdown(Request *request) {
    check_documents(request->server, PATIENCE_ENDLESS);
    request->server->phase = PHASE_SHUT_DOWN;
    return NULL;
}

typedef struct Method {
    const char *name;
    Handler *handle;
} Method;

static const Method requests[] = {
    {"initialize", on_initialize},
    {"shutdown", on_shutdown},
    {"textDocument/codeAction", on_code_action},
    {"textDocument/completion", on_completion},
    {"textDocument/definition", on_definition},
    {"textDocument/documentHighlight", on_highlight},
    {"textDocument/documentSymbol", on_document_symbols},
    {"textDocument/formatting", on_formatting},
    {"textDocument/hover", on_hover},
    {"textDocument/prepareRename", on_prepare_rename},
    {"textDocument/references", on_references},
    {"textDocument/rename", on_rename},
    {"textDocument/signatureHelp", on_signature_help},
    {"workspace/symbol", on_workspace_symbols},
    {0},
};

// `$/cancelRequest` is not here: a request has been answered before the next message is read.
static const Method notifications[] = {
    {"textDocument/didChange", on_change},
    {"textDocument/didClose", on_close},
    {"textDocument/didOpen", on_open},
    {"textDocument/didSave", on_save},
    {"workspace/didChangeWatchedFiles", on_disk_change},
    {"workspace/didChangeWorkspaceFolders", on_folder_change},
    {0},
};

static Handler *find_handler(const Method *methods, const char *name) {
    while (methods->name && strcmp(methods->name, name) != 0)
        methods++;
    return methods->handle;
}

// `id` may be NULL, where the message gives none.
static void send_error(Server *server, json_t *id, ErrorCode code, const char *message) {
    send_message(server, json_pack("{s:s, s:O?, s:{s:i, s:o}}", "jsonrpc", "2.0", "id", id, "error",
                                   "code", (int)code, "message", text_to_json(message)));
}

static json_t *carry_out(Request *request, const char *method) {
    Server *server = request->server;
    Handler *handle = find_handler(requests, method);
    if (server->phase == PHASE_SHUT_DOWN)
        return request_fail(request, ERROR_INVALID_REQUEST, "the server has been shut down");
    if (server->phase == PHASE_NEW && handle != on_initialize)
        return request_fail(request, ERROR_NOT_INITIALIZED, "'initialize' must come first");
    if (server->phase == PHASE_RUNNING && handle == on_initialize)
        return request_fail(request, ERROR_INVALID_REQUEST, "the server is initialized already");
    if (!handle)
        return request_fail(request, ERROR_NO_METHOD, "there is no such method");
    check_documents(server, PATIENCE_BRIEF);
    return handle(request);
}

static void take_request(Request *request, const char *method, json_t *id) {
    json_t *result = carry_out(request, method);
    if (request->error)
        send_error(request->server, id, request->code, request->error);
    else
        send_message(request->server,
                     json_pack("{s:s, s:O, s:o?}", "jsonrpc", "2.0", "id", id, "result", result));
}

// A notification can have no answer, so its fault goes to the editor's log.
static void take_notification(Request *request, const char *method) {
    enum { MESSAGE_IS_ERROR = 1 };
    Server *server = request->server;
    Handler *handle = find_handler(notifications, method);
    server->wants_exit = strcmp(method, "exit") == 0;
    if (handle && server->phase == PHASE_RUNNING)
        handle(request);
    if (request->error)
        send_message(server, json_pack("{s:s, s:s, s:{s:i, s:s++}}", "jsonrpc", "2.0", "method",
                                       "window/logMessage", "params", "type", MESSAGE_IS_ERROR,
                                       "message", method, ": ", request->error));
}

static void take_message(Server *server, json_t *message) {
    const char *version = json_string_value(json_object_get(message, "jsonrpc"));
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id");
    bool has_valid_id = json_is_number(id) || json_is_string(id);
    bool is_response = json_object_get(message, "result") || json_object_get(message, "error");
    if (is_response && !method)
        return; // the server asks nothing, and must not answer an answer
    Request request = {server, .params = json_object_get(message, "params")};
    if (!version || strcmp(version, "2.0") != 0 || !method || (id && !has_valid_id))
        send_error(server, has_valid_id ? id : NULL, ERROR_INVALID_REQUEST,
                   "expected an object with \"jsonrpc\": \"2.0\", a method, and for a request a "
                   "number or a string as its id");
    else if (id)
        take_request(&request, method, id);
    else
        take_notification(&request, method);
    free(request.error);
}

static void take_received(Server *server, Received received) {
    if (received.fault) {
        send_error(server, NULL, ERROR_PARSE, received.fault);
        return;
    }
    json_error_t error;
    json_t *message =
        json_loadb(received.data, received.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (message)
        take_message(server, message);
    else
        send_error(server, NULL, ERROR_PARSE, error.text);
    json_decref(message);
}

static void take_messages(Server *server) {
    Transport *transport = server->transport;
    while (!server->wants_exit && !transport->is_broken) {
        if (server->phase == PHASE_RUNNING && !transport_has_message(transport))
            check_documents(server, PATIENCE_WHILE_IDLE);
        Received received;
        if (!transport_receive(transport, &received))
            return;
        take_received(server, received);
    }
}

Status serve(rw_context *context, Workspace workspace, Transport *transport) {
    json_set_alloc_funcs(take_or_exit, free);
    Server server = {transport, context, .workspace = workspace, .published = json_object()};
    add_project_folders(&server, NULL);
    take_messages(&server);
    bool ended_well = server.phase == PHASE_SHUT_DOWN && !transport->is_broken;
    free_documents(&server);
    json_decref(server.capabilities);
    json_decref(server.published);
    return ended_well ? STATUS_FINE : STATUS_FAULT;
}
