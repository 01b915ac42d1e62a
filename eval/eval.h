// Evaluating expressions.
//
// An operation with no answer (an unknown type, an index out of range, an overflow, a division by
// zero) gives UNKNOWN and records why. Only what is wrong on any graph, or past a limit, fails.
#ifndef RW_EVAL_EVAL_H
#define RW_EVAL_EVAL_H

#include <assert.h>

#include "elements/formula/formula.h"
#include "eval/analysis.h"

// Why a value is not known.
typedef struct UnknownCause {
    const Expr *expr;
    const char *why;
} UnknownCause;

// The state of one evaluation. The same expressions serve in three places, which differ in what a
// tensor is. While the compiler folds constants there is none. In an op's clauses and in spellings
// it is a hole: a stand-in for an input of the call, so that one answer serves many nodes. In a
// rule it is a node, and calling an op plans a new one. Variables are not here but in a frame, an
// array of Values that the caller owns. Temporary values live in `scratch`.
struct Evaluator {
    Analysis *analysis; // NULL while constants are folded
    Pool *scratch;
    // In an op's clauses and in spellings, arguments are holes.
    const uint8_t *hole_classes;
    NodeId node;   // whose inputs they stand for, or 0
    bool saw_hole; // the type of one was wanted, and there is no node
    // In a rule, a call of an op makes a node; elsewhere, an APPLICATION.
    bool in_rule;
    bool proves;          // a guard or a fact is at stake, so assumed strides do not count
    bool saw_assumed;     // assumed strides were read, so those of a result are assumed too
    const Value *sources; // the match's variables: where a symbolic size can be read
    uint32_t source_count;
    const char *device;
    NodeId first_matched; // a guard sees the elements that tensors have just before this node
    Formulas *formulas;   // in an `elements` clause
    uint64_t steps;
    UnknownCause unknown; // why the first unknown value was so
};

// A call of an op that an expression names without making a node: what a spelling stands for.
typedef struct Application {
    const OpRef *ref;
    Call call; // only its arguments
} Application;

enum {
    MAX_EVAL_STEPS = 20000000,
    MAX_LIST_LENGTH = 1000000,
    STEPS_A_NODE = 100, // a new node costs far more than a step, and stays in memory
};

#define NOT_FINITE "this has no finite real value"
#define TENSORS_COMPARED "`==` and `!=` do not compare tensors; `is` compares nodes"

Value evaluate(Evaluator *evaluator, const Expr *expr, Value *frame);
Truth evaluate_truth(Evaluator *evaluator, const Expr *expr, Value *frame);
// Gives UNKNOWN, and records the reason unless there is one already.
Value unknown_because(Evaluator *evaluator, const Expr *expr, const char *why);
// Counts steps, and fails past the limit.
void charge(Evaluator *evaluator, const Expr *expr, uint64_t steps);
// Room for a list, within the limit.
Value *list_items(Evaluator *evaluator, const Expr *expr, uint64_t count);
Value make_list(Evaluator *evaluator, const Expr *expr, const Value *items, uint32_t count);
// A list, or the results of an op with several, as a LIST; else UNKNOWN.
Value as_sequence(Evaluator *evaluator, const Expr *expr, Value value);

// eval/answers.c
// As `evaluate`, for a guard or the like in a match's frame. It may recall an earlier answer.
Value evaluate_for_match(Evaluator *evaluator, const Expr *expr, Value *frame);

// eval/facts.c
// An evaluator for the clauses of a node's op, or of any node with that CallInfo when `node` is 0.
Evaluator clause_evaluator(Analysis *analysis, const CallInfo *info, NodeId node);
Value *clause_frame(Evaluator *evaluator, const Op *op, const Clause *clause,
                    const Value *operands);
Truth clause_holds(Evaluator *evaluator, const Op *op, const Clause *clause, const Value *operands);

// eval/operators.c
static inline double real_of(Value number) {
    return number.kind == VALUE_REAL ? number.real : (double)number.integer;
}
// The operator that computes a size. A minimum and a maximum have none.
static inline Operator size_operator(SizeOp op) {
    static const Operator operators[] = {OPERATOR_ADD, OPERATOR_SUBTRACT, OPERATOR_MULTIPLY,
                                         OPERATOR_FLOOR_DIVIDE, OPERATOR_MODULO};
    assert((size_t)op < COUNT_OF(operators));
    return operators[op];
}
// `>` for `<`, and so on.
static inline Operator mirrored_order(Operator op) {
    assert(operator_is_ordering(op));
    return op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL ? op + 2 : op - 2;
}
static inline Value value_formula(const Formula *formula) {
    return formula ? (Value){.kind = VALUE_FORMULA, .pointer = formula} : UNKNOWN_VALUE;
}
// A FORMULA, a number or a size as a formula; else NULL.
const Formula *as_formula(Evaluator *evaluator, Value value);
Value apply_unary(Evaluator *evaluator, const Expr *expr, Operator op, Value operand);
Value apply_binary(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b);
Value apply_index(Evaluator *evaluator, const Expr *expr, Value object, Value index);

// eval/numbers.c
// `int`, `float`, `round` or a function of `math`, as the expression's built-in is named.
Value convert_number(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count);
Value math_constant(const char *name); // or UNSET

// eval/compare.c
Truth value_is_true(Evaluator *evaluator, const Expr *expr, Value value);
Truth values_equal(Evaluator *evaluator, const Expr *expr, Value a, Value b);
Truth value_less(Evaluator *evaluator, const Expr *expr, Value a, Value b);
// Python's `is`, and what a repeated variable demands.
bool values_same(Evaluator *evaluator, Value a, Value b);

// eval/attributes.c
static inline bool is_reference(Value value) {
    return value.kind == VALUE_NODE || value.kind == VALUE_HOLE;
}
ValueClass reference_class(const Evaluator *evaluator, Value reference);
const Type *value_type(Evaluator *evaluator, Value value); // NULL if it has none, or it is unknown
bool is_tensor(const Evaluator *evaluator, Value value);
// A node that is a number or a size, as that; any other value as it is.
Value as_number(Evaluator *evaluator, Value value);
Truth value_has_kind(Evaluator *evaluator, Value value, uint32_t kinds);
Value get_attribute(Evaluator *evaluator, const Expr *expr, Value object);
// The distinct nodes that use it, or `most` if there are more.
int64_t count_users_up_to(const Graph *graph, NodeId node, int64_t most);
// As a TypeFunction takes it.
Value as_type_argument(Evaluator *evaluator, Value value);

// eval/bind.c
// Fills in one operand for each parameter. With `chosen`, the op was named by its overload, and
// the kinds of the arguments are not checked.
bool bind_signature(Evaluator *evaluator, const Signature *signature, Tags tags, bool chosen,
                    const Call *call, Value *operands);
// Picks the overload. The operands are in scratch memory.
bool bind_call(Evaluator *evaluator, const OpRef *ref, const Call *call, BoundCall *bound);
// Whether a parameter takes this argument. `evaluator` may be NULL for a constant.
bool parameter_accepts(const Evaluator *evaluator, const Parameter *parameter, Value value);
// One integer as the list that the parameter takes; any other value as it is.
Value parameter_normalize(Pool *pool, const Parameter *parameter, Value value);

// eval/emit.c
// Plans the node that PyTorch would trace for this call.
Value emit_call(Evaluator *evaluator, const Expr *expr, const OpRef *ref, const Call *call);
// A wrapped call of an op with one result stands for that result, in a list too.
Value as_operand(Evaluator *evaluator, const Expr *expr, Value value);
// Plans a node for exactly this overload.
Value emit_bound_call(Evaluator *evaluator, const Expr *expr, const BoundCall *bound);
Value emit_index(Evaluator *evaluator, const Expr *expr, Value tensor, Value index);
// eval/emit_size.c
// Plans `a op b` for a float that is known only when the graph runs. UNKNOWN if it is no float.
Value emit_real(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b);
// Replaces the symbolic sizes in a value by nodes. UNKNOWN if it cannot be an argument.
Value emit_value(Evaluator *evaluator, const Expr *expr, Value value);

// eval/describe.c
// For a message. `analysis` may be NULL.
void describe_value(Text *out, const Analysis *analysis, Value value);

#endif
