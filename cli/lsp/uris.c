// Between `file:` URIs and paths. Any other URI is its own name.
#include <ctype.h>
#include <strings.h>

#include "cli/lsp/memory.h"
#include "cli/lsp/server.h"

// The path of a URI that names a file of this machine, still encoded; else NULL.
static const char *local_path(const char *uri) {
    static const char *const prefixes[] = {"file://localhost", "file://", "file:"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        size_t size = strlen(prefixes[i]);
        if (strncasecmp(uri, prefixes[i], size) == 0)
            return uri[size] == '/' && !strstr(uri, "%00") ? uri + size : NULL;
    }
    return NULL;
}

char *name_of_uri(const char *uri) {
    const char *path = local_path(uri);
    if (!path)
        return copy_or_exit(uri);
    char *name = take_or_exit(strlen(path) + 1);
    char *out = name;
    while (*path) {
        if (path[0] == '%' && isxdigit((unsigned char)path[1]) &&
            isxdigit((unsigned char)path[2])) {
            *out++ = (char)strtol((char[]){path[1], path[2], '\0'}, NULL, 16);
            path += 3;
        } else {
            *out++ = *path++;
        }
    }
    *out = '\0';
    return name;
}

char *uri_of_path(const char *path) {
    char *uri = take_or_exit(sizeof "file://" + 3 * strlen(path));
    char *out = stpcpy(uri, "file://");
    for (; *path; path++) {
        if (isalnum((unsigned char)*path) || strchr("/-._~", *path))
            *out++ = *path;
        else
            out += snprintf(out, sizeof "%FF", "%%%02X", (unsigned char)*path);
    }
    *out = '\0';
    return uri;
}
