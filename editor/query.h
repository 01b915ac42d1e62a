// One question on its way to an answer, and the rule files that it has parsed.
#ifndef RW_EDITOR_QUERY_H
#define RW_EDITOR_QUERY_H

#include "api/api.h"
#include "editor/files.h"
#include "grammar/rule_scanner.h"

typedef struct Query Query;

// A file with all that it imports, parsed but not compiled: compiling a large file takes longer
// than an answer may, and gives nothing for a rule that has a fault.
typedef struct Unit {
    Query *query;
    Pool *pool;
    const Source *source;
    const Syntax *tree; // of that file
    Program program;
    Table globals; // of NamedDeclaration
    bool has_ops;
} Unit;

struct Query {
    rw_context *context;
    Pool *pool; // outlasts the query, with the answer in it
    const Question *question;
    Files files;
    Bridge bridge;
    const Source *source; // of the question's file, or NULL if it names none
    uint32_t offset;      // of its position
    Pool scratch;         // for one unit of the project at a time
    rw_rules *rules;      // for a check
};

typedef void Answerer(Query *query, void *answer);

// Runs `answer`, unless the question names a file that cannot be found. What reading the files
// reports is dropped afterwards. False if memory ran out.
bool query_run(rw_context *context, const Question *question, Answerer *answerer, void *answer);
// The same, but `source` is left for the answerer to find.
bool query_run_unread(rw_context *context, const Question *question, Answerer *answerer,
                      void *answer);

// Makes an empty program find the file's imports as the workspace has them.
void query_prepare(Query *query, Program *program, const char *file);

Unit *unit_load(Query *query, Pool *pool, const Source *source);
// Fills `globals` from the declarations' names as they are now.
void unit_index(Unit *unit);
// The param, extern, def or pattern that a name in `from` means, or NULL. One that has a syntax
// error has no children.
const Syntax *unit_global(Unit *unit, const char *name, const Source *from);
OpTable *unit_ops(Unit *unit);
const Family *unit_family(Unit *unit, const char *name); // or NULL

static inline const char *span_text(Pool *pool, Span span) {
    return pool_string(pool, span.source->text + span.start, span.end - span.start);
}

static inline Span token_span(const Source *source, RuleToken token) {
    return (Span){source, token.start, token.end};
}

static inline RuleToken first_token(const Source *source, uint32_t from) {
    return rule_lex(source->text, from, source->size);
}

static inline bool is_word_token(RuleToken token) {
    return token.written == TOKEN_NAME || is_keyword_token(token.written);
}

bool is_word_character(char c);
// Whether the text has the word as a whole, if only in a comment or a string.
bool span_has_word(Span span, const char *word);

// The token after a declaration's keyword.
static inline Span declared_name(const Syntax *declaration) {
    const Source *source = declaration->span.source;
    return token_span(source,
                      first_token(source, first_token(source, declaration->span.start).end));
}

// Whether a declaration that was lost to a syntax error at least has its keyword and its name.
bool lost_has_name(const Syntax *lost);
WordKind declaration_word_kind(const Syntax *declaration);

#endif
