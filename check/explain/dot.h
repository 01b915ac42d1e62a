// Pictures, in Graphviz's DOT language.
#ifndef RW_CHECK_EXPLAIN_DOT_H
#define RW_CHECK_EXPLAIN_DOT_H

#include "passes/rule_set.h"

// The automata of a rule set, as one picture.
void draw_automaton(Text *out, const RuleSet *set);

#endif
