// Prints what the engine believes of each call in a graph, as one JSON object a line.
//
//     op_facts                       loads every shipped declaration, and prints their count
//     op_facts GRAPH N [OPS]         reads graph N of a file, or its only one if N is 0, with the
//                                    `op` and `spell` declarations of the rule file OPS
#include <stdio.h>
#include <stdlib.h>

#include "base/source.h"
#include "dsl/declarations.h"
#include "eval/analysis.h"
#include "graph/text/read.h"
#include "ops/shipped.h"

typedef struct Probe {
    char **arguments;
    int count;
    Report report;
    Pool pool, scratch;
    OpTable ops;
    Graph *graph;
} Probe;

typedef struct Place {
    const Graph *graph;
    NodeId node;
} Place;

static const struct {
    Tags tag;
    const char *name;
} tags[] = {
    {TAG_RANDOM, "random"},
    {TAG_COLLECTIVE, "collective"},
    {TAG_STATEFUL, "stateful"},
    {TAG_OPAQUE, "opaque"},
    {TAG_RESHAPES, "reshapes"},
    {TAG_READS_STRIDES, "reads_strides"},
    {TAG_READS_STORAGE, "reads_storage"},
    {TAG_READS_TYPE_ONLY, "reads_type_only"},
    {TAG_RETURNS_ARGUMENT, "returns_argument"},
    {TAG_DETACHES, "detaches"},
    {TAG_UNINITIALIZED, "uninitialized"},
    {TAG_AUTOCASTS, "autocasts"},
    {TAG_MODE, "mode"},
    {TAG_GRAD_ON, "grad_on"},
    {TAG_GRAD_OFF, "grad_off"},
    {TAG_AUTOCAST_ON, "autocast_on"},
    {TAG_AUTOCAST_OFF, "autocast_off"},
    {TAG_RESTORES, "restores"},
};

static const char *input_name(const Place *place, uint32_t index) {
    return graph_node_text(place->graph, graph_input(place->graph, place->node, index)).name;
}

static void write_hole(Text *out, Value hole, const void *place) {
    text_put(out, input_name(place, hole.count));
}

static void write_item(Text *out, uint32_t position, const char *item) {
    text_put(out, position ? ", " : "");
    text_json_string(out, item, strlen(item));
}

static void write_inputs(Text *out, const char *key, const Place *place, Inputs inputs) {
    text_format(out, ", \"%s\": [", key);
    for (uint32_t i = 0; i < inputs.count; i++)
        write_item(out, i, input_name(place, inputs.items[i]));
    text_char(out, ']');
}

static void write_tags(Text *out, const char *key, Tags present) {
    text_format(out, ", \"%s\": [", key);
    for (uint32_t i = 0, written = 0; i < COUNT_OF(tags); i++)
        if (present & tags[i].tag)
            write_item(out, written++, tags[i].name);
    text_char(out, ']');
}

// The call of an overload as Python, perhaps with its first two operands exchanged.
static const char *reading_text(Pool *pool, const Place *place, const BoundCall *bound,
                                bool exchanged) {
    const Signature *signature = &bound->op->signature;
    Text out = {.pool = pool};
    text_format(&out, "torch.ops.%s(", op_dotted(pool, bound->op->name));
    for (uint32_t i = 0; i < signature->count; i++) {
        text_put(&out, i ? ", " : "");
        if (signature->parameters[i].keyword_only || (exchanged && i >= 2))
            text_format(&out, "%s = ", signature->parameters[i].name);
        value_write(&out, bound->operands[exchanged && i < 2 ? 1 - i : i], write_hole, place);
    }
    text_char(&out, ')');
    return text_string(&out);
}

static void write_bound_calls(Text *out, const Place *place, const CallInfo *info) {
    uint32_t count = info->kind == CALL_OP ? info->bound_call_count : 0;
    text_put(out, ", \"readings\": [");
    for (uint32_t i = 0; i < count; i++)
        write_item(out, i, reading_text(out->pool, place, &info->bound_calls[i], false));
    text_put(out, "], \"exchanged\": [");
    if (count && info->bound_calls[0].commutative)
        write_item(out, 0, reading_text(out->pool, place, &info->bound_calls[0], true));
    text_char(out, ']');
}

static void print_node(Probe *probe, Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    const Facts *facts = analysis_facts(analysis, node);
    Place place = {analysis->graph, node};
    Text out = {.pool = &probe->pool};
    text_put(&out, "{\"name\": ");
    write_item(&out, 0, graph_node_text(analysis->graph, node).name);
    text_put(&out, ", \"callee\": ");
    write_item(&out, 0, graph_call(analysis->graph, node)->target);
    write_bound_calls(&out, &place, info);
    write_inputs(&out, "writes", &place, facts->writes);
    write_inputs(&out, "aliases", &place, facts->aliases);
    write_inputs(&out, "saves", &place, facts->saves);
    write_tags(&out, "tags", facts->tags);
    write_tags(&out, "certain_tags", facts->certain_tags);
    text_format(&out, ", \"aliases_surely\": %s, \"saves_result\": %s}",
                facts->aliases_surely ? "true" : "false", facts->saves_result ? "true" : "false");
    puts(text_string(&out));
}

static void print_graph(Probe *probe, Graph *graph) {
    static const Host no_host = {0};
    Analysis analysis;
    analysis_init(&analysis, graph, &probe->ops, &no_host, STAGE_PRE_GRAD, &probe->scratch);
    FOR_EACH_NODE (graph, node) {
        Form form = graph_call(graph, node)->form;
        if (form == FORM_FUNCTION || form == FORM_METHOD)
            print_node(probe, &analysis, node);
    }
    for (uint32_t i = 0; i < graph->children.count; i++)
        print_graph(probe, graph->children.items[i]);
}

static void declare(Probe *probe, const char *path) {
    const Source *source = source_from_file(&probe->pool, path, NOWHERE);
    const Table globals = {0};
    FOR_EACH_CHILD (parse_rules(&probe->pool, (Span){source, 0, source->size}), declaration) {
        if (declaration->kind == SYNTAX_OP) {
            ops_add_schema(&probe->ops, declaration);
            ops_add_clauses(&probe->ops, &globals, declaration);
        } else if (declaration->kind == SYNTAX_SPELL) {
            ops_add_spelling(&probe->ops, &globals, declaration);
        }
    }
}

static void describe_file(void *argument) {
    Probe *probe = argument;
    if (probe->count > 2)
        declare(probe, probe->arguments[2]);
    const Source *source = source_from_file(&probe->pool, probe->arguments[0], NOWHERE);
    uint32_t choice = (uint32_t)strtoul(probe->arguments[1], NULL, 10);
    probe->graph = graph_new(&probe->report);
    graph_read(probe->graph, source->name, source->text, source->size, choice);
    print_graph(probe, probe->graph);
}

static bool fits_an_overload(OpTable *ops, const Family *family, const Syntax *elements) {
    bool fits = false;
    Clause clause;
    for (uint32_t i = 0; i < family->overloads.count; i++)
        fits |= ops->compiler->elements(ops, family->overloads.items[i], elements, &clause);
    return fits;
}

// A run compiles `elements` clauses only when a guard needs them.
static void load_family(Probe *probe, const char *name) {
    const Family *family = ops_family(&probe->ops, name);
    for (uint32_t i = 0; family && i < family->overloads.count; i++) {
        const Op *op = family->overloads.items[i];
        for (uint32_t j = 0; j < op->elements.count; j++)
            if (!fits_an_overload(&probe->ops, family, op->elements.items[j]))
                report_fail(&probe->report, syntax_place(op->elements.items[j]),
                            "no overload of %s has the names in this clause", name);
    }
}

// A def is compiled along with the clauses and spellings that call it.
static void load_entry(void *argument) {
    Probe *probe = argument;
    const char *key = shipped_keys + shipped_entries[probe->count].key;
    if (key[0] == '=')
        ops_spellings(&probe->ops, key + 1);
    else if (strstr(key, "::"))
        load_family(probe, key);
}

// It goes on after a fault, so that one run shows them all.
static void load_everything(Probe *probe) {
    for (probe->count = 0; (uint32_t)probe->count < shipped_entry_count; probe->count++)
        report_guard(&probe->report, load_entry, probe);
    printf("%u\n", probe->ops.op_count);
}

int main(int count, char **arguments) {
    if (count == 2 || count > 4) {
        (void)fputs("usage: op_facts [GRAPH N [OPS]]\n", stderr);
        return 2;
    }
    Probe probe = {.arguments = arguments + 1, .count = count - 1};
    probe.pool.report = probe.scratch.report = &probe.report;
    probe.ops = ops_layer(&probe.pool, NULL, NULL, NULL);
    if (probe.count)
        report_guard(&probe.report, describe_file, &probe);
    else
        load_everything(&probe);

    for (const Diagnostic *each = probe.report.first; each; each = each->next)
        (void)fprintf(stderr, "%s\n", each->rendered);
    int status = probe.report.errors || probe.report.warnings;
    if (probe.graph)
        graph_free(probe.graph);
    pool_free(&probe.scratch);
    pool_free(&probe.pool);
    report_clear(&probe.report);
    return status;
}
