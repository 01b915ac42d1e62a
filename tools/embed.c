// Writes the tables of ops/shipped.h: `embed MANIFEST OUTPUT`, run in the root of the checkout.
//
// The manifest's first line is a salt, and each other line the path of a file. All of it goes into
// the engine key. The report's page and the files under rules/ are embedded too, and those under
// rules/torch/ indexed.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/source.h"
#include "base/text.h"
#include "grammar/syntax.h"
#include "ops/shipped.h"

#define RULES "rules/"
#define INDEXED "rules/torch/"
#define PAGE "check/explain/page.html"

typedef struct IndexEntry {
    const char *key;
    bool has_signature;
    uint32_t file, start, end;
} IndexEntry;

typedef struct Embedding {
    Pool *pool;
    const char *manifest, *output;
    VEC(const Source *) files;
    VEC(IndexEntry) entries;
    const Source *page;
    Text digests; // of each path and its contents
} Embedding;

static const char *op_family(Pool *pool, const char *name) {
    return pool_string(pool, name, strcspn(name, "."));
}

static void index_declaration(Embedding *embedding, const Syntax *declaration) {
    Pool *pool = embedding->pool;
    IndexEntry entry = {.key = declaration->text,
                        .file = embedding->files.count,
                        .start = declaration->span.start,
                        .end = declaration->span.end};
    if (declaration->kind == SYNTAX_OP) {
        entry.has_signature = declaration->first->next->kind == SYNTAX_SIGNATURE;
        FOR_EACH_CHILD (declaration->first, name) {
            entry.key = op_family(pool, name->text);
            VEC_PUSH(pool, embedding->entries, entry);
        }
        return;
    }
    if (declaration->kind == SYNTAX_SPELL) {
        entry.key = pool_format(pool, "=%s", declaration->text);
        entry.has_signature = declaration->first->kind == SYNTAX_LIST;
    } else if (declaration->kind != SYNTAX_DEF && declaration->kind != SYNTAX_PATTERN) {
        report_fail(pool->report, declaration->span,
                    INDEXED " holds only op, spell, def and pattern");
    }
    VEC_PUSH(pool, embedding->entries, entry);
}

static void add_file(Embedding *embedding, const char *path) {
    Pool *pool = embedding->pool;
    const Source *source = source_from_file(pool, path, NOWHERE);
    char digest[DIGEST_TEXT_SIZE];
    hash_digest(source->text, source->size, digest);
    text_format(&embedding->digests, "%s %s\n", path, digest);
    if (same_text(path, PAGE))
        embedding->page = source;
    if (!starts_with(path, RULES))
        return;
    const Syntax *file = parse_rules(pool, (Span){source, 0, source->size});
    if (starts_with(path, INDEXED) && !starts_with(path, RULES SHIPPED_MEANINGS))
        FOR_EACH_CHILD (file, declaration)
            index_declaration(embedding, declaration);
    VEC_PUSH(pool, embedding->files, source);
}

static void read_manifest(Embedding *embedding) {
    const Source *manifest = source_from_file(embedding->pool, embedding->manifest, NOWHERE);
    size_t salt_size = strcspn(manifest->text, "\n");
    text_append(&embedding->digests, manifest->text, salt_size);
    for (const char *line = manifest->text + salt_size; *line;) {
        size_t size = strcspn(++line, "\n");
        if (size)
            add_file(embedding, pool_string(embedding->pool, line, size));
        line += size;
    }
}

static int compare_entries(const void *left, const void *right) {
    const IndexEntry *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    if (order)
        return order;
    if (a->has_signature != b->has_signature)
        return a->has_signature ? -1 : 1;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

// `?` is escaped too, since C11 has trigraphs.
static void write_literal(Text *out, const char *data, size_t size) {
    text_char(out, '"');
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)data[i];
        if (byte == '\n')
            text_put(out, "\\n\"\n\"");
        else if (byte < ' ' || byte > '~' || strchr("\"\\?", byte))
            text_format(out, "\\%03o", byte);
        else
            text_char(out, data[i]);
    }
    text_char(out, '"');
}

// Each table ends in a row that is not counted, since C has no empty arrays.
static void write_files(const Embedding *embedding, Text *out) {
    text_put(out, "const Source shipped_files[] = {\n");
    for (uint32_t i = 0; i < embedding->files.count; i++) {
        const Source *source = embedding->files.items[i];
        const char *name = source->name + strlen(RULES);
        text_char(out, '{');
        write_literal(out, name, strlen(name));
        text_put(out, ",\n");
        write_literal(out, source->text, source->size);
        text_format(out, ", .size = %u},\n", source->size);
    }
    text_format(out, "{0}};\nconst uint32_t shipped_file_count = %u;\n\n", embedding->files.count);
}

static void write_entries(const Embedding *embedding, Text *out) {
    Text keys = {.pool = embedding->pool};
    size_t key = 0;
    uint32_t count = 0;
    text_put(out, "const ShippedEntry shipped_entries[] = {\n");
    for (uint32_t i = 0; i < embedding->entries.count; i++) {
        const IndexEntry *entry = &embedding->entries.items[i];
        if (i > 0 && compare_entries(entry - 1, entry) == 0)
            continue; // one block names several overloads of a family
        if (i == 0 || !same_text(entry[-1].key, entry->key)) {
            key = keys.size;
            text_append(&keys, entry->key, strlen(entry->key) + 1);
        }
        text_format(out, "{%zu, %u, %u, %u},\n", key, entry->file, entry->start, entry->end);
        count++;
    }
    text_format(out, "{0}};\nconst uint32_t shipped_entry_count = %u;\n\n", count);
    text_put(out, "const char shipped_keys[] = ");
    write_literal(out, keys.data, keys.size);
    text_put(out, ";\n\n");
}

static void write_page(const Embedding *embedding, Text *out) {
    if (!embedding->page)
        return;
    text_put(out, "const char shipped_page[] = ");
    write_literal(out, embedding->page->text, embedding->page->size);
    text_put(out, ";\n\n");
}

static void save(const Embedding *embedding, const Text *out) {
    FILE *file = fopen(embedding->output, "wb");
    bool written = file && fwrite(out->data, 1, out->size, file) == out->size;
    if ((file && fclose(file) != 0) || !written) {
        const char *reason = strerror(errno);
        (void)remove(embedding->output);
        report_fail(embedding->pool->report, NOWHERE, "cannot write %s: %s", embedding->output,
                    reason);
    }
}

static void embed(void *argument) {
    Embedding *embedding = argument;
    read_manifest(embedding);
    if (embedding->pool->report->errors)
        report_leave(embedding->pool->report);
    if (embedding->entries.count)
        qsort(embedding->entries.items, embedding->entries.count, sizeof(IndexEntry),
              compare_entries);

    char key[DIGEST_TEXT_SIZE];
    hash_digest(embedding->digests.data, embedding->digests.size, key);
    Text out = {.pool = embedding->pool};
    text_put(&out, "// Written by tools/embed.c.\n#include \"ops/shipped.h\"\n\n");
    write_files(embedding, &out);
    write_entries(embedding, &out);
    write_page(embedding, &out);
    text_format(&out, "const char shipped_engine_key[] = \"%s\";\n", key);
    save(embedding, &out);
}

int main(int count, char **arguments) {
    if (count != 3) {
        (void)fputs("usage: embed MANIFEST OUTPUT\n", stderr);
        return 2;
    }
    Report report = {0};
    Pool pool = {.report = &report};
    Embedding embedding = {.pool = &pool,
                           .manifest = arguments[1],
                           .output = arguments[2],
                           .digests = {.pool = &pool}};
    bool done = report_guard(&report, embed, &embedding);
    for (const Diagnostic *diagnostic = report.first; diagnostic; diagnostic = diagnostic->next)
        (void)fputs(diagnostic->rendered, stderr);
    if (report.out_of_memory)
        (void)fputs("error: out of memory\n", stderr);
    pool_free(&pool);
    report_clear(&report);
    return done ? 0 : 1;
}
