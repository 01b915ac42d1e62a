// Writes a graph's class, with the graphs nested in it. graph/text/writer.h has the parts that
// write the function.
#include "graph/text/write.h"

#include "base/source.h"
#include "graph/text/writer.h"

enum { PIECE_SIZE = 1 << 16 };

typedef struct FileWriter {
    const TextSink *sink; // or NULL
    Text *out;
    const Graph *graph;
    Pool pool;
} FileWriter;

// Whether the pytree specs that came with the text still describe the inputs and outputs.
static bool specs_still_fit(const Writer *writer) {
    const SourceLayout *layout = writer->layout;
    const Graph *graph = writer->graph;
    if (!graph->layout || writer->inputs.count != layout->inputs.count)
        return false;
    for (uint32_t i = 0; i < layout->inputs.count; i++)
        if (writer->inputs.items[i].node != layout->inputs.items[i])
            return false;
    const Call *output = graph_call(graph, graph_last(graph));
    if (output->form != FORM_OUTPUT || output->count != 1)
        return false;
    return value_is_sequence(output->arguments[0])
               ? output->arguments[0].count == layout->output_count
               : layout->output_count == 1 && layout->style != INPUTS_SHUFFLED;
}

static void choose_style(Writer *writer) {
    const SourceLayout *layout = writer->layout;
    bool fits = specs_still_fit(writer);
    writer->style = fits || layout->style == INPUTS_BOXED ? layout->style : INPUTS_PLAIN;
    writer->unflattens = fits && layout->unflattens;
    need_global(writer, "self", true);
    need_global(writer, "args_iter", true); // a reader would take it for the boxed style
    if (writer->style != INPUTS_PLAIN || writer->unflattens) {
        static const char *const words[] = {"pytree", "fx_pytree", "args_list", "iter", "next"};
        for (size_t i = 0; i < COUNT_OF(words); i++)
            need_global(writer, words[i], true);
    }
    for (uint32_t i = 0; writer->style == INPUTS_SHUFFLED && i < layout->leaves.count; i++)
        need_global(writer, layout->leaves.items[i], true);
}

// Also lists the inputs.
static void spell_calls(Writer *writer) {
    const Graph *graph = writer->graph;
    writer->spellings = POOL_ARRAY(writer->pool, const CallSpelling *, graph->calls.count);
    writer->type_texts = POOL_ARRAY(writer->pool, const char *, graph->types.all.count);
    FOR_EACH_NODE (graph, node) {
        const Call *call = graph_call(graph, node);
        if (call->form == FORM_INPUT)
            VEC_PUSH(writer->pool, writer->inputs, (WrittenInput){.node = node});
        if (!writer->spellings[call->id]) {
            CallSpelling spelling = spell_call(writer, call);
            writer->spellings[call->id] = pool_copy(writer->pool, &spelling, sizeof spelling);
        }
    }
}

static void write_lines(const Writer *writer, const Strings *lines) {
    for (uint32_t i = 0; i < lines->count; i++) {
        if (*lines->items[i])
            start_line(writer);
        text_put(writer->out, lines->items[i]);
        end_line(writer, NULL);
    }
}

static bool fits_in_comment(const char *name) {
    const char *at = name;
    while ((unsigned char)*at > ' ' || (*at == ' ' && at[1]))
        at++;
    return at > name && !*at;
}

static void write_header(const Writer *writer) {
    const Graph *graph = writer->graph;
    const char *name = writer->indent ? graph->name : writer->layout->class_name;
    name = name ? name : "GraphModule";
    const char *word = make_word(writer->pool, name, strlen(name));
    start_line(writer);
    text_format(writer->out, "class %s%s(torch.nn.Module):", word,
                is_python_keyword(word, strlen(word)) ? "_" : "");
    if (writer->indent && fits_in_comment(name) && !is_identifier(name, strlen(name)))
        text_format(writer->out, ATTRIBUTE_REMARK "%s", name);
    end_line(writer, NULL);
}

static void write_graph(FileWriter *file, const Graph *graph, uint32_t indent) {
    Writer writer = {file->out,        &file->pool,        graph,
                     layout_of(graph), .sink = file->sink, .indent = indent};
    spell_calls(&writer);
    choose_style(&writer);
    choose_names(&writer);

    write_lines(&writer, &writer.layout->preamble);
    text_put(writer.out, writer.layout->preamble.count ? "\n" : "");
    if (writer.layout->class_name || graph->children.count) {
        write_header(&writer);
        writer.indent++;
        write_lines(&writer, &writer.layout->members);
    }
    write_function(&writer);
    pool_release(&file->pool, (PoolMark){0});

    for (uint32_t i = 0; i < graph->children.count; i++) {
        text_char(file->out, '\n');
        write_graph(file, graph->children.items[i], indent + 1);
    }
}

// No-break spaces can only be in strings, and a reader would take them for plain spaces.
static void escape_no_break_spaces(Text *out, size_t start, Pool *scratch) {
    const char *first = strstr(text_string(out) + start, NO_BREAK_SPACE);
    if (!first)
        return;
    const char *rest = pool_strdup(scratch, first);
    out->size = (size_t)(first - out->data);
    for (; *rest; rest++) {
        if (starts_with(rest, NO_BREAK_SPACE)) {
            text_put(out, "\\xa0");
            rest++;
        } else {
            text_char(out, *rest);
        }
    }
}

static void drain(const TextSink *sink, Text *out, Pool *scratch) {
    escape_no_break_spaces(out, 0, scratch);
    sink->take(sink->user, out->data, out->size);
    out->size = 0;
}

void drain_lines(const Writer *writer) {
    if (writer->sink && writer->out->size >= PIECE_SIZE)
        drain(writer->sink, writer->out, writer->pool);
}

static void write_outermost(void *argument) {
    FileWriter *file = argument;
    size_t start = file->out->size;
    write_graph(file, file->graph, 0);
    if (file->sink)
        drain(file->sink, file->out, &file->pool);
    else
        escape_no_break_spaces(file->out, start, &file->pool);
}

static void write_file(const TextSink *sink, Text *out, const Graph *graph) {
    FileWriter file = {sink, out, graph, {.report = out->pool->report}};
    bool succeeded = report_guard(out->pool->report, write_outermost, &file);
    pool_free(&file.pool);
    if (!succeeded)
        report_leave(out->pool->report);
}

void graph_write(Text *out, const Graph *graph) {
    write_file(NULL, out, graph);
}

void graph_write_to(const TextSink *sink, Text *buffer, const Graph *graph) {
    write_file(sink, buffer, graph);
}

void graph_describe(Text *out, const Graph *graph, NodeId node) {
    Writer writer = {out, out->pool, graph, layout_of(graph), .indent = 0};
    const Call *call = graph_call(graph, node);
    const char *name = graph_node_text(graph, node).name;
    CallSpelling spelling = spell_call(&writer, call);
    if (call->form == FORM_INPUT) {
        text_put(out, name ? name : name_of_node(&writer, node));
    } else if (call->form == FORM_OUTPUT) {
        text_put(out, "return ");
        write_argument(&writer, node, call->count ? spelling.arguments[0] : NONE_VALUE);
    } else {
        if (name && spelling.notation != NOTATION_AUGMENT && spelling.notation != NOTATION_SET_ITEM)
            text_format(out, "%s = ", name);
        write_call(&writer, node, &spelling);
    }
}

const char *graph_source_line(const Graph *graph, NodeId node) {
    const Attribution *attribution = layout_attribution(graph, node);
    return attribution ? attribution->place : NULL;
}
