// Calling a host.
#include "api/api.h"

#include "graph/text/read.h"
#include "rewrite/plan/plan.h"

// The size of rw_host in the first version of the header.
#define FIRST_HOST_SIZE (offsetof(rw_host, identity) + sizeof(const char *))

static void require_success(const Bridge *bridge, bool succeeded, const char *callback,
                            const char *about) {
    if (succeeded)
        return;
    bridge->report->stopped = true;
    report_fail(bridge->report, NOWHERE, "the host's %s callback stopped the run%s%s", callback,
                about ? ", at " : "", about ? about : "");
}

// Lets rw_node_type use the run's analysis while the host has control. `asked` is the node whose
// type the host is being asked for, or 0. Returns what to put back afterwards.
static HostCall begin_host_call(Analysis *analysis, NodeId asked) {
    HostCall outer = analysis->graph->host_call;
    analysis->graph->host_call = (HostCall){analysis, asked};
    return outer;
}

static const char *declare(void *user, const char *name) {
    const Bridge *bridge = user;
    const char *text = NULL;
    require_success(bridge, bridge->callbacks.declare(bridge->user, name, &text), "declare", name);
    return text;
}

typedef bool TypeCallback(void *user, rw_graph *graph, rw_node node, const char **type);

static const Type *ask_type(const Bridge *bridge, Analysis *analysis, NodeId node,
                            TypeCallback *callback, const char *name) {
    const char *text = NULL;
    HostCall outer = begin_host_call(analysis, node);
    bool succeeded = callback(bridge->user, (rw_graph *)analysis->graph, node, &text);
    analysis->graph->host_call = outer;
    require_success(bridge, succeeded, name, NULL);
    return text ? type_read(&analysis->graph->types, text, strlen(text)) : NULL;
}

static const Type *type_of(void *user, Analysis *analysis, NodeId node) {
    const Bridge *bridge = user;
    return ask_type(bridge, analysis, node, bridge->callbacks.type_of, "type_of");
}

static const Type *infer(void *user, Analysis *analysis, NodeId node) {
    const Bridge *bridge = user;
    return ask_type(bridge, analysis, node, bridge->callbacks.infer, "infer");
}

static const Type *infer_undeclared(void *user, Analysis *analysis, NodeId node) {
    const Bridge *bridge = user;
    return ask_type(bridge, analysis, node, bridge->callbacks.infer_undeclared, "infer_undeclared");
}

static Value meta(void *user, Analysis *analysis, NodeId node, const char *key) {
    const Bridge *bridge = user;
    rw_value value = {.kind = RW_NONE};
    HostCall outer = begin_host_call(analysis, 0);
    bool succeeded =
        bridge->callbacks.meta(bridge->user, (rw_graph *)analysis->graph, node, key, &value);
    analysis->graph->host_call = outer;
    require_success(bridge, succeeded, "meta", key);
    return value_from_host(analysis->scratch, analysis->graph, &value);
}

static Value call_extern(void *user, Analysis *analysis, const char *name, Value arguments) {
    const Bridge *bridge = user;
    rw_value list = value_for_host(analysis->scratch, arguments);
    rw_value result = {.kind = RW_NONE};
    HostCall outer = begin_host_call(analysis, 0);
    bool succeeded = bridge->callbacks.call_extern(bridge->user, (rw_graph *)analysis->graph, name,
                                                   list.as.items, list.count, &result);
    analysis->graph->host_call = outer;
    require_success(bridge, succeeded, "extern", name);
    return value_from_host(analysis->scratch, analysis->graph, &result);
}

_Static_assert((int)RW_WRITTEN_AROUND == ZONE_WRITTEN_AROUND, "zones pass as they are");

static int64_t zone_of(void *user, Analysis *analysis, NodeId node) {
    const Bridge *bridge = user;
    int64_t zone = 0;
    HostCall outer = begin_host_call(analysis, 0);
    bool succeeded =
        bridge->callbacks.zone_of(bridge->user, (rw_graph *)analysis->graph, node, &zone);
    analysis->graph->host_call = outer;
    require_success(bridge, succeeded, "zone_of", NULL);
    return zone;
}

static Value constant(void *user, Analysis *analysis, NodeId node) {
    const Bridge *bridge = user;
    rw_value value = {.kind = RW_NONE};
    HostCall outer = begin_host_call(analysis, 0);
    bool succeeded =
        bridge->callbacks.constant(bridge->user, (rw_graph *)analysis->graph, node, &value);
    analysis->graph->host_call = outer;
    require_success(bridge, succeeded, "constant", NULL);
    return value_from_host(analysis->scratch, analysis->graph, &value);
}

static bool may_rewrite(void *user, Plan *plan) {
    const Bridge *bridge = user;
    const char *rule = plan->rule->name;
    bool allowed = true;
    HostCall outer = begin_host_call(plan->analysis, 0);
    bool succeeded = bridge->callbacks.may_rewrite(bridge->user, (rw_graph *)plan->graph, rule,
                                                   plan->search->anchor, &allowed);
    plan->graph->host_call = outer;
    require_success(bridge, succeeded, "may_rewrite", rule);
    return allowed;
}

static void poll(void *user) {
    const Bridge *bridge = user;
    require_success(bridge, bridge->callbacks.keep_going(bridge->user), "keep_going", NULL);
}

void bridge_init(Bridge *bridge, Report *report, const rw_host *callbacks, void *user) {
    *bridge = (Bridge){.user = user, .report = report};
    if (callbacks && callbacks->size < FIRST_HOST_SIZE)
        report_fail(report, NOWHERE, "the host's size is %zu: set it to sizeof(rw_host)",
                    callbacks->size);
    // A host that was built against an earlier header has fewer members.
    if (callbacks)
        memcpy(&bridge->callbacks, callbacks,
               callbacks->size < sizeof *callbacks ? callbacks->size : sizeof *callbacks);
    callbacks = &bridge->callbacks;
    bridge->host = (Host){.user = bridge,
                          .declare = callbacks->declare ? declare : NULL,
                          .type_of = callbacks->type_of ? type_of : NULL,
                          .infer = callbacks->infer ? infer : NULL,
                          .infer_undeclared = callbacks->infer_undeclared ? infer_undeclared : NULL,
                          .meta = callbacks->meta ? meta : NULL,
                          .call_extern = callbacks->call_extern ? call_extern : NULL,
                          .constant = callbacks->constant ? constant : NULL,
                          .poll = callbacks->keep_going ? poll : NULL,
                          .zone_of = callbacks->zone_of ? zone_of : NULL};
    bridge->watcher = (Watcher){.context = bridge, .allows = may_rewrite};
}
