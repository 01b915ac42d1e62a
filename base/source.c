#include "base/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ESCAPE = 0x1B, END_OF_FILE_MARK = 0x1A, READ_SIZE = 1 << 16, ASCII_BLOCK = 64 };

typedef struct RawText {
    const unsigned char *data;
    size_t size;
} RawText;

typedef struct Encoding {
    size_t width; // of a code unit, in bytes
    bool big_endian;
} Encoding;

#define FROM_MODEL "; for graph text, load it in PyTorch and save what print_readable() prints"

static const struct {
    const char *magic;
    const char *description;
} binary_kinds[] = {
    {"PK\3\4", "a zip archive, such as a .pt2 or .pt file; for graph text, save what "
               "torch.export.load(path).graph_module.print_readable() prints"},
    {"\x80\x02", "a Python pickle" FROM_MODEL},
    {"\x80\x03", "a Python pickle" FROM_MODEL},
    {"\x80\x04", "a Python pickle" FROM_MODEL},
    {"\x80\x05", "a Python pickle" FROM_MODEL},
    {"\x1F\x8B", "compressed with gzip; unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"},
    {"\3757zXZ", "compressed with xz; unpack it first"},
    {"\177ELF", "a compiled program or library"},
    {"\x89PNG", "a PNG image"},
    {"%PDF-", "a PDF document; save the text itself in a plain file"},
    {"{\\rtf", "a rich text document; save it as plain text"},
};

static bool begins(RawText bytes, const char *magic, size_t size) {
    return bytes.size >= size && memcmp(bytes.data, magic, size) == 0;
}

// What the data is, if its first bytes say that it is no text.
static const char *binary_kind(RawText bytes) {
    for (size_t i = 0; i < COUNT_OF(binary_kinds); i++)
        if (begins(bytes, binary_kinds[i].magic, strlen(binary_kinds[i].magic)))
            return binary_kinds[i].description;
    // A protocol buffer whose first field is a small version number.
    if (bytes.size > 2 && bytes.data[0] == 0x08 && bytes.data[1] && bytes.data[1] < 0x20)
        return "an ONNX model; for graph text, trace the PyTorch model that it came from and "
               "save what print_readable() prints";
    if (bytes.size > 9 && memcmp(bytes.data + 4, "\0\0\0\0{\"", 6) == 0)
        return "a safetensors file, which holds weights but no graph";
    return NULL;
}

// Without a byte order mark, wide text shows in the zeros beside its first ASCII characters.
static Encoding detect_encoding(RawText bytes) {
    const unsigned char *data = bytes.data;
    if (begins(bytes, "\xFF\xFE\0\0", 4) || begins(bytes, "\0\0\xFE\xFF", 4))
        return (Encoding){4, !data[0]};
    if (begins(bytes, "\xFF\xFE", 2) || begins(bytes, "\xFE\xFF", 2))
        return (Encoding){2, data[0] == 0xFE};
    if (bytes.size >= 4 && !data[0] == !data[2] && !data[1] == !data[3] && !data[0] != !data[1])
        return (Encoding){2, !data[0]};
    return (Encoding){1, false};
}

static uint32_t code_unit(RawText bytes, size_t at, Encoding encoding) {
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.width; i++)
        unit = unit << 8U | bytes.data[at + (encoding.big_endian ? i : encoding.width - 1 - i)];
    return unit;
}

static void decode_wide(Text *out, RawText bytes, Encoding encoding) {
    for (size_t at = 0; at + encoding.width <= bytes.size; at += encoding.width) {
        uint32_t code = code_unit(bytes, at, encoding);
        bool leads_pair = encoding.width == 2 && code >> 10U == 0x36 && at + 4 <= bytes.size;
        if (leads_pair && code_unit(bytes, at + 2, encoding) >> 10U == 0x37) {
            at += 2;
            code = 0x10000 + ((code & 0x3FFU) << 10U | (code_unit(bytes, at, encoding) & 0x3FFU));
        }
        text_character(out, code);
    }
}

static uint32_t windows_1252(unsigned char byte) {
    static const uint16_t irregular[] = {
        0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD, 0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178};
    return byte >= 0x80 && byte < 0xA0 ? irregular[byte - 0x80] : byte;
}

// Without a branch, so that it becomes vector code. Taking 1 from a NUL sets its high bit.
static bool is_ascii_block(const unsigned char *block) {
    unsigned char bits = 0;
    for (size_t i = 0; i < ASCII_BLOCK; i++)
        bits |= (unsigned char)(block[i] | (block[i] - 1));
    return bits < 0x80;
}

// Where the first byte from `at` on is that is NUL or not UTF-8, or the end.
static size_t skip_utf8(RawText bytes, size_t at) {
    while (at < bytes.size && bytes.data[at]) {
        bool starts_block = at % ASCII_BLOCK == 0 && bytes.size - at >= ASCII_BLOCK;
        size_t length = 1;
        if (starts_block && is_ascii_block(bytes.data + at))
            length = ASCII_BLOCK;
        else if (bytes.data[at] >= 0x80)
            length = utf8_length((const char *)bytes.data + at, bytes.size - at);
        if (!length)
            break;
        at += length;
    }
    return at;
}

// A byte that is not UTF-8 is taken to come from an editor that saves Windows-1252.
static void decode_narrow(Text *out, RawText bytes) {
    for (size_t at = 0; at < bytes.size; at++) {
        size_t end = skip_utf8(bytes, at);
        text_append(out, (const char *)bytes.data + at, end - at);
        at = end;
        if (at < bytes.size)
            text_character(out, windows_1252(bytes.data[at]));
    }
}

// The end of the terminal control sequence that starts at `escape`.
static const char *skip_escape(const char *escape) {
    const char *at = escape + 1;
    if (*at == ']') { // a title or a link, which a bell or another escape ends
        at += strcspn(at, "\a\033\n");
        return at + (*at == '\a');
    }
    bool has_parameters = *at == '[';
    at += has_parameters;
    while (*at >= ' ' && *at < (has_parameters ? '@' : '0'))
        at++;
    return at + (*at >= '0' && *at <= '~');
}

// Copies the line ends at `at`. Text that was converted twice has several CRs before one LF.
static const char *clean_line_ends(const char *at, char **out) {
    size_t returns = strspn(at, "\r");
    bool has_feed = at[returns] == '\n';
    size_t lines = has_feed ? 1 : returns;
    memset(*out, '\n', lines);
    *out += lines;
    return at + returns + has_feed;
}

static void note_shift(Pool *pool, Original *original, Shift shift) {
    Shift last = original->shifts.count ? VEC_LAST(original->shifts) : (Shift){0};
    if (shift.written - shift.clean != last.written - last.clean)
        VEC_PUSH(pool, original->shifts, shift);
}

// Cleans text in place, and returns its new size. A line starts with a byte order mark where files
// were joined, and text that was copied from a web page has no-break spaces.
static size_t clean(Pool *pool, char *text, Original *original) {
    char *out = text;
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, "\r\033\032\xC2\xEF");
        if (out != at)
            memmove(out, at, plain);
        out += plain;
        at += plain;
        if (*at == '\r') {
            at = clean_line_ends(at, &out);
        } else if (*at == ESCAPE) {
            at = skip_escape(at);
        } else if (*at == END_OF_FILE_MARK) {
            at++;
        } else if (starts_with(at, "\xEF\xBB\xBF") && (out == text || out[-1] == '\n')) {
            at += 3;
        } else if (starts_with(at, NO_BREAK_SPACE)) {
            *out++ = ' ';
            at += 2;
        } else if (*at) {
            *out++ = *at++;
        }
        if (original)
            note_shift(pool, original, (Shift){(uint32_t)(out - text), (uint32_t)(at - text)});
    }
    *out = '\0';
    return (size_t)(out - text);
}

static void check_size(Pool *pool, const char *name, uint64_t size, Span from) {
    if (size > MAX_SOURCE_SIZE)
        report_fail(pool->report, from, "%s is larger than the file size limit of %d MiB", name,
                    MAX_SOURCE_SIZE >> 20U);
}

static _Noreturn void fail_as_binary(Pool *pool, const char *name, const char *kind) {
    Source empty = {.name = name, .text = ""};
    report_fail(pool->report, (Span){.source = &empty}, "this is not text: it seems to be %s",
                kind);
}

// So that a thousand diagnostics do not each count from the start.
static const uint32_t *count_lines_by_block(Pool *pool, const Source *source) {
    size_t blocks = source->size / SOURCE_BLOCK + 1;
    uint32_t *lines = POOL_ARRAY(pool, uint32_t, blocks);
    for (size_t i = 1; i < blocks; i++)
        lines[i] =
            lines[i - 1] + count_line_ends(source->text + (i - 1) * SOURCE_BLOCK, SOURCE_BLOCK);
    return lines;
}

static void check_is_text(Pool *pool, const char *name, RawText bytes) {
    check_size(pool, name, bytes.size, NOWHERE);
    const char *kind = binary_kind(bytes);
    if (kind)
        fail_as_binary(pool, name, kind);
}

static Text decode(Pool *pool, const char *name, RawText bytes) {
    check_is_text(pool, name, bytes);
    Text text = {.pool = pool, .data = pool_take(pool, bytes.size + 1), .capacity = bytes.size + 1};
    Encoding encoding = detect_encoding(bytes);
    if (encoding.width > 1)
        decode_wide(&text, bytes, encoding);
    else
        decode_narrow(&text, bytes);
    return text;
}

static bool has_nul(Text *text) {
    return strlen(text_string(text)) < text->size;
}

static Text without_nuls(const Text *text) {
    Text replaced = {.pool = text->pool};
    const char *end = text->data + text->size;
    for (const char *at = text->data; at < end; at++) {
        text_put(&replaced, at);
        at += strlen(at);
        if (at < end)
            text_character(&replaced, REPLACEMENT);
    }
    return replaced;
}

static void check_decoded(const char *name, Text *text) {
    check_size(text->pool, name, text->size, NOWHERE);
    if (has_nul(text))
        fail_as_binary(text->pool, name, "binary data, since it has NUL bytes");
}

// The text has no NUL but one after its end.
static const Source *source_from_text(const char *name, Text text, Original *original) {
    Pool *pool = text.pool;
    if (original)
        *original =
            (Original){pool_string(pool, text.data, text.size), .size = (uint32_t)text.size};
    Source *source = POOL_NEW(pool, Source);
    source->name = pool_strdup(pool, name);
    source->size = (uint32_t)clean(pool, text.data, original);
    source->text = text.data;
    source->lines_before = count_lines_by_block(pool, source);
    return source;
}

const Source *source_from_bytes(Pool *pool, const char *name, const void *data, size_t size) {
    return source_and_original_from_bytes(pool, name, data, size, NULL);
}

const Source *source_and_original_from_bytes(Pool *pool, const char *name, const void *data,
                                             size_t size, Original *original) {
    Text text = decode(pool, name, (RawText){data, size});
    check_decoded(name, &text);
    return source_from_text(name, text, original);
}

const Source *source_from_log(Pool *pool, const char *name, const void *data, size_t size) {
    Text text = decode(pool, name, (RawText){data, size});
    if (has_nul(&text)) {
        Text replaced = without_nuls(&text);
        if (strstr(text_string(&replaced), "def forward("))
            text = replaced;
    }
    check_decoded(name, &text);
    return source_from_text(name, text, NULL);
}

const Source *source_from_log_in_place(Pool *pool, const char *name, char *data, size_t size) {
    RawText bytes = {(const unsigned char *)data, size};
    check_is_text(pool, name, bytes);
    // Text that must be converted may grow. Wide text has a NUL, or a mark that is not UTF-8.
    if (skip_utf8(bytes, 0) < size)
        return source_from_log(pool, name, data, size);
    data[size] = '\0';
    return source_from_text(name, (Text){pool, data, size, size + 1}, NULL);
}

typedef struct FileRead {
    Pool *pool;
    const char *path;
    Span from;
    Original *original;
    int file;
    Pool scratch;
    const Source *source;
} FileRead;

static _Noreturn void fail_to_read(const FileRead *job) {
    char reason[128];
    if (strerror_r(errno, reason, sizeof reason) != 0)
        reason[0] = '\0';
    report_fail(job->pool->report, job->from, "cannot read %s: %s", job->path, reason);
}

static void read_whole_file(void *argument) {
    FileRead *job = argument;
    struct stat status;
    if (fstat(job->file, &status) != 0)
        fail_to_read(job);
    check_size(job->pool, job->path, (uint64_t)status.st_size, job->from);

    Text bytes = {.pool = &job->scratch};
    char *block = pool_take(&job->scratch, READ_SIZE);
    for (ssize_t count = 1; count;) {
        count = read(job->file, block, READ_SIZE);
        if (count < 0 && errno != EINTR)
            fail_to_read(job);
        size_t size = count < 0 ? 0 : (size_t)count;
        check_size(job->pool, job->path, bytes.size + size, job->from);
        text_append(&bytes, block, size);
    }
    job->source =
        source_and_original_from_bytes(job->pool, job->path, bytes.data, bytes.size, job->original);
}

const Source *source_from_file(Pool *pool, const char *path, Span from) {
    return source_and_original_from_file(pool, path, from, NULL);
}

const Source *source_and_original_from_file(Pool *pool, const char *path, Span from,
                                            Original *original) {
    FileRead job = {pool, path, from, original, .scratch = {.report = pool->report}};
    job.file = open(path, O_RDONLY | O_CLOEXEC);
    if (job.file < 0)
        fail_to_read(&job);
    bool succeeded = report_guard(pool->report, read_whole_file, &job);
    (void)close(job.file);
    pool_free(&job.scratch);
    if (!succeeded)
        report_leave(pool->report);
    return job.source;
}
