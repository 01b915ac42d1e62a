// What the parts of the rule compiler share. All faults leave through report_fail; dsl/recovery.c
// then finds the others.
#ifndef RW_DSL_COMPILE_H
#define RW_DSL_COMPILE_H

#include "dsl/declarations.h"
#include "dsl/pattern.h"
#include "eval/eval.h"

typedef struct Scope Scope;
typedef struct Recovery Recovery;

typedef VEC(const OpRef *) OpRefVec;
typedef VEC(Root) RootVec;

typedef enum NameKind {
    NAME_SLOT,
    NAME_VALUE, // a `let` after `match`, or in a def
    // A `let` before `match`, or an argument of a named pattern. It becomes a pattern when a
    // pattern first uses it; if none does, it is an expression.
    NAME_DEFERRED,
} NameKind;

// A name in scope: a pattern variable, a `let`, or a parameter.
typedef struct Name {
    const char *name;
    NameKind kind;
    const Syntax *syntax; // where it is bound; for a deferred name, its meaning
    Scope *scope;         // the scope of that meaning
    Scope *home;          // the scope that holds the name
    uint32_t slot;
    uint32_t mentions;
    const Expr *expr;
    Root root;    // its pattern, once it has one
    bool matched; // a pattern uses it
    OpRefVec ops; // of an op variable
    struct Name *next;
} Name;

// Statements whose expressions wait until every variable of the rule is known.
typedef struct PendingGuards {
    Scope *scope;
    const Syntax *first; // LETs and WHEREs, or bare conditions
    ExprVec *guards;
} PendingGuards;

// The compiler of one rule, def, clause or spelling: of one frame.
typedef struct Compiler {
    Pool *pool;
    OpTable *ops;
    const Table *globals; // NULL in the shipped op files, which see their own defs
    Table *items;         // the first call pattern of each shape
    Table *form_patterns; // which shipped pattern is a form of each op
    const Op *op;         // whose clause this is
    const Syntax *rule;   // that is being compiled
    Recovery *recovery;   // NULL but in the second reading of a faulty declaration
    uint32_t slot_count;
    uint32_t depth;    // of the compiler's own recursion
    uint32_t patterns; // made so far
    bool tolerant;     // an unknown name only sets `missed`
    bool missed;
    bool past_limit;
    uint32_t stages; // of the rule
    bool alone; // a named pattern is being checked without a call: its parameters may be anything
    VEC(PendingGuards) pending;
    bool in_form;   // an op's forms are being compiled
    Table elidable; // the Syntax of each cast that may be absent, with its FormKind
    MeaningFault meaning_fault;
    bool lacks_forms; // some call got none, since they would have gone past a limit
} Compiler;

// The names that one stretch of a declaration sees: its own, then those of `outer`.
struct Scope {
    Compiler *compiler;
    Scope *outer;
    Scope *owner; // where new pattern variables go; NULL for this scope
    Name *names;
    bool per_item;          // a comprehension's own scope: `:=` names a part of one item
    IdVec *locals;          // of the comprehension that it is inside, or NULL
    const Global *inlining; // the named pattern whose body this is
    Scope *caller;
    OpForm *meaning; // set in a `means` clause, whose expression is read as a pattern
};

enum {
    MAX_COMPILE_DEPTH = 400,
    MAX_PATTERN_SIZE = 100000,
    MAX_SLOTS = 10000,
    MAX_PARTS = 4000000, // in all declarations; a part takes about 100 bytes
};

enum {
    EVERY_STAGE = (1U << STAGE_COUNT) - 1,
    TRACED_STAGES = EVERY_STAGE & ~(1U << STAGE_PRE_GRAD)
};

#define CANNOT_COMPUTE "a pattern cannot compute; bind a variable here, and test it in `where`"

// The name of a broken Global that stands for all that a failed import might have declared.
#define LOST_IMPORT "*"

// dsl/recovery.c
typedef void CompileBody(Compiler *compiler, void *argument);
typedef void CompileStep(Scope *scope, const Syntax *syntax, void *result);
// Runs `body` with a copy of the compiler. If that fails, reads again for every fault: then false.
bool compile_or_diagnose(const Compiler *fresh, CompileBody *body, void *argument);
// After a guard has caught a failure: leaves too, if nothing more should be compiled.
void leave_if_hopeless(const OpTable *ops);
// Runs a step. In a second reading, a fault ends only the step: then false.
bool scope_attempt(Scope *scope, const Syntax *syntax, CompileStep *step, void *result);
const Expr *expr_hole(Scope *scope, const Syntax *syntax);
const Pattern *pattern_hole(Scope *scope, const Syntax *syntax);
// A hole for syntax that has failed, after a look at its operands.
const Expr *salvage_expr(Scope *scope, const Syntax *syntax);
const Pattern *salvage_pattern(Scope *scope, const Syntax *syntax);
bool pattern_is_at_fault(const Scope *scope);
// Fails with no message if a faulty pattern may have been meant to bind the name.
void scope_excuse_name(const Scope *scope, const char *name);
// Whether the declaration of a name, or of an op such as "demo::k", has failed.
bool is_lost(const Table *globals, const char *name);

// dsl/scope.c
enum { TORCH_CONSTANT_COUNT = 8 };
extern const char torch_constant_names[TORCH_CONSTANT_COUNT][24]; // all but the dtypes
_Noreturn void scope_fail(const Scope *scope, const Syntax *at, const char *format, ...)
    PRINTF_LIKE(3);
// The same, but a second reading goes on.
void scope_error(const Scope *scope, const Syntax *at, const char *format, ...) PRINTF_LIKE(3);
// Follows an error that is already recorded: only a second reading returns.
void scope_go_on(const Scope *scope);
_Noreturn void scope_fail_limit(const Scope *scope, const Syntax *at, const char *more, int limit);
Scope *scope_nested(Scope *outer);
Name *scope_find(const Scope *scope, const char *name);
Name *scope_add(Scope *scope, const char *name, NameKind kind, const Syntax *syntax);
Name *scope_add_slot(Scope *scope, const char *name, const Syntax *syntax);
uint32_t scope_new_slot(Scope *scope, const Syntax *at);
// The shipped library sees no name that another file declares.
Global *scope_global(const Scope *scope, const Syntax *word);
Global *shipped_global(OpTable *ops, const char *name); // of rules/torch/, or NULL
// Reports a name that stands for nothing.
void scope_miss(Scope *scope, const Syntax *name);
// Fails if the attribute is the name of a method that PyTorch has as an op.
void scope_check_method(const Scope *scope, const Syntax *attribute);
void scope_add_parts(const Scope *scope, const Syntax *at, uint64_t count);
void scope_check_depth(const Scope *scope, const Syntax *at, uint32_t depth);
// The value of `True`, `inf`, `torch.float16`, `aten.add` or a param; else UNSET.
Value scope_constant(Scope *scope, const Syntax *syntax);
bool names_kinds(const Syntax *syntax); // as the last argument of isinstance does
uint32_t kinds_named(Pool *pool, const Syntax *name);

// dsl/globals.c
// Checks a global if that has not been done. `from` is where it is used.
void global_prepare(const Compiler *outer, Global *global, const Syntax *from);
// One argument for each parameter; NULL where the call leaves the default.
const Syntax **arrange_arguments(const Scope *scope, const Syntax *call,
                                 const Signature *signature);

// dsl/compile_expr.c
const Expr *compile_expr(Scope *scope, const Syntax *syntax);
Expr *expr_new(Scope *scope, ExprKind kind, const Syntax *syntax, uint32_t count);
const Expr *expr_finish(Scope *scope, Expr *expr);
const Expr *expr_constant(Scope *scope, const Syntax *syntax, Value value);
void compile_let(Scope *scope, const Syntax *let);
Value compile_constant(Scope *scope, const Syntax *syntax);

// dsl/reads.c
// As compile_expr, for what is evaluated at every match: it gets its Reads.
const Expr *compile_for_match(Scope *scope, const Syntax *syntax);

// dsl/compile_call.c
const Expr *compile_call(Scope *scope, const Syntax *call);
const Expr *compile_item(Scope *scope, const Syntax *item); // of a list: it may be starred
// A function that any rule file can call, and whose name no variable hides; or NULL.
const Builtin *common_function(const char *name);
const TypeFunction *type_function_named(const char *name); // or NULL
void require_function(Scope *scope, const Syntax *name);
const Builtin *math_function(const Scope *scope, const Syntax *callee); // or NULL

// dsl/call_fit.c
// Whether the call's arguments fit the op by number and name. `places`, if not NULL, gets each
// argument's parameter, or -1.
bool call_fits(const Syntax *call, const Op *op, int *places);
_Noreturn void fail_call(const Scope *scope, const Syntax *call, const OpRef *ref);

// dsl/pattern.c
Pattern *pattern_new(Scope *scope, PatternKind kind, const Syntax *syntax, const Pattern *inner);
const Pattern *pattern_finish(Scope *scope, Pattern *pattern);
const Pattern *pattern_wrap(Scope *scope, PatternKind kind, const Syntax *syntax,
                            const Pattern *inner, uint32_t slot);
const Pattern *pattern_constant(Scope *scope, const Syntax *syntax, Value value);
const Pattern *pattern_either(Scope *scope, const Syntax *syntax, const Pattern *first,
                              const Pattern *second, uint32_t slot);
const Pattern *pattern_shared(Scope *scope, const Syntax *syntax, const Pattern *inner);
const Pattern *pattern_guarded(Scope *scope, const Pattern *inner, const ExprVec *guards);

// dsl/compile_pattern.c
// Whether it can be computed now: `-1`, `[0, 1]`, `1 / 8`, `2 * width`.
bool syntax_is_constant(Scope *scope, const Syntax *syntax);
const Pattern *compile_pattern(Scope *scope, const Syntax *syntax);
const Pattern *pattern_result(Scope *scope, const Syntax *syntax, const Pattern *of,
                              const Pattern *index, uint32_t arity);
// The place of the result that has this name in each alternative, or -1.
int pattern_find_result(const Pattern *pattern, const char *name);
Name *pattern_variable(Scope *scope, const Syntax *syntax);
Root pattern_of_name(Name *name, const Syntax *use);
// Computes a deferred name now, if it is a constant.
void name_fold(Name *name);

// dsl/compile_op_pattern.c
const Pattern *compile_op_pattern(Scope *scope, const Syntax *call);
const Pattern *compile_operator_pattern(Scope *scope, const Syntax *syntax);
const Pattern *compile_keyed(Scope *scope, const Syntax *syntax);
// As compile_pattern, for an argument or an item of a list.
const Pattern *compile_operand(Scope *scope, const Syntax *syntax);
// A call of an op whose arguments, given by position, are already patterns.
const Pattern *pattern_call(Scope *scope, const Syntax *syntax, const OpRef *ref,
                            const Pattern **arguments, uint32_t count);

// dsl/compile_forms.c
// Gives a finished CALL or RESULT its forms.
const Pattern *pattern_with_forms(Scope *scope, Pattern *pattern);

// dsl/compile_meaning.c
// Gives `scope->meaning` its pattern and guards from one item of a clause. False if it cannot
// match.
bool compile_meaning(Scope *scope, const Clause *clause, uint32_t which);
// A part of a `means` clause that no pattern could have; NULL for any other part.
const Pattern *compile_meaning_part(Scope *scope, const Syntax *syntax);

// dsl/form_limits.c
// Takes the forms from a rule that does no more than write its op out.
void drop_forms_if_opening(Scope *scope, const Rule *rule);
// Adds to the compiler's `elidable` the casts of the rule's round trips through float32.
void find_round_trips(Compiler *compiler, const Rule *rule);

// dsl/compile_roots.c
// The roots of `a, b`, of a named pattern, or of alternatives of those.
void compile_roots(Scope *scope, const Syntax *syntax, RootVec *roots);
// False if one is a hole, which may stand for several.
bool roots_are_countable(RootVec roots);
// The roots of a named pattern's call; with `as_roots`, a list in its `match` is several.
void inline_pattern(Scope *scope, const Syntax *call, Global *global, bool as_roots,
                    RootVec *roots);
void compile_pattern_body(Scope *body, const Global *global, bool as_roots, RootVec *roots);
Global *named_pattern_of(const Scope *scope, const Syntax *syntax); // or NULL
// The `p` of `shared(p)` or `optional(p)`; NULL if the syntax is no call of that word.
const Syntax *modifier_argument(const Scope *scope, const Syntax *call, const char *word);
// Adds the `let`s before `match` to the scope, and returns the `match`.
const Syntax *compile_prelude(Scope **scope, const Syntax *declaration);
// Compiles the `let`s and `where`s after `match`, and returns the scope after them.
Scope *compile_guards(Scope *outer, const Syntax *first, ExprVec *guards);
const ExprVec *defer_guards(Scope *scope, const Syntax *first);
// Compiles the deferred guards from that one on.
void compile_pending(Compiler *compiler, uint32_t first);

// dsl/compile_rule.c
// False after a fault. `*rule` then has holes, or is NULL.
bool compile_rule(const Compiler *outer, const Syntax *syntax, Rule **rule);
bool check_named_pattern(const Compiler *outer, Global *global); // false after a fault

#endif
