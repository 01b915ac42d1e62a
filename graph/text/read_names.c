// Names that are not the function's variables: ops, functions, constants and `self`'s attributes.
#include <math.h>

#include "graph/text/reader.h"

enum { MOST_SUGGESTED = 256 }; // how many of the latest variables a misspelt name is held against

static bool is_path_part(Value name) {
    return name.count && strcspn(name.text, ".:") == name.count;
}

static bool read_getattr_path(Reader *reader, const Phrase *call, Text *path) {
    if (call->count != 3 || call->last->kind != PHRASE_STRING ||
        !phrase_calls(reader, call, "getattr") ||
        variable_of(reader, call->first)->state == VARIABLE_SET)
        return false;
    Value name = evaluate_string(reader, call->last);
    if (!is_path_part(name) || !read_path(reader, call->first->next, path))
        return false;
    text_format(path, ".%s", name.text);
    return true;
}

bool read_path(Reader *reader, const Phrase *phrase, Text *path) {
    if (phrase->kind == PHRASE_CALL)
        return read_getattr_path(reader, phrase, path);
    if (phrase->kind == PHRASE_ATTRIBUTE) {
        if (!read_path(reader, phrase->first, path))
            return false;
        text_char(path, '.');
        text_append(path, reader->source->text + phrase->last->start,
                    phrase->last->end - phrase->last->start);
        return true;
    }
    if (phrase->kind != PHRASE_NAME)
        return false;
    const PythonVariable *variable = variable_of(reader, phrase);
    if (variable->state == VARIABLE_FREED)
        FAIL_AT(reader, phrase, "'%s' is used after a line above has freed it", variable->name);
    bool is_set = variable->state == VARIABLE_SET;
    if (is_set ? variable->value.kind != VALUE_NAME
               : is_python_keyword(variable->name, strlen(variable->name)))
        return false;
    text_put(path, is_set ? variable->value.text : variable->name);
    return true;
}

static PythonVariable *root_of(Reader *reader, const char *path) {
    return variable_named(reader, path, strcspn(path, "."));
}

static bool is_known_global(Reader *reader, const char *path) {
    PythonVariable *root = root_of(reader, path);
    if (root->state != VARIABLE_UNSET || strstr(path, "::"))
        return true;
    const Graph *outermost = reader->graph;
    while (outermost->parent)
        outermost = outermost->parent;
    if (is_standard_global(root->name, strlen(root->name)) ||
        table_named(&outermost->layout->imported, root->name))
        root->state = VARIABLE_GLOBAL;
    return root->state == VARIABLE_GLOBAL;
}

static Suggestion suggest_variable(const Reader *reader, const char *name) {
    Suggestion suggestion = {.wrong = name};
    for (uint32_t back = 1; back <= reader->variables.count && back <= MOST_SUGGESTED; back++) {
        const PythonVariable *variable = reader->variables.items[reader->variables.count - back];
        if (variable->state == VARIABLE_SET)
            suggestion_offer(&suggestion, variable->name);
    }
    return suggestion;
}

static _Noreturn void fail_as_undefined(Reader *reader, const Phrase *phrase, const char *path) {
    const char *name = root_of(reader, path)->name;
    Suggestion suggestion = suggest_variable(reader, name);
    const char *message = pool_format(reader->pool, "'%s' is not defined", name);
    if (phrase->end == reader->source->size)
        FAIL_AT(reader, phrase, "%s; was the file cut off?", message);
    if (!suggestion.best && strchr(path, '.'))
        FAIL_AT(reader, phrase, "%s; if it is a module, import it above the graph", message);
    suggestion_fail(reader->pool, &suggestion, place_of(reader, phrase), message);
}

// The name that the IR has for what a path spells.
static const char *canonical(Reader *reader, const char *path) {
    static const struct {
        const char *spelt, *meant;
    } prefixes[] = {
        {"F.", "torch.nn.functional."}, {"nn.", "torch.nn."},        {"aten.", "aten::"},
        {"prims.", "prims::"},          {"_operator.", "operator."},
    };
    Text name = {.pool = reader->parser.pool};
    const char *dot = starts_with(path, "torch.ops.") ? strchr(path + 10, '.') : NULL;
    if (dot) {
        text_append(&name, path + 10, (size_t)(dot - path - 10));
        text_put(&name, "::");
        text_put(&name, dot + 1);
        return text_string(&name);
    }
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(path, prefixes[i].spelt))
            return pool_format(name.pool, "%s%s", prefixes[i].meant,
                               path + strlen(prefixes[i].spelt));
    return path;
}

// FX calls a function from outside PyTorch by a global whose name has `_` for each dot.
static const char *unmangled(Reader *reader, const char *name) {
    bool is_math = starts_with(name, "math_");
    if (!is_math && !starts_with(name, "_operator_"))
        return name;
    const char *target = pool_format(reader->parser.pool, "%s.%s", is_math ? "math" : "operator",
                                     strchr(name + 1, '_') + 1);
    remember_name(reader, &reader->layout->mangled, target);
    return target;
}

static Value constant_named(const char *path) {
    size_t size = strlen(path);
    if (is_among(path, size, " None "))
        return NONE_VALUE;
    if (is_among(path, size, " True False "))
        return value_bool(*path == 'T');
    if (is_among(path, size, " inf math.inf torch.inf "))
        return value_real(INFINITY);
    if (is_among(path, size, " nan math.nan torch.nan "))
        return value_real(NAN);
    if (is_among(path, size, " Ellipsis "))
        return (Value){.kind = VALUE_ELLIPSIS};
    const Dtype *dtype = starts_with(path, "torch.") ? dtype_named(path + 6) : NULL;
    return dtype ? value_dtype(dtype) : UNKNOWN_VALUE;
}

Value path_value(Reader *reader, const Phrase *phrase, const char *path) {
    Value constant = constant_named(path);
    if (constant.kind != VALUE_UNKNOWN)
        return constant;
    if (starts_with(path, "self."))
        return add_call(reader, phrase, (Call){.form = FORM_ATTRIBUTE, .target = path + 5});
    if (!is_known_global(reader, path) && !looks_like_enum_member(path))
        fail_as_undefined(reader, phrase, path);
    return value_text(VALUE_NAME, canonical(reader, path));
}

static bool reads_node(const Value *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i].kind == VALUE_NODE ||
            (value_has_items(values[i]) && reads_node(values[i].items, values[i].count)))
            return true;
    return false;
}

// In `a.f(x)` an unknown `a` is a module, unless it is more like a variable that was never set.
static void admit_module(Reader *reader, const Phrase *phrase, const char *path, const Call *call) {
    PythonVariable *root = root_of(reader, path);
    if (strlen(root->name) <= 2 || !reads_node(call->arguments, call->count) ||
        suggest_variable(reader, root->name).best)
        fail_as_undefined(reader, phrase, path);
    root->state = VARIABLE_GLOBAL;
}

void path_callee(Reader *reader, const Phrase *phrase, const char *path, Call *call) {
    bool is_dotted = strchr(path, '.');
    if (is_dotted && !is_known_global(reader, path))
        admit_module(reader, phrase, path, call);
    call->form = starts_with(path, "self.") ? FORM_MODULE : FORM_FUNCTION;
    if (call->form == FORM_MODULE)
        call->target = path + 5;
    else
        call->target = is_dotted ? canonical(reader, path) : unmangled(reader, path);
}
