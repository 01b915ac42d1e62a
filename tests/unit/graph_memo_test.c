// A line that is read from the memo does what it would if it were parsed.
//
// A line that ends in a space is always parsed, so the same text with such lines is the oracle.
#include "base/text.h"
#include "grammar/graph_syntax.h"
#include "rewright.h"
#include "tests/unit/support.h"

typedef struct Dice {
    uint64_t state;
} Dice;

static uint32_t roll(Dice *dice, size_t sides) {
    dice->state = dice->state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)((dice->state >> 33U) % sides);
}

#define PICK(dice, array) (array)[roll(dice, COUNT_OF(array))]

// Most of these also mean something else, while they are no variables.
static const char *const names[] = {"x",   "y",     "b",     "e5",      "inf",     "dim",
                                    "sin", "torch", "slice", "complex", "getattr", "self"};

// Each `$` is a name.
static const char *const values[] = {
    "torch.ops.aten.add.Tensor($, $)",
    "torch.cat([$, $], dim = -1)",
    "torch.full([2], inf, dim=1e5)",
    "$.sin()",
    "$.sin().cos()",
    "$ + $",
    "$ < $",
    "-$",
    "$[(slice(None, 2), $)]",
    "$($, 2)",
    "f(complex($, 2), $)",
    "f(b'x', '$', $)",
    "f(<$ '>, $, <'>)",
    "f(*[$], **{'k': $})",
    "getattr($, 'in')($)",
    "self.weight",
    "(f($))",
    "$ = f($)",
    "[f($)]",
    "[$, 1]",
    "$",
    "2",
    "None",
};

static const char *const annotations[] = {"", "", ": \"f32[2]\"", ": \"Sym(s0)\"", ": 'i64[s0]'"};
static const char *const endings[] = {";  $ = None", ";$ = $ = None", "; $ += 1", "  # why"};
static const char *const lines_above[] = {"", "# File: a.py:1 in f", "# note", "$: \"f32[3]\"",
                                          "# rewright: global=$"};

static void put_form(Text *out, Dice *dice, const char *form) {
    for (const char *at = form; *at; at++) {
        if (*at != '$')
            text_char(out, *at);
        else if (roll(dice, 4))
            text_put(out, names[roll(dice, 2)]);
        else
            text_put(out, PICK(dice, names));
    }
}

// It uses few values, so that they repeat.
static const char *random_function(Pool *pool, uint64_t seed) {
    Dice dice = {seed};
    Text out = {.pool = pool};
    const char *chosen[] = {PICK(&dice, values), PICK(&dice, values)};
    text_put(&out, "def forward(self, x, y");
    for (size_t i = 2; i < COUNT_OF(names) - 1; i++)
        if (roll(&dice, 2))
            text_format(&out, ", %s", names[i]);
    text_put(&out, "):\n");
    for (int line = 0; line < 10; line++) {
        if (!roll(&dice, 5)) {
            text_put(&out, "    ");
            put_form(&out, &dice, PICK(&dice, lines_above));
            text_char(&out, '\n');
        }
        text_format(&out, "    %s", PICK(&dice, names));
        text_format(&out, "%s = ", PICK(&dice, annotations));
        put_form(&out, &dice, PICK(&dice, chosen));
        put_form(&out, &dice, roll(&dice, 6) ? "" : PICK(&dice, endings));
        text_char(&out, '\n');
    }
    put_form(&out, &dice, "    return ($, $)\n");
    return text_string(&out);
}

// The graph as it is written, or the first line of the error.
static const char *outcome(Pool *pool, const char *text) {
    rw_context *context = rw_context_new();
    rw_graph *graph = rw_graph_read(context, "test", text, strlen(text), 0);
    const char *result =
        graph ? rw_graph_write(context, graph, NULL) : rw_context_messages(context);
    result = pool_string(pool, result, graph ? strlen(result) : strcspn(result, "\n"));
    rw_graph_free(graph);
    rw_context_free(context);
    return result;
}

// Returns whether the text is a graph.
static bool check_against_parser(Pool *pool, const char *text) {
    Text spaced = {.pool = pool};
    for (const char *at = text; *at; at++) {
        if (*at == '\n')
            text_char(&spaced, ' ');
        text_char(&spaced, *at);
    }
    const char *parsed = outcome(pool, text_string(&spaced));
    ASSERT_TEXT(outcome(pool, text), parsed);
    return starts_with(parsed, "def ");
}

POOL_TEST(tells_like_lines_apart) {
    static const char *const bodies[] = {
        "a = f(complex(x, 2))\n c = f(complex(inf, 2))",
        "a = f(x, b'x')\n c = f(x, x'x')",
        "a = f(x)\n c: \"f32[2]\" = f(x)\n c += 1;  d = c\n e = g(c, d)",
        "a = f(x)\n c = f(x);  c = None\n d = f(c)",
        "a = f(x)\n c = f(x);  d = None\n e = f(d)",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        check_against_parser(
            pool, pool_format(pool, "def forward(x, b, inf):\n pass\n %s\n return x\n", bodies[i]));
}

POOL_TEST(agrees_with_the_parser) {
    enum { FUNCTIONS = 4000 };
    int read = 0;
    for (uint64_t seed = 0; seed < FUNCTIONS; seed++) {
        PoolMark mark = pool_mark(pool);
        read += check_against_parser(pool, random_function(pool, seed));
        pool_release(pool, mark);
    }
    CU_ASSERT(read > FUNCTIONS / 10);
    CU_ASSERT(read < FUNCTIONS - FUNCTIONS / 10);
}

static void put_extent(Text *out, const char *line, Extent extent, const char *mark) {
    text_append(out, line + extent.start, extent.end - extent.start);
    text_put(out, mark);
}

static const char *outline_of(Pool *pool, const char *line) {
    GraphParser parser = {.pool = pool, .lines.source = test_span(pool, line).source};
    Outline outline;
    if (!outline_graph_line(&parser, &outline))
        return "none";
    Text out = {.pool = pool};
    put_extent(&out, line, outline.target, "|");
    put_extent(&out, line, outline.annotation, "|");
    put_extent(&out, line, outline.value, "|");
    for (uint32_t i = 0; i < outline.mentions.count; i++)
        put_extent(&out, line, outline.mentions.items[i], " ");
    for (uint32_t i = 0; i < outline.freed.count; i++)
        put_extent(&out, line, outline.freed.items[i], "=");
    return text_string(&out);
}

POOL_TEST(outlines_what_fx_prints) {
    static const char *const cases[][2] = {
        {"a: \"f32[s0][1]cpu\" = torch.add(x, y, alpha = 2);  x = y = None\n",
         "a|\"f32[s0][1]cpu\"|torch.add(x, y, alpha = 2)|torch x y x=y="},
        {"a = x.to(device(type='a; b'))\n", "a||x.to(device(type='a; b'))|x device "},
        {"a = x == -0.5\n", "a||x == -0.5|x "},
        {"a = f(x)  # why\n", "none"},
        {"a = f(x);  None\n", "none"},
        {"a = f(x)", "none"},
        {"a += x\n", "none"},
        {"del = f(x)\n", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_TEXT(outline_of(pool, cases[i][0]), cases[i][1]);
}

void add_graph_memo_tests(void) {
    CU_pSuite suite = CU_add_suite("graph_memo", NULL, NULL);
    CU_ADD_TEST(suite, tells_like_lines_apart);
    CU_ADD_TEST(suite, agrees_with_the_parser);
    CU_ADD_TEST(suite, outlines_what_fx_prints);
}
