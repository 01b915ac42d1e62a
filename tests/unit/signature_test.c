// Random sequences of signature passes, flattening and rules, against a plain list of the inputs.
#include <stdio.h>

#include "tests/unit/hosting.h"

enum { TRIALS = 150, STEPS = 8, SOURCES = 6, ROOM = 64 };

static const char rules[] = "op t::join(Tensor a, Tensor b, SymInt n) -> Tensor\n"
                            "rule drop_mul_one { match x * 1 rewrite x }";

// An input or an attribute, known by its node.
typedef struct Origin {
    rw_node node;
    unsigned flags;
    bool must_stay; // it is written, or an output is a view of it
} Origin;

typedef struct Model {
    Origin inputs[ROOM], attributes[SOURCES];
    size_t input_count, attribute_count;
    bool prints;
    rw_node token; // 0 while there is none
    uint64_t random;
} Model;

static unsigned below(Model *model, size_t limit) {
    model->random = model->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)((model->random >> 33U) % limit);
}

static void splice(Model *model, size_t at, size_t removed, const Origin *added, size_t count) {
    Origin *place = model->inputs + at;
    memmove(place + count, place + removed, (model->input_count - at - removed) * sizeof *place);
    for (size_t i = 0; i < count; i++)
        place[i] = added[i];
    model->input_count += count - removed;
}

static rw_node add(rw_context *context, rw_graph *graph, const char *target, rw_value first,
                   rw_value second) {
    rw_value arguments[] = {first, second};
    rw_call call = {RW_FUNCTION, target, second.kind == RW_NONE ? 1 : 2, .arguments = arguments};
    return rw_graph_add(context, graph, &call, NULL, first.kind == RW_NODE ? "f32[4]" : NULL, 0);
}

static rw_node add_use(rw_context *context, rw_graph *graph, Model *model, Origin *origin) {
    const rw_value none = {.kind = RW_NONE};
    const rw_value one = {.kind = RW_INT, .as.integer = 1};
    rw_value value = node_value(origin->node);
    unsigned choice = below(model, 5);
    origin->must_stay = choice < 2;
    if (choice == 0)
        return add(context, graph, "aten::alias.default", value, none);
    value = node_value(
        add(context, graph, choice == 1 ? "aten::add_.Tensor" : "aten::mul.Tensor", value, one));
    if (choice == 2) {
        add(context, graph, "aten::_print.default", (rw_value){RW_STRING, .as.text = "hi"}, none);
        model->prints = true;
    }
    return add(context, graph, "aten::sin.default", value, none);
}

static rw_graph *random_graph(rw_context *context, Model *model) {
    static const unsigned flags[] = {0, RW_STATIC, RW_STATIC | RW_PARAMETER};
    rw_graph *graph = rw_graph_new(context);
    model->input_count = below(model, SOURCES + 1);
    model->attribute_count = SOURCES - model->input_count;
    Origin *origins[SOURCES];
    for (size_t i = 0; i < SOURCES; i++) {
        bool is_input = i < model->input_count;
        const char path[] = {'m', '.', (char)('a' + i), '\0'};
        rw_call call = {is_input ? RW_INPUT : RW_ATTRIBUTE, .target = is_input ? NULL : path};
        unsigned own = is_input ? flags[below(model, 3)] : 0;
        origins[i] = is_input ? &model->inputs[i] : &model->attributes[i - model->input_count];
        *origins[i] = (Origin){rw_graph_add(context, graph, &call, NULL, "f32[4]", own),
                               .flags = is_input ? own : RW_STATIC | RW_PARAMETER};
    }
    rw_value outputs[SOURCES];
    for (size_t i = 0; i < SOURCES; i++)
        outputs[i] = node_value(add_use(context, graph, model, origins[i]));
    rw_value tuple = {RW_TUPLE, SOURCES, .as.items = outputs};
    rw_graph_add(context, graph, &(rw_call){RW_OUTPUT, .count = 1, .arguments = &tuple}, NULL, NULL,
                 0);
    return graph;
}

static void lift(Model *model, const rw_graph *graph) {
    (void)graph;
    splice(model, 0, 0, model->attributes, model->attribute_count);
    model->attribute_count = 0;
}

static void thread(Model *model, const rw_graph *graph) {
    if (!model->prints || model->token)
        return;
    model->token = rw_graph_next(graph, 0);
    splice(model, 0, 0, &(Origin){model->token, .flags = RW_TOKEN}, 1);
}

static void drop(Model *model, const rw_graph *graph) {
    (void)graph;
    for (size_t i = model->input_count; i-- > 0;)
        if (model->inputs[i].node == model->token)
            splice(model, i, 1, NULL, 0);
    model->token = 0;
}

static void freeze(Model *model, const rw_graph *graph) {
    for (size_t i = model->input_count; i-- > 0;) {
        if ((model->inputs[i].flags & RW_PARAMETER) && !model->inputs[i].must_stay) {
            CU_ASSERT(rw_node_flags(graph, model->inputs[i].node) & RW_CONSTANT);
            splice(model, i, 1, NULL, 0);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < model->attribute_count; i++)
        if (model->attributes[i].must_stay)
            model->attributes[kept++] = model->attributes[i];
    model->attribute_count = kept;
}

static void flatten(rw_context *context, Model *model, rw_graph *graph) {
    static const rw_part parts[] = {{"a", "f32[4]", 0}, {"b", "f32[4]", 0}, {"n", NULL, RW_SCALAR}};
    size_t at = model->input_count ? below(model, model->input_count) : 0;
    Origin whole = model->inputs[at];
    if (!model->input_count || whole.node == model->token)
        return;
    rw_node nodes[3] = {0};
    CU_ASSERT(rw_graph_flatten(context, graph, whole.node, parts, 3, "t::join.default", nodes));
    Origin added[] = {
        {nodes[0], whole.flags, false}, {nodes[1], whole.flags, false}, {nodes[2], 0, false}};
    splice(model, at, 1, added, 3);
}

static bool agrees(const Model *model, const rw_graph *graph) {
    rw_node inputs[ROOM];
    size_t positions[ROOM];
    size_t static_count = rw_graph_static_inputs(graph, positions, ROOM);
    size_t seen = 0;
    bool same = rw_graph_inputs(graph, inputs, ROOM) == model->input_count;
    for (size_t i = 0; same && i < model->input_count; i++) {
        Origin expected = model->inputs[i];
        same = inputs[i] == expected.node &&
               (rw_node_flags(graph, inputs[i]) & (RW_CREATED - 1)) == expected.flags;
        if (expected.flags & RW_STATIC)
            same = same && seen < static_count && positions[seen++] == i;
    }
    return same && seen == static_count;
}

static const struct {
    const char *name;
    void (*predict)(Model *model, const rw_graph *after);
} passes[] = {
    {"lift-params", lift}, {"thread-effects", thread}, {"drop-tokens", drop}, {"freeze", freeze}};

enum { PASS_COUNT = sizeof passes / sizeof *passes };

static void static_inputs_follow_their_nodes(void) {
    rw_context *context = rw_context_new();
    rw_pipeline *pipelines[PASS_COUNT];
    for (size_t i = 0; i < PASS_COUNT; i++) {
        pipelines[i] = post_grad_pipeline(context, rules);
        CU_ASSERT(
            rw_pipeline_add_builtin(context, pipelines[i], RW_POST_GRAD, passes[i].name) &&
            rw_pipeline_configure(context, pipelines[i], RW_POST_GRAD, RW_MUTATION_PRECISE, 0));
    }
    for (unsigned seed = 0; seed < TRIALS; seed++) {
        Model model = {.random = seed};
        rw_graph *graph = random_graph(context, &model);
        for (unsigned step = 0; step < STEPS; step++) {
            unsigned choice = below(&model, PASS_COUNT + 1);
            if (choice == PASS_COUNT) {
                flatten(context, &model, graph);
            } else {
                run_post_grad(context, pipelines[choice], graph, NULL, NULL);
                passes[choice].predict(&model, graph);
            }
            if (!agrees(&model, graph)) {
                CU_FAIL("the inputs are not as predicted");
                printf("\nseed %u, step %u:\n%s", seed, step, rw_graph_write(context, graph, NULL));
                break;
            }
        }
        rw_graph_free(graph);
    }
    for (size_t i = 0; i < PASS_COUNT; i++)
        rw_pipeline_free(pipelines[i]);
    rw_context_free(context);
}

void add_signature_tests(void) {
    CU_pSuite suite = CU_add_suite("signature", NULL, NULL);
    CU_ADD_TEST(suite, static_inputs_follow_their_nodes);
}
