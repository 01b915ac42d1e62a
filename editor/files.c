#define _DEFAULT_SOURCE // NOLINT: the C library's switch for realpath

#include "editor/files.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ops/shipped.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct KnownFile {
    const char *identity;
    const OpenFile *open; // or NULL
    const Source *source; // NULL until it is read
    const char *name;
    Original original;
    IdVec line_starts; // in the original; empty until they are needed
} KnownFile;

// ---- Lines and UTF-16 units ----

static size_t line_end(const char *text, size_t size, size_t at) {
    while (at < size && text[at] != '\n' && text[at] != '\r')
        at++;
    return at;
}

static size_t after_line_end(const char *text, size_t size, size_t end) {
    bool is_pair = text[end] == '\r' && end + 1 < size && text[end + 1] == '\n';
    return end + 1 + is_pair;
}

// A character of four bytes is a surrogate pair.
static uint32_t units_begun_by(char byte) {
    if (continues_character(byte))
        return 0;
    return (unsigned char)byte >= 0xF0 ? 2 : 1;
}

static uint32_t count_units(const char *text, size_t start, size_t end) {
    uint32_t units = 0;
    for (size_t at = start; at < end; at++)
        units += units_begun_by(text[at]);
    return units;
}

size_t text_offset(const char *text, size_t size, TextPosition position) {
    size_t at = 0;
    for (uint32_t line = 0; line < position.line; line++) {
        at = line_end(text, size, at);
        if (at == size)
            return size;
        at = after_line_end(text, size, at);
    }
    size_t end = line_end(text, size, at);
    for (uint32_t units = 0; at < end && units + units_begun_by(text[at]) <= position.character;
         at++)
        units += units_begun_by(text[at]);
    return at;
}

TextPosition text_end_position(const char *text, size_t size) {
    TextPosition position = {0};
    size_t start = 0;
    for (size_t end = 0; (end = line_end(text, size, start)) < size; position.line++)
        start = after_line_end(text, size, end);
    position.character = count_units(text, start, size);
    return position;
}

// ---- Finding files ----

const char *folder_of(Pool *pool, const char *path) {
    const char *slash = strrchr(path, '/');
    return pool_string(pool, path, slash ? (size_t)(slash - path) + 1 : 0);
}

bool is_rule_file_name(const char *name) {
    const char *suffix = strrchr(name, '.');
    return suffix && same_text(suffix, ".rw");
}

static void append_step(Text *path, const char *step, size_t size) {
    if (size == 2 && step[0] == '.' && step[1] == '.') {
        while (path->size && path->data[--path->size] != '/')
            continue;
    } else if (size > 1 || (size == 1 && step[0] != '.')) {
        text_char(path, '/');
        text_append(path, step, size);
    }
}

// What realpath gives, but the file and its folders need not exist yet.
static const char *identity_of(Pool *pool, const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real))
        return pool_strdup(pool, real);
    Text identity = {.pool = pool};
    if (path[0] != '/' && realpath(".", real))
        text_put(&identity, real);
    for (const char *step = path; *step; step += strspn(step, "/")) {
        size_t size = strcspn(step, "/");
        append_step(&identity, step, size);
        step += size;
        if (realpath(text_string(&identity), real)) {
            identity.size = 0;
            text_put(&identity, same_text(real, "/") ? "" : real);
        }
    }
    return text_string(&identity);
}

static KnownFile *add_file(Files *files, const char *identity, const char *name) {
    KnownFile *file = POOL_NEW(files->pool, KnownFile);
    *file = (KnownFile){identity, .name = name};
    table_add_named(files->pool, &files->by_identity, file);
    return file;
}

void files_start(Files *files, Pool *pool, const Workspace *workspace) {
    *files = (Files){pool, workspace,
                     .library = pool_format(pool, "%s/", identity_of(pool, workspace->library))};
    for (size_t i = 0; i < workspace->open.count; i++) {
        const OpenFile *open = &workspace->open.items[i];
        const char *identity = open->name[0] == '/' ? identity_of(pool, open->name) : open->name;
        // A file that is open under two names has two texts, and imports get the first.
        if (table_named(&files->by_identity, identity))
            identity = pool_format(pool, "also:%s", open->name);
        add_file(files, identity, open->name)->open = open;
    }
}

static const Source *shipped_named(const char *name) {
    for (uint32_t i = 0; i < shipped_file_count; i++)
        if (same_text(shipped_files[i].name, name))
            return &shipped_files[i];
    return NULL;
}

const char *editor_library_text(const Workspace *workspace, const char *file) {
    size_t size = strlen(workspace->library);
    if (!starts_with(file, workspace->library) || file[size] != '/')
        return NULL;
    const Source *source = shipped_named(file + size + 1);
    return source ? source->text : NULL;
}

static KnownFile *open_file_named(const Files *files, const char *name) {
    for (uint32_t i = 0; i < files->by_identity.capacity; i++) {
        KnownFile *file = files->by_identity.slots[i].entry;
        if (file && file->open && same_text(file->name, name))
            return file;
    }
    return NULL;
}

// Reading a pipe or a device could block for ever.
static KnownFile *file_on_disk(Files *files, const char *path, const char *identity) {
    struct stat status;
    if (stat(identity, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    bool is_plain = path[0] == '/' && !strstr(path, "./") && !strstr(path, "//");
    return add_file(files, identity, is_plain ? pool_strdup(files->pool, path) : identity);
}

static void read_known_file(Files *files, KnownFile *file, Span from) {
    Original *original = &file->original;
    if (file->open)
        file->source = source_and_original_from_bytes(files->pool, file->name, file->open->text,
                                                      file->open->size, original);
    else
        file->source = source_and_original_from_file(files->pool, file->name, from, original);
    table_add(files->pool, &files->by_source, (uintptr_t)file->source, file);
}

const Source *files_find(void *user, const char *path, Span from) {
    Files *files = user;
    const char *identity = identity_of(files->pool, path);
    if (starts_with(identity, files->library))
        return shipped_named(identity + strlen(files->library));
    KnownFile *file = open_file_named(files, path);
    if (!file)
        file = table_named(&files->by_identity, identity);
    if (!file)
        file = file_on_disk(files, path, identity);
    if (file && !file->source)
        read_known_file(files, file, from);
    return file ? file->source : NULL;
}

bool source_is_shipped(const Source *source) {
    return syntax_is_shipped(&(Syntax){.span.source = source});
}

bool files_have(const Files *files, const Source *source) {
    return !source_is_shipped(source) && table_get(&files->by_source, (uintptr_t)source);
}

// ---- Between a source's offsets and the editor's positions ----

static KnownFile *file_of(Files *files, const Source *source) {
    KnownFile *file = table_get(&files->by_source, (uintptr_t)source);
    if (file)
        return file;
    file = POOL_NEW(files->pool, KnownFile);
    *file = (KnownFile){
        .source = source,
        .name = pool_format(files->pool, "%s/%s", files->workspace->library, source->name),
        .original = {.text = source->text, .size = source->size},
    };
    table_add(files->pool, &files->by_source, (uintptr_t)source, file);
    return file;
}

const char *files_name(Files *files, const Source *source) {
    return file_of(files, source)->name;
}

// An editor that opens a file leaves out its byte order mark.
static uint32_t first_line_start(const KnownFile *file) {
    bool has_mark = !file->open && starts_with(file->original.text, BYTE_ORDER_MARK);
    return has_mark ? sizeof BYTE_ORDER_MARK - 1 : 0;
}

static void find_line_starts(Pool *pool, KnownFile *file) {
    const char *text = file->original.text;
    size_t size = file->original.size;
    VEC_PUSH(pool, file->line_starts, first_line_start(file));
    for (size_t end = 0; (end = line_end(text, size, VEC_LAST(file->line_starts))) < size;)
        VEC_PUSH(pool, file->line_starts, (uint32_t)after_line_end(text, size, end));
}

static uint32_t written_offset(const Original *original, uint32_t clean) {
    uint32_t passed = 0;
    for (uint32_t high = original->shifts.count; passed < high;) {
        uint32_t middle = passed + (high - passed) / 2;
        if (original->shifts.items[middle].clean <= clean)
            passed = middle + 1;
        else
            high = middle;
    }
    Shift shift = passed ? original->shifts.items[passed - 1] : (Shift){0};
    return shift.written + (clean - shift.clean);
}

static TextPosition position_in(Files *files, KnownFile *file, uint32_t offset) {
    if (!file->line_starts.count)
        find_line_starts(files->pool, file);
    uint32_t written = written_offset(&file->original, offset);
    uint32_t line = 0;
    for (uint32_t high = file->line_starts.count; high - line > 1;) {
        uint32_t middle = line + (high - line) / 2;
        if (file->line_starts.items[middle] <= written)
            line = middle;
        else
            high = middle;
    }
    return (TextPosition){line,
                          count_units(file->original.text, file->line_starts.items[line], written)};
}

FileRange files_range(Files *files, Span span) {
    KnownFile *file = file_of(files, span.source);
    return (FileRange){file->name,
                       {position_in(files, file, span.start), position_in(files, file, span.end)}};
}

uint32_t files_offset(Files *files, const Source *source, TextPosition position) {
    const KnownFile *file = file_of(files, source);
    const Original *original = &file->original;
    uint32_t first = first_line_start(file);
    uint32_t written =
        first + (uint32_t)text_offset(original->text + first, original->size - first, position);
    uint32_t clean = written;
    for (uint32_t i = 0; i < original->shifts.count; i++) {
        Shift shift = original->shifts.items[i];
        if (shift.written > written) // it may be within what this shift left out
            return clean < shift.clean ? clean : shift.clean;
        clean = shift.clean + (written - shift.written);
    }
    return clean;
}
