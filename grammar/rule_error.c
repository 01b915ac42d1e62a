// Explains a syntax error, and finds the declaration to go on with.
//
// The grammar stops at the first token that cannot continue the text, which may be after the
// mistake: an unclosed brace or an unfinished expression takes the next keyword for a name. So the
// declaration is scanned again, with its layout as a clue, to choose the token to blame. What was
// expected there is found by offering the grammar each candidate in turn.
#include "base/text.h"
#include "grammar/rule_tree.h"

enum { MAX_SHOWN_TOKEN = 40 };

// What the grammar is in the middle of.
enum { BEFORE_EXPRESSION = 1, AFTER_EXPRESSION = 2, BEFORE_TYPE = 4, AFTER_TYPE = 8 };
enum { BEFORE_VALUE = BEFORE_EXPRESSION | BEFORE_TYPE };
enum { AFTER_VALUE = AFTER_EXPRESSION | AFTER_TYPE };

typedef struct ExpectedToken {
    const char *text;
    uint8_t token;
    uint8_t implied; // the situations in which it goes without saying
} ExpectedToken;

static const ExpectedToken expectations[] = {
    {"a name", TOKEN_NAME, BEFORE_VALUE},
    {"an integer", TOKEN_INT, BEFORE_VALUE},
    {"a string", TOKEN_STRING, BEFORE_VALUE},
    {"let", TOKEN_LET, 0},
    {"match", TOKEN_MATCH, 0},
    {"where", TOKEN_WHERE, 0},
    {"rewrite", TOKEN_REWRITE, 0},
    {"return", TOKEN_RETURN, 0},
    {"in", TOKEN_IN, AFTER_EXPRESSION},
    {"priority", TOKEN_PRIORITY, 0},
    {"phase", TOKEN_PHASE, 0},
    {"for", TOKEN_FOR, AFTER_EXPRESSION},
    {"once", TOKEN_ONCE, 0},
    {"allow", TOKEN_ALLOW, 0},
    {"graph", TOKEN_GRAPH, 0},
    {"expect", TOKEN_EXPECT, 0},
    {"with", TOKEN_WITH, 0},
    {",", TOKEN_COMMA, 0},
    {":", TOKEN_COLON, BEFORE_EXPRESSION | AFTER_EXPRESSION},
    {".", TOKEN_DOT, AFTER_VALUE},
    {"*", TOKEN_STAR, BEFORE_VALUE | AFTER_VALUE},
    {"=", TOKEN_ASSIGN, AFTER_EXPRESSION},
    {"->", TOKEN_ARROW, AFTER_TYPE},
    {"(", TOKEN_LPAREN, BEFORE_VALUE | AFTER_VALUE},
    {"{", TOKEN_LBRACE, 0},
    {")", TOKEN_RPAREN, 0},
    {"]", TOKEN_RBRACKET, 0},
    {"}", TOKEN_RBRACE, 0},
    {"a new declaration", TOKEN_END, 0},
};

const char *const declaration_words[DECLARATION_WORD_COUNT] = {
    "import", "disable", "op", "spell", "param", "extern", "def", "pattern", "rule", "test",
};

// What to tell of a mistake, if anything.
typedef struct Advice {
    const char *words;
    const char *instead; // what to put in place of the token, or NULL if that would not mend it
} Advice;

// Marks from other languages.
static const struct {
    const char *mark;
    Advice advice;
} foreign_marks[] = {
    {";", {"nothing ends a statement here, so leave it out", ""}},
    {"&&", {"write 'and'", "and"}},
    {"||", {"write 'or', or '|' between patterns", "or"}},
    {"!", {"write 'not'", "not"}},
    {"//", {"a comment starts with '#'", "#"}},
    {"/*", {"a comment starts with '#'", "#"}},
    {"=>", {"a replacement starts with 'rewrite'", "rewrite"}},
    {"\xE2\x80\x9C", {"a string needs straight quotes", NULL}},
    {"\xE2\x80\x98", {"a string needs straight quotes", NULL}},
    {"\xE2\x80\x8B", {"it is a space of no width, so delete it", ""}},
};

// The token to blame for a syntax error, and what surrounds it.
typedef struct Mistake {
    Pool *pool;
    Span span;           // from the start of the declaration
    RuleScanner scanner; // as it was before `found`
    RuleToken found;
    bool after_match;
    unsigned situation;
} Mistake;

static uint32_t indentation(Span span, uint32_t at) {
    uint32_t start = at;
    while (start > 0 &&
           (span.source->text[start - 1] == ' ' || span.source->text[start - 1] == '\t'))
        start--;
    return at - start;
}

// Is it laid out like the start of a declaration, whatever brackets are open?
static bool looks_like_declaration(Span span, RuleToken word) {
    if (!is_declaration_word(word.written) || word.start == span.start ||
        !rule_token_starts_line(span, word) ||
        indentation(span, word.start) > indentation(span, span.start))
        return false;
    RuleToken next = rule_token_after(span, word);
    bool names = next.kind == TOKEN_NAME || next.kind == TOKEN_STRING || is_soft_keyword(next.kind);
    return names && !rule_token_starts_line(span, next);
}

uint32_t rule_next_declaration(Span span) {
    RuleScanner scanner = {.rest = span};
    RuleToken token = rule_scan(&scanner);
    while (token.kind != TOKEN_END && !looks_like_declaration(span, token))
        token = rule_scan(&scanner);
    return token.start;
}

// Was a statement's keyword taken for the operand that the statement before it lacks?
static bool swallowed_statement(const RuleScanner *before, RuleToken word, RuleToken rejected) {
    return word.kind == TOKEN_NAME && is_statement_word(word.written) && before->in_body &&
           before->depth == 1 && before->previous != TOKEN_DOT &&
           !is_closing_token(rejected.kind) && rejected.kind != TOKEN_END &&
           rule_token_after(before->rest, word).start == rejected.start;
}

static void find_mistake(Mistake *mistake, RuleToken rejected, uint32_t next) {
    RuleScanner scanner = {.rest = mistake->span};
    do {
        mistake->after_match |= scanner.previous == TOKEN_MATCH;
        mistake->scanner = scanner;
        mistake->found = rule_scan(&scanner);
    } while (mistake->found.start < rejected.start && mistake->found.start < next &&
             !swallowed_statement(&mistake->scanner, mistake->found, rejected));
}

static bool admits(const Mistake *mistake, uint8_t first, uint8_t second) {
    PoolMark mark = pool_mark(mistake->pool);
    RuleParse trial = {
        .pool = mistake->pool, .start = mistake->span.start, .scanner = {.rest = mistake->span}};
    bool admitted = rule_parse_admits(&trial, mistake->found.start, first, second);
    pool_release(mistake->pool, mark);
    return admitted;
}

static unsigned find_situation(const Mistake *mistake) {
    return (admits(mistake, TOKEN_TILDE, TOKEN_END) ? BEFORE_EXPRESSION : 0U) |
           (admits(mistake, TOKEN_CARET, TOKEN_END) ? AFTER_EXPRESSION : 0U) |
           (admits(mistake, TOKEN_NAME, TOKEN_QUESTION) ? BEFORE_TYPE : 0U) |
           (admits(mistake, TOKEN_QUESTION, TOKEN_END) ? AFTER_TYPE : 0U);
}

static const char *join_choices(Pool *pool, const char *const *choices, size_t count) {
    Text text = {.pool = pool};
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            text_put(&text, i + 1 < count ? ", " : " or ");
        text_format(&text, strchr(choices[i], ' ') ? "%s" : "'%s'", choices[i]);
    }
    return text_string(&text);
}

// Also offers each expected keyword to `suggestion`.
static const char *describe_expected(const Mistake *mistake, Suggestion *suggestion) {
    bool at_start = mistake->scanner.declaration == TOKEN_END;
    if (at_start || admits(mistake, TOKEN_END, TOKEN_END))
        for (size_t i = 0; i < COUNT_OF(declaration_words); i++)
            suggestion_offer(suggestion, declaration_words[i]);
    if (at_start)
        return join_choices(mistake->pool, declaration_words, COUNT_OF(declaration_words));

    const char *choices[COUNT_OF(expectations) + 2];
    size_t count = 0;
    if (mistake->situation & BEFORE_VALUE)
        choices[count++] = mistake->situation & BEFORE_TYPE ? "a type" : "an expression";
    if (mistake->situation & AFTER_EXPRESSION)
        choices[count++] = "an operator";
    for (size_t i = 0; i < COUNT_OF(expectations); i++) {
        const ExpectedToken *expected = &expectations[i];
        if ((expected->implied & mistake->situation) ||
            !admits(mistake, expected->token, TOKEN_END))
            continue;
        bool doubled = expected->token == TOKEN_COLON && mistake->scanner.declaration == TOKEN_OP;
        choices[count++] = doubled ? "::" : expected->text;
        if (is_keyword_token(expected->token))
            suggestion_offer(suggestion, expected->text);
    }
    return join_choices(mistake->pool, choices, count);
}

static const char *found_text(const Mistake *mistake) {
    const char *text = mistake->span.source->text + mistake->found.start;
    size_t size = mistake->found.end - mistake->found.start;
    if (size > MAX_SHOWN_TOKEN)
        return pool_format(mistake->pool, "%.*s...", MAX_SHOWN_TOKEN, text);
    return pool_string(mistake->pool, text, size);
}

static const char *describe_found(const Mistake *mistake) {
    const char *text = mistake->span.source->text + mistake->found.start;
    unsigned char first = (unsigned char)*text;
    if (mistake->found.written == TOKEN_END)
        return "the end of the file";
    if (mistake->found.kind == TOKEN_STRING)
        return "a string";
    if (first < ' ' || first == 0x7F ||
        !utf8_length(text, mistake->found.end - mistake->found.start))
        return pool_format(mistake->pool, "the byte 0x%02X", first);
    return pool_format(mistake->pool, "'%s'", found_text(mistake));
}

// The advice for a name or literal that stands where a statement should begin.
static Advice missing_keyword(const Mistake *mistake) {
    unsigned kind = mistake->found.kind;
    if (kind == TOKEN_NAME && rule_token_after(mistake->span, mistake->found).kind == TOKEN_ASSIGN)
        return (Advice){.words = "a name is defined with 'let'"};
    if (mistake->scanner.declaration == TOKEN_DEF)
        return (Advice){.words = "a def gives its value with 'return'"};
    if (kind == TOKEN_RETURN && mistake->scanner.declaration == TOKEN_RULE)
        return (Advice){"a replacement starts with 'rewrite'", "rewrite"};
    if (kind == TOKEN_RETURN)
        return (Advice){"a pattern gives its value with 'match'", "match"};
    if (kind == TOKEN_IF)
        return (Advice){"a condition starts with 'where'", "where"};
    bool starts_value = kind == TOKEN_NAME || kind == TOKEN_INT || kind == TOKEN_REAL ||
                        kind == TOKEN_LPAREN || kind == TOKEN_LBRACKET || kind == TOKEN_MINUS;
    if (starts_value && !mistake->after_match)
        return (Advice){.words = "a pattern starts with 'match'"};
    return (Advice){0};
}

static Advice advise(const Mistake *mistake) {
    const char *text = found_text(mistake);
    unsigned declaration = mistake->scanner.declaration;
    const char *file = mistake->span.source->text;
    if (strstr(file, "def forward(self") && !strstr(file, "\"\"\"") && !strstr(file, "'''"))
        return (Advice){.words = "this file seems to be a graph, not rules"};
    for (size_t i = 0; i < COUNT_OF(foreign_marks); i++)
        if (same_text(text, foreign_marks[i].mark))
            return foreign_marks[i].advice;
    if (mistake->found.kind == TOKEN_ASSIGN && (mistake->situation & AFTER_EXPRESSION))
        return (Advice){"to compare, write '=='", "=="};
    if (mistake->found.kind == TOKEN_LBRACE && (mistake->situation & BEFORE_EXPRESSION))
        return (Advice){.words = "write a set as a list"};
    if (mistake->found.kind == TOKEN_COLON && mistake->scanner.previous == TOKEN_COLON)
        return (Advice){.words = "in an expression an op is written with a dot, as in 'aten.relu'"};
    if (mistake->found.kind == TOKEN_COLON && admits(mistake, TOKEN_LBRACE, TOKEN_END))
        return (Advice){.words = "a body goes in braces"};
    if (mistake->found.kind == TOKEN_COMMA && admits(mistake, TOKEN_WHERE, TOKEN_END))
        return (Advice){.words = "join conditions with 'and'"};
    if (mistake->found.kind == TOKEN_NAME && mistake->scanner.previous == declaration &&
        (declaration == TOKEN_IMPORT || declaration == TOKEN_TEST))
        return (Advice){.words = "put it in quotes"};
    bool early =
        is_declaration_word(mistake->found.written) || is_closing_token(mistake->found.kind);
    if (!early && mistake->found.kind != TOKEN_END && admits(mistake, TOKEN_LET, TOKEN_END))
        return missing_keyword(mistake);
    return (Advice){0};
}

// The innermost bracket that is open at the mistake, if it is not closed before `next`. Else END.
static RuleToken unclosed_bracket(const Mistake *mistake, uint32_t next) {
    RuleScanner scanner = {.rest = mistake->span};
    RuleToken opening = {0};
    for (RuleToken token = rule_scan(&scanner); token.kind != TOKEN_END && token.start < next;
         token = rule_scan(&scanner)) {
        if (token.start < mistake->found.start) {
            if (is_opening_token(token.kind) && scanner.depth == mistake->scanner.depth)
                opening = token;
        } else if (scanner.depth < mistake->scanner.depth) {
            bool closes = token_closes(token.kind, opening.kind);
            return closes ? (RuleToken){0} : opening;
        }
    }
    return opening;
}

static Span place_of(const Mistake *mistake, RuleToken token) {
    if (token.written == TOKEN_END) // the last line that has text says more than the very last
        return (Span){mistake->span.source, mistake->scanner.rest.start,
                      mistake->scanner.rest.start};
    return (Span){mistake->span.source, token.start, token.end};
}

static void report_unexpected(Mistake *mistake, uint32_t next) {
    Pool *pool = mistake->pool;
    mistake->situation = find_situation(mistake);
    Suggestion suggestion = {.wrong = found_text(mistake)};
    const char *expected = describe_expected(mistake, &suggestion);
    const char *message =
        pool_format(pool, "expected %s, but found %s", expected, describe_found(mistake));
    Span place = place_of(mistake, mistake->found);
    Advice advice = advise(mistake);
    if (mistake->found.written == TOKEN_NAME && suggestion.best && strlen(suggestion.wrong) > 2)
        suggestion_report(pool, &suggestion, SEVERITY_ERROR, place, message);
    else if (advice.words)
        report_add_fixable(pool->report, SEVERITY_ERROR, place, (Fix){.right = advice.instead},
                           "%s; %s", message, advice.words);
    else
        report_add(pool->report, SEVERITY_ERROR, place, "%s", message);

    RuleToken opening = unclosed_bracket(mistake, next);
    if (opening.kind != TOKEN_END)
        report_add(pool->report, SEVERITY_NOTE, place_of(mistake, opening),
                   "this '%c' is never closed", mistake->span.source->text[opening.start]);
}

uint32_t rule_parse_report(const RuleParse *parse, Span span) {
    Report *report = parse->pool->report;
    uint32_t next = rule_next_declaration(span);
    if (parse->fault) {
        report_add_fixable(report, SEVERITY_ERROR,
                           (Span){span.source, parse->fault_at, parse->fault_at},
                           (Fix){.right = parse->fault_fix}, "%s", parse->fault);
        return next;
    }
    Mistake mistake = {.pool = parse->pool, .span = span};
    find_mistake(&mistake, parse->token, next);
    if (mistake.found.kind == TOKEN_BAD_STRING)
        report_add(report, SEVERITY_ERROR, place_of(&mistake, mistake.found),
                   "this string is never closed");
    else if (mistake.found.kind == TOKEN_BAD_NUMBER)
        report_add(report, SEVERITY_ERROR, place_of(&mistake, mistake.found),
                   "'%s' is not an integer or a float", found_text(&mistake));
    else
        report_unexpected(&mistake, next);
    return next;
}
