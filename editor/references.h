// The places that name one symbol, in one file or all over a project.
#ifndef RW_EDITOR_REFERENCES_H
#define RW_EDITOR_REFERENCES_H

#include "editor/names.h"
#include "editor/project.h"

// `(ReferenceSet){.query = query}` is empty. Many units may have one file, but a place is here
// once.
typedef struct ReferenceSet {
    Query *query;
    VEC(Reference) list;
    Table places;
} ReferenceSet;

bool references_have(const ReferenceSet *set, Span span);

// Adds the references to a symbol of `unit`. Returns the files in which they were sought.
Project references_collect(ReferenceSet *set, Unit *unit, const Symbol *symbol);

#endif
