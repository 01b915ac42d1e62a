// Numbers are integers modulo a prime, in which the rules' identities are exact. Each also carries
// its derivative along one direction of the inputs, which stands for the gradients.
#include "tests/storages/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODULUS UINT64_C(2147483647) // so that a sum of two products fits in 64 bits

enum { MOST_OBJECTS = 1 << 13, MOST_ITEMS = 2 };

typedef struct Storage {
    uint64_t value, version;
} Storage;

// A node of the backward pass.
typedef struct Step {
    struct Step *operands[2];
    const Storage *saved[2];
    uint64_t versions[2];
    bool visited;
} Step;

// What autograd keeps once for a tensor and all its views. A detached tensor has its own.
typedef struct History {
    Step *last; // NULL if it needs no gradient
    uint64_t derivative;
} History;

typedef struct Tensor {
    Storage *storage;
    History *history;
} Tensor;

// What an op computes, before it is given a storage.
typedef struct Result {
    uint64_t value;
    History history;
} Result;

// The value of a node: a tensor, a list of them, or nothing.
typedef struct Items {
    Tensor *at[MOST_ITEMS];
} Items;

typedef union Object {
    Storage storage;
    Step step;
    History history;
    Tensor tensor;
} Object;

typedef struct Machine {
    Object objects[MOST_OBJECTS];
    Items nodes[MOST_OBJECTS];
    size_t used;
    Tensor *inputs[INPUTS];
    uint64_t draws;
} Machine;

static _Noreturn void give_up(const char *why, const char *what) {
    (void)fprintf(stderr, "the model %s %s\n", why, what);
    exit(2);
}

// ---- Tensors ----

static void *allocate(Machine *machine) {
    if (machine->used == MOST_OBJECTS)
        give_up("has no room for", "another object");
    return memset(&machine->objects[machine->used++], 0, sizeof(Object));
}

static Tensor *view_of(Machine *machine, const Tensor *base) {
    Tensor *view = allocate(machine);
    *view = *base;
    return view;
}

static Tensor *detached(Machine *machine, const Tensor *base) {
    Tensor *view = view_of(machine, base);
    view->history = allocate(machine);
    return view;
}

static Tensor *write(Tensor *tensor, Result result) {
    tensor->storage->value = result.value;
    tensor->storage->version++;
    *tensor->history = result.history;
    return tensor;
}

static Tensor *fresh(Machine *machine, Result result) {
    return write(detached(machine, &(Tensor){.storage = allocate(machine)}), result);
}

static void save(Step *step, size_t slot, const Tensor *tensor) {
    if (!step)
        return;
    step->saved[slot] = tensor->storage;
    step->versions[slot] = tensor->storage->version;
}

static bool backward_raises(Step *step) {
    if (!step || step->visited)
        return false;
    step->visited = true;
    for (size_t i = 0; i < 2; i++) {
        if (step->saved[i] && step->saved[i]->version != step->versions[i])
            return true;
        if (backward_raises(step->operands[i]))
            return true;
    }
    return false;
}

// ---- Arithmetic ----

// p * a + q * b
static Result combine(Machine *machine, uint64_t p, const Tensor *a, uint64_t q, const Tensor *b) {
    Result result = {.value = (p * a->storage->value + q * b->storage->value) % MODULUS};
    result.history.derivative = (p * a->history->derivative + q * b->history->derivative) % MODULUS;
    if (a->history->last || b->history->last) {
        result.history.last = allocate(machine);
        result.history.last->operands[0] = a->history->last;
        result.history.last->operands[1] = b->history->last;
    }
    return result;
}

// p * a + q
static Result affine(Machine *machine, uint64_t p, const Tensor *a, uint64_t q) {
    Result result = combine(machine, p, a, 0, a);
    result.value = (result.value + q) % MODULUS;
    return result;
}

static Result product(Machine *machine, const Tensor *a, const Tensor *b) {
    Result result = combine(machine, b->storage->value, a, a->storage->value, b);
    result.value = a->storage->value * b->storage->value % MODULUS;
    if (b->history->last)
        save(result.history.last, 0, a);
    if (a->history->last)
        save(result.history.last, 1, b);
    return result;
}

static uint64_t scramble(uint64_t number) {
    number *= 0x9E3779B97F4A7C15U;
    return (number ^ number >> 29) % MODULUS;
}

// Stands for `relu`, of which the rules need no property.
static Result rectify(Machine *machine, const Tensor *a) {
    Result result = affine(machine, scramble(~a->storage->value), a, 0);
    result.value = scramble(a->storage->value);
    return result;
}

// ---- Calls ----

typedef struct Operands {
    const char *target;
    Tensor *a, *b, *out;
    Items list;
    uint64_t number; // the second argument, if it is one
} Operands;

static Operands operands_of(Machine *machine, const rw_call *call) {
    Operands operands = {.target = call->target};
    const rw_value *first = &call->arguments[0];
    if (first->kind == RW_NODE)
        operands.list = machine->nodes[first->as.node];
    else
        for (size_t i = 0; i < MOST_ITEMS; i++)
            operands.list.at[i] = machine->nodes[first->as.items[i].as.node].at[0];
    operands.a = operands.list.at[0];
    if (call->count > 1 && call->arguments[1].kind == RW_NODE)
        operands.b = machine->nodes[call->arguments[1].as.node].at[0];
    if (call->count > 1 && call->arguments[1].kind == RW_INT)
        operands.number = (MODULUS + (uint64_t)call->arguments[1].as.integer) % MODULUS;
    if (call->keyword_count && strcmp(call->keywords[0], "out") == 0)
        operands.out = machine->nodes[call->arguments[call->count - 1].as.node].at[0];
    return operands;
}

// Whether the call is of any overload of the op.
static bool calls(const Operands *call, const char *op) {
    size_t length = strlen(op);
    return strncmp(call->target, op, length) == 0 &&
           (call->target[length] == '\0' || call->target[length] == '.');
}

static const Tensor *second_tensor(const Operands *call) {
    if (!call->b)
        give_up("wants two tensors for", call->target);
    return call->b;
}

static Tensor *call_view(Machine *machine, const Operands *call) {
    if (calls(call, "aten::contiguous") || calls(call, "aten::positive"))
        return call->a;
    if (calls(call, "aten::alias") || calls(call, "aten::view") || calls(call, "aten::split"))
        return view_of(machine, call->a);
    if (calls(call, "aten::detach"))
        return detached(machine, call->a);
    if (calls(call, "operator.getitem"))
        return call->list.at[call->number];
    return NULL;
}

static Tensor *call_write(Machine *machine, const Operands *call) {
    Tensor *a = call->a;
    if (call->out)
        return write(call->out, combine(machine, 1, a, 1, second_tensor(call)));
    if (calls(call, "aten::mul_"))
        return write(a, affine(machine, call->number, a, 0));
    if (calls(call, "aten::add_") || calls(call, "model::accumulate"))
        return write(a, combine(machine, 1, a, 1, second_tensor(call)));
    if (calls(call, "aten::copy_"))
        return write(a, affine(machine, 1, second_tensor(call), 0));
    if (calls(call, "operator.setitem"))
        return write(a, affine(machine, 11, a, 3));
    if (calls(call, "aten::_foreach_add_")) {
        write(a, affine(machine, 1, a, call->number));
        return write(call->list.at[1], affine(machine, 1, call->list.at[1], call->number));
    }
    if (calls(call, "model::undeclared")) {
        write(machine->inputs[0], affine(machine, 3, machine->inputs[0], a->storage->value));
        return view_of(machine, write(a, affine(machine, 5, a, 1)));
    }
    return NULL;
}

static Tensor *call_function(Machine *machine, const Operands *call) {
    const Tensor *a = call->a, *b = call->b;
    if (calls(call, "aten::clone"))
        return fresh(machine, affine(machine, 1, a, 0));
    if (calls(call, "aten::neg"))
        return fresh(machine, affine(machine, MODULUS - 1, a, 0));
    if (calls(call, "aten::add"))
        return fresh(machine, combine(machine, 1, a, 1, second_tensor(call)));
    if (calls(call, "aten::sub"))
        return fresh(machine, combine(machine, 1, a, MODULUS - 1, second_tensor(call)));
    if (calls(call, "aten::mul"))
        return fresh(machine, b ? product(machine, a, b) : affine(machine, call->number, a, 0));
    if (calls(call, "aten::rand_like"))
        return fresh(machine, (Result){.value = scramble(++machine->draws)});
    if (calls(call, "aten::relu") || calls(call, "aten::threshold")) {
        Tensor *result = fresh(machine, rectify(machine, a));
        save(result->history->last, 0, calls(call, "aten::relu") ? result : a);
        return result;
    }
    give_up("does not know", call->target);
}

static Items call_op(Machine *machine, const rw_call *written) {
    Operands call = operands_of(machine, written);
    if (calls(&call, "aten::broadcast_tensors"))
        return call.list;
    Tensor *result = call_view(machine, &call);
    if (!result)
        result = call_write(machine, &call);
    if (!result)
        result = call_function(machine, &call);
    return (Items){{result}};
}

// ---- The caller ----

static void make_inputs(Machine *machine, Caller caller) {
    for (size_t i = 0; i < INPUTS; i++) {
        Result input = {.value = scramble(~i)};
        if (caller.wants_gradients)
            input.history = (History){.last = allocate(machine), .derivative = scramble(i + 1000)};
        if (caller.shares_inputs && i > 0)
            machine->inputs[i] = view_of(machine, machine->inputs[0]);
        else
            machine->inputs[i] = fresh(machine, input);
    }
}

static Observation observe(Machine *machine, const rw_value *outputs) {
    const Tensor *held[SEEN];
    for (size_t i = 0; i < INPUTS; i++)
        held[i] = machine->inputs[i];
    for (size_t i = 0; i < OUTPUTS; i++)
        held[INPUTS + i] = machine->nodes[outputs[i].as.node].at[0];

    Observation seen = {.draws = machine->draws};
    for (size_t i = 0; i < SEEN; i++) {
        seen.values[i] = held[i]->storage->value;
        seen.derivatives[i] = held[i]->history->derivative;
        seen.backward_raises |= backward_raises(held[i]->history->last);
        while (held[seen.storages[i]]->storage != held[i]->storage)
            seen.storages[i]++;
        while (held[seen.identities[i]] != held[i])
            seen.identities[i]++;
    }
    return seen;
}

Observation model_run(rw_context *context, const rw_graph *graph, Caller caller) {
    static Machine machine;
    machine.used = machine.draws = 0;
    make_inputs(&machine, caller);
    size_t inputs = 0;
    for (rw_node node = rw_graph_next(graph, 0);; node = rw_graph_next(graph, node)) {
        const rw_call *call = rw_node_call(context, graph, node);
        if (node >= MOST_OBJECTS)
            give_up("has no room for", "another node");
        if (call->form == RW_OUTPUT)
            return observe(&machine, call->arguments[0].as.items);
        if (call->form == RW_INPUT)
            machine.nodes[node] = (Items){{machine.inputs[inputs++]}};
        else
            machine.nodes[node] = call_op(&machine, call);
    }
}

const char *observations_differ(const Observation *before, const Observation *after) {
    if (memcmp(before->values, after->values, sizeof before->values) != 0)
        return "the values differ";
    if (memcmp(before->storages, after->storages, sizeof before->storages) != 0)
        return "other tensors share storage";
    if (memcmp(before->identities, after->identities, sizeof before->identities) != 0)
        return "other tensors are identical";
    if (before->draws != after->draws)
        return "the number of draws differs";
    if (before->backward_raises)
        return NULL;
    if (after->backward_raises)
        return "the backward pass raises";
    if (memcmp(before->derivatives, after->derivatives, sizeof before->derivatives) != 0)
        return "the gradients differ";
    return NULL;
}
