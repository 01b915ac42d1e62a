// Reading the expression of a `means` clause as a pattern.
//
// What makes a tensor is compiled as a pattern would be, with these additions: a def is written
// out, an index is a chain of views, and `a if c else b` is `a | b` with guards. Anything else,
// such as a size, is *computed*: it matches any argument, and is compared once the form's variables
// are bound.
#include "dsl/compile.h"
#include "ops/shipped.h"

static bool is_tensor_syntax(Scope *scope, const Syntax *syntax);

static const Global *called_def(const Scope *scope, const Syntax *call) {
    if (call->kind != SYNTAX_CALL || call->first->kind != SYNTAX_NAME)
        return NULL;
    const Global *global = scope_global(scope, call->first);
    return global && global->syntax->kind == SYNTAX_DEF ? global : NULL;
}

static Scope *add_deferred(Scope *scope, const char *name, const Syntax *meaning, Scope *where) {
    Scope *inner = scope_nested(scope);
    scope_add(inner, name, NAME_DEFERRED, meaning)->scope = where;
    return inner;
}

// A copy that is no child of another, to build syntax from.
static Syntax *detached(const Scope *scope, const Syntax *syntax) {
    Syntax *copy = pool_copy(scope->compiler->pool, syntax, sizeof *syntax);
    copy->next = NULL;
    return copy;
}

static Syntax *leaf_at(const Scope *scope, const Syntax *place, SyntaxKind kind) {
    return detached(scope, &(Syntax){.kind = kind, .span = place->span, .at = place->at});
}

// `let a, b = value` is read as `let whole = value  let a = whole[0]  let b = whole[1]`.
static Scope *add_unpacked(Scope *outer, const Syntax *let) {
    static const char whole[] = "what is unpacked";
    Scope *with_whole = add_deferred(outer, whole, let->last, outer);
    Scope *scope = with_whole;
    int64_t place = 0;
    FOR_EACH_CHILD (let->first, target) {
        Syntax *item = leaf_at(scope, target, SYNTAX_INDEX);
        item->first = leaf_at(scope, target, SYNTAX_NAME);
        item->first->text = whole;
        item->last = item->first->next = leaf_at(scope, target, SYNTAX_INT);
        item->last->integer = place++;
        scope = add_deferred(scope, target->text, item, with_whole);
    }
    return scope;
}

// The scope of a def's last expression at one call.
static Scope *enter_def(Scope *scope, const Syntax *call, const Global *def) {
    const Syntax **arguments = arrange_arguments(scope, call, &def->signature);
    Scope *body = POOL_NEW(scope->compiler->pool, Scope);
    *body = (Scope){.compiler = scope->compiler,
                    .locals = scope->locals,
                    .caller = scope,
                    .meaning = scope->meaning};
    for (uint32_t i = 0; i < def->signature.count; i++) {
        const Parameter *parameter = &def->signature.parameters[i];
        body = add_deferred(body, parameter->name, arguments[i] ? arguments[i] : call, scope);
        if (!arguments[i])
            body->names->expr = expr_constant(scope, call, parameter->fallback);
    }
    for (const Syntax *let = def->syntax->first->next; let->next; let = let->next) {
        if (let->integer)
            body = add_unpacked(body, let);
        else
            body = add_deferred(body, let->first->first->text, let->last, body);
    }
    return body;
}

static bool names_tensor(Scope *scope, const Syntax *syntax) {
    const Name *name = scope_find(scope, syntax->text);
    if (!name || (name->expr && name->expr->kind == EXPR_CONSTANT))
        return false;
    if (name->scope)
        return is_tensor_syntax(name->scope, name->syntax);
    if (name->home->per_item)
        return true; // an item of a list of tensors
    return name->root.pattern && name->root.pattern->kind == PATTERN_OPERAND;
}

static bool is_type_attribute(const Syntax *attribute) {
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        if (same_text(attribute_names[i], attribute->text))
            return true;
    return false;
}

static bool is_call_of(const Syntax *syntax, const char *function) {
    return syntax->kind == SYNTAX_CALL && syntax->first->kind == SYNTAX_NAME &&
           same_text(syntax->first->text, function);
}

// Whether it is `[… for x in xs]`, or the same with `zip`, over lists of tensors and with no `if`.
static bool is_over_tensors(Scope *scope, const Syntax *each) {
    const Syntax *loop = each->first->next;
    const Syntax *lists = loop->first->next;
    if (loop->next || lists->next)
        return false;
    if (syntax_count(loop->first) > 1) {
        if (!is_call_of(lists, "zip"))
            return false;
        lists = lists->first->next;
    }
    for (; lists; lists = lists->next)
        if (lists->kind != SYNTAX_NAME || !names_tensor(scope, lists))
            return false;
    return true;
}

// The scope of a comprehension's element, in which each target stands for the list that it is from.
static Scope *enter_each(Scope *scope, const Syntax *each) {
    for (const Syntax *loop = each->first->next; loop; loop = loop->next) {
        Scope *outer = scope;
        const Syntax *list = loop->first->next;
        if (is_call_of(list, "zip") && list->first->next)
            list = list->first->next;
        FOR_EACH_CHILD (loop->first, target)
            scope = add_deferred(scope, target->text, list, outer);
    }
    return scope;
}

static bool call_gives_tensor(Scope *scope, const Syntax *call) {
    const Global *def = called_def(scope, call);
    if (!def)
        return call->first->kind == SYNTAX_ATTRIBUTE && !math_function(scope, call->first) &&
               !same_text(call->first->text, "device") &&
               scope_constant(scope, call->first).kind == VALUE_OP;
    return is_tensor_syntax(enter_def(scope, call, def), def->syntax->last);
}

// Whether it is a parameter that is a tensor, or makes a node in a way that a pattern can follow.
static bool is_tensor_syntax(Scope *scope, const Syntax *syntax) {
    scope_add_parts(scope, syntax, 1);
    switch (syntax->kind) {
    case SYNTAX_NAME:
        return names_tensor(scope, syntax);
    case SYNTAX_CALL:
        return call_gives_tensor(scope, syntax);
    case SYNTAX_INDEX:
    case SYNTAX_STAR:
        return is_tensor_syntax(scope, syntax->first);
    case SYNTAX_ATTRIBUTE:
        return !is_type_attribute(syntax) && is_tensor_syntax(scope, syntax->first);
    case SYNTAX_IF:
        return is_tensor_syntax(scope, syntax->first) || is_tensor_syntax(scope, syntax->last);
    case SYNTAX_EACH:
        return is_over_tensors(scope, syntax) &&
               is_tensor_syntax(enter_each(scope, syntax), syntax->first);
    case SYNTAX_UNARY:
    case SYNTAX_BINARY:
        if (!operator_applies_to_tensors(syntax->op) || syntax->op == OPERATOR_BIT_OR)
            return false;
        return is_tensor_syntax(scope, syntax->first) || is_tensor_syntax(scope, syntax->last);
    case SYNTAX_LIST:
        FOR_EACH_CHILD (syntax, item)
            if (is_tensor_syntax(scope, item))
                return true;
        return false;
    default:
        return false;
    }
}

// Whether its value may be or hold a tensor, by whatever means.
static bool may_give_tensor(Scope *scope, const Syntax *syntax) {
    if (is_tensor_syntax(scope, syntax))
        return true;
    const Name *name = syntax->kind == SYNTAX_NAME ? scope_find(scope, syntax->text) : NULL;
    if (name)
        return name->scope && !name->expr && may_give_tensor(name->scope, name->syntax);
    const Global *def = called_def(scope, syntax);
    if (def)
        return may_give_tensor(enter_def(scope, syntax, def), def->syntax->last);
    if (syntax->kind == SYNTAX_EACH)
        return may_give_tensor(enter_each(scope, syntax), syntax->first);
    if (syntax->kind == SYNTAX_IF)
        return may_give_tensor(scope, syntax->first) || may_give_tensor(scope, syntax->last);
    if (syntax->kind == SYNTAX_ATTRIBUTE || is_call_of(syntax, "len"))
        return false;
    FOR_EACH_CHILD (syntax, child)
        if (may_give_tensor(scope, child))
            return true;
    return false;
}

static void note_fault(const Scope *scope, const Syntax *part, const char *reason) {
    MeaningFault *fault = &scope->compiler->meaning_fault;
    if (!fault->part && !syntax_is_shipped(part))
        *fault = (MeaningFault){part, scope->meaning->variant->op, reason};
}

static const Pattern *compile_computed(Scope *scope, const Syntax *syntax) {
    if (may_give_tensor(scope, syntax))
        note_fault(scope, syntax, "a pattern cannot follow how this makes a tensor");
    Pattern *pattern = pattern_new(scope, PATTERN_COMPUTED, syntax, NULL);
    pattern->slot = scope_new_slot(scope, syntax);
    pattern->expr = compile_expr(scope, syntax);
    VEC_PUSH(scope->compiler->pool, scope->meaning->computed, pattern);
    return pattern_finish(scope, pattern);
}

static bool is_new_axis(const Syntax *item) {
    return item->kind == SYNTAX_NAME && same_text(item->text, "None");
}

// The view that one item of an index takes at a dimension.
static const Pattern *compile_view(Scope *scope, const Pattern *tensor, const Syntax *item,
                                   int64_t dim) {
    const Pattern *arguments[5] = {tensor, pattern_constant(scope, item, value_int(dim))};
    uint32_t count = 2;
    const char *spelling = "engine.unsqueeze";
    if (item->kind == SYNTAX_SLICE) {
        const Syntax *step = item->last;
        if (item->first->kind == SYNTAX_EMPTY && item->first->next->kind == SYNTAX_EMPTY &&
            step->kind == SYNTAX_EMPTY)
            return tensor;
        spelling = "engine.slice";
        FOR_EACH_CHILD (item, bound)
            if (bound != step || step->kind != SYNTAX_EMPTY)
                arguments[count++] = compile_pattern(scope, bound);
    } else if (!is_new_axis(item)) {
        spelling = "engine.select";
        arguments[count++] = compile_pattern(scope, item);
    }
    return pattern_call(scope, item, ops_spelled(scope->compiler->ops, spelling), arguments, count);
}

// `whole[index]` where that is a list, the results of an op, or a choice of those. NULL for a
// tensor.
static const Pattern *item_of(Scope *scope, const Syntax *syntax, const Pattern *whole) {
    const Syntax *index = syntax->last;
    const Pattern *bare = whole;
    while (bare->kind == PATTERN_LET)
        bare = bare->inner;
    if (bare->kind == PATTERN_GUARDED) {
        const Pattern *item = item_of(scope, syntax, bare->inner);
        return item ? pattern_guarded(scope, item, bare->guards) : NULL;
    }
    if (bare->kind == PATTERN_EITHER) {
        const Pattern *first = item_of(scope, syntax, bare->children[0]);
        const Pattern *second = first ? item_of(scope, syntax, bare->children[1]) : NULL;
        return second ? pattern_either(scope, syntax, first, second, bare->slot) : NULL;
    }
    if (bare->kind == PATTERN_LIST && index->kind == SYNTAX_INT &&
        (uint64_t)index->integer < list_fit(bare, bare->count).splice)
        return bare->children[index->integer];
    if (bare->kind == PATTERN_CALL && op_has_several_results(bare->call->variants[0].op))
        return pattern_result(scope, syntax, whole, compile_pattern(scope, index), 0);
    return NULL;
}

// `x[a, ..., b]` is a view for each item, from left to right.
static const Pattern *compile_views(Scope *scope, const Syntax *syntax) {
    const Syntax *index = syntax->last;
    const Pattern *tensor = compile_pattern(scope, syntax->first);
    const Pattern *picked = item_of(scope, syntax, tensor);
    if (picked)
        return picked;
    bool has_commas = index->kind == SYNTAX_LIST && index->integer;
    if (index->kind == SYNTAX_LIST && !has_commas)
        return compile_computed(scope, syntax);
    bool from_end = false;
    int64_t dim = 0;
    for (const Syntax *item = has_commas ? index->first : index; item; item = item->next) {
        if (item->kind == SYNTAX_ELLIPSIS) {
            from_end = true;
            continue;
        }
        int64_t place = from_end ? -1 : dim;
        for (const Syntax *later = item->next; from_end && later; later = later->next)
            place -= !is_new_axis(later);
        tensor = compile_view(scope, tensor, item, place);
        dim += item->kind == SYNTAX_SLICE || is_new_axis(item);
    }
    return tensor;
}

#define ALWAYS ((Assumption){.choice = NO_SLOT})

// The parameter that a name stands for, through the arguments of defs; or NULL.
static const Name *parameter_named(const Scope *scope, const Syntax *syntax) {
    const Name *name = syntax->kind == SYNTAX_NAME ? scope_find(scope, syntax->text) : NULL;
    if (name && name->scope)
        return parameter_named(name->scope, name->syntax);
    return name && name->kind == NAME_SLOT ? name : NULL;
}

// `when` has the choice and the branch.
static void assume(Scope *scope, Assumption when, const Name *parameter, Value value) {
    if (parameter)
        VEC_PUSH(scope->compiler->pool, scope->meaning->assumptions,
                 (Assumption){when.choice, when.branch, parameter->slot, value});
}

// Notes what a parameter must be for the condition to have that truth, where it says so outright.
static void assume_from(Scope *scope, Assumption when, const Syntax *condition, bool truth) {
    Operator op = condition->op;
    if (condition->kind == SYNTAX_NAME) {
        assume(scope, when, parameter_named(scope, condition), value_bool(truth));
    } else if (condition->kind == SYNTAX_UNARY && op == OPERATOR_NOT) {
        assume_from(scope, when, condition->first, !truth);
    } else if (condition->kind != SYNTAX_BINARY) {
        return;
    } else if (op == (truth ? OPERATOR_AND : OPERATOR_OR)) {
        assume_from(scope, when, condition->first, truth);
        assume_from(scope, when, condition->last, truth);
    } else if (op == (truth ? OPERATOR_EQUAL : OPERATOR_NOT_EQUAL) &&
               syntax_is_constant(scope, condition->last)) {
        assume(scope, when, parameter_named(scope, condition->first),
               compile_constant(scope, condition->last));
    }
}

static const Pattern *compile_branch(Scope *scope, const Syntax *value, const Syntax *condition,
                                     Assumption when) {
    const Pattern *pattern = compile_pattern(scope, value);
    ExprVec *guards = POOL_NEW(scope->compiler->pool, ExprVec);
    const Expr *guard = compile_expr(scope, condition);
    VEC_PUSH(scope->compiler->pool, *guards, guard);
    assume_from(scope, when, condition, true);
    return pattern_guarded(scope, pattern, guards);
}

static const Pattern *compile_conditional(Scope *scope, const Syntax *syntax) {
    const Syntax *condition = syntax->first->next;
    Syntax *opposite = leaf_at(scope, condition, SYNTAX_UNARY);
    opposite->op = OPERATOR_NOT;
    opposite->first = opposite->last = detached(scope, condition);
    uint32_t choice = scope_new_slot(scope, syntax);
    const Pattern *first =
        compile_branch(scope, syntax->first, condition, (Assumption){.choice = choice});
    const Pattern *second =
        compile_branch(scope, syntax->last, opposite, (Assumption){.choice = choice, .branch = 1});
    return pattern_either(scope, syntax, first, second, choice);
}

const Pattern *compile_meaning_part(Scope *scope, const Syntax *syntax) {
    if (!is_tensor_syntax(scope, syntax)) {
        if (syntax->kind != SYNTAX_LIST)
            return compile_computed(scope, syntax);
        FOR_EACH_CHILD (syntax, item)
            if (item->kind == SYNTAX_STAR)
                return compile_computed(scope, syntax);
        return NULL;
    }
    if (syntax->kind == SYNTAX_INDEX)
        return compile_views(scope, syntax);
    if (syntax->kind == SYNTAX_IF)
        return compile_conditional(scope, syntax);
    const Global *def = called_def(scope, syntax);
    return def ? compile_pattern(enter_def(scope, syntax, def), def->syntax->last) : NULL;
}

// ---- The whole clause ----

// Whether the search can start from it: every way to match it ends in an op.
static bool is_anchored(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    FOR_EACH_FORM (pattern, form)
        if (!is_anchored(form->pattern))
            return false;
    if (pattern->kind == PATTERN_EITHER)
        return is_anchored(pattern->children[0]) && is_anchored(pattern->children[1]);
    if (pattern->kind == PATTERN_RESULT)
        return is_anchored(pattern->inner);
    return pattern->kind == PATTERN_CALL;
}

// What a walk of a meaning's own patterns has found. It does not enter the call's arguments.
typedef struct Survey {
    bool *has_slot;
    uint32_t each_depth;
    const Pattern *computed_item; // a computed part within a comprehension
} Survey;

static bool survey_pattern(const Pattern *pattern, void *context) {
    Survey *survey = context;
    if (pattern->slot != NO_SLOT) {
        if (survey->has_slot[pattern->slot] && pattern->kind == PATTERN_LET)
            return false;
        survey->has_slot[pattern->slot] = true;
    }
    if (pattern->kind == PATTERN_COMPUTED && survey->each_depth)
        survey->computed_item = pattern;
    if (pattern->kind == PATTERN_OPERAND)
        return false;
    survey->each_depth += pattern->kind == PATTERN_EACH;
    pattern_any_part(pattern, survey_pattern, survey);
    survey->each_depth -= pattern->kind == PATTERN_EACH;
    return false;
}

// A parameter that is only computed with cannot be read off the graph. It is taken to be the
// constant that the call's pattern has for it, or else its default.
static void assume_from_call(Scope *scope, const Syntax *item, bool *has_slot) {
    const OpForm *form = scope->meaning;
    const Signature *signature = &form->variant->op->signature;
    for (uint32_t i = 0; i < form->assumptions.count; i++)
        has_slot[form->assumptions.items[i].slot] = true;
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        const Name *name = scope_find(scope, parameter->name);
        const Pattern *given = form->variant->operands[i];
        if (!name->mentions)
            continue;
        if (given && given->kind == PATTERN_CONSTANT)
            assume(scope, ALWAYS, name, given->constant);
        else if (!has_slot[name->slot] && !parameter->optional &&
                 parameter->fallback.kind == VALUE_UNSET)
            note_fault(scope, item,
                       pool_format(scope->compiler->pool,
                                   "no op here takes '%s' as it is, so the pattern must give it as "
                                   "a constant",
                                   parameter->name));
    }
}

bool compile_meaning(Scope *scope, const Clause *clause, uint32_t which) {
    OpForm *form = scope->meaning;
    Pool *pool = scope->compiler->pool;
    const Syntax *item = clause->syntax->first;
    for (uint32_t i = 0; i < which; i++)
        item = item->next;
    if (clause->condition && !item->next)
        item = item->first;
    form->pattern = compile_pattern(scope, item);
    if (clause->condition) {
        const Syntax *condition = clause->syntax->last->last;
        const Expr *guard = compile_expr(scope, condition);
        VEC_PUSH(pool, form->guards, guard);
        assume_from(scope, ALWAYS, condition, true);
    }
    if (!is_anchored(form->pattern)) {
        note_fault(scope, item, "this may be an argument as it is, with no op to match");
        return false;
    }
    Survey survey = {.has_slot = POOL_ARRAY(pool, bool, scope->compiler->slot_count)};
    survey_pattern(form->pattern, &survey);
    if (survey.computed_item) {
        note_fault(scope, survey.computed_item->syntax, "an item of a list cannot compute this");
        return false;
    }
    assume_from_call(scope, item, survey.has_slot);
    return true;
}
