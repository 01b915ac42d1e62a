// Reading rule files and following their imports.
#define _DEFAULT_SOURCE // NOLINT: the C library's switch for realpath

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/source.h"
#include "dsl/program.h"
#include "ops/shipped.h"

enum { MAX_IMPORT_DEPTH = 64 };

typedef struct LoadedFile {
    const char *identity;
    const Source *source;
    const struct LoadedFile *importer; // while it is being read
    bool reading;
} LoadedFile;

typedef struct Import {
    Program *program;
    const LoadedFile *importer;
    const Syntax *syntax;
} Import;

static bool is_file(const Program *program, const char *path, Span from) {
    if (program->find_file)
        return program->find_file(program->finder, path, from) != NULL;
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static const Source *library_file(Pool *pool, const char *path) {
    const char *with_suffix = pool_format(pool, "%s.rw", path);
    bool may_ship = starts_with(path, "std/") || starts_with(path, SHIPPED_MEANINGS);
    for (uint32_t i = 0; may_ship && i < shipped_file_count; i++)
        if (same_text(shipped_files[i].name, path) || same_text(shipped_files[i].name, with_suffix))
            return &shipped_files[i];
    return NULL;
}

static void add_import(void *argument);

static void lose_import(Program *program, const Syntax *import) {
    if (program->pool->report->out_of_memory)
        report_leave(program->pool->report);
    VEC_PUSH(program->pool, program->lost, import);
}

static void read_file(Program *program, LoadedFile *file, const Syntax *import) {
    Pool *pool = program->pool;
    if (program->syntax_nodes > MAX_SYNTAX_NODES)
        report_fail(pool->report, (Span){file->source, 0, 0}, TOO_MANY_NODES, MAX_SYNTAX_NODES);
    const Syntax *syntax =
        parse_rules_noting(pool, (Span){file->source, 0, file->source->size}, &program->lost);
    program->syntax_nodes += syntax->integer;
    VEC_PUSH(pool, program->uses, (FileUse){import, file->source, syntax});
    file->reading = true;
    FOR_EACH_CHILD (syntax, declaration) {
        if (declaration->kind != SYNTAX_IMPORT)
            VEC_PUSH(pool, program->declarations, declaration);
        else if (!report_guard(pool->report, add_import, &(Import){program, file, declaration}))
            lose_import(program, declaration);
    }
    file->reading = false;
}

// Nothing is lost by it, as each file of the cycle is read.
static void report_cycle(Pool *pool, const LoadedFile *file, const LoadedFile *importer,
                         Span span) {
    const char *loop = file->source->name;
    for (; importer && importer != file; importer = importer->importer)
        loop = pool_format(pool, "%s -> %s", importer->source->name, loop);
    report_add(pool->report, SEVERITY_ERROR, span, "import cycle: %s -> %s", file->source->name,
               loop);
}

// `source` is NULL for a file on disk, and `import` for one that the host adds.
static void add_path(Program *program, const char *path, const Source *source,
                     const Import *import) {
    Pool *pool = program->pool;
    const LoadedFile *importer = import ? import->importer : NULL;
    const Syntax *syntax = import ? import->syntax : NULL;
    Span span = import ? syntax_place(syntax) : NOWHERE;
    if (!source && program->find_file)
        source = program->find_file(program->finder, path, span);
    char *real = pool_take(pool, PATH_MAX);
    const char *identity = source ? source->name : realpath(path, real) ? real : path;
    LoadedFile *file = table_named(&program->files, identity);
    if (file && file->reading && importer)
        report_cycle(pool, file, importer, span);
    if (file) {
        VEC_PUSH(pool, program->uses, (FileUse){syntax, file->source, NULL});
        return;
    }
    file = POOL_NEW(pool, LoadedFile);
    file->identity = pool_strdup(pool, identity);
    file->source = source ? source : source_from_file(pool, path, span);
    file->importer = importer;
    table_add_named(pool, &program->files, file);
    read_file(program, file, syntax);
}

static _Noreturn void fail_missing(Pool *pool, const char *path, Span span) {
    Suggestion suggestion = {.wrong = path};
    for (uint32_t i = 0; i < shipped_file_count; i++)
        if (starts_with(shipped_files[i].name, "std/"))
            suggestion_offer(&suggestion, shipped_files[i].name);
    suggestion_fail(pool, &suggestion, span,
                    pool_format(pool, "cannot find '%s' %s", path,
                                starts_with(path, "std/") ? "in the shipped library"
                                                          : "beside this file or on the -I path"));
}

static void add_import(void *argument) {
    const Import *import = argument;
    Program *program = import->program;
    Pool *pool = program->pool;
    const char *path = import->syntax->text;
    Span span = syntax_place(import->syntax);
    uint32_t depth = 1;
    for (const LoadedFile *outer = import->importer->importer; outer; outer = outer->importer)
        if (++depth > MAX_IMPORT_DEPTH)
            report_fail(pool->report, span, "imports nest deeper than the limit of %d",
                        MAX_IMPORT_DEPTH);

    const char *from = import->importer->source->name;
    const char *slash = path[0] == '/' ? NULL : strrchr(from, '/');
    const char *found =
        pool_format(pool, "%.*s%s", slash ? (int)(slash - from) + 1 : 0, from, path);
    const Source *shipped = library_file(pool, path);
    if (!shipped && library_file(pool, from) == import->importer->source)
        shipped = library_file(pool, found);
    for (uint32_t i = 0;
         !shipped && !is_file(program, found, span) && i < program->directories.count; i++)
        found = pool_format(pool, "%s/%s", program->directories.items[i], path);
    if (!shipped && !is_file(program, found, span))
        fail_missing(pool, path, span);
    add_path(program, found, shipped, import);
}

// A failure on the way leaves the program broken.
static void add(Program *program, const char *path, const char *text, size_t size) {
    Report *report = program->pool->report;
    bool was_broken = program->broken;
    uint32_t errors = report->errors;
    program->broken = true;
    if (text) {
        LoadedFile *file = POOL_NEW(program->pool, LoadedFile);
        file->source = source_from_bytes(program->pool, path, text, size);
        read_file(program, file, NULL);
    } else {
        bool exists = is_file(program, path, NOWHERE);
        add_path(program, path, exists ? NULL : library_file(program->pool, path), NULL);
    }
    if (report->errors > errors)
        report_leave(report);
    program->broken = was_broken;
}

void program_add_file(Program *program, const char *path) {
    add(program, path, NULL, 0);
}

void program_add_text(Program *program, const char *name, const char *text, size_t size) {
    add(program, name, text ? text : "", size);
}
