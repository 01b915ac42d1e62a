// Compiled rules as JSON, for tools that build graphs from them.
// python/rewright/_check/common/description.py reads it.
#ifndef RW_CHECK_EXPORT_DESCRIBE_RULES_H
#define RW_CHECK_EXPORT_DESCRIBE_RULES_H

#include "base/json.h"
#include "passes/rule_set.h"

void describe_rules(Text *out, const RuleSet *set);

// check/export/describe_op.c
void describe_op(Text *out, const Op *op);
const char *describe_kind(const Parameter *parameter);

// check/export/describe_graph.c
void describe_constant(Text *out, const char *key, Value value);
void describe_test(Text *out, const Syntax *test);

#endif
