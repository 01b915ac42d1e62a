// Writing JSON. Commas follow from what the text ends in, so the writer needs no state.
#ifndef RW_BASE_JSON_H
#define RW_BASE_JSON_H

#include "base/text.h"

enum { JSON_VERSION = 1 }; // of the formats in docs/checker.md

// The tool links this file and Jansson, which has functions of these two names.
#define json_string json_write_string
#define json_integer json_write_integer

// Each writes a member of an object, or with no `key`, an item of an array or a whole document.
void json_key(Text *out, const char *key); // the caller writes the value
void json_open(Text *out, const char *key, char bracket);
void json_string(Text *out, const char *key, const char *string); // NULL is null
void json_integer(Text *out, const char *key, int64_t integer);
void json_bool(Text *out, const char *key, bool truth);
// Ends the array or object that json_open began; `bracket` is the closing one.
void json_close(Text *out, char bracket);
// The members "file", "line" and "column".
void json_place(Text *out, Span span);

// A whole document: the diagnostics and their counts.
void json_report(Text *out, const Report *report);

#endif
