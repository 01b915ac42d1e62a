// Reads a file's graph: what surrounds its function, and the graphs nested in its class.
// graph/text/reader.h has the parts that read the function.
#include "graph/text/read.h"

#include "base/source.h"
#include "graph/text/listing.h"
#include "graph/text/quoted.h"
#include "graph/text/reader.h"

// A variable's list is copied at each use. Beyond what the text spells out, a graph may have this
// many items.
enum { MAX_COPIED_ITEMS = 1 << 22, ITEMS_PER_BYTE = 8 };
enum { BYTES_PER_NODE = 80 }; // FX prints 100 to 300 with annotations

// The state for one file. Its pools are freed however the reading ends.
typedef struct FileReader {
    Graph *graph;
    uint32_t choice;
    Pool file_pool, function_pool, line_pool;
    Quota quota;
} FileReader;

static void keep_line(Reader *reader, Strings *lines, uint32_t indent, Line line) {
    const char *text = pool_format(&reader->graph->pool, "%*s%.*s", (int)indent, "",
                                   (int)(line.end - line.start), reader->source->text + line.start);
    VEC_PUSH(&reader->graph->pool, *lines, text);
}

static void note_imports(Reader *reader, const char *import) {
    while (*import) {
        size_t size = strcspn(import, " ,.");
        remember_name(reader, &reader->layout->imported, pool_string(reader->pool, import, size));
        import += size + strspn(import + size, " ,.");
    }
}

// Of two answers to one question, the first holds.
static void note_answer(Reader *reader, const char *comment) {
    Pool *pool = &reader->graph->pool;
    if (!starts_with(comment, RECORD_PREFIX))
        return;
    const char *question = comment + strlen(RECORD_PREFIX);
    const char *arrow = strstr(question, RECORD_ARROW);
    if (!arrow)
        return;
    RecordedAnswer recorded = {pool_string(pool, question, (size_t)(arrow - question)),
                               arrow + strlen(RECORD_ARROW)};
    if (!layout_answer(reader->layout, recorded.question))
        table_add_named(pool, &reader->layout->record, pool_copy(pool, &recorded, sizeof recorded));
}

// Keeps the imports and comments above the file's first graph.
static void read_preamble(Reader *reader, const Listing *listing) {
    const Lines plain = {.source = reader->source};
    uint32_t end = listing->first_def;
    if (end == listing->def.start && listing->header.end)
        end = listing->header.start;
    Line line;
    lines_match(&plain, 0, &line);
    for (bool more = true; more && line.end < end; more = lines_after(&plain, line.end, &line)) {
        const char *text = line_text(&plain, line);
        if (starts_with(text, DIRECTIVE)) {
            if (listing->first_def == listing->def.start)
                read_comment(reader, (Span){reader->source, line.start, line.end});
        } else if (*text == '#' && strchr(" !\n", text[1])) {
            keep_line(reader, &reader->layout->preamble, 0, line);
            if (listing->first_def == listing->def.start)
                note_answer(reader, VEC_LAST(reader->layout->preamble));
        } else if (is_python_import(text, line.end - line.start)) {
            keep_line(reader, &reader->layout->preamble, 0, line);
            note_imports(reader, VEC_LAST(reader->layout->preamble));
        }
    }
}

// Keeps what the class has above `forward`, such as an `__init__`. FX's `wrap("f")` only tells a
// later trace to skip `f`, and fails within a class.
static void read_members(Reader *reader, const Listing *listing) {
    Strings *members = &reader->layout->members;
    Line line = listing->header;
    while (lines_after(&listing->lines, line.end, &line) && line.end < listing->def.start) {
        const char *text = line_text(&listing->lines, line);
        bool is_member = members->count ? line.indent >= listing->def.indent
                                        : line.indent == listing->def.indent;
        if (starts_with(text, DIRECTIVE))
            read_comment(reader, (Span){reader->source, line.start, line.end});
        else if (line.start == line.end && members->count)
            keep_line(reader, members, 0, line);
        else if (line.start < line.end && is_member &&
                 !starts_with(text, "torch.fx._symbolic_trace.wrap("))
            keep_line(reader, members, line.indent - listing->def.indent, line);
    }
}

// Fails if the next line starts a nested class that has no graph.
static void check_next_class(const Reader *reader, const Listing *listing) {
    const Listing *outermost = listing;
    const Listing *expected = listing->first_child;
    for (; outermost->parent; outermost = outermost->parent)
        expected = expected ? expected : outermost->next;
    Line line = {.end = reader->parser.at};
    while (outermost->header.end && lines_after(&listing->lines, line.end, &line)) {
        const char *text = line_text(&listing->lines, line);
        size_t size = line.end - line.start < 6 ? line.end - line.start : 6;
        if (!size || *text == '#')
            continue;
        if (line.indent >= outermost->def.indent && strncmp(text, "class ", size) == 0 &&
            !(expected && expected->header.start == line.start))
            report_fail(reader->pool->report, (Span){reader->source, line.start, line.end},
                        "this nested class has no 'def forward('; was the file cut off?");
        return;
    }
}

// A generous guess. The pages of unused room are never touched, while an array that grows is copied
// and leaves its old pages behind.
static void reserve_nodes(Reader *reader, const Listing *listing) {
    Graph *graph = reader->graph;
    uint32_t room = (listing->limit - listing->def.start) / BYTES_PER_NODE;
    room = room < MAX_READ_NODES ? room : MAX_READ_NODES;
    VEC_RESERVE(&graph->pool, graph->nodes, room);
    VEC_RESERVE(&graph->pool, graph->node_texts, room);
    VEC_RESERVE(&graph->pool, graph->uses, 2 * (size_t)room);
    VEC_RESERVE(&graph->pool, reader->layout->names.texts, room);
    VEC_RESERVE(&graph->pool, reader->layout->targets, room);
    VEC_RESERVE(reader->pool, reader->variables, room);
}

static void read_one_graph(FileReader *file, Graph *graph, const Listing *listing) {
    Reader reader = {
        .graph = graph,
        .layout = POOL_NEW(&graph->pool, SourceLayout),
        .source = graph->source,
        .pool = &file->function_pool,
        .parser = {.pool = &file->line_pool,
                   .lines = listing->lines,
                   .at = listing->def.start,
                   .body_indent = listing->def.indent + 1},
        .comment = {.pool = &file->function_pool},
        .quota = &file->quota,
        .memo.shape = {.pool = &file->function_pool},
    };
    graph->layout = reader.layout;
    reserve_nodes(&reader, listing);
    if (!listing->parent)
        read_preamble(&reader, listing);
    if (listing->header.end) {
        reader.layout->class_name = listing_class_name(&graph->pool, listing);
        read_members(&reader, listing);
    }
    read_function(&reader);
    apply_directives(&reader);
    check_next_class(&reader, listing);
    pool_release(&file->function_pool, (PoolMark){0});
}

static const char *attribute_of(Pool *pool, const Listing *listing) {
    const Source *source = listing->lines.source;
    const char *remark =
        find_between(source, listing->header.start, listing->header.end, ATTRIBUTE_REMARK);
    if (!remark)
        return listing_class_name(pool, listing);
    remark += strlen(ATTRIBUTE_REMARK);
    return pool_string(pool, remark, (size_t)(source->text + listing->header.end - remark));
}

static void read_listing(FileReader *file, Graph *graph, const Listing *listing, uint32_t depth) {
    read_one_graph(file, graph, listing);
    for (const Listing *nested = listing->first_child; nested; nested = nested->next) {
        if (depth + 1 >= MAX_GRAPH_DEPTH)
            report_fail(graph->pool.report,
                        (Span){graph->source, nested->header.start, nested->header.end},
                        "graphs nest deeper than the limit of %d", MAX_GRAPH_DEPTH);
        Graph *child = graph_add_child(graph, attribute_of(&file->file_pool, nested));
        child->source = graph->source;
        read_listing(file, child, nested, depth + 1);
    }
}

static void read_chosen(void *argument) {
    FileReader *file = argument;
    Graph *graph = file->graph;
    const Listing *listing = listing_choose(&file->file_pool, graph->source, file->choice);
    const Source *quoted = source_of_quoted(&graph->pool, graph->source, listing->def.start);
    if (quoted) {
        graph->source = quoted;
        listing = listing_choose(&file->file_pool, quoted, 1);
    }
    read_listing(file, graph, listing, 0);
}

void graph_read(Graph *graph, const char *name, const void *data, size_t size, uint32_t choice) {
    graph_read_source(graph, source_from_log(&graph->pool, name, data, size), choice);
}

void graph_read_source(Graph *graph, const Source *source, uint32_t choice) {
    Report *report = graph->pool.report;
    graph->source = source;
    Pool empty = {.report = report};
    FileReader file = {.graph = graph,
                       .choice = choice,
                       .file_pool = empty,
                       .function_pool = empty,
                       .line_pool = empty,
                       .quota.items_left =
                           MAX_COPIED_ITEMS + (uint64_t)graph->source->size * ITEMS_PER_BYTE};
    bool succeeded = report_guard(report, read_chosen, &file);
    pool_free(&file.file_pool);
    pool_free(&file.function_pool);
    pool_free(&file.line_pool);
    if (!succeeded)
        report_leave(report);
}
