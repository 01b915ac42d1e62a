#include "check/common/layer.h"

#include "base/text.h"

const char *ask_layer(Analysis *analysis, const Host *host, NodeId node) {
    if (!host->meta)
        return "";
    Value module = host->meta(host->user, analysis, node, "engine.module");
    if (module.kind != VALUE_STRING)
        return "";
    const char *path = pool_string(analysis->scratch, module.text, module.count);
    path = pool_string(analysis->scratch, path, strcspn(path, "\r\n"));
    for (const char *part = path; *part; part += *part == '.') {
        size_t size = strcspn(part, ".");
        bool is_number = size && strspn(part, "0123456789") == size;
        part += size;
        if (is_number)
            return pool_string(analysis->scratch, path, (size_t)(part - path));
    }
    return "";
}

const char *question_of_layer(Pool *pool, const char *node_name) {
    return pool_format(pool, "layer from %s", node_name);
}
