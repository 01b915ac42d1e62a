// Runs the unit tests of the topics that the command line names, or of all topics.
#include <CUnit/Basic.h>
#include <stdio.h>

#include "base/text.h"

#define TOPIC(name) void add_##name##_tests(void);
#include "tests/topics.h"
#undef TOPIC

static const struct {
    const char *name;
    void (*add_tests)(void);
} topics[] = {
#define TOPIC(name) {#name, add_##name##_tests},
#include "tests/topics.h"
#undef TOPIC
};

// Adds the topic with this name, or every topic for NULL. False if there is none.
static bool add_topics(const char *name) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        if (!name || same_text(name, topics[i].name)) {
            topics[i].add_tests();
            found = true;
        }
    }
    return found;
}

int main(int count, char **arguments) {
    CU_set_error_action(CUEA_ABORT);
    if (CU_initialize_registry() != CUE_SUCCESS)
        return 1;
    if (count == 1)
        add_topics(NULL);
    for (int i = 1; i < count; i++) {
        if (!add_topics(arguments[i])) {
            (void)fprintf(stderr, "there is no tests/unit/%s_test.c\n", arguments[i]);
            CU_cleanup_registry();
            return 2;
        }
    }
    CU_basic_set_mode(CU_BRM_NORMAL);
    bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_tests_run() > 0 &&
                  CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    return passed ? 0 : 1;
}
