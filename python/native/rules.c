// The type Rules: compiled rules.
#include "native.h"

typedef bool AddPath(rw_context *context, rw_rules *rules, const char *path);

static bool add_path(EngineCall *call, rw_rules *rules, PyObject *path, AddPath *add) {
    PyObject *bytes = NULL;
    bool ok = PyUnicode_FSConverter(path, (void *)&bytes) &&
              add(call->context, rules, PyBytes_AsString(bytes));
    Py_XDECREF(bytes);
    return ok;
}

static bool add_paths(EngineCall *call, rw_rules *rules, PyObject *paths, AddPath *add) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(paths); i++)
        ok = add_path(call, rules, PyTuple_GetItem(paths, i), add);
    return ok;
}

static bool add_text(EngineCall *call, rw_rules *rules, PyObject *pair) {
    const char *name = NULL;
    PyObject *text = NULL;
    return PyArg_ParseTuple(pair, "sS", &name, &text) &&
           rw_rules_add_text(call->context, rules, name, PyBytes_AsString(text),
                             (size_t)PyBytes_Size(text));
}

// Each is a path, or a name and a text.
static bool add_files(EngineCall *call, rw_rules *rules, PyObject *files) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(files); i++) {
        PyObject *file = PyTuple_GetItem(files, i);
        if (PyTuple_Check(file))
            ok = add_text(call, rules, file);
        else
            ok = add_path(call, rules, file, rw_rules_add_file);
    }
    return ok;
}

static bool set_params(EngineCall *call, rw_rules *rules, PyObject *params, PyObject *names) {
    Encoder encoder;
    bool ok = encoder_init(&encoder, names);
    PyObject *key = NULL;
    PyObject *object = NULL;
    for (Py_ssize_t position = 0; ok && PyDict_Next(params, &position, &key, &object);) {
        const char *name = name_text(key);
        rw_value value;
        ok = name && encode(&encoder, object, &value) &&
             rw_rules_set_param(call->context, rules, name, &value);
    }
    encoder_clear(&encoder);
    return ok;
}

static bool set_params_from_text(EngineCall *call, rw_rules *rules, PyObject *settings) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && settings && i < PyTuple_Size(settings); i++) {
        const char *name = NULL;
        const char *text = NULL;
        ok = PyArg_ParseTuple(PyTuple_GetItem(settings, i), "ss", &name, &text) &&
             rw_rules_set_param_text(call->context, rules, name, text);
    }
    return ok;
}

static bool disable_rules(EngineCall *call, rw_rules *rules, PyObject *names) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && names && i < PyTuple_Size(names); i++) {
        const char *name = name_text(PyTuple_GetItem(names, i));
        ok = name && rw_rules_disable(call->context, rules, name);
    }
    return ok;
}

static PyObject *rules_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *files = NULL;
    PyObject *directories = NULL;
    PyObject *params = NULL;
    PyObject *names = NULL;
    PyObject *settings = NULL;
    const char *only = NULL;
    PyObject *disabled = NULL;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "O!O!O!O|O!zO!", &PyTuple_Type, &files, &PyTuple_Type,
                          &directories, &PyDict_Type, &params, &names, &PyTuple_Type, &settings,
                          &only, &PyTuple_Type, &disabled) ||
        !call_begin(&call, names))
        return NULL;
    Rules *self = (Rules *)PyType_GenericAlloc(type, 0);
    if (self)
        self->rules = rw_rules_new(call.context);
    if (self && self->rules && add_paths(&call, self->rules, directories, rw_rules_add_directory) &&
        add_files(&call, self->rules, files) && set_params(&call, self->rules, params, names) &&
        set_params_from_text(&call, self->rules, settings) &&
        disable_rules(&call, self->rules, disabled) &&
        (!only || rw_rules_keep_only(call.context, self->rules, only)) &&
        rw_rules_compile(call.context, self->rules, call_declare, &call))
        self->warnings = call_messages(&call);
    if (!self || !self->warnings) {
        call_raise(&call);
        Py_CLEAR(self);
    }
    call_end(&call);
    return (PyObject *)self;
}

static void rules_dealloc(PyObject *self) {
    rw_rules_free(((Rules *)self)->rules);
    Py_XDECREF(((Rules *)self)->warnings);
    instance_free(self);
}

static PyObject *rules_warnings(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return Py_NewRef(((Rules *)self)->warnings);
}

static PyObject *rules_digest(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyUnicode_FromString(rw_rules_digest(((Rules *)self)->rules));
}

static PyObject *rules_describe(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    EngineCall call;
    if (!call_begin(&call, Py_None))
        return NULL;
    const char *text = rw_rules_describe(call.context, ((Rules *)self)->rules);
    PyObject *description = text ? PyUnicode_FromString(text) : NULL;
    if (!text)
        call_raise(&call);
    call_end(&call);
    return description;
}

static PyObject *rules_externs(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const rw_rules *rules = ((Rules *)self)->rules;
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && rw_rules_extern(rules, i); i++) {
        PyObject *name = PyUnicode_FromString(rw_rules_extern(rules, i));
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyObject *rules_have_stage(PyObject *self, PyObject *arguments) {
    int stage = 0;
    if (!PyArg_ParseTuple(arguments, "i", &stage))
        return NULL;
    return PyBool_FromLong(rw_rules_have_stage(((Rules *)self)->rules, (rw_stage)stage));
}

static PyObject *rules_op_has_tag(PyObject *self, PyObject *arguments) {
    const char *target = NULL;
    const char *tag = NULL;
    if (!PyArg_ParseTuple(arguments, "ss", &target, &tag))
        return NULL;
    return PyBool_FromLong(rw_rules_op_has_tag(((Rules *)self)->rules, target, tag));
}

static PyObject *rules_have_op(PyObject *self, PyObject *arguments) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    return PyBool_FromLong(rw_rules_have_op(((Rules *)self)->rules, name));
}

static PyObject *rules_read_meta(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyBool_FromLong(rw_rules_read_meta(((Rules *)self)->rules));
}

static PyMethodDef methods[] = {
    {"warnings", rules_warnings, METH_NOARGS, NULL},
    {"digest", rules_digest, METH_NOARGS, NULL},
    {"describe", rules_describe, METH_NOARGS, NULL},
    {"externs", rules_externs, METH_NOARGS, NULL},
    {"have_stage", rules_have_stage, METH_VARARGS, NULL},
    {"op_has_tag", rules_op_has_tag, METH_VARARGS, NULL},
    {"have_op", rules_have_op, METH_VARARGS, NULL},
    {"read_meta", rules_read_meta, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)rules_new},
    {Py_tp_dealloc, (void *)rules_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec rules_spec = {"rewright._native.Rules", sizeof(Rules), 0, TYPE_FLAGS, slots};
