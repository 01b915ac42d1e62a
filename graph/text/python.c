#include "graph/text/python.h"

#include "base/text.h"

static const PythonOperator operators[] = {
    [OPERATOR_ADD] = {"operator.add", "operator.iadd", "+", 2},
    [OPERATOR_SUBTRACT] = {"operator.sub", "operator.isub", "-", 2},
    [OPERATOR_MULTIPLY] = {"operator.mul", "operator.imul", "*", 2},
    [OPERATOR_DIVIDE] = {"operator.truediv", "operator.itruediv", "/", 2},
    [OPERATOR_FLOOR_DIVIDE] = {"operator.floordiv", "operator.ifloordiv", "//", 2},
    [OPERATOR_MODULO] = {"operator.mod", "operator.imod", "%", 2},
    [OPERATOR_POWER] = {"operator.pow", "operator.ipow", "**", 2},
    [OPERATOR_MATMUL] = {"operator.matmul", "operator.imatmul", "@", 2},
    [OPERATOR_BIT_OR] = {"operator.or_", "operator.ior", "|", 2},
    [OPERATOR_BIT_AND] = {"operator.and_", "operator.iand", "&", 2},
    [OPERATOR_BIT_XOR] = {"operator.xor", "operator.ixor", "^", 2},
    [OPERATOR_SHIFT_LEFT] = {"operator.lshift", "operator.ilshift", "<<", 2},
    [OPERATOR_SHIFT_RIGHT] = {"operator.rshift", "operator.irshift", ">>", 2},
    [OPERATOR_LESS] = {"operator.lt", NULL, "<", 2},
    [OPERATOR_LESS_EQUAL] = {"operator.le", NULL, "<=", 2},
    [OPERATOR_GREATER] = {"operator.gt", NULL, ">", 2},
    [OPERATOR_GREATER_EQUAL] = {"operator.ge", NULL, ">=", 2},
    [OPERATOR_EQUAL] = {"operator.eq", NULL, "==", 2},
    [OPERATOR_NOT_EQUAL] = {"operator.ne", NULL, "!=", 2},
    [OPERATOR_NEGATE] = {"operator.neg", NULL, "-", 1},
    [OPERATOR_INVERT] = {"operator.invert", NULL, "~", 1},
    [OPERATOR_PLUS] = {"operator.pos", NULL, "+", 1},
    [OPERATOR_IS] = {"operator.is_", NULL, NULL, 2},
    [OPERATOR_IS_NOT] = {"operator.is_not", NULL, NULL, 2},
    [OPERATOR_NOT] = {"operator.not_", NULL, NULL, 1},
};

const PythonOperator *python_operator(Operator op) {
    return &operators[op];
}

const PythonOperator *python_operator_called(const char *target) {
    if (!starts_with(target, "operator."))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        const PythonOperator *known = &operators[i];
        if ((known->target && same_text(known->target, target)) ||
            (known->in_place && same_text(known->in_place, target)))
            return known;
    }
    return NULL;
}

bool is_among(const char *word, size_t size, const char *words) {
    for (const char *at = words; at[1]; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, word, size) == 0 && at[size + 1] == ' ')
            return true;
    return false;
}

bool is_identifier(const char *text, size_t size) {
    return is_python_word(text, size) && !is_python_keyword(text, size);
}

bool is_builtin(const char *name) {
    return is_among(name, strlen(name),
                    " abs all any ascii bin callable chr compile delattr dir divmod enumerate eval "
                    "exec filter format getattr globals hasattr hash hex id input isinstance "
                    "issubclass iter len locals map max min next oct open ord pow print range repr "
                    "reversed round setattr sorted sum super vars zip ");
}

bool is_standard_global(const char *name, size_t size) {
    return is_among(name, size,
                    " torch self operator _operator math builtins pytree fx_pytree F nn aten prims "
                    "np numpy device inf nan NoneType Ellipsis NotImplemented bool bytes complex "
                    "dict float frozenset int list object set slice str tuple type ");
}

static bool is_capital(char c) {
    return c >= 'A' && c <= 'Z';
}

// Neither `X.T` nor `L_x_.T` is one.
bool looks_like_enum_member(const char *path) {
    const char *dot = strchr(path, '.');
    if (!dot)
        return false;
    if (is_capital(dot[1]) && is_capital(dot[2]))
        return true;
    return is_capital(path[*path == '_']) && dot - path > 2 && dot[-1] != '_';
}

bool is_constructor(const char *target) {
    if (starts_with(target, "torch.return_types.") ||
        is_among(target, strlen(target), " torch.Size complex frozenset range set "))
        return true;
    const char *word = strrchr(target, '_') ? strrchr(target, '_') + 1 : target;
    return *word >= 'A' && *word <= 'Z' && !strpbrk(target, ".:");
}
