// Rule text in its one style, which docs/editors.md describes.
#ifndef RW_FORMAT_FORMAT_H
#define RW_FORMAT_FORMAT_H

#include "base/text.h"

// Appends the source's tokens and comments, each as it is written and in its order, with the
// style's white space between them. After a syntax error it fails.
void format_rules(Text *out, const Source *source);

#endif
