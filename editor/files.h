// Files as the editor has them: open ones in place of those on disk, and places in its units.
#ifndef RW_EDITOR_FILES_H
#define RW_EDITOR_FILES_H

#include "base/source.h"
#include "base/table.h"
#include "editor/editor.h"

// The files that one question has read. Each has one Source, whichever path or program leads to it,
// so a Span means the same in all of the question's programs.
typedef struct Files {
    Pool *pool;
    const Workspace *workspace;
    const char *library; // the identity of the workspace's, with a slash
    Table by_identity, by_source;
} Files;

void files_start(Files *files, Pool *pool, const Workspace *workspace);
// A FileFinder, whose `user` is the Files. A path within the workspace's `library` gives the
// shipped Source.
const Source *files_find(void *user, const char *path, Span from);
// Whether it is a file of the user's that this question has read. The pointer is only compared.
bool files_have(const Files *files, const Source *source);

bool source_is_shipped(const Source *source);
const char *files_name(Files *files, const Source *source);
FileRange files_range(Files *files, Span span);
uint32_t files_offset(Files *files, const Source *source, TextPosition position);

// All of `path` up to its last slash and with it.
const char *folder_of(Pool *pool, const char *path);
bool is_rule_file_name(const char *name);

#endif
