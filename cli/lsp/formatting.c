// `rewright fmt` for a document. The line ends are the editor's business, and stay as they are.
#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

// The caller frees it.
static char *with_line_ends_of(const Document *document, const char *text, size_t *size) {
    const char *feed = memchr(document->text, '\n', document->size);
    bool has_returns = feed && feed > document->text && feed[-1] == '\r';
    char *converted = take_or_exit(2 * strlen(text) + 1);
    char *out = converted;
    for (; *text; text++) {
        if (*text == '\n' && has_returns)
            *out++ = '\r';
        *out++ = *text;
    }
    *out = '\0';
    *size = (size_t)(out - converted);
    return converted;
}

// One edit, of the lines from the first that differs to the last, so that marks elsewhere stay.
static json_t *edits_towards(const Document *document, char *text, size_t size) {
    const char *old = document->text;
    size_t shorter = size < document->size ? size : document->size;
    size_t head = 0;
    for (size_t at = 0; at < shorter && old[at] == text[at]; at++)
        if (text[at] == '\n')
            head = at + 1;
    if (head == size && size == document->size)
        return json_array();
    size_t tail = 0;
    for (size_t count = 1; count <= shorter - head; count++) {
        if (old[document->size - count] != text[size - count])
            break;
        if (text[size - count] == '\n')
            tail = count - 1;
    }
    text[size - tail] = '\0';
    TextRange range = {text_end_position(old, head), text_end_position(old, document->size - tail)};
    return json_pack("[o]", edit_to_json(range, text + head));
}

json_t *on_formatting(Request *request) {
    rw_context *context = request->server->context;
    const Document *document = requested_document(request);
    if (!document)
        return NULL;
    const char *formatted = editor_format(context, document->name, document->text, document->size);
    size_t size = 0;
    char *text = formatted ? with_line_ends_of(document, formatted, &size) : NULL;
    rw_context_clear(context); // a syntax error is among the diagnostics
    json_t *edits = text ? edits_towards(document, text, size) : NULL;
    free(text);
    return edits;
}
