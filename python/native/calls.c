#include "native.h"

#include <string.h>

bool call_begin(EngineCall *call, PyObject *host) {
    *call = (EngineCall){.context = rw_context_new(), .host = host};
    if (!call->context)
        PyErr_NoMemory();
    return call->context != NULL;
}

void call_end(EngineCall *call) {
    rw_context_free(call->context);
    Py_XDECREF(call->answer);
    Py_XDECREF(call->exception);
}

// Callbacks nest, and the first exception is the reason for any that follow.
static void set_exception_aside(EngineCall *call) {
    if (call->exception) {
        PyErr_Clear();
        return;
    }
    PyObject *type = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &call->exception, &traceback);
    PyErr_NormalizeException(&type, &call->exception, &traceback);
    if (traceback)
        PyException_SetTraceback(call->exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
}

bool call_answer(EngineCall *call, PyObject *answer) {
    if (!answer)
        set_exception_aside(call);
    Py_XDECREF(call->answer);
    call->answer = answer;
    return answer != NULL;
}

bool call_answer_text(EngineCall *call, PyObject *answer, const char **text) {
    *text = NULL;
    if (!call_answer(call, answer))
        return false;
    if (answer == Py_None)
        return true;
    *text = PyUnicode_AsUTF8AndSize(answer, NULL);
    return *text || call_answer(call, NULL);
}

bool call_declare(void *call, const char *name, const char **text) {
    PyObject *host = ((EngineCall *)call)->host;
    return call_answer_text(call, PyObject_CallMethod(host, "declare", "s", name), text);
}

PyObject *call_messages(EngineCall *call) {
    const char *messages = rw_context_messages(call->context);
    size_t size = strlen(messages);
    while (size && messages[size - 1] == '\n')
        size--;
    return PyUnicode_DecodeUTF8(messages, (Py_ssize_t)size, "backslashreplace");
}

static PyObject *make_error(EngineCall *call) {
    PyObject *module = PyImport_ImportModule("rewright._error");
    PyObject *messages = module ? call_messages(call) : NULL;
    PyObject *cause = call->exception ? call->exception : Py_None;
    PyObject *error =
        messages ? PyObject_CallMethod(module, "failure", "OO", messages, cause) : NULL;
    Py_XDECREF(messages);
    Py_XDECREF(module);
    return error;
}

void call_raise(EngineCall *call) {
    if (PyErr_Occurred())
        set_exception_aside(call);
    PyObject *error = make_error(call);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}
