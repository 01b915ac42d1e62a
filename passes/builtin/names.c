#include "passes/builtin/names.h"

#include "graph/text/writer.h"

void names_add(Names *names, const char *name, size_t size) {
    table_intern(names->pool, &names->taken, name, size);
}

Names names_of_nodes(const Graph *graph, Pool *pool) {
    Names names = {.pool = pool};
    FOR_EACH_NODE (graph, node) {
        const char *both[] = {graph_node_text(graph, node).name, layout_detail(graph, node).alias};
        for (size_t i = 0; i < COUNT_OF(both); i++)
            if (both[i])
                names_add(&names, both[i], strlen(both[i]));
    }
    return names;
}

static bool take(Names *names, const char *name) {
    uint32_t before = names->taken.count;
    size_t size = strlen(name);
    if (is_identifier(name, size) && !is_standard_global(name, size) && !is_builtin(name))
        names_add(names, name, size);
    return names->taken.count > before;
}

const char *names_take(Names *names, const char *stem) {
    const char *word = make_word(names->pool, stem, strlen(stem));
    const char *name = word;
    for (uint32_t suffix = 1; !take(names, name); suffix++)
        name = pool_format(names->pool, "%s_%u", word, suffix);
    return name;
}
