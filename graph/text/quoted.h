// A graph that a log holds as a JSON string, all on one line, as TORCH_TRACE does in its events.
#ifndef RW_GRAPH_TEXT_QUOTED_H
#define RW_GRAPH_TEXT_QUOTED_H

#include "base/pool.h"

// The text of the string that holds the offset, if that has several lines; else NULL.
const Source *source_of_quoted(Pool *pool, const Source *log, uint32_t offset);

#endif
