#include "graph/text/read.h"
#include "tests/unit/support.h"

static const Type *read_text(Types *types, const char *text) {
    return type_read(types, text, strlen(text));
}

static const char *written(Types *types, const Type *type) {
    Text text = {.pool = types->pool};
    type_write(&text, type, true);
    return text_string(&text);
}

POOL_TEST(reads_what_is_written) {
    static const char *const texts[] = {
        "f32[]",
        "f32[][]cpu",
        "bf16[s0, 8][8, 1]cuda:0",
        "i64[2*s0 + 1, s0**2, (s0//2), Mod(s0, 2)]",
        "f16[4][1]cpu offset=2*s0 + 1 grad layout=sparse_coo",
        "b8[4] nograd",
        "f32[CeilToInt(IntTrueDiv(s0, 2)), 2*(s0/2)]",
        "Sym(s0)",
        "Sym(-3)",
        "Sym(-0.5)",
        "Sym(True)",
        "(f32[2]cpu grad, (None,), ?, (), Sym(u0))",
        "None",
        "?",
    };
    Types types;
    types_init(&types, pool);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const Type *type = read_text(&types, texts[i]);
        CU_ASSERT_PTR_NOT_NULL(type);
        ASSERT_TEXT(written(&types, type), texts[i]);
    }
}

POOL_TEST(equal_sizes_make_one_type) {
    static const char *const pairs[][2] = {
        {"f32[2*(s0 + 1), s1*s0]", "f32[s0+s0+2,s0*s1]"},
        {"f32[Max(1, u0)]", "f32[max(1, u0)]"},
        {"f32[FloorDiv(s0, 2), PythonMod(s0, 3)]", "f32[s0//2, s0 % 3]"},
        {"f32[-s0**2 + 2*s0*s0]", "f32[s0**2]"},
        {"f32[s0/2 + 1]", "f32[(s0/2 + 1)]"},
        {"Parameter(f32[4][1]cpu)", "f32[4][1]cpu"},
        {"TwoTensor(f32[4][1]cpu)", "f32[4][1]cpu layout=TwoTensor"},
    };
    Types types;
    types_init(&types, pool);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        CU_ASSERT_PTR_NOT_NULL(read_text(&types, pairs[i][0]));
        CU_ASSERT_PTR_EQUAL(read_text(&types, pairs[i][0]), read_text(&types, pairs[i][1]));
    }
    CU_ASSERT_PTR_NOT_EQUAL(read_text(&types, "f32[s0/2]"), read_text(&types, "f32[s0//2]"));
    CU_ASSERT_PTR_NOT_EQUAL(read_text(&types, "DTensor(f32[4], S(0))"),
                            read_text(&types, "DTensor(f32[4], R)"));
}

POOL_TEST(tells_kinds_of_scalar) {
    static const char *const scalars[][2] = {
        {"Sym(2*s0)", "int64"},
        {"Sym(TruncToInt(0.5*ToFloat(s0)))", "int64"},
        {"Sym(99999999999999999999)", "int64"},
        {"Sym(Eq(s0, 2))", "bool"},
        {"Sym(u0 >= 0)", "bool"},
        {"Sym((u0 < 4) & ~Ne(s0, 1))", "bool"},
        {"Sym(zf0)", "float64"},
        {"Sym(1e-05)", "float64"},
        {"Sym(IntTrueDiv(s0, 2))", "float64"},
        {"Sym(Max(0.0, zuf1) + 1)", "float64"},
        {"Sym(OpaqueUnaryFn_sqrt(ToFloat(s0)))", "float64"},
        {"Sym(float)", "float64"},
    };
    Types types;
    types_init(&types, pool);
    for (size_t i = 0; i < COUNT_OF(scalars); i++) {
        const Type *type = read_text(&types, scalars[i][0]);
        ASSERT_TEXT(type && type->kind == TYPE_SCALAR ? type->dtype->name : "", scalars[i][1]);
    }
}

static const char *repeated(Pool *pool, const char *start, const char *part, const char *end) {
    Text text = {.pool = pool};
    text_put(&text, start);
    for (int i = 0; i < 100000; i++)
        text_put(&text, part);
    text_put(&text, end);
    return text_string(&text);
}

POOL_TEST(refuses_what_is_no_type) {
    const char *texts[] = {
        "",
        "Tensor",
        "f33[2]",
        "f32[2",
        "f32[2][1, 1]",
        "f32[0.5]",
        "f32[2]cpu cuda",
        "Sym()",
        "Sym(s0",
        "(f32[2]",
        "Two(None)",
        "Two(f32[2]",
        repeated(pool, "f32[", "1, ", "1]"),
        repeated(pool, "f32[", "(", "1]"),
        repeated(pool, "Sym(", "-", "1)"),
        repeated(pool, "", "(", ""),
    };
    Types types;
    types_init(&types, pool);
    for (size_t i = 0; i < 2 * COUNT_OF(texts); i++) // the second time is from the cache
        CU_ASSERT_PTR_NULL(read_text(&types, texts[i % COUNT_OF(texts)]));
    CU_ASSERT_PTR_NULL(type_read(&types, "None\0", 5));
}

void add_annotation_tests(void) {
    CU_pSuite suite = CU_add_suite("annotation", NULL, NULL);
    CU_ADD_TEST(suite, reads_what_is_written);
    CU_ADD_TEST(suite, equal_sizes_make_one_type);
    CU_ADD_TEST(suite, tells_kinds_of_scalar);
    CU_ADD_TEST(suite, refuses_what_is_no_type);
}
