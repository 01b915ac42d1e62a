// Helpers for unit tests. ctest runs them in the root of the checkout, which is also SOURCE_ROOT.
#ifndef RW_TESTS_SUPPORT_H
#define RW_TESTS_SUPPORT_H

#include <CUnit/CUnit.h>

#include "base/pool.h"

// Code that runs under a guard, with a pool that is freed afterwards.
typedef void TestBody(Pool *pool, const void *argument);

// Asserts that `body` reports no error.
#define ASSERT_SUCCEEDS(body, argument) assert_outcome(body, argument, NULL, __FILE__, __LINE__)

// Asserts that `body` reports an error, and that a rendered diagnostic contains `text`.
#define ASSERT_FAILS(body, argument, text) assert_outcome(body, argument, text, __FILE__, __LINE__)

// Asserts that two strings are equal, and shows both if they are not.
#define ASSERT_TEXT(actual, expected) assert_text(actual, expected, __FILE__, __LINE__)

// Defines the test `void name(void)`, whose body follows, sees `Pool *pool`, and must succeed.
#define POOL_TEST(name)                                                                            \
    static void name##_body(Pool *pool);                                                           \
    static void name##_guarded(Pool *pool, const void *argument) {                                 \
        (void)argument;                                                                            \
        name##_body(pool);                                                                         \
    }                                                                                              \
    static void name(void) {                                                                       \
        ASSERT_SUCCEEDS(name##_guarded, NULL);                                                     \
    }                                                                                              \
    static void name##_body(Pool *pool)

void assert_outcome(TestBody *body, const void *argument, const char *error, const char *file,
                    unsigned line);
void assert_text(const char *actual, const char *expected, const char *file, unsigned line);

// All of `text`, as a source named "test".
Span test_span(Pool *pool, const char *text);

#endif
