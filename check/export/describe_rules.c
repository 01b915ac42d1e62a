// Patterns and expressions are DAGs, so each is written once, in a table, and known elsewhere by
// its index there. One gets its index when it is first mentioned, and is written in that order.
#include "check/export/describe_rules.h"

typedef struct Numbering {
    VEC(const void *) all;
    Table indexes;
} Numbering;

typedef struct Describer {
    Text *out;
    Numbering patterns, expressions, ops;
} Describer;

static const char pattern_kinds[][12] = {
    [PATTERN_ANY] = "any",
    [PATTERN_VARIABLE] = "variable",
    [PATTERN_CONSTANT] = "constant",
    [PATTERN_CALL] = "call",
    [PATTERN_EITHER] = "either",
    [PATTERN_LIST] = "list",
    [PATTERN_KINDED] = "kinded",
    [PATTERN_NAMED] = "named",
    [PATTERN_LET] = "let",
    [PATTERN_SHARED] = "shared",
    [PATTERN_GUARDED] = "guarded",
    [PATTERN_RESULT] = "result",
    [PATTERN_ALL_RESULTS] = "results",
    [PATTERN_SPLICE] = "splice",
    [PATTERN_EACH] = "each",
};

static const char expression_kinds[EXPR_APPLY + 1][12] = {
    [EXPR_CONSTANT] = "constant",
    [EXPR_SLOT] = "slot",
    [EXPR_LAZY] = "lazy",
    [EXPR_UNPACK] = "unpack",
    [EXPR_LIST] = "list",
    [EXPR_SLICE] = "slice",
    [EXPR_STAR] = "star",
    [EXPR_REST] = "rest",
    [EXPR_KEYWORD] = "keyword",
    [EXPR_EACH] = "each",
    [EXPR_FOR] = "for",
    [EXPR_ATTRIBUTE] = "attribute",
    [EXPR_WRITTEN] = "written",
    [EXPR_META] = "meta",
    [EXPR_HAS_TAG] = "has_tag",
    [EXPR_IS_KIND] = "is_kind",
    [EXPR_INDEX] = "index",
    [EXPR_UNARY] = "operator",
    [EXPR_BINARY] = "operator",
    [EXPR_IF] = "if",
    [EXPR_STAGE] = "stage",
    [EXPR_BUILTIN] = "builtin",
    [EXPR_TYPE_FUNCTION] = "builtin",
    [EXPR_DEF] = "def",
    [EXPR_EXTERN] = "extern",
    [EXPR_APPLY] = "apply",
};

// In the order of Operator, by the names of Python's `operator` module.
static const char operator_names[OPERATOR_NOT + 1][10] = {
    "add", "sub",    "mul",    "truediv", "floordiv", "mod",    "pow", "matmul", "or_",    "and_",
    "xor", "lshift", "rshift", "lt",      "le",       "gt",     "ge",  "neg",    "invert", "pos",
    "eq",  "ne",     "in",     "not_in",  "is",       "is_not", "and", "or",     "not",
};

static void write_index(Text *out, const char *key, Numbering *numbering, const void *item) {
    if (!item) {
        json_string(out, key, NULL);
        return;
    }
    uint32_t *index = table_get(&numbering->indexes, (uintptr_t)item);
    if (!index) {
        index = POOL_NEW(out->pool, uint32_t);
        *index = numbering->all.count;
        table_add(out->pool, &numbering->indexes, (uintptr_t)item, index);
        VEC_PUSH(out->pool, numbering->all, item);
    }
    json_integer(out, key, *index);
}

static void write_patterns(Describer *self, const char *key, const Pattern *const *items,
                           uint32_t count) {
    json_open(self->out, key, '[');
    for (uint32_t i = 0; i < count; i++)
        write_index(self->out, NULL, &self->patterns, items[i]);
    json_close(self->out, ']');
}

static void write_expressions(Describer *self, const char *key, const Expr *const *items,
                              uint32_t count) {
    json_open(self->out, key, '[');
    for (uint32_t i = 0; i < count; i++)
        write_index(self->out, NULL, &self->expressions, items[i]);
    json_close(self->out, ']');
}

static void write_slot(Text *out, const char *key, uint32_t slot) {
    if (slot != NO_SLOT)
        json_integer(out, key, slot);
}

static void write_slots(Text *out, const char *key, const uint32_t *slots, uint32_t count) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < count; i++)
        json_integer(out, NULL, slots[i]);
    json_close(out, ']');
}

static void write_bits(Text *out, const char *key, uint32_t bits, const char (*words)[WORD_SIZE]) {
    json_open(out, key, '[');
    for (size_t i = 0; bits >> i; i++)
        if (bits >> i & 1U)
            json_string(out, NULL, words[i]);
    json_close(out, ']');
}

static void write_place(Text *out, Span span) {
    if (!span.source)
        return;
    const char *line = span.source->text + span_position(span).line_start;
    json_open(out, "place", '{');
    json_place(out, span);
    json_key(out, "text");
    text_json_string(out, line, strcspn(line, "\r\n"));
    json_close(out, '}');
}

static void write_variant(Describer *self, const Variant *variant) {
    Text *out = self->out;
    const Signature *signature = &variant->op->signature;
    json_open(out, NULL, '{');
    write_index(out, "op", &self->ops, variant->op);
    json_open(out, "operands", '{');
    for (uint32_t i = 0; i < signature->count; i++)
        if (variant->operands[i])
            write_index(out, signature->parameters[i].name, &self->patterns, variant->operands[i]);
    json_close(out, '}');
    json_close(out, '}');
}

static void write_call(Describer *self, const CallPattern *call) {
    write_slot(self->out, "op_slot", call->op_slot);
    json_open(self->out, "variants", '[');
    for (uint32_t i = 0; i < call->count; i++)
        write_variant(self, &call->variants[i]);
    json_close(self->out, ']');
}

static void write_pattern_members(Describer *self, const Pattern *pattern) {
    Text *out = self->out;
    switch (pattern->kind) {
    case PATTERN_CONSTANT:
        describe_constant(out, "value", pattern->constant);
        break;
    case PATTERN_CALL:
        write_call(self, pattern->call);
        break;
    case PATTERN_KINDED:
        write_bits(out, "kinds", pattern->kinds, kind_words);
        break;
    case PATTERN_GUARDED:
        write_expressions(self, "guards", pattern->guards->items, pattern->guards->count);
        break;
    case PATTERN_RESULT:
        write_slot(out, "arity", pattern->arity);
        if (pattern->written)
            json_string(out, "written", pattern->written);
        write_index(out, "index", &self->patterns, pattern->index);
        break;
    case PATTERN_EACH:
        write_slots(out, "targets", pattern->each->targets, pattern->each->count);
        write_slots(out, "locals", pattern->each->locals.items, pattern->each->locals.count);
        write_patterns(self, "collections", pattern->each->collections, pattern->each->count);
        break;
    default:
        break;
    }
}

static void write_pattern(Describer *self, const Pattern *pattern) {
    Text *out = self->out;
    json_open(out, NULL, '{');
    json_string(out, "kind", pattern_kinds[pattern->kind]);
    write_slot(out, "slot", pattern->slot);
    write_place(out, pattern->syntax->span);
    if (pattern->inner)
        write_patterns(self, "children", &pattern->inner, 1);
    else
        write_patterns(self, "children", pattern->children, pattern->count);
    write_pattern_members(self, pattern);
    json_close(out, '}');
}

// The operator, attribute or function that an expression applies, or NULL.
static const char *applied_name(const Expr *expr) {
    switch (expr->kind) {
    case EXPR_UNARY:
    case EXPR_BINARY:
        return operator_names[expr->op];
    case EXPR_ATTRIBUTE:
        return attribute_names[expr->attribute];
    case EXPR_KEYWORD:
    case EXPR_WRITTEN:
        return expr->name;
    case EXPR_BUILTIN:
        return expr->builtin->name;
    case EXPR_TYPE_FUNCTION:
        return expr->function->name;
    case EXPR_DEF:
    case EXPR_EXTERN:
        return expr->global->name;
    default:
        return NULL;
    }
}

static void write_expression(Describer *self, const Expr *expr) {
    Text *out = self->out;
    const char *name = applied_name(expr);
    json_open(out, NULL, '{');
    json_string(out, "kind", expression_kinds[expr->kind]);
    write_slot(out, "slot", expr->slot);
    write_slot(out, "arity", expr->arity);
    write_expressions(self, "children", expr->children, expr->count);
    if (name)
        json_string(out, "name", name);
    if (expr->kind == EXPR_CONSTANT) {
        describe_constant(out, "value", expr->constant);
    } else if (expr->kind == EXPR_IS_KIND) {
        write_bits(out, "kinds", expr->kinds, kind_words);
    } else if (expr->kind == EXPR_DEF) {
        write_index(out, "body", &self->expressions, expr->global->body);
    } else if (expr->kind == EXPR_EXTERN) {
        json_string(out, "gives", describe_kind(&expr->global->result));
    }
    json_close(out, '}');
}

static void write_rule(Describer *self, const Rule *rule) {
    Text *out = self->out;
    json_open(out, NULL, '{');
    json_string(out, "name", rule->name);
    write_place(out, syntax_place(rule->syntax));
    Span end = rule->syntax->span;
    end.start = end.end;
    write_slot(out, "last_line", span_position(end).line);
    write_bits(out, "stages", rule->stages, stage_names);
    write_bits(out, "allow", rule->allowances, allowance_words);
    write_expressions(self, "guards", rule->guards.items, rule->guards.count);
    write_expressions(self, "replacements", rule->replacements.items, rule->replacements.count);
    json_integer(out, "anchor", rule->anchor);
    json_open(out, "roots", '[');
    for (uint32_t i = 0; i < rule->root_count; i++) {
        json_open(out, NULL, '{');
        json_bool(out, "optional", rule->roots[i].optional);
        write_index(out, "pattern", &self->patterns, rule->roots[i].pattern);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "variables", '{');
    for (uint32_t i = 0; i < rule->variables.count; i++)
        write_slot(out, rule->variables.items[i].name, rule->variables.items[i].slot);
    json_close(out, '}');
    json_close(out, '}');
}

static void next_list(Text *out, const char *key) {
    json_close(out, ']');
    json_open(out, key, '[');
}

void describe_rules(Text *out, const RuleSet *set) {
    const Program *program = &set->program;
    Describer self = {.out = out};
    json_open(out, NULL, '{');
    json_integer(out, "version", JSON_VERSION);
    json_open(out, "rules", '[');
    for (uint32_t i = 0; i < program->rules.count; i++)
        write_rule(&self, program->rules.items[i]);
    next_list(out, "patterns");
    for (uint32_t i = 0; i < self.patterns.all.count; i++)
        write_pattern(&self, self.patterns.all.items[i]);
    next_list(out, "expressions");
    for (uint32_t i = 0; i < self.expressions.all.count; i++)
        write_expression(&self, self.expressions.all.items[i]);
    next_list(out, "ops");
    for (uint32_t i = 0; i < self.ops.all.count; i++)
        describe_op(out, self.ops.all.items[i]);
    next_list(out, "tests");
    for (uint32_t i = 0; i < program->tests.count; i++)
        describe_test(out, program->tests.items[i]);
    json_close(out, ']');
    json_close(out, '}');
}
