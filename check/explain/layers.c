// Which layer of the model each node is in, and how a rule's firings are spread over the layers.
#include <stdlib.h>

#include "check/common/layer.h"
#include "check/explain/explainer.h"
#include "graph/text/layout.h"

// NULL for "".
static const Layer *layer_named(Explanation *explanation, const char *name) {
    if (!*name)
        return NULL;
    Layer *layer = table_named(&explanation->layers_by_name, name);
    if (layer)
        return layer;
    Pool *pool = explanation->pool;
    const char *dot = strrchr(name, '.');
    layer = POOL_NEW(pool, Layer);
    layer->name = pool_strdup(pool, name);
    layer->stack = table_intern(pool, &explanation->stacks, name, dot ? (size_t)(dot - name) : 0);
    layer->number = strtoul(dot ? dot + 1 : name, NULL, 10);
    layer->index = explanation->layers.count;
    table_add_named(pool, &explanation->layers_by_name, layer);
    VEC_PUSH(pool, explanation->layers, layer);
    return layer;
}

// `earlier` is the layer of the node before.
static const Layer *find_layer(Explainer *explainer, NodeId node, const Layer *earlier) {
    Analysis *analysis = explainer->plan->analysis;
    const SourceLayout *layout = layout_of(analysis->graph);
    if (!layout->record.count)
        return layer_named(explainer->explanation, ask_layer(analysis, analysis->host, node));
    const char *name = graph_node_text(analysis->graph, node).name;
    const char *answer =
        name ? layout_answer(layout, question_of_layer(analysis->scratch, name)) : NULL;
    if (!answer)
        return earlier;
    return layer_named(explainer->explanation, same_text(answer, ANSWER_NO_LAYER) ? "" : answer);
}

// A dump's record follows the order of its text, and so do the nodes' numbers.
static void find_layers(Explainer *explainer) {
    Analysis *analysis = explainer->plan->analysis;
    GraphRecord *record = explainer->record;
    VEC_EXTEND(explainer->explanation->pool, record->layers, record->node_count);
    const Layer *layer = NULL;
    for (NodeId node = 1; node < record->node_count; node++) {
        const CallInfo *info = analysis_call_info(analysis, node);
        if (!info || !call_is_computed(info))
            continue;
        PoolMark mark = pool_mark(analysis->scratch);
        layer = find_layer(explainer, node, layer);
        record->layers.items[node] = layer;
        pool_release(analysis->scratch, mark);
    }
}

const Layer *layer_of(Explainer *explainer, NodeId node) {
    const Layers *layers = &explainer->record->layers;
    if (!layers->count)
        find_layers(explainer);
    return node < layers->count ? layers->items[node] : NULL;
}

// ---- Comparing layers ----

// The commonest count of firings among the layers of a stack that have any. Of two, the higher.
static uint32_t usual_count(const Explanation *explanation, const uint32_t *counts,
                            const char *stack, uint32_t most) {
    uint32_t *layers_with = POOL_ARRAY(explanation->pool, uint32_t, most + 1);
    for (uint32_t i = 0; i < explanation->layers.count; i++)
        layers_with[counts[i]] += explanation->layers.items[i]->stack == stack;
    uint32_t usual = 0;
    layers_with[0] = 0;
    for (uint32_t count = 1; count <= most; count++)
        if (layers_with[count] && layers_with[count] >= layers_with[usual])
            usual = count;
    return usual;
}

static int by_name(const void *a, const void *b) {
    const Layer *first = *(const Layer *const *)a;
    const Layer *second = *(const Layer *const *)b;
    if (first->stack != second->stack)
        return strcmp(first->stack, second->stack);
    return (first->number > second->number) - (first->number < second->number);
}

static void sort_layers(Layers *layers) {
    if (layers->count)
        qsort((void *)layers->items, layers->count, sizeof(Layer *), by_name);
}

Coverage find_coverage(const Explanation *explanation, const Finding *fired) {
    Pool *pool = explanation->pool;
    Coverage coverage = {0};
    if (!fired->places.count)
        return coverage;
    uint32_t *counts = POOL_ARRAY(pool, uint32_t, explanation->layers.count);
    uint32_t most = 0;
    for (uint32_t i = 0; i < fired->places.count; i++) {
        const Layer *layer = fired->places.items[i].layer;
        if (layer && ++counts[layer->index] > most)
            most++;
    }
    const char *stack = NULL;
    uint32_t usual = 0;
    for (uint32_t i = 0; i < explanation->layers.count; i++) {
        const Layer *layer = explanation->layers.items[i];
        if (layer->stack != stack)
            usual = usual_count(explanation, counts, layer->stack, most);
        stack = layer->stack;
        if (!usual)
            continue; // a stack where the rule never fires is no part of the comparison
        if (counts[i] >= usual) {
            VEC_PUSH(pool, coverage.usual, layer);
        } else {
            VEC_PUSH(pool, coverage.odd, layer);
            coverage.odd_ones_fired |= counts[i] != 0;
        }
    }
    sort_layers(&coverage.usual);
    sort_layers(&coverage.odd);
    return coverage;
}

// ---- Why a layer is odd ----

typedef enum Oddness { ODDNESS_NONE, ODDNESS_UNTOLD, ODDNESS_TOLD } Oddness;

static bool fired_at_line(const Finding *fired, const char *source) {
    for (uint32_t i = 0; i < fired->places.count; i++) {
        const char *other = fired->places.items[i].source;
        if (source && other ? same_text(source, other) : source == other)
            return true;
    }
    return false;
}

// A weak miss must also be at a line of the model where the rule fired in other layers.
static bool tells_of_odd_layer(const Finding *miss, const Finding *fired, const Oddness *oddness) {
    if (!miss->reasons.count || (miss->weak && !fired_at_line(fired, miss->places.items[0].source)))
        return false;
    bool is_news = false;
    for (uint32_t i = 0; i < miss->places.count; i++) {
        const Layer *layer = miss->places.items[i].layer;
        if (!layer || oddness[layer->index] == ODDNESS_NONE)
            return false;
        is_news |= oddness[layer->index] == ODDNESS_UNTOLD;
    }
    return is_news;
}

// The nearest miss that tells of a layer that no marked one does, or NULL.
static Finding *next_odd_miss(const RuleReport *rule_report, const Oddness *oddness) {
    Finding *nearest = NULL;
    for (uint32_t i = 0; i < rule_report->misses.count; i++) {
        Finding *miss = rule_report->misses.items[i];
        if (nearest && !is_nearer(miss, nearest))
            continue;
        if (tells_of_odd_layer(miss, &rule_report->fired, oddness))
            nearest = miss;
    }
    return nearest;
}

void mark_odd_misses(const Explanation *explanation, RuleReport *rule_report) {
    const Layers *odd = &rule_report->coverage.odd;
    if (!odd->count)
        return;
    Oddness *oddness = POOL_ARRAY(explanation->pool, Oddness, explanation->layers.count);
    for (uint32_t i = 0; i < odd->count; i++)
        oddness[odd->items[i]->index] = ODDNESS_UNTOLD;
    for (Finding *miss; (miss = next_odd_miss(rule_report, oddness));) {
        miss->is_odd = true;
        for (uint32_t i = 0; i < miss->places.count; i++)
            oddness[miss->places.items[i].layer->index] = ODDNESS_TOLD;
    }
}
