// The flag of `rewright check` that other commands share.
#ifndef RW_CLI_CHECK_H
#define RW_CLI_CHECK_H

#include "cli/command.h"

extern const Flag json_flag;

#endif
