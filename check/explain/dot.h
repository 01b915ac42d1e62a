// Pictures, in Graphviz's DOT language.
#ifndef RW_CHECK_EXPLAIN_DOT_H
#define RW_CHECK_EXPLAIN_DOT_H

#include "passes/rule_set.h"

#define DOT_BLUE "style=\"filled,rounded\", fillcolor=\"#dbeafe\", color=\"#1d4ed8\""
#define DOT_GREEN "style=\"filled,rounded\", fillcolor=\"#dcfce7\", color=\"#15803d\""
#define DOT_RED "style=\"filled,rounded\", fillcolor=\"#fee2e2\", color=\"#b91c1c\", penwidth=2"
#define DOT_GREY "style=rounded, color=\"#9ca3af\", fontcolor=\"#4b5563\""

// Opens a digraph, and sets its fonts.
void dot_begin(Text *out, const char *name);
// A quoted string that shows `text` as it is, in lines of at most about `width` characters.
void dot_string(Text *out, const char *text, uint32_t width);

// check/explain/dot_automaton.c
void draw_automaton(Text *out, const RuleSet *set);

#endif
