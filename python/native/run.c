// Mirror.run, explain and record: one stage over a mirror, with a Python object's methods as the
// host's callbacks.
#include "native.h"

#include <string.h>

typedef struct HostRun {
    EngineCall call; // first, for call_declare
    Mirror *mirror;
    Encoder encoder;
    RunPlan plan;
    rw_host host;
    PyObject *type_of, *infer, *zone_of; // the host's methods
    PyObject *gate;                      // the plan's
} HostRun;

typedef const char *Tally(const rw_result *result, size_t index, uint64_t *count);

// Nested graphs are there for their effects alone, and have no types.
static bool ask_type(HostRun *run, PyObject *method, const rw_graph *graph, rw_node node,
                     const char **type) {
    *type = NULL;
    if (graph != run->mirror->graph)
        return true;
    return call_answer_text(&run->call, PyObject_CallFunction(method, "I", node), type);
}

static bool type_of(void *run, rw_graph *graph, rw_node node, const char **type) {
    return ask_type(run, ((HostRun *)run)->type_of, graph, node, type);
}

static bool infer(void *run, rw_graph *graph, rw_node node, const char **type) {
    return ask_type(run, ((HostRun *)run)->infer, graph, node, type);
}

static bool answer_value(HostRun *run, PyObject *answer, rw_value *value) {
    encoder_reset(&run->encoder);
    return call_answer(&run->call, answer) &&
           (encode(&run->encoder, answer, value) || call_answer(&run->call, NULL));
}

static bool meta(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value) {
    HostRun *run = user;
    return graph != run->mirror->graph ||
           answer_value(run, PyObject_CallMethod(run->call.host, "meta", "Is", node, key), value);
}

static bool call_extern(void *user, rw_graph *Py_UNUSED(graph), const char *name,
                        const rw_value *arguments, size_t count, rw_value *result) {
    HostRun *run = user;
    PyObject *resolve = PyObject_GetAttrString(run->call.host, "extern_operand");
    PyObject *args = resolve ? decode_tuple(run->mirror->names, resolve, arguments, count) : NULL;
    PyObject *answer =
        args ? PyObject_CallMethod(run->call.host, "call_extern", "sO", name, args) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(resolve);
    return answer_value(run, answer, result);
}

static bool zone_of(void *user, rw_graph *graph, rw_node node, int64_t *zone) {
    HostRun *run = user;
    if (graph != run->mirror->graph)
        return true;
    PyObject *answer = PyObject_CallFunction(run->zone_of, "I", node);
    if (!call_answer(&run->call, answer))
        return false;
    *zone = PyLong_AsLongLong(answer);
    return !PyErr_Occurred() || call_answer(&run->call, NULL);
}

static bool constant(void *user, rw_graph *graph, rw_node node, rw_value *value) {
    HostRun *run = user;
    return graph != run->mirror->graph ||
           answer_value(run, PyObject_CallMethod(run->call.host, "constant", "I", node), value);
}

static bool may_rewrite(void *user, rw_graph *Py_UNUSED(graph), const char *rule, rw_node node,
                        bool *allowed) {
    HostRun *run = user;
    PyObject *answer = PyObject_CallFunction(run->gate, "OsI", run->call.host, rule, node);
    *allowed = answer == Py_True;
    return call_answer(&run->call, answer);
}

static bool keep_going(void *run) {
    return PyErr_CheckSignals() == 0 || call_answer(run, NULL);
}

static const rw_host callbacks = {
    .size = sizeof(rw_host),
    .declare = call_declare,
    .type_of = type_of,
    .infer = infer,
    .meta = meta,
    .call_extern = call_extern,
    .keep_going = keep_going,
    .constant = constant,
    .zone_of = zone_of,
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

static PyObject *describe(EngineCall *call, const rw_result *result) {
    PyObject *fired = tally(result, rw_result_fired);
    PyObject *refused = fired ? tally(result, rw_result_refused) : NULL;
    PyObject *messages = refused ? call_messages(call) : NULL;
    return Py_BuildValue("NNiiN", fired, refused, rw_result_mutation(result),
                         rw_result_cache(result), messages);
}

static bool run_begin(HostRun *run, PyObject *mirror, PyObject *plan) {
    const ModuleState *state = PyType_GetModuleState(Py_TYPE(mirror));
    run->mirror = (Mirror *)mirror;
    run->type_of = PyObject_GetAttrString(run->call.host, "type_of");
    run->infer = run->type_of ? PyObject_GetAttrString(run->call.host, "infer") : NULL;
    run->zone_of = run->infer ? PyObject_GetAttrString(run->call.host, "zone_of") : NULL;
    run->gate = run->zone_of ? PyObject_GetAttrString(plan, "gate") : NULL;
    if (!run->gate || !encoder_init(&run->encoder, run->mirror->names) ||
        !run_plan_init(&run->plan, &run->call, plan, state->rules_type))
        return false;
    run->host = callbacks;
    run->host.identity = run->plan.identity;
    if (run->gate != Py_None)
        run->host.may_rewrite = may_rewrite;
    return true;
}

// Passes on `answer`, or raises what left it NULL.
static PyObject *run_end(HostRun *run, PyObject *answer) {
    if (run->call.exception)
        Py_CLEAR(answer);
    if (!answer)
        call_raise(&run->call);
    Py_XDECREF(run->type_of);
    Py_XDECREF(run->infer);
    Py_XDECREF(run->zone_of);
    Py_XDECREF(run->gate);
    run_plan_clear(&run->plan);
    encoder_clear(&run->encoder);
    call_end(&run->call);
    return answer;
}

PyObject *mirror_run(PyObject *self, PyObject *arguments) {
    HostRun run = {0};
    PyObject *plan = NULL;
    PyObject *host = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &plan, &host) || !call_begin(&run.call, host))
        return NULL;
    rw_result *result = NULL;
    if (run_begin(&run, self, plan))
        result = rw_pipeline_run(run.call.context, run.plan.pipeline, run.plan.stage,
                                 run.mirror->graph, &run.host, &run);
    PyObject *description = result ? describe(&run.call, result) : NULL;
    rw_result_free(result);
    return run_end(&run, description);
}

static PyObject *run_end_with_text(HostRun *run, const char *text) {
    if (!text)
        return run_end(run, NULL);
    return run_end(run, PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"));
}

PyObject *mirror_record(PyObject *self, PyObject *arguments) {
    HostRun run = {0};
    PyObject *plan = NULL;
    PyObject *host = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &plan, &host) || !call_begin(&run.call, host))
        return NULL;
    const char *text = NULL;
    if (run_begin(&run, self, plan))
        text = rw_pipeline_record(run.call.context, run.plan.pipeline, run.plan.stage,
                                  run.mirror->graph, &run.host, &run);
    return run_end_with_text(&run, text);
}

PyObject *mirror_explain(PyObject *self, PyObject *arguments) {
    HostRun run = {0};
    PyObject *plan = NULL;
    PyObject *host = NULL;
    const char *rule = NULL;
    int format = 0;
    if (!PyArg_ParseTuple(arguments, "OOzi", &plan, &host, &rule, &format) ||
        !call_begin(&run.call, host))
        return NULL;
    const char *text = NULL;
    if (run_begin(&run, self, plan))
        text = rw_pipeline_explain(run.call.context, run.plan.pipeline, run.plan.stage,
                                   run.mirror->graph, &run.host, &run, rule, (rw_format)format);
    return run_end_with_text(&run, text);
}
