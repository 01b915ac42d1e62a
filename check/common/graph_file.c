#include "check/common/graph_file.h"

#include "base/source.h"
#include "graph/text/read.h"

bool clause_names_file(const Syntax *clause) {
    FOR_EACH_CHILD (clause, item)
        if (item->next == clause->last)
            return item->kind == SYNTAX_NAME && same_text(item->text, "from") &&
                   clause->last->kind == SYNTAX_STRING;
    return false;
}

void graph_read_named(Graph *graph, const Syntax *string) {
    const char *rules = string->span.source->name;
    const char *slash = string->text[0] == '/' ? NULL : strrchr(rules, '/');
    int folder_size = slash ? (int)(slash - rules) + 1 : 0;
    const char *path = pool_format(&graph->pool, "%.*s%s", folder_size, rules, string->text);
    const Source *source = source_from_file(&graph->pool, path, string->span);
    graph_read(graph, path, source->text, source->size, 0);
}
