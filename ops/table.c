// The op table fills as names are asked for. A family comes from the table beneath, if that has
// it; else from the shipped declarations, which are parsed then; and only if there are none, from
// the host. A name that no one declares stays as a family with no overloads, so it is asked once.
#include "ops/table.h"

#include "base/source.h"
#include "graph/text/python.h"
#include "ops/expr.h"
#include "ops/shipped.h"

typedef struct OpName {
    const char *family;
    const char *overload; // NULL if it names none
} OpName;

typedef struct ShippedRange {
    uint32_t first, end;
} ShippedRange;

static OpName split_name(Pool *pool, const char *name) {
    const char *dot = strchr(name, '.');
    if (!dot)
        return (OpName){name, NULL};
    return (OpName){pool_string(pool, name, (size_t)(dot - name)), dot + 1};
}

static const char *shipped_key(uint32_t index) {
    return shipped_keys + shipped_entries[index].key;
}

static ShippedRange shipped_range(const char *key) {
    ShippedRange range = {0, shipped_entry_count};
    while (range.first < range.end) {
        uint32_t middle = (range.first + range.end) / 2;
        if (strcmp(shipped_key(middle), key) < 0)
            range.first = middle + 1;
        else
            range.end = middle;
    }
    while (range.end < shipped_entry_count && same_text(shipped_key(range.end), key))
        range.end++;
    return range;
}

static bool is_shipped(const char *key) {
    ShippedRange range = shipped_range(key);
    return range.first < range.end;
}

static const Syntax *parse_or_leave(Pool *pool, Span span) {
    uint32_t errors = pool->report->errors;
    const Syntax *file = parse_rules(pool, span);
    if (pool->report->errors > errors)
        report_leave(pool->report);
    return file;
}

// One declaration may name a hundred families, so each is parsed only once.
static const Syntax *parse_shipped(OpTable *ops, uint32_t index) {
    const ShippedEntry *entry = &shipped_entries[index];
    uint64_t key = pair_key(entry->file, entry->start);
    for (const OpTable *table = ops; table; table = table->parent) {
        const Syntax *known = table_get(&table->parsed, key);
        if (known)
            return known;
    }
    Span span = {&shipped_files[entry->file], entry->start, entry->end};
    const Syntax *declaration = parse_or_leave(ops->pool, span)->first;
    table_add(ops->pool, &ops->parsed, key, declaration);
    return declaration;
}

const Syntax *ops_shipped_def(OpTable *ops, const char *name) {
    ShippedRange range = shipped_range(name);
    return range.first < range.end ? parse_shipped(ops, range.first) : NULL;
}

static Op *find_overload(const Family *family, const char *overload) {
    for (uint32_t i = 0; i < family->overloads.count; i++)
        if (same_text(family->overloads.items[i]->overload, overload))
            return family->overloads.items[i];
    return NULL;
}

static bool has_schema(const Syntax *declaration) {
    return declaration->first->next->kind == SYNTAX_SIGNATURE;
}

static bool same_parameters(const Signature *a, const Signature *b) {
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++)
        same = same_text(a->parameters[i].name, b->parameters[i].name) &&
               a->parameters[i].kind == b->parameters[i].kind &&
               a->parameters[i].written == b->parameters[i].written &&
               value_equivalent(a->parameters[i].fallback, b->parameters[i].fallback);
    return same;
}

static void add_overload(OpTable *ops, Family *family, const Syntax *declaration) {
    Pool *pool = ops->pool;
    const Syntax *name = declaration->first->first;
    const Syntax *schema = declaration->first->next;
    const char *overload = split_name(pool, name->text).overload;
    Op *op = POOL_NEW(pool, Op);
    op->overload = overload ? overload : "default";
    op->name = overload ? name->text : pool_format(pool, "%s.default", family->name);
    op->ref = (OpRef){family, op};
    ops->compiler->signature(ops, schema->first, &op->signature);
    Signature results = {0};
    ops->compiler->signature(ops, schema->last, &results);
    op->results = results.parameters;
    op->result_count = results.count;

    const Op *earlier = find_overload(family, op->overload);
    if (earlier && !(same_parameters(&earlier->signature, &op->signature) &&
                     earlier->result_count == op->result_count))
        report_fail(pool->report, syntax_place(name),
                    "%s is already declared with another schema; give this one an overload name",
                    name->text);
    if (!earlier) {
        op->id = ops->op_count++;
        VEC_PUSH(pool, family->overloads, op);
    }
}

static void add_block(OpTable *ops, const Table *globals, const Syntax *declaration,
                      const Syntax *name, Family *family) {
    const char *overload = split_name(ops->pool, name->text).overload;
    if (!overload && has_schema(declaration))
        overload = "default";
    const Op *only = overload ? find_overload(family, overload) : NULL;
    if (!family->overloads.count || (overload && !only))
        ops_fail_unknown(ops, syntax_place(name), family->name, overload);
    ops->compiler->clauses(ops, globals, declaration, family, only);
}

static bool names_family(const Syntax *name, const Family *family) {
    size_t size = strlen(family->name);
    return strncmp(name->text, family->name, size) == 0 &&
           (name->text[size] == '\0' || name->text[size] == '.');
}

// All schemas come before any clause, since a clause may lead back to this family.
static void fill_family(OpTable *ops, const Table *globals, Family *family,
                        const Syntax **declarations, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (has_schema(declarations[i]) && names_family(declarations[i]->first->first, family))
            add_overload(ops, family, declarations[i]);
    for (uint32_t i = 0; i < count; i++)
        FOR_EACH_CHILD (declarations[i]->first, name)
            if (names_family(name, family))
                add_block(ops, globals, declarations[i], name, family);
}

static void ask_host(OpTable *ops, Family *family) {
    Pool *pool = ops->pool;
    const char *text = ops->declare ? ops->declare(ops->user, family->name) : NULL;
    if (!text)
        return;
    const char *name = pool_format(pool, "<the host's %s>", family->name);
    const Source *source = source_from_bytes(pool, name, text, strlen(text));
    const Syntax *file = parse_or_leave(pool, (Span){source, 0, source->size});
    VEC_PUSH(pool, ops->from_host, file);
    VEC(const Syntax *) declarations = {0};
    FOR_EACH_CHILD (file, declaration) {
        if (declaration->kind != SYNTAX_OP)
            report_fail(pool->report, syntax_place(declaration), "a host may declare only ops");
        VEC_PUSH(pool, declarations, declaration);
    }
    fill_family(ops, &(Table){0}, family, declarations.items, declarations.count);
}

// The family in this table, with its shipped overloads. It may have none.
static Family *own_family(OpTable *ops, const char *name, bool may_ask_host) {
    Family *family = table_named(&ops->families, name);
    if (family)
        return family;
    ops->unfinished++;
    family = POOL_NEW(ops->pool, Family);
    *family = (Family){.name = pool_strdup(ops->pool, name), .ref = {.family = family}};
    table_add_named(ops->pool, &ops->families, family);

    ShippedRange range = strstr(name, "::") ? shipped_range(name) : (ShippedRange){0};
    const Syntax **declarations = POOL_ARRAY(ops->pool, const Syntax *, range.end - range.first);
    uint32_t count = 0;
    for (uint32_t i = range.first; i < range.end; i++) {
        const ShippedEntry *entry = &shipped_entries[i];
        if (i == range.first || entry->start != entry[-1].start || entry->file != entry[-1].file)
            declarations[count++] = parse_shipped(ops, i);
    }
    fill_family(ops, NULL, family, declarations, count);
    if (!count && may_ask_host)
        ask_host(ops, family);
    ops->unfinished--;
    return family;
}

const Family *ops_family(OpTable *ops, const char *name) {
    for (const OpTable *table = ops->parent; table; table = table->parent) {
        const Family *known = table_named(&table->families, name);
        if (known && known->overloads.count)
            return known;
    }
    const Family *family = table_named(&ops->families, name);
    if (!family && ops->cache && strstr(name, "::") && is_shipped(name))
        return ops_family(ops->cache, name);
    ops->host_questions++;
    if (!family)
        family = own_family(ops, name, true);
    return family->overloads.count ? family : NULL;
}

const OpRef *ops_find(OpTable *ops, const char *target) {
    OpName name = split_name(ops->pool, target);
    const Family *family = ops_family(ops, name.family);
    if (!family || !name.overload)
        return family ? &family->ref : NULL;
    const Op *op = find_overload(family, name.overload);
    return op ? &op->ref : NULL;
}

void ops_add_schema(OpTable *ops, const Syntax *declaration) {
    if (!has_schema(declaration))
        return;
    const char *name = split_name(ops->pool, declaration->first->first->text).family;
    add_overload(ops, own_family(ops, name, false), declaration);
}

void ops_add_clauses(OpTable *ops, const Table *globals, const Syntax *declaration) {
    FOR_EACH_CHILD (declaration->first, name) {
        Family *family = own_family(ops, split_name(ops->pool, name->text).family, true);
        add_block(ops, globals, declaration, name, family);
    }
}

static const char *spelling_key(Pool *pool, const char *name) {
    return pool_format(pool, "=%s", name);
}

static Spellings *own_spellings(OpTable *ops, const char *name) {
    Pool *pool = ops->pool;
    Spellings *spellings = table_named(&ops->spellings, name);
    if (spellings)
        return spellings;
    ops->unfinished++;
    const char *key = spelling_key(pool, name);
    spellings = POOL_NEW(pool, Spellings);
    spellings->name = key + 1;
    table_add_named(pool, &ops->spellings, spellings);
    ShippedRange range = shipped_range(key);
    for (uint32_t i = range.first; i < range.end; i++) {
        Spelling spelling = ops->compiler->spelling(ops, NULL, parse_shipped(ops, i));
        VEC_PUSH(pool, spellings->list, spelling);
    }
    ops->unfinished--;
    return spellings;
}

const Spellings *ops_spellings(OpTable *ops, const char *name) {
    const Spellings *spellings = NULL;
    for (const OpTable *table = ops->parent; table && !spellings; table = table->parent)
        spellings = table_named(&table->spellings, name);
    if (!spellings)
        spellings = table_named(&ops->spellings, name);
    if (!spellings) {
        bool is_cached = ops->cache && is_shipped(spelling_key(ops->pool, name));
        spellings = own_spellings(is_cached ? ops->cache : ops, name);
    }
    return spellings->list.count ? spellings : NULL;
}

void ops_add_spelling(OpTable *ops, const Table *globals, const Syntax *declaration) {
    Spelling spelling = ops->compiler->spelling(ops, globals, declaration);
    Spellings *spellings = own_spellings(ops, declaration->text);
    VEC_PUSH(ops->pool, spellings->list, spelling);
    Spelling *place = &spellings->list.items[spellings->own_count++];
    memmove(place + 1, place, (spellings->list.count - spellings->own_count) * sizeof *place);
    *place = spelling;
}

const OpRef *ops_spelled(OpTable *ops, const char *name) {
    const Spellings *spellings = ops_spellings(ops, name);
    for (uint32_t i = 0; spellings && i < spellings->list.count; i++) {
        const Spelling *spelling = &spellings->list.items[i];
        if (!spelling->signature && !spelling->prefix)
            return spelling->meaning->constant.pointer;
    }
    return NULL;
}

const ClauseVec *ops_elements(OpTable *ops, const Op *op) {
    static const ClauseVec none = {0};
    if (!op->elements.count)
        return &none;
    OpTable *table = ops->cache ? ops->cache : ops;
    ClauseVec *clauses = table_get(&table->elements, op->id);
    if (clauses)
        return clauses;
    table->unfinished++;
    clauses = POOL_NEW(table->pool, ClauseVec);
    for (uint32_t i = 0; i < op->elements.count; i++) {
        Clause clause;
        if (table->compiler->elements(table, op, op->elements.items[i], &clause))
            VEC_PUSH(table->pool, *clauses, clause);
    }
    table_add(table->pool, &table->elements, op->id, clauses);
    table->unfinished--;
    return clauses;
}

const char *operator_callee(Operator op) {
    return operator_applies_to_tensors(op) ? python_operator(op)->target : NULL;
}

const OpRef *ops_operator(OpTable *ops, Operator op) {
    const char *callee = operator_callee(op);
    return callee ? ops_spelled(ops, callee) : NULL;
}

bool ops_write_parameter(const OpTable *ops, const char *name) {
    for (uint32_t i = 0; i < ops->families.capacity; i++) {
        const Family *family = ops->families.slots[i].entry;
        for (uint32_t j = 0; family && j < family->overloads.count; j++) {
            const Signature *signature = &family->overloads.items[j]->signature;
            int index = signature_find(signature, name);
            if (index >= 0 && signature->parameters[index].written)
                return true;
        }
    }
    return false;
}

static _Noreturn void fail_overload(OpTable *ops, Span span, const Family *family,
                                    const char *overload) {
    Text known = {.pool = ops->pool};
    Suggestion suggestion = {.wrong = overload};
    for (uint32_t i = 0; i < family->overloads.count; i++) {
        suggestion_offer(&suggestion, family->overloads.items[i]->overload);
        text_format(&known, "%s%s", i ? ", " : "", family->overloads.items[i]->overload);
    }
    suggestion_fail(ops->pool, &suggestion, span,
                    pool_format(ops->pool, "%s has no overload '%s' (it has %s)",
                                op_dotted(ops->pool, family->name), overload, text_string(&known)));
}

void ops_fail_unknown(OpTable *ops, Span span, const char *name, const char *overload) {
    Pool *pool = ops->pool;
    const Family *family = overload ? ops_family(ops, name) : NULL;
    if (family)
        fail_overload(ops, span, family, overload);
    Suggestion suggestion = {.wrong = name};
    for (uint32_t i = 0; i < ops->families.capacity; i++) {
        const Family *other = ops->families.slots[i].entry;
        if (other && other->overloads.count)
            suggestion_offer(&suggestion, other->name);
    }
    for (uint32_t i = 0; i < shipped_entry_count; i++)
        if (strstr(shipped_key(i), "::"))
            suggestion_offer(&suggestion, shipped_key(i));
    if (suggestion.best) {
        Suggestion dotted = {.wrong = op_dotted(pool, name),
                             .best = op_dotted(pool, suggestion.best)};
        suggestion_fail(pool, &dotted, span, pool_format(pool, "unknown op '%s'", dotted.wrong));
    }
    report_fail(pool->report, span, "unknown op '%s'; declare it with `op %s(...) -> ...`",
                op_dotted(pool, name), name);
}
