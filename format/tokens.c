// Decides the spaces and the line breaks between tokens. Within a statement the author's line
// breaks stay; those that show a declaration's structure are the style's.
#include "format/tokens.h"

#include "base/characters.h"

// One declaration's tokens, among those of the file.
typedef struct Laying {
    Pool *pool;
    const char *text;
    const Syntax *declaration;
    LaidTokens tokens;
    uint32_t first; // the index of its keyword
    uint32_t brace; // the index of its `{`, or 0
} Laying;

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\f';
}

Comment next_comment(const char *text, uint32_t from, uint32_t gap_end) {
    Comment comment = {.start = from};
    for (; comment.start < gap_end && !strchr("#`", text[comment.start]); comment.start++)
        if (text[comment.start] == '\n' && comment.breaks < BLANK_LINE)
            comment.breaks++;
    comment.end = comment.start;
    for (uint32_t at = comment.start; at < gap_end && text[at] != '\n'; at++)
        if (!is_blank(text[at]))
            comment.end = at + 1;
    return comment;
}

uint32_t line_width(const char *text, const LaidToken *first) {
    uint32_t width = 0;
    for (const LaidToken *token = first; token == first || !token->breaks; token++) {
        width += token == first ? 0 : token->spaces;
        for (uint32_t at = token->start; at < token->end; at++) {
            if (text[at] == '\n')
                return width;
            width += !continues_character(text[at]);
        }
    }
    return width;
}

static void add_token(Laying *laying, RuleToken token) {
    uint32_t gap = laying->tokens.count ? VEC_LAST(laying->tokens).end : 0;
    LaidToken laid = {.gap = gap, .start = token.start, .end = token.end, .kind = token.kind};
    Comment comment = next_comment(laying->text, gap, token.start);
    laid.follows_comment = comment.start < token.start;
    while (comment.start < token.start)
        comment = next_comment(laying->text, comment.end, token.start);
    bool joins_line = token.kind == TOKEN_COMMA || token.kind == TOKEN_LBRACE;
    laid.breaks = joins_line && !laid.follows_comment ? 0 : comment.breaks;
    laid.starts_statement = is_statement_word(token.kind) || token.kind == TOKEN_GRAPH ||
                            token.kind == TOKEN_EXPECT || token.kind == TOKEN_WITH;
    VEC_PUSH(laying->pool, laying->tokens, laid);
}

// ---- What the tree tells ----

// The first token at the offset or after it. The declaration's tokens are followed by an END.
static LaidToken *token_at(const Laying *laying, uint32_t offset) {
    uint32_t low = laying->first;
    for (uint32_t high = laying->tokens.count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (laying->tokens.items[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return &laying->tokens.items[low];
}

static void mark_roles(const Laying *laying, const Syntax *syntax) {
    bool in_op = laying->declaration->kind == SYNTAX_OP;
    if (syntax->kind == SYNTAX_CLAUSE && in_op)
        token_at(laying, syntax->at)->starts_statement = true;
    if (syntax->kind == SYNTAX_TYPE) {
        LaidToken *token = token_at(laying, syntax->span.start) + 1;
        for (; token->start < syntax->span.end; token++)
            token->continues_type = true;
        token->follows_annotation = !in_op;
    }
    FOR_EACH_CHILD (syntax, child)
        mark_roles(laying, child);
}

// ---- Spaces ----

// The word of an op's clause is a name to the scanner.
static bool ends_operand(const LaidToken *token) {
    return ends_expression(token->kind) && !token->starts_statement;
}

static bool is_prefix(const Laying *laying, const LaidToken *token) {
    switch (token->kind) {
    case TOKEN_MINUS:
    case TOKEN_PLUS:
    case TOKEN_TILDE:
    case TOKEN_STAR:
    case TOKEN_POWER:
        return laying->declaration->kind == SYNTAX_TEST || !ends_operand(token - 1);
    default:
        return false;
    }
}

// A slice, `aten::add` and `cuda:0` have no spaces, and `x: Tensor` has one. `bracket` is the
// innermost that is open, or NULL.
static bool is_tight_colon(const Laying *laying, const LaidToken *colon, const LaidToken *bracket) {
    if (bracket && bracket->kind == TOKEN_LBRACKET && ends_operand(bracket - 1))
        return true;
    bool in_body = laying->brace && colon > &laying->tokens.items[laying->brace];
    return laying->declaration->kind == SYNTAX_OP && !in_body;
}

static bool wants_space(const Laying *laying, const LaidToken *token, const LaidToken *bracket) {
    const LaidToken *before = token - 1;
    if (token->starts_statement || before->starts_statement || token->kind == TOKEN_LBRACE)
        return true;
    if (token->kind == TOKEN_RBRACE)
        return before->kind != TOKEN_LBRACE;
    if (is_opening_token(before->kind) || is_closing_token(token->kind))
        return false;
    if (token->kind == TOKEN_COMMA || before->kind == TOKEN_COMMA)
        return before->kind == TOKEN_COMMA;
    if (token->continues_type)
        return token->kind == TOKEN_ARROW || before->kind == TOKEN_ARROW;
    if (token->kind == TOKEN_DOT || before->kind == TOKEN_DOT || token->kind == TOKEN_COLON)
        return false;
    if (before->kind == TOKEN_COLON)
        return !is_tight_colon(laying, before, bracket);
    if (token->kind == TOKEN_ASSIGN || before->kind == TOKEN_ASSIGN) {
        const LaidToken *sign = token->kind == TOKEN_ASSIGN ? token : before;
        return !bracket || bracket->kind == TOKEN_LBRACE || sign->follows_annotation;
    }
    if (token->kind == TOKEN_STAR && token[1].kind == TOKEN_END)
        return false; // `aten.linalg_*`
    if (is_prefix(laying, before))
        return false;
    return !(is_opening_token(token->kind) && ends_operand(before));
}

// Whether the two would be read as something else with nothing between them, as `1 .real` would.
static bool would_merge(const Laying *laying, const LaidToken *before, const LaidToken *token) {
    uint32_t size = before->end - before->start;
    uint32_t both = size + token->end - token->start;
    PoolMark mark = pool_mark(laying->pool);
    char *joined = pool_take(laying->pool, both);
    memcpy(joined, laying->text + before->start, size);
    memcpy(joined + size, laying->text + token->start, both - size);
    bool merges = rule_lex(joined, 0, both).end != size;
    pool_release(laying->pool, mark);
    return merges;
}

static uint8_t spaces_before(const Laying *laying, const LaidToken *token,
                             const LaidToken *bracket) {
    // No keyword shows where an op's next clause starts, so a wider gap does.
    if (token->starts_statement && token->kind == TOKEN_NAME && token[-1].kind != TOKEN_LBRACE)
        return 2;
    return wants_space(laying, token, bracket) || would_merge(laying, token - 1, token);
}

// Lays the tokens from `index` on that are within `bracket`, and returns the index of its closer;
// or with no bracket, of the END.
static uint32_t lay_spaces(Laying *laying, uint32_t index, const LaidToken *bracket) {
    for (;; index++) {
        LaidToken *token = &laying->tokens.items[index];
        if (token->kind == TOKEN_END)
            return index;
        token->spaces = spaces_before(laying, token, bracket);
        if (is_closing_token(token->kind))
            return index;
        if (token->kind == TOKEN_LBRACE)
            laying->brace = index;
        if (is_opening_token(token->kind))
            index = token->closer = lay_spaces(laying, index + 1, token);
    }
}

// ---- Line breaks ----

static bool is_on_one_line(const Laying *laying, const LaidToken *first, const LaidToken *last) {
    for (const LaidToken *token = first + 1; token <= last; token++)
        if (token->breaks || memchr(laying->text + token->start, '\n', token->end - token->start))
            return false;
    return true;
}

// A schema is as long as PyTorch prints it, so an op's line has no limit.
static bool keeps_body_on_one_line(const Laying *laying, const LaidToken *open,
                                   const LaidToken *close) {
    if (laying->declaration->kind == SYNTAX_OP)
        return is_on_one_line(laying, open, close);
    const LaidToken *keyword = &laying->tokens.items[laying->first];
    return is_on_one_line(laying, keyword, close) &&
           line_width(laying->text, keyword) <= LINE_WIDTH;
}

static void lay_body(const Laying *laying) {
    LaidToken *open = &laying->tokens.items[laying->brace];
    LaidToken *close = &laying->tokens.items[open->closer];
    if (close == open + 1 && !close->follows_comment) {
        close->breaks = 0;
        return;
    }
    if (keeps_body_on_one_line(laying, open, close))
        return;
    for (LaidToken *token = open + 1; token < close; token++)
        if (token->starts_statement && !token->breaks)
            token->breaks = 1;
    close->breaks = 1;
}

static void lay_declaration(Laying *laying) {
    Span span = laying->declaration->span;
    RuleScanner scanner = {.rest = span};
    for (RuleToken token = rule_scan(&scanner); token.kind != TOKEN_END;
         token = rule_scan(&scanner))
        add_token(laying, token);
    VEC_PUSH(laying->pool, laying->tokens, (LaidToken){.start = span.end, .breaks = 1});

    LaidToken *keyword = &laying->tokens.items[laying->first];
    keyword->starts_declaration = true;
    if (!keyword->breaks)
        keyword->breaks = 1;
    mark_roles(laying, laying->declaration);
    lay_spaces(laying, laying->first + 1, NULL);
    if (laying->brace)
        lay_body(laying);
    laying->tokens.count--;
}

LaidTokens lay_tokens(Pool *pool, const Syntax *file) {
    Laying laying = {.pool = pool, .text = file->span.source->text};
    FOR_EACH_CHILD (file, declaration) {
        laying.declaration = declaration;
        laying.first = laying.tokens.count;
        laying.brace = 0;
        lay_declaration(&laying);
    }
    add_token(&laying, (RuleToken){.start = file->span.end, .end = file->span.end});
    VEC_LAST(laying.tokens).starts_declaration = true;
    VEC_LAST(laying.tokens).breaks = 1;
    return laying.tokens;
}
