#include "base/source.h"
#include "tests/unit/support.h"

typedef struct Sample {
    const char *bytes;
    size_t size;
    const char *expected; // the clean text, or a part of the error
} Sample;

#define SAMPLE(bytes, expected)                                                                    \
    { bytes, sizeof(bytes) - 1, expected }

POOL_TEST(cleans_text) {
    static const Sample samples[] = {
        SAMPLE("", ""),
        SAMPLE("a\r\nb\rc\r\r\nd\r\re", "a\nb\nc\nd\n\ne"),
        SAMPLE("\xEF\xBB\xBFx\n\xEF\xBB\xBFy\x1A", "x\ny"),
        SAMPLE("\033[1;31mx\033[0m\033(B \033]8;;link\033\\y\033]0;title\az\033", "x yz"),
        SAMPLE(" \xC2\xA0x\xC2\xA0\xC2\xB5", "  x \xC2\xB5"),
        SAMPLE("# caf\xE9 \x80 \xC3\xA9", "# caf\xC3\xA9 \xE2\x82\xAC \xC3\xA9"),
        SAMPLE("\xFF\xFEx\0\r\0\n\0\x3D\xD8\0\xDE", "x\n\xF0\x9F\x98\x80"),
        SAMPLE("\xFE\xFF\0x\xD8\x3D\0y\0", "x\xEF\xBF\xBDy"),
        SAMPLE("x\0y\0", "xy"),
        SAMPLE("\0x\0y", "xy"),
        SAMPLE("\xFF\xFE\0\0x\0\0\0", "x"),
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const Source *source = source_from_bytes(pool, "test", samples[i].bytes, samples[i].size);
        ASSERT_TEXT(source->text, samples[i].expected);
        CU_ASSERT_EQUAL(source->size, strlen(samples[i].expected));
    }
}

static void read_sample(Pool *pool, const void *argument) {
    const Sample *sample = argument;
    source_from_bytes(pool, "test", sample->bytes, sample->size);
}

static void names_what_is_not_text(void) {
    static const Sample samples[] = {
        SAMPLE("PK\3\4\0\0", ".pt2"),
        SAMPLE("\x08\x0A\x12\x07pytorch", "ONNX"),
        SAMPLE("\x80\x04\x95", "pickle"),
        SAMPLE("\x1F\x8B\x08", "gzip"),
        SAMPLE("\x40\0\0\0\0\0\0\0{\"weight\"", "safetensors"),
        SAMPLE("some\0thing", "test:1:1: error: this is not text"),
        {"x", (size_t)MAX_SOURCE_SIZE + 1, "file size limit"},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        ASSERT_FAILS(read_sample, &samples[i], samples[i].expected);
}

static void read_file(Pool *pool, const void *path) {
    const Source *source = source_from_file(pool, path, test_span(pool, "import"));
    ASSERT_TEXT(source->name, path);
    CU_ASSERT(starts_with(source->text, "class GraphModule"));
    CU_ASSERT_EQUAL(source->size, 35148);
}

static void reads_files(void) {
    ASSERT_SUCCEEDS(read_file, SOURCE_ROOT "/tests/graphs/llama_bf16.pre_grad.py");
    ASSERT_FAILS(read_file, "missing.rw", "test:1:1: error: cannot read missing.rw: No such file");
    ASSERT_FAILS(read_file, SOURCE_ROOT, "Is a directory");
}

void add_source_tests(void) {
    CU_pSuite suite = CU_add_suite("source", NULL, NULL);
    CU_ADD_TEST(suite, cleans_text);
    CU_ADD_TEST(suite, names_what_is_not_text);
    CU_ADD_TEST(suite, reads_files);
}
