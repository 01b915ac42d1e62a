// The files of rules/, built into the library. The tables are generated at build time.
#ifndef RW_OPS_SHIPPED_H
#define RW_OPS_SHIPPED_H

#include <string.h>

#include "grammar/syntax.h"

// A declaration in rules/torch/, which is parsed only when its key is first wanted. The key is
// "aten::add" for each family that an `op` names, "=torch.add" or "=torch.*" for a `spell`, and
// the bare name for a `def` or a `pattern`. Members are offsets, so that loading the library
// relocates nothing.
typedef struct ShippedEntry {
    uint32_t key; // within shipped_keys
    uint32_t file;
    uint32_t start, end;
} ShippedEntry;

// The prover reads this folder as rule files. It is not indexed, so no other rules see its clauses.
#define SHIPPED_MEANINGS "torch/meanings/"

// Named by their paths within rules/: "std/norms.rw".
extern const Source shipped_files[];
extern const uint32_t shipped_file_count;

static inline bool syntax_is_shipped(const Syntax *syntax) {
    return (uintptr_t)syntax->span.source - (uintptr_t)shipped_files <
           shipped_file_count * sizeof *shipped_files;
}

static inline bool syntax_describes_torch(const Syntax *syntax) {
    if (!syntax_is_shipped(syntax))
        return false;
    const char *name = syntax->span.source->name;
    return strncmp(name, "torch/", 6) == 0 &&
           strncmp(name, SHIPPED_MEANINGS, sizeof SHIPPED_MEANINGS - 1) != 0;
}

// Sorted by key. Among equal keys, declarations with a signature come first; then file order.
extern const ShippedEntry shipped_entries[];
extern const uint32_t shipped_entry_count;
extern const char shipped_keys[];

// check/explain/page.html.
extern const char shipped_page[];

// A digest of the engine's sources and of rules/, as 32 hexadecimal digits.
extern const char shipped_engine_key[];

#endif
