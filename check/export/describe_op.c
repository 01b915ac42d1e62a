// Ops and their parameters, as JSON.
#include "check/export/describe_rules.h"

const char *describe_kind(const Parameter *parameter) {
    static const char words[PARAMETER_OBJECT + 1][14] = {
        "any", "Tensor", "Scalar", "int",    "float",         "bool",
        "str", "dtype",  "device", "layout", "memory_format", "object",
    };
    return words[parameter->kind];
}

static void write_parameter(Text *out, const Parameter *parameter) {
    json_open(out, NULL, '{');
    json_string(out, "name", parameter->name);
    json_string(out, "kind", describe_kind(parameter));
    json_integer(out, "length", parameter->length);
    json_bool(out, "is_list", parameter->is_list);
    json_bool(out, "is_dim", parameter->role == ROLE_DIM);
    json_bool(out, "optional", parameter->optional);
    json_bool(out, "keyword_only", parameter->keyword_only);
    json_bool(out, "written", parameter->written);
    if (parameter->fallback.kind != VALUE_UNSET)
        describe_constant(out, "default", parameter->fallback);
    json_close(out, '}');
}

void describe_op(Text *out, const Op *op) {
    json_open(out, NULL, '{');
    json_string(out, "name", op->name);
    json_bool(out, "adds_dim", op->possible_tags & TAG_ADDS_DIM);
    json_bool(out, "wraps_numbers", op->possible_tags & TAG_WRAPS_NUMBERS);
    json_bool(out, "needs_wrapper", op_needs_wrapper(op));
    json_open(out, "parameters", '[');
    for (uint32_t i = 0; i < op->signature.count; i++)
        write_parameter(out, &op->signature.parameters[i]);
    json_close(out, ']');
    json_close(out, '}');
}
