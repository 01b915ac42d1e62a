// Kinds that cannot fit, in a rule's guards and replacements. The evaluator takes such an
// expression as unknown, so the rule would silently never fire.
//
// This is a small type checker: it gives each expression a StaticKind, from the leaves up. Where
// that is not certain it is NOT_KNOWN, which is 0 and fits everywhere.
#include "check/common/quote.h"
#include "check/lint/lint.h"
#include "dsl/compile.h"

typedef enum StaticKind {
    NOT_KNOWN,
    A_TENSOR,
    A_NUMBER,
    A_LIST,
    A_STRING,
    A_DTYPE,
    A_DEVICE
} StaticKind;

static const char static_kind_words[][WORD_SIZE] = {
    [A_TENSOR] = "a Tensor", [A_NUMBER] = "a number", [A_LIST] = "a list",
    [A_STRING] = "a string", [A_DTYPE] = "a dtype",   [A_DEVICE] = "a device",
};

#define NO_TRUTH "a condition cannot see its values; ask about its shape or dtype"

typedef struct KindWalk {
    Pool *pool;
    const KnownBindings *bindings; // NULL in a def
    Table lets;                    // the StaticKind of each that has been walked
    bool tests_kinds; // after an `isinstance`, what does not fit may never be evaluated
} KindWalk;

static StaticKind kind_of(KindWalk *walk, const Expr *expr);

static StaticKind report_mismatch(KindWalk *walk, const Expr *expr, StaticKind kind,
                                  const char *why) {
    if (!walk->tests_kinds)
        report_add(walk->pool->report, SEVERITY_ERROR, syntax_place(expr->syntax),
                   "`%s` is %s, but %s", quote_syntax(walk->pool, expr->syntax),
                   static_kind_words[kind], why);
    return NOT_KNOWN;
}

static StaticKind kind_of_constant(Value value) {
    if (value_is_number(value))
        return A_NUMBER;
    if (value_is_sequence(value))
        return A_LIST;
    if (value.kind == VALUE_STRING)
        return A_STRING;
    return value.kind == VALUE_DTYPE ? A_DTYPE : NOT_KNOWN;
}

static StaticKind kind_of_bits(uint32_t kinds) {
    if (kinds == KIND_TENSOR)
        return A_TENSOR;
    if (!(kinds & ~(uint32_t)KIND_SCALAR))
        return A_NUMBER;
    if (kinds == KIND_STRING)
        return A_STRING;
    return kinds == KIND_DTYPE ? A_DTYPE : NOT_KNOWN;
}

static StaticKind kind_of_attribute(KindWalk *walk, const Expr *expr, StaticKind object) {
    Attribute attribute = expr->attribute;
    StaticKind owner = NOT_KNOWN;
    if (attribute_owner(attribute) == OWNER_TENSOR)
        owner = A_TENSOR;
    else if (attribute_owner(attribute) == OWNER_DTYPE)
        owner = A_DTYPE;
    else if (attribute == ATTRIBUTE_TYPE && object != A_STRING)
        owner = A_DEVICE;
    if (object && owner && object != owner)
        return report_mismatch(walk, expr->children[0], object,
                               pool_format(walk->pool, "only %s has `.%s`",
                                           static_kind_words[owner], attribute_names[attribute]));
    switch (attribute) {
    case ATTRIBUTE_SHAPE:
    case ATTRIBUTE_STRIDES:
    case ATTRIBUTE_USERS:
        return A_LIST;
    case ATTRIBUTE_DTYPE:
        return A_DTYPE;
    case ATTRIBUTE_DEVICE:
        return A_DEVICE;
    case ATTRIBUTE_TYPE:
        return A_STRING;
    default:
        return attribute_owner(attribute) == OWNER_SLICE ? NOT_KNOWN : A_NUMBER;
    }
}

static bool is_numeric(StaticKind kind) {
    return kind == A_TENSOR || kind == A_NUMBER;
}

static bool is_text(StaticKind kind) {
    return kind == A_STRING || kind == A_DEVICE;
}

static bool operands_fit(Operator op, StaticKind a, StaticKind b) {
    if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL)
        return a != A_TENSOR && (a == b || (is_text(a) && is_text(b)));
    if (is_numeric(a) && is_numeric(b))
        return true;
    if (op == OPERATOR_MULTIPLY)
        return (a == A_LIST && b == A_NUMBER) || (a == A_NUMBER && b == A_LIST);
    return a == b && (a == A_LIST || a == A_STRING) &&
           (op == OPERATOR_ADD || operator_is_ordering(op));
}

static StaticKind kind_of_binary(KindWalk *walk, const Expr *expr, StaticKind a, StaticKind b) {
    Operator op = expr->op;
    if ((op == OPERATOR_IN || op == OPERATOR_NOT_IN) && b && b != A_LIST && b != A_STRING)
        return report_mismatch(walk, expr->children[1], b, "`in` needs a list or a string");
    if (op == OPERATOR_AND && a == A_TENSOR)
        return report_mismatch(walk, expr->children[0], a, NO_TRUTH);
    if (op == OPERATOR_AND && b == A_TENSOR && a == A_NUMBER)
        return A_TENSOR;
    bool equates = op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL;
    if (!a || !b || !(equates || operator_applies_to_tensors(op)))
        return NOT_KNOWN;
    if (a == A_TENSOR && b == A_TENSOR && equates)
        return report_mismatch(walk, expr->children[0], a, "tensors are compared with `is`");
    if (!operands_fit(op, a, b))
        return report_mismatch(
            walk, expr->children[0], a,
            pool_format(walk->pool, "`%s` is %s, and the operator cannot take the two",
                        quote_syntax(walk->pool, expr->children[1]->syntax), static_kind_words[b]));
    if (a == A_TENSOR || b == A_TENSOR)
        return A_TENSOR;
    if (operator_is_comparison(op))
        return A_NUMBER;
    return b == A_LIST ? A_LIST : a;
}

static bool parameter_takes(const Op *op, uint32_t place, StaticKind kind) {
    const Parameter *parameter = &op->signature.parameters[place];
    if (parameter->kind == PARAMETER_ANY || parameter->kind == PARAMETER_OBJECT)
        return true;
    switch (kind) {
    case A_TENSOR: // a rank-0 tensor may stand for a number
        if (parameter->kind == PARAMETER_TENSOR)
            return !parameter->is_list;
        return parameter_kind_is_number(parameter->kind);
    case A_NUMBER:
        return parameter->kind != PARAMETER_STRING &&
               (parameter->kind != PARAMETER_TENSOR || (kinds_taken(op, place) & KIND_SCALAR));
    case A_LIST:
        return parameter->is_list;
    case A_DTYPE:
        return parameter->kind == PARAMETER_DTYPE;
    default:
        return parameter->kind == PARAMETER_STRING || parameter->kind == PARAMETER_DEVICE;
    }
}

// Whether some overload takes such an argument, under its keyword or else at its position.
static bool op_takes(const OpRef *ref, const char *keyword, uint32_t position, StaticKind kind) {
    bool has_place = false;
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        for (uint32_t place = 0; ref_covers(ref, &op->ref) && place < op->signature.count;
             place++) {
            if (keyword ? !same_text(keyword, op->signature.parameters[place].name)
                        : place != position)
                continue;
            if (parameter_takes(op, place, kind))
                return true;
            has_place = true;
        }
    }
    return !has_place;
}

static void walk_call(KindWalk *walk, const Expr *call) {
    const Expr *callee = call->children[0];
    bool is_known = callee->kind == EXPR_CONSTANT && callee->constant.kind == VALUE_OP;
    for (uint32_t i = 1; i < call->count; i++) {
        const Expr *argument = call->children[i];
        const char *keyword = argument->kind == EXPR_KEYWORD ? argument->name : NULL;
        is_known &= argument->kind != EXPR_STAR;
        argument = keyword ? argument->children[0] : argument;
        StaticKind kind = kind_of(walk, argument);
        if (kind && is_known && !op_takes(callee->constant.pointer, keyword, i - 1, kind))
            report_mismatch(walk, argument, kind,
                            pool_format(walk->pool, "%s takes no such argument there",
                                        quote_op(walk->pool, callee->constant.pointer)));
    }
}

static bool extern_takes(const Parameter *parameter, StaticKind kind) {
    if (parameter->kind == PARAMETER_ANY || parameter->kind == PARAMETER_OBJECT)
        return true;
    return parameter->is_list ? kind == A_LIST || parameter->length : kind != A_LIST;
}

static void walk_extern(KindWalk *walk, const Expr *call) {
    for (uint32_t i = 0; i < call->count; i++) {
        const Parameter *parameter = &call->global->signature.parameters[i];
        StaticKind kind = kind_of(walk, call->children[i]);
        if (kind && !extern_takes(parameter, kind))
            report_mismatch(walk, call->children[i], kind,
                            pool_format(walk->pool, "'%s' takes %s there", call->global->name,
                                        parameter->type));
    }
}

static StaticKind kind_of_index(KindWalk *walk, const Expr *expr, StaticKind object,
                                StaticKind index) {
    const Expr *of = expr->children[0];
    if (object == A_NUMBER || object == A_DTYPE)
        return report_mismatch(walk, of, object, "it is indexed");
    if (object == A_LIST && index && index != A_NUMBER)
        return report_mismatch(walk, expr->children[1], index, "a list's index is a number");
    bool has_sizes = of->kind == EXPR_ATTRIBUTE &&
                     (of->attribute == ATTRIBUTE_SHAPE || of->attribute == ATTRIBUTE_STRIDES);
    return has_sizes && index == A_NUMBER ? A_NUMBER : NOT_KNOWN;
}

static StaticKind kind_of_unary(KindWalk *walk, const Expr *expr, StaticKind operand) {
    if (expr->op == OPERATOR_NOT)
        return operand == A_TENSOR ? report_mismatch(walk, expr->children[0], operand, NO_TRUTH)
                                   : A_NUMBER;
    if (operand && !is_numeric(operand))
        return report_mismatch(walk, expr->children[0], operand,
                               "the operator needs a number or a Tensor");
    return operand;
}

static StaticKind kind_of_let(KindWalk *walk, const Expr *expr) {
    const Expr *value = expr->children[0];
    uint64_t key = hash_mix(0, (uintptr_t)value);
    const StaticKind *known = table_get(&walk->lets, key);
    if (known)
        return *known;
    StaticKind kind = kind_of(walk, value);
    table_add(walk->pool, &walk->lets, key, pool_copy(walk->pool, &kind, sizeof kind));
    return kind;
}

static StaticKind kind_of_operation(KindWalk *walk, const Expr *expr) {
    StaticKind parts[2] = {NOT_KNOWN, NOT_KNOWN};
    // The value of a conditional or a comprehension is written before its conditions.
    uint32_t start = expr->kind == EXPR_IF || expr->kind == EXPR_EACH;
    for (uint32_t i = 0; i < expr->count; i++) {
        StaticKind kind = kind_of(walk, expr->children[(start + i) % expr->count]);
        if (i < COUNT_OF(parts))
            parts[i] = kind;
    }
    switch (expr->kind) {
    case EXPR_LIST:
    case EXPR_EACH:
        return A_LIST;
    case EXPR_ATTRIBUTE:
        return kind_of_attribute(walk, expr, parts[0]);
    case EXPR_BINARY:
        return kind_of_binary(walk, expr, parts[0], parts[1]);
    case EXPR_INDEX:
        return kind_of_index(walk, expr, parts[0], parts[1]);
    case EXPR_UNARY:
        return kind_of_unary(walk, expr, parts[0]);
    case EXPR_IF:
        return parts[0] == A_TENSOR ? report_mismatch(walk, expr->children[1], A_TENSOR, NO_TRUTH)
                                    : NOT_KNOWN;
    case EXPR_FOR:
        if (parts[0] == A_NUMBER || parts[0] == A_DTYPE)
            return report_mismatch(walk, expr->children[0], parts[0], "`for` needs a list");
        return NOT_KNOWN;
    case EXPR_BUILTIN:
        if (!same_text(expr->builtin->name, "len"))
            return NOT_KNOWN;
        if (parts[0] == A_NUMBER || parts[0] == A_DTYPE)
            return report_mismatch(walk, expr->children[0], parts[0], "`len` needs a list");
        return A_NUMBER;
    default:
        return NOT_KNOWN;
    }
}

static StaticKind kind_of(KindWalk *walk, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_CONSTANT:
        return kind_of_constant(expr->constant);
    case EXPR_SLOT:
        return walk->bindings ? kind_of_bits(walk->bindings->kinds[expr->slot]) : NOT_KNOWN;
    case EXPR_LAZY:
        return kind_of_let(walk, expr);
    case EXPR_IS_KIND:
        walk->tests_kinds = true;
        return A_NUMBER;
    case EXPR_APPLY:
        walk_call(walk, expr);
        return NOT_KNOWN;
    case EXPR_EXTERN:
        walk_extern(walk, expr);
        return NOT_KNOWN;
    default:
        return kind_of_operation(walk, expr);
    }
}

static bool gives_one_tensor(const Pattern *root) {
    root = pattern_core(root);
    if (root->kind == PATTERN_EITHER)
        return gives_one_tensor(root->children[0]) && gives_one_tensor(root->children[1]);
    for (uint32_t i = 0; root->kind == PATTERN_CALL && i < root->call->count; i++) {
        const Op *op = root->call->variants[i].op;
        if (op->result_count != 1 || op->results[0].kind != PARAMETER_TENSOR ||
            op->results[0].is_list)
            return false;
    }
    return root->kind == PATTERN_CALL;
}

static bool gives_a_tuple(const Expr *expr) {
    const Expr *callee = expr->kind == EXPR_APPLY ? expr->children[0] : NULL;
    if (!callee || callee->kind != EXPR_CONSTANT || callee->constant.kind != VALUE_OP)
        return false;
    const OpRef *ref = callee->constant.pointer;
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        if (ref_covers(ref, &op->ref) && op->result_count < 2 && call_fits(expr->syntax, op, NULL))
            return false;
    }
    return true;
}

void lint_kinds(Pool *pool, const Rule *rule, const KnownBindings *bindings) {
    KindWalk walk = {.pool = pool, .bindings = bindings};
    for (uint32_t i = 0; i < rule->guards.count; i++)
        if (kind_of(&walk, rule->guards.items[i]) == A_TENSOR)
            report_mismatch(&walk, rule->guards.items[i], A_TENSOR, NO_TRUTH);
    for (uint32_t i = 0; i < rule->replacements.count; i++) {
        const Expr *replacement = rule->replacements.items[i];
        StaticKind kind = kind_of(&walk, replacement);
        bool may_give_all = kind == A_LIST && replacement->kind != EXPR_ATTRIBUTE;
        if (i >= rule->root_count || !gives_one_tensor(rule->roots[i].pattern))
            continue;
        if (kind && kind != A_TENSOR && !may_give_all)
            report_mismatch(&walk, replacement, kind, "it replaces a Tensor");
        else if (rule->replacements.count == rule->root_count && gives_a_tuple(replacement))
            report_mismatch(&walk, replacement, A_LIST,
                            "it replaces a Tensor; pick one of its results");
    }
}

void lint_kinds_in_def(Pool *pool, const Global *def) {
    kind_of(&(KindWalk){.pool = pool}, def->body);
}
