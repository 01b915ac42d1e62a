// Rule text to syntax trees. A tree is shown as `kind:text(children)`, and a name as itself.
#include "base/text.h"
#include "grammar/syntax.h"
#include "tests/unit/support.h"

typedef struct Case {
    const char *text, *expected;
} Case;

static const char *label(const Syntax *syntax) {
    static const char kinds[][10] = {
        "name",   "int",    "real",  "string",  "...",    "list",    "each",      "for",
        "dot",    "index",  "slice", "call",    "key",    "star",    "stars",     "unary",
        "binary", "if",     "named", "kinded",  "-",      "type",    "parameter", "signature",
        "let",    "match",  "where", "rewrite", "clause", "import",  "op",        "spell",
        "param",  "extern", "def",   "pattern", "rule",   "disable", "test",      "file"};
    static const char operators[][8] = {"+",  "-",      "*",   "/",   "//", "%",  "**", "@",
                                        "|",  "&",      "^",   "<<",  ">>", "<",  "<=", ">",
                                        ">=", "neg",    "~",   "pos", "==", "!=", "in", "not-in",
                                        "is", "is-not", "and", "or",  "not"};
    bool has_operator = syntax->kind == SYNTAX_UNARY || syntax->kind == SYNTAX_BINARY;
    return has_operator ? operators[syntax->op] : kinds[syntax->kind];
}

static void show(Text *out, const Syntax *syntax) {
    if (syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_TYPE)
        text_put(out, syntax->text);
    else if (syntax->kind == SYNTAX_INT)
        text_integer(out, syntax->integer);
    else if (syntax->kind == SYNTAX_REAL)
        text_real(out, syntax->real);
    else if (syntax->kind == SYNTAX_STRING)
        text_python_string(out, syntax->text, (size_t)syntax->integer);
    else
        text_format(out, "%s%s%s%s", label(syntax),
                    syntax->kind == SYNTAX_LET && syntax->integer ? "*" : "",
                    syntax->text ? ":" : "", syntax->text ? syntax->text : "");
    FOR_EACH_CHILD (syntax, child) {
        text_char(out, child == syntax->first ? '(' : ' ');
        show(out, child);
        CU_ASSERT(child->depth < syntax->depth);
        CU_ASSERT(child->span.start == child->span.end ||
                  (child->span.start >= syntax->span.start && child->span.end <= syntax->span.end));
    }
    if (syntax->first)
        text_char(out, ')');
}

static const char *shown_expression(Pool *pool, Span span) {
    Text out = {.pool = pool};
    const Syntax *syntax = parse_expression(pool, span);
    if (!syntax)
        return "none";
    show(&out, syntax);
    return text_string(&out);
}

static const char *shown_file(Pool *pool, Span span) {
    Text out = {.pool = pool};
    const Syntax *file = parse_rules(pool, span);
    FOR_EACH_CHILD (file, declaration) {
        text_put(&out, declaration == file->first ? "" : "; ");
        show(&out, declaration);
    }
    return text_string(&out);
}

static void check_expressions(Pool *pool, const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        ASSERT_TEXT(shown_expression(pool, test_span(pool, cases[i].text)), cases[i].expected);
}

static void check_files(Pool *pool, const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        ASSERT_TEXT(shown_file(pool, test_span(pool, cases[i].text)), cases[i].expected);
}

POOL_TEST(operators_have_pythons_precedence) {
    static const Case cases[] = {
        {"a + b * c - d", "-(+(a *(b c)) d)"},
        {"-a ** -b ** c * d", "*(neg(**(a neg(**(b c)))) d)"},
        {"a | b ^ c & d << e + f", "|(a ^(b &(c <<(d +(e f)))))"},
        {"a @ b // c % d / ~e >> +f", ">>(/(%(//(@(a b) c) d) ~(e)) pos(f))"},
        {"a | b == c", "==(|(a b) c)"},
        {"not a == b and c or d", "or(and(not(==(a b)) c) d)"},
        {"a is not b and c not in d", "and(is-not(a b) not-in(c d))"},
        {"a < f(b) <= c != d", "and(and(<(a call(f b)) <=(call(f b) c)) !=(c d))"},
        {"(a > b) >= c", ">=(>(a b) c)"},
        {"a if b else c if d", "if(a b if(c d))"},
        {"-x.y[0](z)", "neg(call(index(dot:y(x) 0) z))"},
    };
    check_expressions(pool, cases, COUNT_OF(cases));
}

POOL_TEST(brackets_hold_items_loops_and_labels) {
    static const Case cases[] = {
        {"[(), (a,), (a), [a, *b,], (*a, b)]",
         "list(list list(a) a list(a star(b)) list(star(a) b))"},
        {"f(x: T, n := p | q, k=v, j=y: S, *xs, **rest, ...,)",
         "call(f kinded:x(T) named:n(|(p q)) key:k(v) key:j(kinded:y(S)) star(xs) stars(rest) "
         "...)"},
        {"(op := a.b | a.c)((x: T))", "call(named:op(|(dot:b(a) dot:c(a))) kinded:x(T))"},
        {"[e for a, b in z if c for d in y]", "each(e for(list(a b) z c) for(list(d) y))"},
        {"all(a if b else c for a in z)", "call(all each(if(a b c) for(list(a) z)))"},
        {"s[::-1]", "index(s slice(- - neg(1)))"},
        {"s[..., :d, a:, a:b:c, :]",
         "index(s list(... slice(- d -) slice(a - -) slice(a b c) slice(- - -)))"},
        {"aten.where(in=test, rule=x.if)",
         "call(dot:where(aten) key:in(test) key:rule(dot:if(x)))"},
    };
    check_expressions(pool, cases, COUNT_OF(cases));
}

POOL_TEST(literals_are_pythons) {
    static const Case cases[] = {
        {"[0, 00, 1_000, 0xfF, 0o17, 0B101]", "list(0 0 1000 255 15 5)"},
        {"[1., .5, 1e-05, 1_0.2_5E1]", "list(1.0 0.5 1e-05 102.5)"},
        {"[9223372036854775807, -9223372036854775808]",
         "list(9223372036854775807 -9223372036854775808)"},
        {"-9223372036854775808", "-9223372036854775808"},
        {"['', \"\", '''a'b\n''', \"\"\"\"\"\"]", "list('' '' \"a'b\\n\" '')"},
        {"'\\x41\\101\\u00e9\\0\\q\\t\\\nz'", "'AA\xC3\xA9\\x00\\\\q\\tz'"},
        {"r'\\n#'  # a comment", "'\\\\n#'"},
    };
    check_expressions(pool, cases, COUNT_OF(cases));
}

POOL_TEST(other_text_is_no_expression) {
    static const char *const texts[] = {"",   "a b", "a rule", "f(",  "a, b",
                                        "1x", "'a",  "1e999",  "a\1", "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ASSERT_TEXT(shown_expression(pool, test_span(pool, texts[i])), "none");
}

POOL_TEST(declarations_have_their_trees) {
    static const Case cases[] = {
        {"# nothing\n", ""},
        {"import 'a.rw' param n: list[int] = [1] param s: str",
         "import:a.rw; param:n(list[int] list(1)); param:s(str -)"},
        {"extern f(a: str, t: Tensor,) -> bool",
         "extern:f(list(parameter:a(str -) parameter:t(Tensor -)) bool)"},
        {"def f(a, b=1) = a def g() { let x, y = 1, 2 return x }",
         "def:f(list(parameter:a(- -) parameter:b(- 1)) a); "
         "def:g(list let*(list(x y) list(1 2)) x)"},
        {"pattern p(x: Tensor) = x | y pattern q() { let a = b match a, c where d }",
         "pattern:p(list(parameter:x(Tensor -)) match(|(x y))); "
         "pattern:q(list let(list(a) b) match(a c) where(d))"},
        {"rule r once priority -3 allow a, b in joint { match x rewrite y, z }",
         "rule:r(list(clause:once clause:priority(neg(3)) clause:allow(a b) clause:in(joint)) "
         "match(x) rewrite(y z))"},
        {"test 'a b' in x, y { graph '''g''' expect rule fires 0 expect graph 1 with precise }",
         "test:a b(list(x y) clause:graph('g') clause:expect(rule fires 0) "
         "clause:expect(graph 1) clause:with(precise))"},
        {"op a::b, a::c.T { tags x, y  writes m, v if t  returns (p, q) }",
         "op(list(a::b a::c.T) - clause:tags(x y) clause:writes(m if(v t)) "
         "clause:returns(list(p q)))"},
        {"spell t.* = a.* spell t.l.* = a.l_* spell T.f(s, *, k=1, *r) = a.b spell o.is = a.c",
         "spell:t.*(- a::); spell:t.l.*(- a::l_); spell:T.f(list(parameter:s(- -) "
         "parameter:*(- -) parameter:k(- 1) parameter:*r(- -)) dot:b(a)); spell:o.is(- dot:c(a))"},
    };
    check_files(pool, cases, COUNT_OF(cases));
}

POOL_TEST(schemas_are_pytorchs) {
    static const Case cases[] = {
        {"op a::where() -> () op a::or.in(...) -> ...",
         "op(list(a::where) signature(list list)); "
         "op(list(a::or.in) signature(list(parameter:...(- -)) list(parameter:...(- -))))"},
        {"op a::b(Tensor(a -> *) in, *, Tensor(b!)[]? op=None, int[2] s=[1, 1]) -> Tensor out",
         "op(list(a::b) signature(list(parameter:in(Tensor(a->*) -) parameter:*(- -) "
         "parameter:op(Tensor(b!)[]? None) parameter:s(int[2] list(1 1))) "
         "list(parameter:out(Tensor -))))"},
        {"op a::b(Dict(str, t)(a!) d, x.y.Z c, Device e=cuda:0) -> ((str, t)[], Tensor(b|a) r)",
         "op(list(a::b) signature(list(parameter:d(Dict(str,t)(a!) -) parameter:c(x.y.Z -) "
         "parameter:e(Device 'cuda:0')) list(parameter:((str,t)[] -) parameter:r(Tensor(b|a) "
         "-))))"},
        {"op a::b() -> Tensor? op a::c() -> Tensor param\nop a::d() -> Tensor def test() = 1",
         "op(list(a::b) signature(list list(parameter:(Tensor? -)))); "
         "op(list(a::c) signature(list list(parameter:param(Tensor -)))); "
         "op(list(a::d) signature(list list(parameter:(Tensor -)))); def:test(list 1)"},
    };
    check_files(pool, cases, COUNT_OF(cases));
}

POOL_TEST(keywords_are_names_elsewhere) {
    static const Case cases[] = {
        {"def test(op) = 2 * op def rule() = param",
         "def:test(list(parameter:op(- -)) *(2 op)); def:rule(list param)"},
        {"rule once once { let where = match match x.let + where where test rewrite rewrite }",
         "rule:once(list(clause:once) let(list(where) match) match(+(dot:let(x) where)) "
         "where(test) rewrite(rewrite))"},
    };
    check_files(pool, cases, COUNT_OF(cases));
}

POOL_TEST(spans_cover_their_text) {
    Span span = test_span(pool, " def f() = (a + b) * c.d # e\ntest 't' { graph '''\\n''' }");
    const Syntax *def = parse_rules(pool, span)->first;
    CU_ASSERT(def->span.start == 1 && def->at == 5 && def->span.end == 24);
    CU_ASSERT(def->last->span.start == 11 && def->last->at == 19 && def->last->last->at == 23);
    const Syntax *graph = def->next->last->first;
    ASSERT_TEXT(pool_string(pool, span.source->text + graph->span.start,
                            graph->span.end - graph->span.start),
                "'''\\n'''");
    ASSERT_TEXT(shown_file(pool, def->span), "def:f(list *(+(a b) dot:d(c)))");
    ASSERT_TEXT(shown_expression(pool, (Span){span.source, 1, 3}), "de");
}

static void parse_text(Pool *pool, const void *text) {
    parse_rules(pool, test_span(pool, text));
}

static void errors_say_what_was_expected(void) {
    static const Case cases[] = {
        {"rule r { match x where a = b }", "1:26: error: expected an operator, 'let', 'match', "
                                           "'where', 'rewrite' or '}', but found '='; to compare"},
        {"rule r { match x; }", "found ';'; nothing ends a statement"},
        {"rule r { x * 1 rewrite x }", "found 'x'; a pattern starts with 'match'"},
        {"rule r { y = 1 }", "a name is defined with 'let'"},
        {"rule r { match x rewrit x }", "did you mean 'rewrite'?"},
        {"rule r { match x return x }", "a replacement starts with 'rewrite'"},
        {"def f() { 1 }", "a def gives its value with 'return'"},
        {"rule r { match x +\n rewrite x }", "2:2: error: expected an expression, but found 'rew"},
        {"rule r { match f(x\n rewrite x }", "1:17: note: this '(' is never closed"},
        {"rule r { match [x) }", "1:16: note: this '[' is never closed"},
        {"rule r { match x\n\n", "1:17: error: expected an operator"},
        {"rule r { match x\n\n", "but found the end of the file"},
        {"op a::b { tags x\nop a::c { tags y }", "1:9: note: this '{' is never closed"},
        {"def f() =\nrule r {}", "2:1: error: expected an expression, but found 'rule'"},
        {"rul r {}", "'rule' or 'test', but found 'rul'; did you mean 'rule'?"},
        {"rule r prority 3 {}", "did you mean 'priority'?"},
        {"rule r: match x", "a body goes in braces"},
        {"rule r priority x {}", "expected an integer, but found 'x'"},
        {"op a.b() -> ()", "expected '::', but found '.'"},
        {"op a::b(Tensor) -> ()", "expected a name, but found ')'"},
        {"param n: = 1", "expected a type, but found '='"},
        {"import norms", "expected a string, but found 'norms'; put it in quotes"},
        {"import 'a\\0'", "cannot hold a NUL"},
        {"def f() = a && b", "write 'and'"},
        {"def f() = g(aten::relu(x))", "written with a dot"},
        {"def f() = \1", "found the byte 0x01"},
        {"def f() = '''a\n", "1:11: error: this string is never closed"},
        {"def f() = 'a\\xZ'", "1:13: error: this escape is no character"},
        {"def f() = '\\ud800'", "this escape is no character"},
        {"def f() = 012", "'012' is not an integer or a float"},
        {"def f() = 0x8000000000000000", "this integer is too large"},
        {"def f() = -92233720368547758080", "this integer is too large"},
        {"def f() = 1e999", "too large for a float"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(parse_text, cases[i].text, cases[i].expected);
}

static void parse_between_faults(Pool *pool, const void *text) {
    ASSERT_TEXT(shown_file(pool, test_span(pool, text)), "def:a(list 1); def:c(list 3); import:e");
    CU_ASSERT_EQUAL(pool->report->errors, 3);
}

static void parsing_goes_on_after_a_fault(void) {
    ASSERT_FAILS(parse_between_faults,
                 "} def a() = 1\nrule b {\n    match f(x\n\ndef c() = 3 def d() = ) import 'e'",
                 "3:12: note: this '(' is never closed");
}

typedef struct Nesting {
    const char *before, *after;
    unsigned count;
} Nesting;

static void parse_nested(Pool *pool, const void *argument) {
    const Nesting *nesting = argument;
    Text text = {.pool = pool};
    text_put(&text, "def f() = ");
    for (unsigned i = 0; i < nesting->count; i++)
        text_put(&text, nesting->before);
    text_put(&text, "x");
    for (unsigned i = 0; i < nesting->count; i++)
        text_put(&text, nesting->after);
    CU_ASSERT(parse_rules(pool, test_span(pool, text_string(&text)))->depth <= MAX_SYNTAX_DEPTH);
}

static void depth_is_limited(void) {
    static const Nesting deep[] = {
        {"(", ")", 100000}, {"[", "]", 199},   {"-", "", 100000},         {"", " + x", 198},
        {"", ".a", 100000}, {"", " < x", 999}, {"a if b else ", "", 999},
    };
    for (size_t i = 0; i < COUNT_OF(deep); i++)
        ASSERT_FAILS(parse_nested, &deep[i], "nested too deeply (the limit is 200 levels)");
    ASSERT_SUCCEEDS(parse_nested, &((Nesting){"", " + x", 197}));
    ASSERT_SUCCEEDS(parse_nested, &((Nesting){"f(a, ", ")", 197}));
    ASSERT_FAILS(parse_nested, &((Nesting){"a < (", ") < b", 60}), "too many chained comparisons");
    ASSERT_FAILS(parse_nested, &((Nesting){"", "\ndef", 999}), "the limit is 100 syntax errors");
}

// Whatever is cut off, the parser ends, and either gives a declaration or says why not.
static void parse_prefix(Pool *pool, const void *argument) {
    const Span *span = argument;
    const Syntax *file = parse_rules(pool, *span);
    CU_ASSERT_EQUAL(syntax_count(file) + pool->report->errors, 1);
    report_clear(pool->report);
}

POOL_TEST(cut_off_text_is_read_or_refused) {
    static const char *const texts[] = {
        "rule r in a priority -1 { let y = [f(x: T, k=1e-5) for x in z[::2]] match y rewrite 'a' }",
        "op a::b.c(Tensor(a!)[] x, *, str s=\"\\\"\") -> (Tensor y, int) { tags a if b < 1 < c }",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        for (Span span = test_span(pool, texts[i]); span.end > 0; span.end--)
            ASSERT_SUCCEEDS(parse_prefix, &span);
}

void add_rule_grammar_tests(void) {
    CU_pSuite suite = CU_add_suite("rule grammar", NULL, NULL);
    CU_ADD_TEST(suite, operators_have_pythons_precedence);
    CU_ADD_TEST(suite, brackets_hold_items_loops_and_labels);
    CU_ADD_TEST(suite, literals_are_pythons);
    CU_ADD_TEST(suite, other_text_is_no_expression);
    CU_ADD_TEST(suite, declarations_have_their_trees);
    CU_ADD_TEST(suite, schemas_are_pytorchs);
    CU_ADD_TEST(suite, keywords_are_names_elsewhere);
    CU_ADD_TEST(suite, spans_cover_their_text);
    CU_ADD_TEST(suite, errors_say_what_was_expected);
    CU_ADD_TEST(suite, parsing_goes_on_after_a_fault);
    CU_ADD_TEST(suite, depth_is_limited);
    CU_ADD_TEST(suite, cut_off_text_is_read_or_refused);
}
