#include "native.h"

#define CONSTANT(name)                                                                             \
    { #name, RW_##name }

static const struct {
    const char *name;
    long value;
} constants[] = {
    CONSTANT(DTYPE),     CONSTANT(DEVICE),         CONSTANT(NAME),      CONSTANT(OPAQUE),
    CONSTANT(UNKNOWN),   CONSTANT(FUNCTION),       CONSTANT(METHOD),    CONSTANT(STATIC),
    CONSTANT(PARAMETER), CONSTANT(TOKEN),          CONSTANT(TANGENT),   CONSTANT(CONSTANT),
    CONSTANT(CREATED),   CONSTANT(ERASED),         CONSTANT(CHANGED),   CONSTANT(MOVED),
    CONSTANT(RETYPED),   CONSTANT(INPUT),          CONSTANT(ATTRIBUTE), CONSTANT(DISJOINT),
    CONSTANT(PRESERVED), CONSTANT(WRITTEN_AROUND),
};

void instance_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

static int add_constants(PyObject *module) {
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    }
    if (PyModule_AddStringConstant(module, "ENGINE_KEY", rw_engine_key()) < 0)
        return -1;
    return PyModule_AddStringConstant(module, "VERSION", rw_version());
}

static int module_exec(PyObject *module) {
    ModuleState *state = PyModule_GetState(module);
    state->rules_type = add_type(module, &rules_spec);
    PyTypeObject *mirror_type = state->rules_type ? add_type(module, &mirror_spec) : NULL;
    if (!mirror_type)
        return -1;
    Py_DECREF(mirror_type);
    return add_constants(module);
}

static int module_traverse(PyObject *module, visitproc visit, void *arg) {
    Py_VISIT(((ModuleState *)PyModule_GetState(module))->rules_type);
    return 0;
}

static int module_clear(PyObject *module) {
    Py_CLEAR(((ModuleState *)PyModule_GetState(module))->rules_type);
    return 0;
}

static void module_free(void *module) {
    module_clear(module);
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)module_exec}, {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "rewright._native",  .m_size = sizeof(ModuleState),
    .m_slots = slots,      .m_traverse = module_traverse, .m_clear = module_clear,
    .m_free = module_free,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
