// Prints laid tokens and their comments, and decides how far each line is indented.
#include "format/format.h"

#include "format/tokens.h"

enum {
    STEP = 4,
    OP_NAME_INDENT = sizeof "op", // so that the names of `op a::b,` stand beneath each other
    COMMENT_SPACES = 2,
};

typedef struct Printer {
    Text *out;
    const char *text;
    const LaidToken *tokens;
    const LaidToken *declaration; // its keyword
    uint32_t indent;              // of the line being printed
    uint32_t column;
    uint32_t margin; // the indent of lines in the innermost `(` or `[`, or 0
    bool at_top;     // of the file or of a body, where no blank line may come
} Printer;

static void print_text(Printer *printer, uint32_t start, uint32_t end) {
    text_append(printer->out, printer->text + start, end - start);
    for (uint32_t at = start; at < end; at++) {
        if (printer->text[at] == '\n')
            printer->column = 0;
        else if (!continues_character(printer->text[at]))
            printer->column++;
    }
}

static void print_spaces(Printer *printer, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        text_char(printer->out, ' ');
    printer->column += count;
}

static void start_line(Printer *printer, uint8_t breaks, uint32_t indent) {
    if (printer->out->size)
        text_char(printer->out, '\n');
    if (breaks == BLANK_LINE && !printer->at_top)
        text_char(printer->out, '\n');
    printer->at_top = false;
    printer->column = 0;
    printer->indent = indent;
    print_spaces(printer, indent);
}

static void print_comments(Printer *printer, const LaidToken *token, uint32_t indent) {
    for (Comment comment = next_comment(printer->text, token->gap, token->start);
         comment.start < token->start;
         comment = next_comment(printer->text, comment.end, token->start)) {
        if (comment.breaks || !printer->out->size)
            start_line(printer, comment.breaks, indent);
        else
            print_spaces(printer, COMMENT_SPACES);
        print_text(printer, comment.start, comment.end);
    }
}

static void print_token(Printer *printer, const LaidToken *token, uint32_t indent) {
    if (token->breaks)
        start_line(printer, token->breaks, indent);
    else
        print_spaces(printer, token->spaces);
    print_text(printer, token->start, token->end);
    printer->at_top = token->kind == TOKEN_LBRACE;
}

// The token after this one, or after all that it opens.
static const LaidToken *next_sibling(const Printer *printer, const LaidToken *token) {
    return is_opening_token(token->kind) ? &printer->tokens[token->closer] + 1 : token + 1;
}

static bool lines_fit_at(const Printer *printer, const LaidToken *open, uint32_t column) {
    const LaidToken *close = &printer->tokens[open->closer];
    for (const LaidToken *token = open + 1; token < close; token = next_sibling(printer, token))
        if (token->breaks && column + line_width(printer->text, token) > LINE_WIDTH)
            return false;
    return true;
}

static bool opens_parameters(const Printer *printer, const LaidToken *open) {
    const LaidToken *before = open - 1;
    while (before->kind == TOKEN_NAME || before->kind == TOKEN_DOT || before->kind == TOKEN_COLON)
        before--;
    return before == printer->declaration;
}

// For the lines within a bracket that has just been printed.
static uint32_t indent_within(const Printer *printer, const LaidToken *open) {
    if (open->kind == TOKEN_LBRACE)
        return STEP;
    if (open[1].breaks)
        return printer->indent + STEP;
    if (lines_fit_at(printer, open, printer->column))
        return printer->column;
    if (opens_parameters(printer, open)) // further in than the body that follows them
        return 2 * STEP;
    return (printer->indent > printer->margin ? printer->indent : printer->margin) + STEP;
}

static bool is_connective(const LaidToken *token) {
    return token->kind == TOKEN_AND || token->kind == TOKEN_OR;
}

// A line that goes on with a condition stands further in than the `if` or `else` that leads it, and
// than the items of a list that has a line for each. `*lead` is the first token of the latest line
// among these siblings that does not go on with one.
static uint32_t extra_indent(const LaidToken *token, const LaidToken **lead, bool in_list) {
    if (!token->breaks)
        return 0;
    if (token->starts_declaration || !(is_connective(token) || is_connective(token - 1))) {
        *lead = token;
        return 0;
    }
    return in_list || (*lead)->kind == TOKEN_IF || (*lead)->kind == TOKEN_ELSE ? STEP : 0;
}

static void print_group(Printer *printer, const LaidToken *token, uint32_t indent);

static void print_within(Printer *printer, const LaidToken *open) {
    const LaidToken *close = &printer->tokens[open->closer];
    bool is_body = open->kind == TOKEN_LBRACE;
    uint32_t outer = is_body ? 0 : printer->indent;
    uint32_t inner = indent_within(printer, open);
    uint32_t margin = printer->margin;
    printer->margin = is_body ? 0 : inner;
    bool is_list = !is_body && open[1].breaks && ends_expression(open[-1].kind);
    const LaidToken *lead = open;
    for (const LaidToken *token = open + 1; token < close; token = next_sibling(printer, token)) {
        uint32_t indent = is_body && !token->starts_statement ? inner + STEP : inner;
        print_group(printer, token, indent + extra_indent(token, &lead, is_list));
    }
    printer->margin = margin;
    print_comments(printer, close, inner);
    print_token(printer, close, outer);
}

// Prints a token, with the comments before it and all that it opens.
static void print_group(Printer *printer, const LaidToken *token, uint32_t indent) {
    print_comments(printer, token, indent);
    print_token(printer, token, indent);
    if (is_opening_token(token->kind))
        print_within(printer, token);
}

static uint32_t indent_outside_brackets(const Printer *printer, const LaidToken *token) {
    if (token->starts_declaration || token->kind == TOKEN_LBRACE)
        return 0;
    if (printer->declaration->kind != TOKEN_OP)
        return STEP;
    return token[-1].kind == TOKEN_COMMA ? OP_NAME_INDENT : 2 * STEP;
}

void format_rules(Text *out, const Source *source) {
    Report *report = out->pool->report;
    uint32_t errors = report->errors;
    const Syntax *file = parse_rules(out->pool, (Span){source, 0, source->size});
    if (report->errors > errors)
        report_leave(report);
    const LaidToken *tokens = lay_tokens(out->pool, file).items;
    Printer printer = {out, source->text, tokens, .declaration = tokens, .at_top = true};
    const LaidToken *lead = tokens;
    for (const LaidToken *token = tokens;; token = next_sibling(&printer, token)) {
        if (token->starts_declaration)
            printer.declaration = token;
        print_group(&printer, token,
                    indent_outside_brackets(&printer, token) + extra_indent(token, &lead, false));
        if (token->kind == TOKEN_END)
            return;
    }
}
