// A diagnostic's fix, as an edit in the editor's units.
#ifndef RW_EDITOR_FIXES_H
#define RW_EDITOR_FIXES_H

#include "editor/files.h"

// `place` is what the diagnostic is about. The title is NULL if there is nothing to offer.
QuickFix quick_fix_at(Files *files, Span place, Fix fix);

#endif
