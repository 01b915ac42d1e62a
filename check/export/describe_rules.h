// Compiled rules as JSON, for tools that build graphs from them.
// python/rewright/_check/common/description.py reads it.
#ifndef RW_CHECK_EXPORT_DESCRIBE_RULES_H
#define RW_CHECK_EXPORT_DESCRIBE_RULES_H

#include "base/json.h"
#include "passes/rule_set.h"

void describe_rules(Text *out, const RuleSet *set);

#endif
