// Chains of effect tokens: what `thread-effects` and `drop-tokens` share.
//
// The wrapper takes a token, an op and that op's arguments. Its first result is the next token, and
// the op's results follow. A chain of tokens starts at an input or at the op that makes one, and
// ends in the output or in the op that sinks them. The `engine.*` spellings name these three ops.
#ifndef RW_PASSES_BUILTIN_TOKENS_H
#define RW_PASSES_BUILTIN_TOKENS_H

#include "passes/builtin/builtin.h"
#include "passes/builtin/edit.h"

typedef struct Tokens {
    Analysis *analysis;
    Graph *graph;
    const OpRef *wrapper, *maker, *sink;
} Tokens;

Tokens tokens_of(Analysis *analysis);
// An op that takes any arguments has no overload to name.
const char *tokens_target(const Op *op);
Call tokens_call_of(const OpRef *ref, const Value *arguments, uint32_t count);
bool tokens_calls(const Tokens *tokens, NodeId node, const OpRef *ref);
bool is_wrapper(const Tokens *tokens, NodeId node);
// Which result the node picks, or -1 if it does something else.
int64_t tokens_picked(const Tokens *tokens, NodeId node);
bool starts_wrapper(const Tokens *tokens, UseId use);
// PyTorch's own text does not say which inputs are tokens.
bool is_token_input(const Tokens *tokens, NodeId node);
bool is_token(const Tokens *tokens, NodeId node);
// Each user once.
IdVec tokens_users(const Tokens *tokens, NodeId node);
void tokens_set_call(const Tokens *tokens, NodeId node, Call call);
NodeId tokens_add_call(const Tokens *tokens, Call call, NodeId after, const Type *type);
Call tokens_pick_call(const Tokens *tokens, NodeId whole, Value index, const Type *type);
void tokens_set_pick(const Tokens *tokens, NodeId pick, NodeId whole, int64_t index);
// The outputs as a sequence. A lone value counts as a tuple of one.
Value tokens_outputs(const Tokens *tokens);
void tokens_set_outputs(const Tokens *tokens, Value like, const ValueVec *outputs);
void tokens_add_sink(const Tokens *tokens, const Value *ends, uint32_t count);
NodeId tokens_find(const Tokens *tokens, bool (*is_such)(const Tokens *, NodeId));

#endif
