// Each `def forward(` is a graph. Its class is the nearest header above it among the lines with
// its prefix, and it is nested if that header is indented like a member of an earlier graph's.
#include "graph/text/listing.h"

#include "base/text.h"

enum {
    LOOKBACK = 256,     // how many lines, or graphs, of other processes may lie between two of ours
    TITLE_LOOKBACK = 3, // how far above a graph its title may be
    PAYLOAD_LOOKBACK = 4096,
    MOST_LISTED = 500,
    MAX_GRAPHS = 50000,
};

typedef VEC(Listing *) Listings;

static bool line_before(const Lines *lines, uint32_t *lines_left, Line *line) {
    for (uint32_t start = line_start(lines->source, line->start); start && *lines_left;
         --*lines_left) {
        start = line_start(lines->source, start - 1);
        if (lines_match(lines, start, line))
            return true;
    }
    return false;
}

static const char *find_in_line(const Lines *lines, Line line, const char *word) {
    return find_between(lines->source, line.start, line.end, word);
}

// The word `class` of a header. A log puts the name of the generated file before it.
static const char *find_class(const Lines *lines, Line line) {
    const char *word = find_in_line(lines, line, "class ");
    if (!word || *line_text(lines, line) == '#')
        return NULL;
    line.start = (uint32_t)(word - lines->source->text);
    bool has_colon = lines->source->text[line.end - 1] == ':' || find_in_line(lines, line, "):");
    return has_colon ? word : NULL;
}

static void find_header(Listing *listing) {
    const Lines *lines = &listing->lines;
    uint32_t lines_left = LOOKBACK;
    for (Line line = listing->def; listing->def.indent && line_before(lines, &lines_left, &line);) {
        const char *text = line_text(lines, line);
        if (starts_with(text, "def forward") || starts_with(text, "```"))
            return;
        if (line.start == line.end || line.indent >= listing->def.indent)
            continue;
        const char *word = find_class(lines, line);
        if (word) {
            listing->header = line;
            listing->header.start += (uint32_t)(word - text);
            listing->header_is_bare = word == text;
            return;
        }
        lines_left -= lines_left > 0;
    }
}

// print(exported_program) indents its class under a heading.
static bool has_heading(const Listing *listing) {
    uint32_t lines_left = LOOKBACK;
    Line line = listing->header;
    return line_before(&listing->lines, &lines_left, &line) && line.start < line.end &&
           line.indent < listing->header.indent && listing->lines.source->text[line.end - 1] == ':';
}

static Listing *find_parent(const Listings *all, const Listing *listing) {
    const Source *source = listing->lines.source;
    if (!listing->header_is_bare || !listing->header.indent || has_heading(listing))
        return NULL;
    for (uint32_t back = 1; back <= all->count && back <= LOOKBACK; back++) {
        Listing *earlier = all->items[all->count - back];
        Line line;
        if (!lines_match(&listing->lines, line_start(source, earlier->def.start), &line) ||
            line.start != earlier->def.start)
            continue;
        if (find_between(source, earlier->def.start, listing->def.start, "\n```"))
            return NULL;
        while (earlier && earlier->def.indent > listing->header.indent)
            earlier = earlier->parent;
        return earlier && earlier->header.end ? earlier : NULL;
    }
    return NULL;
}

// A logger may put its prefix on only the first line of a message.
static void settle_prefix(Listing *listing, uint32_t def) {
    const Source *source = listing->lines.source;
    uint32_t next = line_end(source, def) + 1;
    lines_match(&listing->lines, line_start(source, def), &listing->def);
    Line line;
    if (next < source->size && !lines_match(&listing->lines, next, &line) &&
        (source->text[next] == ' ' || source->text[next] == '\t')) {
        listing->lines.prefix_end = listing->lines.prefix_start;
        listing->def.indent = 0;
    }
    listing->def.start = def;
}

static void add_listing(Pool *pool, Listings *all, Lines lines, uint32_t def) {
    if (all->count == MAX_GRAPHS)
        report_fail(pool->report, (Span){lines.source, def, def},
                    "the file has more graphs than the limit of %d", MAX_GRAPHS);
    Listing *listing = POOL_NEW(pool, Listing);
    listing->lines = lines;
    listing->first_def = all->count ? all->items[0]->def.start : def;
    listing->limit = lines.source->size;
    if (all->count)
        VEC_LAST(*all)->limit = def;
    settle_prefix(listing, def);
    find_header(listing);
    Listing *parent = listing->parent = find_parent(all, listing);
    if (parent) {
        *(parent->last_child ? &parent->last_child->next : &parent->first_child) = listing;
        parent->last_child = listing;
    }
    VEC_PUSH(pool, *all, listing);
}

// Whether the prefix is the start of an indented statement, with a string in it. A line of JSON,
// which may quote a whole graph, does not begin with a name.
static bool is_statement_with_string(const Lines *lines) {
    const char *prefix = lines->source->text + lines->prefix_start;
    size_t size = lines->prefix_end - lines->prefix_start;
    const char *line = lines->source->text + line_start(lines->source, lines->prefix_start);
    return *line == ' ' && !strchr("\"'{[", *prefix) && strcspn(prefix, "\"'") < size;
}

// FX's comments quote the model's code, which may be a `def`, and so may an assertion's message. A
// `#` or a quote may be in a log's prefix, but not once a graph has come without a prefix.
static bool is_quoted(const Lines *lines, const Listings *earlier) {
    const Lines *last = earlier->count ? &VEC_LAST(*earlier)->lines : NULL;
    if (last && last->prefix_start == last->prefix_end &&
        (find_between(lines->source, lines->prefix_start, lines->prefix_end + 1, "#") ||
         is_statement_with_string(lines)))
        return true;
    static const char *const marks[] = {"# ", "  #", "#!"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (find_between(lines->source, lines->prefix_start, lines->prefix_end + 1, marks[i]))
            return true;
    return false;
}

// With `any_name`, it finds functions that have no prefix, whatever they are called.
static Listings find_graphs(Pool *pool, const Source *source, bool any_name) {
    Listings all = {0};
    const char *word = any_name ? "def " : "def forward";
    for (const char *at = strstr(source->text, word); at; at = strstr(at, word)) {
        uint32_t def = (uint32_t)(at - source->text);
        Lines lines = lines_like(source, def);
        const char *after = at + strlen(word);
        if (any_name ? lines.prefix_start == lines.prefix_end && !starts_with(after, "__")
                     : after[strspn(after, " ")] == '(' && !is_quoted(&lines, &all))
            add_listing(pool, &all, lines, def);
        at = source->text + line_end(source, def);
    }
    return all;
}

static _Noreturn void fail_without_graph(Pool *pool, const Source *source) {
    static const struct {
        const char *mark, *message;
    } kinds[] = {
        {"graph():", "this is the listing that print(gm.graph) gives; save what "
                     "gm.print_readable() prints, or gm.code, instead"},
        {"opcode  ", "this is the table that print_tabular() gives; save what "
                     "gm.print_readable() prints, or gm.code, instead"},
        {"graph(%", "this is a TorchScript listing; export the model with torch.export, and save "
                    "what graph_module.print_readable() prints"},
        {"ir_version:", "this is an ONNX model as text; trace the PyTorch model that it came "
                        "from, and save what print_readable() prints"},
        {"(torch.nn.Module):", "this class has no 'def forward('; was the file cut off?"},
        {"\nrule ", "this is a rule file, where a graph was expected"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *mark = kinds[i].mark;
        bool starts_line = *mark == '\n';
        const char *at = strstr(source->text, mark);
        if (at || (starts_line && starts_with(source->text, mark + 1))) {
            uint32_t start = at ? (uint32_t)(at - source->text) + starts_line : 0;
            report_fail(pool->report, (Span){source, start, start}, "%s", kinds[i].message);
        }
    }
    bool is_empty = !source->text[strspn(source->text, " \t\n")];
    report_fail(pool->report, (Span){.source = source},
                "%s; a graph starts with 'def forward(', as gm.print_readable() and gm.code print "
                "it",
                is_empty ? "the file is empty" : "the file has no graph");
}

const char *listing_class_name(Pool *pool, const Listing *listing) {
    const char *name = line_text(&listing->lines, listing->header) + strlen("class");
    name += strspn(name, " ");
    return pool_string(pool, name, strcspn(name, "(: \t\n"));
}

// TORCH_TRACE has a line of JSON, whose first key or whose artifact's name says what follows, and
// then that payload with a tab before each line. NULL in any other file.
static const char *find_payload_name(Pool *pool, const Source *source, uint32_t offset) {
    static const char artifact[] = "{\"artifact\": {\"name\": \"";
    uint32_t start = line_start(source, offset);
    for (uint32_t lines = 0; start > 0 && source->text[start] == '\t' && lines < PAYLOAD_LOOKBACK;
         lines++)
        start = line_start(source, start - 1);
    uint32_t end = line_end(source, start);
    const char *name = find_between(source, start, end, "{\"");
    if (!name || !find_between(source, start, end, "\"has_payload\""))
        return NULL;
    name += starts_with(name, artifact) ? strlen(artifact) : 2;
    return pool_string(pool, name, strcspn(name, "\"\n"));
}

// A log has "===== title =====" above each graph.
static const char *find_title(Pool *pool, const Listing *listing) {
    const Lines *lines = &listing->lines;
    const char *payload = find_payload_name(pool, lines->source, listing->def.start);
    if (payload)
        return payload;
    uint32_t lines_left = LOOKBACK;
    Line line = listing->header.end ? listing->header : listing->def;
    for (int i = 0; i < TITLE_LOOKBACK && line_before(lines, &lines_left, &line); i++) {
        const char *open = find_in_line(lines, line, "===== ");
        const char *close = find_in_line(lines, line, " =====");
        if (open && close > open + 6)
            return pool_string(pool, open + 6, (size_t)(close - open - 6));
    }
    return listing->header.end ? listing_class_name(pool, listing) : "a bare function";
}

static _Noreturn void fail_with_list(Pool *pool, const Listings *graphs, uint32_t choice) {
    const Source *source = graphs->items[0]->lines.source;
    Line def = graphs->items[choice ? graphs->count - 1 : 1]->def;
    report_add(pool->report, SEVERITY_ERROR, (Span){source, def.start, def.end},
               "%sthe file holds %u graph%s; choose one with --graph N",
               choice ? pool_format(pool, "there is no graph %u: ", choice) : "", graphs->count,
               graphs->count == 1 ? "" : "s");
    uint32_t line = 1;
    uint32_t end = line_end(source, 0);
    for (uint32_t i = 0; i < graphs->count && i < MOST_LISTED; i++) {
        for (; end < graphs->items[i]->def.start; line++)
            end = line_end(source, end + 1);
        report_add(pool->report, SEVERITY_NOTE, NOWHERE, "--graph %u: %s, at line %u", i + 1,
                   find_title(pool, graphs->items[i]), line);
    }
    if (graphs->count > MOST_LISTED)
        report_add(pool->report, SEVERITY_NOTE, NOWHERE, "and %u more",
                   graphs->count - MOST_LISTED);
    report_leave(pool->report);
}

// Beside graphs with classes, an indented function with none is the model's own code, which a log
// or a traceback quotes. One space may belong to the prefix.
static Listings outermost_graphs(Pool *pool, const Listings *all) {
    bool has_class = false;
    for (uint32_t i = 0; i < all->count; i++)
        has_class |= all->items[i]->header.end != 0;
    Listings graphs = {0};
    for (uint32_t i = 0; i < all->count; i++) {
        Listing *listing = all->items[i];
        if (!listing->parent && (!has_class || listing->header.end || listing->def.indent <= 1))
            VEC_PUSH(pool, graphs, listing);
    }
    return graphs;
}

const Listing *listing_choose(Pool *pool, const Source *source, uint32_t choice) {
    Listings all = find_graphs(pool, source, false);
    if (!all.count && !strstr(source->text, "\nrule "))
        all = find_graphs(pool, source, true);
    Listings graphs = outermost_graphs(pool, &all);
    if (!graphs.count)
        fail_without_graph(pool, source);
    if (choice > graphs.count || (!choice && graphs.count > 1))
        fail_with_list(pool, &graphs, choice);
    return graphs.items[choice ? choice - 1 : 0];
}
