// The account of a tensor: its elements as a formula of its indices and of symbolic sizes.
//
// An op's `elements` clause gives the account of its result from those of its operands; see
// rules/torch/elements_common.rw. Where there is no clause, or it has no answer, the tensor is
// accounted for as an unknown function of its indices. So what is made of it can still be followed,
// and `where(False, x, 0)` is 0 for any x.
//
// A tensor that is written has an account for each write. `Analysis.accounts` remembers them by
// node and write, until a rewrite replaces a node that they were worked out from.
#ifndef RW_ELEMENTS_ACCOUNT_H
#define RW_ELEMENTS_ACCOUNT_H

#include "eval/alias.h"
#include "eval/eval.h"

enum { MAX_LISTED_ELEMENTS = 1024 }; // that a host gives, or a guard reads

// Within `vmap` a tensor has hidden dimensions, one for each level, and its formula may mention
// their indices.
enum { MAX_BATCH_LEVELS = 6 };

typedef struct Account {
    const Formula *formula; // NULL if not even its shape is known
    FormulaList indices;
    const Type *type;
} Account;

typedef struct PlannedAccount {
    NodeId node;
    Account account;
} PlannedAccount;

// What a run keeps for its accounts.
typedef struct Accountant {
    Analysis *analysis;
    Formulas formulas;
    VEC(PlannedAccount) planned; // for one question: the ids of these nodes are used again
    uint32_t depth;
    struct Entry *making; // the innermost account that is being worked out, or NULL
    // While this is set, the nodes that a guard has planned read NaN in each tensor that may hold
    // nothing else. That gives one case to try, and proves nothing.
    bool supposes_nans;
    NodeId nan_source; // of the first such tensor, or 0
} Accountant;

// The evaluation of an `elements` clause.
typedef struct Reading {
    Evaluator evaluator; // first, so that a function of the clause finds the rest
    Accountant *accountant;
    NodeId moment;          // operands are read as they are just after this node
    const Account *operand; // if it is set, it stands for the one tensor that a view reads
} Reading;

// elements/account.c
// Makes the run's accountant ready for a guard's question.
Accountant *accountant_start(Analysis *analysis);
// A tensor, or a number, as it is just after `moment`; or when it is made, if that is later.
Account account_of(Accountant *accountant, NodeId node, NodeId moment);

// elements/constant.c
// For an attribute that is constant, given its type and indices. NULL if the host does not tell.
const Formula *constant_formula(Accountant *accountant, NodeId node, const Account *blank);

// elements/data.c
// A node whose elements are not known, and may make all those of this tensor NaN; or 0.
NodeId source_of_nans(Analysis *analysis, NodeId node, NodeId moment);

// elements/writes.c
// What may have happened to a tensor since it was made.
typedef struct History {
    NodeId write; // the last one that may reach its storage, or 0
    bool
        is_reshaped; // a write may change the tensor itself, so its recorded type is not to be used
    bool is_exposed; // it may be reached in ways that the graph does not show
    bool overlaps;   // `write` also reads the storage, through another tensor
} History;

History history_of(Analysis *analysis, NodeId node, NodeId moment);

#endif
