// The extension module rewright._native. It walks FX graphs and converts values, since those must
// be fast; all that it knows of PyTorch is the attributes of a node. _native.pyi has its interface.
//
// A function that returns false or NULL has set a Python exception, unless it says otherwise.
#ifndef RW_PYTHON_NATIVE_H
#define RW_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "rewright.h"

// ---- identity_map.c: from objects, by address. It holds no references. ----

typedef struct Identity {
    const PyObject *object;
    const char *text;
    uint32_t number;
} Identity;

// All zero is empty.
typedef struct IdentityMap {
    Identity *entries;
    uint32_t *slots; // 0, or one more than the index of an entry
    size_t capacity; // of `slots`: a power of two, and at least twice the count
    uint32_t count;
} IdentityMap;

bool identity_map_reserve(IdentityMap *map, size_t count);
// The object must not be in the map.
bool identity_map_add(IdentityMap *map, Identity entry);
// NULL, with no exception, if it is not in the map.
const Identity *identity_map_find(const IdentityMap *map, const PyObject *object);
void identity_map_clear(IdentityMap *map);

// ---- values.c: Python objects to values and back ----

// Converts the arguments of FX nodes, and the answers of callbacks, to rw_values. It owns the
// memory that those values point into.
typedef struct Encoder {
    PyObject *names;          // borrowed; a rewright._ops.names.Names
    PyTypeObject *node_type;  // borrowed; NULL where a node is an object like any other
    const IdentityMap *nodes; // the number of each node that may be named
    bool met_later_node;      // encoding failed at a node that is not in `nodes`
    bool met_named_tuple;     // or a tuple of any other subclass
    IdentityMap constants;    // the kind and text that `names` gave
    PyObject *kept;           // the owners of those objects and texts, and of what values borrow
    struct Block *blocks;     // the items of what was encoded since encoder_reset
} Encoder;

// The UTF-8 of a string, which owns it. The engine would stop at a NUL, so one is an error.
const char *name_text(PyObject *string);

bool encoder_init(Encoder *encoder, PyObject *names);
void encoder_clear(Encoder *encoder);
// Ends the life of all that was encoded or allocated so far.
void encoder_reset(Encoder *encoder);
void *encoder_allocate(Encoder *encoder, size_t size);
// The value borrows from `object`.
bool encode(Encoder *encoder, PyObject *object, rw_value *value);

// `resolve` gives the object for the number of a node.
PyObject *decode(PyObject *names, PyObject *resolve, const rw_value *value);
PyObject *decode_tuple(PyObject *names, PyObject *resolve, const rw_value *items, size_t count);

// ---- calls.c: calls into the engine, and from it back into Python ----

// One call from Python into the engine. The engine may call back into `host`, and cannot carry a
// Python exception, so a callback's exception waits here until the engine has returned.
typedef struct EngineCall {
    rw_context *context;
    PyObject *host;      // borrowed; its methods are the callbacks
    PyObject *answer;    // owns what the latest callback handed to the engine
    PyObject *exception; // what a callback raised
} EngineCall;

bool call_begin(EngineCall *call, PyObject *host);
void call_end(EngineCall *call);
// Takes a callback's result. If that is NULL, it sets the exception aside and returns false.
bool call_answer(EngineCall *call, PyObject *answer);
// The same for a result that is a string or None.
bool call_answer_text(EngineCall *call, PyObject *answer, const char **text);
// An rw_declare_fn. `call` points to an EngineCall, or to a struct that starts with one.
bool call_declare(void *call, const char *name, const char **text);
// Raises what made the engine fail: rewright.Error, unless a callback was interrupted.
void call_raise(EngineCall *call);
// The engine's warnings so far.
PyObject *call_messages(EngineCall *call);

// ---- rules.c ----

typedef struct Rules {
    PyObject ob_base;
    rw_rules *rules;
    PyObject *warnings;
} Rules;

extern PyType_Spec rules_spec;

// ---- mirror.c: the engine's copy of an FX graph ----

typedef struct Mirror {
    PyObject ob_base;
    rw_graph *graph;
    PyObject *nodes; // a list: the graph's root, then the FX node for each number that was read
    PyObject *names;
    bool reordered; // the graph, or one within it, was not sorted
    bool has_named_tuples;
    bool in_full; // with each node's name, and pins on ops that bind symbols
} Mirror;

extern PyType_Spec mirror_spec;

// ---- read_fx.c ----

typedef enum ReadStatus { READ_DONE, READ_FAILED, READ_UNSORTED } ReadStatus;

// Fills an empty mirror. `order` lists the nodes of a graph, or is None to take them as they stand.
// A failure leaves an exception, or an error in the call's context.
ReadStatus read_fx(Mirror *mirror, EngineCall *call, PyObject *graph, PyObject *order);

// ---- flatten.c ----

PyObject *mirror_flatten(PyObject *self, PyObject *arguments);

// ---- plan.c: what to run ----

// The engine's objects for one rewright._plan.Plan.
typedef struct RunPlan {
    rw_pipeline *pipeline;
    rw_stage stage;
    rw_cache *cache;
    const char *identity; // the host's, for the cache
    struct CustomPass *customs;
} RunPlan;

// The plan borrows from `source`, and must be cleared even after a failure. That leaves an
// exception, or an error in the call's context.
bool run_plan_init(RunPlan *plan, EngineCall *call, PyObject *source, PyTypeObject *rules_type);
void run_plan_clear(RunPlan *plan);

// ---- run.c ----

PyObject *mirror_run(PyObject *self, PyObject *arguments);
PyObject *mirror_record(PyObject *self, PyObject *arguments);
PyObject *mirror_explain(PyObject *self, PyObject *arguments);

// ---- module.c ----

typedef struct ModuleState {
    PyTypeObject *rules_type;
} ModuleState;

enum { TYPE_FLAGS = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE };

// Frees an instance of one of the module's types, once its members are released.
void instance_free(PyObject *self);

#endif
