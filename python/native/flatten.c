// Mirror.flatten: one input becomes several.
#include "native.h"

static bool read_parts(PyObject *source, rw_part *parts, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = PyArg_ParseTuple(PyTuple_GetItem(source, (Py_ssize_t)i), "zz", &parts[i].attribute,
                              &parts[i].type);
    return ok;
}

PyObject *mirror_flatten(PyObject *self, PyObject *arguments) {
    rw_node input = 0;
    PyObject *source = NULL;
    const char *rebuild = NULL;
    EngineCall call;
    if (!PyArg_ParseTuple(arguments, "IO!z", &input, &PyTuple_Type, &source, &rebuild) ||
        !call_begin(&call, NULL))
        return NULL;
    size_t count = (size_t)PyTuple_Size(source);
    rw_part *parts = PyMem_Calloc(count, sizeof *parts);
    if (!parts)
        PyErr_NoMemory();
    bool ok =
        parts && read_parts(source, parts, count) &&
        rw_graph_flatten(call.context, ((Mirror *)self)->graph, input, parts, count, rebuild, NULL);
    if (!ok)
        call_raise(&call);
    PyMem_Free(parts);
    call_end(&call);
    return ok ? Py_NewRef(Py_None) : NULL;
}
