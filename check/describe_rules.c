// Patterns and expressions are DAGs, so each is written once, in a table, and known elsewhere by
// its index there. One gets its index when it is first mentioned, and is written in that order.
#include "check/describe_rules.h"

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

static const char parameter_kinds[PARAMETER_OBJECT + 1][14] = {
    "any", "Tensor", "Scalar", "int",    "float",         "bool",
    "str", "dtype",  "device", "layout", "memory_format", "object",
};

// In the order of Operator, by the names of Python's `operator` module.
static const char operator_names[OPERATOR_NOT + 1][10] = {
    "add", "sub",    "mul",    "truediv", "floordiv", "mod",    "pow", "matmul", "or_",    "and_",
    "xor", "lshift", "rshift", "lt",      "le",       "gt",     "ge",  "neg",    "invert", "pos",
    "eq",  "ne",     "in",     "not_in",  "is",       "is_not", "and", "or",     "not",
};

// In the order of the bits of Kind and of Allowance.
static const char kind_names[][WORD_SIZE] = {"Tensor", "bool",  "int",   "float",  "str",
                                             "list",   "slice", "dtype", "device", "tuple"};
static const char allowance_words[][WORD_SIZE] = {"shape",  "dtype",     "strides",
                                                  "effect", "unchecked", "fastmath"};

static void write_index(Text *out, Numbering *numbering, const void *item) {
    if (!item) {
        text_put(out, "null");
        return;
    }
    uint32_t *index = table_get(&numbering->indexes, (uintptr_t)item);
    if (!index) {
        index = POOL_NEW(out->pool, uint32_t);
        *index = numbering->all.count;
        table_add(out->pool, &numbering->indexes, (uintptr_t)item, index);
        VEC_PUSH(out->pool, numbering->all, item);
    }
    text_integer(out, *index);
}

static void write_patterns(Describer *self, const char *key, const Pattern *const *items,
                           uint32_t count) {
    describe_key(self->out, key);
    text_char(self->out, '[');
    for (uint32_t i = 0; i < count; i++) {
        describe_next(self->out);
        write_index(self->out, &self->patterns, items[i]);
    }
    text_char(self->out, ']');
}

static void write_expressions(Describer *self, const char *key, const Expr *const *items,
                              uint32_t count) {
    describe_key(self->out, key);
    text_char(self->out, '[');
    for (uint32_t i = 0; i < count; i++) {
        describe_next(self->out);
        write_index(self->out, &self->expressions, items[i]);
    }
    text_char(self->out, ']');
}

static void write_text(Text *out, const char *key, const char *text) {
    describe_key(out, key);
    describe_string(out, text);
}

static void write_slot(Text *out, const char *key, uint32_t slot) {
    if (slot != NO_SLOT)
        text_format(out, ",\"%s\":%u", key, slot);
}

static void write_slots(Text *out, const char *key, const uint32_t *slots, uint32_t count) {
    text_format(out, ",\"%s\":[", key);
    for (uint32_t i = 0; i < count; i++)
        text_format(out, "%s%u", i ? "," : "", slots[i]);
    text_char(out, ']');
}

static void write_bits(Text *out, const char *key, uint32_t bits, const char (*words)[WORD_SIZE],
                       size_t count) {
    text_format(out, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        if (bits >> i & 1U) {
            describe_next(out);
            describe_string(out, words[i]);
        }
    }
    text_char(out, ']');
}

static void write_place(Text *out, Span span) {
    if (!span.source)
        return;
    Position position = span_position(span);
    const char *line = span.source->text + position.line_start;
    text_format(out, ",\"place\":{\"line\":%u,\"column\":%u", position.line, position.column);
    write_text(out, "file", span.source->name);
    describe_key(out, "text");
    text_json_string(out, line, strcspn(line, "\r\n"));
    text_char(out, '}');
}

static void write_variant(Describer *self, const Variant *variant) {
    Text *out = self->out;
    const Signature *signature = &variant->op->signature;
    text_char(out, '{');
    describe_key(out, "op");
    write_index(out, &self->ops, variant->op);
    text_put(out, ",\"operands\":{");
    for (uint32_t i = 0; i < signature->count; i++) {
        const Pattern *operand = variant->operands[i];
        const Parameter *parameter = &signature->parameters[i];
        if (!operand)
            continue;
        describe_key(out, parameter->name);
        write_index(out, &self->patterns, operand);
    }
    text_put(out, "}}");
}

static void write_flag(Text *out, const char *key, bool truth) {
    describe_key(out, key);
    text_put(out, truth ? "true" : "false");
}

static void write_parameter(Text *out, const Parameter *parameter) {
    text_char(out, '{');
    write_text(out, "name", parameter->name);
    write_text(out, "kind", parameter_kinds[parameter->kind]);
    write_slot(out, "length", parameter->length);
    write_flag(out, "is_list", parameter->is_list);
    write_flag(out, "is_dim", parameter->role == ROLE_DIM);
    write_flag(out, "optional", parameter->optional);
    write_flag(out, "keyword_only", parameter->keyword_only);
    write_flag(out, "written", parameter->written);
    if (parameter->fallback.kind != VALUE_UNSET) {
        describe_key(out, "default");
        describe_constant(out, parameter->fallback, NULL, 0);
    }
    text_char(out, '}');
}

static void write_op(Text *out, const Op *op) {
    text_char(out, '{');
    write_text(out, "name", op->name);
    write_flag(out, "adds_dim", op->possible_tags & TAG_ADDS_DIM);
    write_flag(out, "wraps_numbers", op->possible_tags & TAG_WRAPS_NUMBERS);
    write_flag(out, "needs_wrapper", op_needs_wrapper(op));
    text_put(out, ",\"parameters\":[");
    for (uint32_t i = 0; i < op->signature.count; i++) {
        describe_next(out);
        write_parameter(out, &op->signature.parameters[i]);
    }
    text_put(out, "]}");
}

static void write_call(Describer *self, const CallPattern *call) {
    Text *out = self->out;
    write_slot(out, "op_slot", call->op_slot);
    text_put(out, ",\"variants\":[");
    for (uint32_t i = 0; i < call->count; i++) {
        describe_next(out);
        write_variant(self, &call->variants[i]);
    }
    text_char(out, ']');
}

static void write_pattern_members(Describer *self, const Pattern *pattern) {
    Text *out = self->out;
    switch (pattern->kind) {
    case PATTERN_CONSTANT:
        describe_key(out, "value");
        describe_constant(out, pattern->constant, NULL, 0);
        break;
    case PATTERN_CALL:
        write_call(self, pattern->call);
        break;
    case PATTERN_KINDED:
        write_bits(out, "kinds", pattern->kinds, kind_names, COUNT_OF(kind_names));
        break;
    case PATTERN_GUARDED:
        write_expressions(self, "guards", pattern->guards->items, pattern->guards->count);
        break;
    case PATTERN_RESULT:
        write_slot(out, "arity", pattern->arity);
        if (pattern->written)
            write_text(out, "written", pattern->written);
        describe_key(out, "index");
        write_index(out, &self->patterns, pattern->index);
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
    text_char(out, '{');
    write_text(out, "kind", pattern_kinds[pattern->kind]);
    write_slot(out, "slot", pattern->slot);
    write_place(out, pattern->syntax->span);
    if (pattern->inner)
        write_patterns(self, "children", &pattern->inner, 1);
    else
        write_patterns(self, "children", pattern->children, pattern->count);
    write_pattern_members(self, pattern);
    text_char(out, '}');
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
    text_char(out, '{');
    write_text(out, "kind", expression_kinds[expr->kind]);
    write_slot(out, "slot", expr->slot);
    write_slot(out, "arity", expr->arity);
    write_expressions(self, "children", expr->children, expr->count);
    if (name)
        write_text(out, "name", name);
    if (expr->kind == EXPR_CONSTANT) {
        describe_key(out, "value");
        describe_constant(out, expr->constant, NULL, 0);
    } else if (expr->kind == EXPR_IS_KIND) {
        write_bits(out, "kinds", expr->kinds, kind_names, COUNT_OF(kind_names));
    } else if (expr->kind == EXPR_DEF) {
        describe_key(out, "body");
        write_index(out, &self->expressions, expr->global->body);
    } else if (expr->kind == EXPR_EXTERN) {
        write_text(out, "gives", parameter_kinds[expr->global->result.kind]);
    }
    text_char(out, '}');
}

static void write_rule(Describer *self, const Rule *rule) {
    Text *out = self->out;
    text_char(out, '{');
    write_text(out, "name", rule->name);
    write_place(out, syntax_place(rule->syntax));
    Span end = rule->syntax->span;
    end.start = end.end;
    write_slot(out, "last_line", span_position(end).line);
    write_bits(out, "stages", rule->stages, stage_names, STAGE_COUNT);
    write_bits(out, "allow", rule->allowances, allowance_words, COUNT_OF(allowance_words));
    write_expressions(self, "guards", rule->guards.items, rule->guards.count);
    write_expressions(self, "replacements", rule->replacements.items, rule->replacements.count);
    text_format(out, ",\"anchor\":%u,\"roots\":[", rule->anchor);
    for (uint32_t i = 0; i < rule->root_count; i++) {
        describe_next(out);
        text_format(out,
                    "{\"optional\":%s,\"pattern\":", rule->roots[i].optional ? "true" : "false");
        write_index(out, &self->patterns, rule->roots[i].pattern);
        text_char(out, '}');
    }
    text_put(out, "],\"variables\":{");
    for (uint32_t i = 0; i < rule->variables.count; i++) {
        const Variable *variable = &rule->variables.items[i];
        if (variable->slot != NO_SLOT) {
            describe_key(out, variable->name);
            text_integer(out, variable->slot);
        }
    }
    text_put(out, "}}");
}

static void write_test(Text *out, const Syntax *test) {
    text_char(out, '{');
    write_text(out, "name", test->text);
    text_put(out, ",\"words\":[");
    FOR_EACH_CHILD (test, clause) {
        FOR_EACH_CHILD (clause, item) {
            if (clause->kind == SYNTAX_CLAUSE && item->kind == SYNTAX_NAME) {
                describe_next(out);
                describe_string(out, item->text);
            }
        }
    }
    text_put(out, "],\"graphs\":[");
    FOR_EACH_CHILD (test, clause) {
        if (clause->kind == SYNTAX_CLAUSE && same_text(clause->text, "graph") &&
            clause->first->kind == SYNTAX_STRING) {
            describe_next(out);
            describe_graph_text(out, clause->first->text, (size_t)clause->first->integer);
        }
    }
    text_put(out, "]}");
}

void describe_rules(Text *out, const Program *program) {
    Describer self = {.out = out};
    text_put(out, "{\"rules\":[");
    for (uint32_t i = 0; i < program->rules.count; i++) {
        describe_next(out);
        write_rule(&self, program->rules.items[i]);
    }
    text_put(out, "],\"patterns\":[");
    for (uint32_t i = 0; i < self.patterns.all.count; i++) {
        describe_next(out);
        write_pattern(&self, self.patterns.all.items[i]);
    }
    text_put(out, "],\"expressions\":[");
    for (uint32_t i = 0; i < self.expressions.all.count; i++) {
        describe_next(out);
        write_expression(&self, self.expressions.all.items[i]);
    }
    text_put(out, "],\"ops\":[");
    for (uint32_t i = 0; i < self.ops.all.count; i++) {
        describe_next(out);
        write_op(out, self.ops.all.items[i]);
    }
    text_put(out, "],\"tests\":[");
    for (uint32_t i = 0; i < program->tests.count; i++) {
        describe_next(out);
        write_test(out, program->tests.items[i]);
    }
    text_put(out, "]}");
}
