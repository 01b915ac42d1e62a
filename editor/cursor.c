#include "editor/cursor.h"

#include "grammar/rule_tree.h"

// A declaration that has a tree ends where that does, whatever its layout suggests.
static void find_declaration(Cursor *cursor, uint32_t offset) {
    const Source *source = cursor->unit->source;
    const Syntax *parsed = cursor->unit->tree->first;
    uint32_t next = first_token(source, 0).start;
    cursor->declaration = (Span){source, 0, 0};
    while (next <= offset && next < source->size) {
        cursor->declaration.start = next;
        cursor->syntax = parsed && parsed->span.start == next ? parsed : NULL;
        if (cursor->syntax) {
            next = first_token(source, parsed->span.end).start;
            parsed = parsed->next;
        } else {
            next = rule_next_declaration((Span){source, next, source->size});
        }
        cursor->declaration.end = next;
    }
}

static bool is_within_string(RuleToken token, uint32_t offset) {
    if (token.kind == TOKEN_BAD_STRING)
        return token.start < offset && offset <= token.end;
    return token.kind == TOKEN_STRING && token.start < offset && offset < token.end;
}

static void find_word(Cursor *cursor, uint32_t offset) {
    const Source *source = cursor->declaration.source;
    uint32_t gap = 0;
    cursor->word = (Span){source, offset, offset};
    for (; cursor->passed < cursor->tokens.count; cursor->passed++) {
        RuleToken token = cursor->tokens.items[cursor->passed];
        cursor->in_string = is_within_string(token, offset);
        bool in_word = is_word_token(token) && token.start <= offset && offset <= token.end;
        if (cursor->in_string || in_word) {
            cursor->word = token_span(source, token);
            return;
        }
        if (token.start >= offset)
            break;
        gap = token.end;
    }
    for (uint32_t at = offset; at > gap && source->text[at - 1] != '\n'; at--)
        cursor->in_comment |= source->text[at - 1] == '#';
}

// A bracket that an earlier statement left open hides this one's keyword from the scanner.
static bool looks_like_statement(const Cursor *cursor, uint32_t index) {
    RuleToken token = cursor->tokens.items[index];
    return is_statement_word(token.written) && cursor_kind(cursor, index + 1) != TOKEN_ASSIGN &&
           rule_token_starts_line(cursor->declaration, token);
}

bool cursor_in_body(const Cursor *cursor) {
    return cursor->open.count && cursor_kind(cursor, cursor->open.items[0]) == TOKEN_LBRACE;
}

static void find_open_brackets(Cursor *cursor) {
    for (uint32_t i = 0; i < cursor->passed; i++) {
        unsigned kind = cursor_kind(cursor, i);
        if (is_opening_token(kind))
            VEC_PUSH(cursor->unit->pool, cursor->open, i);
        else if (kind == TOKEN_RBRACE)
            cursor->open.count = 0;
        else if (is_closing_token(kind) && cursor->open.count > cursor_in_body(cursor))
            cursor->open.count--;
        else if (cursor_in_body(cursor) && looks_like_statement(cursor, i))
            cursor->open.count = 1;
    }
}

static bool ends_header(unsigned kind) {
    return kind == TOKEN_END || kind == TOKEN_ASSIGN || is_opening_token(kind);
}

static void find_header(Cursor *cursor) {
    uint32_t index = 0;
    while (!ends_header(cursor_kind(cursor, index)))
        index++;
    cursor->header_end = index;
    for (uint32_t depth = cursor_kind(cursor, index) == TOKEN_LPAREN; depth > 0;) {
        unsigned kind = cursor_kind(cursor, ++index);
        depth += is_opening_token(kind);
        depth -= is_closing_token(kind);
        if (kind == TOKEN_END || kind == TOKEN_LBRACE)
            break;
    }
    cursor->parameters_end = index;
}

Cursor cursor_at(Unit *unit, uint32_t offset) {
    Cursor cursor = {.unit = unit};
    find_declaration(&cursor, offset);
    RuleScanner scanner = {.rest = cursor.declaration};
    for (RuleToken token = rule_scan(&scanner); token.kind != TOKEN_END;
         token = rule_scan(&scanner))
        VEC_PUSH(unit->pool, cursor.tokens, token);
    find_header(&cursor);
    find_word(&cursor, offset);
    find_open_brackets(&cursor);
    return cursor;
}

const char *cursor_text(const Cursor *cursor, uint32_t index) {
    return span_text(cursor->unit->pool,
                     token_span(cursor->declaration.source, cursor->tokens.items[index]));
}

static bool is_among_parameters(const Cursor *cursor, uint32_t index) {
    return cursor->header_end < index && index <= cursor->parameters_end;
}

static bool is_in_rule_header(const Cursor *cursor, uint32_t index) {
    return cursor_kind(cursor, 0) == TOKEN_RULE && index < cursor->header_end;
}

bool cursor_is_variable(const Cursor *cursor, uint32_t index) {
    if (cursor_kind(cursor, index) != TOKEN_NAME || index < 2 || is_in_rule_header(cursor, index))
        return false;
    bool is_being_typed = index == cursor->passed && cursor->word.start < cursor->word.end;
    if (is_being_typed || looks_like_statement(cursor, index))
        return false;
    unsigned before = cursor_kind(cursor, index - 1);
    unsigned after = cursor_kind(cursor, index + 1);
    if (cursor_kind(cursor, 0) == TOKEN_OP) {
        bool ends_parameter =
            after == TOKEN_COMMA || after == TOKEN_RPAREN || after == TOKEN_ASSIGN;
        bool follows_type =
            ends_expression(before) || before == TOKEN_QUESTION || before == TOKEN_BANG;
        return follows_type && ends_parameter && is_among_parameters(cursor, index);
    }
    if (before == TOKEN_DOT || before == TOKEN_COLON || after == TOKEN_DOT || after == TOKEN_LPAREN)
        return false;
    if (after != TOKEN_ASSIGN || is_among_parameters(cursor, index))
        return true;
    // `let a, b =` binds, and `f(a, b=` does not.
    while (cursor_kind(cursor, index - 1) == TOKEN_COMMA &&
           cursor_kind(cursor, index - 2) == TOKEN_NAME)
        index -= 2;
    return cursor->tokens.items[index - 1].written == TOKEN_LET;
}

static bool names_value(const Cursor *cursor, const char *name) {
    const Syntax *global = unit_global(cursor->unit, name, cursor->declaration.source);
    if (global && global->kind == SYNTAX_PARAM)
        return true;
    for (uint32_t i = 0; i < cursor->tokens.count; i++)
        if (cursor_is_variable(cursor, i) && same_text(cursor_text(cursor, i), name))
            return true;
    return false;
}

DottedName cursor_free_name(const Cursor *cursor, uint32_t last) {
    uint32_t first = last;
    while (cursor_kind(cursor, first) == TOKEN_NAME && cursor_kind(cursor, first - 1) == TOKEN_DOT)
        first -= 2;
    DottedName name = {.count = (last - first) / 2 + 1};
    if (cursor_kind(cursor, first) != TOKEN_NAME || name.count > LONGEST_DOTTED_NAME)
        return (DottedName){0};
    for (uint32_t i = 0; i < name.count; i++)
        name.parts[i] = cursor_text(cursor, first + 2 * i);
    bool is_object = cursor_kind(cursor, first + 1) == TOKEN_DOT;
    return is_object && names_value(cursor, name.parts[0]) ? (DottedName){0} : name;
}

static Symbol symbol_ending_at(const Cursor *cursor, uint32_t last) {
    DottedName name = cursor_free_name(cursor, last);
    return name.count ? free_symbol(cursor->unit, &name, cursor->declaration.source) : (Symbol){0};
}

Symbol cursor_callee(const Cursor *cursor, uint32_t parenthesis) {
    if (cursor_kind(cursor, parenthesis) != TOKEN_LPAREN ||
        is_among_parameters(cursor, parenthesis + 1))
        return (Symbol){0};
    return symbol_ending_at(cursor, parenthesis - 1);
}

static const char *keyword_at(const Cursor *cursor, uint32_t index) {
    bool is_keyword =
        cursor_kind(cursor, index) == TOKEN_NAME && cursor_kind(cursor, index + 1) == TOKEN_ASSIGN;
    return is_keyword ? cursor_text(cursor, index) : NULL;
}

static void read_arguments(const Cursor *cursor, uint32_t parenthesis, OpenCall *call) {
    uint32_t argument = parenthesis + 1;
    uint32_t depth = 0;
    for (uint32_t i = argument; i < cursor->passed; i++) {
        unsigned kind = cursor_kind(cursor, i);
        depth += is_opening_token(kind);
        depth -= is_closing_token(kind);
        if (kind != TOKEN_COMMA || depth > 0)
            continue;
        const char *keyword = keyword_at(cursor, argument);
        if (keyword)
            VEC_PUSH(cursor->unit->pool, call->keywords, keyword);
        else
            call->positional++;
        argument = i + 1;
    }
    call->keyword = keyword_at(cursor, argument);
    call->at_start = argument == cursor->passed;
}

OpenCall cursor_call(const Cursor *cursor) {
    for (uint32_t i = cursor->open.count; i-- > 0;) {
        OpenCall call = {.callee = cursor_callee(cursor, cursor->open.items[i])};
        if (call.callee.kind == SYMBOL_NONE)
            continue;
        read_arguments(cursor, cursor->open.items[i], &call);
        return call;
    }
    return (OpenCall){0};
}

static Occurrence occurrence_among_tokens(const Cursor *cursor) {
    uint32_t first = cursor->passed;
    uint32_t last = cursor->passed;
    if (cursor->word.start == cursor->word.end || cursor_kind(cursor, first) != TOKEN_NAME)
        return (Occurrence){0};
    OpenCall call = cursor_call(cursor);
    if (call.at_start && call.keyword)
        return (Occurrence){cursor->word, .symbol = keyword_symbol(&call.callee, call.keyword)};
    while (cursor_kind(cursor, first - 1) == TOKEN_DOT &&
           cursor_kind(cursor, first - 2) == TOKEN_NAME)
        first -= 2;
    while (cursor_kind(cursor, last + 1) == TOKEN_DOT &&
           cursor_kind(cursor, last + 2) == TOKEN_NAME)
        last += 2;
    Symbol symbol = symbol_ending_at(cursor, last);
    bool is_param = symbol.kind == SYMBOL_GLOBAL && symbol.declaration->kind == SYNTAX_PARAM;
    if (first == last && !is_param && cursor_kind(cursor, last + 1) != TOKEN_LPAREN)
        return (Occurrence){0}; // a variable may have the name of a function
    Span span = {cursor->word.source, cursor->tokens.items[first].start,
                 cursor->tokens.items[last].end};
    return (Occurrence){span, .symbol = symbol};
}

Occurrence occurrence_at(Unit *unit, uint32_t offset) {
    Cursor cursor = cursor_at(unit, offset);
    if (!cursor.syntax)
        return occurrence_among_tokens(&cursor);
    Occurrences found = {0};
    find_occurrences(unit, cursor.syntax, &found);
    for (uint32_t i = 0; i < found.count; i++)
        if (found.items[i].span.start <= offset && offset <= found.items[i].span.end)
            return found.items[i];
    return (Occurrence){0};
}
