// Questions about one op or signature.
#include "ops/table.h"

int signature_find(const Signature *signature, const char *name) {
    for (uint32_t i = 0; i < signature->count; i++)
        if (same_text(signature->parameters[i].name, name))
            return (int)i;
    return -1;
}

int op_find_result(const Op *op, const char *name) {
    for (uint32_t i = 0; op->result_count > 1 && i < op->result_count; i++)
        if (same_text(op->results[i].name, name))
            return (int)i;
    return -1;
}

const char *op_dotted(Pool *pool, const char *name) {
    const char *colons = strstr(name, "::");
    return colons ? pool_format(pool, "%.*s.%s", (int)(colons - name), name, colons + 2) : name;
}

bool op_needs_wrapper(const Op *op) {
    for (uint32_t i = 0; i < op->result_count; i++)
        if (op->results[i].written)
            return false;
    for (uint32_t i = 0; i < op->signature.count; i++)
        if (op->signature.parameters[i].written)
            return true;
    return false;
}
