#include "editor/callees.h"

#include "dsl/compile.h"

static bool declares(const Syntax *declaration, const Op *op) {
    if (declaration->kind != SYNTAX_OP || declaration->first->next->kind != SYNTAX_SIGNATURE)
        return false;
    const char *name = declaration->first->first->text;
    return same_text(name, op->name) ||
           (same_text(name, op->ref.family->name) && same_text(op->overload, "default"));
}

// A file may repeat a shipped schema, and then it is the file's that its author wants to see.
static const Syntax *find_schema(const Program *program, const Op *op) {
    for (uint32_t i = 0; i < program->declarations.count; i++)
        if (declares(program->declarations.items[i], op))
            return program->declarations.items[i];
    const Table *shipped = &program->ops.parsed;
    for (uint32_t i = 0; i < shipped->capacity; i++)
        if (shipped->slots[i].entry && declares(shipped->slots[i].entry, op))
            return shipped->slots[i].entry;
    for (uint32_t i = 0; i < program->ops.from_host.count; i++)
        FOR_EACH_CHILD (program->ops.from_host.items[i], declaration)
            if (declares(declaration, op))
                return declaration;
    return NULL;
}

const Syntax *schema_parameter(const Syntax *declaration, const char *name) {
    FOR_EACH_CHILD (declaration->first->next->first, parameter)
        if (same_text(parameter->text, name))
            return parameter;
    return NULL;
}

Overloads overloads_of(Unit *unit, const Symbol *symbol) {
    Overloads overloads = {0};
    const Family *family = symbol->family ? unit_family(unit, symbol->family) : NULL;
    for (uint32_t i = 0; family && i < family->overloads.count; i++) {
        const Op *op = family->overloads.items[i];
        if (symbol->overload && !same_text(symbol->overload, op->overload))
            continue;
        const Syntax *declaration = find_schema(&unit->program, op);
        if (declaration &&
            (symbol->kind == SYMBOL_OP || schema_parameter(declaration, symbol->name)))
            VEC_PUSH(unit->pool, overloads, (Overload){op, declaration});
    }
    return overloads;
}

void write_on_one_line(Text *out, Span span) {
    uint32_t end = span.start;
    for (RuleToken token = rule_lex(span.source->text, span.start, span.end);
         token.kind != TOKEN_END; token = rule_token_after(span, token)) {
        if (token.start > end)
            text_char(out, ' ');
        text_append(out, span.source->text + token.start, token.end - token.start);
        end = token.end;
    }
}

typedef struct LabelDraft {
    Text text;
    VEC(ParameterLabel) parameters;
} LabelDraft;

// The text from `start` on is the parameter's.
static void end_parameter(LabelDraft *draft, const char *name, size_t start, bool keyword_only) {
    ParameterLabel label = {name, (uint32_t)start, (uint32_t)draft->text.size, keyword_only};
    VEC_PUSH(draft->text.pool, draft->parameters, label);
}

static CalleeLabel finish_label(LabelDraft *draft) {
    return (CalleeLabel){text_string(&draft->text),
                         .parameters = {draft->parameters.items, draft->parameters.count}};
}

CalleeLabel declaration_label(Pool *pool, const Syntax *declaration) {
    bool is_op = declaration->kind == SYNTAX_OP;
    const Syntax *parameters = is_op ? declaration->first->next->first : declaration->first;
    LabelDraft draft = {.text.pool = pool};
    text_format(&draft.text, "%s(", is_op ? declaration->first->first->text : declaration->text);
    bool keyword_only = false;
    FOR_EACH_CHILD (parameters, parameter) {
        text_put(&draft.text, parameter == parameters->first ? "" : ", ");
        size_t start = draft.text.size;
        write_on_one_line(&draft.text, parameter->span);
        if (same_text(parameter->text, "*"))
            keyword_only = true;
        else if (!same_text(parameter->text, "..."))
            end_parameter(&draft, parameter->text, start, keyword_only);
    }
    text_char(&draft.text, ')');
    if (is_op || declaration->kind == SYNTAX_EXTERN) {
        text_put(&draft.text, " -> ");
        write_on_one_line(&draft.text,
                          (is_op ? declaration->first->next : declaration)->last->span);
    }
    return finish_label(&draft);
}

static CalleeLabel type_function_label(Pool *pool, const TypeFunction *function) {
    LabelDraft draft = {.text.pool = pool};
    text_format(&draft.text, "%s(", function->name);
    for (uint32_t i = 0; i < MAX_BUILTIN_PARAMETERS && function->parameters[i]; i++) {
        text_put(&draft.text, i ? ", " : "");
        size_t start = draft.text.size;
        text_format(&draft.text, "%s%s", function->parameters[i],
                    i < function->required ? "" : "=None");
        end_parameter(&draft, function->parameters[i], start, false);
    }
    text_char(&draft.text, ')');
    return finish_label(&draft);
}

CalleeLabels labels_of(Unit *unit, const Symbol *callee) {
    Pool *pool = unit->pool;
    CalleeLabels labels = {0};
    if (callee->kind == SYMBOL_OP) {
        Overloads overloads = overloads_of(unit, callee);
        for (uint32_t i = 0; i < overloads.count; i++)
            VEC_PUSH(pool, labels, declaration_label(pool, overloads.items[i].declaration));
    } else if (callee->kind == SYMBOL_GLOBAL) {
        if (callee->declaration->kind != SYNTAX_PARAM && callee->declaration->first)
            VEC_PUSH(pool, labels, declaration_label(pool, callee->declaration));
    } else if (callee->kind == SYMBOL_BUILTIN && type_function_named(callee->name)) {
        VEC_PUSH(pool, labels, type_function_label(pool, type_function_named(callee->name)));
    }
    return labels;
}
