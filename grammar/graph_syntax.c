// Making phrases, and the faults that the lexer and the parser share.
#include "base/source.h"
#include "grammar/graph_lexer.h"

enum { LONGEST_TOKEN_SHOWN = 40, MAX_PHRASES = 1 << 22 };

void graph_lexer_fail(const GraphLexer *lexer, uint32_t at, const char *message) {
    const GraphParser *parser = lexer->parser;
    report_fail(parser->pool->report, (Span){parser->lines.source, at, at}, "%s", message);
}

void graph_lexer_fail_at_token(const GraphLexer *lexer) {
    const Source *source = lexer->parser->lines.source;
    GraphToken token = lexer->token;
    if (token.end == source->size)
        graph_lexer_fail(lexer, token.start,
                         "the file ends in the middle of a statement; was it cut off?");
    if (token.start == token.end)
        graph_lexer_fail(lexer, token.start, "the line ends in the middle of a statement");
    if (token.end - token.start > LONGEST_TOKEN_SHOWN)
        graph_lexer_fail(lexer, token.start, "unexpected text");
    graph_lexer_fail(lexer, token.start,
                     pool_format(lexer->parser->pool, "unexpected '%.*s'",
                                 (int)(token.end - token.start), source->text + token.start));
}

void graph_lexer_fail_too_deep(const GraphLexer *lexer) {
    graph_lexer_fail(lexer, lexer->token.start,
                     pool_format(lexer->parser->pool,
                                 "the expression nests deeper than the limit of %d",
                                 MAX_SYNTAX_DEPTH));
}

Phrase *phrase_new(GraphLexer *lexer, PhraseKind kind, GraphToken token) {
    if (++lexer->parser->phrase_count > MAX_PHRASES)
        graph_lexer_fail(lexer, token.start,
                         pool_format(lexer->parser->pool,
                                     "the statement has more parts than the limit of %d",
                                     MAX_PHRASES));
    Phrase *phrase = pool_take(lexer->parser->pool, sizeof *phrase);
    *phrase = (Phrase){.kind = kind, .op = token.op, .start = token.start, .end = token.end};
    return phrase;
}

Phrase *phrase_add(GraphLexer *lexer, Phrase *parent, Phrase *child) {
    if (child->depth >= MAX_SYNTAX_DEPTH)
        graph_lexer_fail_too_deep(lexer);
    if (child->depth >= parent->depth)
        parent->depth = child->depth + 1;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->count++;
    if (child->end > parent->end)
        parent->end = child->end;
    return parent;
}

Phrase *phrase_enclose(Phrase *parent, PhraseKind kind, GraphToken open, GraphToken close) {
    parent->kind = kind;
    parent->start = open.start;
    parent->end = close.end;
    return parent;
}

Phrase *phrase_over(GraphLexer *lexer, PhraseKind kind, Phrase *first, Phrase *second) {
    Phrase *parent = phrase_new(lexer, kind, (GraphToken){.start = first->start});
    phrase_add(lexer, parent, first);
    return second ? phrase_add(lexer, parent, second) : parent;
}

// Reads up to `most` digits, and says how many there were.
static uint32_t read_digits(const char *text, uint32_t base, uint32_t most, uint32_t *value) {
    static const char digits[] = "0123456789abcdef";
    uint32_t count = 0;
    for (*value = 0; count < most; count++) {
        bool capital = text[count] >= 'A' && text[count] <= 'F';
        const char *digit = memchr(digits, capital ? text[count] - 'A' + 'a' : text[count], base);
        if (!digit)
            break;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return count;
}

static uint32_t hex_digits_after(char letter) {
    if (letter == 'x')
        return 2;
    if (letter == 'u')
        return 4;
    return letter == 'U' ? 8 : 0;
}

// Appends what the escape after a backslash stands for. Returns its length, or 0 if it is faulty.
static uint32_t resolve_escape(Text *out, const char *escape) {
    static const char letters[] = "\\'\"abfnrtv";
    static const char characters[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = strchr(letters, *escape);
    uint32_t wanted = hex_digits_after(*escape);
    uint32_t code = 0;
    uint32_t length =
        wanted ? 1 + read_digits(escape + 1, 16, wanted, &code) : read_digits(escape, 8, 3, &code);
    bool is_cut_short = wanted && length <= wanted;
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (*escape == 'N' || is_cut_short || code > 0x10FFFF || is_surrogate)
        return 0;
    if (length)
        text_character(out, code);
    else if (letter)
        text_char(out, characters[letter - letters]);
    else
        text_append(out, escape - 1, 2);
    return length ? length : 1;
}

const char *phrase_string(Pool *pool, const Source *source, const Phrase *string, uint32_t *size) {
    const char *text = source->text;
    bool raw = text[string->start] == 'r' || text[string->start] == 'R';
    bool has_letter = text[string->start] != '\'' && text[string->start] != '"';
    Text out = {.pool = pool};
    for (uint32_t at = string->start + has_letter + 1; at < string->end - 1; at++) {
        if (raw || text[at] != '\\') {
            text_char(&out, text[at]);
            continue;
        }
        uint32_t length = resolve_escape(&out, text + at + 1);
        if (!length)
            report_fail(pool->report, (Span){source, at, at + 1},
                        "this escape is not the number of a character");
        at += length;
    }
    *size = (uint32_t)out.size;
    return text_string(&out);
}
