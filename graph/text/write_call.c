// One call as Python: as FX prints it wherever that is valid and means the same.
#include <math.h>

#include "graph/size.h"
#include "graph/text/writer.h"

// ---- Callees and constants ----

static const char *wrap_opaque(Writer *writer, const char *label, size_t size) {
    Text text = {.pool = writer->pool};
    need_global(writer, OPAQUE_FUNCTION, true);
    text_put(&text, OPAQUE_FUNCTION "(");
    text_python_string(&text, label, size);
    text_char(&text, ')');
    return text_string(&text);
}

// `base.a.b`, with `getattr` for each part that cannot follow a dot.
static const char *spell_path(Writer *writer, const char *base, const char *parts) {
    Text path = {.pool = writer->pool};
    Text opening = {.pool = writer->pool};
    need_global(writer, base, true);
    text_put(&path, base);
    for (const char *part = parts;; part++) {
        size_t size = strcspn(part, ".");
        if (is_identifier(part, size)) {
            text_char(&path, '.');
            text_append(&path, part, size);
        } else {
            need_global(writer, "getattr", true);
            text_put(&opening, "getattr(");
            text_put(&path, ", ");
            write_double_quoted(&path, part, size);
            text_char(&path, ')');
        }
        part += size;
        if (!*part)
            break;
    }
    text_append(&opening, path.data, path.size);
    return text_string(&opening);
}

void write_double_quoted(Text *out, const char *text, size_t size) {
    bool is_plain = true;
    for (size_t i = 0; i < size; i++)
        is_plain &= text[i] >= ' ' && text[i] <= '~' && text[i] != '"' && text[i] != '\\';
    if (!is_plain) {
        text_python_string(out, text, size);
        return;
    }
    text_char(out, '"');
    text_append(out, text, size);
    text_char(out, '"');
}

// A function or a named constant. `is_evident` is as for need_global.
static const char *spell_global(Writer *writer, const char *name, bool is_evident) {
    const char *colons = strstr(name, "::");
    size_t root = strcspn(name, ".");
    if (colons && colons < name + root)
        return spell_path(
            writer, "torch",
            pool_format(writer->pool, "ops.%.*s.%s", (int)(colons - name), name, colons + 2));
    if (!is_identifier(name, root) || strchr(name, ':') || strstr(name, "..") ||
        (name[root] && !name[root + 1]))
        return wrap_opaque(writer, name, strlen(name));
    need_global(writer, name, is_evident);
    return name[root] ? spell_path(writer, pool_string(writer->pool, name, root), name + root + 1)
                      : name;
}

static const char *global_of(Value value) {
    switch (value.kind) {
    case VALUE_REAL:
        return isnan(value.real) ? "nan" : isinf(value.real) ? "inf" : NULL;
    case VALUE_ELLIPSIS:
        return "Ellipsis";
    case VALUE_DTYPE:
        return "torch";
    case VALUE_DEVICE:
        return "device";
    case VALUE_SLICE:
        return "slice";
    default:
        return NULL;
    }
}

static Value spell_value(Writer *writer, Value value, bool is_callee);

static const Value *spell_values(Writer *writer, const Value *values, uint32_t count,
                                 bool first_is_callee) {
    Value *spelt = POOL_ARRAY(writer->pool, Value, count);
    for (uint32_t i = 0; i < count; i++)
        spelt[i] = spell_value(writer, values[i], first_is_callee && i == 0);
    return spelt;
}

static Value spell_value(Writer *writer, Value value, bool is_callee) {
    if (global_of(value))
        need_global(writer, global_of(value), true);
    if (value.kind == VALUE_NAME) {
        bool is_evident = is_callee || looks_like_enum_member(value.text);
        return value_text(VALUE_OPAQUE, spell_global(writer, value.text, is_evident));
    }
    if (value.kind == VALUE_OPAQUE && !is_unusual_literal(value.text, value.count))
        return value_text(VALUE_OPAQUE, wrap_opaque(writer, value.text, value.count));
    if (value.kind == VALUE_OPAQUE && starts_with(value.text, "complex("))
        need_global(writer, "complex", true);
    if (value_has_items(value))
        value.items = spell_values(writer, value.items, value.count, value.kind == VALUE_CONSTRUCT);
    return value;
}

// An operator on constants alone stays a call where it would be read back as one constant.
static Notation operator_notation(const Call *call, const PythonOperator *op) {
    if (!op->symbol || call->count != op->operands)
        return NOTATION_CALL;
    if (op->operands == 1)
        return call->input_count ? NOTATION_PREFIX : NOTATION_CALL;
    return same_text(call->target, op->target) ? NOTATION_INFIX : NOTATION_AUGMENT;
}

static Notation function_notation(const Call *call, const PythonOperator *op) {
    const Value *arguments = call->arguments;
    if (call->keyword_count)
        return NOTATION_CALL;
    if (op)
        return operator_notation(call, op);
    if (call->count == 2 && same_text(call->target, "operator.getitem"))
        return NOTATION_INDEX;
    if (call->count == 3 && same_text(call->target, "operator.setitem"))
        return NOTATION_SET_ITEM;
    bool is_attribute = call->count == 2 && same_text(call->target, "getattr") &&
                        arguments[0].has_holes && arguments[1].kind == VALUE_STRING &&
                        is_identifier(arguments[1].text, arguments[1].count);
    return is_attribute ? NOTATION_ATTRIBUTE : NOTATION_CALL;
}

static bool was_mangled(const Writer *writer, const char *target) {
    return table_named(&writer->layout->mangled, target) != NULL;
}

static void spell_function(Writer *writer, const Call *call, CallSpelling *spelling) {
    const char *name = call->target;
    const PythonOperator *op = python_operator_called(name);
    if (was_mangled(writer, name))
        name = pool_format(writer->pool, "%s_%s", *name == 'm' ? "math" : "_operator",
                           strchr(name, '.') + 1);
    else
        spelling->notation = function_notation(call, op);
    if (spelling->notation == NOTATION_CALL)
        spelling->callee = spell_global(writer, name, !strchr(name, '.'));
    else if (op)
        spelling->callee = op->symbol;
}

// ---- A call's text, with blanks for its inputs ----

typedef struct Draft {
    const Call *call;
    Text *out;
    Blanks *blanks;
} Draft;

static void leave_blank(Text *out, Value reference, const void *context) {
    const Draft *draft = context;
    if (reference.kind == VALUE_HOLE)
        VEC_PUSH(out->pool, *draft->blanks, (Blank){out->size, reference.count});
    else
        size_write(out, reference);
}

static void draft_value(const Draft *draft, Value value) {
    value_write(draft->out, value, leave_blank, draft);
}

static bool is_negative(Value value) {
    return (value.kind == VALUE_INT && value.integer < 0) ||
           (value.kind == VALUE_REAL && signbit(value.real) && !isnan(value.real)) ||
           (value.kind == VALUE_OPAQUE && *value.text == '-');
}

static void draft_enclosed(const Draft *draft, Value operand, bool needs_parens) {
    text_put(draft->out, needs_parens ? "(" : "");
    draft_value(draft, operand);
    text_put(draft->out, needs_parens ? ")" : "");
}

// An attribute of it would be read back as a longer name, and not as a node.
static bool is_spelt_as_name(Value value) {
    return value.kind == VALUE_OPAQUE || global_of(value);
}

// What a `.` or a `[` follows.
static void draft_receiver(const Draft *draft, Value value) {
    bool is_digits = value.kind == VALUE_OPAQUE && *value.text >= '0' && *value.text <= '9';
    draft_enclosed(draft, value, value_is_number(value) || is_digits || is_negative(value));
}

static void draft_arguments(const Draft *draft, const Value *values, uint32_t first) {
    Text *out = draft->out;
    const Call *call = draft->call;
    uint32_t positional = call->count - call->keyword_count;
    bool is_getattr = call->form == FORM_FUNCTION && same_text(call->target, "getattr");
    text_char(out, '(');
    for (uint32_t i = first; i < call->count; i++) {
        const char *keyword = i < positional ? NULL : call->keywords[i - positional];
        bool needs_dict = keyword && !is_identifier(keyword, strlen(keyword));
        text_put(out, i > first ? ", " : "");
        if (needs_dict) {
            text_put(out, "**{");
            text_python_string(out, keyword, strlen(keyword));
            text_put(out, ": ");
        } else if (keyword) {
            text_put(out, keyword);
            text_put(out, " = ");
        }
        draft_enclosed(draft, values[i], !i && is_getattr && is_spelt_as_name(values[i]));
        text_put(out, needs_dict ? "}" : "");
    }
    text_char(out, ')');
}

static void draft_method(const Draft *draft, const Value *arguments) {
    const char *name = draft->call->target;
    bool is_name = is_spelt_as_name(arguments[0]);
    if (is_identifier(name, strlen(name))) {
        draft_enclosed(draft, arguments[0], is_name || value_is_number(arguments[0]));
        text_char(draft->out, '.');
        text_put(draft->out, name);
    } else {
        text_put(draft->out, "getattr(");
        draft_enclosed(draft, arguments[0], is_name);
        text_put(draft->out, ", ");
        text_python_string(draft->out, name, strlen(name));
        text_char(draft->out, ')');
    }
    draft_arguments(draft, arguments, 1);
}

static void draft_item(const Draft *draft, const CallSpelling *spelling) {
    draft_receiver(draft, spelling->arguments[0]);
    text_char(draft->out, '[');
    draft_value(draft, spelling->arguments[1]);
    text_char(draft->out, ']');
    if (spelling->notation == NOTATION_SET_ITEM) {
        text_put(draft->out, " = ");
        draft_value(draft, spelling->arguments[2]);
    }
}

// Only `**` binds more tightly than the sign of its left operand.
static void draft_infix(const Draft *draft, const CallSpelling *spelling) {
    Value left = spelling->arguments[0];
    draft_enclosed(draft, left, is_negative(left) && same_text(spelling->callee, "**"));
    text_char(draft->out, ' ');
    text_put(draft->out, spelling->callee);
    text_put(draft->out, spelling->notation == NOTATION_AUGMENT ? "= " : " ");
    draft_value(draft, spelling->arguments[1]);
}

static void draft_call(const Draft *draft, const CallSpelling *spelling) {
    switch (spelling->notation) {
    case NOTATION_CALL:
        text_put(draft->out, spelling->callee);
        draft_arguments(draft, spelling->arguments, 0);
        break;
    case NOTATION_PATH:
        text_put(draft->out, spelling->callee);
        break;
    case NOTATION_METHOD:
        draft_method(draft, spelling->arguments);
        break;
    case NOTATION_ATTRIBUTE:
        draft_receiver(draft, spelling->arguments[0]);
        text_format(draft->out, ".%s", spelling->arguments[1].text);
        break;
    case NOTATION_INDEX:
    case NOTATION_SET_ITEM:
        draft_item(draft, spelling);
        break;
    case NOTATION_PREFIX:
        text_put(draft->out, spelling->callee);
        draft_value(draft, spelling->arguments[0]);
        break;
    default:
        draft_infix(draft, spelling);
    }
}

CallSpelling spell_call(Writer *writer, const Call *call) {
    CallSpelling spelling = {.arguments =
                                 spell_values(writer, call->arguments, call->count, false)};
    if (call->form == FORM_ATTRIBUTE || call->form == FORM_MODULE) {
        spelling.notation = call->form == FORM_MODULE ? NOTATION_CALL : NOTATION_PATH;
        spelling.callee = spell_path(writer, "self", call->target);
    } else if (call->form == FORM_METHOD && call->count > call->keyword_count) {
        spelling.notation = NOTATION_METHOD;
        if (!is_identifier(call->target, strlen(call->target)))
            need_global(writer, "getattr", true);
    } else if (call->form == FORM_FUNCTION || call->form == FORM_METHOD) {
        spell_function(writer, call, &spelling);
    }
    if (call->form == FORM_INPUT || call->form == FORM_OUTPUT)
        return spelling;
    spelling.text.pool = writer->pool;
    draft_call(&(Draft){call, &spelling.text, &spelling.blanks}, &spelling);
    return spelling;
}

// ---- One node ----

typedef struct Caller {
    const Writer *writer;
    NodeId node;
} Caller;

static void write_reference(Text *out, Value reference, const void *context) {
    const Caller *caller = context;
    const Writer *writer = caller->writer;
    if (reference.kind == VALUE_HOLE)
        text_put(out,
                 name_of_node(writer, graph_input(writer->graph, caller->node, reference.count)));
    else
        size_write(out, reference);
}

void write_argument(const Writer *writer, NodeId node, Value argument) {
    value_write(writer->out, argument, write_reference, &(Caller){writer, node});
}

void write_call(const Writer *writer, NodeId node, const CallSpelling *spelling) {
    size_t written = 0;
    for (uint32_t i = 0; i < spelling->blanks.count; i++) {
        Blank blank = spelling->blanks.items[i];
        text_append(writer->out, spelling->text.data + written, blank.offset - written);
        text_put(writer->out, name_of_node(writer, graph_input(writer->graph, node, blank.input)));
        written = blank.offset;
    }
    text_append(writer->out, spelling->text.data + written, spelling->text.size - written);
}
