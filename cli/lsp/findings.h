// What a check has found, kept for as long as the editor shows it.
#ifndef RW_CLI_LSP_FINDINGS_H
#define RW_CLI_LSP_FINDINGS_H

#include "editor/editor.h"

// A Problem that owns its strings. The diagnostic is already text: a file may have a thousand, and
// building, writing and freeing their trees would take half as long as the check.
typedef struct Finding {
    char *file;
    TextRange range;
    char *diagnostic; // as JSON
    char *fix_title;  // NULL if it has no fix
    char *fix_text;
    TextRange fix_range;
} Finding;

typedef struct Findings {
    Finding *items;
    size_t count;
} Findings;

struct Server;

Findings findings_of(const struct Server *server, const Checkup *checkup);
// Frees those that are in the file, and keeps the others.
void findings_drop(Findings *findings, const char *file);
void findings_free(Findings findings);
// A JSON array of the diagnostics. The caller frees it.
char *findings_to_text(Findings findings);

#endif
