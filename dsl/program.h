// A set of rule files, with their imports, compiled together.
#ifndef RW_DSL_PROGRAM_H
#define RW_DSL_PROGRAM_H

#include "dsl/declarations.h"
#include "dsl/pattern.h"

// A param's value from the host, or the text of one.
typedef struct Setting {
    const char *name;
    Value value;
    const char *text;
} Setting;

// Takes the place of the disk, for an editor that has unsaved files. It gives the file at a path,
// or NULL if there is none; for all the paths of one file, the same Source. It may fail at `from`.
typedef const Source *FileFinder(void *user, const char *path, Span from);

// A file that has been read, whether an `import` or the host asked for it.
typedef struct FileUse {
    const Syntax *import; // NULL for the host
    const Source *source;
    const Syntax *tree; // NULL if an earlier use has it
} FileUse;

// Rule files on their way from text to Rules. Adding a file parses it and its imports; compiling
// checks all declarations together, as they share one set of names. After that it is read-only, and
// any number of runs may share it. `(Program){.pool = pool}` is empty.
typedef struct Program {
    Pool *pool;
    VEC(const char *) directories;
    FileFinder *find_file;            // NULL for the disk
    void *finder;                     // its `user`
    Table files;                      // by their real paths
    VEC(FileUse) uses;                // each before those of its own imports
    VEC(const Syntax *) declarations; // in order, with those of each import in its place
    LostDeclarations lost;            // to a syntax error, or an import that failed
    VEC(Setting) settings;
    VEC(const char *) disabled; // the names that the host gave
    int64_t syntax_nodes;
    bool broken;             // a file had a fault
    const OpTable *base_ops; // the table that `ops` is to lie on top of, or NULL

    // After program_compile.
    OpTable ops;
    Table globals;
    Table items;
    Table form_patterns;
    Table disabled_rules; // their declarations, by address
    VEC(const Rule *) rules;
    VEC(const Rule *) faulty_rules; // with holes where their faults are
    VEC(const Global *) sound_globals;
    VEC(const Global *) externs;
    VEC(const Syntax *) tests;
    char digest[DIGEST_TEXT_SIZE];
} Program;

// These three report every fault that they can find, then fail if there was one.
void program_add_file(Program *program, const char *path);
void program_add_text(Program *program, const char *name, const char *text, size_t size);
void program_compile(Program *program, Declarer *declare, void *user);
// In place of program_compile, for those who only ask what names mean: fills `globals` and `ops`,
// and reports their faults.
void program_declare(Program *program, Declarer *declare, void *user);

// The declaration of a rule, or NULL. Where the library and a user both have the name, it means the
// user's, unless `from`, which may be NULL, is a part of the library.
const Syntax *program_find_rule(const Program *program, const char *name, const Syntax *from);

// dsl/disable.c
// Fills `disabled_rules`, and reports each name that means no rule.
void program_find_disabled(Program *program);

static inline bool program_disables(const Program *program, const Syntax *rule) {
    return table_get(&program->disabled_rules, (uintptr_t)rule) != NULL;
}

// dsl/digest.c
void program_digest(Program *program);

#endif
