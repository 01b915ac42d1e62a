// The words that expressions use for stages and attributes.
#include "ops/expr.h"

const char stage_names[STAGE_COUNT][WORD_SIZE] = {"pre_grad", "joint", "post_grad"};

const char attribute_names[ATTRIBUTE_COUNT][16] = {
    "shape",  "strides",       "offset",        "rank",       "numel",     "dtype",
    "device", "is_contiguous", "requires_grad", "is_input",   "is_static", "is_constant",
    "users",  "is_float",      "is_integer",    "is_complex", "is_bool",   "itemsize",
    "type",   "start",         "stop",          "step"};
