// The rule files of a project, and of one folder.
#ifndef RW_EDITOR_PROJECT_H
#define RW_EDITOR_PROJECT_H

#include "editor/query.h"

typedef struct FolderEntry {
    const char *name;
    bool is_folder, is_link;
} FolderEntry;

typedef struct FolderEntries {
    VEC(FolderEntry) list; // the rule files and folders that are not hidden
    uint32_t seen;         // entries of all kinds
} FolderEntries;

// A folder that cannot be read is empty.
FolderEntries list_folder(Pool *pool, const char *folder);

// The question's file, the open files, those beside the first, and those beneath the workspace's
// folders: each once, and in that order.
typedef struct Project {
    Query *query;
    VEC(const Source *) sources;
    bool is_partial; // the folders hold too many files to look at all
    // While it is being found.
    Table listed;
    uint32_t entries_seen;
    const char *path;
} Project;

Project project_find(Query *query);
// It lasts until the next is loaded.
Unit *project_unit(const Project *project, uint32_t index);

#endif
