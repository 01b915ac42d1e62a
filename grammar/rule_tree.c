#include "grammar/rule_tree.h"

#include "base/text.h"

// Chains within the middle of chains double the tree at each level.
enum { MAX_COPIES_FOR_EACH_BYTE = 8 };

static const char *text_at(const RuleParse *parse, RuleToken token) {
    return parse->scanner.rest.source->text + token.start;
}

static const char *word_text(RuleParse *parse, RuleToken word) {
    return pool_string(parse->pool, text_at(parse, word), word.end - word.start);
}

static const char *phrase_text(RuleParse *parse, RuleToken range) {
    const char *text = parse->scanner.rest.source->text;
    char *joined = pool_take(parse->pool, (size_t)(range.end - range.start) + 1);
    size_t size = 0;
    for (RuleToken token = rule_lex(text, range.start, range.end); token.kind != TOKEN_END;
         token = rule_lex(text, token.end, range.end)) {
        memcpy(joined + size, text + token.start, token.end - token.start);
        size += token.end - token.start;
    }
    joined[size] = '\0';
    return joined;
}

void tree_fault(RuleParse *parse, uint32_t at, const char *message) {
    if (parse->fault)
        return;
    parse->fault = message;
    parse->fault_at = at;
}

void tree_too_deep(RuleParse *parse, uint32_t at) {
    tree_fault(parse, at,
               pool_format(parse->pool,
                           "this is nested too deeply (the limit is %d levels); "
                           "name a part of it with 'let'",
                           MAX_SYNTAX_DEPTH));
}

static void count_node(RuleParse *parse, uint32_t at) {
    if (++parse->nodes > MAX_SYNTAX_NODES && !parse->fault)
        tree_fault(parse, at, pool_format(parse->pool, TOO_MANY_NODES, MAX_SYNTAX_NODES));
}

static Syntax *make(RuleParse *parse, SyntaxKind kind, uint32_t start, uint32_t end) {
    count_node(parse, start);
    Syntax *node = pool_take(parse->pool, sizeof *node);
    *node = (Syntax){
        .kind = kind, .span = {parse->scanner.rest.source, start, end}, .at = start, .depth = 1};
    return node;
}

// A node that covers nothing yet has only a provisional place.
static void cover(Syntax *node, uint32_t start, uint32_t end) {
    if (start == end)
        return;
    if (node->span.start == node->span.end)
        node->span.start = node->span.end = node->at = start;
    if (start < node->span.start)
        node->span.start = start;
    if (end > node->span.end)
        node->span.end = end;
}

// The file's own node adds the last level.
static void enclose(RuleParse *parse, Syntax *parent, const Syntax *child) {
    cover(parent, child->span.start, child->span.end);
    if (child->depth >= parent->depth)
        parent->depth = child->depth + 1;
    if (parent->depth == MAX_SYNTAX_DEPTH)
        tree_too_deep(parse, parent->at);
}

Syntax *tree_cover(Syntax *node, RuleToken range) {
    cover(node, range.start, range.end);
    return node;
}

Syntax *tree_add(RuleParse *parse, Syntax *parent, Syntax *child) {
    if (!child)
        return parent;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    enclose(parse, parent, child);
    return parent;
}

static void prepend(RuleParse *parse, Syntax *parent, Syntax *child) {
    if (!child)
        return;
    child->next = parent->first;
    parent->first = child;
    if (!parent->last)
        parent->last = child;
    enclose(parse, parent, child);
}

Syntax *tree_empty(RuleParse *parse) {
    return make(parse, SYNTAX_EMPTY, parse->token.start, parse->token.start);
}

static Syntax *or_empty(RuleParse *parse, Syntax *node) {
    return node ? node : tree_empty(parse);
}

Syntax *tree_list(RuleParse *parse, Syntax *first) {
    return tree_add(parse, make(parse, SYNTAX_LIST, parse->token.start, parse->token.start), first);
}

Syntax *tree_node(RuleParse *parse, SyntaxKind kind, RuleToken mark, Syntax *first,
                  Syntax *second) {
    return tree_add(parse, tree_add(parse, make(parse, kind, mark.start, mark.end), first), second);
}

Syntax *tree_word(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *first,
                  Syntax *second) {
    Syntax *node = tree_node(parse, kind, word, first, second);
    node->text = word_text(parse, word);
    return node;
}

Syntax *tree_phrase(RuleParse *parse, SyntaxKind kind, RuleToken range, Syntax *first,
                    Syntax *second) {
    Syntax *node = tree_node(parse, kind, range, first, second);
    node->text = phrase_text(parse, range);
    return node;
}

Syntax *tree_type(RuleParse *parse, RuleToken range) {
    return tree_phrase(parse, SYNTAX_TYPE, range, NULL, NULL);
}

Syntax *tree_convert(RuleParse *parse, SyntaxKind kind, RuleToken range, Syntax *head,
                     Syntax *list) {
    list->kind = kind;
    prepend(parse, tree_cover(list, range), head);
    list->at = list->span.start;
    return list;
}

Syntax *tree_block(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *head, Syntax *list) {
    Syntax *node = tree_convert(parse, kind, word, head, list);
    node->text = word_text(parse, word);
    node->at = word.start;
    return node;
}

Syntax *tree_unary(RuleParse *parse, RuleToken sign, Syntax *operand) {
    static const uint8_t operators[] = {
        [TOKEN_MINUS] = OPERATOR_NEGATE,
        [TOKEN_PLUS] = OPERATOR_PLUS,
        [TOKEN_TILDE] = OPERATOR_INVERT,
        [TOKEN_NOT] = OPERATOR_NOT,
    };
    Syntax *node = tree_node(parse, SYNTAX_UNARY, sign, operand, NULL);
    node->op = operators[sign.kind];
    return node;
}

// `not in` comes as its NOT, and `is not` as IS_NOT.
Syntax *tree_binary(RuleParse *parse, Syntax *left, RuleToken sign, Syntax *right) {
    static const uint8_t operators[] = {
        [TOKEN_PLUS] = OPERATOR_ADD,
        [TOKEN_MINUS] = OPERATOR_SUBTRACT,
        [TOKEN_STAR] = OPERATOR_MULTIPLY,
        [TOKEN_SLASH] = OPERATOR_DIVIDE,
        [TOKEN_SLASHES] = OPERATOR_FLOOR_DIVIDE,
        [TOKEN_PERCENT] = OPERATOR_MODULO,
        [TOKEN_POWER] = OPERATOR_POWER,
        [TOKEN_AT] = OPERATOR_MATMUL,
        [TOKEN_BAR] = OPERATOR_BIT_OR,
        [TOKEN_AMPERSAND] = OPERATOR_BIT_AND,
        [TOKEN_CARET] = OPERATOR_BIT_XOR,
        [TOKEN_SHIFT_LEFT] = OPERATOR_SHIFT_LEFT,
        [TOKEN_SHIFT_RIGHT] = OPERATOR_SHIFT_RIGHT,
        [TOKEN_LESS] = OPERATOR_LESS,
        [TOKEN_LESS_EQUAL] = OPERATOR_LESS_EQUAL,
        [TOKEN_GREATER] = OPERATOR_GREATER,
        [TOKEN_GREATER_EQUAL] = OPERATOR_GREATER_EQUAL,
        [TOKEN_EQUAL] = OPERATOR_EQUAL,
        [TOKEN_NOT_EQUAL] = OPERATOR_NOT_EQUAL,
        [TOKEN_IN] = OPERATOR_IN,
        [TOKEN_NOT] = OPERATOR_NOT_IN,
        [TOKEN_IS] = OPERATOR_IS,
        [TOKEN_IS_NOT] = OPERATOR_IS_NOT,
        [TOKEN_AND] = OPERATOR_AND,
        [TOKEN_OR] = OPERATOR_OR,
    };
    Syntax *node = tree_node(parse, SYNTAX_BINARY, sign, left, right);
    node->op = operators[sign.kind];
    return node;
}

static Syntax *copy_tree(RuleParse *parse, const Syntax *original) {
    Syntax *copy = pool_copy(parse->pool, original, sizeof *original);
    copy->first = copy->last = copy->next = NULL;
    parse->copies++;
    count_node(parse, original->at);
    FOR_EACH_CHILD (original, child)
        tree_add(parse, copy, copy_tree(parse, child));
    return copy;
}

Syntax *tree_chain(RuleParse *parse, Syntax *comparison, RuleToken sign, Syntax *right) {
    const Syntax *latest = comparison->op == OPERATOR_AND ? comparison->last : comparison;
    if (parse->copies > (size_t)MAX_COPIES_FOR_EACH_BYTE * (sign.start - parse->start))
        tree_fault(parse, sign.start,
                   "too many chained comparisons are nested here; write them with 'and'");
    if (parse->fault)
        return comparison;
    Syntax *link = tree_binary(parse, copy_tree(parse, latest->last), sign, right);
    sign.kind = TOKEN_AND;
    return tree_binary(parse, comparison, sign, link);
}

Syntax *tree_call(RuleParse *parse, Syntax *callee, Syntax *arguments, RuleToken closing) {
    bool named = false;
    FOR_EACH_CHILD (arguments, argument) {
        if (argument->kind == SYNTAX_KEYWORD || argument->kind == SYNTAX_DOUBLE_STAR)
            named = true;
        else if (named && argument->kind != SYNTAX_STAR && argument->kind != SYNTAX_ELLIPSIS)
            tree_fault(parse, argument->span.start,
                       "a positional argument cannot follow a named one");
    }
    return tree_convert(parse, SYNTAX_CALL, closing, callee, arguments);
}

Syntax *tree_conditional(RuleParse *parse, Syntax *value, RuleToken word, Syntax *condition,
                         Syntax *otherwise) {
    return tree_add(parse, tree_node(parse, SYNTAX_IF, word, value, condition), otherwise);
}

Syntax *tree_slice(RuleParse *parse, Syntax *start, RuleToken colon, Syntax *stop, Syntax *step) {
    Syntax *node = tree_node(parse, SYNTAX_SLICE, colon, start, stop);
    node->at = node->span.start;
    return tree_add(parse, node, or_empty(parse, step));
}

Syntax *tree_binding(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *targets,
                     Syntax *value) {
    bool unpacks = targets->kind == SYNTAX_LIST;
    Syntax *node =
        tree_node(parse, kind, word, unpacks ? targets : tree_list(parse, targets), value);
    node->integer = unpacks;
    return node;
}

Syntax *tree_parameter(RuleParse *parse, RuleToken name, Syntax *type, Syntax *value) {
    return tree_phrase(parse, SYNTAX_PARAMETER, name, or_empty(parse, type),
                       or_empty(parse, value));
}

Syntax *tree_wildcard(RuleParse *parse, RuleToken space, RuleToken prefix) {
    Syntax *node = tree_cover(tree_node(parse, SYNTAX_NAME, space, NULL, NULL), prefix);
    node->text =
        pool_format(parse->pool, "%s::%s", word_text(parse, space), word_text(parse, prefix));
    return node;
}

Syntax *tree_op(RuleParse *parse, Syntax *names, Syntax *signature, Syntax *clauses) {
    prepend(parse, clauses, or_empty(parse, signature));
    return tree_convert(parse, SYNTAX_OP, (RuleToken){0}, names, clauses);
}

Syntax *tree_titled(RuleParse *parse, SyntaxKind kind, RuleToken title, Syntax *head,
                    Syntax *list) {
    const Syntax *string = tree_string(parse, title);
    if (strlen(string->text) != (size_t)string->integer)
        tree_fault(parse, title.start, "a name cannot hold a NUL character");
    Syntax *node = tree_convert(parse, kind, title, head, list ? list : tree_list(parse, NULL));
    node->text = string->text;
    return node;
}
