// A digest of what a program means: its syntax trees without their places, and its params' values.
#include "dsl/program.h"
#include "eval/eval.h"

static void write_tree(Text *out, const Syntax *syntax) {
    bool has_number = syntax->integer != 0;
    const char head[] = {'(', (char)syntax->kind, (char)syntax->op, (char)has_number};
    text_append(out, head, sizeof head);
    if (has_number)
        text_append(out, (const char *)&syntax->integer, sizeof syntax->integer);
    if (syntax->text)
        text_append(out, syntax->text,
                    syntax->kind == SYNTAX_STRING ? (size_t)syntax->integer : strlen(syntax->text));
    text_char(out, '\0');
    FOR_EACH_CHILD (syntax, child)
        write_tree(out, child);
    text_char(out, ')');
}

void program_digest(Program *program) {
    PoolMark mark = pool_mark(program->pool);
    Text out = {.pool = program->pool};
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *syntax = program->declarations.items[i];
        if (syntax->kind == SYNTAX_PARAM) {
            const Global *param = table_named(&program->globals, syntax->text);
            text_format(&out, "param %s=", param->name);
            describe_value(&out, NULL, param->value);
            text_char(&out, '\0');
        } else if (syntax->kind != SYNTAX_TEST && syntax->kind != SYNTAX_DISABLE) {
            if (program_disables(program, syntax))
                text_put(&out, "disabled ");
            write_tree(&out, syntax);
        }
    }
    for (uint32_t i = 0; i < program->ops.from_host.count; i++)
        write_tree(&out, program->ops.from_host.items[i]);
    hash_digest(text_string(&out), out.size, program->digest);
    pool_release(program->pool, mark);
}
