#include "check/export/describe_rules.h"

#include "check/common/graph_file.h"
#include "elements/functions.h"
#include "graph/text/read.h"
#include "ops/shipped.h"

// ---- Values, and the graphs of tests ----

// The node whose holes a value has. The graph is NULL if it has none.
typedef struct HoleOwner {
    const Graph *graph;
    NodeId node;
} HoleOwner;

static void write_value(Text *out, const char *key, Value value, HoleOwner owner);

static void write_items(Text *out, const char *key, Value list, HoleOwner owner) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < list.count; i++)
        write_value(out, NULL, list.items[i], owner);
    json_close(out, ']');
}

// The one member of the object that stands for a value that JSON lacks.
static void write_tagged(Text *out, Value value, HoleOwner owner) {
    if (value.kind == VALUE_REAL) {
        json_open(out, "float", '"');
        text_real(out, value.real);
        text_char(out, '"');
    } else if (value.kind == VALUE_DTYPE) {
        json_text(out, "dtype", value.dtype->name);
    } else if (value.kind == VALUE_DEVICE || value.kind == VALUE_NAME) {
        json_text(out, value.kind == VALUE_DEVICE ? "device" : "name", value.text);
    } else if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        json_text(out, "name", ref_name(ref));
    } else if (value.kind == VALUE_TUPLE || value.kind == VALUE_SLICE) {
        write_items(out, value.kind == VALUE_TUPLE ? "tuple" : "slice", value, owner);
    } else if (value.kind == VALUE_HOLE && owner.graph) {
        json_int(out, "node", graph_input(owner.graph, owner.node, value.count));
    } else {
        json_text(out, value.kind == VALUE_ELLIPSIS ? "ellipsis" : "unknown", NULL);
    }
}

static void write_value(Text *out, const char *key, Value value, HoleOwner owner) {
    if (value.kind == VALUE_NONE) {
        json_text(out, key, NULL);
    } else if (value.kind == VALUE_BOOL) {
        json_bool(out, key, value.integer);
    } else if (value.kind == VALUE_INT) {
        json_int(out, key, value.integer);
    } else if (value.kind == VALUE_STRING) {
        json_key(out, key);
        text_json_string(out, value.text, value.count);
    } else if (value.kind == VALUE_LIST) {
        write_items(out, key, value, owner);
    } else {
        json_open(out, key, '{');
        write_tagged(out, value, owner);
        json_close(out, '}');
    }
}

static void describe_constant(Text *out, const char *key, Value value) {
    write_value(out, key, value, (HoleOwner){0});
}

static void write_node(Text *out, const Graph *graph, NodeId id) {
    static const char forms[][10] = {"input",  "attribute", "function",
                                     "method", "module",    "output"};
    const Call *call = graph_call(graph, id);
    const Node *node = graph_node(graph, id);
    const char *name = graph_node_text(graph, id).name;
    Text type = {.pool = out->pool};
    if (node->type)
        type_write(&type, graph->types.all.items[node->type], true);
    json_open(out, NULL, '{');
    json_int(out, "id", id);
    json_text(out, "form", forms[call->form]);
    json_bool(out, "constant", node->flags & NODE_CONSTANT);
    json_bool(out, "static", node->flags & NODE_STATIC);
    json_text(out, "name", name ? name : "");
    json_text(out, "type", text_string(&type));
    json_text(out, "target", call->target ? call->target : "");
    write_items(out, "arguments", value_items(VALUE_LIST, call->arguments, call->count),
                (HoleOwner){graph, id});
    json_open(out, "keywords", '[');
    for (uint32_t i = 0; i < call->keyword_count; i++)
        json_text(out, NULL, call->keywords[i]);
    json_close(out, ']');
    json_close(out, '}');
}

typedef struct GraphJob {
    Text *out;
    const Syntax *clause;
    Report faults; // of the text, which are for the runner of tests to report
    Graph *graph;
} GraphJob;

static void read_graph(void *argument) {
    GraphJob *job = argument;
    job->graph = graph_new(&job->faults);
    const Syntax *string = job->clause->last;
    if (clause_names_file(job->clause))
        graph_read_named(job->graph, string);
    else
        graph_read(job->graph, "test", string->text, (size_t)string->integer, 0);
}

static void write_graph(void *argument) {
    const GraphJob *job = argument;
    json_open(job->out, NULL, '[');
    FOR_EACH_NODE (job->graph, node)
        write_node(job->out, job->graph, node);
    json_close(job->out, ']');
}

// The nodes as a list, or null if the text has a fault.
static void write_graph_text(Text *out, const Syntax *clause) {
    Report *report = out->pool->report;
    GraphJob job = {.out = out, .clause = clause};
    bool is_read = report_guard(&job.faults, read_graph, &job);
    bool failed = is_read && !report_guard(report, write_graph, &job);
    bool out_of_memory = job.faults.out_of_memory;
    if (job.graph)
        graph_free(job.graph);
    report_clear(&job.faults);
    if (out_of_memory)
        report_out_of_memory(report);
    if (failed)
        report_leave(report);
    if (!is_read)
        json_text(out, NULL, NULL);
}

static void describe_test(Text *out, const Syntax *test) {
    json_open(out, NULL, '{');
    json_text(out, "name", test->text);
    json_open(out, "words", '[');
    FOR_EACH_CHILD (test, clause)
        FOR_EACH_CHILD (clause, item)
            if (clause->kind == SYNTAX_CLAUSE && item->kind == SYNTAX_NAME)
                json_text(out, NULL, item->text);
    json_close(out, ']');
    json_open(out, "graphs", '[');
    FOR_EACH_CHILD (test, clause)
        if (clause->kind == SYNTAX_CLAUSE && same_text(clause->text, "graph") &&
            clause->last->kind == SYNTAX_STRING)
            write_graph_text(out, clause);
    json_close(out, ']');
    json_close(out, '}');
}

// ---- Ops and their parameters ----

static const char *describe_kind(const Parameter *parameter) {
    static const char words[PARAMETER_OBJECT + 1][14] = {
        "any", "Tensor", "Scalar", "int",    "float",         "bool",
        "str", "dtype",  "device", "layout", "memory_format", "object",
    };
    return words[parameter->kind];
}

static void write_parameter(Text *out, const Parameter *parameter) {
    json_open(out, NULL, '{');
    json_text(out, "name", parameter->name);
    json_text(out, "kind", describe_kind(parameter));
    json_int(out, "length", parameter->length);
    json_bool(out, "is_list", parameter->is_list);
    json_bool(out, "is_dim", parameter->role == ROLE_DIM);
    json_bool(out, "optional", parameter->optional);
    json_bool(out, "keyword_only", parameter->keyword_only);
    json_bool(out, "written", parameter->written);
    if (parameter->fallback.kind != VALUE_UNSET)
        describe_constant(out, "default", parameter->fallback);
    json_close(out, '}');
}

static void write_schema(Text *out, const Op *op) {
    json_text(out, "name", op->name);
    json_bool(out, "adds_dim", op->possible_tags & TAG_ADDS_DIM);
    json_bool(out, "wraps_numbers", op->possible_tags & TAG_WRAPS_NUMBERS);
    json_bool(out, "needs_wrapper", op_needs_wrapper(op));
    json_open(out, "parameters", '[');
    for (uint32_t i = 0; i < op->signature.count; i++)
        write_parameter(out, &op->signature.parameters[i]);
    json_close(out, ']');
}

static void describe_op(Text *out, const Op *op) {
    json_open(out, NULL, '{');
    write_schema(out, op);
    json_close(out, '}');
}

// ---- Rules ----
//
// Patterns and expressions are DAGs, so each is written once, in a table, and known elsewhere by
// its index there. One gets its index when it is first mentioned, and is written in that order.

typedef struct Numbering {
    VEC(const void *) all;
    Table indexes;
} Numbering;

typedef struct Describer {
    Text *out;
    Numbering patterns, expressions, ops;
    bool has_places; // of branches, which no one needs for the clauses of ops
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
        json_text(out, key, NULL);
        return;
    }
    uint32_t *index = table_get(&numbering->indexes, (uintptr_t)item);
    if (!index) {
        index = POOL_NEW(out->pool, uint32_t);
        *index = numbering->all.count;
        table_add(out->pool, &numbering->indexes, (uintptr_t)item, index);
        VEC_PUSH(out->pool, numbering->all, item);
    }
    json_int(out, key, *index);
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
        json_int(out, key, slot);
}

static void write_slots(Text *out, const char *key, const uint32_t *slots, uint32_t count) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < count; i++)
        json_int(out, NULL, slots[i]);
    json_close(out, ']');
}

static void write_bits(Text *out, const char *key, uint32_t bits, const char (*words)[WORD_SIZE]) {
    json_open(out, key, '[');
    for (size_t i = 0; bits >> i; i++)
        if (bits >> i & 1U)
            json_text(out, NULL, words[i]);
    json_close(out, ']');
}

static void write_place(Text *out, const char *key, Span span) {
    if (!span.source)
        return;
    const char *line = span.source->text + span_position(span).line_start;
    json_open(out, key, '{');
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
    write_slot(self->out, "star_slot", call->star_slot);
    write_slot(self->out, "keywords_slot", call->keywords_slot);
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
            json_text(out, "written", pattern->written);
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
    json_text(out, "kind", pattern_kinds[pattern->kind]);
    write_slot(out, "slot", pattern->slot);
    write_place(out, "place", pattern->syntax->span);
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

// Whether a rule file of the user's may see the elements of a tensor here.
static bool reads_elements(const Expr *expr) {
    if ((expr->kind != EXPR_BUILTIN && expr->kind != EXPR_EXTERN) ||
        syntax_is_shipped(expr->syntax))
        return false;
    for (const Builtin *question = element_questions; question->name; question++)
        if (expr->kind == EXPR_BUILTIN && expr->builtin == question)
            return true;
    for (uint32_t i = 0; expr->kind == EXPR_EXTERN && i < expr->count; i++) {
        ParameterKind kind = expr->global->signature.parameters[i].kind;
        if (kind == PARAMETER_TENSOR || kind == PARAMETER_ANY)
            return true;
    }
    return false;
}

// For an `if`, `and` or `or`: where each child is written. A child's own syntax may be a `let`'s.
static void write_branch_places(Text *out, const Expr *expr) {
    bool is_logic = expr->kind == EXPR_BINARY && operator_is_logical(expr->op);
    if (expr->kind != EXPR_IF && !is_logic)
        return;
    json_open(out, "places", '[');
    FOR_EACH_CHILD (expr->syntax, child)
        write_place(out, NULL, child->span);
    json_close(out, ']');
}

static void write_expression(Describer *self, const Expr *expr) {
    Text *out = self->out;
    const char *name = applied_name(expr);
    json_open(out, NULL, '{');
    json_text(out, "kind", expression_kinds[expr->kind]);
    write_slot(out, "slot", expr->slot);
    write_slot(out, "arity", expr->arity);
    write_expressions(self, "children", expr->children, expr->count);
    if (name)
        json_text(out, "name", name);
    if (self->has_places)
        write_branch_places(out, expr);
    if (reads_elements(expr))
        json_bool(out, "reads_elements", true);
    if (expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_UNKNOWN)
        json_bool(out, "is_unknown", true);
    if (expr->kind == EXPR_INDEX && expr->children[1]->kind == EXPR_LIST)
        json_bool(out, "has_commas", expr->children[1]->syntax->integer);
    if (expr->kind == EXPR_CONSTANT) {
        describe_constant(out, "value", expr->constant);
    } else if (expr->kind == EXPR_IS_KIND) {
        write_bits(out, "kinds", expr->kinds, kind_words);
    } else if (expr->kind == EXPR_DEF) {
        write_index(out, "body", &self->expressions, expr->global->body);
    } else if (expr->kind == EXPR_EXTERN) {
        json_text(out, "gives", describe_kind(&expr->global->result));
    }
    json_close(out, '}');
}

static void write_rule(Describer *self, const Rule *rule) {
    Text *out = self->out;
    json_open(out, NULL, '{');
    json_text(out, "name", rule->name);
    write_place(out, "place", syntax_place(rule->syntax));
    Span end = rule->syntax->span;
    end.start = end.end;
    write_slot(out, "last_line", span_position(end).line);
    write_bits(out, "stages", rule->stages, stage_names);
    write_bits(out, "allow", rule->allowances, allowance_words);
    write_expressions(self, "guards", rule->guards.items, rule->guards.count);
    write_expressions(self, "replacements", rule->replacements.items, rule->replacements.count);
    json_bool(out, "for_inference", rule->for_inference);
    json_int(out, "anchor", rule->anchor);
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

// ---- Declarations ----

// The word for a clause that says what a call computes or whether it works. NULL for any other.
static const char *clause_word(const Clause *clause) {
    switch (clause->kind) {
    case CLAUSE_RETURNS:
        return "returns";
    case CLAUSE_MEANS:
        return "means";
    case CLAUSE_MATCHES:
        return "matches";
    case CLAUSE_TAGS:
        if (clause->tags & TAG_FAILS)
            return "fails";
        return clause->tags & TAG_COMMUTATIVE ? "commutative" : NULL;
    default:
        return NULL;
    }
}

static void write_clause(Describer *self, const Clause *clause) {
    json_open(self->out, NULL, '{');
    json_text(self->out, "kind", clause_word(clause));
    write_index(self->out, "condition", &self->expressions, clause->condition);
    write_expressions(self, "items", clause->items, clause->items ? clause->count : 0);
    json_close(self->out, '}');
}

static void write_declaration(Describer *self, const Op *op) {
    Text *out = self->out;
    json_open(out, NULL, '{');
    write_schema(out, op);
    json_open(out, "results", '[');
    for (uint32_t i = 0; i < op->result_count; i++)
        json_text(out, NULL, op->results[i].type);
    next_list(out, "clauses");
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if (clause_word(&op->clauses.items[i]))
            write_clause(self, &op->clauses.items[i]);
    json_close(out, ']');
    json_close(out, '}');
}

// Every op that the files declare or mention, with the overloads of a family in the order in which
// a call tries them. Their clauses have a table of expressions of their own.
static void write_declarations(Text *out, const OpTable *ops) {
    Describer self = {.out = out};
    json_open(out, "declarations", '{');
    json_open(out, "ops", '[');
    for (uint32_t i = 0; i < ops->families.capacity; i++) {
        const Family *family = ops->families.slots[i].entry;
        for (uint32_t j = 0; family && j < family->overloads.count; j++)
            write_declaration(&self, family->overloads.items[j]);
    }
    next_list(out, "expressions");
    for (uint32_t i = 0; i < self.expressions.all.count; i++)
        write_expression(&self, self.expressions.all.items[i]);
    json_close(out, ']');
    json_close(out, '}');
}

void describe_rules(Text *out, const RuleSet *set) {
    const Program *program = &set->program;
    Describer self = {.out = out, .has_places = true};
    json_open(out, NULL, '{');
    json_int(out, "version", JSON_VERSION);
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
    write_declarations(out, &program->ops);
    json_close(out, '}');
}
