#include "editor/offers.h"

#include "dsl/compile.h"
#include "editor/callees.h"
#include "editor/project.h"
#include "elements/functions.h"
#include "ops/shipped.h"

// The one copy of the text, or NULL if it has been offered.
static const char *claim_text(Offers *offers, const char *text, size_t size) {
    uint32_t known = offers->texts.count;
    const char *copy = table_intern(offers->pool, &offers->texts, text, size);
    return offers->texts.count > known ? copy : NULL;
}

static void offer_part(Offers *offers, WordKind kind, const char *text, size_t size,
                       const char *detail) {
    const char *copy = claim_text(offers, text, size);
    if (copy)
        VEC_PUSH(offers->pool, offers->list, (Completion){copy, detail, kind});
}

void offer(Offers *offers, WordKind kind, const char *text, const char *detail) {
    offer_part(offers, kind, text, strlen(text), detail);
}

void offer_words(Offers *offers, WordKind kind, const char (*words)[WORD_SIZE], size_t count) {
    for (size_t i = 0; i < count; i++)
        offer(offers, kind, words[i], NULL);
}

// ---- Ops ----

// `name` is "aten::add", perhaps with an overload. With no `space`, it is that which is offered.
static void offer_op(Offers *offers, const char *space, const char *name, Span declaration) {
    const char *colons = strstr(name, "::");
    if (!colons)
        return;
    if (!space) {
        offer_part(offers, WORD_NAMESPACE, name, (size_t)(colons - name), NULL);
        return;
    }
    if (name + strlen(space) != colons || !starts_with(name, space))
        return;
    const char *text = claim_text(offers, colons + 2, strcspn(colons + 2, "."));
    if (!text)
        return;
    // The schema, without parsing: there are thousands.
    const char *source = declaration.source->text;
    const char *brace =
        memchr(source + declaration.start, '{', declaration.end - declaration.start);
    declaration.end = brace ? (uint32_t)(brace - source) : declaration.end;
    declaration.start = first_token(declaration.source, declaration.start + strlen("op")).start;
    Text schema = {.pool = offers->pool};
    write_on_one_line(&schema, declaration);
    VEC_PUSH(offers->pool, offers->list, (Completion){text, text_string(&schema), WORD_OP});
}

void offer_ops(Offers *offers, const char *space) {
    const Program *program = &offers->unit->program;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *declaration = program->declarations.items[i];
        if (declaration->kind == SYNTAX_OP && declaration->first->next->kind == SYNTAX_SIGNATURE)
            offer_op(offers, space, declaration->first->first->text, declaration->span);
    }
    for (uint32_t i = 0; i < shipped_entry_count; i++) {
        const ShippedEntry *entry = &shipped_entries[i];
        offer_op(offers, space, shipped_keys + entry->key,
                 (Span){&shipped_files[entry->file], entry->start, entry->end});
    }
}

void offer_namespaces(Offers *offers) {
    offer_ops(offers, NULL);
}

void offer_overloads(Offers *offers, const char *space, const char *name) {
    Symbol family = {SYMBOL_OP, name, .family = pool_format(offers->pool, "%s::%s", space, name)};
    Overloads overloads = overloads_of(offers->unit, &family);
    for (uint32_t i = 0; i < overloads.count; i++)
        offer(offers, WORD_OP, overloads.items[i].op->overload,
              declaration_label(offers->pool, overloads.items[i].declaration).text);
}

void offer_keyword_arguments(Offers *offers, const OpenCall *call) {
    for (uint32_t i = 0; i < call->keywords.count; i++) {
        const char *given = pool_format(offers->pool, "%s=", call->keywords.items[i]);
        claim_text(offers, given, strlen(given));
    }
    CalleeLabels labels = labels_of(offers->unit, &call->callee);
    for (uint32_t i = 0; i < labels.count; i++) {
        const CalleeLabel *label = &labels.items[i];
        for (size_t j = call->positional; j < label->parameters.count; j++) {
            ParameterLabel parameter = label->parameters.items[j];
            // Where the `=` is there already, only the name is being changed.
            offer(offers, WORD_ARGUMENT,
                  pool_format(offers->pool, "%s%s", parameter.name, call->keyword ? "" : "="),
                  pool_string(offers->pool, label->text + parameter.start,
                              parameter.end - parameter.start));
        }
    }
}

void offer_results(Offers *offers, const Symbol *op) {
    Overloads overloads = overloads_of(offers->unit, op);
    for (uint32_t i = 0; i < overloads.count; i++) {
        const Op *overload = overloads.items[i].op;
        for (uint32_t j = 0; overload->result_count > 1 && j < overload->result_count; j++)
            if (overload->results[j].name[0])
                offer(offers, WORD_ATTRIBUTE, overload->results[j].name, "a result");
        for (uint32_t j = 0; op_needs_wrapper(overload) && j < overload->signature.count; j++)
            if (overload->signature.parameters[j].written)
                offer(offers, WORD_ATTRIBUTE, overload->signature.parameters[j].name,
                      "a written argument");
    }
}

// ---- The language's own words ----

void offer_torch_constants(Offers *offers) {
    for (int64_t code = 0; code <= INT8_MAX; code++)
        if (dtype_with_code(code))
            offer(offers, WORD_CONSTANT, dtype_with_code(code)->name, "a dtype");
    for (size_t i = 0; i < TORCH_CONSTANT_COUNT; i++)
        offer(offers, WORD_CONSTANT, torch_constant_names[i] + strlen("torch."), NULL);
    offer(offers, WORD_FUNCTION, "device", NULL);
    offer(offers, WORD_NAMESPACE, "ops", NULL);
}

void offer_math(Offers *offers) {
    static const char constants[][WORD_SIZE] = {"pi", "e", "inf", "nan"};
    offer_words(offers, WORD_CONSTANT, constants, COUNT_OF(constants));
    for (uint32_t i = 0; i < builtin_count; i++)
        if (starts_with(builtins[i].name, "math."))
            offer(offers, WORD_FUNCTION, builtins[i].name + strlen("math."), NULL);
}

void offer_types(Offers *offers) {
    for (size_t i = 0; schema_type_name(i); i++)
        offer(offers, WORD_TYPE, schema_type_name(i), NULL);
}

void offer_attributes(Offers *offers, AttributeOwner owner) {
    static const char *const owners[] = {
        [OWNER_TENSOR] = "of a tensor", [OWNER_NODE] = "of a node",   [OWNER_DTYPE] = "of a dtype",
        [OWNER_DEVICE] = "of a device", [OWNER_SLICE] = "of a slice",
    };
    for (Attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++)
        if (attribute_owner(attribute) == owner)
            offer(offers, WORD_ATTRIBUTE, attribute_names[attribute], owners[owner]);
    if (owner == OWNER_NODE) {
        offer(offers, WORD_FUNCTION, "has_tag", owners[owner]);
        offer(offers, WORD_FUNCTION, "meta", owners[owner]);
    }
}

static void offer_functions(Offers *offers) {
    static const char forms[][sizeof "isinstance"] = {"isinstance", "shared", "optional"};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        offer(offers, WORD_FUNCTION, forms[i], NULL);
    for (uint32_t i = 0; i < builtin_count; i++)
        if (!strchr(builtins[i].name, '.'))
            offer(offers, WORD_FUNCTION, builtins[i].name, NULL);
    for (const Builtin *question = element_questions; question->name; question++)
        offer(offers, WORD_FUNCTION, question->name, NULL);
    for (uint32_t i = 0; i < type_function_count; i++) {
        Symbol function = {SYMBOL_BUILTIN, .name = type_functions[i].name};
        offer(offers, WORD_FUNCTION, function.name,
              labels_of(offers->unit, &function).items[0].text);
    }
}

// ---- What rule files declare ----

static void offer_global(Offers *offers, const Syntax *declaration) {
    const char *name = declaration->text;
    if (!name || unit_global(offers->unit, name, offers->unit->source) != declaration)
        return;
    Symbol global = {SYMBOL_GLOBAL, name, .declaration = declaration};
    CalleeLabels labels = labels_of(offers->unit, &global);
    offer(offers, declaration_word_kind(declaration), name,
          labels.count ? labels.items[0].text : NULL);
}

// In a block that has no schema of its own.
static void offer_family_parameters(Offers *offers) {
    const Cursor *cursor = offers->cursor;
    if (cursor_kind(cursor, 0) != TOKEN_OP || cursor_kind(cursor, 4) != TOKEN_NAME)
        return;
    const char *name = cursor_text(cursor, 4);
    const Family *family = unit_family(
        offers->unit, pool_format(offers->pool, "%s::%s", cursor_text(cursor, 1), name));
    for (uint32_t i = 0; family && i < family->overloads.count; i++) {
        const Signature *signature = &family->overloads.items[i]->signature;
        for (uint32_t j = 0; j < signature->count; j++)
            offer(offers, WORD_VARIABLE, signature->parameters[j].name,
                  signature->parameters[j].type);
    }
}

void offer_values(Offers *offers) {
    static const char constants[][WORD_SIZE] = {"True", "False", "None",   "inf",
                                                "nan",  "stage", "unknown"};
    const Program *program = &offers->unit->program;
    for (uint32_t i = 0; i < program->declarations.count; i++)
        offer_global(offers, program->declarations.items[i]);
    for (uint32_t i = 0; i < program->lost.count; i++)
        offer_global(offers, program->lost.items[i]);
    offer_words(offers, WORD_CONSTANT, constants, COUNT_OF(constants));
    offer_family_parameters(offers);
    for (uint32_t i = 0; i < offers->cursor->tokens.count; i++)
        if (cursor_is_variable(offers->cursor, i) &&
            !is_literal_name(cursor_text(offers->cursor, i)))
            offer(offers, WORD_VARIABLE, cursor_text(offers->cursor, i), NULL);
    offer_functions(offers);
    offer_namespaces(offers);
    offer(offers, WORD_NAMESPACE, "torch", NULL);
    offer(offers, WORD_NAMESPACE, "math", NULL);
}

void offer_rules(Offers *offers, bool only_library) {
    const Program *program = &offers->unit->program;
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *rule = program->declarations.items[i];
        if (rule->kind == SYNTAX_RULE && (!only_library || syntax_is_shipped(rule)))
            offer(offers, WORD_RULE, rule->text, NULL);
    }
}

// ---- Imports ----

// `base` ends in a slash, and `typed` is a folder within it, or empty.
static void offer_folder(Offers *offers, const char *base, const char *typed) {
    Pool *pool = offers->pool;
    const char *own = offers->unit->source->name;
    const char *folder = pool_format(pool, "%s%s", typed[0] == '/' ? "" : base, typed);
    FolderEntries entries = list_folder(pool, folder);
    const Workspace *workspace = offers->unit->query->question->workspace;
    for (size_t i = 0; i < workspace->open.count; i++) {
        const char *name = workspace->open.items[i].name;
        if (same_text(folder_of(pool, name), folder))
            VEC_PUSH(pool, entries.list, (FolderEntry){.name = name + strlen(folder)});
    }
    for (uint32_t i = 0; i < entries.list.count; i++) {
        FolderEntry entry = entries.list.items[i];
        bool needs_escapes = strpbrk(entry.name, "\\\"'\n") != NULL;
        if (needs_escapes || same_text(pool_format(pool, "%s%s", folder, entry.name), own))
            continue;
        offer(offers, entry.is_folder ? WORD_FOLDER : WORD_FILE,
              pool_format(pool, "%s%s%s", typed, entry.name, entry.is_folder ? "/" : ""), NULL);
    }
}

void offer_imports(Offers *offers, const char *typed) {
    Pool *pool = offers->pool;
    const char *folder = folder_of(pool, typed);
    const char *own = offers->unit->source->name;
    const Program *program = &offers->unit->program;
    if (own[0] == '/')
        offer_folder(offers, folder_of(pool, own), folder);
    for (uint32_t i = 0; i < program->directories.count; i++)
        offer_folder(offers, pool_format(pool, "%s/", program->directories.items[i]), folder);
    for (uint32_t i = 0; i < shipped_file_count; i++)
        if (starts_with(shipped_files[i].name, "std/") &&
            starts_with(shipped_files[i].name, folder))
            offer(offers, WORD_FILE, shipped_files[i].name, "the shipped library");
}
