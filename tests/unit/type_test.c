#include "ops/builtin.h"
#include "tests/unit/support.h"

#define LIST(...)                                                                                  \
    value_items(VALUE_LIST, (Value[]){__VA_ARGS__}, COUNT_OF(((Value[]){__VA_ARGS__})))
#define N value_int

static Type fields(Value shape, Value strides) {
    return (Type){.kind = TYPE_TENSOR,
                  .count = shape.count,
                  .dtype = dtype_named("float32"),
                  .shape = shape.items,
                  .strides = strides.items,
                  .device = "cpu"};
}

static const Type *strided(Types *types, Value shape, Value strides) {
    Type type = fields(shape, strides);
    return type_intern(types, &type);
}

static const char *written(Types *types, const Type *type) {
    Text text = {.pool = types->pool};
    type_write(&text, type, true);
    return text_string(&text);
}

static Value value_type(const Type *type) {
    return (Value){.kind = VALUE_TYPE, .type = type};
}

static Value call(Types *types, const char *name, Value first, Value second) {
    Value arguments[] = {first, second, NONE_VALUE, NONE_VALUE, NONE_VALUE, NONE_VALUE};
    const TypeFunction *function = type_functions;
    while (!same_text(function->name, name))
        function++;
    return function->call(&(TypeScope){types, types->pool, NULL}, arguments);
}

static void finds_dtypes(void) {
    for (int code = 0; code <= 46; code++) {
        const Dtype *dtype = dtype_with_code(code);
        CU_ASSERT(dtype && dtype_named(dtype->name) == dtype &&
                  dtype_abbreviated(dtype->abbreviation, strlen(dtype->abbreviation)) == dtype);
    }
    ASSERT_TEXT(dtype_named("half")->abbreviation, "f16");
    CU_ASSERT_PTR_NULL(dtype_named("f16"));
    CU_ASSERT_PTR_NULL(dtype_abbreviated("f16", 2));
}

static void promotes_dtypes(void) {
    static const char *const cases[][3] = {
        {"uint8", "int8", "int16"},         {"float16", "bfloat16", "float32"},
        {"int64", "float16", "float16"},    {"bool", "uint8", "uint8"},
        {"float64", "cfloat", "cdouble"},   {"bfloat16", "chalf", "cfloat"},
        {"uint32", "float32", "float32"},   {"uint32", "int64", "none"},
        {"float8_e5m2", "float32", "none"}, {"qint8", "int8", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Dtype *a = dtype_named(cases[i][0]);
        const Dtype *b = dtype_named(cases[i][1]);
        CU_ASSERT_PTR_EQUAL(dtype_promote(a, b), dtype_named(cases[i][2]));
        CU_ASSERT_PTR_EQUAL(dtype_promote(b, a), dtype_named(cases[i][2]));
    }
}

POOL_TEST(interns_and_writes) {
    Types types;
    types_init(&types, pool);
    Value s0 = size_symbol(&types.sizes, "s0", 2);
    const Type *matrix = strided(&types, LIST(s0, N(8)), LIST(N(8), N(1)));
    CU_ASSERT_PTR_NULL(types.all.items[0]);
    CU_ASSERT_PTR_EQUAL(types.all.items[matrix->id], matrix);
    CU_ASSERT_PTR_EQUAL(strided(&types, LIST(s0, N(8)), LIST(N(8), N(1))), matrix);
    CU_ASSERT_EQUAL(size_less(s0, N(0)), TRUTH_NO);
    CU_ASSERT_PTR_EQUAL(strided(&types, LIST(UNKNOWN_VALUE), NONE_VALUE), types.unknown);

    Type more = *matrix;
    more.strides_assumed = true;
    more.offset = N(4);
    more.grad = GRAD_NEEDED;
    const Type *items[] = {matrix, type_intern(&types, &more), types.unknown,
                           type_intern(&types, &(Type){.kind = TYPE_SCALAR, .value = s0}),
                           type_intern(&types, &(Type){.kind = TYPE_NONE})};
    Type tuple = {.kind = TYPE_TUPLE, .count = COUNT_OF(items), .items = items};
    ASSERT_TEXT(written(&types, type_intern(&types, &tuple)),
                "(f32[s0, 8][8, 1]cpu, f32[s0, 8]cpu offset=4 grad, ?, Sym(s0), None)");
}

POOL_TEST(judges_contiguity) {
    Types types;
    types_init(&types, pool);
    Value u0 = size_symbol(&types.sizes, "u0", 2);
    Value padded = size_apply(&types.sizes, SIZE_MAXIMUM, u0, N(1));
    const struct {
        Value shape, strides;
        Truth contiguous;
    } cases[] = {
        {LIST(N(2), N(3)), LIST(N(3), N(1)), TRUTH_YES},
        {LIST(N(2), N(3)), LIST(N(1), N(2)), TRUTH_NO},
        {LIST(N(1), N(3)), LIST(N(9), N(1)), TRUTH_YES},
        {LIST(N(0), N(3)), LIST(N(9), N(9)), TRUTH_YES},
        {LIST(N(2), u0), LIST(padded, N(1)), TRUTH_YES},
        {LIST(u0, N(3)), LIST(N(9), N(1)), TRUTH_MAYBE},
        {LIST(N(2), N(3)), NONE_VALUE, TRUTH_MAYBE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CU_ASSERT_EQUAL(
            type_is_contiguous(&types, strided(&types, cases[i].shape, cases[i].strides)),
            cases[i].contiguous);
}

POOL_TEST(results_carry_doubt_about_strides) {
    Types types;
    types_init(&types, pool);
    Type guessed = *strided(&types, LIST(N(2), N(3)), LIST(N(3), N(1)));
    guessed.strides_assumed = true;
    Value assumed = value_type(type_intern(&types, &guessed));
    Value bare = value_type(strided(&types, LIST(N(2), N(3)), NONE_VALUE));
    CU_ASSERT(call(&types, "like", assumed, NONE_VALUE).type->strides_assumed);
    CU_ASSERT(call(&types, "pointwise", LIST(N(1), assumed), NONE_VALUE).type->strides_assumed);
    CU_ASSERT_PTR_NULL(call(&types, "like", bare, NONE_VALUE).type->strides);
    CU_ASSERT_PTR_NULL(call(&types, "pointwise", LIST(bare, assumed), NONE_VALUE).type->strides);
    CU_ASSERT_EQUAL(call(&types, "view_strides", bare, LIST(N(6))).kind, VALUE_UNKNOWN);
    CU_ASSERT_EQUAL(call(&types, "view_strides", bare, LIST(N(5))).kind, VALUE_NONE);
}

POOL_TEST(only_host_scalars_mix_devices) {
    Types types;
    types_init(&types, pool);
    const Type *vector = strided(&types, LIST(N(2)), LIST(N(1)));
    Type moved = *vector;
    moved.device = "cuda:0";
    Value remote = value_type(type_intern(&types, &moved));
    Value scalar = value_type(strided(&types, value_items(VALUE_LIST, NULL, 0), NONE_VALUE));
    ASSERT_TEXT(written(&types, call(&types, "pointwise", LIST(scalar, remote), NONE_VALUE).type),
                "f32[2][1]cuda:0 offset=0");
    CU_ASSERT_EQUAL(call(&types, "pointwise", LIST(value_type(vector), remote), NONE_VALUE).kind,
                    VALUE_UNKNOWN);
}

POOL_TEST(functions_take_any_arguments) {
    Types types;
    types_init(&types, pool);
    Value tensor = value_type(strided(&types, LIST(N(2)), LIST(N(1))));
    Value odd[] = {NONE_VALUE,
                   UNKNOWN_VALUE,
                   N(3),
                   value_text(VALUE_STRING, "x"),
                   value_type(types.unknown),
                   LIST(NONE_VALUE, tensor)};
    static const char *const names[] = {"broadcast",   "is_channels_last", "like",
                                        "pointwise",   "result_dtype",     "tensor",
                                        "view_strides"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (size_t j = 0; j < COUNT_OF(odd); j++)
            CU_ASSERT_EQUAL(call(&types, names[i], odd[j], odd[j]).kind, VALUE_UNKNOWN);
}

POOL_TEST(broadcasting_has_three_answers) {
    Types types;
    types_init(&types, pool);
    Value s0 = size_symbol(&types.sizes, "s0", 2);
    Value target = LIST(s0, N(4));
    CU_ASSERT(
        value_identical(call(&types, "broadcasts_to", LIST(s0, N(1)), target), value_bool(true)));
    CU_ASSERT(
        value_identical(call(&types, "broadcasts_to", LIST(N(3)), target), value_bool(false)));
    CU_ASSERT(
        value_identical(call(&types, "broadcasts_to", target, LIST(N(4))), value_bool(false)));
    CU_ASSERT_EQUAL(call(&types, "broadcasts_to", LIST(N(2), N(4)), target).kind, VALUE_UNKNOWN);
}

void add_type_tests(void) {
    CU_pSuite suite = CU_add_suite("type", NULL, NULL);
    CU_ADD_TEST(suite, finds_dtypes);
    CU_ADD_TEST(suite, promotes_dtypes);
    CU_ADD_TEST(suite, interns_and_writes);
    CU_ADD_TEST(suite, judges_contiguity);
    CU_ADD_TEST(suite, results_carry_doubt_about_strides);
    CU_ADD_TEST(suite, only_host_scalars_mix_devices);
    CU_ADD_TEST(suite, functions_take_any_arguments);
    CU_ADD_TEST(suite, broadcasting_has_three_answers);
}
