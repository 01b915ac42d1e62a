// Commands, their flags, and a command line that has been checked against them.
//
// A flag is a constant in the file that acts on it. A command is a constant in a file of its own,
// which lists its flags; main.c lists the commands.
#ifndef RW_CLI_COMMAND_H
#define RW_CLI_COMMAND_H

#include "cli/messages.h"

typedef struct Flag {
    const char *name;  // "--rules"
    char letter;       // of its short form, or 0
    const char *value; // what the help calls its value; NULL if it takes none
    const char *help;
    bool required;              // the help shows it so, and the command sees to it
    bool reads;                 // its value is a file to read, or `-`
    const char *const *choices; // the values that it accepts, then NULL; NULL for any
    // Complains of a value that has the wrong form. May be NULL.
    bool (*check)(const char *value);
} Flag;

typedef struct Argument {
    const Flag *flag; // NULL for an operand, which is a file to read
    const char *value;
} Argument;

typedef struct CommandLine {
    Argument *arguments;
    size_t count;
    bool wants_help;
} CommandLine;

typedef struct Command {
    const char *name;
    const char *summary;
    const char *operand; // what the help calls it: "GRAPH"; NULL if it takes none
    bool takes_several;
    const char *several; // what the help calls several operands, in a line of their own; or NULL
    const Flag *const *flags; // ends in NULL
    Status (*run)(rw_context *context, const CommandLine *line);
} Command;

extern const Command opt_command, explain_command, check_command, test_command, fmt_command,
    lsp_command;

// Fills `line`, which has room for an argument a word. False after complaining of wrong usage.
bool command_parse(const Command *command, char **words, CommandLine *line);
void command_help(const Command *command);

// The use of `flag` after `previous`, or the first for NULL. With no flag, the operands.
const Argument *next_argument(const CommandLine *line, const Flag *flag, const Argument *previous);
// The last value of a flag: "" if it takes none, and NULL if it is absent.
const char *flag_value(const CommandLine *line, const Flag *flag);
// The position of that value among the flag's choices, or -1 if it is absent.
int flag_choice(const CommandLine *line, const Flag *flag);
// The same for any value, or -1 if it is none of them.
int find_choice(const Flag *flag, const char *value);
// Says that the command needs the flag, and gives false.
bool complain_of_absence(const char *command, const Flag *flag);

#endif
