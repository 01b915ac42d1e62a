// Compiled rules as JSON, for tools that build graphs from them.
// python/rewright/_run/description.py reads it.
#ifndef RW_CHECK_DESCRIBE_RULES_H
#define RW_CHECK_DESCRIBE_RULES_H

#include "check/json.h"
#include "passes/rule_set.h"

void describe_rules(Text *out, const RuleSet *set);

// check/describe_op.c
void describe_op(Text *out, const Op *op);
const char *describe_kind(const Parameter *parameter);

// check/describe_graph.c
void describe_constant(Text *out, const char *key, Value value);
void describe_test(Text *out, const Syntax *test);

#endif
