// The values of number and string literals, which are Python's. The lexer has checked their form.
#include <math.h>

#include "base/source.h"
#include "base/text.h"
#include "grammar/rule_tree.h"

enum { NO_DIGIT = 16, LAST_CHARACTER = 0x10FFFF };

static unsigned digit_value(char c) {
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    unsigned lower = (unsigned char)c | 0x20U;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : NO_DIGIT;
}

static unsigned integer_base(const char *text, size_t size) {
    switch (size > 2 && text[0] == '0' ? (unsigned char)text[1] | 0x20U : 0) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 10;
    }
}

Syntax *tree_integer(RuleParse *parse, RuleToken literal) {
    Syntax *node = tree_node(parse, SYNTAX_INT, literal, NULL, NULL);
    const char *text = node->span.source->text + literal.start;
    size_t size = literal.end - literal.start;
    if (text[0] == '-') {
        node->integer = INT64_MIN;
        return node;
    }
    unsigned base = integer_base(text, size);
    for (size_t i = base == 10 ? 0 : 2; i < size && !parse->fault; i++) {
        if (text[i] != '_' &&
            (__builtin_mul_overflow(node->integer, base, &node->integer) ||
             __builtin_add_overflow(node->integer, digit_value(text[i]), &node->integer)))
            tree_fault(parse, literal.start,
                       "this integer is too large (the limit is 9223372036854775807)");
    }
    return node;
}

Syntax *tree_real(RuleParse *parse, RuleToken literal) {
    Syntax *node = tree_node(parse, SYNTAX_REAL, literal, NULL, NULL);
    node->real = parse_real(parse->pool, node->span.source->text + literal.start,
                            literal.end - literal.start);
    if (isinf(node->real) && !parse->fault) {
        tree_fault(parse, literal.start, "this number is too large for a float; write 'inf'");
        parse->fault_fix = "inf";
    }
    return node;
}

// The part of a string literal that is still to be read, and where its value goes.
typedef struct Unescaping {
    const char *next, *end;
    Text value;
} Unescaping;

// Reads the digits of one character. False if there are too few, or if it is no character.
static bool unescape_number(Unescaping *string, unsigned base, unsigned least, unsigned most) {
    uint32_t code = 0;
    unsigned count = 0;
    for (; count < most && string->next < string->end && digit_value(*string->next) < base; count++)
        code = code * base + digit_value(*string->next++);
    if (count < least || code > LAST_CHARACTER || (code >= 0xD800 && code <= 0xDFFF))
        return false;
    text_character(&string->value, code);
    return true;
}

// Reads what follows a backslash. As in Python, one that escapes nothing stands for itself.
static bool unescape(Unescaping *string) {
    static const char letters[] = "abfnrtv\\'\"";
    static const char characters[] = "\a\b\f\n\r\t\v\\'\"";
    if (digit_value(*string->next) < 8)
        return unescape_number(string, 8, 1, 3);
    char letter = *string->next++;
    if (letter == 'x')
        return unescape_number(string, 16, 2, 2);
    if (letter == 'u')
        return unescape_number(string, 16, 4, 4);
    if (letter == 'U')
        return unescape_number(string, 16, 8, 8);
    const char *known = strchr(letters, letter);
    if (known) {
        text_char(&string->value, characters[known - letters]);
    } else if (letter != '\n') {
        text_append(&string->value, string->next - 2, 2);
    }
    return letter != 'N';
}

Syntax *tree_string(RuleParse *parse, RuleToken literal) {
    Syntax *node = tree_node(parse, SYNTAX_STRING, literal, NULL, NULL);
    const char *text = node->span.source->text;
    bool raw = text[literal.start] != '"' && text[literal.start] != '\'';
    const char *quote = text + literal.start + raw;
    const char *end = text + literal.end;
    size_t quotes = end - quote >= 6 && quote[1] == quote[0] ? 3 : 1;

    Unescaping string = {quote + quotes, end - quotes, {.pool = parse->pool}};
    while (string.next < string.end) {
        const char *first = string.next++;
        if (raw || *first != '\\')
            text_char(&string.value, *first);
        else if (!unescape(&string))
            tree_fault(parse, (uint32_t)(first - text),
                       "this escape is no character; write \\xHH, \\uHHHH or \\UHHHHHHHH, "
                       "or \\\\ for a backslash");
    }
    node->text = text_string(&string.value);
    node->integer = (int64_t)string.value.size;
    return node;
}

Syntax *tree_bare_string(RuleParse *parse, RuleToken range) {
    Syntax *node = tree_phrase(parse, SYNTAX_STRING, range, NULL, NULL);
    node->integer = (int64_t)strlen(node->text);
    return node;
}
