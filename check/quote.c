#include "check/quote.h"

#include "dsl/eval.h"

enum { LONGEST_QUOTE = 160 };

const char kind_words[KIND_WORD_COUNT][WORD_SIZE] = {"Tensor", "bool",  "int",   "float",  "str",
                                                     "list",   "slice", "dtype", "device", "tuple"};
const char allowance_words[ALLOWANCE_WORD_COUNT][WORD_SIZE] = {"shape",  "dtype",     "strides",
                                                               "effect", "unchecked", "fastmath"};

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

const char *quote_value(Pool *pool, const Subject *subject, Value value) {
    Text text = {.pool = pool};
    describe_value(&text, subject, value);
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
