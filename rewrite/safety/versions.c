// The invariant of versions: each read that survives sees the same writes.
//
// There are four ways to break it, one for each reader, and a part of this file for each:
//
//   1. The rewrite's own ops read at another place than the matched ones did, or write.
//   2. A later op reads an alias that the root has gained or lost.
//   3. Compiled code reads a storage where the graph reads a copy.
//   4. The backward pass reads what a new op has saved, after all the writes of the graph.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/events.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"

// 1. The rewrite's own ops.

// Whether a node other than `reader` could see the write through `node`: by reading it later, or
// by being a view of it.
static bool is_seen_after(Plan *plan, NodeId node, NodeId reader, NodeId write) {
    const Graph *graph = plan->graph;
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if (user != reader &&
            (!graph_before(graph, user, write) || !graph_has(graph, user, MARK_MATCHED) ||
             alias_derive(plan->analysis, user, ALIAS_STORAGE, BY_TYPES).truth != TRUTH_NO))
            return true;
    }
    return false;
}

// How often new nodes read a node, or it is a replacement itself.
static uint32_t reads_by_replacement(const Plan *plan, NodeId node) {
    uint32_t count = 0;
    if (!graph_has(plan->graph, node, MARK_STAYS))
        return 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, plan->made.items[i]); j++)
            count += graph_input(plan->graph, plan->made.items[i], j) == node;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        count += plan->pairs.items[i].new == node;
    return count;
}

// The storage that a matched op writes must be allocated within the match, and be read after the
// write only through that op.
static bool writes_own_storage(Plan *plan, NodeId write, NodeId target) {
    for (NodeId reader = write;;) {
        if (!plan_owns(plan, target) || graph_has(plan->graph, target, MARK_ROOT) ||
            is_seen_after(plan, target, reader, write) ||
            (!plan_erases(plan, write) && reads_by_replacement(plan, target)))
            return false;
        Inputs sources = alias_derive(plan->analysis, target, ALIAS_STORAGE, BY_TYPES).sources;
        if (sources.count != 1)
            return origin_of(plan, target, ALIAS_STORAGE).fresh;
        reader = target;
        target = graph_input(plan->graph, target, sources.items[0]);
    }
}

// A new op may write what the replacement allocates, or a matched value that it alone reads.
static bool may_write(Plan *plan, NodeId target) {
    Origin origin = origin_of(plan, target, ALIAS_STORAGE);
    if (!origin.fresh || graph_has(plan->graph, origin.node, MARK_NEW))
        return origin.fresh;
    FOR_EACH_USE (plan->graph, origin.node, use)
        if (graph_has(plan->graph, graph_user(plan->graph, use), MARK_STAYS))
            return false;
    return reads_by_replacement(plan, origin.node) == 1;
}

static Verdict check_own_writes(Plan *plan) {
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const Facts *facts = analysis_facts(plan->analysis, node);
        bool safe = !(facts->tags & TAG_OPAQUE);
        // What an unpacked call writes is read afterwards only through its results.
        bool is_unpacked = analysis_call_info(plan->analysis, node)->is_unwrapped;
        for (uint32_t j = 0; safe && !is_unpacked && j < facts->writes.count; j++)
            safe = writes_own_storage(plan, node, graph_input(graph, node, facts->writes.items[j]));
        // y = x.relu_()  →  y = x.relu()
        // x.sum()
        if (!safe)
            return violation("storage that is seen outside the match is written by", node);
    }
    for (uint32_t i = 0; i < plan->placed.count; i++) {
        NodeId node = plan->placed.items[i];
        const Facts *facts = analysis_facts(plan->analysis, node);
        bool moves = graph_has(graph, node, MARK_MOVING);
        bool safe = !(facts->tags & TAG_OPAQUE) && !(moves && facts->writes.count);
        for (uint32_t j = 0; safe && j < facts->writes.count; j++)
            safe = may_write(plan, graph_input(graph, node, facts->writes.items[j]));
        // y = x.relu()  →  y = x.relu_()
        // x.sum()
        if (!safe)
            return violation(moves ? "it would have to move the write"
                                   : "storage that is seen elsewhere would be written by",
                             node);
    }
    return ACCEPTED;
}

// A write within the span, and outside the match, that may reach the value; or 0.
static NodeId write_within(Plan *plan, NodeId value) {
    WriteQuery query = {.after = plan->first, .last = plan->last, .ignored = MARK_MATCHED};
    return memory_query_write(plan->memory, value, query);
}

static NodeId write_to_inputs(Plan *plan, const IdVec *nodes) {
    NodeId write = 0;
    for (uint32_t i = 0; i < nodes->count && !write; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, nodes->items[i]) && !write; j++)
            write = write_within(plan, graph_input(plan->graph, nodes->items[i], j));
    return write;
}

static NodeId opaque_call_within(Plan *plan) {
    Chain *effects = &plan->memory->effects;
    LinkId link = plan->analysis->seen_tags & TAG_OPAQUE ? chain_at(effects, plan->last) : 0;
    for (; graph_before(plan->graph, plan->first, chain_node(effects, link));
         link = chain_previous(effects, link))
        if (analysis_call_info(plan->analysis, chain_node(effects, link))->facts.tags & TAG_OPAQUE)
            return chain_node(effects, link);
    return 0;
}

// A write within the span that may reach something that the rewrite reads, or 0.
static NodeId write_to_operands(Plan *plan) {
    NodeId write = opaque_call_within(plan);
    if (!write)
        write = write_to_inputs(plan, &plan->matched);
    if (!write)
        write = write_to_inputs(plan, &plan->placed);
    for (uint32_t i = 0; i < plan->pairs.count && !write; i++)
        write = write_within(plan, plan->pairs.items[i].new);
    return write;
}

Verdict check_span(Plan *plan) {
    if (!plan->analysis->seen_writes)
        return ACCEPTED;
    if (plan->has_side_effects) {
        Verdict verdict = check_own_writes(plan);
        if (verdict.why)
            return verdict;
    }
    // e = -x; x *= 3
    // e + y  →  y - x
    NodeId write = chain_last_between(&plan->memory->writes, plan->first, plan->last, MARK_MATCHED);
    if (write && plan->mutation != MUTATION_BARRIER)
        write = write_to_operands(plan);
    if (!write)
        return ACCEPTED;
    if (analysis_call_info(plan->analysis, write)->facts.tags & TAG_OPAQUE)
        return violation("it spans the unknown call", write);
    return violation("it spans the write", write);
}

// 2. Later ops. An alias change has two sides: the root's users, and the other value's remaining
// aliases. Neither may be written while the other is still to be read.

static Verdict check_shared_write(Plan *plan, const AliasChange *change) {
    const Pair *pair = change->pair;
    bool is_storage = change->kind == ALIAS_STORAGE;
    // y = x * 1  →  y = broadcast_tensors(x, z)[0]
    // z.add_(1)
    if (graph_has(plan->graph, change->other, MARK_NEW))
        return violation("there is no telling what shares storage with", change->other);
    if (!is_storage && !plan->memory->has_reshapes)
        return ACCEPTED;

    // y = x * 1  →  y = x
    // x.add_(1); y.sum()
    Timeline root = timeline_below(plan, pair->old, change->kind);
    WriteQuery query = {.kind = is_storage ? WRITES_ALL : WRITES_RESHAPING,
                        .after = plan_op_of(plan, pair->old),
                        .last = root.last[EVENT_READ],
                        .ignored = MARK_ERASING};
    NodeId write = query.last ? memory_query_write(plan->memory, change->other, query) : 0;
    if (write && is_storage)
        return violation("the value would start or stop sharing storage that is then written by",
                         write);
    if (write)
        return violation(
            "the value would start or stop being a tensor that is then changed in place by", write);

    // y = x * 1  →  y = x
    // y.add_(1); x.sum()
    write = root.first[EVENT_WRITE];
    if (!write)
        return ACCEPTED;
    Timeline other = timeline_apart_from(plan, pair, change->other, change->kind);
    bool is_seen = !graph_before(plan->graph, other.last[EVENT_READ], write);
    if (is_seen && is_storage)
        return violation("the value would start or stop sharing storage, and is written by", write);
    if (is_seen)
        return violation(
            "the value would start or stop being another tensor, and is changed in place by",
            write);

    // y = h.split(2)[0] * 1  →  y = h.split(2)[0]
    // y.add_(1)
    if (is_storage && root.first[EVENT_RECORDED_WRITE] && other.first[EVENT_PROTECT])
        return violation("the value would be one that autograd forbids to write by",
                         root.first[EVENT_RECORDED_WRITE]);
    return ACCEPTED;
}

Verdict check_shared_writes(Plan *plan) {
    for (uint32_t i = 0; i < plan->alias_changes.count && plan->memory->tracks_storage; i++) {
        Verdict verdict = check_shared_write(plan, &plan->alias_changes.items[i]);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}

// 3. Compiled code. Inductor drops a copy that changes nothing, and runs an op that works on a copy
// in place if no later node reads the original. It looks neither at that op's other operands nor at
// writes to what was copied.

static Location locate(Plan *plan, When when, NodeId user, uint32_t index) {
    return compiled_location(plan, when, operand_at(plan, when, user, index), ALIAS_COMPILED);
}

static bool may_overlap(Plan *plan, When when, NodeId call, uint32_t first, uint32_t second) {
    Location a = locate(plan, when, call, first);
    Location b = locate(plan, when, call, second);
    if (!a.base || !b.base)
        return when == AFTER;
    if (!analysis_same_node(plan->analysis, a.base, b.base))
        return false;
    if (a.part && b.part && plan_op_of(plan, a.part) == plan_op_of(plan, b.part) &&
        !analysis_same_node(plan->analysis, a.part, b.part))
        return false;
    // An op runs in place on an input only if the graph updates that input anyway.
    return !form_is_source(graph_call(plan->graph, a.base)->form) || is_written_input(plan, a.base);
}

// Whether the call may write one of the two operands while it reads the other.
static bool may_clash(const CallInfo *info, uint32_t first, uint32_t second) {
    if (info->input_classes[first] == CLASS_SCALAR || info->input_classes[second] == CLASS_SCALAR)
        return false;
    Inputs written = info->facts.writes.count ? info->facts.writes : info->facts.copies;
    if (!written.count || wrapper_hides_call(info))
        return first != second;
    return inputs_have(written, first) != inputs_have(written, second);
}

static bool comes_to_clash(Plan *plan, NodeId call, uint32_t operand) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        if (may_clash(info, operand, i) && may_overlap(plan, AFTER, call, operand, i) &&
            !may_overlap(plan, BEFORE, call, operand, i))
            return true;
    return false;
}

// Whether a reader that runs after the graph's inputs are updated comes to read a copy of one.
static bool comes_to_read_late(Plan *plan, NodeId reader, uint32_t operand) {
    const Facts *facts = &analysis_call_info(plan->analysis, reader)->facts;
    bool updates = (facts->tags & TAG_UPDATES_INPUT) && !inputs_have(facts->writes, operand);
    if (!plan->analysis->seen_writes || !(updates || memory_backward(plan->memory, reader)))
        return false;
    Location after = locate(plan, AFTER, reader, operand);
    if (!after.base)
        return true;
    if (!after.is_copied || after.base == locate(plan, BEFORE, reader, operand).base)
        return false;
    return is_written_input(plan, after.base);
}

static Verdict check_compiled_use(Plan *plan, UseId use) {
    NodeId user = graph_user(plan->graph, use);
    uint32_t index = graph_use_index(plan->graph, use);
    // n = -(-h)  →  n = h
    // auto_functionalized(op, src=h, dst=n)
    if (comes_to_clash(plan, user, index))
        return violation("once compiled, one storage may be read and written by", user);
    // t = (x * 1).clone()  →  t = x.clone()
    // x.add_(1); y.copy_(t)
    if (comes_to_read_late(plan, user, index))
        return violation("once compiled, an input may be overwritten before it is read by", user);
    return ACCEPTED;
}

static Verdict check_compiled_readers(Plan *plan, NodeId root) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_COMPILED};
    alias_walk_add(&walk, root);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        FOR_EACH_USE (plan->graph, alias, use) {
            if (plan_erases(plan, graph_user(plan->graph, use)))
                continue;
            Verdict verdict = check_compiled_use(plan, use);
            if (verdict.why)
                return verdict;
            alias_walk_follow(&walk, use);
        }
    return walk.ran_out ? violation("there are too many views to follow from", root) : ACCEPTED;
}

static bool is_whole(Plan *plan, NodeId call, uint32_t operand) {
    NodeId base = locate(plan, AFTER, call, operand).base;
    const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, call, operand));
    return !base || same_shape(type, analysis_type(plan->analysis, base));
}

// A rule may give a new call two different parts of one buffer: its author has seen them both.
static bool new_call_clashes(Plan *plan, NodeId call) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        for (uint32_t j = 0; j < info->input_count; j++) {
            if (!may_clash(info, i, j) || !may_overlap(plan, AFTER, call, i, j))
                continue;
            if (graph_input(plan->graph, call, i) == graph_input(plan->graph, call, j) ||
                is_whole(plan, call, i))
                return true;
        }
    return false;
}

// After pre-grad the compiler takes every value for constant: it merges equal ones when it divides
// a joint graph, and drops idle copies, even if they are then written.
static bool writes_constant(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (plan->analysis->stage == STAGE_PRE_GRAD || info->is_unwrapped)
        return false;
    Inputs writes = info->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++)
        if (plan->memory->backward.count || locate(plan, AFTER, node, writes.items[i]).is_copied)
            return true;
    return false;
}

Verdict check_compiled_reads(Plan *plan) {
    // y = x * 2  →  y = x.clone().mul_(2)
    // x.sum()
    for (uint32_t i = 0; i < plan->made.count && plan->has_side_effects; i++)
        if (writes_constant(plan, plan->made.items[i]))
            return violation("once compiled, another value may be overwritten by",
                             plan->made.items[i]);
    if (!(plan->analysis->seen_tags & (TAG_REINPLACED | TAG_UPDATES_INPUT)))
        return ACCEPTED;
    // g(h)  →  op(src=h, dst=h.clone())
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (new_call_clashes(plan, plan->made.items[i]))
            return violation("once compiled, one storage may be read and written by",
                             plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        if (!may_move_once_compiled(plan, &plan->pairs.items[i]))
            continue;
        Verdict verdict = check_compiled_readers(plan, plan->pairs.items[i].old);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}

// 4. The backward pass. In pre-grad it reads what the ops have saved.

// Autograd needs a value to stay as it is once `saver` has run.
typedef struct Need {
    NodeId saver;
    bool only_recorded; // a write that autograd does not record does no harm
} Need;

// A write of the graph, after `after`, that breaks the need by reaching the node; or 0.
static NodeId later_write(Plan *plan, Need need, NodeId node, NodeId after) {
    WriteQuery query = {.after = after, .ignored = MARK_MATCHED};
    NodeId write = memory_query_write(plan->memory, node, query);
    if (!write)
        return 0;
    bool is_lenient =
        (plan->analysis->seen_tags & TAG_OPAQUE) && !fears_unknown_calls(plan, need.saver);
    if (is_lenient) {
        query.kind = WRITES_DECLARED;
        write = memory_query_write(plan->memory, node, query);
    }
    if (need.only_recorded) {
        for (int step = 0; write && step < MOST_ALIASES && !is_recorded(plan, write); step++) {
            query.last = graph_node(plan->graph, write)->previous;
            write = memory_query_write(plan->memory, node, query);
        }
    } else if (!write) {
        // An unknown call that is given the node, or a view of it.
        write = timeline_below(plan, node, ALIAS_STORAGE).last[EVENT_WRITE];
    }
    return graph_before(plan->graph, after, write) ? write : 0;
}

static NodeId storage_origin(Plan *plan, NodeId node) {
    return origin_of(plan, node, ALIAS_STORAGE).node;
}

// A new op, after the saver, that writes the storage; or 0.
static NodeId new_write(Plan *plan, Need need, NodeId origin) {
    for (uint32_t i = plan->made.count; i-- > 0 && plan->made.items[i] > need.saver;) {
        NodeId node = plan->made.items[i];
        Inputs writes = analysis_facts(plan->analysis, node)->writes;
        for (uint32_t j = 0; j < writes.count; j++)
            if (storage_origin(plan, graph_input(plan->graph, node, writes.items[j])) == origin &&
                (!need.only_recorded || is_recorded(plan, node)))
                return node;
    }
    return 0;
}

// A write that would overwrite the value after it is saved, or 0.
static NodeId overwriter(Plan *plan, Need need, NodeId value) {
    Origin origin = origin_of(plan, value, ALIAS_STORAGE);
    if (origin.fresh && !graph_has(plan->graph, origin.node, MARK_WRITTEN_LATER))
        return 0;
    NodeId write = origin.fresh ? new_write(plan, need, origin.node) : 0;
    if (!origin.fresh && graph_has(plan->graph, need.saver, MARK_NEW))
        write = later_write(plan, need, origin.node, plan->place);
    // The users of a root go on to write its replacement.
    for (uint32_t i = 0; !write && i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        NodeId shared = pair->origins[ALIAS_STORAGE].new.node;
        if (graph_has(plan->graph, shared, MARK_WRITTEN_LATER) &&
            memory_may_share(plan->memory, shared, origin.node))
            write = later_write(plan, need, pair->old, plan_op_of(plan, pair->old));
    }
    return write;
}

static NodeId overwriter_of_results(Plan *plan, Need need) {
    NodeId write = overwriter(plan, need, need.saver);
    if (!call_has_several_results(analysis_call_info(plan->analysis, need.saver)))
        return write;
    const IdVec *lists[] = {&plan->made, &plan->matched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (uint32_t j = 0; j < lists[i]->count && !write; j++)
            if (plan_op_of(plan, lists[i]->items[j]) == need.saver)
                write = overwriter(plan, need, lists[i]->items[j]);
    return write;
}

// Marks the origins of the replacement's values whose storage is written later: by the users of a
// root, by a new op, or from elsewhere in the graph. False if there are none.
static bool mark_written(Plan *plan) {
    const Graph *graph = plan->graph;
    bool is_any = false;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        WriteQuery query = {.after = plan_op_of(plan, pair->old), .ignored = MARK_MATCHED};
        if (memory_query_write(plan->memory, pair->old, query)) {
            plan_mark(plan, pair->origins[ALIAS_STORAGE].new.node, MARK_WRITTEN_LATER);
            is_any = true;
        }
    }
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        Inputs writes = analysis_call_info(plan->analysis, node)->facts.writes;
        for (uint32_t j = 0, count = graph_input_count(graph, node); j < count; j++) {
            NodeId input = graph_input(graph, node, j);
            if (inputs_have(writes, j) ||
                memory_find_write(plan->memory, input, plan->place, WRITES_ALL)) {
                plan_mark(plan, storage_origin(plan, input), MARK_WRITTEN_LATER);
                is_any = true;
            }
        }
    }
    return is_any;
}

// For a node of the replacement, whether new or taken from the match.
static Verdict check_saver(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    bool saves = is_recorded(plan, node);
    Need need = {.saver = node};
    NodeId write = saves && facts->saves_result ? overwriter_of_results(plan, need) : 0;
    for (uint32_t i = 0; saves && i < facts->saves.count && !write; i++)
        write = overwriter(plan, need, graph_input(plan->graph, node, facts->saves.items[i]));
    // y = h.clamp(min=0)  →  y = h.relu()
    // y.add_(1)
    if (write)
        return violation("the replacement may save a tensor for backward that is then written by",
                         write);
    // y = x * 1  →  y = stack([x]).unbind()[0]
    // y.add_(1)
    need.only_recorded = !saves;
    write = makes_protected_view(plan, node) ? overwriter_of_results(plan, need) : 0;
    return write
               ? violation("the replacement makes a view that autograd forbids to write by", write)
               : ACCEPTED;
}

// Overwriting what a matched op saved makes the backward pass raise, unless autograd does not
// notice the write: the gradient then depends on what was saved. This gives such a write, or 0.
static NodeId unnoticed_write(Plan *plan) {
    NodeId write = 0;
    for (uint32_t i = 0; i < plan->matched.count && !write; i++) {
        NodeId node = plan->matched.items[i];
        NodeId op = plan_op_of(plan, node);
        if (!plan_erases(plan, node) || !is_recorded(plan, op))
            continue;
        WriteQuery query = {.kind = WRITES_DECLARED, .after = op, .ignored = MARK_MATCHED};
        Inputs saves = analysis_facts(plan->analysis, node)->saves;
        if (analysis_facts(plan->analysis, op)->saves_result)
            write = memory_query_write(plan->memory, node, query);
        for (uint32_t j = 0; j < saves.count && !write; j++)
            write = memory_query_write(plan->memory, graph_input(plan->graph, node, saves.items[j]),
                                       query);
    }
    return write;
}

static Verdict check_saved(Plan *plan) {
    // y = x.abs() * z.abs()  →  y = (x * z).abs()
    // x.data.add_(1)
    NodeId write = plan->analysis->seen_tags & TAG_HIDES_WRITES ? unnoticed_write(plan) : 0;
    if (write)
        return violation("a tensor that the match saves for backward may be changed unnoticed by",
                         write);
    if (!mark_written(plan))
        return ACCEPTED;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->made.count && !verdict.why; i++)
        verdict = check_saver(plan, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->matched.count && !verdict.why; i++) {
        NodeId node = plan->matched.items[i];
        if (plan_owns(plan, node) && graph_has(plan->graph, node, MARK_STAYS))
            verdict = check_saver(plan, node);
    }
    return verdict;
}

// In a joint graph, the backward pass runs after the forward pass has updated the inputs.

// An input that the graph writes and that the value may be a view of, or 0. The value itself if it
// is too far to tell.
static NodeId written_input_under(Plan *plan, NodeId node) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_STORAGE, .goes_up = true};
    alias_walk_add(&walk, node);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        if (is_written_input(plan, alias))
            return alias;
    return walk.ran_out ? node : 0;
}

// Whether only the backward pass needs the roots. It may then be the one to compute all that leads
// to them, with a tangent or without.
static bool serves_backward(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        NodeId root = plan->pairs.items[i].old;
        if (memory_backward(plan->memory, root))
            continue;
        FOR_EACH_USE (plan->graph, root, use) {
            NodeId user = graph_user(plan->graph, use);
            if (user == graph_last(plan->graph) || !memory_backward(plan->memory, user))
                return false;
        }
    }
    return true;
}

// With `loosely`, a matched node that needs no tangent counts too, if it leads only to the roots.
static bool backward_read_before(Plan *plan, NodeId input, bool loosely) {
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        bool counts = memory_backward(plan->memory, node) || (loosely && plan_owns(plan, node));
        for (uint32_t j = 0; counts && j < graph_input_count(plan->graph, node); j++)
            if (written_input_under(plan, graph_input(plan->graph, node, j)) == input)
                return true;
    }
    return false;
}

static Verdict check_updated_inputs(Plan *plan) {
    const Graph *graph = plan->graph;
    const char *why = "the backward pass would read an input that the forward pass writes:";
    bool for_backward = serves_backward(plan);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        bool needs_tangent = graph_has(graph, node, MARK_BACKWARD);
        if (!needs_tangent && !for_backward)
            continue;
        // h = x @ w; x.copy_(n)
        // tangent @ h.t()  →  (tangent @ w.t()) @ x.t()
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++) {
            NodeId input = written_input_under(plan, graph_input(graph, node, j));
            if (input && !backward_read_before(plan, input, !needs_tangent))
                return violation(why, input);
        }
    }
    // h = x * 1  →  h = x
    // tangent * h; x.copy_(n)
    for (uint32_t i = 0; i < plan->alias_changes.count; i++) {
        const Pair *pair = plan->alias_changes.items[i].pair;
        NodeId input = written_input_under(plan, pair->new);
        if (input && written_input_under(plan, pair->old) != input &&
            timeline_below(plan, pair->old, ALIAS_STORAGE).first[EVENT_BACKWARD_READ])
            return violation(why, input);
    }
    return ACCEPTED;
}

Verdict check_backward_reads(Plan *plan) {
    if (!plan->analysis->seen_writes)
        return ACCEPTED;
    if (plan->memory->backward.count)
        return check_updated_inputs(plan);
    return plan->analysis->stage == STAGE_PRE_GRAD ? check_saved(plan) : ACCEPTED;
}
