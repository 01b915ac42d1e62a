// The CallInfos that earlier runs of the same rules have found, by the text of their calls.
//
// Most of the time that a graph of a few hundred nodes takes goes into binding its calls and
// evaluating their clauses, and a model's graphs have much the same calls. A CallInfo is remembered
// only if it follows from the call, the stage and the rules alone, so a run finds here just what it
// would have worked out. The memo lies in the run's OpCache: see ops/cache.h.
#ifndef RW_EVAL_CALL_MEMO_H
#define RW_EVAL_CALL_MEMO_H

#include "eval/analysis.h"

// As call_info_find. What `info` then points to lasts for the run.
void call_info_recall(Analysis *analysis, CallInfo *info);

#endif
