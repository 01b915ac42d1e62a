#include "tests/unit/support.h"

POOL_TEST(arrays_keep_their_items_as_they_grow) {
    enum { COUNT = 100000 };
    IdVec numbers = {0};
    for (uint32_t i = 0; i < COUNT; i++)
        VEC_PUSH(pool, numbers, i);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < numbers.count; i++)
        kept += numbers.items[i] == i;
    CU_ASSERT_EQUAL(kept, COUNT);
}

POOL_TEST(release_keeps_what_is_older_than_the_mark) {
    const char *older = pool_strdup(pool, "older");
    PoolMark mark = pool_mark(pool);
    for (size_t size = 1; size <= 4 * (size_t)POOL_LARGE; size *= 2)
        pool_zeroed(pool, size);
    pool_release(pool, mark);
    CU_ASSERT_PTR_EQUAL(pool->next, mark.next);
    CU_ASSERT_PTR_NULL(pool->blocks);
    ASSERT_TEXT(older, "older");
}

static void fail_on_second_line(Pool *pool, const void *text) {
    Span span = test_span(pool, text);
    span.start = span.end - 1;
    report_fail(pool->report, span, "no %s", "good");
}

static void failure_leaves_with_a_place(void) {
    ASSERT_FAILS(fail_on_second_line, "a\nbc", "test:2:2: error: no good\n    bc\n     ^\n");
}

void add_pool_tests(void) {
    CU_pSuite suite = CU_add_suite("pool", NULL, NULL);
    CU_ADD_TEST(suite, arrays_keep_their_items_as_they_grow);
    CU_ADD_TEST(suite, release_keeps_what_is_older_than_the_mark);
    CU_ADD_TEST(suite, failure_leaves_with_a_place);
}
