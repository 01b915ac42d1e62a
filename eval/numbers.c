// The built-in functions of one number: conversions, and those of Python's `math`.
#include <math.h>

#include "eval/eval.h"

#define NO_NUMBER "this is no constant number"

static Value to_whole(Evaluator *evaluator, const Expr *expr, Value value, double (*how)(double)) {
    Value number = as_number(evaluator, value);
    if (number.kind == VALUE_SIZE)
        return number;
    if (!value_is_number(number) || (number.kind == VALUE_REAL && !(fabs(number.real) < 0x1p63)))
        return unknown_because(evaluator, expr, "this is no number that fits 64 bits");
    return value_int(number.kind == VALUE_REAL ? (int64_t)how(number.real) : number.integer);
}

static Value apply_real(Evaluator *evaluator, const Expr *expr, Value value,
                        double (*function)(double)) {
    Value number = as_number(evaluator, value);
    if (number.kind == VALUE_SIZE && function == sqrt)
        return apply_binary(evaluator, expr, OPERATOR_POWER, number, value_real(0.5));
    if (!value_is_number(number))
        return unknown_because(evaluator, expr, NO_NUMBER);
    double result = function(real_of(number));
    return isfinite(result) || !isfinite(real_of(number))
               ? value_real(result)
               : unknown_because(evaluator, expr, NOT_FINITE);
}

static Value to_real(Evaluator *evaluator, const Expr *expr, Value value) {
    if (value.kind == VALUE_STRING && same_text(value.text, "nan"))
        return value_real(NAN);
    if (value.kind == VALUE_STRING && same_text(value.text + (value.text[0] == '-'), "inf"))
        return value_real(value.text[0] == '-' ? -INFINITY : INFINITY);
    return is_tensor(evaluator, value)
               ? unknown_because(evaluator, expr, NO_NUMBER)
               : apply_binary(evaluator, expr, OPERATOR_MULTIPLY, value, value_real(1));
}

Value convert_number(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    static const struct {
        const char *name;
        double (*function)(double);
        bool gives_integer;
    } functions[] = {
        {"int", trunc, true},      {"round", nearbyint, true}, {"math.floor", floor, true},
        {"math.ceil", ceil, true}, {"math.sqrt", sqrt, false}, {"math.exp", exp, false},
        {"math.log", log, false},  {"math.log2", log2, false},
    };
    (void)count;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (same_text(functions[i].name, expr->builtin->name))
            return (functions[i].gives_integer ? to_whole : apply_real)(
                evaluator, expr, arguments[0], functions[i].function);
    return to_real(evaluator, expr, arguments[0]);
}

Value math_constant(const char *name) {
    static const struct {
        char name[4];
        double value;
    } constants[] = {
        {"pi", 3.141592653589793}, {"e", 2.718281828459045}, {"inf", INFINITY}, {"nan", NAN}};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (same_text(constants[i].name, name))
            return value_real(constants[i].value);
    return (Value){0};
}
