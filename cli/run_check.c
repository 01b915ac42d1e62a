// The two processes talk over a socket, in messages that end in a NUL. The child first says
// whether it can work: "" if it has PyTorch. It then answers "faults" with those of --import,
// "declare NAME" with rule text, "infer CALL" with a type, and "run JSON" or "strict JSON" with
// what belongs on standard output. Its exit status is the check's.
#include "cli/run_check.h"

#include <errno.h>
#include <glob.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/files.h"

extern char **environ; // NOLINT(readability-redundant-declaration): only GNU's unistd.h has it

enum { CHANNEL = 3, MAX_DIGITS = 9, FIXED_WORDS = 5 };

// How far an interpreter got, from worst to best.
typedef enum Lack { LACKS_PYTHON, LACKS_PACKAGE, LACKS_TORCH, LACKS_NOTHING } Lack;

static const char *const advice[] = {
    [LACKS_PYTHON] = "needs Python 3.10 or later with PyTorch and the rewright package: "
                     "install them, or name their interpreter in REWRIGHT_PYTHON",
    [LACKS_PACKAGE] = "needs the rewright Python package and PyTorch: run 'pip install "
                      ".[torch]' in Rewright's sources, or name an interpreter that has them in "
                      "REWRIGHT_PYTHON",
    [LACKS_TORCH] = "needs PyTorch: install it with 'pip install torch', or name an "
                    "interpreter that has it in REWRIGHT_PYTHON",
};

// The current folder leaves the path, where a folder named torch or rewright would hide a package.
static const char bootstrap[] = "import sys\n"
                                "sys.path[:] = [folder for folder in sys.path if folder]\n"
                                "try: from rewright._check import main\n"
                                "except (ImportError, SyntaxError): sys.exit(1)\n"
                                "main()\n";

static bool check_number(const char *value) {
    size_t digits = strspn(value, "0123456789");
    return (digits && digits <= MAX_DIGITS && !value[digits]) ||
           complain("expected a whole number of at most %d digits, and not '%s'", MAX_DIGITS,
                    value);
}

static bool check_count(const char *value) {
    return check_number(value) &&
           (strtol(value, NULL, 10) > 0 || complain("--examples must be at least 1"));
}

static bool check_device(const char *value) {
    if (strcmp(value, "cpu") == 0 || strcmp(value, "cuda") == 0)
        return true;
    return complain("--device must be cpu or cuda, and not '%s'", value);
}

const Flag run_flag = {.name = "--run", .help = "test what the rules mean, in PyTorch"};
const Flag prove_flag = {.name = "--prove", .help = "--run, and also prove or refute each rule"};
const Flag import_flag = {
    .name = "--import",
    .value = "MODULE",
    .help = "load custom ops from Python (may repeat)",
};
const Flag only_flag = {
    .name = "--rule",
    .value = "NAME",
    .help = "with --run: test only this rule (may repeat)",
};
const Flag seed_flag = {
    .name = "--seed",
    .value = "N",
    .help = "with --run: choose other examples",
    .check = check_number,
};
const Flag examples_flag = {
    .name = "--examples",
    .value = "N",
    .help = "with --run: how many graphs to try for a rule",
    .check = check_count,
};
const Flag device_flag = {
    .name = "--device",
    .value = "NAME",
    .help = "with --run: where to run examples, cpu or cuda",
    .check = check_device,
};
const Flag verdicts_flag = {
    .name = "--cache",
    .value = "DIR",
    .help = "with --run: where to remember verdicts",
};
const Flag no_verdicts_flag = {
    .name = "--no-cache",
    .help = "with --run: neither recall nor remember verdicts",
};

static const Flag *const own_flags[] = {RUN_CHECK_FLAGS};

const Flag *running_flag(const CommandLine *line) {
    if (flag_value(line, &prove_flag))
        return &prove_flag;
    return flag_value(line, &run_flag) ? &run_flag : NULL;
}

bool run_check_usage(const CommandLine *line) {
    const Flag *runs = running_flag(line);
    for (size_t i = 0; !runs && i < COUNT_OF(own_flags); i++)
        if (flag_value(line, own_flags[i]))
            return complain("%s needs --run", own_flags[i]->name);
    if (flag_value(line, &verdicts_flag) && flag_value(line, &no_verdicts_flag))
        return complain("--cache does not go with --no-cache");
    for (const Argument *file = NULL; runs && (file = next_argument(line, NULL, file));)
        if (is_standard_stream(file->value))
            return complain("%s cannot read rules from standard input: name a file", runs->name);
    return true;
}

static bool send_message(const Runner *runner, const char *verb, const char *text) {
    int channel = fileno(runner->channel);
    return dprintf(channel, "%s %s", verb, text) >= 0 && write(channel, "", 1) == 1;
}

static bool receive(Runner *runner) {
    ssize_t size = getdelim(&runner->answer, &runner->capacity, '\0', runner->channel);
    return size > 0 && runner->answer[size - 1] == '\0';
}

// Gives the exit status, or -1 if the process was killed.
static int stop(Runner *runner) {
    int status = -1;
    if (runner->channel)
        (void)fclose(runner->channel);
    while (runner->process > 0 && waitpid(runner->process, &status, 0) < 0 && errno == EINTR)
        continue;
    runner->channel = NULL;
    runner->process = -1;
    return status != -1 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// The child gets the command line as pairs: a flag's name, or "" for an operand, and its value.
static const char **list_words(const CommandLine *line, const char *python) {
    const char **words = (const char **)calloc(FIXED_WORDS + (2 * line->count), sizeof *words);
    if (!words)
        return NULL;
    const char **next = words;
    *next++ = python;
    *next++ = "-c";
    *next++ = bootstrap;
    for (size_t i = 0; i < line->count; i++) {
        *next++ = line->arguments[i].flag ? line->arguments[i].flag->name : "";
        *next++ = line->arguments[i].value;
    }
    return words;
}

static bool spawn(Runner *runner, const char *python, int channel) {
    const char **words = list_words(runner->line, python);
    posix_spawn_file_actions_t actions;
    bool started = false;
    if (words && posix_spawn_file_actions_init(&actions) == 0) {
        // Whatever an imported module prints must stay out of a JSON document.
        started = posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL) == 0 &&
                  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO) == 0 &&
                  posix_spawnp(&runner->process, python, &actions, NULL, (char *const *)words,
                               environ) == 0;
        (void)posix_spawn_file_actions_destroy(&actions);
    }
    free((void *)words);
    return started;
}

static Lack try_python(Runner *runner, const char *python) {
    int ends[2];
    runner->process = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return LACKS_PYTHON;
    runner->channel = fdopen(ends[0], "r");
    if (!runner->channel)
        (void)close(ends[0]);
    bool started = runner->channel && spawn(runner, python, ends[1]);
    (void)close(ends[1]);
    Lack lack = LACKS_PYTHON;
    if (started)
        lack = !receive(runner) ? LACKS_PACKAGE : runner->answer[0] ? LACKS_TORCH : LACKS_NOTHING;
    if (lack != LACKS_NOTHING)
        (void)stop(runner);
    return lack;
}

// A search for an interpreter that has the package and PyTorch. It stops at the first that does.
typedef struct PythonSearch {
    Runner *runner;
    Lack best;
    char python[PATH_MAX]; // the one that got furthest
} PythonSearch;

static void offer(PythonSearch *search, const char *folder, const char *name) {
    char python[PATH_MAX];
    int size = snprintf(python, sizeof python, "%s%s", folder, name);
    if (search->best == LACKS_NOTHING || size < 0 || size >= PATH_MAX)
        return;
    Lack lack = try_python(search->runner, python);
    if (lack > search->best) {
        search->best = lack;
        memcpy(search->python, python, (size_t)size + 1);
    }
}

// `pip install --user` leaves no interpreter beside the tool, but its folders tell the version.
static void offer_by_version(PythonSearch *search, const char *folder) {
    static const char library[] = "../lib/";
    char pattern[2 * PATH_MAX];
    glob_t found = {0};
    (void)snprintf(pattern, sizeof pattern, "%s%spython3.*/*-packages/rewright", folder, library);
    bool any = !strpbrk(folder, "*?[\\") && glob(pattern, 0, NULL, &found) == 0;
    for (size_t i = 0; any && i < found.gl_pathc; i++) {
        char *name = found.gl_pathv[i] + strlen(folder) + strlen(library);
        name[strcspn(name, "/")] = '\0';
        offer(search, "", name);
    }
    globfree(&found);
}

// auditwheel moves the tool from PREFIX/bin/ to
// PREFIX/lib/python3.N/site-packages/rewright.scripts/, and leaves a script in its place.
static void undo_wheel_repair(char *folder) {
    static const char ending[] = "-packages/rewright.scripts/";
    char *found = strstr(folder, ending);
    if (!found || found[strlen(ending)])
        return;
    for (int slashes = 0; found > folder && slashes < 3;)
        slashes += *--found == '/';
    memcpy(found, "/bin/", sizeof "/bin/");
}

// An environment that pip put the tool in comes before the active one.
static void offer_usual_places(PythonSearch *search) {
    char folder[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    if (slash) {
        slash[1] = '\0';
        undo_wheel_repair(folder);
        offer(search, folder, "python3");
        offer_by_version(search, folder);
    }
    offer(search, "", "python3");
    offer(search, "", "python");
}

static bool start(Runner *runner) {
    if (runner->process)
        return runner->process > 0;
    PythonSearch search = {.runner = runner};
    const char *chosen = getenv("REWRIGHT_PYTHON"); // NOLINT(concurrency-mt-unsafe): one thread
    runner->process = -1;
    if (chosen && chosen[0])
        offer(&search, "", chosen);
    else
        offer_usual_places(&search);
    if (search.best == LACKS_NOTHING)
        return true;
    runner->lack = advice[search.best];
    if (search.best != LACKS_PYTHON)
        (void)fprintf(stderr, "rewright: note: the interpreter is %s\n", search.python);
    return false;
}

const char *runner_ask(Runner *runner, const char *verb, const char *text) {
    bool answered = start(runner) && send_message(runner, verb, text) && receive(runner);
    return answered ? runner->answer : NULL;
}

const char *runner_fault(Runner *runner) {
    const Flag *runs = running_flag(runner->line);
    const char *flag = runs ? runs->name : import_flag.name;
    if (runner->lack)
        (void)snprintf(runner->fault, MAX_FAULT, "%s %s", flag, runner->lack);
    else
        (void)snprintf(runner->fault, MAX_FAULT, "the Python process of %s ended early", flag);
    return runner->fault;
}

void runner_end(Runner *runner) {
    (void)stop(runner);
    free(runner->answer);
    runner->answer = NULL;
}

// Prints the document with one more error, whose message needs no escapes.
static void print_with_error(const char *json, const char *message) {
    static const char list_key[] = "\"diagnostics\": [";
    static const char count_key[] = "\"errors\": ";
    const char *list = strstr(json, list_key);
    const char *count = list ? strstr(list, count_key) : NULL;
    if (!count) {
        (void)fputs(json, stdout);
        return;
    }
    list += strlen(list_key);
    count += strlen(count_key);
    char *rest = NULL;
    long errors = strtol(count, &rest, 10);
    printf("%.*s{\"severity\": \"error\", \"file\": null, \"line\": 0, \"column\": 0, "
           "\"message\": \"%s\"}%s%.*s%ld%s",
           (int)(list - json), json, message, *list == ']' ? "" : ", ", (int)(count - list), list,
           errors + 1, rest);
}

Status run_check(Runner *runner, const char *json, bool strict) {
    (void)fflush(stdout);
    bool answered = runner_ask(runner, strict ? "strict" : "run", json ? json : "") != NULL;
    int status = stop(runner);
    const char *fault = runner_fault(runner);
    if (answered)
        (void)fputs(runner->answer, stdout);
    else if (json)
        print_with_error(json, fault);
    else
        complain("%s", fault);
    return answered && status == 0 ? STATUS_FINE : STATUS_FAULT;
}
