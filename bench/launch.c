// Runs a command and prints its CPU time and peak memory: launch REPEATS PROGRAM ARGUMENT...
//
// A child's peak starts at its parent's size, so the parent has to be as small as this one.
#include "measure.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

extern char **environ;

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec * 1e-6;
}

int main(int count, char **words) {
    if (count < 3)
        die("usage", "launch REPEATS PROGRAM ARGUMENT...");
    struct rusage usage = {0};
    double earlier = 0;
    for (long left = strtol(words[1], NULL, 10); left > 0; left--) {
        pid_t child;
        int status;
        if (posix_spawn(&child, words[2], NULL, NULL, words + 2, environ) != 0 ||
            waitpid(child, &status, 0) != child || status != 0)
            die("failed", words[2]);
        getrusage(RUSAGE_CHILDREN, &usage);
        double total = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
        printf("seconds %.6f\n", total - earlier);
        earlier = total;
    }
    printf("bytes %ld\n", usage.ru_maxrss * 1024);
    return 0;
}
