#include "check/common/quote.h"

#include "eval/eval.h"
#include "graph/text/write.h"

enum { LONGEST_QUOTE = 160 };

const char *quote_short(Pool *pool, const char *text, size_t limit) {
    if (strlen(text) <= limit)
        return text;
    while (limit && ((unsigned char)text[limit] & 0xC0U) == 0x80U)
        limit--;
    return pool_format(pool, "%.*s...", (int)limit, text);
}

const char *quote_syntax(Pool *pool, const Syntax *syntax) {
    const char *at = syntax->span.source->text + syntax->span.start;
    const char *end = syntax->span.source->text + syntax->span.end;
    Text text = {.pool = pool};
    for (char quote = 0; at < end && text.size <= LONGEST_QUOTE; at++) {
        if (*at == '#' && !quote)
            at += strcspn(at, "\n");
        if (*at == '"' || *at == '\'')
            quote = (char)(!quote ? *at : quote == *at ? 0 : quote);
        if ((unsigned char)*at > ' ')
            text_char(&text, *at);
        else if (text.size && text.data[text.size - 1] != ' ')
            text_char(&text, ' ');
    }
    return quote_short(pool, text_string(&text), LONGEST_QUOTE);
}

const char *quote_line(Pool *pool, Span span) {
    return pool_format(pool, "%s:%u", span.source->name, span_position(span).line);
}

const char *quote_value(Pool *pool, const Analysis *analysis, Value value) {
    Text text = {.pool = pool};
    if (analysis && value.kind == VALUE_NODE && !graph_node_text(analysis->graph, value.node).name)
        graph_describe(&text, analysis->graph, value.node);
    else
        describe_value(&text, analysis, value);
    return quote_short(pool, text_string(&text), LONGEST_QUOTE);
}

const char *quote_type(Pool *pool, const Type *type, bool whole) {
    Text text = {.pool = pool};
    type_write(&text, type, whole);
    return quote_short(pool, text_string(&text), LONGEST_QUOTE);
}

const char *quote_typed_value(Pool *pool, Analysis *analysis, Value value) {
    const char *quoted = quote_value(pool, analysis, value);
    const Type *type = value.kind == VALUE_NODE ? analysis_type(analysis, value.node) : NULL;
    if (!type || type->kind == TYPE_UNKNOWN)
        return quoted;
    return pool_format(pool, "%s (%s)", quoted, quote_type(pool, type, false));
}

const char *quote_op(Pool *pool, const OpRef *ref) {
    bool is_plain = !ref->op || ref->family->overloads.count == 1;
    return op_dotted(pool, is_plain ? ref->family->name : ref->op->name);
}

// Each name is followed by " or ".
static void add_ops(Text *text, const Pattern *pattern) {
    while (pattern->inner)
        pattern = pattern->inner;
    for (uint32_t i = 0; pattern->kind == PATTERN_EITHER && i < pattern->count; i++)
        add_ops(text, pattern->children[i]);
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++) {
        const char *name = pool_format(text->pool, "%s or ",
                                       quote_op(text->pool, pattern->call->variants[i].named));
        if (text->size <= LONGEST_QUOTE && !strstr(text_string(text), name))
            text_put(text, name);
    }
}

const char *quote_ops(Pool *pool, const Pattern *pattern) {
    Text text = {.pool = pool};
    add_ops(&text, pattern);
    text.size -= text.size ? strlen(" or ") : 0;
    return quote_short(pool, text_string(&text), LONGEST_QUOTE);
}

const char *quote_words(Pool *pool, uint32_t bits, const char (*words)[WORD_SIZE],
                        const char *joint) {
    Text text = {.pool = pool};
    for (uint32_t i = 0; bits; i++, bits >>= 1U)
        if (bits & 1U)
            text_format(&text, "%s%s", text.size ? joint : "", words[i]);
    return text_string(&text);
}

const char *quote_frame(Pool *pool, const char *trace) {
    static const char opening[] = "File \"";
    const char *file = NULL;
    for (const char *at = trace; (at = strstr(at, opening)); at++)
        if (at == trace || strchr(" \n", at[-1]))
            file = at + strlen(opening);
    const char *line = file ? strstr(file, "\", line ") : NULL;
    const char *function = line ? strstr(line, ", in ") : NULL;
    if (!function)
        return pool_string(pool, trace, strcspn(trace, "\n"));
    const char *number = line + strlen("\", line ");
    const char *end = function + strcspn(function, "\n");
    const char *code = end + strspn(end, " \n");
    return pool_format(pool, "%.*s:%.*s%.*s%s%.*s", (int)(line - file), file,
                       (int)(function - number), number, (int)(end - function - 1), function + 1,
                       *code ? ", code: " : "", (int)strcspn(code, "\n"), code);
}
