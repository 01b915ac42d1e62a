// The edit that a diagnostic's message suggests.
#ifndef RW_EDITOR_FIXES_H
#define RW_EDITOR_FIXES_H

#include "editor/files.h"

// `place` is what the message is about. The title is NULL if it suggests nothing.
QuickFix find_quick_fix(Files *files, const char *message, Span place);

#endif
