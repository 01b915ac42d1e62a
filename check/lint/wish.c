// Guessing a tensor that passes a rule's guards, from the constants that they compare with.
#include "check/lint/instance.h"

enum { MAX_SIDE = 4096, MAX_STEPS = 1000 }; // so that the largest tensor's size fits 64 bits

typedef struct Guess {
    Wish wish;
    int64_t multiple; // of the side
    uint32_t steps;
} Guess;

static bool is_attribute(const Expr *expr, Attribute attribute) {
    return expr->kind == EXPR_ATTRIBUTE && expr->attribute == attribute;
}

static void grant_number(Guess *guess, const Expr *left, Operator op, int64_t number) {
    Wish *wish = &guess->wish;
    if (number < 0 || number > MAX_SIDE || op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL)
        return;
    number += op == OPERATOR_GREATER;
    if (op == OPERATOR_MODULO && number && guess->multiple % number && guess->multiple <= MAX_SIDE)
        guess->multiple = number % guess->multiple ? number * guess->multiple : number;
    else if (is_attribute(left, ATTRIBUTE_RANK) && number <= MAX_WISHED_RANK)
        wish->rank = (uint32_t)number;
    else if (op != OPERATOR_MODULO && number > wish->side)
        wish->side = number;
}

// For `left op right`; of a list, the first item will do.
static void grant(Guess *guess, const Expr *left, Operator op, const Expr *right) {
    right = right->kind == EXPR_LIST && right->count ? right->children[0] : right;
    if (right->kind != EXPR_CONSTANT || op == OPERATOR_NOT_EQUAL || op == OPERATOR_NOT_IN)
        return;
    Value value = right->constant;
    if (value.kind == VALUE_DTYPE)
        guess->wish.dtype = value.dtype;
    else if (value.kind == VALUE_INT)
        grant_number(guess, left, op, value.integer);
    else if ((value.kind == VALUE_STRING || value.kind == VALUE_DEVICE) &&
             (is_attribute(left, ATTRIBUTE_TYPE) || is_attribute(left, ATTRIBUTE_DEVICE)))
        guess->wish.device = value.text;
}

static void visit(Guess *guess, const Expr *expr) {
    if (++guess->steps > MAX_STEPS)
        return;
    if (expr->kind == EXPR_BINARY && (expr->op >= OPERATOR_LESS || expr->op == OPERATOR_MODULO))
        grant(guess, expr->children[0], expr->op, expr->children[1]);
    if (expr->kind == EXPR_DEF)
        visit(guess, expr->global->body);
    for (uint32_t i = 0; i < expr->count; i++)
        visit(guess, expr->children[i]);
}

Wish wish_of_guards(const ExprVec *guards, Wish wish) {
    Guess guess = {wish, .multiple = 1};
    for (uint32_t i = 0; i < guards->count; i++)
        visit(&guess, guards->items[i]);
    int64_t side = (guess.wish.side + guess.multiple - 1) / guess.multiple * guess.multiple;
    guess.wish.side = side <= MAX_SIDE ? side : wish.side;
    return guess.wish;
}
