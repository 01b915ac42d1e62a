// The type Mirror: the engine's copy of an FX graph, and what a run did to it.
#include "native.h"

enum { EDITS = RW_CREATED | RW_ERASED | RW_CHANGED | RW_MOVED | RW_RETYPED };

static ReadStatus read_afresh(Mirror *self, EngineCall *call, PyObject *graph, PyObject *order) {
    PyObject *root = PyObject_GetAttrString(graph, "_root");
    PyObject *nodes = root ? Py_BuildValue("[N]", root) : NULL;
    if (!nodes)
        return READ_FAILED;
    PyObject *earlier = self->nodes;
    self->nodes = nodes;
    Py_DECREF(earlier);
    return rw_graph_clear(call->context, self->graph) ? read_fx(self, call, graph, order)
                                                      : READ_FAILED;
}

static PyObject *mirror_read(PyObject *object, PyObject *arguments) {
    Mirror *self = (Mirror *)object;
    PyObject *graph = NULL;
    PyObject *inputs = NULL;
    PyObject *order = NULL;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "OOO", &graph, &inputs, &order) || !call_begin(&call, inputs))
        return NULL;
    ReadStatus status = read_afresh(self, &call, graph, Py_None);
    self->reordered = status == READ_UNSORTED;
    if (self->reordered) {
        PyErr_Clear();
        status = read_afresh(self, &call, graph, order);
    }
    if (status != READ_DONE)
        call_raise(&call);
    call_end(&call);
    return status == READ_DONE ? Py_NewRef(self->nodes) : NULL;
}

static PyObject *mirror_new(PyTypeObject *type, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    PyObject *names = NULL;
    int in_full = 0;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "Op", &names, &in_full) || !call_begin(&call, NULL))
        return NULL;
    Mirror *self = (Mirror *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->names = Py_NewRef(names);
        self->in_full = in_full;
        self->nodes = PyList_New(0);
        self->graph = rw_graph_new(call.context);
    }
    if (!self || !self->nodes || !self->graph) {
        call_raise(&call);
        Py_CLEAR(self);
    }
    call_end(&call);
    return (PyObject *)self;
}

// A cycle through a mirror also runs through its list or its names, which the collector can clear.
static int mirror_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Mirror *)object)->nodes);
    Py_VISIT(((Mirror *)object)->names);
    return 0;
}

static void mirror_dealloc(PyObject *object) {
    Mirror *self = (Mirror *)object;
    PyObject_GC_UnTrack(object);
    rw_graph_free(self->graph);
    Py_XDECREF(self->nodes);
    Py_XDECREF(self->names);
    instance_free(object);
}

static PyObject *mirror_reordered(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyBool_FromLong(((Mirror *)self)->reordered);
}

static PyObject *mirror_has_named_tuples(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyBool_FromLong(((Mirror *)self)->has_named_tuples);
}

static PyObject *decode_keywords(PyObject *names, PyObject *resolve, const rw_call *call) {
    const rw_value *values = call->arguments + (call->count - call->keyword_count);
    PyObject *kwargs = PyDict_New();
    for (uint32_t i = 0; kwargs && i < call->keyword_count; i++) {
        PyObject *value = decode(names, resolve, &values[i]);
        if (!value || PyDict_SetItemString(kwargs, call->keywords[i], value) < 0)
            Py_CLEAR(kwargs);
        Py_XDECREF(value);
    }
    return kwargs;
}

static PyObject *decode_call(PyObject *names, PyObject *resolve, const rw_call *call) {
    PyObject *args =
        decode_tuple(names, resolve, call->arguments, call->count - call->keyword_count);
    PyObject *kwargs = args ? decode_keywords(names, resolve, call) : NULL;
    PyObject *result =
        kwargs ? Py_BuildValue("isOO", call->form, call->target ? call->target : "", args, kwargs)
               : NULL;
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return result;
}

// Each query has a context of its own, since `resolve` may make further queries.
static PyObject *mirror_call(PyObject *object, PyObject *arguments) {
    Mirror *self = (Mirror *)object;
    rw_node node = 0;
    PyObject *resolve = NULL;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "IO", &node, &resolve) || !call_begin(&call, NULL))
        return NULL;
    PyObject *result = NULL;
    const rw_call *written = rw_node_call(call.context, self->graph, node);
    if (written)
        result = decode_call(self->names, resolve, written);
    else
        call_raise(&call);
    call_end(&call);
    return result;
}

static PyObject *mirror_type(PyObject *self, PyObject *arguments) {
    rw_node node = 0;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "I", &node) || !call_begin(&call, NULL))
        return NULL;
    const char *text = rw_node_type(call.context, ((Mirror *)self)->graph, node);
    PyObject *result = text ? PyUnicode_FromString(text) : NULL;
    if (!result)
        call_raise(&call);
    call_end(&call);
    return result;
}

static PyObject *mirror_bound(PyObject *self, PyObject *arguments) {
    const char *symbol = NULL;
    long long low = 0;
    long long high = 0;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "sLL", &symbol, &low, &high) || !call_begin(&call, NULL))
        return NULL;
    bool ok = rw_graph_bound(call.context, ((Mirror *)self)->graph, symbol, low, high);
    if (!ok)
        call_raise(&call);
    call_end(&call);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *mirror_origin(PyObject *self, PyObject *arguments) {
    rw_node node = 0;
    if (!PyArg_ParseTuple(arguments, "I", &node))
        return NULL;
    return PyLong_FromUnsignedLong(rw_node_origin(((Mirror *)self)->graph, node));
}

static PyObject *mirror_previous(PyObject *self, PyObject *arguments) {
    rw_node node = 0;
    if (!PyArg_ParseTuple(arguments, "I", &node))
        return NULL;
    return PyLong_FromUnsignedLong(rw_graph_previous(((Mirror *)self)->graph, node));
}

static PyObject *mirror_name(PyObject *self, PyObject *arguments) {
    rw_node node = 0;
    if (!PyArg_ParseTuple(arguments, "I", &node))
        return NULL;
    return Py_BuildValue("z", rw_node_name(((Mirror *)self)->graph, node));
}

static PyObject *mirror_flags(PyObject *self, PyObject *arguments) {
    rw_node node = 0;
    if (!PyArg_ParseTuple(arguments, "I", &node))
        return NULL;
    return PyLong_FromUnsignedLong(rw_node_flags(((Mirror *)self)->graph, node));
}

// Steals `item`. On failure it clears `*list`.
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *mirror_order(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const rw_graph *graph = ((Mirror *)self)->graph;
    PyObject *order = PyList_New(0);
    for (rw_node node = rw_graph_next(graph, 0); order && node; node = rw_graph_next(graph, node))
        append(&order, PyLong_FromUnsignedLong(node));
    return order;
}

// On failure it clears `*edits`.
static void append_edit(PyObject **edits, const rw_graph *graph, rw_node node) {
    unsigned flags = rw_node_flags(graph, node) & (unsigned)EDITS;
    if (!flags)
        return;
    PyObject *key = PyLong_FromUnsignedLong(node);
    PyObject *value = key ? PyLong_FromUnsignedLong(flags) : NULL;
    if (!value || PyDict_SetItem(*edits, key, value) < 0)
        Py_CLEAR(*edits);
    Py_XDECREF(key);
    Py_XDECREF(value);
}

static PyObject *mirror_edits(PyObject *object, PyObject *Py_UNUSED(arguments)) {
    const Mirror *self = (Mirror *)object;
    rw_node first_made = (rw_node)PyList_Size(self->nodes);
    PyObject *edits = PyDict_New();
    for (rw_node node = 1; edits && node < first_made; node++) {
        if (rw_node_flags(self->graph, node) & RW_ERASED)
            append_edit(&edits, self->graph, node);
    }
    for (rw_node node = rw_graph_next(self->graph, 0); edits && node;
         node = rw_graph_next(self->graph, node))
        append_edit(&edits, self->graph, node);
    return edits;
}

static PyMethodDef methods[] = {
    {"read", mirror_read, METH_VARARGS, NULL},
    {"name", mirror_name, METH_VARARGS, NULL},
    {"flags", mirror_flags, METH_VARARGS, NULL},
    {"flatten", mirror_flatten, METH_VARARGS, NULL},
    {"reordered", mirror_reordered, METH_NOARGS, NULL},
    {"call", mirror_call, METH_VARARGS, NULL},
    {"type", mirror_type, METH_VARARGS, NULL},
    {"bound", mirror_bound, METH_VARARGS, NULL},
    {"previous", mirror_previous, METH_VARARGS, NULL},
    {"origin", mirror_origin, METH_VARARGS, NULL},
    {"record", mirror_record, METH_VARARGS, NULL},
    {"explain", mirror_explain, METH_VARARGS, NULL},
    {"run", mirror_run, METH_VARARGS, NULL},
    {"order", mirror_order, METH_NOARGS, NULL},
    {"has_named_tuples", mirror_has_named_tuples, METH_NOARGS, NULL},
    {"edits", mirror_edits, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)mirror_new},
    {Py_tp_dealloc, (void *)mirror_dealloc},
    {Py_tp_traverse, (void *)mirror_traverse},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec mirror_spec = {"rewright._native.Mirror", sizeof(Mirror), 0,
                           TYPE_FLAGS | Py_TPFLAGS_HAVE_GC, slots};
