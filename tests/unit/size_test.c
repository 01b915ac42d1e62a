#include "graph/size.h"
#include "tests/unit/support.h"

static Value symbol(Sizes *sizes, const char *name, int64_t low) {
    Value size = size_symbol(sizes, name, strlen(name));
    size_bound(size, low, INT64_MAX);
    return size;
}

// Evaluates postfix text, in which `/` rounds down and `<` and `>` are minimum and maximum. The
// symbols are `a` and `b`, at least 1; `n`, at least 0; and `z`, which may be anything.
static Value postfix(Sizes *sizes, const char *text) {
    static const char operators[] = "+-*/%<>";
    Value stack[8] = {0};
    Value *top = stack;
    for (; *text; text++) {
        const char *op = strchr(operators, *text);
        if (op) {
            top--;
            top[-1] = size_apply(sizes, (SizeOp)(op - operators), top[-1], top[0]);
        } else if (*text >= '0' && *text <= '9') {
            *top++ = value_int(*text - '0');
        } else {
            *top++ = symbol(sizes, (char[]){*text, 0}, *text == 'z' ? INT64_MIN : *text != 'n');
        }
    }
    return stack[0];
}

static const char *written(Sizes *sizes, Value size) {
    Text text = {.pool = sizes->pool};
    size_write(&text, size);
    return text_string(&text);
}

POOL_TEST(simplifies) {
    static const char *const cases[][2] = {
        {"1a2*+", "2*a + 1"},
        {"ba*ab*+", "2*a*b"},
        {"a1+a1-*", "a**2 - 1"},
        {"0b-a-", "-a - b"},
        {"aa-", "0"},
        {"8a*4/", "2*a"},
        {"ab*a/", "b"},
        {"2a*1+2/", "a"},
        {"aa*1-a1+/", "a - 1"},
        {"ab*2a*/", "(b//2)"},
        {"4a*8/", "(a//2)"},
        {"a1-2/1+", "((a + 1)//2)"},
        {"a2/3/", "(a//6)"},
        {"a2/1+2/", "((a + 2)//4)"},
        {"ab/", "(a//b)"},
        {"6a*5+3%", "2"},
        {"ab*b%", "0"},
        {"a4+4%", "Mod(a, 4)"},
        {"a4%4%", "Mod(a, 4)"},
        {"a1>", "a"},
        {"n1>", "Max(1, n)"},
        {"ab*a<", "a"},
        {"a2/a<", "(a//2)"},
        {"ba<", "Min(a, b)"},
        {"a0/", "?"},
        {"10%", "?"},
    };
    Sizes sizes = {.pool = pool};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_TEXT(written(&sizes, postfix(&sizes, cases[i][0])), cases[i][1]);
}

POOL_TEST(order_ignores_creation) {
    Sizes sizes = {.pool = pool};
    Value late = symbol(&sizes, "s10", 0);
    Value early = symbol(&sizes, "s9", 0);
    ASSERT_TEXT(written(&sizes, size_apply(&sizes, SIZE_ADD, late, early)), "s9 + s10");
    CU_ASSERT(value_identical(postfix(&sizes, "ab+a*"), postfix(&sizes, "ba*aa*+")));
}

POOL_TEST(proves_only_what_follows) {
    static const struct {
        const char *a, *b;
        Truth equal, less;
    } cases[] = {
        {"a", "b", TRUTH_MAYBE, TRUTH_MAYBE},   {"a", "a2*", TRUTH_NO, TRUTH_YES},
        {"n", "n2*", TRUTH_MAYBE, TRUTH_MAYBE}, {"z", "z1+", TRUTH_NO, TRUTH_YES},
        {"z", "0", TRUTH_MAYBE, TRUTH_MAYBE},   {"z2*", "7", TRUTH_NO, TRUTH_MAYBE},
        {"ab*", "a", TRUTH_MAYBE, TRUTH_NO},    {"n", "n2/", TRUTH_MAYBE, TRUTH_NO},
        {"n", "n4<", TRUTH_MAYBE, TRUTH_NO},    {"z4%", "4", TRUTH_NO, TRUTH_YES},
    };
    Sizes sizes = {.pool = pool};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Value a = postfix(&sizes, cases[i].a);
        Value b = postfix(&sizes, cases[i].b);
        CU_ASSERT_EQUAL(size_equal(a, b), cases[i].equal);
        CU_ASSERT_EQUAL(size_less(a, b), cases[i].less);
    }
}

POOL_TEST(uses_later_bounds) {
    Sizes sizes = {.pool = pool};
    Value clamped = postfix(&sizes, "n1>a*");
    Value plain = postfix(&sizes, "na*");
    CU_ASSERT_EQUAL(size_equal(clamped, plain), TRUTH_MAYBE);
    CU_ASSERT_EQUAL(size_equal_given(&(Premise){.least = 1}, clamped, plain), TRUTH_YES);
    symbol(&sizes, "n", 2);
    CU_ASSERT_EQUAL(size_equal(clamped, plain), TRUTH_YES);
}

POOL_TEST(stops_at_its_limits) {
    Sizes sizes = {.pool = pool};
    Value a = postfix(&sizes, "a");
    Value huge = size_apply(&sizes, SIZE_MULTIPLY, a, value_int(INT64_MAX));
    CU_ASSERT_EQUAL(size_apply(&sizes, SIZE_ADD, huge, a).kind, VALUE_UNKNOWN);
    CU_ASSERT_EQUAL(size_apply(&sizes, SIZE_DIVIDE, value_int(INT64_MIN), value_int(-1)).kind,
                    VALUE_UNKNOWN);
    CU_ASSERT_EQUAL(size_apply(&sizes, SIZE_ADD, a, value_real(1)).kind, VALUE_UNKNOWN);
    CU_ASSERT(value_identical(size_apply(&sizes, SIZE_MINIMUM, a, value_int(INT64_MAX)), a));

    static const SizeOp ops[] = {SIZE_ADD, SIZE_MULTIPLY, SIZE_DIVIDE, SIZE_MAXIMUM};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        Value size = a;
        for (int step = 0; step < 100; step++)
            size =
                size_apply(&sizes, ops[i], size, symbol(&sizes, pool_format(pool, "s%d", step), 0));
        CU_ASSERT_EQUAL(size.kind, VALUE_UNKNOWN);
    }
}

enum { SYMBOLS = 3, POINTS = 8, ROUNDS = 400, STEPS = 24 };

// A size, with its value at each of several assignments of the symbols.
typedef struct Sample {
    Value size;
    int64_t at[POINTS];
} Sample;

static int64_t draw(uint64_t *state, int64_t low, int64_t high) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return low + (int64_t)((*state >> 33U) % (uint64_t)(high - low + 1));
}

static int64_t compute(SizeOp op, int64_t a, int64_t b) {
    int64_t modulo = b ? (a % b + b) % b : 0;
    int64_t quotient = b ? (a - modulo) / b : 0;
    return (int64_t[]){a + b, a - b, a * b, quotient, modulo, a < b ? a : b, a > b ? a : b}[op];
}

// The first samples are the symbols.
static int64_t evaluate(Sizes *sizes, const Sample *samples, Value size, int point) {
    SizeOp op = SIZE_ADD;
    Value left;
    Value right;
    if (size_split(sizes, size, &op, &left, &right))
        return compute(op, evaluate(sizes, samples, left, point),
                       evaluate(sizes, samples, right, point));
    for (int i = 0; i < SYMBOLS; i++)
        if (value_identical(samples[i].size, size))
            return samples[i].at[point];
    return size.integer;
}

static Sample random_symbol(Sizes *sizes, uint64_t *state, int index) {
    Sample sample = {.size = size_symbol(sizes, &"abc"[index], 1)};
    int64_t low = draw(state, -3, 3);
    int64_t high = low + draw(state, 0, 9);
    size_bound(sample.size, draw(state, 0, 4) ? low : INT64_MIN,
               draw(state, 0, 2) ? INT64_MAX : high);
    for (int point = 0; point < POINTS; point++)
        sample.at[point] = draw(state, low, high);
    return sample;
}

static Sample random_operand(uint64_t *state, const Sample *samples, int count) {
    if (draw(state, 0, 2))
        return samples[draw(state, 0, count - 1)];
    Sample constant = {.size = value_int(draw(state, -4, 8))};
    for (int point = 0; point < POINTS; point++)
        constant.at[point] = constant.size.integer;
    return constant;
}

// False if it divides by zero, or grows too large to go on with.
static bool combine(Sizes *sizes, SizeOp op, const Sample *a, const Sample *b, Sample *result) {
    for (int point = 0; point < POINTS; point++) {
        result->at[point] = compute(op, a->at[point], b->at[point]);
        if ((!b->at[point] && (op == SIZE_DIVIDE || op == SIZE_MODULO)) ||
            result->at[point] > 10000 || result->at[point] < -10000)
            return false;
    }
    result->size = size_apply(sizes, op, a->size, b->size);
    return value_is_size(result->size);
}

static void check_comparisons(const Sample *a, const Sample *b) {
    Truth equal = size_equal(a->size, b->size);
    Truth less = size_less(a->size, b->size);
    for (int point = 0; point < POINTS; point++) {
        CU_ASSERT_NOT_EQUAL(equal, truth_of(a->at[point] != b->at[point]));
        CU_ASSERT_NOT_EQUAL(less, truth_of(a->at[point] >= b->at[point]));
    }
}

POOL_TEST(agrees_with_integers) {
    uint64_t state = 1;
    int made = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Sizes sizes = {.pool = pool};
        Sample samples[SYMBOLS + STEPS];
        int count = 0;
        for (; count < SYMBOLS; count++)
            samples[count] = random_symbol(&sizes, &state, count);
        for (int step = 0; step < STEPS; step++) {
            Sample a = samples[draw(&state, 0, count - 1)];
            Sample b = random_operand(&state, samples, count);
            Sample *result = &samples[count];
            if (!combine(&sizes, (SizeOp)draw(&state, SIZE_ADD, SIZE_MAXIMUM), &a, &b, result))
                continue;
            for (int point = 0; point < POINTS; point++)
                CU_ASSERT_EQUAL(evaluate(&sizes, samples, result->size, point), result->at[point]);
            check_comparisons(result, &a);
            check_comparisons(&b, result);
            count++;
            made++;
        }
    }
    CU_ASSERT(made > ROUNDS * STEPS / 2);
}

void add_size_tests(void) {
    CU_pSuite suite = CU_add_suite("size", NULL, NULL);
    CU_ADD_TEST(suite, simplifies);
    CU_ADD_TEST(suite, order_ignores_creation);
    CU_ADD_TEST(suite, proves_only_what_follows);
    CU_ADD_TEST(suite, uses_later_bounds);
    CU_ADD_TEST(suite, stops_at_its_limits);
    CU_ADD_TEST(suite, agrees_with_integers);
}
