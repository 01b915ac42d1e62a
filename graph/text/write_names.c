// Variables' names. A node keeps its own unless an earlier node or a global that the code needs
// has it. The rest are named as FX would: by their callee, with the first number that is free.
#include "graph/text/writer.h"

// A word that a global or a variable has, or that names are made from.
typedef struct ScopeName {
    const char *text;
    uint32_t last_suffix; // of the names made from it
    bool is_taken, is_declared;
} ScopeName;

static ScopeName *word_of(Writer *writer, const char *text) {
    ScopeName *word = table_named(&writer->words, text);
    if (!word) {
        word = pool_copy(writer->pool, &(ScopeName){.text = text}, sizeof *word);
        table_add_named(writer->pool, &writer->words, word);
    }
    return word;
}

static bool is_imported(const Graph *graph, const char *name) {
    while (graph->parent)
        graph = graph->parent;
    return table_named(&layout_of(graph)->imported, name) != NULL;
}

void need_global(Writer *writer, const char *path, bool is_evident) {
    ScopeName *word = word_of(writer, pool_string(writer->pool, path, strcspn(path, ".")));
    word->is_taken = true;
    if (is_evident || word->is_declared || is_standard_global(word->text, strlen(word->text)) ||
        is_imported(writer->graph, word->text))
        return;
    word->is_declared = true;
    VEC_PUSH(writer->pool, writer->undeclared, word->text);
}

static const char *take(bool *is_taken, const char *name) {
    if (*is_taken)
        return NULL;
    *is_taken = true;
    return name;
}

static NameId id_of(const Writer *writer, const char *name) {
    return name_table_find(&writer->layout->names, name_hashed(name, strlen(name)));
}

// The name, or NULL if it cannot be had.
static const char *claim(Writer *writer, const char *name) {
    if (!name || !is_identifier(name, strlen(name)))
        return NULL;
    NameId id = id_of(writer, name);
    return take(id ? &writer->is_taken[id] : &word_of(writer, name)->is_taken, name);
}

// A name that the node has had since it was read needs no search.
static const char *claim_own(Writer *writer, NodeId node) {
    const SourceLayout *layout = writer->layout;
    const char *name = graph_node_text(writer->graph, node).name;
    NameId id = layout_was_read(writer->graph, node) ? layout->targets.items[node].name : 0;
    if (id && name == name_table_text(&layout->names, id))
        return take(&writer->is_taken[id], name);
    return claim(writer, name);
}

// So far the words are all globals.
static void take_globals(Writer *writer) {
    writer->is_taken = POOL_ARRAY(writer->pool, bool, writer->layout->names.texts.count + 1);
    for (uint32_t i = 0; i < writer->words.capacity; i++) {
        const ScopeName *global = writer->words.slots[i].entry;
        if (global)
            writer->is_taken[id_of(writer, global->text)] = true;
    }
}

const char *make_word(Pool *pool, const char *text, size_t size) {
    if (is_python_word(text, size))
        return pool_string(pool, text, size);
    Text word = {.pool = pool};
    if (!size || (*text >= '0' && *text <= '9'))
        text_char(&word, '_');
    for (size_t i = 0; i < size; i++) {
        char pair[] = {'_', text[i], '\0'};
        text_char(&word, (char)(is_python_word(pair, 2) ? text[i] : '_'));
    }
    return text_string(&word);
}

static const char *stem_of(Pool *pool, const Call *call) {
    const char *start = call->form == FORM_INPUT ? "arg" : call->target;
    const char *colons = strstr(start, "::");
    if (call->form == FORM_FUNCTION && colons)
        return make_word(pool, colons + 2, strcspn(colons + 2, "."));
    if (call->form == FORM_FUNCTION && strrchr(start, '.'))
        start = strrchr(start, '.') + 1;
    size_t size = strlen(start);
    bool is_special = size > 4 && starts_with(start, "__") && same_text(start + size - 2, "__");
    return is_special ? make_word(pool, start + 2, size - 4) : make_word(pool, start, size);
}

static const char *fresh_name(Writer *writer, NodeId node) {
    const char *given = graph_node_text(writer->graph, node).name;
    const char *stem = given && *given ? make_word(writer->pool, given, strlen(given))
                                       : stem_of(writer->pool, graph_call(writer->graph, node));
    ScopeName *word = word_of(writer, stem);
    bool is_plain =
        !word->last_suffix && !is_builtin(stem) && !is_standard_global(stem, strlen(stem));
    const char *name = is_plain ? claim(writer, stem) : NULL;
    while (!name)
        name = claim(writer, pool_format(writer->pool, "%s_%u", stem, ++word->last_suffix));
    return name;
}

void choose_names(Writer *writer) {
    const Graph *graph = writer->graph;
    const char **names = writer->names = POOL_ARRAY(writer->pool, const char *, graph->nodes.count);
    WrittenInput *inputs = writer->inputs.items;
    take_globals(writer);
    for (uint32_t i = 0; i < writer->inputs.count; i++)
        inputs[i].name = claim_own(writer, inputs[i].node);
    FOR_EACH_NODE (graph, node) {
        bool is_input = graph_call(graph, node)->form == FORM_INPUT;
        names[node] =
            is_input ? claim(writer, layout_detail(graph, node).alias) : claim_own(writer, node);
    }
    // A new node with an erased one's name would mislead whoever compares the two texts.
    for (NodeId node = 1; node < graph->node_texts.count; node++)
        if (!graph_has(graph, node, NODE_LIVE))
            claim_own(writer, node);

    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        if (!inputs[i].name)
            inputs[i].name = fresh_name(writer, inputs[i].node);
        if (!names[inputs[i].node])
            names[inputs[i].node] = inputs[i].name;
    }
    FOR_EACH_NODE (graph, node)
        if (!names[node] && graph_call(graph, node)->form != FORM_OUTPUT)
            names[node] = fresh_name(writer, node);
}

const char *name_of_node(const Writer *writer, NodeId node) {
    if (writer->names)
        return writer->names[node];
    const char *name = layout_detail(writer->graph, node).alias;
    name = name ? name : graph_node_text(writer->graph, node).name;
    return name ? name : stem_of(writer->pool, graph_call(writer->graph, node));
}
