// Gives each kept input of the fuzzers to every target.
#include <glob.h>
#include <stdio.h>

#include "tests/fuzz/targets.h"
#include "tests/unit/support.h"

static void replay(const char *path) {
    static FuzzTarget *const targets[] = {fuzz_rules, fuzz_graph, fuzz_opt};
    char data[8192];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(data, 1, sizeof data, file) : 0;
    CU_ASSERT(file && fclose(file) == 0 && size < sizeof data);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const char *fault = targets[i](data, size);
        ASSERT_TEXT(fault ? fault : path, path);
    }
}

static void kept_inputs_break_no_promise(void) {
    glob_t found;
    CU_ASSERT_FATAL(glob("tests/fuzz/inputs/*", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        replay(found.gl_pathv[i]);
    globfree(&found);
}

void add_fuzz_tests(void) {
    CU_pSuite suite = CU_add_suite("fuzz", NULL, NULL);
    CU_ADD_TEST(suite, kept_inputs_break_no_promise);
}
