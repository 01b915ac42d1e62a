// Reading and compiling rules.
#include "api/api.h"
#include "base/source.h"

static const RuleSet *compiled(const rw_rules *rules) {
    const RuleSet *set = (const RuleSet *)rules;
    return set && set->state == RULES_COMPILED ? set : NULL;
}

// The program of rules that may still change.
static Program *open_program(const Entry *entry, rw_rules *rules, const char *function) {
    RuleSet *set = (RuleSet *)rules;
    entry_require(entry, set->state == RULES_OPEN, function, "rw_rules_compile was already called");
    set->pool.report = entry->report;
    return &set->program;
}

rw_rules *rw_rules_new(rw_context *context) {
    if (!GIVEN(context))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    RuleSet *set = rule_set_new(entry.report);
    entry_close(&entry);
    return (rw_rules *)set;
}

void rw_rules_free(rw_rules *rules) {
    rule_set_release((RuleSet *)rules);
}

static void add_directory(Program *program, const char *path) {
    const char *copy = pool_strdup(program->pool, path);
    VEC_PUSH(program->pool, program->directories, copy);
}

bool rw_rules_add_directory(rw_context *context, rw_rules *rules, const char *path) {
    if (!GIVEN(context, rules, path))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    add_directory(open_program(&entry, rules, __func__), path);
    return entry_close(&entry);
}

bool rw_rules_add_file(rw_context *context, rw_rules *rules, const char *path) {
    if (!GIVEN(context, rules, path))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    program_add_file(open_program(&entry, rules, __func__), path);
    return entry_close(&entry);
}

bool rw_rules_add_text(rw_context *context, rw_rules *rules, const char *name, const char *text,
                       size_t size) {
    if (!GIVEN(context, rules, name, text))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    program_add_text(open_program(&entry, rules, __func__), name, text, size);
    return entry_close(&entry);
}

static void add_setting(Program *program, const char *name, const rw_value *value,
                        const char *text) {
    Pool *pool = program->pool;
    Setting setting = {.name = pool_strdup(pool, name)};
    if (value)
        setting.value = value_from_host(pool, NULL, value);
    else
        setting.text = pool_strdup(pool, text);
    VEC_PUSH(pool, program->settings, setting);
}

bool rw_rules_set_param(rw_context *context, rw_rules *rules, const char *name,
                        const rw_value *value) {
    if (!GIVEN(context, rules, name, value))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    add_setting(open_program(&entry, rules, __func__), name, value, "");
    return entry_close(&entry);
}

bool rw_rules_set_param_text(rw_context *context, rw_rules *rules, const char *name,
                             const char *text) {
    if (!GIVEN(context, rules, name, text))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    add_setting(open_program(&entry, rules, __func__), name, NULL, text);
    return entry_close(&entry);
}

static void add_disabled(Program *program, const char *name) {
    const char *copy = pool_strdup(program->pool, name);
    VEC_PUSH(program->pool, program->disabled, copy);
}

bool rw_rules_disable(rw_context *context, rw_rules *rules, const char *name) {
    if (!GIVEN(context, rules, name))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    add_disabled(open_program(&entry, rules, __func__), name);
    return entry_close(&entry);
}

bool rw_rules_compile(rw_context *context, rw_rules *rules, rw_declare_fn *declare, void *user) {
    if (!GIVEN(context, rules))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap)) {
        entry_sort_diagnostics(&entry);
        return entry_failed(&entry);
    }
    Bridge bridge;
    bridge_init(&bridge, entry.report, &(rw_host){.size = sizeof(rw_host), .declare = declare},
                user);
    open_program(&entry, rules, __func__);
    rule_set_compile((RuleSet *)rules, bridge.host.declare, &bridge);
    return entry_close(&entry);
}

bool rw_rules_have_stage(const rw_rules *rules, rw_stage stage) {
    const RuleSet *set = compiled(rules);
    return set && is_stage(stage) && set->automata[stage].rule_count;
}

const char *rw_rules_digest(const rw_rules *rules) {
    const RuleSet *set = compiled(rules);
    return set ? set->program.digest : NULL;
}

const char *rw_rules_extern(const rw_rules *rules, size_t index) {
    const RuleSet *set = compiled(rules);
    return set && index < set->program.externs.count ? set->program.externs.items[index]->name
                                                     : NULL;
}

bool rw_rules_read_meta(const rw_rules *rules) {
    const RuleSet *set = compiled(rules);
    return set && set->program.ops.reads_meta;
}

bool rw_rules_have_op(const rw_rules *rules, const char *name) {
    const RuleSet *set = compiled(rules);
    const Family *family = set && name ? table_named(&set->program.ops.families, name) : NULL;
    return family && family->overloads.count;
}

bool rw_rules_op_has_tag(const rw_rules *rules, const char *target, const char *tag) {
    if (!target || !tag)
        return false;
    const RuleSet *set = compiled(rules);
    const Table *families = set ? &set->program.ops.families : &(Table){0};
    size_t size = strcspn(target, ".");
    for (uint32_t i = 0; i < families->capacity; i++) {
        const Family *family = families->slots[i].entry;
        if (!family || strncmp(family->name, target, size) != 0 || family->name[size])
            continue;
        for (uint32_t j = 0; j < family->overloads.count; j++) {
            const Op *op = family->overloads.items[j];
            if ((!target[size] || same_text(op->name, target)) && op_may_have_tag(op, tag))
                return true;
        }
    }
    return false;
}

// ---- Cutting the rules down to one, so that it can be tested by itself ----

static void make_once(Pool *pool, const Syntax *rule) {
    Syntax *header = rule->first;
    FOR_EACH_CHILD (header, clause)
        if (same_text(clause->text, "once"))
            return;
    Syntax *once = POOL_NEW(pool, Syntax);
    *once = (Syntax){.kind = SYNTAX_CLAUSE, .span = rule->span, .at = rule->at, .text = "once"};
    once->next = header->first;
    header->first = once;
    header->last = header->last ? header->last : once;
}

static void keep_rule(const Entry *entry, RuleSet *set, const char *name) {
    const char *function = "rw_rules_keep_only";
    Program *program = &set->program;
    entry_require(entry, set->state == RULES_OPEN, function, "rw_rules_compile was already called");
    const Syntax *found = program_find_rule(program, name, NULL);
    if (!found)
        report_fail(entry->report, NOWHERE, "there is no rule '%s'", name);
    set->pool.report = entry->report;
    make_once(&set->pool, found);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *declaration = program->declarations.items[i];
        bool is_about_rules =
            declaration->kind == SYNTAX_RULE || declaration->kind == SYNTAX_DISABLE;
        if (!is_about_rules || declaration == found)
            program->declarations.items[kept++] = declaration;
    }
    program->declarations.count = kept;
    program->disabled.count = 0;
}

bool rw_rules_keep_only(rw_context *context, rw_rules *rules, const char *name) {
    if (!GIVEN(context, rules, name))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    keep_rule(&entry, (RuleSet *)rules, name);
    return entry_close(&entry);
}
