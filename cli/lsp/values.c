// The protocol's small values, to and from JSON.
#include <sys/stat.h>
#include <unistd.h>

#include "base/characters.h"
#include "cli/files.h"
#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

#define REPLACEMENT_TEXT "\xEF\xBF\xBD"

enum { FOLDER_MODE = 0777, READ_ONLY_MODE = 0444 };

json_t *text_to_json(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    size_t size = strlen(text);
    char *valid = take_or_exit(size * strlen(REPLACEMENT_TEXT) + 1);
    char *out = valid;
    for (size_t at = 0; at < size;) {
        size_t length = utf8_length(text + at, size - at);
        out = length ? stpncpy(out, text + at, length) : stpcpy(out, REPLACEMENT_TEXT);
        at += length ? length : 1;
    }
    string = json_stringn(valid, (size_t)(out - valid));
    free(valid);
    return string;
}

static json_t *position_to_json(TextPosition position) {
    json_t *json = json_object();
    json_object_set_new_nocheck(json, "line", json_integer(position.line));
    json_object_set_new_nocheck(json, "character", json_integer(position.character));
    return json;
}

json_t *range_to_json(TextRange range) {
    json_t *json = json_object();
    json_object_set_new_nocheck(json, "start", position_to_json(range.start));
    json_object_set_new_nocheck(json, "end", position_to_json(range.end));
    return json;
}

json_t *edit_to_json(TextRange range, const char *text) {
    return json_pack("{s:o, s:o}", "range", range_to_json(range), "newText", text_to_json(text));
}

static void make_folders_of(const char *path) {
    char *folder = copy_or_exit(path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(folder, FOLDER_MODE); // writing the file tells if this failed
        *slash = '/';
    }
    free(folder);
}

// The folder has the engine's key in its name, so a file that is there has this text.
static void write_library_file(const char *path, const char *text) {
    if (access(path, F_OK) == 0)
        return;
    make_folders_of(path);
    OutputFile output = {0};
    if (output_open(&output, path) && output_write(&output, text, strlen(text)) &&
        output_commit(&output))
        (void)chmod(path, READ_ONLY_MODE);
    output_discard(&output);
}

json_t *uri_to_json(const Server *server, const char *name) {
    const Document *document = document_named(server, name);
    if (document)
        return json_string(document->uri);
    const char *text = editor_library_text(&server->workspace, name);
    if (text)
        write_library_file(name, text);
    char *uri = uri_of_path(name);
    json_t *json = json_string(uri);
    free(uri);
    return json;
}

json_t *location_to_json(const Server *server, FileRange place) {
    return json_pack("{s:o, s:o}", "uri", uri_to_json(server, place.file), "range",
                     range_to_json(place.range));
}

char *json_to_text(json_t *json) {
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    return text;
}

static uint32_t clamp_count(json_int_t count) {
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}

bool position_from_json(json_t *json, TextPosition *position) {
    json_int_t line = 0;
    json_int_t character = 0;
    if (json_unpack(json, "{s:I, s:I}", "line", &line, "character", &character) != 0)
        return false;
    *position = (TextPosition){clamp_count(line), clamp_count(character)};
    return line >= 0 && character >= 0;
}

bool range_from_json(json_t *json, TextRange *range) {
    return position_from_json(json_object_get(json, "start"), &range->start) &&
           position_from_json(json_object_get(json, "end"), &range->end);
}

bool array_has_string(json_t *array, const char *string) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && strcmp(item, string) == 0)
            return true;
    }
    return false;
}
