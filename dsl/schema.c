// Schemas: parameter lists in PyTorch's syntax.
#include <stdlib.h>

#include "dsl/compile.h"

static const struct {
    char name[14];
    ParameterKind kind;
} type_names[] = {
    {"Tensor", PARAMETER_TENSOR},    {"Scalar", PARAMETER_SCALAR},
    {"int", PARAMETER_INT},          {"SymInt", PARAMETER_INT},
    {"DeviceIndex", PARAMETER_INT},  {"float", PARAMETER_REAL},
    {"SymFloat", PARAMETER_REAL},    {"bool", PARAMETER_BOOL},
    {"SymBool", PARAMETER_BOOL},     {"str", PARAMETER_STRING},
    {"Dimname", PARAMETER_STRING},   {"ScalarType", PARAMETER_DTYPE},
    {"dtype", PARAMETER_DTYPE},      {"Device", PARAMETER_DEVICE},
    {"device", PARAMETER_DEVICE},    {"Layout", PARAMETER_LAYOUT},
    {"complex", PARAMETER_SCALAR},   {"MemoryFormat", PARAMETER_MEMORY_FORMAT},
    {"Generator", PARAMETER_OBJECT}, {"Storage", PARAMETER_OBJECT},
    {"Stream", PARAMETER_OBJECT},
};

const char *schema_type_name(size_t index) {
    return index < COUNT_OF(type_names) ? type_names[index].name : NULL;
}

static ParameterKind kind_named(const char *name, size_t size) {
    for (size_t i = 0; size < sizeof type_names[0].name && i < COUNT_OF(type_names); i++)
        if (!type_names[i].name[size] && memcmp(type_names[i].name, name, size) == 0)
            return type_names[i].kind;
    return PARAMETER_ANY;
}

// A name that is one letter from a known one is a slip, not a class of the host's.
static void check_type_name(Pool *pool, const Syntax *type, const char *name, size_t size) {
    Suggestion suggestion = {.wrong = pool_string(pool, name, size)};
    for (size_t i = 0; size > 4 && i < COUNT_OF(type_names); i++)
        suggestion_offer(&suggestion, type_names[i].name);
    if (suggestion.best && suggestion.distance == 1)
        suggestion_report(pool, &suggestion, SEVERITY_ERROR, syntax_place(type),
                          pool_format(pool, "unknown type '%s'", suggestion.wrong));
}

static uint32_t alias_named(const char *name) {
    size_t size = strcspn(name, "!|-,)");
    return size > 1 ? (uint32_t)hash_bytes(name, size) | 1U << 31U : (unsigned char)*name;
}

void parameter_read_type(Pool *pool, const Syntax *type, Parameter *parameter) {
    parameter->type = type->kind == SYNTAX_TYPE ? type->text : "Any";
    const char *at = parameter->type;
    if (starts_with(at, "list")) {
        parameter->is_list = true;
        at += at[4] == '[' ? 5 : 4;
    }
    size_t size = strcspn(at, "([]?!");
    parameter->kind = kind_named(at, size);
    parameter->symbolic = starts_with(at, "Sym") || parameter->kind == PARAMETER_SCALAR;
    if (parameter->kind == PARAMETER_ANY) {
        check_type_name(pool, type, at, size);
        return;
    }
    for (at += size; *at; at++) {
        if (*at == '(' && at[1] != '!') {
            parameter->alias = alias_named(at + 1);
        } else if (*at == '!') {
            parameter->written = true;
        } else if (*at == '?') {
            parameter->optional = true;
        } else if (*at == '[') {
            parameter->kind = parameter->is_list ? PARAMETER_ANY : parameter->kind;
            parameter->is_list = true;
            parameter->items_optional = parameter->optional;
            parameter->optional = false;
            unsigned long length = strtoul(at + 1, NULL, 10);
            parameter->length = length <= MAX_PARAMETERS ? (uint32_t)length : 0;
        }
    }
}

// The constants that schemas name without `torch.`.
static Value named_default(Pool *pool, const Parameter *parameter, const char *name) {
    const Dtype *dtype = dtype_named(name);
    if (parameter->kind == PARAMETER_DTYPE && dtype)
        return value_dtype(dtype);
    if (parameter->kind == PARAMETER_LAYOUT || parameter->kind == PARAMETER_MEMORY_FORMAT)
        return value_text(VALUE_NAME, pool_format(pool, "torch.%s", name));
    return same_text(name, "Mean") ? value_int(1) : (Value){0};
}

static Value numbered_default(const Parameter *parameter, Value number) {
    static const char formats[][24] = {"torch.contiguous_format", "torch.preserve_format",
                                       "torch.channels_last", "torch.channels_last_3d"};
    if (parameter->kind == PARAMETER_DTYPE && dtype_with_code(number.integer))
        return value_dtype(dtype_with_code(number.integer));
    if (parameter->kind == PARAMETER_LAYOUT && number.integer == 0)
        return value_text(VALUE_NAME, "torch.strided");
    if (parameter->kind == PARAMETER_MEMORY_FORMAT && (uint64_t)number.integer < COUNT_OF(formats))
        return value_text(VALUE_NAME, formats[number.integer]);
    return number;
}

static Value read_default(OpTable *ops, const Parameter *parameter, const Syntax *syntax) {
    if (syntax->kind == SYNTAX_EMPTY)
        return (Value){0};
    if (syntax->kind == SYNTAX_NAME && !same_text(syntax->text, "None")) {
        Value named = named_default(ops->pool, parameter, syntax->text);
        if (named.kind != VALUE_UNSET)
            return named;
    }
    Compiler compiler = {.pool = ops->pool, .ops = ops, .globals = &(Table){0}};
    Value value = compile_constant(&(Scope){.compiler = &compiler}, syntax);
    if (value.kind == VALUE_INT)
        value = numbered_default(parameter, value);
    return parameter_normalize(ops->pool, parameter, value);
}

static bool names_dimension(const char *name) {
    static const char names[][10] = {"dim", "dims", "dim0", "dim1", "dim2", "start_dim", "end_dim"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (same_text(names[i], name))
            return true;
    return false;
}

void signature_read(OpTable *ops, const Syntax *parameters, Signature *signature) {
    Pool *pool = ops->pool;
    uint32_t most = syntax_count(parameters);
    if (most > MAX_PARAMETERS)
        report_fail(pool->report, syntax_place(parameters), "more parameters than the limit of %d",
                    MAX_PARAMETERS);
    *signature = (Signature){.parameters = POOL_ARRAY(pool, Parameter, most)};
    uint32_t errors = pool->report->errors;
    bool keyword_only = false;
    FOR_EACH_CHILD (parameters, syntax) {
        const char *name = syntax->text;
        signature->variadic |= same_text(name, "...");
        keyword_only |= same_text(name, "*");
        if (same_text(name, "...") || same_text(name, "*"))
            continue;
        Parameter parameter = {.takes_rest = name[0] == '*', .keyword_only = keyword_only};
        parameter.name = name + parameter.takes_rest;
        if (name[0] && signature_find(signature, parameter.name) >= 0)
            report_add(pool->report, SEVERITY_ERROR, syntax_place(syntax), "'%s' is named twice",
                       parameter.name);
        parameter_read_type(pool, syntax->first, &parameter);
        parameter.fallback = read_default(ops, &parameter, syntax->last);
        parameter.optional |= parameter.fallback.kind == VALUE_NONE;
        if (parameter.kind == PARAMETER_INT && names_dimension(name))
            parameter.role = ROLE_DIM;
        signature->positional += !keyword_only;
        signature->parameters[signature->count++] = parameter;
        keyword_only |= parameter.takes_rest;
    }
    if (pool->report->errors > errors)
        report_leave(pool->report);
}

void op_write(Text *out, const Op *op) {
    const Signature *signature = &op->signature;
    const char *name = same_text(op->overload, "default") ? op->ref.family->name : op->name;
    text_format(out, "%s(", op_dotted(out->pool, name));
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        text_format(out, "%s%s%s %s", i ? ", " : "", i == signature->positional ? "*, " : "",
                    parameter->type, parameter->name);
        if (parameter->fallback.kind != VALUE_UNSET) {
            text_char(out, '=');
            describe_value(out, NULL, parameter->fallback);
        }
    }
    text_char(out, ')');
}
