// The parameters of the call that is being typed.
#include "editor/callees.h"
#include "editor/cursor.h"

static size_t find_parameter(const CalleeLabel *label, const char *name) {
    size_t index = 0;
    while (index < label->parameters.count && !same_text(label->parameters.items[index].name, name))
        index++;
    return index;
}

static bool takes_by_position(const CalleeLabel *label, size_t index) {
    return index < label->parameters.count && !label->parameters.items[index].keyword_only;
}

static bool was_given(const OpenCall *call, const char *name) {
    for (uint32_t i = 0; i < call->keywords.count; i++)
        if (same_text(call->keywords.items[i], name))
            return true;
    return false;
}

// Where the argument has no keyword yet, it is most likely the first that is left.
static size_t active_parameter(const CalleeLabel *label, const OpenCall *call) {
    if (call->keyword)
        return find_parameter(label, call->keyword);
    size_t index = call->positional;
    while (index < label->parameters.count && was_given(call, label->parameters.items[index].name))
        index++;
    return index < label->parameters.count ? index : label->parameters.count;
}

static bool fits_so_far(const CalleeLabel *label, const OpenCall *call) {
    if (call->positional && !takes_by_position(label, call->positional - 1))
        return false;
    for (uint32_t i = 0; i < call->keywords.count; i++)
        if (find_parameter(label, call->keywords.items[i]) == label->parameters.count)
            return false;
    return label->active < label->parameters.count;
}

// An overload that takes the argument as it stands is better than one that needs a keyword for it.
static int rank_overload(const CalleeLabel *label, const OpenCall *call) {
    if (!fits_so_far(label, call))
        return 0;
    bool has_keywords = call->keyword || call->keywords.count;
    return has_keywords || takes_by_position(label, label->active) ? 2 : 1;
}

static void find_call_help(Query *query, void *answer) {
    CallHelp *help = answer;
    Unit *unit = unit_load(query, query->pool, query->source);
    Cursor cursor = cursor_at(unit, query->offset);
    OpenCall call = cursor_call(&cursor);
    CalleeLabels labels = labels_of(unit, &call.callee);
    int best = 0;
    for (uint32_t i = 0; i < labels.count; i++) {
        labels.items[i].active = active_parameter(&labels.items[i], &call);
        int rank = rank_overload(&labels.items[i], &call);
        if (rank > best) {
            best = rank;
            help->active = i;
        }
    }
    help->overloads.items = labels.items;
    help->overloads.count = labels.count;
}

bool editor_call_help(rw_context *context, const Question *question, CallHelp *help) {
    *help = (CallHelp){0};
    return query_run(context, question, find_call_help, help);
}
