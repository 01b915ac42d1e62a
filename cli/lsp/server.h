// The language server's state, and what its files share.
#ifndef RW_CLI_LSP_SERVER_H
#define RW_CLI_LSP_SERVER_H

#include <jansson.h>

#include "cli/lsp/findings.h"
#include "cli/lsp/transport.h"

typedef enum ErrorCode {
    ERROR_PARSE = -32700,
    ERROR_INVALID_REQUEST = -32600,
    ERROR_NO_METHOD = -32601,
    ERROR_INVALID_PARAMS = -32602,
    ERROR_INTERNAL = -32603,
    ERROR_NOT_INITIALIZED = -32002,
    ERROR_REQUEST_FAILED = -32803,
} ErrorCode;

// A file that the editor has open. It owns all that it points to.
typedef struct Document {
    char *uri;  // as the editor spelled it
    char *name; // for the engine
    char *text;
    size_t size;
    json_int_t version;
    Findings found; // by its latest check: in it and in its imports
    bool is_stale;  // some file has changed since then
    bool is_edited; // this one has, so the editor is waiting to hear
    bool is_slow;   // its check takes too long to make a request wait for it
} Document;

// Strings that it owns, then NULL.
typedef struct StringList {
    char **items;
    size_t count;
} StringList;

typedef enum Phase { PHASE_NEW, PHASE_RUNNING, PHASE_SHUT_DOWN } Phase;

// One thread takes the messages in order, and answers each request at once. Documents are checked
// in between: see diagnostics.c.
typedef struct Server {
    Transport *transport;
    rw_context *context;
    Phase phase;
    bool wants_exit;
    json_t *capabilities; // the client's
    Document *documents;
    size_t document_count;
    OpenFile *open_files; // the documents, as `workspace` has them
    StringList folders;
    Workspace workspace;
    json_t *published; // by file, the text of the diagnostics that the editor shows
} Server;

// A request or a notification, and why it failed if it did.
typedef struct Request {
    Server *server;
    json_t *params;
    ErrorCode code;
    char *error;
} Request;

// Gives the result. NULL is the JSON null, unless the request has failed.
typedef json_t *Handler(Request *request);

// ---- server.c ----

// Runs a whole session. The workspace has no open files or folders yet.
Status serve(rw_context *context, Workspace workspace, Transport *transport);
// Always NULL, so that a handler can return it.
json_t *request_fail(Request *request, ErrorCode code, const char *message);
// What the client has declared under "textDocument", by a path such as "hover.contentFormat".
json_t *client_capability(const Server *server, const char *path);

// ---- uris.c ----

// The caller frees these.
char *name_of_uri(const char *uri);
char *uri_of_path(const char *path);

// ---- values.c ----

json_t *text_to_json(const char *text); // bytes that are no UTF-8 become U+FFFD
json_t *range_to_json(TextRange range);
json_t *edit_to_json(TextRange range, const char *text);
// A file of the library is written to disk first, so that the editor can open it.
json_t *uri_to_json(const Server *server, const char *name);
json_t *location_to_json(const Server *server, FileRange place);
// Takes over the reference. The caller frees the text.
char *json_to_text(json_t *json);
bool position_from_json(json_t *json, TextPosition *position);
bool range_from_json(json_t *json, TextRange *range);
bool array_has_string(json_t *array, const char *string);

// ---- documents.c ----

Document *document_named(const Server *server, const char *name); // or NULL
// The URI of the request's "textDocument". NULL after failing the request.
const char *requested_uri(Request *request);
Document *requested_document(Request *request); // the same, and it must be open
void add_project_folders(Server *server, json_t *folders);
void free_documents(Server *server);
Handler on_open, on_change, on_save, on_close, on_disk_change, on_folder_change;

// ---- diagnostics.c ----

typedef enum Patience {
    PATIENCE_BRIEF,      // a request is waiting
    PATIENCE_WHILE_IDLE, // until a message comes
    PATIENCE_ENDLESS,
} Patience;

// Checks the stale documents, and publishes what has changed.
void check_documents(Server *server, Patience patience);
// `changed` may be NULL, for a change on disk.
void mark_stale(Server *server, Document *changed);
// Withdraws what the checks of a document that is closing found.
void retract_diagnostics(Server *server, Document *document);
Handler on_code_action;

// ---- requests.c ----

Handler on_completion, on_hover, on_signature_help, on_definition, on_references, on_highlight;
Handler on_prepare_rename, on_rename, on_document_symbols, on_workspace_symbols;

// ---- formatting.c ----

Handler on_formatting;

#endif
