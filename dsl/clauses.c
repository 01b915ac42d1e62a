// The clauses of `op` blocks, and spellings.
#include "dsl/compile.h"
#include "ops/shipped.h"

const char clause_words[CLAUSE_ELEMENTS][WORD_SIZE] = {"returns", "tags",    "writes", "aliases",
                                                       "saves",   "matches", "emits",  "means"};

static const char *word_of(Pool *pool, const Syntax *item) {
    if (item->kind != SYNTAX_NAME)
        report_fail(pool->report, syntax_place(item), "expected a name");
    return item->text;
}

static void add_tag(Compiler *compiler, Clause *clause, const Syntax *item) {
    const char *word = tag_read(compiler->pool, item);
    clause->words[clause->count++] = word;
    clause->tags |= tag_named(word);
    if (compiler->globals && item->kind == SYNTAX_NAME)
        check_tag_name(compiler->pool, item);
}

static void add_parameter(Scope *scope, const Signature *signature, Clause *clause,
                          const Syntax *item) {
    const char *word = word_of(scope->compiler->pool, item);
    bool saves = clause->kind == CLAUSE_SAVES;
    int index = signature_find(signature, word);
    if (index >= 0) {
        clause->parameters[clause->count++] = (uint32_t)index;
    } else if (saves && same_text(word, "result")) {
        clause->parameters[clause->count++] = signature->count;
    } else if (saves && same_text(word, "inputs")) {
        for (uint32_t i = 0; i < signature->count; i++)
            clause->parameters[clause->count++] = i;
        if (signature->variadic)
            clause->parameters[clause->count++] = signature->count + 1;
    } else if (!same_text(word, "nothing")) {
        scope_miss(scope, item);
    }
}

static void bind_parameters(Scope *scope, const Signature *signature) {
    for (uint32_t i = 0; i < signature->count; i++)
        scope_add_slot(scope, signature->parameters[i].name, NULL);
}

// One item may give a list of all the results, unless it plainly gives one type.
static void check_result_count(const Scope *scope, const Syntax *syntax, const Op *op,
                               const Clause *clause) {
    bool may_give_all = clause->count == 1 && clause->items[0]->kind != EXPR_TYPE_FUNCTION;
    if (clause->count != op->result_count && !may_give_all)
        scope_fail(scope, syntax, "the schema has %u result%s, but this gives %u", op->result_count,
                   op->result_count == 1 ? "" : "s", clause->count);
}

static void check_meaning_count(const Scope *scope, const Syntax *syntax, const Op *op,
                                const Clause *clause) {
    uint32_t count = op->result_count;
    for (uint32_t i = 0; op_needs_wrapper(op) && i < op->signature.count; i++)
        count += op->signature.parameters[i].written;
    if (clause->count != count)
        scope_fail(scope, syntax,
                   "`means` takes a value for each result and then for each written argument, "
                   "which is %u, but this gives %u",
                   count, clause->count);
}

static bool calls_op(const Expr *expr) {
    bool calls = expr->kind == EXPR_APPLY;
    for (uint32_t i = 0; !calls && i < expr->count; i++)
        calls = calls_op(expr->children[i]);
    return calls;
}

// `emits` puts one call in the place of another, and makes no further nodes.
static void check_single_call(const Scope *scope, const Expr *expr) {
    for (uint32_t i = 0; i < expr->count; i++) {
        if (expr->kind != EXPR_APPLY)
            check_single_call(scope, expr->children[i]);
        else if (calls_op(expr->children[i]))
            scope_fail(scope, expr->children[i]->syntax,
                       "`emits` takes one call, with no other in its arguments; to make several "
                       "nodes, use a `def` in the rule");
    }
}

typedef struct ClauseDraft {
    const Syntax *syntax;
    Clause clause;
    bool missed; // it mentions a name that the op lacks; without `tolerant`, that is an error
} ClauseDraft;

static void read_item(Scope *scope, const Syntax *item, void *argument) {
    Clause *clause = argument;
    if (clause->words) {
        add_tag(scope->compiler, clause, item);
    } else if (clause->items) {
        const Expr *expr = compile_expr(scope, item);
        if (clause->kind == CLAUSE_EMITS)
            check_single_call(scope, expr);
        clause->items[clause->count++] = expr;
    } else {
        add_parameter(scope, &scope->compiler->op->signature, clause, item);
    }
}

static bool is_elements_clause(const Syntax *syntax) {
    return same_text(syntax->text, "elements") && syntax_is_shipped(syntax);
}

static ClauseKind start_clause(Scope *scope, const Syntax *syntax) {
    static const char slot_names[ELEMENTS_SLOT_COUNT][WORD_SIZE] = {
        [SLOT_AT] = "at", [SLOT_RESULT] = "result", [SLOT_WHICH] = "which"};
    bind_parameters(scope, &scope->compiler->op->signature);
    if (!is_elements_clause(syntax))
        return word_index(scope->compiler->pool, syntax, clause_words, COUNT_OF(clause_words),
                          "clause of an op");
    for (size_t i = 0; i < ELEMENTS_SLOT_COUNT; i++)
        scope_add_slot(scope, slot_names[i], NULL);
    return CLAUSE_ELEMENTS;
}

static void read_clause(Compiler *compiler, void *argument) {
    ClauseDraft *draft = argument;
    const Syntax *syntax = draft->syntax;
    Clause *clause = &draft->clause;
    const Op *op = compiler->op;
    Pool *pool = compiler->pool;
    Scope scope = {.compiler = compiler};
    size_t count = syntax_count(syntax);
    size_t most = count * (op->signature.count + 1);
    *clause = (Clause){.kind = start_clause(&scope, syntax), .syntax = syntax};
    if (clause->kind == CLAUSE_TAGS)
        clause->words = POOL_ARRAY(pool, const char *, count);
    else if (clause_has_expressions(clause))
        clause->items = POOL_ARRAY(pool, const Expr *, count);
    else
        clause->parameters = POOL_ARRAY(pool, uint32_t, most);

    FOR_EACH_CHILD (syntax, child) {
        const Syntax *item = child;
        if (!item->next && item->kind == SYNTAX_IF && item->first->next == item->last) {
            clause->condition = compile_expr(&scope, item->last);
            item = item->first;
        }
        scope_attempt(&scope, item, read_item, clause);
    }
    clause->slot_count = compiler->slot_count;
    if (compiler->globals && !compiler->tolerant && clause->kind == CLAUSE_RETURNS)
        check_result_count(&scope, syntax, op, clause);
    if (clause->kind == CLAUSE_MEANS && !compiler->missed)
        check_meaning_count(&scope, syntax, op, clause);
    draft->missed = compiler->missed;
}

static void add_clause(Pool *pool, Op *op, const Clause *clause) {
    VEC_PUSH(pool, op->clauses, *clause);
    op->possible_tags |= clause->tags;
    for (uint32_t i = 0; (clause->tags & TAG_LITERAL_DIMS) && i < op->signature.count; i++)
        op->signature.parameters[i].role = ROLE_PLAIN;
    for (uint32_t i = 0; (clause->tags & TAG_SLICES) && i < op->signature.count; i++) {
        Parameter *parameter = &op->signature.parameters[i];
        if (same_text(parameter->name, "start"))
            parameter->role = ROLE_START;
        else if (same_text(parameter->name, "end"))
            parameter->role = ROLE_END;
    }
}

// Gives a clause to each overload that has the names that it mentions. False after a fault.
static bool give_clause(Compiler compiler, const Syntax *syntax, Family *family, const Op *only) {
    ClauseDraft draft = {.syntax = syntax};
    bool taken = false;
    for (uint32_t i = 0; i < family->overloads.count; i++) {
        Op *op = family->overloads.items[i];
        if (only && op != only)
            continue;
        if (is_elements_clause(syntax)) {
            VEC_PUSH(compiler.pool, op->elements, syntax);
            taken = true;
            continue;
        }
        compiler.op = op;
        if (!compile_or_diagnose(&compiler, read_clause, &draft))
            return false;
        if (!draft.missed)
            add_clause(compiler.pool, op, &draft.clause);
        taken |= !draft.missed;
    }
    compiler.op = family->overloads.items[0];
    compiler.tolerant = false;
    return taken || compile_or_diagnose(&compiler, read_clause, &draft); // for the error
}

static void clauses_add(OpTable *ops, const Table *globals, const Syntax *declaration,
                        Family *family, const Op *only) {
    Compiler compiler = {.pool = ops->pool, .ops = ops, .globals = globals, .tolerant = !only};
    bool fine = true;
    for (const Syntax *syntax = declaration->first->next->next; syntax; syntax = syntax->next)
        fine &= give_clause(compiler, syntax, family, only);
    if (!fine)
        report_leave(ops->pool->report);
}

static bool elements_read(OpTable *ops, const Op *op, const Syntax *syntax, Clause *clause) {
    Compiler compiler = {.pool = ops->pool, .ops = ops, .op = op, .tolerant = true};
    ClauseDraft reading = {.syntax = syntax};
    if (!compile_or_diagnose(&compiler, read_clause, &reading))
        report_leave(ops->pool->report);
    *clause = reading.clause;
    return !reading.missed;
}

typedef struct SpellingDraft {
    const Syntax *declaration;
    Spelling spelling;
} SpellingDraft;

static void read_spelling(Compiler *compiler, void *argument) {
    SpellingDraft *draft = argument;
    const Syntax *parameters = draft->declaration->first;
    const Syntax *meaning = draft->declaration->last;
    Scope scope = {.compiler = compiler};
    Signature *signature = NULL;
    if (parameters->kind == SYNTAX_LIST) {
        signature = POOL_NEW(compiler->pool, Signature);
        signature_read(compiler->ops, parameters, signature);
        bind_parameters(&scope, signature);
    }
    const Expr *expr = compile_expr(&scope, meaning);
    if (!signature && !expr->faulty &&
        (expr->kind != EXPR_CONSTANT || expr->constant.kind != VALUE_OP))
        scope_fail(&scope, meaning,
                   "a spelling without parameters stands for an op, such as aten.add");
    draft->spelling =
        (Spelling){.signature = signature, .meaning = expr, .slot_count = compiler->slot_count};
}

static Spelling spelling_read(OpTable *ops, const Table *globals, const Syntax *declaration) {
    if (strchr(declaration->text, '*'))
        return (Spelling){.prefix = declaration->last->text};
    Compiler compiler = {.pool = ops->pool, .ops = ops, .globals = globals};
    SpellingDraft draft = {.declaration = declaration};
    if (!compile_or_diagnose(&compiler, read_spelling, &draft))
        report_leave(ops->pool->report);
    return draft.spelling;
}

OpTable ops_layer(Pool *pool, const OpTable *parent, Declarer *declare, void *user) {
    static const DeclarationCompiler compiler = {signature_read, clauses_add, spelling_read,
                                                 elements_read};
    return (OpTable){.pool = pool,
                     .parent = parent,
                     .cache = parent ? parent->cache : NULL,
                     .compiler = &compiler,
                     .op_count = parent ? parent->op_count : 0,
                     .declare = declare,
                     .user = user};
}
