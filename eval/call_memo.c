#include "eval/call_memo.h"

#include "ops/cache.h"

enum { ENTRY_SIZE = 512 }; // about what an entry takes, besides its values

// All that a CallInfo may depend on, if it is to be remembered.
typedef struct MemoKey {
    Call call;
    const uint8_t *input_classes;
    Stage stage;
    bool for_inference;
} MemoKey;

typedef struct MemoEntry {
    MemoKey key;
    CallInfo info;
} MemoEntry;

static Value arguments_of(const Call *call) {
    return (Value){.kind = VALUE_LIST, .count = call->count, .items = call->arguments};
}

static Value operands_of(const BoundCall *bound) {
    const Signature *signature = &bound->op->signature;
    return value_items(VALUE_LIST, bound->operands, signature->count + signature->variadic);
}

static uint64_t hash_key(const MemoKey *key) {
    uint64_t hash = hash_mix(key->call.hash, key->stage);
    for (uint32_t i = 0; i < key->call.input_count; i++)
        hash = hash_mix(hash, key->input_classes[i]);
    return hash;
}

static bool same_key(const void *entry, const void *key) {
    const MemoKey *a = entry;
    const MemoKey *b = key;
    if (a->stage != b->stage || a->for_inference != b->for_inference)
        return false;
    return call_identical(&a->call, &b->call) &&
           memcmp(a->input_classes, b->input_classes, a->call.input_count) == 0;
}

// Adds the bytes that a copy would take. False if it has a type or the like, which is a graph's.
static bool measure(Value value, size_t *size) {
    *size += sizeof value + (value_has_text(value) ? value.count : 0);
    for (uint32_t i = 0; value_has_items(value) && i < value.count; i++)
        if (!measure(value.items[i], size))
            return false;
    return value.kind <= VALUE_HOLE;
}

static bool measure_entry(const Call *call, const CallInfo *info, size_t *size) {
    *size += ENTRY_SIZE + strlen(call->target);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        *size += sizeof *call->keywords + strlen(call->keywords[i]);
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        if (!measure(operands_of(&info->bound_calls[i]), size))
            return false;
    return measure(arguments_of(call), size);
}

static void copy_facts(Pool *pool, Facts *facts) {
    Inputs *lists[] = {&facts->writes, &facts->aliases, &facts->copies, &facts->reusable,
                       &facts->placed, &facts->elided,  &facts->saves};
    _Static_assert(sizeof *facts < (COUNT_OF(lists) + 3) * sizeof(Inputs),
                   "each list of Facts must be named above");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        lists[i]->items = pool_copy(pool, lists[i]->items, lists[i]->count * sizeof(uint32_t));
}

static void remember(CallMemo *memo, uint64_t hash, const MemoKey *key, CallInfo *info) {
    size_t size = memo->size;
    if (size > MAX_MEMO_SIZE || !measure_entry(&key->call, info, &size))
        return;
    memo->size = size;
    Pool *pool = &memo->pool;
    MemoEntry *entry = pool_copy(pool, &(MemoEntry){*key, *info}, sizeof *entry);
    entry->key.call = call_copy(pool, &key->call);
    entry->key.input_classes = pool_copy(pool, key->input_classes, key->call.input_count);
    copy_facts(pool, &entry->info.facts);
    BoundCall *calls = pool_copy(pool, info->bound_calls, info->bound_call_count * sizeof *calls);
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        calls[i].operands = value_copy(pool, operands_of(&calls[i])).items;
    entry->info.bound_calls = calls;
    entry->info.input_classes = entry->key.input_classes;
    entry->info.is_remembered = true;
    table_add(pool, &memo->entries, hash, entry);
    *info = entry->info;
}

void call_info_recall(Analysis *analysis, CallInfo *info) {
    const Call *call = analysis->graph->calls.items[info->call];
    CallMemo *memo = ops_memo(analysis->ops);
    bool has_callee = call->form == FORM_FUNCTION || call->form == FORM_METHOD;
    if (!memo || !has_callee || info->is_unwrapped) {
        call_info_find(analysis, info);
        return;
    }
    MemoKey key = {*call, info->input_classes, analysis->stage, analysis->for_inference};
    uint64_t hash = hash_key(&key);
    const MemoEntry *known = table_find(&memo->entries, hash, same_key, &key);
    if (known) {
        *info = known->info;
        info->call = call->id;
        return;
    }
    uint64_t questions = analysis->ops->host_questions;
    call_info_find(analysis, info);
    // A wrapper's CallInfo has more to copy, and few are alike.
    if (analysis->ops->host_questions == questions && !info->wrapper)
        remember(memo, hash, &key, info);
}
