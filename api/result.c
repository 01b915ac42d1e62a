// The counts of a run.
#include "api/api.h"

static const Result *result_of(const rw_result *result) {
    static const Result none = {0};
    return result ? (const Result *)result : &none;
}

static const char *counted(const char *name, uint64_t times, uint64_t *count) {
    if (count)
        *count = times;
    return name;
}

void rw_result_free(rw_result *result) {
    result_free((Result *)result);
}

const char *rw_result_fired(const rw_result *result, size_t index, uint64_t *count) {
    if (index >= result_of(result)->fired.count)
        return NULL;
    const Count *fired = result_of(result)->fired.items[index];
    return counted(fired->name, fired->count, count);
}

const char *rw_result_refused(const rw_result *result, size_t index, uint64_t *count) {
    const uint64_t *refused = result_of(result)->refused;
    for (Refusal refusal = REFUSAL_GUARD; refusal < REFUSAL_COUNT; refusal++)
        if (refused[refusal] && index-- == 0)
            return counted(refusal_names[refusal], refused[refusal], count);
    return NULL;
}

rw_mutation rw_result_mutation(const rw_result *result) {
    return result ? (rw_mutation)(RW_MUTATION_BARRIER + result_of(result)->mutation)
                  : RW_MUTATION_DEFAULT;
}

size_t rw_result_nodes_in(const rw_result *result) {
    return result_of(result)->nodes_in;
}

size_t rw_result_nodes_out(const rw_result *result) {
    return result_of(result)->nodes_out;
}

rw_cache_use rw_result_cache(const rw_result *result) {
    return (rw_cache_use)result_of(result)->cache;
}
