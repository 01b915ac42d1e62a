// What each name in a declaration stands for, from the syntax alone.
#ifndef RW_EDITOR_NAMES_H
#define RW_EDITOR_NAMES_H

#include "editor/query.h"

typedef enum SymbolKind {
    SYMBOL_NONE,
    SYMBOL_VARIABLE,  // of a pattern, a `let` or a `for`
    SYMBOL_PARAMETER, // of a def, pattern, extern or spelling; a call's keyword means it too
    SYMBOL_GLOBAL,
    SYMBOL_RULE,
    SYMBOL_OP,
    SYMBOL_OP_PARAMETER,
    SYMBOL_BUILTIN,
    SYMBOL_FILE,
} SymbolKind;

// What a name stands for. Ops and their parameters go by name, since they may be declared in many
// places. All else goes by its definition, which can be compared between units.
typedef struct Symbol {
    SymbolKind kind;
    const char *name;
    Span definition;
    const Syntax *declaration; // that has the definition; it belongs to one unit
    const char *family;        // "aten::add"
    const char *overload;      // NULL for any
} Symbol;

typedef struct Occurrence {
    Span span;
    Symbol symbol;
    bool is_definition;
    const Syntax *syntax; // whose text is the name
} Occurrence;

typedef VEC(Occurrence) Occurrences;

// Appends those of one declaration. One span has two if a `disable` means two rules.
void find_occurrences(Unit *unit, const Syntax *declaration, Occurrences *found);
// The same for each declaration of the unit whose text has one of the words. `other` may be NULL.
Occurrences find_mentions(Unit *unit, const char *word, const char *other);

// Whether `symbol` is what `wanted` is, or one of its overloads.
bool symbol_is(const Symbol *symbol, const Symbol *wanted);

enum { LONGEST_DOTTED_NAME = 5 }; // torch.ops.aten.add.Tensor

typedef struct DottedName {
    const char *parts[LONGEST_DOTTED_NAME];
    uint32_t count;
} DottedName;

// Without `torch.ops.`, if it starts with that.
DottedName without_torch_ops(DottedName name);
// The global, built-in function or op of that name, where its first part is no variable.
Symbol free_symbol(Unit *unit, const DottedName *name, const Source *from);
// The parameter that a keyword means in a call of `callee`.
Symbol keyword_symbol(const Symbol *callee, const char *keyword);
// Whether a bare name is `_` or a literal, such as `None`.
bool is_literal_name(const char *name);

#endif
