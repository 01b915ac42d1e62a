// `lift-params`, `freeze` and `mark-constants`: parameters from attributes to inputs, and from
// either to constants.
#include "graph/text/layout.h"
#include "passes/builtin/builtin.h"
#include "passes/builtin/edit.h"
#include "passes/builtin/exposure.h"
#include "passes/builtin/names.h"

typedef struct Path {
    const char *name;
    NodeId node;
} Path;

static Path *find_or_add_path(Pool *pool, Table *paths, const char *name, NodeId node) {
    Path *path = table_named(paths, name);
    if (!path) {
        path = pool_copy(pool, &(Path){name, node}, sizeof *path);
        table_add_named(pool, paths, path);
    }
    return path;
}

// Whether a higher-order op takes the attribute. That is the only sign of a nested graph that the
// text leaves out.
static bool is_run_as_graph(const Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        const Call *call = graph_call(graph, user);
        bool runs = (analysis_call_info(analysis, user)->facts.tags & TAG_HIGHER_ORDER) != 0;
        for (uint32_t i = 0; runs && i < call->count; i++)
            if (call->arguments[i].kind == VALUE_HOLE &&
                graph_input(graph, user, call->arguments[i].count) == node)
                return true;
    }
    return false;
}

static bool is_parameter_attribute(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    if (!has_form(graph, node, FORM_ATTRIBUTE) || graph_has(graph, node, NODE_CONSTANT) ||
        graph_child(graph, graph_call(graph, node)->target))
        return false;
    TypeKind kind = analysis_type(analysis, node)->kind;
    return kind == TYPE_TENSOR ||
           (kind == TYPE_UNKNOWN && graph_call(graph, node)->hint != TYPE_SCALAR &&
            !is_run_as_graph(analysis, node));
}

static void change_form(Graph *graph, NodeId node, Form form, const char *target) {
    edit_set_call(graph, node,
                  &(Call){.form = form, .hint = graph_call(graph, node)->hint, .target = target});
}

// Text may give several nodes one name, and the writer would then rename an input.
static void name_lifted(Graph *graph, NodeId node, Names *all, Names *inputs) {
    const char *own = graph_node_text(graph, node).name;
    const char *name = own ? names_take(inputs, own) : NULL;
    if (name && same_text(name, own))
        return;
    name = names_take(all, own ? own : graph_call(graph, node)->target);
    names_add(inputs, name, strlen(name));
    edit_set_name(graph, node, name);
}

void lift_params(Analysis *analysis) {
    Graph *graph = analysis->graph;
    Names all = names_of_nodes(graph, analysis->pool);
    Names inputs = {.pool = analysis->pool};
    IdVec attributes = {0};
    FOR_EACH_NODE (graph, node) {
        const char *name = graph_node_text(graph, node).name;
        if (name && has_form(graph, node, FORM_INPUT))
            names_add(&inputs, name, strlen(name));
        if (is_parameter_attribute(analysis, node))
            VEC_PUSH(analysis->pool, attributes, node);
    }
    Table paths = {0};
    NodeId last = 0;
    for (uint32_t i = 0; i < attributes.count; i++) {
        NodeId node = attributes.items[i];
        const char *target = graph_call(graph, node)->target;
        NodeId input = find_or_add_path(analysis->pool, &paths, target, node)->node;
        if (input != node) {
            graph_node(graph, input)->flags |= graph_node(graph, node)->flags & NODE_PINNED;
            edit_replace(graph, node, 0, input);
            graph_erase(graph, node);
            continue;
        }
        name_lifted(graph, node, &all, &inputs);
        change_form(graph, node, FORM_INPUT, target);
        graph_node(graph, node)->flags |= NODE_STATIC | NODE_PARAMETER;
        graph_move(graph, node, last);
        last = node;
    }
}

// Whether the path, or one that leads to it, is among `paths`.
static bool is_within(Pool *pool, const Table *paths, const char *path) {
    for (const char *end = path; paths->count; end++) {
        end += strcspn(end, ".");
        if (table_named(paths, pool_string(pool, path, (size_t)(end - path))))
            return true;
        if (!*end)
            break;
    }
    return false;
}

static bool is_parameter(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    return has_form(graph, node, FORM_INPUT) ? graph_has(graph, node, NODE_PARAMETER)
                                             : is_parameter_attribute(analysis, node);
}

// The parameters that nothing can write or hand to the caller. It goes by path, since several nodes
// may read one attribute, and a module that is called may write those under it. `a` is also left
// out if `a.f` is called: in text, a call of a module looks like a method of a tensor.
static IdVec find_freezable(Analysis *analysis) {
    const Graph *graph = analysis->graph;
    Pool *pool = analysis->pool;
    const bool *exposed = find_exposed(analysis);
    Table unsafe = {0};
    Table receivers = {0};
    FOR_EACH_NODE (graph, node) {
        const Call *call = graph_call(graph, node);
        const char *dot = call->form == FORM_MODULE ? strrchr(call->target, '.') : NULL;
        if (call->form == FORM_MODULE ||
            (exposed[node] && form_is_source(call->form) && *call->target))
            find_or_add_path(pool, &unsafe, call->target, node);
        if (dot)
            find_or_add_path(pool, &receivers,
                             pool_string(pool, call->target, (size_t)(dot - call->target)), node);
    }
    IdVec freezable = {0};
    FOR_EACH_NODE (graph, node) {
        const char *path = graph_call(graph, node)->target;
        if (!exposed[node] && is_parameter(analysis, node) && !is_within(pool, &unsafe, path) &&
            !table_named(&receivers, path))
            VEC_PUSH(pool, freezable, node);
    }
    return freezable;
}

static Names names_of_attributes(const Graph *graph, Pool *pool) {
    Names names = {.pool = pool};
    names_add(&names, "forward", strlen("forward"));
    for (uint32_t i = 0; i < graph->children.count; i++)
        names_add(&names, graph->children.items[i]->name, strlen(graph->children.items[i]->name));
    FOR_EACH_NODE (graph, node) {
        const Call *call = graph_call(graph, node);
        if (form_is_source(call->form) || call->form == FORM_MODULE)
            names_add(&names, call->target, strcspn(call->target, "."));
    }
    return names;
}

static void become_attribute(Graph *graph, NodeId node, Names *attributes) {
    const char *target = graph_call(graph, node)->target;
    const char *name = graph_node_text(graph, node).name;
    const char *alias = layout_detail(graph, node).alias;
    change_form(graph, node, FORM_ATTRIBUTE,
                *target ? target : names_take(attributes, name ? name : "parameter"));
    if (alias)
        edit_set_name(graph, node, alias);
}

void freeze_params(Analysis *analysis) {
    Graph *graph = analysis->graph;
    IdVec freezable = find_freezable(analysis);
    Names attributes = names_of_attributes(graph, analysis->pool);
    NodeId last = last_leading_input(graph);
    NodeId body = graph_node(graph, last)->next;
    for (uint32_t i = 0; i < freezable.count; i++) {
        NodeId node = freezable.items[i];
        if (has_form(graph, node, FORM_INPUT)) {
            become_attribute(graph, node, &attributes);
            graph_move(graph, node, graph_node(graph, body)->previous);
        }
        Node *frozen = graph_node(graph, node);
        frozen->flags = (frozen->flags & ~(uint32_t)INPUT_FLAGS) | NODE_CONSTANT;
    }
}

static bool may_evaluate_early(const Analysis *analysis, const bool *exposed, NodeId node) {
    const Graph *graph = analysis->graph;
    const CallInfo *info = analysis_call_info(analysis, node);
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
        NodeId input = graph_input(graph, node, i);
        if (!graph_has(graph, input, NODE_CONSTANT) || exposed[input])
            return false;
    }
    return call_is_computed(info) && !exposed[node] && !graph_has(graph, node, NODE_PINNED) &&
           !facts_act(&info->facts) && !(info->facts.tags & (TAG_UNINITIALIZED | TAG_HIGHER_ORDER));
}

void mark_constants(Analysis *analysis) {
    const bool *exposed = find_exposed(analysis);
    FOR_EACH_NODE (analysis->graph, node)
        if (may_evaluate_early(analysis, exposed, node))
            graph_node(analysis->graph, node)->flags |= NODE_CONSTANT;
}
