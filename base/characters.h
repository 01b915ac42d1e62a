// Work on text that needs no memory and cannot fail: UTF-8, escapes and edit distance.
//
// The tool includes this file too, so it includes nothing else of the engine.
#ifndef RW_BASE_CHARACTERS_H
#define RW_BASE_CHARACTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REPLACEMENT = 0xFFFD }; // stands for what is no character

static inline bool continues_character(char byte) {
    return ((unsigned char)byte & 0xC0U) == 0x80U;
}

// The length of the UTF-8 character at `data`, or 0 if there is no valid one within `size` bytes.
size_t utf8_length(const char *data, size_t size);

typedef enum Quoting { QUOTING_PYTHON, QUOTING_JSON } Quoting;

// One character, as it is written within a string literal.
typedef struct Escaped {
    char text[8];    // with a NUL
    size_t consumed; // the bytes of the input that it stands for; at least 1
} Escaped;

// The first character of `data`, for a literal between two of `quote`. JSON has no way to write a
// byte that is not UTF-8, and gets U+FFFD for it.
Escaped escape_character(const char *data, size_t size, char quote, Quoting quoting);

enum { LONGEST_COMPARED = 127 };

// What it costs to swap two neighbours. As two edits, the distance is Levenshtein's.
typedef enum SwapCost { SWAP_IS_ONE_EDIT = 1, SWAP_IS_TWO_EDITS = 2 } SwapCost;

// The fewest insertions, deletions, substitutions and swaps that turn `a` into `b`; or, if that is
// above `most`, some number above `most`. `b` has at most LONGEST_COMPARED bytes.
uint32_t edit_distance(const char *a, const char *b, SwapCost swap, uint32_t most);

#endif
