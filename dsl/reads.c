// Which of a rule's variables an expression reads, and how closely. See Reads, in ops/expr.h.
#include "dsl/compile.h"

enum { MOST_VISITS = 500 }; // `let`s and defs are walked at each use

typedef struct ReadFinder {
    Reads reads;
    uint32_t visits;
} ReadFinder;

// The calls of defs that the walk is within, the innermost first.
typedef struct DefCall {
    const Expr *call;
    const struct DefCall *outer;
} DefCall;

static bool add_read(Reads *reads, uint32_t slot, Look look) {
    uint32_t place = 0;
    while (place < reads->count && reads->slots[place] != slot)
        place++;
    if (place == MOST_READS)
        return false;
    if (place == reads->count)
        reads->slots[reads->count++] = slot;
    if (look > reads->looks[place])
        reads->looks[place] = look;
    return true;
}

static bool tests_absence(const Expr *expr) {
    if (expr->kind != EXPR_BINARY || (expr->op != OPERATOR_IS && expr->op != OPERATOR_IS_NOT))
        return false;
    const Expr *other = expr->children[1];
    return other->kind == EXPR_CONSTANT && other->constant.kind == VALUE_NONE;
}

// How an expression, which is itself looked at in that way, looks at its children.
static Look look_at_children(const Expr *expr, Look look) {
    if (expr->kind == EXPR_LAZY)
        return look;
    if (expr->kind == EXPR_ATTRIBUTE && attribute_owner(expr->attribute) == OWNER_TENSOR)
        return LOOK_AT_TYPE;
    // A def's body looks closer at those arguments that it reads.
    if (expr->kind == EXPR_DEF || tests_absence(expr))
        return LOOK_AT_ABSENCE;
    return LOOK_AT_ALL;
}

// False if the reads are too many, or do not decide the value.
static bool find_reads(ReadFinder *finder, const Expr *expr, Look look, const DefCall *within) {
    if (++finder->visits > MOST_VISITS || expr->kind == EXPR_APPLY || expr->kind == EXPR_EXTERN)
        return false;
    if (expr->kind == EXPR_SLOT && !within)
        return add_read(&finder->reads, expr->slot, look);
    if (expr->kind == EXPR_SLOT && expr->slot < within->call->count)
        return find_reads(finder, within->call->children[expr->slot], look, within->outer);
    for (uint32_t i = 0; i < expr->count; i++)
        if (!find_reads(finder, expr->children[i], look_at_children(expr, look), within))
            return false;
    if (expr->kind == EXPR_DEF)
        return find_reads(finder, expr->global->body, look, &(DefCall){expr, within});
    return true;
}

const Expr *compile_for_match(Scope *scope, const Syntax *syntax) {
    Expr *expr = (Expr *)compile_expr(scope, syntax);
    ReadFinder finder = {0};
    if (expr->count && !expr->faulty && find_reads(&finder, expr, LOOK_AT_ALL, NULL))
        expr->reads = pool_copy(scope->compiler->pool, &finder.reads, sizeof finder.reads);
    return expr;
}
