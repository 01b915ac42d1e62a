// The words that could stand at a cursor. editor/complete.c decides which kinds are offered.
#ifndef RW_EDITOR_OFFERS_H
#define RW_EDITOR_OFFERS_H

#include "editor/cursor.h"

// The completions so far. Of two with one text, the first stays.
typedef struct Offers {
    Pool *pool;
    Unit *unit;
    const Cursor *cursor;
    VEC(Completion) list;
    Table texts;
} Offers;

void offer(Offers *offers, WordKind kind, const char *text, const char *detail);
void offer_words(Offers *offers, WordKind kind, const char (*words)[WORD_SIZE], size_t count);

void offer_namespaces(Offers *offers);
void offer_ops(Offers *offers, const char *space);
void offer_overloads(Offers *offers, const char *space, const char *name);
void offer_torch_constants(Offers *offers);
void offer_math(Offers *offers);
void offer_types(Offers *offers);
// Variables, globals, functions, literals and namespaces.
void offer_values(Offers *offers);
void offer_keyword_arguments(Offers *offers, const OpenCall *call);
// The arguments that the op writes, and its named results.
void offer_results(Offers *offers, const Symbol *op);
void offer_attributes(Offers *offers, AttributeOwner owner);
void offer_rules(Offers *offers, bool only_library);
// `typed` is the path so far.
void offer_imports(Offers *offers, const char *typed);

#endif
