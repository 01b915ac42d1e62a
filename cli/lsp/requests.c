// The requests that the engine answers, from the protocol's JSON and back to it.
#include <ctype.h>

#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

// The protocol's CompletionItemKind and SymbolKind, and where each kind stands in a list.
static const struct {
    int completion, symbol;
    char order;
} word_kinds[WORD_KIND_COUNT] = {
    [WORD_VARIABLE] = {6, 13, 'a'},  [WORD_ARGUMENT] = {5, 8, 'b'}, [WORD_ATTRIBUTE] = {10, 7, 'b'},
    [WORD_PARAM] = {21, 14, 'c'},    [WORD_PATTERN] = {7, 5, 'c'},  [WORD_RULE] = {2, 6, 'c'},
    [WORD_TEST] = {1, 15, 'c'},      [WORD_FILE] = {17, 1, 'c'},    [WORD_FOLDER] = {19, 4, 'd'},
    [WORD_NAMESPACE] = {9, 3, 'd'},  [WORD_OP] = {3, 11, 'd'},      [WORD_FUNCTION] = {3, 12, 'e'},
    [WORD_CONSTANT] = {12, 14, 'f'}, [WORD_TYPE] = {7, 5, 'f'},     [WORD_KEYWORD] = {14, 15, 'g'},
};

static json_t *fail_for_memory(Request *request) {
    return request_fail(request, ERROR_INTERNAL, "out of memory");
}

typedef json_t *Asker(Request *request, const Question *question);

static json_t *ask_about_file(Request *request, TextPosition position, Asker *ask) {
    const char *uri = requested_uri(request);
    if (!uri)
        return NULL;
    char *name = name_of_uri(uri);
    json_t *result = ask(request, &(Question){&request->server->workspace, name, position});
    free(name);
    return result;
}

static json_t *ask_at_position(Request *request, Asker *ask) {
    TextPosition position;
    if (!position_from_json(json_object_get(request->params, "position"), &position))
        return request_fail(request, ERROR_INVALID_PARAMS,
                            "expected a position, with a line and a character from 0");
    return ask_about_file(request, position, ask);
}

// ---- Completion ----

static bool is_path(const Completion *completion) {
    return completion->kind == WORD_FILE || completion->kind == WORD_FOLDER;
}

// Editors know where a word starts, but not a path.
static json_t *completion_to_json(const Completion *completion, TextRange range) {
    // Private ops, such as `_to_copy`, come after the others.
    char order[64];
    (void)snprintf(order, sizeof order, "%c%d%s", word_kinds[completion->kind].order,
                   completion->text[0] == '_', completion->text);
    json_t *item =
        json_pack("{s:o, s:i, s:o}", "label", text_to_json(completion->text), "kind",
                  word_kinds[completion->kind].completion, "sortText", text_to_json(order));
    if (completion->detail)
        json_object_set_new(item, "detail", text_to_json(completion->detail));
    if (is_path(completion))
        json_object_set_new(item, "textEdit", edit_to_json(range, completion->text));
    return item;
}

static json_t *ask_completion(Request *request, const Question *question) {
    Completions completions;
    if (!editor_complete(request->server->context, question, &completions))
        return fail_for_memory(request);
    // A `/` asks for the rest of a path, but not for a divisor.
    json_t *context = json_object_get(request->params, "context");
    const char *trigger = json_string_value(json_object_get(context, "triggerCharacter"));
    bool wants_paths = trigger && strcmp(trigger, "/") == 0;
    json_t *items = json_array();
    for (size_t i = 0; i < completions.list.count; i++)
        if (!wants_paths || is_path(&completions.list.items[i]))
            json_array_append_new(
                items, completion_to_json(&completions.list.items[i], completions.range));
    return json_pack("{s:b, s:o}", "isIncomplete", false, "items", items);
}

json_t *on_completion(Request *request) {
    return ask_at_position(request, ask_completion);
}

// ---- Hover ----

// The fence is longer than any run of backquotes in the text, which so stays text.
static json_t *code_block(const char *text) {
    size_t fence = 3;
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        fence = strspn(at, "`") >= fence ? strspn(at, "`") + 1 : fence;
    char *block = take_or_exit(2 * fence + strlen(text) + sizeof "rewright\n\n");
    char *out = (char *)memset(block, '`', fence) + fence;
    out = stpcpy(stpcpy(stpcpy(out, "rewright\n"), text), "\n");
    memset(out, '`', fence);
    out[fence] = '\0';
    json_t *json = text_to_json(block);
    free(block);
    return json;
}

static json_t *ask_hover(Request *request, const Question *question) {
    Hover hover;
    if (!editor_hover(request->server->context, question, &hover))
        return fail_for_memory(request);
    if (!hover.text)
        return NULL;
    bool as_markdown =
        array_has_string(client_capability(request->server, "hover.contentFormat"), "markdown");
    return json_pack("{s:{s:s, s:o}, s:o}", "contents", "kind",
                     as_markdown ? "markdown" : "plaintext", "value",
                     as_markdown ? code_block(hover.text) : text_to_json(hover.text), "range",
                     range_to_json(hover.range));
}

json_t *on_hover(Request *request) {
    return ask_at_position(request, ask_hover);
}

// ---- Signature help ----

static json_t *parameter_to_json(const char *label, const ParameterLabel *parameter,
                                 bool as_offsets) {
    if (as_offsets)
        return json_pack("{s:[I, I]}", "label",
                         (json_int_t)text_end_position(label, parameter->start).character,
                         (json_int_t)text_end_position(label, parameter->end).character);
    return json_pack("{s:s#}", "label", label + parameter->start,
                     (int)(parameter->end - parameter->start));
}

static json_t *signature_to_json(const CalleeLabel *label, bool as_offsets) {
    json_t *parameters = json_array();
    for (size_t i = 0; i < label->parameters.count; i++)
        json_array_append_new(
            parameters, parameter_to_json(label->text, &label->parameters.items[i], as_offsets));
    return json_pack("{s:o, s:o, s:I}", "label", text_to_json(label->text), "parameters",
                     parameters, "activeParameter", (json_int_t)label->active);
}

static json_t *ask_signature_help(Request *request, const Question *question) {
    CallHelp help;
    if (!editor_call_help(request->server->context, question, &help))
        return fail_for_memory(request);
    if (!help.overloads.count)
        return NULL;
    bool as_offsets = json_is_true(client_capability(
        request->server,
        "signatureHelp.signatureInformation.parameterInformation.labelOffsetSupport"));
    json_t *signatures = json_array();
    for (size_t i = 0; i < help.overloads.count; i++)
        json_array_append_new(signatures, signature_to_json(&help.overloads.items[i], as_offsets));
    return json_pack("{s:o, s:I, s:I}", "signatures", signatures, "activeSignature",
                     (json_int_t)help.active, "activeParameter",
                     (json_int_t)help.overloads.items[help.active].active);
}

json_t *on_signature_help(Request *request) {
    return ask_at_position(request, ask_signature_help);
}

// ---- Definitions and references ----

static json_t *locations_to_json(const Server *server, References references,
                                 bool with_definitions) {
    json_t *locations = json_array();
    for (size_t i = 0; i < references.count; i++)
        if (with_definitions || !references.items[i].is_definition)
            json_array_append_new(locations, location_to_json(server, references.items[i].place));
    return locations;
}

static json_t *ask_definition(Request *request, const Question *question) {
    References definitions;
    if (!editor_definitions(request->server->context, question, &definitions))
        return fail_for_memory(request);
    return definitions.count ? locations_to_json(request->server, definitions, true) : NULL;
}

json_t *on_definition(Request *request) {
    return ask_at_position(request, ask_definition);
}

static json_t *ask_references(Request *request, const Question *question) {
    References references;
    if (!editor_references(request->server->context, question, &references))
        return fail_for_memory(request);
    json_t *wanted =
        json_object_get(json_object_get(request->params, "context"), "includeDeclaration");
    return locations_to_json(request->server, references, !json_is_false(wanted));
}

json_t *on_references(Request *request) {
    return ask_at_position(request, ask_references);
}

static json_t *ask_highlights(Request *request, const Question *question) {
    enum { HIGHLIGHT_READ = 2, HIGHLIGHT_WRITE = 3 };
    References references;
    if (!editor_highlights(request->server->context, question, &references))
        return fail_for_memory(request);
    json_t *highlights = json_array();
    for (size_t i = 0; i < references.count; i++) {
        const Reference *reference = &references.items[i];
        json_array_append_new(
            highlights,
            json_pack("{s:o, s:i}", "range", range_to_json(reference->place.range), "kind",
                      reference->is_definition ? HIGHLIGHT_WRITE : HIGHLIGHT_READ));
    }
    return highlights;
}

json_t *on_highlight(Request *request) {
    return ask_at_position(request, ask_highlights);
}

// ---- Renaming ----

static bool find_renaming(Request *request, const Question *question, Renaming *renaming) {
    if (!editor_rename(request->server->context, question, renaming))
        fail_for_memory(request);
    else if (renaming->refusal)
        request_fail(request, ERROR_REQUEST_FAILED, renaming->refusal);
    return !request->error;
}

static json_t *ask_rename_range(Request *request, const Question *question) {
    Renaming renaming = {0};
    return find_renaming(request, question, &renaming) ? range_to_json(renaming.range) : NULL;
}

json_t *on_prepare_rename(Request *request) {
    return ask_at_position(request, ask_rename_range);
}

// The array that an object has under a file's URI, which is added if need be.
static json_t *array_for_file(const Server *server, json_t *object, const char *name) {
    json_t *uri = uri_to_json(server, name);
    json_t *array = json_object_get(object, json_string_value(uri));
    if (!array) {
        array = json_array();
        json_object_set_new(object, json_string_value(uri), array);
    }
    json_decref(uri);
    return array;
}

static json_t *ask_rename(Request *request, const Question *question) {
    Renaming renaming = {.name = json_string_value(json_object_get(request->params, "newName"))};
    if (!renaming.name)
        return request_fail(request, ERROR_INVALID_PARAMS, "expected a newName");
    if (!find_renaming(request, question, &renaming))
        return NULL;
    json_t *changes = json_object();
    for (size_t i = 0; i < renaming.places.count; i++) {
        FileRange place = renaming.places.items[i].place;
        json_array_append_new(array_for_file(request->server, changes, place.file),
                              edit_to_json(place.range, renaming.name));
    }
    return json_pack("{s:o}", "changes", changes);
}

json_t *on_rename(Request *request) {
    return ask_at_position(request, ask_rename);
}

// ---- Symbols ----

static json_t *symbol_to_json(const Server *server, const OutlineItem *item, bool has_location) {
    json_t *symbol = json_pack("{s:o, s:i}", "name", text_to_json(item->name), "kind",
                               word_kinds[item->kind].symbol);
    if (has_location) {
        json_object_set_new(symbol, "location", location_to_json(server, item->whole));
    } else {
        json_object_set_new(symbol, "range", range_to_json(item->whole.range));
        json_object_set_new(symbol, "selectionRange", range_to_json(item->name_range));
    }
    return symbol;
}

static json_t *ask_document_symbols(Request *request, const Question *question) {
    Server *server = request->server;
    Outline outline;
    if (!editor_outline(server->context, question, &outline))
        return fail_for_memory(request);
    bool is_flat = !json_is_true(
        client_capability(server, "documentSymbol.hierarchicalDocumentSymbolSupport"));
    json_t *symbols = json_array();
    for (size_t i = 0; i < outline.count; i++)
        json_array_append_new(symbols, symbol_to_json(server, &outline.items[i], is_flat));
    return symbols;
}

json_t *on_document_symbols(Request *request) {
    return ask_about_file(request, (TextPosition){0}, ask_document_symbols);
}

// The protocol asks for a loose match, which the editor then ranks.
static bool has_letters_in_order(const char *name, const char *letters) {
    for (; *name && *letters; name++)
        letters += tolower((unsigned char)*name) == tolower((unsigned char)*letters);
    return !*letters;
}

json_t *on_workspace_symbols(Request *request) {
    Server *server = request->server;
    const char *query = json_string_value(json_object_get(request->params, "query"));
    if (!query)
        return request_fail(request, ERROR_INVALID_PARAMS, "expected a query");
    Outline outline;
    if (!editor_outline(server->context, &(Question){.workspace = &server->workspace}, &outline))
        return fail_for_memory(request);
    json_t *symbols = json_array();
    for (size_t i = 0; i < outline.count; i++)
        if (has_letters_in_order(outline.items[i].name, query))
            json_array_append_new(symbols, symbol_to_json(server, &outline.items[i], true));
    return symbols;
}
