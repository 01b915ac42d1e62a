#include "cli/command.h"

#include <stdio.h>
#include <string.h>

#include "cli/files.h"

enum { HELP_COLUMN = 26, MAX_LINE = 256 };

static const Flag help_flag = {.name = "--help", .letter = 'h', .help = "show this help"};

const Argument *next_argument(const CommandLine *line, const Flag *flag, const Argument *previous) {
    const Argument *end = line->arguments + line->count;
    for (const Argument *next = previous ? previous + 1 : line->arguments; next < end; next++)
        if (next->flag == flag)
            return next;
    return NULL;
}

const char *flag_value(const CommandLine *line, const Flag *flag) {
    const char *value = NULL;
    for (const Argument *argument = NULL; (argument = next_argument(line, flag, argument));)
        value = argument->value;
    return value;
}

int find_choice(const Flag *flag, const char *value) {
    for (int i = 0; flag->choices[i]; i++)
        if (strcmp(flag->choices[i], value) == 0)
            return i;
    return -1;
}

int flag_choice(const CommandLine *line, const Flag *flag) {
    const char *value = flag_value(line, flag);
    return value ? find_choice(flag, value) : -1;
}

// ": a, b or c", or "" for a flag that takes any value.
static const char *list_choices(const Flag *flag, char text[MAX_LINE]) {
    text[0] = '\0';
    for (size_t i = 0; flag->choices && flag->choices[i]; i++) {
        const char *joint = flag->choices[i + 1] ? ", " : " or ";
        size_t used = strlen(text);
        (void)snprintf(text + used, MAX_LINE - used, "%s%s", i ? joint : ": ", flag->choices[i]);
    }
    return text;
}

// Is `word` this flag, alone or as in `--name=value` and `-Xvalue`? Sets that value.
static bool spells(const Flag *flag, const char *word, const char **attached) {
    size_t size = strlen(flag->name);
    if (strncmp(word, flag->name, size) == 0 && (!word[size] || word[size] == '=')) {
        *attached = word[size] ? word + size + 1 : NULL;
        return true;
    }
    if (!flag->letter || word[0] != '-' || word[1] != flag->letter)
        return false;
    // `-rules` is a slip for `--rules`, and does not name the file "ules".
    if (strncmp(word, flag->name + 1, size - 1) == 0 && (!word[size - 1] || word[size - 1] == '='))
        return false;
    *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
    return flag->value || !word[2];
}

static const Flag *find_flag(const Command *command, const char *word, const char **attached) {
    for (const Flag *const *flag = command->flags; *flag; flag++)
        if (spells(*flag, word, attached))
            return *flag;
    return spells(&help_flag, word, attached) ? &help_flag : NULL;
}

static bool complain_of_flag(const Command *command, const char *word) {
    char name[MAX_LINE];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    WordGuess guess = {.wrong = name};
    for (const Flag *const *flag = command->flags; *flag; flag++)
        guess_offer(&guess, (*flag)->name);
    guess_offer(&guess, help_flag.name);
    return complain("'%s' has no option '%s'%s", command->name, name, guess.advice);
}

static bool check_value(const Flag *flag, const char *value) {
    char choices[MAX_LINE];
    if (!value || !*value)
        return complain("%s needs a value%s", flag->name, list_choices(flag, choices));
    if (!flag->choices || find_choice(flag, value) >= 0)
        return !flag->check || flag->check(value);
    WordGuess guess = {.wrong = value};
    for (size_t i = 0; flag->choices[i]; i++)
        guess_offer(&guess, flag->choices[i]);
    return complain("%s cannot be '%s', only%s%s", flag->name, value,
                    list_choices(flag, choices) + 1, guess.advice);
}

// Reads the flag at `*words`, and moves on to its value if that is a word of its own.
static bool parse_flag(const Command *command, char ***words, CommandLine *line) {
    const char *value = NULL;
    const Flag *flag = find_flag(command, **words, &value);
    if (!flag)
        return complain_of_flag(command, **words);
    if (!flag->value && value)
        return complain("%s takes no value", flag->name);
    const char *next = (*words)[1];
    const char *unused = NULL;
    if (flag->value && !value && next && !find_flag(command, next, &unused))
        value = *++*words;
    if (flag->value && !check_value(flag, value))
        return false;
    line->wants_help |= flag == &help_flag;
    line->arguments[line->count++] = (Argument){flag, value ? value : ""};
    return true;
}

bool complain_of_absence(const char *command, const Flag *flag) {
    char choices[MAX_LINE];
    return complain("'%s' needs %s%s", command, flag->name, list_choices(flag, choices));
}

static bool check_whole(const Command *command, const CommandLine *line) {
    if (!command->operand)
        return !flag_value(line, NULL) || complain("'%s' takes no file, and '%s' is no option",
                                                   command->name, flag_value(line, NULL));
    size_t operands = 0;
    for (const Argument *operand = NULL; (operand = next_argument(line, NULL, operand));)
        if (++operands > 1 && !command->takes_several)
            return complain("'%s' takes one %s, and '%s' is a second", command->name,
                            command->operand, operand->value);
    if (!operands)
        return complain("'%s' needs a %s file, or '-' for standard input", command->name,
                        command->operand);

    size_t streams = 0;
    for (const Argument *given = line->arguments; given < line->arguments + line->count; given++)
        streams += (!given->flag || given->flag->reads) && is_standard_stream(given->value);
    return streams <= 1 || complain("only one file can be '-', for standard input");
}

bool command_parse(const Command *command, char **words, CommandLine *line) {
    bool flags_ended = false;
    for (; *words && !line->wants_help; words++) {
        if (flags_ended || (*words)[0] != '-' || is_standard_stream(*words))
            line->arguments[line->count++] = (Argument){NULL, *words};
        else if (strcmp(*words, "--") == 0)
            flags_ended = true;
        else if (!parse_flag(command, &words, line))
            return false;
    }
    return line->wants_help || check_whole(command, line);
}

static void flag_help(const Flag *flag) {
    char choices[MAX_LINE];
    int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    width += printf("%s %s", flag->name, flag->value ? flag->value : "");
    printf("%*s%s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", flag->help,
           list_choices(flag, choices));
}

void command_help(const Command *command) {
    bool repeats = command->takes_several && !command->several;
    printf("usage: rewright %s [OPTION...]", command->name);
    if (command->operand)
        printf(" %s%s", command->operand, repeats ? "..." : "");
    for (const Flag *const *flag = command->flags; *flag; flag++)
        if ((*flag)->required)
            printf(" %s %s", (*flag)->name, (*flag)->value);
    if (command->several)
        printf("\n   or: rewright %s [OPTION...] %s...", command->name, command->several);
    printf("\n\n%s\n\n", command->summary);
    for (const Flag *const *flag = command->flags; *flag; flag++)
        flag_help(*flag);
    flag_help(&help_flag);
}
