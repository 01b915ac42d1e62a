// An entry's file is a digest of all that follows it, the key, and the contents.
#include "passes/cache/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX ".rwcache"
#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30U)

enum {
    DIGEST_SIZE = DIGEST_TEXT_SIZE - 1,
    HEADER_SIZE = 2 * DIGEST_SIZE,
    ABANDONED_SECONDS = 3600, // the writer of an unfinished file that is this old has died
    MAX_NAME_TRIES = 100,
};

Cache *cache_new(Report *report, const char *folder, uint64_t max_bytes) {
    Pool pool = {.report = report};
    size_t size = strlen(folder) + 1;
    Cache *cache = pool_zeroed(&pool, sizeof *cache + size);
    cache->pool = pool;
    cache->folder = memcpy(cache + 1, folder, size);
    cache->max_bytes = max_bytes ? max_bytes : DEFAULT_MAX_BYTES;
    atomic_init(&cache->owners, 1);
    return cache;
}

void cache_retain(Cache *cache) {
    atomic_fetch_add(&cache->owners, 1);
}

void cache_release(Cache *cache) {
    if (cache && atomic_fetch_sub(&cache->owners, 1) == 1)
        pool_free(&cache->pool);
}

static const char *entry_path(const Cache *cache, Pool *pool, const char *key) {
    return pool_format(pool, "%s/%s" SUFFIX, cache->folder, key);
}

// Also marks the file as just used.
static bool read_file(const char *path, char *data, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    size_t done = 0;
    for (ssize_t got = 1; done < size && (got > 0 || (got < 0 && errno == EINTR));) {
        got = read(file, data + done, size - done);
        done += got > 0 ? (size_t)got : 0;
    }
    (void)futimens(file, NULL);
    (void)close(file);
    return done == size;
}

Bytes cache_read(const Cache *cache, Pool *pool, const char *key) {
    const char *path = entry_path(cache, pool, key);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < HEADER_SIZE ||
        (uint64_t)status.st_size > cache->max_bytes)
        return (Bytes){0};
    size_t size = (size_t)status.st_size;
    char *data = pool_take(pool, size);
    if (!read_file(path, data, size))
        return (Bytes){0};
    char digest[DIGEST_TEXT_SIZE];
    hash_digest(data + DIGEST_SIZE, size - DIGEST_SIZE, digest);
    if (memcmp(data, digest, DIGEST_SIZE) != 0 || memcmp(data + DIGEST_SIZE, key, DIGEST_SIZE) != 0)
        return (Bytes){0};
    return (Bytes){data + HEADER_SIZE, size - HEADER_SIZE};
}

// ---- Keeping to the size cap ----

typedef struct EntryFile {
    const char *path;
    uint64_t size;
    struct timespec used;
} EntryFile;

typedef struct EntryList {
    const Cache *cache;
    Pool *pool;
    DIR *folder;
    VEC(EntryFile) files;
    uint64_t total;
} EntryList;

// The folder may hold other people's files too, and those are neither counted nor removed.
static void list_files(void *argument) {
    EntryList *listing = argument;
    time_t now = time(NULL);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
    for (const struct dirent *found = NULL; (found = readdir(listing->folder));) {
        const char *name = found->d_name;
        if (strspn(name, "0123456789abcdef") != DIGEST_SIZE ||
            !starts_with(name + DIGEST_SIZE, SUFFIX))
            continue;
        const char *path = pool_format(listing->pool, "%s/%s", listing->cache->folder, name);
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        bool is_abandoned =
            !same_text(name + DIGEST_SIZE, SUFFIX) && now - status.st_mtime > ABANDONED_SECONDS;
        if (is_abandoned && unlink(path) == 0)
            continue;
        VEC_PUSH(listing->pool, listing->files,
                 (EntryFile){path, (uint64_t)status.st_size, status.st_mtim});
        listing->total += (uint64_t)status.st_size;
    }
}

static int compare_use(const void *first, const void *second) {
    struct timespec a = ((const EntryFile *)first)->used;
    struct timespec b = ((const EntryFile *)second)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void trim(const Cache *cache, Pool *pool, const char *kept) {
    EntryList listing = {cache, pool, .folder = opendir(cache->folder)};
    if (!listing.folder)
        return;
    bool listed = report_guard(pool->report, list_files, &listing);
    (void)closedir(listing.folder);
    if (!listed)
        report_leave(pool->report);
    if (listing.total <= cache->max_bytes || !listing.files.items)
        return;
    qsort(listing.files.items, listing.files.count, sizeof(EntryFile), compare_use);
    for (uint32_t i = 0; i < listing.files.count && listing.total > cache->max_bytes; i++) {
        const EntryFile *file = &listing.files.items[i];
        if (!same_text(file->path, kept) && (unlink(file->path) == 0 || errno == ENOENT))
            listing.total -= file->size;
    }
}

// ---- Writing. These give 0, or the system's reason for a failure. ----

static int make_folder(Pool *pool, const char *folder) {
    for (const char *end = folder; *end;) {
        end += 1 + strcspn(end + 1, "/");
        const char *path = pool_string(pool, folder, (size_t)(end - folder));
        if (mkdir(path, S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST && !*end)
            return errno;
    }
    return 0;
}

static int write_all(int file, const char *data, size_t size) {
    while (size) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : ENOSPC;
        data += written;
        size -= (size_t)written;
    }
    return 0;
}

// There is no fsync: a file that a crash leaves incomplete fails its digest.
static int write_then_rename(const char *unfinished, const char *path, const Text *entry) {
    mode_t mode = S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
    int file = open(unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0)
        return errno;
    int error = write_all(file, entry->data, entry->size);
    if (close(file) != 0 && !error)
        error = errno;
    if (!error && rename(unfinished, path) != 0)
        error = errno == ENOENT ? 0 : errno; // another writer has trimmed it away
    if (error)
        (void)unlink(unfinished);
    return error;
}

static int write_entry(Cache *cache, Pool *pool, const char *path, const Text *entry) {
    int error = make_folder(pool, cache->folder);
    if (error)
        return error;
    error = EEXIST;
    for (int tries = 0; error == EEXIST && tries < MAX_NAME_TRIES; tries++)
        error = write_then_rename(pool_format(pool, "%s.%ld.%u", path, (long)getpid(),
                                              atomic_fetch_add(&cache->writes, 1)),
                                  path, entry);
    return error;
}

static void warn(const Cache *cache, Pool *pool, const char *reason) {
    report_add(pool->report, SEVERITY_WARNING, NOWHERE, "cannot write to the cache '%s': %s",
               cache->folder, reason);
}

void cache_write(Cache *cache, Pool *pool, const char *key, Bytes contents) {
    if (contents.size + HEADER_SIZE > cache->max_bytes) {
        warn(cache, pool,
             pool_format(pool, "an entry of %zu bytes is over its size cap",
                         contents.size + HEADER_SIZE));
        return;
    }
    Text entry = {.pool = pool};
    text_append(&entry, key, DIGEST_SIZE); // room for the digest
    text_append(&entry, key, DIGEST_SIZE);
    text_append(&entry, contents.data, contents.size);
    char digest[DIGEST_TEXT_SIZE];
    hash_digest(entry.data + DIGEST_SIZE, entry.size - DIGEST_SIZE, digest);
    memcpy(entry.data, digest, DIGEST_SIZE);

    const char *path = entry_path(cache, pool, key);
    int error = write_entry(cache, pool, path, &entry);
    char reason[128] = "";
    if (error) {
        (void)strerror_r(error, reason, sizeof reason);
        warn(cache, pool, reason);
    }
    trim(cache, pool, path);
}
