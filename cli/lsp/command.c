// `rewright lsp`: a language server for rule files.
#include "cli/load.h"
#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

static const Flag stdio_flag = {
    .name = "--stdio",
    .help = "has no effect, but some editors pass it",
};

// The caller frees the list, which ends in NULL.
static const char **flag_values(const CommandLine *line, const Flag *flag) {
    const char **values = take_or_exit((line->count + 1) * sizeof *values);
    size_t count = 0;
    for (const Argument *given = NULL; (given = next_argument(line, flag, given));)
        values[count++] = given->value;
    values[count] = NULL;
    return values;
}

// Where the built-in files are written for the editor to open. The caller frees it.
static char *library_folder(void) {
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *within = "";
    if (!cache || cache[0] != '/') {
        const char *home = getenv("HOME");
        cache = home && home[0] == '/' ? home : "";
        within = "/.cache";
    }
    size_t size = strlen(cache) + strlen(rw_engine_key()) + sizeof "/.cache/rewright/library/";
    char *folder = take_or_exit(size);
    (void)snprintf(folder, size, "%s%s/rewright/library/%s", cache, within, rw_engine_key());
    return folder;
}

static Status run_lsp(rw_context *context, const CommandLine *line) {
    ToolHost host = {.runner.line = line};
    const char **includes = flag_values(line, &include_flag);
    const char **definitions = flag_values(line, &define_flag);
    char *library = library_folder();
    Workspace workspace = {.includes = includes,
                           .definitions = definitions,
                           .library = library,
                           .host = host_callbacks(&host),
                           .user = &host};
    Transport transport; // first, so that Python does not inherit the streams
    bool has_started = transport_open(&transport) && host_start(&host);
    Status status = has_started ? serve(context, workspace, &transport) : STATUS_FAULT;
    transport_close(&transport);
    host_end(&host);
    free(library);
    free((void *)definitions);
    free((void *)includes);
    return status;
}

static const Flag *const flags[] = {&include_flag, &define_flag, &import_flag, &stdio_flag, NULL};

const Command lsp_command = {
    .name = "lsp",
    .summary = "Serves an editor over standard input and output, as a language server.",
    .flags = flags,
    .run = run_lsp,
};
