#include "cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_MIB = 512, // the library's own limit; here it ends an endless stream
    LARGEST_INPUT = LARGEST_MIB << 20,
    FIRST_READ = 1 << 16,
    MAX_LINKS = 40,
    ALL_MODE_BITS = 07777,
    NEW_FILE_MODE = 0666,
};

// Starts with a buffer of `capacity`. False with errno set: EFBIG past the limit.
static bool read_to_end(InputFile *input, int descriptor, size_t capacity) {
    for (; capacity <= (size_t)LARGEST_INPUT + 1;
         capacity = capacity < LARGEST_INPUT / 2 ? 2 * capacity : (size_t)LARGEST_INPUT + 1) {
        char *grown = realloc(input->data, capacity);
        if (!grown)
            return false;
        input->data = grown;
        while (input->size < capacity) {
            ssize_t count = read(descriptor, input->data + input->size, capacity - input->size);
            if (count <= 0)
                return count == 0;
            input->size += (size_t)count;
        }
        if (input->size > LARGEST_INPUT)
            break;
    }
    errno = EFBIG;
    return false;
}

bool input_read(InputFile *input, const char *path) {
    bool stream = is_standard_stream(path);
    *input = (InputFile){.name = stream ? STANDARD_INPUT_NAME : path};
    int descriptor = stream ? STDIN_FILENO : open(path, O_RDONLY);
    struct stat status;
    bool done = descriptor >= 0 && fstat(descriptor, &status) == 0 &&
                read_to_end(input, descriptor,
                            S_ISREG(status.st_mode) ? (size_t)status.st_size + 1 : FIRST_READ);
    input->is_regular = done && !stream && S_ISREG(status.st_mode);
    if (!done && errno == EFBIG)
        complain("'%s' is too large (the limit is %d MiB)", input->name, LARGEST_MIB);
    else if (!done)
        complain("cannot read '%s': %s", input->name, strerror(errno));
    if (!stream && descriptor >= 0)
        (void)close(descriptor);
    return done;
}

static bool complain_of_output(const OutputFile *output) {
    return complain("cannot write '%s': %s", output->name, strerror(errno));
}

// Sets `result` to the path of `name` as seen from the folder of `path`, which it may be.
static bool path_beside(char result[PATH_MAX], const char *path, const char *name) {
    const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
    size_t folder = slash ? (size_t)(slash - path) + 1 : 0;
    size_t size = strlen(name) + 1;
    if (folder + size > PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(result, path, folder);
    memcpy(result + folder, name, size);
    return true;
}

// The descriptor of this process that `path` stands for, or -1. The file behind one must not be
// replaced: the shell may have opened it for appending.
static int descriptor_named(const char *path) {
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        size_t size = strlen(folders[i]);
        if (strncmp(path, folders[i], size) != 0 || !path[size])
            continue;
        char *end = NULL;
        long number = strtol(path + size, &end, 10);
        return !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
    }
    return is_standard_stream(path) ? STDOUT_FILENO : -1;
}

// Follows links up to a descriptor, or to a file that need not exist.
static bool follow_links(char target[PATH_MAX], const char *path) {
    bool fits = path_beside(target, "", path);
    for (int links = 0; fits && links < MAX_LINKS; links++) {
        char link[PATH_MAX];
        ssize_t size = descriptor_named(target) < 0 ? readlink(target, link, sizeof link - 1) : -1;
        if (size < 0)
            return true;
        link[size] = '\0';
        fits = path_beside(target, target, link);
    }
    errno = fits ? ELOOP : errno;
    return false;
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return NEW_FILE_MODE & ~mask;
}

// The outputs that have a temporary file. It changes only while the ending signals are held.
static OutputFile *volatile unfinished;

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static void remove_unfinished(int number) {
    for (const OutputFile *output = unfinished; output; output = output->next)
        (void)unlink(output->temporary);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

// Returns the mask to put back. A signal that is ignored, as under nohup, stays so.
static sigset_t hold_ending_signals(void) {
    sigset_t held;
    (void)sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        (void)sigaddset(&held, ending_signals[i]);
        if (sigaction(ending_signals[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = remove_unfinished;
        (void)sigaction(ending_signals[i], &action, NULL);
    }
    sigset_t before;
    (void)sigprocmask(SIG_BLOCK, &held, &before);
    return before;
}

static int make_temporary(OutputFile *output) {
    sigset_t before = hold_ending_signals();
    int descriptor = mkstemp(output->temporary);
    if (descriptor >= 0) {
        output->next = unfinished;
        unfinished = output;
    }
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    return descriptor;
}

// Once its temporary file has been renamed or removed.
static void forget_temporary(OutputFile *output) {
    sigset_t before = hold_ending_signals();
    OutputFile *volatile *link = &unfinished;
    while (*link != output)
        link = &(*link)->next;
    *link = output->next;
    output->temporary[0] = '\0';
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
}

// `old` is the file that it will replace, or NULL.
static int open_temporary(OutputFile *output, const struct stat *old) {
    if ((old && access(output->target, W_OK) != 0) ||
        !path_beside(output->temporary, output->target, ".rewright-XXXXXX"))
        return -1;
    int descriptor = make_temporary(output);
    if (descriptor < 0) {
        output->temporary[0] = '\0';
        return -1;
    }
    // Only root can keep another's ownership, and some file systems have no modes.
    if (old && fchown(descriptor, old->st_uid, old->st_gid) != 0)
        (void)!fchown(descriptor, (uid_t)-1, old->st_gid);
    (void)fchmod(descriptor, old ? old->st_mode & ALL_MODE_BITS : new_file_mode());
    return descriptor;
}

static int open_target(OutputFile *output) {
    int inherited = descriptor_named(output->target);
    if (inherited >= 0)
        return dup(inherited);
    struct stat old;
    if (stat(output->target, &old) != 0)
        return errno == ENOENT ? open_temporary(output, NULL) : -1;
    return S_ISREG(old.st_mode) ? open_temporary(output, &old) : open(output->target, O_WRONLY);
}

bool output_open(OutputFile *output, const char *path) {
    output->name = is_standard_stream(path) ? "<stdout>" : path;
    output->descriptor = follow_links(output->target, path) ? open_target(output) : -1;
    return output->descriptor >= 0 || complain_of_output(output);
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool find_folder(const char *path, struct stat *status) {
    char folder[PATH_MAX];
    return path_beside(folder, path, ".") && stat(folder, status) == 0;
}

bool outputs_collide(const OutputFile *first, const OutputFile *second) {
    struct stat folders[2];
    return first->temporary[0] && second->temporary[0] &&
           strcmp(base_name(first->target), base_name(second->target)) == 0 &&
           find_folder(first->target, &folders[0]) && find_folder(second->target, &folders[1]) &&
           folders[0].st_dev == folders[1].st_dev && folders[0].st_ino == folders[1].st_ino;
}

bool output_append(OutputFile *output, const char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(output->descriptor, data + done, size - done);
        if (count < 0)
            return complain_of_output(output);
        done += (size_t)count;
    }
    return true;
}

bool output_write(OutputFile *output, const char *data, size_t size) {
    if (!output_append(output, data, size))
        return false;
    int descriptor = output->descriptor;
    output->descriptor = -1;
    return close(descriptor) == 0 || complain_of_output(output);
}

bool output_commit(OutputFile *output) {
    if (!output->temporary[0])
        return true;
    if (rename(output->temporary, output->target) != 0)
        return complain_of_output(output);
    forget_temporary(output);
    return true;
}

void output_discard(OutputFile *output) {
    if (output->name && output->descriptor >= 0)
        (void)close(output->descriptor);
    if (!output->temporary[0])
        return;
    (void)unlink(output->temporary);
    forget_temporary(output);
}
