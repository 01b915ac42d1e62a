#include <string.h>

#include "rewright.h"
#include "tests/unit/support.h"

static const char text[] =
    "op demo::put(Tensor(a!) into, Tensor x, int[2] at=[0, 1], *, str how=\"add\") -> ()\n"
    "extern allows(width: int) -> bool\n"
    "def width(t) = t.shape[-1]\n"
    "pattern wide(x) { match aten.relu(x) | x  where allows(width(x)) }\n"
    "rule other { match x * 1  rewrite x }\n"
    "rule kept in post_grad allow fastmath {\n"
    "    let joined = aten.cat([wide(x) for x in xs], ...)\n"
    "    match demo.put(into=_, x=aten.split(joined, n: int)[0] * 0.5, ...).into\n"
    "    where not isinstance(n, bool) and joined.dtype == torch.float16 and len(xs[1:]) > 0\n"
    "    rewrite aten.relu(joined)\n"
    "}\n"
    "test \"fires\" in post_grad {\n"
    "    graph \"\"\"\n"
    "    def forward(self, x: \"f32[4]\"):\n"
    "        y = x[(..., slice(1, None, None))]\n"
    "        z = y.to(device=torch.device('cpu'), copy=True)\n"
    "        return (z,)\n"
    "    \"\"\"\n"
    "    expect kept fires 0\n"
    "}\n"
    "test \"is no graph\" in joint { graph \"def (\" }\n";

static rw_rules *read_rules(rw_context *context) {
    rw_rules *rules = rw_rules_new(context);
    CU_ASSERT_FATAL(rw_rules_add_text(context, rules, "r.rw", text, strlen(text)));
    return rules;
}

static void the_kept_rule_is_described(void) {
    static const char *const parts[] = {
        "{\"version\": 1, \"rules\": [",
        "\"name\": \"kept\", \"place\": {\"file\": \"r.rw\", \"line\": 6, \"column\": 6",
        "\"last_line\": 11, \"stages\": [\"post_grad\"], \"allow\": [\"fastmath\"]",
        "\"written\": \"into\"",
        "\"name\": \"demo::put.default\"",
        "\"default\": [0, 1]",
        "\"value\": {\"float\": \"0.5\"}",
        "\"value\": {\"dtype\": \"float16\"}",
        "\"name\": \"allows\", \"gives\": \"bool\"",
        "{\"tuple\": [{\"ellipsis\": null}, {\"slice\": [1, null, null]}]}",
        "\"keywords\": [\"device\", \"copy\"]",
        "\"graphs\": [null]",
        "\"declarations\": {\"ops\": [",
        "{\"kind\": \"commutative\", \"condition\": null, \"items\": []}",
    };
    rw_context *context = rw_context_new();
    rw_rules *rules = read_rules(context);
    CU_ASSERT(rw_rules_keep_only(context, rules, "kept"));
    CU_ASSERT(rw_rules_compile(context, rules, NULL, NULL));
    ASSERT_TEXT(rw_context_messages(context), "");
    const char *json = rw_rules_describe(context, rules);
    json = json ? json : "";
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ASSERT_TEXT(strstr(json, parts[i]) ? parts[i] : "", parts[i]);
    CU_ASSERT_PTR_NULL(strstr(json, "rule other"));
    rw_rules_free(rules);
    rw_context_free(context);
}

static void misuse_is_an_error(void) {
    rw_context *context = rw_context_new();
    rw_rules *rules = read_rules(context);
    CU_ASSERT_FALSE(rw_rules_keep_only(context, rules, "absent"));
    CU_ASSERT_PTR_NULL(rw_rules_describe(context, rules));
    CU_ASSERT_PTR_NOT_NULL(strstr(rw_context_messages(context), "there is no rule 'absent'"));
    CU_ASSERT_PTR_NOT_NULL(strstr(rw_context_messages(context), "not compiled"));
    rw_rules_free(rules);
    rw_context_free(context);
}

void add_describe_tests(void) {
    CU_pSuite suite = CU_add_suite("describe", NULL, NULL);
    CU_ADD_TEST(suite, the_kept_rule_is_described);
    CU_ADD_TEST(suite, misuse_is_an_error);
}
