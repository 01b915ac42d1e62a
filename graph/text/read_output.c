// The `return`.
#include "graph/text/reader.h"

// Steps inside `pytree.tree_unflatten(outputs, self._out_spec)`.
static const Phrase *unwrap(Reader *reader, const Phrase *value) {
    reader->layout->unflattens = value->count == 3 &&
                                 phrase_calls(reader, value, "pytree.tree_unflatten") &&
                                 phrase_is(reader, value->last, "self._out_spec");
    return reader->layout->unflattens ? value->first->next : value;
}

// The arguments of `self._out_shuffle_graph(leaves..., outputs...)` that follow the leaves.
static Value evaluate_shuffled(Reader *reader, const Phrase *call) {
    const Strings *leaves = &reader->layout->leaves;
    if (!reader->layout->unflattens || !phrase_calls(reader, call, "self._out_shuffle_graph"))
        FAIL_AT(reader, call, "expected the outputs to go through self._out_shuffle_graph");
    const Phrase *argument = call->first->next;
    for (uint32_t i = 0; i < leaves->count; i++, argument = argument->next)
        if (!argument || !phrase_is(reader, argument, leaves->items[i]))
            FAIL_AT(reader, argument ? argument : call, "expected '%s'", leaves->items[i]);
    ValueVec outputs = {0};
    for (const Phrase *output = argument; output; output = output->next)
        evaluate_item(reader, output, ROLE_OPERAND, &outputs);
    return value_items(VALUE_TUPLE, outputs.items, outputs.count);
}

// FX may give each output a line, with a comment that describes it.
static void read_output_remarks(Reader *reader, const Phrase *outputs) {
    bool is_list = outputs->kind == PHRASE_TUPLE || outputs->kind == PHRASE_LIST;
    if (!is_list || !reader->line.beside)
        return;
    Strings remarks = {0};
    for (const Phrase *output = outputs->first; output; output = output->next) {
        const char *remark =
            take_remark(reader, output->start, output->next ? output->next->start : outputs->end);
        VEC_PUSH(&reader->graph->pool, remarks, remark);
        if (remark || reader->layout->output_remarks.count)
            reader->layout->output_remarks = remarks;
    }
}

// A file that stops at `return add` may have been cut within `add_1`. It was if a result is left
// over that FX would have freed, or whose name goes on from the file's last word.
static void check_not_cut_off(Reader *reader, const Phrase *statement, Value value) {
    const Graph *graph = reader->graph;
    const char *text = reader->source->text;
    uint32_t end = statement->end;
    if (end + strspn(text + end, " \t") < reader->source->size || strchr(")]}", text[end - 1]))
        return;
    const Phrase *last = statement;
    while (last->last)
        last = last->last;
    bool is_cut = !statement->first || value.kind == VALUE_NAME;
    for (uint32_t i = 0; i < reader->recent.count && !is_cut; i++) {
        const PythonVariable *variable = reader->recent.items[i];
        NodeId node = variable->value.kind == VALUE_NODE ? variable->value.node : 0;
        if (variable->state == VARIABLE_SET && node && !graph_node(graph, node)->users &&
            graph_call(graph, node)->form != FORM_INPUT)
            is_cut = reader->frees_values ||
                     strncmp(variable->name, text + last->start, last->end - last->start) == 0;
    }
    if (is_cut)
        report_fail(reader->pool->report, (Span){reader->source, end, end},
                    "the file seems to be cut off within the 'return'; if it is whole, end it with "
                    "a newline");
}

void read_output(Reader *reader) {
    const Phrase *statement = reader->statement;
    Value value = NONE_VALUE;
    if (statement->first) {
        const Phrase *outputs = unwrap(reader, statement->first);
        bool is_shuffled = reader->layout->style == INPUTS_SHUFFLED;
        value = is_shuffled ? evaluate_shuffled(reader, outputs)
                            : read_expression(reader, outputs, ROLE_OPERAND);
        read_output_remarks(reader, outputs);
    }
    reader->layout->output_count = value_is_sequence(value) ? value.count : 1;
    Call call = {.form = FORM_OUTPUT, .arguments = &value, .count = 1};
    NodeId node = add_node(reader, statement, call, NULL);
    const char *remark = take_remark(reader, statement->end, UINT32_MAX);
    if (remark)
        detail_of(reader, node)->remark = remark;
    check_not_cut_off(reader, statement, value);
}
