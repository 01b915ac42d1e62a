// A pipeline of the engine's, from a rewright._plan.Plan.
#include "native.h"

typedef struct CustomPass {
    EngineCall *call;
    PyObject *function; // borrowed from the plan
} CustomPass;

// The function answers whether the run may be stored.
static rw_pass_status run_custom(void *user, rw_context *Py_UNUSED(context),
                                 rw_graph *Py_UNUSED(graph)) {
    const CustomPass *pass = user;
    if (!call_answer(pass->call, PyObject_CallNoArgs(pass->function)))
        return RW_PASS_FAILED;
    return pass->call->answer == Py_True ? RW_PASS_DONE : RW_PASS_DONE_UNCACHED;
}

static bool add_step(RunPlan *plan, CustomPass *custom, PyObject *step, PyTypeObject *rules_type) {
    rw_context *context = custom->call->context;
    int stage = 0;
    PyObject *action = NULL;
    const char *identity = NULL;
    if (!PyArg_ParseTuple(step, "iOz", &stage, &action, &identity))
        return false;
    if (PyObject_TypeCheck(action, rules_type))
        return rw_pipeline_add_rules(context, plan->pipeline, (rw_stage)stage,
                                     ((Rules *)action)->rules);
    if (PyUnicode_Check(action)) {
        const char *name = PyUnicode_AsUTF8AndSize(action, NULL);
        return name && rw_pipeline_add_builtin(context, plan->pipeline, (rw_stage)stage, name);
    }
    custom->function = action;
    return rw_pipeline_add_custom(context, plan->pipeline, (rw_stage)stage, run_custom, custom,
                                  identity);
}

static bool add_steps(RunPlan *plan, EngineCall *call, PyObject *steps, PyTypeObject *rules_type) {
    Py_ssize_t count = PyTuple_Size(steps);
    plan->customs = PyMem_Calloc((size_t)count, sizeof(CustomPass));
    if (!plan->customs) {
        PyErr_NoMemory();
        return false;
    }
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        plan->customs[i].call = call;
        ok = add_step(plan, &plan->customs[i], PyTuple_GetItem(steps, i), rules_type);
    }
    return ok;
}

static bool add_cache(RunPlan *plan, rw_context *context, PyObject *settings) {
    const char *folder = NULL;
    unsigned long long max_bytes = 0;
    if (settings == Py_None)
        return true;
    if (!PyArg_ParseTuple(settings, "yKz", &folder, &max_bytes, &plan->identity))
        return false;
    plan->cache = rw_cache_new(context, folder, max_bytes);
    rw_pipeline_set_cache(plan->pipeline, plan->cache);
    return plan->cache != NULL;
}

bool run_plan_init(RunPlan *plan, EngineCall *call, PyObject *source, PyTypeObject *rules_type) {
    *plan = (RunPlan){0};
    int stage = 0;
    int mutation = 0;
    PyObject *steps = NULL;
    PyObject *cache = NULL;
    int for_inference = 0;
    if (!PyArg_ParseTuple(source, "iiO!Op", &stage, &mutation, &PyTuple_Type, &steps, &cache,
                          &for_inference))
        return false;
    plan->stage = (rw_stage)stage;
    plan->pipeline = rw_pipeline_new(call->context);
    return plan->pipeline && add_steps(plan, call, steps, rules_type) &&
           rw_pipeline_configure(call->context, plan->pipeline, plan->stage, (rw_mutation)mutation,
                                 RW_SKIP_NESTED | (for_inference ? RW_INFERENCE : 0)) &&
           add_cache(plan, call->context, cache);
}

void run_plan_clear(RunPlan *plan) {
    rw_pipeline_free(plan->pipeline);
    rw_cache_free(plan->cache);
    PyMem_Free(plan->customs);
}
