// The layers of a model: the numbered members of a list of modules, such as `model.layers.7`.
#ifndef RW_CHECK_COMMON_LAYER_H
#define RW_CHECK_COMMON_LAYER_H

#include "eval/analysis.h"

// The outermost numbered module that made the node, by the host's meta "engine.module"; "" if there
// is none. It is in the analysis's scratch memory.
const char *ask_layer(Analysis *analysis, const Host *host, NodeId node);
// A dump answers this where the layer changes. The answer holds for the following nodes too.
const char *question_of_layer(Pool *pool, const char *node_name);
#define ANSWER_NO_LAYER "None"

#endif
