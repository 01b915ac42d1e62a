// A toy compiler for vector arithmetic that uses Rewright as its optimizer.
//
//     toy toy.rw [CACHE_FOLDER]
//
// It builds a graph without text, runs a stage of a built-in pass, a pass of its own and rules, and
// then lists and evaluates the result.
#include <inttypes.h>
#include <rewright.h>
#include <stdio.h>
#include <string.h>

enum { LANES = 4, MAX_OPERANDS = 3, MAX_NODES = 64 };

#define VECTOR "f32[4]"

typedef struct Vector {
    float lanes[LANES];
} Vector;

typedef struct Toy {
    rw_context *context;
    rw_graph *graph;
    rw_rules *rules;
    rw_pipeline *pipeline;
    rw_cache *cache;
    rw_result *result;
    Vector values[MAX_NODES]; // by node; a node keeps its number, whatever the passes do
} Toy;

// ---- The front end ----

static rw_node add_leaf(Toy *toy, rw_form form, const char *name, Vector value) {
    rw_call call = {.form = form, .target = form == RW_ATTRIBUTE ? name : NULL};
    rw_node node = rw_graph_add(toy->context, toy->graph, &call, name, VECTOR, 0);
    toy->values[node] = value;
    return node;
}

// With `b` 0 there is one operand. A failure leaves node 0, which fails whatever reads it.
static rw_node add_op(const Toy *toy, rw_form form, const char *target, rw_node a, rw_node b) {
    rw_value operands[] = {{.kind = RW_NODE, .as.node = a}, {.kind = RW_NODE, .as.node = b}};
    rw_call call = {.form = form, .target = target, .count = b ? 2 : 1, .arguments = operands};
    return rw_graph_add(toy->context, toy->graph, &call, NULL, form == RW_OUTPUT ? NULL : VECTOR,
                        0);
}

// bias + -(-x) * weight, with a square that nothing reads.
static bool build(Toy *toy) {
    toy->graph = rw_graph_new(toy->context);
    rw_node x = add_leaf(toy, RW_INPUT, "x", (Vector){{1, 2, 3, 4}});
    rw_node weight = add_leaf(toy, RW_ATTRIBUTE, "weight", (Vector){{2, 2, -2, -2}});
    rw_node bias = add_leaf(toy, RW_ATTRIBUTE, "bias", (Vector){{10, 20, 30, 40}});
    rw_node negated = add_op(toy, RW_FUNCTION, "toy::neg", x, 0);
    rw_node same = add_op(toy, RW_FUNCTION, "toy::neg", negated, 0);
    rw_node product = add_op(toy, RW_FUNCTION, "toy::mul", same, weight);
    rw_node square = add_op(toy, RW_FUNCTION, "toy::mul", product, product);
    rw_node sum = add_op(toy, RW_FUNCTION, "toy::add", bias, product);
    return square && add_op(toy, RW_OUTPUT, NULL, sum, 0);
}

// ---- What the host adds to the rules ----

static bool infer(void *user, rw_graph *graph, rw_node node, const char **type) {
    const Toy *toy = user;
    const rw_call *call = rw_node_call(toy->context, graph, node);
    *type = call ? rw_node_type(toy->context, graph, call->arguments[0].as.node) : NULL;
    return *type != NULL;
}

// `has_fma` is the only extern.
static bool call_extern(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                        size_t count, rw_value *result) {
    (void)user, (void)graph;
    if (strcmp(name, "has_fma") != 0 || count != 1)
        return false;
    bool fits = arguments[0].kind == RW_INT && arguments[0].as.integer == LANES;
    *result = (rw_value){.kind = RW_BOOL, .as.integer = fits};
    return true;
}

static const rw_host host = {
    .size = sizeof(rw_host), .infer = infer, .call_extern = call_extern, .identity = "toy 1"};

// No op of the toy has an effect, so one that nothing reads can go.
static rw_pass_status remove_dead_code(void *user, rw_context *context, rw_graph *graph) {
    (void)user;
    for (rw_node node = rw_graph_previous(graph, 0), previous = 0; node; node = previous) {
        previous = rw_graph_previous(graph, node);
        const rw_call *call = rw_node_call(context, graph, node);
        if (!call || (call->form == RW_FUNCTION && !rw_node_users(graph, node, NULL, 0) &&
                      !rw_node_erase(context, graph, node)))
            return RW_PASS_FAILED;
    }
    return RW_PASS_DONE;
}

static bool optimize(Toy *toy, const char *rule_file, const char *cache_folder) {
    rw_context *context = toy->context;
    toy->rules = rw_rules_new(context);
    toy->pipeline = rw_pipeline_new(context);
    toy->cache = cache_folder ? rw_cache_new(context, cache_folder, 0) : NULL;
    if ((cache_folder && !toy->cache) || !rw_rules_add_file(context, toy->rules, rule_file) ||
        !rw_rules_compile(context, toy->rules, NULL, NULL) ||
        !rw_pipeline_add_builtin(context, toy->pipeline, RW_POST_GRAD, "lift-params") ||
        !rw_pipeline_add_custom(context, toy->pipeline, RW_POST_GRAD, remove_dead_code, NULL,
                                "dead code 1") ||
        !rw_pipeline_add_rules(context, toy->pipeline, RW_POST_GRAD, toy->rules))
        return false;
    rw_pipeline_set_cache(toy->pipeline, toy->cache);
    toy->result = rw_pipeline_run(context, toy->pipeline, RW_POST_GRAD, toy->graph, &host, toy);
    return toy->result != NULL;
}

// ---- The back end ----

static float apply(const char *op, const float *operands) {
    if (strstr(op, "toy::neg") == op)
        return -operands[0];
    if (strstr(op, "toy::add") == op)
        return operands[0] + operands[1];
    return operands[0] * operands[1] + operands[2]; // mul has no third operand, so that is 0
}

static bool evaluate(Toy *toy, const char *label) {
    for (rw_node node = 0; (node = rw_graph_next(toy->graph, node));) {
        const rw_call *call = rw_node_call(toy->context, toy->graph, node);
        if (!call || node >= MAX_NODES || call->count > MAX_OPERANDS)
            return false;
        for (int lane = 0; call->form == RW_FUNCTION && lane < LANES; lane++) {
            float operands[MAX_OPERANDS] = {0};
            for (uint32_t i = 0; i < call->count; i++)
                operands[i] = toy->values[call->arguments[i].as.node].lanes[lane];
            toy->values[node].lanes[lane] = apply(call->target, operands);
        }
        if (call->form == RW_OUTPUT) {
            const float *lanes = toy->values[call->arguments[0].as.node].lanes;
            printf("%s: %g %g %g %g\n", label, lanes[0], lanes[1], lanes[2], lanes[3]);
        }
    }
    return true;
}

static bool list(const Toy *toy) {
    uint64_t count = 0;
    const char *rule = NULL;
    for (size_t i = 0; (rule = rw_result_fired(toy->result, i, &count)); i++)
        printf("fired %s %" PRIu64 "\n", rule, count);
    for (rw_node node = 0; (node = rw_graph_next(toy->graph, node));) {
        const rw_call *call = rw_node_call(toy->context, toy->graph, node);
        unsigned flags = rw_node_flags(toy->graph, node);
        if (!call)
            return false;
        if (call->form == RW_INPUT)
            printf("input %s%s\n", rw_node_name(toy->graph, node),
                   flags & RW_STATIC ? " (static)" : "");
        else if (call->form == RW_FUNCTION)
            printf("call %s%s\n", call->target, flags & RW_CREATED ? " (new)" : "");
    }
    if (toy->cache)
        printf("cache hits %" PRIu64 "\n", rw_cache_count(toy->cache, RW_CACHE_HIT));
    return true;
}

int main(int count, char **arguments) {
    if (count < 2 || count > 3) {
        (void)fputs("usage: toy RULES [CACHE_FOLDER]\n", stderr);
        return 2;
    }
    Toy toy = {.context = rw_context_new()};
    if (!toy.context)
        return 1;
    bool done = build(&toy) && evaluate(&toy, "before") &&
                optimize(&toy, arguments[1], arguments[2]) && list(&toy) && evaluate(&toy, "after");
    (void)fputs(rw_context_messages(toy.context), stderr);
    rw_result_free(toy.result);
    rw_cache_free(toy.cache);
    rw_pipeline_free(toy.pipeline);
    rw_rules_free(toy.rules);
    rw_graph_free(toy.graph);
    rw_context_free(toy.context);
    return done ? 0 : 1;
}
