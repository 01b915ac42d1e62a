// Finding a rule's roots. The anchor is at the visited node. Each further root is reached from a
// node that the match already has, by climbing through users along the root's pattern; the root
// whose known node has the fewest users goes first. A climb from a busy node that finds nothing is
// remembered until the graph changes, and that root then goes first and fails at once.
//
// A rule with roots of one form is searched twice: with those in graph order, and then in any.
#include <assert.h>
#include <stdlib.h>

#include "matcher/goal.h"

enum { BUSY = 32 };          // a value with this many users gets an index of them
enum { ORDERED_SHARE = 16 }; // the search for roots in graph order gets one such part of the budget
#define UNREACHABLE UINT32_MAX

// The node that a pattern's variable holds, or that its list starts with; else 0.
static NodeId known_node(const Search *search, const Pattern *pattern) {
    if (pattern->slot == NO_SLOT || pattern->kind == PATTERN_EITHER)
        return 0;
    Value value = search->slots.items[pattern->slot];
    if (value_is_sequence(value) && value.count)
        value = value.items[0];
    // Equal sizes may be different nodes, so the users of one are not all the candidates.
    if (value.kind != VALUE_NODE ||
        analysis_call_info(search->analysis, value.node)->value_class == CLASS_SCALAR)
        return 0;
    return value.node;
}

// It stops counting at BUSY.
static uint32_t count_users(const Graph *graph, NodeId node) {
    uint32_t count = 0;
    for (UseId use = graph_node(graph, node)->users; use && count < BUSY;
         use = graph->uses.items[use].next)
        count++;
    return count;
}

// `costs` remembers, by slot, each LET's cost plus 1.
static uint32_t cost_within(const Search *search, const Pattern *pattern, const Pattern **part,
                            uint64_t *costs) {
    NodeId known = known_node(search, pattern);
    if (known)
        return count_users(search->analysis->graph, known);
    if (pattern->inner && pattern->kind == PATTERN_LET) {
        if (!costs[pattern->slot])
            costs[pattern->slot] = (uint64_t)cost_within(search, pattern->inner, NULL, costs) + 1;
        return (uint32_t)(costs[pattern->slot] - 1);
    }
    uint32_t least =
        pattern->inner ? cost_within(search, pattern->inner, NULL, costs) : UNREACHABLE;
    uint32_t most = 0;
    for (uint32_t i = 0; i < pattern->count; i++) {
        uint32_t cost = cost_within(search, pattern->children[i], NULL, costs);
        if (part && cost < least)
            *part = pattern->children[i];
        least = cost < least ? cost : least;
        most = cost > most ? cost : most;
    }
    // A climb that starts within one alternative would miss the other.
    if (pattern->kind == PATTERN_EITHER && least != UNREACHABLE && most == UNREACHABLE)
        return BUSY + 1;
    return least;
}

// What a climb along the pattern costs: the number of users of the least used node that is known
// within it. `*part` gets the child that leads to that node.
static uint32_t climb_cost(const Search *search, const Pattern *pattern, const Pattern **part) {
    PoolMark mark = pool_mark(search->work);
    uint32_t cost = cost_within(search, pattern, part,
                                POOL_ARRAY(search->work, uint64_t, search->rule->slot_count));
    pool_release(search->work, mark);
    return cost;
}

// With `at`, the op beneath the pattern is that node.
static void push_climb(Search *search, const Pattern *pattern, NodeId at) {
    push_goal(search, (Goal){.kind = GOAL_CLIMB, .pattern = pattern, .mark = at});
}

static bool climb_either(Search *search, const Goal *goal) {
    const Pattern *either = goal->pattern;
    Value taken = either->slot == NO_SLOT ? (Value){0} : search->slots.items[either->slot];
    if (taken.kind == VALUE_UNSET)
        push_choice(search,
                    (Goal){.kind = GOAL_CLIMB, .pattern = either->children[1], .mark = goal->mark});
    push_climb(search, either->children[taken.kind == VALUE_UNSET ? 0 : taken.integer], goal->mark);
    return true;
}

static bool climb(Search *search, const Goal *goal) {
    const Pattern *pattern = goal->pattern;
    NodeId at = goal->mark;
    search->cursor = known_node(search, pattern);
    if (search->cursor)
        return true;
    FOR_EACH_FORM (pattern, form)
        if (form->stages & 1U << search->labels->automaton->stage)
            push_choice(search, (Goal){.kind = GOAL_CLIMB, .pattern = form->pattern, .mark = at});
    if (pattern->kind == PATTERN_EITHER)
        return climb_either(search, goal);
    if (pattern->kind == PATTERN_CALL && at) {
        search->cursor = at;
        return search->miss || labels_have(search->labels, at, pattern->call->item);
    }
    const Pattern *part = pattern->inner;
    if (!part && climb_cost(search, pattern, &part) == UNREACHABLE)
        return false;
    if (pattern->kind == PATTERN_CALL)
        push_goal(search, (Goal){.kind = GOAL_USERS, .pattern = pattern});
    else if (pattern->kind == PATTERN_RESULT || pattern->kind == PATTERN_ALL_RESULTS)
        push_goal(search, (Goal){.kind = GOAL_RESULTS, .pattern = pattern});
    push_climb(search, part, at);
    return true;
}

static bool next_indexed_user(Search *search, Goal rest) {
    uint32_t item = rest.pattern->call->item;
    UserLink **place = rest.data ? rest.data : labels_users(search->labels, rest.value.node, item);
    UserLink *link = labels_next_user(search->labels, place, rest.value.node, item);
    if (!link)
        return false;
    rest.data = (void *)&link->next;
    push_choice(search, rest);
    search->cursor = link->user;
    return true;
}

// At first the goal has no value. After that it holds the node, and the use to go on from.
static bool next_user(Search *search, const Goal *goal) {
    const Graph *graph = search->analysis->graph;
    Goal rest = *goal;
    bool starts = goal->value.kind == VALUE_UNSET;
    if (starts) {
        rest.value = value_node(search->cursor);
        rest.index = graph_node(graph, search->cursor)->users;
    }
    bool wants_result = goal->kind == GOAL_RESULTS;
    bool is_busy =
        starts && !wants_result && !search->miss && count_users(graph, search->cursor) == BUSY;
    if (is_busy && offer_numbered_users(search, search->cursor, goal->pattern->call))
        return false;
    if (rest.data || is_busy)
        return next_indexed_user(search, rest);
    while (rest.index) {
        NodeId user = graph_user(graph, rest.index);
        rest.index = graph->uses.items[rest.index].next;
        if (wants_result
                ? analysis_is_result(search->analysis, user)
                : search->miss || labels_have(search->labels, user, goal->pattern->call->item)) {
            push_choice(search, rest);
            search->cursor = user;
            return true;
        }
    }
    return false;
}

static bool next_of_any_results(Search *search, const Goal *goal) {
    bool starts_at_anchor = goal->value.kind == VALUE_UNSET && search->cursor == search->anchor &&
                            search_root(search, search->rule->anchor).kind == VALUE_UNSET;
    search->tries_results |= starts_at_anchor;
    if (!starts_at_anchor || !search->only_result)
        return next_user(search, goal);
    search->cursor = search->only_result;
    return true;
}

// A result that the pattern fixes is found even if the graph never reads it.
static bool next_result(Search *search, const Goal *goal) {
    Analysis *analysis = search->analysis;
    const Pattern *pattern = goal->pattern;
    const Pattern *index = pattern->kind == PATTERN_RESULT ? pattern->index : NULL;
    if (index && (index->kind != PATTERN_CONSTANT || index->constant.kind != VALUE_INT))
        return next_of_any_results(search, goal);
    NodeId producer = search->cursor;
    int64_t count = analysis_result_count(analysis, producer);
    int64_t place = index ? index->constant.integer : 0;
    if (pattern->kind == PATTERN_RESULT && pattern->written)
        place = analysis_written_result(analysis, producer, pattern->written);
    else if (place < 0)
        place += count < 0 ? 0 : count;
    if (place < 0 || (count >= 0 && place >= count) ||
        analysis_call_info(analysis, producer)->value_class == CLASS_TENSOR)
        return miss(search, &(Goal){.pattern = pattern, .value = value_node(producer)}, (Value){0});
    search->cursor = analysis_result(analysis, producer, place);
    return count >= 0 || graph_has(analysis->graph, search->cursor, NODE_LIVE);
}

static const Pattern *root_pattern(const Search *search, uint32_t index) {
    const Pattern *pattern = search->rule->roots[index].pattern;
    return pattern->kind == PATTERN_EACH ? pattern->inner : pattern;
}

// A result lies where its op does.
static uint64_t order_of(const Search *search, NodeId node) {
    while (analysis_is_result(search->analysis, node))
        node = graph_input(search->analysis->graph, node, 0);
    return graph_node(search->analysis->graph, node)->order;
}

static bool keeps_order(const Search *search, uint32_t index, NodeId node) {
    const Root *roots = search->rule->roots;
    for (uint32_t i = 0; roots[index].form && i < search->rule->root_count; i++) {
        Value twin = search_root(search, i);
        if (roots[i].form != roots[index].form || twin.kind != VALUE_NODE)
            continue;
        if (i < index && order_of(search, twin.node) > order_of(search, node))
            return false;
        if (i > index && order_of(search, twin.node) < order_of(search, node))
            return false;
    }
    return search->steps <= search->budget / ORDERED_SHARE;
}

// Matches the node as that root, unless another root already has it.
static bool take_root(Search *search, uint32_t index, NodeId node) {
    if (search->in_order && !keeps_order(search, index, node))
        return false;
    for (uint32_t i = 0; i < search->rule->root_count; i++) {
        Value other = search_root(search, i);
        bool is_list = other.kind == VALUE_LIST;
        for (uint32_t j = 0; i != index && j < (is_list ? other.count : other.kind == VALUE_NODE);
             j++)
            if (analysis_same_node(search->analysis, node,
                                   is_list ? other.items[j].node : other.node))
                return false;
    }
    set_slot(search, search->rule->slot_count + index, value_node(node));
    push_goal(search, (Goal){.kind = GOAL_MATCH,
                             .pattern = root_pattern(search, index),
                             .value = value_node(node)});
    return true;
}

static bool picks_result(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    FOR_EACH_FORM (pattern, form)
        if (picks_result(form->pattern))
            return true;
    if (pattern->kind == PATTERN_EITHER)
        return picks_result(pattern->children[0]) || picks_result(pattern->children[1]);
    return pattern->kind == PATTERN_RESULT;
}

// Remembers that a climb from busy nodes found nothing. Any relabelling makes that out of date.
typedef struct DeadEnd {
    uint64_t version; // of the labels, plus 1, when the climb last found nothing
    bool found;
} DeadEnd;

typedef struct KnownNodes {
    const Search *search;
    uint64_t hash;
} KnownNodes;

static bool hash_known(const Pattern *pattern, void *context) {
    KnownNodes *known = context;
    if (pattern->slot != NO_SLOT) {
        Value held = known->search->slots.items[pattern->slot];
        uint32_t fact = pattern->kind == PATTERN_EITHER ? held.kind + (uint32_t)held.integer
                                                        : known_node(known->search, pattern);
        known->hash = hash_mix(known->hash, pair_key(pattern->slot, fact));
    }
    return false;
}

// What is known of climbing to this root from the nodes that are known now.
static DeadEnd *dead_end(Search *search, uint32_t index) {
    KnownNodes known = {search, hash_mix(1, pair_key(search->rule->index, index))};
    pattern_any(root_pattern(search, index),
                POOL_ARRAY(search->work, bool, search->rule->slot_count), hash_known, &known);
    DeadEnd *entry = table_get(&search->dead_ends, known.hash);
    if (!entry) {
        entry = POOL_NEW(search->analysis->pool, DeadEnd);
        table_add(search->analysis->pool, &search->dead_ends, known.hash, entry);
    }
    return entry;
}

static bool is_dead(const Search *search, const DeadEnd *entry) {
    return entry->version == search->labels->version + 1 && !search->miss;
}

static bool seek_root(Search *search, uint32_t index, NodeId at) {
    if (at && !picks_result(root_pattern(search, index)))
        return take_root(search, index, at);
    bool is_busy = !at && climb_cost(search, root_pattern(search, index), NULL) == BUSY;
    DeadEnd *entry = is_busy ? dead_end(search, index) : NULL;
    if (entry && is_dead(search, entry))
        return false;
    if (entry) {
        entry->found = false;
        push_choice(search, (Goal){.kind = GOAL_CLIMBED, .data = entry});
    }
    // With no labels to prune it, a climb along several forms reaches one node many times.
    Value tried = {.pointer = search->miss ? POOL_NEW(search->work, Table) : NULL};
    push_goal(search,
              (Goal){.kind = GOAL_TAKE_ROOT, .index = index, .value = tried, .data = entry});
    push_climb(search, root_pattern(search, index), at);
    return true;
}

// `first` tells the sibling that binds the shared variables from those that are then gathered.
static bool seek_sibling(Search *search, uint32_t index, NodeId at, bool first) {
    const Pattern *each = search->rule->roots[index].pattern;
    clear_locals(search, each->each);
    push_goal(search, (Goal){.kind = GOAL_SIBLING,
                             .index = index,
                             .pattern = each,
                             .value = value_bool(first),
                             .mark = search->matched.count,
                             .pending = search->pending});
    return seek_root(search, index, at);
}

// Of the values that a sibling collects.
static uint64_t likeness_of(const Search *search, const EachPattern *each, const Sibling *sibling) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < each->count; i++)
        hash = batch_likeness(search->analysis, hash, sibling->targets[i]);
    return hash;
}

static void keep_sibling(Search *search, const Goal *goal, NodeId node, bool first) {
    const Graph *graph = search->analysis->graph;
    const EachPattern *each = goal->pattern->each;
    NodeId placed = graph_has(graph, node, NODE_LIVE) ? node : graph_input(graph, node, 0);
    Sibling sibling = {graph_node(graph, placed)->order, value_node(node),
                       POOL_ARRAY(search->kept, Value, each->count), NULL,
                       first ? 0 : search->matched.count - goal->mark};
    if (sibling.matched_count)
        sibling.matched = pool_copy(search->kept, search->matched.items + goal->mark,
                                    sibling.matched_count * sizeof(Matched));
    for (uint32_t i = 0; i < each->count; i++) {
        Value value = search->slots.items[each->targets[i]];
        sibling.targets[i] =
            value.kind == VALUE_UNSET ? NONE_VALUE : value_copy(search->kept, value);
    }
    if (search->in_batch && likeness_of(search, each, &sibling) != search->likeness)
        return;
    VEC_PUSH(search->analysis->pool, search->siblings, sibling);
    table_add(search->kept, &search->seen_siblings, node, sibling.targets);
}

static bool next_in_batch(Search *search, const Goal *goal) {
    const IdVec *batch = goal->data;
    Goal rest = *goal;
    if (++rest.mark < batch->count)
        push_choice(search, rest);
    NodeId node = batch->items[goal->mark];
    return graph_has(search->analysis->graph, node, NODE_LIVE) &&
           seek_sibling(search, goal->index, node, false);
}

// The siblings that are reached through a shared tensor follow from what the match has bound apart
// from them, whichever is the first.
static uint64_t group_of_siblings(const Search *search, uint32_t index) {
    uint64_t hash = hash_mix(1, search->rule->index);
    for (uint32_t i = 0; i < search->slots.count; i++)
        if (i != search->rule->slot_count + index)
            hash = value_hash(hash, search->slots.items[i]);
    return hash;
}

void search_note_refusal(Search *search, uint32_t refusal) {
    if (!search->group || search->siblings.count < BUSY)
        return;
    Pool *pool = search->analysis->pool;
    if (!table_get(&search->refused_groups, search->group))
        table_add(pool, &search->refused_groups, search->group,
                  pool_copy(pool, &refusal, sizeof refusal));
}

static bool is_refused_group(Search *search) {
    const uint32_t *refusal = table_get(&search->refused_groups, search->group);
    if (refusal && *refusal > search->known_refusal)
        search->known_refusal = *refusal;
    return refusal != NULL;
}

// Goes on from the first sibling to the others: through a tensor that they share, or else through
// its batch. If a whole batch is refused, the first is then tried alone.
static bool gather_siblings(Search *search, const Goal *first) {
    Goal goal = {.kind = GOAL_SIBLINGS_DONE, .index = first->index, .pattern = first->pattern};
    clear_locals(search, first->pattern->each);
    bool is_apart = goal.index == search->rule->anchor &&
                    climb_cost(search, root_pattern(search, goal.index), NULL) == UNREACHABLE;
    const IdVec *batch = is_apart ? batch_of_anchor(search) : NULL;
    search->group = is_apart ? 0 : group_of_siblings(search, goal.index);
    if (is_refused_group(search))
        return false;
    if (!batch) {
        push_choice(search, goal);
        return seek_sibling(search, goal.index, 0, false);
    }
    search->in_batch = true;
    search->likeness = likeness_of(search, goal.pattern->each, &search->siblings.items[0]);
    push_choice(search, (Goal){.kind = GOAL_ALONE,
                               .index = goal.index,
                               .pattern = goal.pattern,
                               .value = search->siblings.items[0].node});
    push_choice(search, goal);
    push_goal(search, (Goal){.kind = GOAL_BATCH, .index = goal.index, .data = (void *)batch});
    return true;
}

// After the first sibling the search fails on purpose at each further one, and so visits them all.
static bool record_sibling(Search *search, const Goal *goal) {
    bool first = goal->value.integer;
    NodeId node = search_root(search, goal->index).node;
    if (first) {
        search->siblings.count = 0;
        search->seen_siblings = (Table){0};
        search->in_batch = false;
    }
    if (table_get(&search->seen_siblings, node) || !settle_guards(search, goal->pending))
        return false;
    keep_sibling(search, goal, node, first);
    return first && gather_siblings(search, goal);
}

static int compare_siblings(const void *a, const void *b) {
    const Sibling *first = a;
    const Sibling *second = b;
    if (first->order != second->order)
        return first->order < second->order ? -1 : 1;
    return first->node.node < second->node.node ? -1 : 1;
}

static bool finish_siblings(Search *search, const Goal *goal) {
    const EachPattern *each = goal->pattern->each;
    size_t count = search->siblings.count;
    Value *nodes = POOL_ARRAY(search->work, Value, count);
    Value *columns = POOL_ARRAY(search->work, Value, count * each->count);
    qsort(search->siblings.items, count, sizeof(Sibling), compare_siblings);
    for (size_t i = 0; i < count; i++) {
        const Sibling *sibling = &search->siblings.items[i];
        nodes[i] = sibling->node;
        for (size_t j = 0; j < each->count; j++)
            columns[j * count + i] = sibling->targets[j];
        for (uint32_t j = 0; j < sibling->matched_count; j++)
            VEC_PUSH(search->analysis->pool, search->matched, sibling->matched[j]);
    }
    set_slot(search, search->rule->slot_count + goal->index,
             value_items(VALUE_LIST, nodes, (uint32_t)count));
    match_collections(search, each, columns, (uint32_t)count);
    return true;
}

static bool finish_alone(Search *search, const Goal *goal) {
    if (search->siblings.count == 1)
        return false; // that has been tried
    const Sibling *first = search->siblings.items;
    while (first->node.node != goal->value.node)
        first++;
    search->siblings.items[0] = *first;
    search->siblings.count = 1;
    return finish_siblings(search, goal);
}

// The cheapest to reach, with optional roots after the others that can be reached.
static uint32_t choose_root(Search *search, uint32_t remaining) {
    const Rule *rule = search->rule;
    uint32_t best = 0;
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; i < rule->root_count; i++) {
        if (!(remaining & 1U << i))
            continue;
        uint64_t cost = climb_cost(search, root_pattern(search, i), NULL);
        if (cost == BUSY && is_dead(search, dead_end(search, i)))
            cost = 0; // it fails at once
        if (rule->roots[i].optional)
            cost += (uint64_t)2 * BUSY;
        // Users come last to first, so roots of one form are best taken in that order too.
        bool is_twin = rule->roots[i].form && rule->roots[i].form == rule->roots[best].form;
        if (cost < least || (cost == least && is_twin)) {
            best = i;
            least = cost;
        }
    }
    return best;
}

static bool next_root(Search *search, uint32_t remaining) {
    const Rule *rule = search->rule;
    bool anchors = (remaining & 1U << rule->anchor) != 0;
    uint32_t index = anchors ? rule->anchor : choose_root(search, remaining);
    NodeId at = anchors ? search->anchor : 0;
    if (remaining != 1U << index)
        push_goal(search, (Goal){.kind = GOAL_ROOTS, .index = remaining & ~(1U << index)});
    if (rule->roots[index].optional)
        push_choice(search, (Goal){.kind = GOAL_ABSENT, .index = index});
    if (rule->roots[index].pattern->kind == PATTERN_EACH)
        return seek_sibling(search, index, at, true);
    return seek_root(search, index, at);
}

// Whether a climb has not had its cursor on this node before. `tried` may be NULL.
static bool is_untried(Search *search, Table *tried) {
    if (!tried)
        return true;
    if (table_get(tried, search->cursor))
        return false;
    table_add(search->kept, tried, search->cursor, tried);
    return true;
}

bool step_climb(Search *search, const Goal *goal) {
    switch (goal->kind) {
    case GOAL_ROOTS:
        return next_root(search, goal->index);
    case GOAL_ANY_ORDER:
        search->in_order = false;
        return next_root(search, goal->index);
    case GOAL_ABSENT:
        set_slot(search, search->rule->slot_count + goal->index, NONE_VALUE);
        return true;
    case GOAL_CLIMB:
        return climb(search, goal);
    case GOAL_USERS:
        return next_user(search, goal);
    case GOAL_USER:
        search->cursor = goal->mark;
        return true;
    case GOAL_RESULTS:
        return next_result(search, goal);
    case GOAL_TAKE_ROOT:
        if (goal->data)
            ((DeadEnd *)goal->data)->found = true;
        return is_untried(search, (Table *)goal->value.pointer) &&
               take_root(search, goal->index, search->cursor);
    case GOAL_CLIMBED:
        if (!((DeadEnd *)goal->data)->found && !search->has_narrowed)
            ((DeadEnd *)goal->data)->version = search->labels->version + 1;
        return false;
    case GOAL_SIBLING:
        return record_sibling(search, goal);
    case GOAL_BATCH:
        return next_in_batch(search, goal);
    case GOAL_ALONE:
        return finish_alone(search, goal);
    default:
        assert(goal->kind == GOAL_SIBLINGS_DONE);
        return finish_siblings(search, goal);
    }
}
