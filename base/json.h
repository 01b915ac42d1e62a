// Writing JSON. Commas follow from what the text ends in, so the writer needs no state.
// The tool also links Jansson, so no function here may have one of its names.
#ifndef RW_BASE_JSON_H
#define RW_BASE_JSON_H

#include "base/text.h"

enum { JSON_VERSION = 1 }; // of the formats in docs/checker.md

// Each writes a member of an object, or with no `key`, an item of an array or a whole document.
void json_key(Text *out, const char *key); // the caller writes the value
void json_open(Text *out, const char *key, char bracket);
void json_text(Text *out, const char *key, const char *string); // NULL is null
void json_int(Text *out, const char *key, int64_t integer);
void json_bool(Text *out, const char *key, bool truth);
// Ends the array or object that json_open began; `bracket` is the closing one.
void json_close(Text *out, char bracket);
// The members "file", "line" and "column".
void json_place(Text *out, Span span);

// A whole document: the diagnostics and their counts.
void json_report(Text *out, const Report *report);

#endif
