// Decides what kind of word can stand at a cursor, from the tokens before it. Where those are
// sound, the grammar itself is asked.
#include "check/test/test_block.h"
#include "editor/offers.h"
#include "grammar/rule_tree.h"

static const struct {
    char text[WORD_SIZE];
    uint8_t token;
} inner_keywords[] = {
    {"let", TOKEN_LET},         {"match", TOKEN_MATCH},   {"where", TOKEN_WHERE},
    {"rewrite", TOKEN_REWRITE}, {"return", TOKEN_RETURN}, {"priority", TOKEN_PRIORITY},
    {"phase", TOKEN_PHASE},     {"once", TOKEN_ONCE},     {"allow", TOKEN_ALLOW},
    {"graph", TOKEN_GRAPH},     {"expect", TOKEN_EXPECT}, {"with", TOKEN_WITH},
    {"and", TOKEN_AND},         {"or", TOKEN_OR},         {"not", TOKEN_NOT},
    {"in", TOKEN_IN},           {"is", TOKEN_IS},         {"if", TOKEN_IF},
    {"else", TOKEN_ELSE},       {"for", TOKEN_FOR},
};

static RuleParse start_trial(const Cursor *cursor) {
    return (RuleParse){.pool = cursor->unit->pool,
                       .start = cursor->declaration.start,
                       .scanner.rest = cursor->declaration};
}

static bool admits(const Cursor *cursor, uint8_t first, uint8_t second) {
    Pool *pool = cursor->unit->pool;
    PoolMark mark = pool_mark(pool);
    RuleParse trial = start_trial(cursor);
    bool admitted = rule_parse_admits(&trial, cursor->word.start, first, second);
    pool_release(pool, mark);
    return admitted;
}

// The kind of a token before the cursor's word: 1 is the nearest.
static unsigned kind_back(const Cursor *cursor, uint32_t steps) {
    return cursor_kind(cursor, cursor->passed - steps);
}

static bool is_word_back(const Cursor *cursor, uint32_t steps, const char *word) {
    return kind_back(cursor, steps) == TOKEN_NAME &&
           same_text(cursor_text(cursor, cursor->passed - steps), word);
}

// Then the grammar admits nothing, and so says nothing.
static bool follows_mistake(const Cursor *cursor) {
    Pool *pool = cursor->unit->pool;
    PoolMark mark = pool_mark(pool);
    RuleParse trial = start_trial(cursor);
    rule_parse(&trial);
    pool_release(pool, mark);
    bool has_failed = trial.rejected || trial.fault;
    return has_failed && cursor->passed > 0 && trial.token.start < cursor->word.start;
}

static void offer_keywords(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    bool must_guess = follows_mistake(cursor);
    if (cursor->passed == 0 || (must_guess && !cursor->open.count) ||
        admits(cursor, TOKEN_END, TOKEN_END))
        for (size_t i = 0; i < DECLARATION_WORD_COUNT; i++)
            offer(offers, WORD_KEYWORD, declaration_words[i], NULL);
    for (size_t i = 0; i < COUNT_OF(inner_keywords); i++) {
        uint8_t token = inner_keywords[i].token;
        if (must_guess ? is_statement_word(token) && cursor_in_body(cursor)
                       : admits(cursor, token, TOKEN_END))
            offer(offers, WORD_KEYWORD, inner_keywords[i].text, NULL);
    }
}

// ---- After a dot ----

// The op whose call ends at that token, or to which the variable there is bound.
static Symbol op_behind(const Cursor *cursor, uint32_t last) {
    if (cursor_kind(cursor, last) == TOKEN_RPAREN) {
        uint32_t open = last;
        for (uint32_t depth = 1; depth > 0 && open > 0;) {
            open--;
            depth += is_closing_token(cursor_kind(cursor, open));
            depth -= is_opening_token(cursor_kind(cursor, open));
        }
        return cursor_callee(cursor, open);
    }
    const char *name = cursor_text(cursor, last);
    for (uint32_t i = 0; i < last; i++) {
        unsigned sign = cursor_kind(cursor, i + 1);
        bool is_bound =
            (sign == TOKEN_ASSIGN || sign == TOKEN_WALRUS) && cursor_is_variable(cursor, i);
        if (!is_bound || !same_text(cursor_text(cursor, i), name))
            continue;
        uint32_t open = i + 2;
        while (cursor_kind(cursor, open) == TOKEN_NAME || cursor_kind(cursor, open) == TOKEN_DOT)
            open++;
        return cursor_callee(cursor, open);
    }
    return (Symbol){0};
}

static void offer_members(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    bool is_attribute = kind_back(cursor, 3) == TOKEN_DOT;
    if (is_attribute && is_word_back(cursor, 2, "dtype")) {
        offer_attributes(offers, OWNER_DTYPE);
    } else if (is_attribute && is_word_back(cursor, 2, "device")) {
        offer_attributes(offers, OWNER_DEVICE);
    } else {
        Symbol op = op_behind(cursor, cursor->passed - 2);
        offer_results(offers, &op);
        for (AttributeOwner owner = OWNER_TENSOR; owner <= OWNER_SLICE; owner++)
            offer_attributes(offers, owner);
    }
}

static void offer_within(Offers *offers, DottedName written) {
    DottedName name = without_torch_ops(written);
    if (name.count == 0)
        offer_namespaces(offers);
    else if (name.count == 1 && same_text(name.parts[0], "torch"))
        offer_torch_constants(offers);
    else if (name.count == 1 && same_text(name.parts[0], "math"))
        offer_math(offers);
    else if (name.count == 1)
        offer_ops(offers, name.parts[0]);
    else if (name.count == 2)
        offer_overloads(offers, name.parts[0], name.parts[1]);
}

static void offer_after_dot(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    if (!ends_expression(kind_back(cursor, 2)))
        return;
    DottedName name = cursor_free_name(cursor, cursor->passed - 2);
    if (name.count)
        offer_within(offers, name);
    if (!offers->list.count)
        offer_members(offers);
}

// ---- By declaration ----

static bool wants_kind(const Cursor *cursor, const OpenCall *call) {
    const Symbol *callee = &call->callee;
    if (callee->kind == SYMBOL_BUILTIN && same_text(callee->name, "isinstance"))
        return call->positional == 1;
    // After the colon of a slice, a value may start.
    return kind_back(cursor, 1) == TOKEN_COLON && !admits(cursor, TOKEN_TILDE, TOKEN_END);
}

static bool starts_value(const Cursor *cursor) {
    if (!follows_mistake(cursor))
        return admits(cursor, TOKEN_TILDE, TOKEN_END);
    RuleToken previous = cursor->tokens.items[cursor->passed - 1];
    return is_statement_word(previous.written) || !ends_expression(previous.kind);
}

static void offer_in_expression(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    OpenCall call = cursor_call(cursor);
    if (wants_kind(cursor, &call)) {
        offer_words(offers, WORD_TYPE, kind_words, KIND_WORD_COUNT);
        return;
    }
    if (call.at_start)
        offer_keyword_arguments(offers, &call);
    if (starts_value(cursor))
        offer_values(offers);
    offer_keywords(offers);
}

static void offer_in_header(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    uint32_t steps = 1;
    while (kind_back(cursor, steps) == TOKEN_COMMA)
        steps += 2;
    switch (kind_back(cursor, steps)) {
    case TOKEN_IN:
        offer_words(offers, WORD_CONSTANT, stage_names, STAGE_COUNT);
        break;
    case TOKEN_ALLOW:
        offer_words(offers, WORD_CONSTANT, allowance_words, ALLOWANCE_WORD_COUNT);
        break;
    case TOKEN_FOR:
        offer(offers, WORD_CONSTANT, "inference", NULL);
        break;
    default:
        offer_keywords(offers);
    }
}

static void offer_in_test(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    if (kind_back(cursor, 1) == TOKEN_EXPECT) {
        offer(offers, WORD_KEYWORD, "refused", NULL);
        offer(offers, WORD_KEYWORD, "graph", NULL);
        offer_rules(offers, false);
    } else if (kind_back(cursor, 1) == TOKEN_WITH) {
        offer_words(offers, WORD_CONSTANT, test_option_words, TEST_OPTION_COUNT);
    } else if (kind_back(cursor, 1) == TOKEN_GRAPH || is_word_back(cursor, 1, "graph")) {
        offer(offers, WORD_KEYWORD, "from", NULL);
    } else if (is_word_back(cursor, 1, "refused")) {
        offer_words(offers, WORD_CONSTANT, refusal_names + REFUSAL_GUARD,
                    REFUSAL_COUNT - REFUSAL_GUARD);
    } else if (kind_back(cursor, 2) == TOKEN_EXPECT) {
        offer(offers, WORD_KEYWORD, "fires", NULL);
    } else {
        offer_keywords(offers);
    }
}

static void offer_in_disable(Offers *offers) {
    unsigned previous = kind_back(offers->cursor, 1);
    if (previous == TOKEN_NAME)
        offer_keywords(offers);
    else
        offer_rules(offers, previous == TOKEN_DOT);
}

static void offer_in_op_name(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    unsigned previous = kind_back(cursor, 1);
    if (previous == TOKEN_OP || previous == TOKEN_COMMA)
        offer_namespaces(offers);
    else if (previous == TOKEN_COLON && kind_back(cursor, 3) == TOKEN_NAME)
        offer_ops(offers, cursor_text(cursor, cursor->passed - 3));
    else if (previous == TOKEN_DOT && kind_back(cursor, 5) == TOKEN_NAME)
        offer_overloads(offers, cursor_text(cursor, cursor->passed - 5),
                        cursor_text(cursor, cursor->passed - 2));
    else
        offer_keywords(offers);
}

static bool starts_clause(const Cursor *cursor) {
    return cursor->open.count == 1 && cursor_in_body(cursor) &&
           admits(cursor, TOKEN_RBRACE, TOKEN_END);
}

static void offer_at_cursor(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    unsigned declaration = cursor_kind(cursor, 0);
    bool has_header = declaration == TOKEN_RULE || declaration == TOKEN_TEST;
    if (cursor->passed == 0)
        offer_keywords(offers);
    else if (declaration == TOKEN_DISABLE)
        offer_in_disable(offers);
    else if (has_header && !cursor_in_body(cursor))
        offer_in_header(offers);
    else if (declaration == TOKEN_TEST)
        offer_in_test(offers);
    else if (admits(cursor, TOKEN_NAME, TOKEN_QUESTION) && declaration != TOKEN_PATTERN)
        offer_types(offers);
    else if (declaration == TOKEN_OP && !cursor->open.count)
        offer_in_op_name(offers);
    else if (declaration == TOKEN_OP && starts_clause(cursor))
        offer_words(offers, WORD_KEYWORD, clause_words, COUNT_OF(clause_words));
    else if (kind_back(cursor, 1) == TOKEN_DOT)
        offer_after_dot(offers);
    else
        offer_in_expression(offers);
}

// An editor asks after each `.` and `"`, also those of `1.` and of a string's end.
static bool touches_literal(const Cursor *cursor) {
    unsigned kind = kind_back(cursor, 1);
    bool is_literal =
        kind == TOKEN_INT || kind == TOKEN_REAL || kind == TOKEN_BAD_NUMBER || kind == TOKEN_STRING;
    return is_literal && cursor->tokens.items[cursor->passed - 1].end >= cursor->word.start;
}

static void find_completions(Query *query, void *answer) {
    Unit *unit = unit_load(query, query->pool, query->source);
    Cursor cursor = cursor_at(unit, query->offset);
    Offers offers = {query->pool, unit, .cursor = &cursor};
    Span typed = {query->source, cursor.word.start, query->offset};
    if (cursor.in_string && kind_back(&cursor, 1) == TOKEN_IMPORT) {
        typed.start++; // past the quote
        offer_imports(&offers, span_text(query->pool, typed));
    } else if (!cursor.in_string && !cursor.in_comment && !touches_literal(&cursor)) {
        offer_at_cursor(&offers);
    }
    TextRange range = files_range(&query->files, typed).range;
    if (range.start.line == range.end.line)
        *(Completions *)answer = (Completions){range, {offers.list.items, offers.list.count}};
}

bool editor_complete(rw_context *context, const Question *question, Completions *completions) {
    *completions = (Completions){0};
    return query_run(context, question, find_completions, completions);
}
