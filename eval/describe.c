#include "eval/eval.h"

static void write_reference(Text *out, Value value, const void *context) {
    const Analysis *analysis = context;
    if (value.kind == VALUE_SIZE) {
        size_write(out, value);
    } else if (value.kind == VALUE_TYPE) {
        type_write(out, value.type, false);
    } else if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        text_put(out, op_dotted(out->pool, ref_name(ref)));
    } else if (value.kind == VALUE_NODE && analysis) {
        const char *name = graph_node_text(analysis->graph, value.node).name;
        if (name)
            text_put(out, name);
        else
            text_format(out, "%%%u", value.node);
    } else {
        text_char(out, '_');
    }
}

void describe_value(Text *out, const Analysis *analysis, Value value) {
    value_write(out, value, write_reference, analysis);
}
