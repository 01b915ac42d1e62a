// A file does not say who imports it, so all of a project's have to be looked at.
#define _DEFAULT_SOURCE // NOLINT: the C library's switch for the kinds of a folder's entries

#include "editor/project.h"

#include <dirent.h>
#include <sys/stat.h>

#include "check/common/attempt.h"

enum { MAX_ENTRIES = 500000 };

typedef struct Listing {
    Pool *pool;
    DIR *stream;
    FolderEntries entries;
} Listing;

static void add_entry(Listing *listing, const struct dirent *entry) {
    const char *name = entry->d_name;
    bool is_folder = entry->d_type == DT_DIR;
    struct stat status;
    bool needs_status = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (needs_status && fstatat(dirfd(listing->stream), name, &status, 0) == 0)
        is_folder = S_ISDIR(status.st_mode);
    if (is_folder || is_rule_file_name(name)) {
        FolderEntry made = {pool_strdup(listing->pool, name), is_folder, entry->d_type == DT_LNK};
        VEC_PUSH(listing->pool, listing->entries.list, made);
    }
}

static void read_entries(void *argument) {
    Listing *listing = argument;
    for (const struct dirent *entry = NULL; (entry = readdir(listing->stream));) {
        listing->entries.seen++;
        if (entry->d_name[0] != '.')
            add_entry(listing, entry);
    }
}

FolderEntries list_folder(Pool *pool, const char *folder) {
    Listing listing = {pool, .stream = opendir(folder)};
    if (!listing.stream)
        return listing.entries;
    bool finished = report_guard(pool->report, read_entries, &listing);
    (void)closedir(listing.stream);
    if (!finished)
        report_leave(pool->report);
    return listing.entries;
}

static void find_source(void *argument) {
    Project *project = argument;
    Query *query = project->query;
    const Source *source = files_find(&query->files, project->path, NOWHERE);
    if (!source || table_get(&project->listed, (uintptr_t)source))
        return;
    table_add(query->pool, &project->listed, (uintptr_t)source, source);
    VEC_PUSH(query->pool, project->sources, source);
}

// A file that is no text can neither define a name nor use one.
static void add_source(Project *project, const char *path) {
    Report *report = project->query->pool->report;
    project->path = path;
    if (!report_guard(report, find_source, project))
        leave_if_fatal(report);
}

// `folder` ends in a slash. Links to folders are not followed, since they may form a loop.
static void add_folder(Project *project, const char *folder, bool descends) {
    Pool *pool = project->query->pool;
    project->is_partial |= project->entries_seen > MAX_ENTRIES;
    if (project->is_partial)
        return;
    FolderEntries entries = list_folder(pool, folder);
    project->entries_seen += entries.seen;
    for (uint32_t i = 0; i < entries.list.count; i++) {
        FolderEntry entry = entries.list.items[i];
        if (!entry.is_folder)
            add_source(project, pool_format(pool, "%s%s", folder, entry.name));
        else if (descends && !entry.is_link)
            add_folder(project, pool_format(pool, "%s%s/", folder, entry.name), true);
    }
}

Project project_find(Query *query) {
    const Workspace *workspace = query->question->workspace;
    const char *file = query->question->file;
    Project project = {.query = query};
    if (file)
        add_source(&project, file);
    for (size_t i = 0; i < workspace->open.count; i++)
        add_source(&project, workspace->open.items[i].name);
    if (file && file[0] == '/')
        add_folder(&project, folder_of(query->pool, file), false);
    for (const char *const *folder = workspace->folders; *folder; folder++)
        add_folder(&project, pool_format(query->pool, "%s/", *folder), true);
    return project;
}

Unit *project_unit(const Project *project, uint32_t index) {
    Query *query = project->query;
    pool_free(&query->scratch);
    return unit_load(query, &query->scratch, project->sources.items[index]);
}
