// Mirror.run: one stage over a mirror, with a Python object's methods as the host's callbacks.
#include "native.h"

typedef struct Run {
    Call call; // first, for call_declare
    Mirror *mirror;
    Encoder encoder;
} Run;

typedef const char *Tally(const rw_result *result, size_t index, uint64_t *count);

// Nested graphs are there for their effects alone, and have no types.
static bool ask_type(Run *run, const char *method, const rw_graph *graph, rw_node node,
                     const char **type) {
    *type = NULL;
    if (graph != run->mirror->graph)
        return true;
    return call_answer_text(&run->call, PyObject_CallMethod(run->call.host, method, "I", node),
                            type);
}

static bool type_of(void *run, rw_graph *graph, rw_node node, const char **type) {
    return ask_type(run, "type_of", graph, node, type);
}

static bool infer(void *run, rw_graph *graph, rw_node node, const char **type) {
    return ask_type(run, "infer", graph, node, type);
}

static bool answer_value(Run *run, PyObject *answer, rw_value *value) {
    encoder_reset(&run->encoder);
    return call_answer(&run->call, answer) &&
           (encode(&run->encoder, answer, value) || call_answer(&run->call, NULL));
}

static bool meta(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value) {
    Run *run = user;
    return graph != run->mirror->graph ||
           answer_value(run, PyObject_CallMethod(run->call.host, "meta", "Is", node, key), value);
}

static bool call_extern(void *user, rw_graph *Py_UNUSED(graph), const char *name,
                        const rw_value *arguments, size_t count, rw_value *result) {
    Run *run = user;
    PyObject *resolve = PyObject_GetAttrString(run->call.host, "extern_operand");
    PyObject *args = resolve ? decode_tuple(run->mirror->names, resolve, arguments, count) : NULL;
    PyObject *answer =
        args ? PyObject_CallMethod(run->call.host, "call_extern", "sO", name, args) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(resolve);
    return answer_value(run, answer, result);
}

static bool keep_going(void *run) {
    return PyErr_CheckSignals() == 0 || call_answer(run, NULL);
}

static const rw_host host = {
    .size = sizeof(rw_host),
    .declare = call_declare,
    .type_of = type_of,
    .infer = infer,
    .meta = meta,
    .call_extern = call_extern,
    .keep_going = keep_going,
};

static PyObject *tally(const rw_result *result, Tally *next) {
    PyObject *counts = PyDict_New();
    for (size_t i = 0; counts; i++) {
        uint64_t count = 0;
        const char *name = next(result, i, &count);
        if (!name)
            break;
        PyObject *number = PyLong_FromUnsignedLongLong(count);
        if (!number || PyDict_SetItemString(counts, name, number) < 0)
            Py_CLEAR(counts);
        Py_XDECREF(number);
    }
    return counts;
}

static PyObject *describe(Call *call, const rw_result *result) {
    PyObject *fired = tally(result, rw_result_fired);
    PyObject *refused = fired ? tally(result, rw_result_refused) : NULL;
    PyObject *messages = refused ? call_messages(call) : NULL;
    return Py_BuildValue("NNiN", fired, refused, rw_result_mutation(result), messages);
}

static rw_result *run_stage(Run *run, rw_rules *rules, rw_stage stage, rw_mutation mutation) {
    rw_context *context = run->call.context;
    rw_pipeline *pipeline = rw_pipeline_new(context);
    rw_result *result = NULL;
    if (pipeline && rw_pipeline_add_rules(context, pipeline, stage, rules) &&
        rw_pipeline_configure(context, pipeline, stage, mutation, RW_SKIP_NESTED))
        result = rw_pipeline_run(context, pipeline, stage, run->mirror->graph, &host, run);
    rw_pipeline_free(pipeline);
    return result;
}

PyObject *mirror_run(PyObject *self, PyObject *arguments) {
    const ModuleState *state = PyType_GetModuleState(Py_TYPE(self));
    Run run = {.mirror = (Mirror *)self};
    Rules *rules = NULL;
    int stage = 0;
    int mutation = 0;
    PyObject *callbacks = NULL;
    if (!PyArg_ParseTuple(arguments, "O!iiO", state->rules_type, &rules, &stage, &mutation,
                          &callbacks) ||
        !call_begin(&run.call, callbacks))
        return NULL;
    rw_result *result = NULL;
    if (encoder_init(&run.encoder, run.mirror->names))
        result = run_stage(&run, rules->rules, (rw_stage)stage, (rw_mutation)mutation);
    PyObject *description = result && !run.call.exception ? describe(&run.call, result) : NULL;
    if (!description)
        call_raise(&run.call);
    rw_result_free(result);
    encoder_clear(&run.encoder);
    call_end(&run.call);
    return description;
}
