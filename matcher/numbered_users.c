// The users of a very busy value, indexed by an integer argument.
//
// An unrolled loop takes `x[:, t]` for thousands of t. A rule with two roots `select(x, dim, i)`
// has bound `i` when it looks for the second, and need try only the few users with that number.
//
// An index follows a list of matcher/users.c, and catches up with it when it is next wanted. It
// only proposes: each candidate is matched as it is then.
#include "matcher/goal.h"

enum {
    MANY_USERS = 128,   // with fewer, all are tried
    FEW_CANDIDATES = 16 // with more, the index is of no help
};

// For one value, call pattern and variable.
typedef struct NumberIndex {
    const UserLink *unseen; // the first link of the list that has not been entered
    uint32_t count;
    Table by_number; // of IdVec
    IdVec others;    // those whose argument may equal several numbers
} NumberIndex;

// Whether the pattern equals what the variable holds.
static bool repeats_variable(const Pattern *pattern, uint32_t slot) {
    if (!pattern || pattern->slot != slot)
        return false;
    return pattern->kind == PATTERN_VARIABLE || pattern->kind == PATTERN_LET;
}

// The one integer that the variable must hold for the call to match, or else UNKNOWN.
static Value number_in_call(Search *search, Site site, const Variant *variant, uint32_t slot) {
    const Signature *signature = &site.bound->op->signature;
    for (uint32_t i = 0; i < signature->count && !site.bound->commutative; i++) {
        Value number = site.bound->operands[i];
        site.parameter = &signature->parameters[i];
        if (!repeats_variable(variant->operands[i], slot) || number.kind != VALUE_INT)
            continue;
        // A dimension has two numbers, and the end of a whole slice has many.
        if (site.parameter->role == ROLE_DIM ||
            (site.parameter->role == ROLE_END &&
             same_argument(&search->evaluator, &site, NONE_VALUE, number)))
            continue;
        return number;
    }
    return UNKNOWN_VALUE;
}

// The same, in whichever way the user is read.
static Value number_of_user(Search *search, NodeId user, const CallPattern *call, uint32_t slot) {
    const CallInfo *info = analysis_call_info(search->analysis, user);
    Value agreed = {0};
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        for (uint32_t j = 0; j < call->count; j++) {
            Site site = {.node = user, .bound = &info->bound_calls[i]};
            if (call->variants[j].op != site.bound->op)
                continue;
            Value number = number_in_call(search, site, &call->variants[j], slot);
            if (agreed.kind != VALUE_UNSET && !value_identical(agreed, number))
                return UNKNOWN_VALUE;
            agreed = number;
        }
    return agreed;
}

static IdVec *users_with(Search *search, NumberIndex *index, Value number) {
    if (number.kind != VALUE_INT)
        return &index->others;
    IdVec *users = table_get(&index->by_number, (uint64_t)number.integer);
    if (!users) {
        users = POOL_NEW(search->analysis->pool, IdVec);
        table_add(search->analysis->pool, &index->by_number, (uint64_t)number.integer, users);
    }
    return users;
}

static NumberIndex *index_of(Search *search, NodeId value, const CallPattern *call, uint32_t slot) {
    Pool *pool = search->analysis->pool;
    uint64_t key = hash_mix(hash_mix(1, (uintptr_t)call), pair_key(value, slot));
    NumberIndex *index = table_get(&search->number_indexes, key);
    if (!index) {
        index = POOL_NEW(pool, NumberIndex);
        index->unseen = *labels_users(search->labels, value, call->item);
        table_add(pool, &search->number_indexes, key, index);
    }
    for (; index->unseen->user; index->unseen = index->unseen->next) {
        NodeId user = index->unseen->user;
        if (!graph_has(search->analysis->graph, user, NODE_LIVE))
            continue;
        IdVec *users = users_with(search, index, number_of_user(search, user, call, slot));
        if (users->count && VEC_LAST(*users) == user)
            continue;
        VEC_PUSH(pool, *users, user);
        index->count++;
    }
    return index;
}

static void offer_users(Search *search, const IdVec *users, uint32_t item) {
    for (uint32_t i = users->count; i-- > 0;)
        if (graph_has(search->analysis->graph, users->items[i], NODE_LIVE) &&
            labels_have(search->labels, users->items[i], item))
            push_choice(search, (Goal){.kind = GOAL_USER, .mark = users->items[i]});
}

bool offer_numbered_users(Search *search, NodeId value, const CallPattern *call) {
    for (uint32_t i = 0; i < call->count; i++) {
        const Variant *variant = &call->variants[i];
        for (uint32_t j = 0; j < variant->op->signature.count; j++) {
            const Pattern *operand = variant->operands[j];
            uint32_t slot = operand ? operand->slot : NO_SLOT;
            if (slot == NO_SLOT || search->slots.items[slot].kind != VALUE_INT)
                continue;
            NumberIndex *index = index_of(search, value, call, slot);
            const IdVec *users = users_with(search, index, search->slots.items[slot]);
            if (index->count < MANY_USERS || users->count + index->others.count > FEW_CANDIDATES)
                continue;
            offer_users(search, &index->others, call->item);
            offer_users(search, users, call->item);
            search->has_narrowed = true;
            return true;
        }
    }
    return false;
}
