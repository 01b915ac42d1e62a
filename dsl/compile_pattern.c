// Syntax to the checked pattern of one value. Calls of ops are in dsl/compile_op_pattern.c, and
// several roots and named patterns in dsl/compile_roots.c.
#include "dsl/compile.h"

static bool all_constant(Scope *scope, const Syntax *first);

static bool name_is_constant(Scope *scope, const Syntax *syntax) {
    const Name *name = scope_find(scope, syntax->text);
    if (!name)
        return scope_constant(scope, syntax).kind != VALUE_UNSET;
    return name->kind == NAME_DEFERRED && name->expr && name->expr->kind == EXPR_CONSTANT;
}

static bool calls_function(Scope *scope, const Syntax *call) {
    const Syntax *callee = call->first;
    if (callee->kind == SYNTAX_ATTRIBUTE)
        return math_function(scope, callee) ||
               (same_text(callee->text, "device") && callee->first->kind == SYNTAX_NAME);
    if (callee->kind != SYNTAX_NAME || scope_find(scope, callee->text))
        return false;
    const Global *global = scope_global(scope, callee);
    if (global)
        return global->syntax->kind == SYNTAX_DEF;
    return !same_text(callee->text, "shared") && !same_text(callee->text, "optional");
}

bool syntax_is_constant(Scope *scope, const Syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_INT:
    case SYNTAX_REAL:
    case SYNTAX_STRING:
    case SYNTAX_EMPTY:
        return true;
    case SYNTAX_NAME:
        return name_is_constant(scope, syntax);
    case SYNTAX_ATTRIBUTE:
        return scope_constant(scope, syntax).kind != VALUE_UNSET ||
               syntax_is_constant(scope, syntax->first);
    case SYNTAX_CALL:
        return calls_function(scope, syntax) && all_constant(scope, syntax->first->next);
    case SYNTAX_BINARY:
        return syntax->op != OPERATOR_BIT_OR && all_constant(scope, syntax->first);
    case SYNTAX_LIST:
    case SYNTAX_UNARY:
    case SYNTAX_INDEX:
    case SYNTAX_SLICE:
    case SYNTAX_IF:
    case SYNTAX_STAR:
    case SYNTAX_KEYWORD:
        return all_constant(scope, syntax->first);
    default:
        return false;
    }
}

static bool all_constant(Scope *scope, const Syntax *first) {
    for (; first; first = first->next)
        if (!syntax_is_constant(scope, first))
            return false;
    return true;
}

static void fold(Scope *scope, const Syntax *syntax, void *argument) {
    Name *name = argument;
    if (syntax_is_constant(scope, syntax)) {
        Value value = compile_constant(scope, syntax);
        name->expr = expr_constant(scope, syntax, value);
        name->root.pattern = pattern_constant(scope, syntax, value);
    }
}

void name_fold(Name *name) {
    if (!scope_attempt(name->scope, name->syntax, fold, name)) {
        name->expr = expr_hole(name->scope, name->syntax);
        name->root.pattern = salvage_pattern(name->scope, name->syntax);
    }
}

Name *pattern_variable(Scope *scope, const Syntax *syntax) {
    Name *name = scope_find(scope, syntax->text);
    if (!name)
        return scope_add_slot(scope->owner ? scope->owner : scope, syntax->text, syntax);
    name->mentions++;
    return name;
}

Root pattern_of_name(Name *name, const Syntax *use) {
    if (name->kind == NAME_SLOT)
        return (Root){.pattern = pattern_wrap(name->home, PATTERN_VARIABLE, use, NULL, name->slot)};
    if (name->matched && !name->root.pattern)
        scope_fail(name->home, use, "'%s' names an op; call it", name->name);
    if (name->matched)
        return name->root;
    const Pattern *inner = name->root.pattern;
    if (!inner)
        inner = compile_pattern(name->scope, name->syntax);
    name->matched = true;
    name->root.pattern = inner;
    if (inner->kind == PATTERN_VARIABLE || inner->kind == PATTERN_LET) {
        name->slot = inner->slot;
    } else if (!name->expr) {
        name->slot = scope_new_slot(name->home, use);
        name->root.pattern =
            pattern_wrap(name->home, PATTERN_LET, inner->syntax, inner, name->slot);
    }
    return name->root;
}

static const Pattern *compile_variable(Scope *scope, const Syntax *syntax) {
    if (same_text(syntax->text, "_"))
        return pattern_wrap(scope, PATTERN_ANY, syntax, NULL, NO_SLOT);
    Value constant = scope_constant(scope, syntax);
    if (constant.kind != VALUE_UNSET)
        return pattern_constant(scope, syntax, constant);
    return pattern_of_name(pattern_variable(scope, syntax), syntax).pattern;
}

// Expressions can tell more of a variable from the pattern at its first mention.
static const Pattern *note_first_mention(Name *name, const Pattern *pattern) {
    if (name && name->kind == NAME_SLOT && !name->mentions)
        name->root.pattern = pattern;
    return pattern;
}

static const Pattern *compile_kinded(Scope *scope, const Syntax *syntax) {
    Pattern *pattern = pattern_new(scope, PATTERN_KINDED, syntax, compile_variable(scope, syntax));
    pattern->kinds = kinds_named(scope->compiler->pool, syntax->first);
    return note_first_mention(scope_find(scope, syntax->text), pattern_finish(scope, pattern));
}

static const Pattern *compile_named(Scope *scope, const Syntax *syntax) {
    const Pattern *inner = compile_pattern(scope, syntax->first);
    Name *name = scope->per_item && !scope_find(scope, syntax->text)
                     ? scope_add_slot(scope, syntax->text, syntax)
                     : pattern_variable(scope, syntax);
    const Pattern *known = pattern_of_name(name, syntax).pattern;
    if (known->slot == NO_SLOT || known->shape)
        scope_fail(scope, syntax, "'%s' already stands for a pattern", syntax->text);
    return note_first_mention(name, pattern_wrap(scope, PATTERN_NAMED, syntax, inner, known->slot));
}

// The op of a pattern's first alternative, or NULL.
static const Op *op_beneath(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    if (pattern->kind == PATTERN_EITHER)
        return op_beneath(pattern->children[0]);
    return pattern->kind == PATTERN_CALL ? pattern->call->variants[0].op : NULL;
}

// The most results that the pattern's op can have; UINT32_MAX if there is no telling.
static uint32_t most_results(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    if (pattern->kind != PATTERN_CALL)
        return UINT32_MAX;
    uint32_t most = 0;
    for (uint32_t i = 0; i < pattern->call->count; i++) {
        const Op *op = pattern->call->variants[i].op;
        if (op_needs_wrapper(op) ||
            (op->result_count == 1 &&
             (op->results[0].is_list || op->results[0].kind == PARAMETER_ANY)))
            return UINT32_MAX;
        most = op->result_count > most ? op->result_count : most;
    }
    return most;
}

const Pattern *pattern_result(Scope *scope, const Syntax *syntax, const Pattern *of,
                              const Pattern *index, uint32_t arity) {
    uint32_t most = most_results(of);
    if (most < 2)
        scope_fail(scope, syntax,
                   "this op has one result; to index a tensor, match aten.select or aten.slice");
    if (index->kind == PATTERN_CONSTANT && index->constant.kind == VALUE_INT &&
        index->constant.integer >= most)
        scope_fail(scope, syntax, "this op has only %u results", most);
    Pattern *pattern = pattern_new(scope, PATTERN_RESULT, syntax, of);
    pattern->index = index;
    pattern->arity = arity;
    pattern_finish(scope, pattern);
    return pattern_with_forms(scope, pattern);
}

static const Pattern *compile_index(Scope *scope, const Syntax *syntax) {
    if (syntax->last->kind == SYNTAX_STRING)
        return compile_keyed(scope, syntax);
    if (syntax->last->kind == SYNTAX_SLICE || syntax->last->kind == SYNTAX_LIST)
        scope_fail(scope, syntax->last,
                   "in a pattern, an index picks one of an op's results; match a part of a tensor "
                   "by its op, as in aten.slice(x, dim, start, end)");
    Global *named = named_pattern_of(scope, syntax->first);
    RootVec roots = {0};
    if (named)
        inline_pattern(scope, syntax->first, named, false, &roots);
    const Pattern *of = named ? roots.items[0].pattern : compile_pattern(scope, syntax->first);
    const Pattern *index = compile_pattern(scope, syntax->last);
    if (!named || roots.count < 2)
        return pattern_result(scope, syntax, of, index, 0);
    if (index->faulty)
        return index;
    if (index->kind != PATTERN_CONSTANT || index->constant.kind != VALUE_INT ||
        (uint64_t)index->constant.integer >= roots.count)
        scope_fail(scope, syntax->last, "'%s' has the roots 0 to %u", named->name, roots.count - 1);
    return roots.items[index->constant.integer].pattern;
}

int pattern_find_result(const Pattern *pattern, const char *name) {
    pattern = pattern_core(pattern);
    if (pattern->kind == PATTERN_EITHER) {
        int first = pattern_find_result(pattern->children[0], name);
        return first == pattern_find_result(pattern->children[1], name) ? first : -1;
    }
    int result = -1;
    for (uint32_t i = 0; result < 0 && pattern->kind == PATTERN_CALL && i < pattern->call->count;
         i++)
        result = op_find_result(pattern->call->variants[i].op, name);
    return result;
}

static const Pattern *compile_written(Scope *scope, const Syntax *syntax) {
    Pool *pool = scope->compiler->pool;
    const Pattern *inner = compile_pattern(scope, syntax->first);
    const Op *op = op_beneath(inner);
    int result = pattern_find_result(inner, syntax->text);
    if (result >= 0)
        return pattern_result(scope, syntax, inner,
                              pattern_constant(scope, syntax, value_int(result)), 0);
    Pattern *pattern = pattern_new(scope, PATTERN_RESULT, syntax, inner);
    pattern->written = syntax->text;
    if (!op && ops_write_parameter(scope->compiler->ops, syntax->text))
        return pattern_finish(scope, pattern);
    if (!op && inner->faulty)
        return inner;
    if (!op)
        scope_fail(scope, syntax, CANNOT_COMPUTE);
    Suggestion suggestion = {.wrong = syntax->text};
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const Parameter *parameter = &op->signature.parameters[i];
        if (parameter->written && same_text(parameter->name, syntax->text)) {
            pattern_finish(scope, pattern);
            return pattern_with_forms(scope, pattern);
        }
        if (parameter->written)
            suggestion_offer(&suggestion, parameter->name);
    }
    suggestion_fail(pool, &suggestion, syntax_place(syntax),
                    pool_format(pool, "%s writes no argument '%s'",
                                op_dotted(pool, op->ref.family->name), syntax->text));
}

static const Pattern *compile_splice(Scope *scope, const Syntax *star) {
    const Pattern *inner = star->first ? compile_pattern(scope, star->first)
                                       : pattern_wrap(scope, PATTERN_ANY, star, NULL, NO_SLOT);
    if (most_results(inner) < 2)
        scope_fail(scope, star, "this op has one result");
    if (op_beneath(inner) || pattern_core(inner)->kind == PATTERN_RESULT)
        inner = pattern_wrap(scope, PATTERN_ALL_RESULTS, star, inner, NO_SLOT);
    return pattern_wrap(scope, PATTERN_SPLICE, star, inner, NO_SLOT);
}

static const Pattern *compile_list(Scope *scope, const Syntax *syntax) {
    Pattern *list = pattern_new(scope, PATTERN_LIST, syntax, NULL);
    list->children = POOL_ARRAY(scope->compiler->pool, const Pattern *, syntax_count(syntax));
    bool spliced = false;
    FOR_EACH_CHILD (syntax, item) {
        bool star = item->kind == SYNTAX_STAR || item->kind == SYNTAX_ELLIPSIS;
        if (star && spliced)
            scope_fail(scope, item, "a list pattern takes one `*` at most");
        spliced |= star;
        const Pattern *child = star ? compile_splice(scope, item) : compile_operand(scope, item);
        list->children[list->count++] = child;
    }
    if (spliced && list->count == 1 && list->children[0]->inner->kind == PATTERN_ALL_RESULTS)
        return list->children[0]->inner;
    return pattern_finish(scope, list);
}

// `xs`, or the first argument of `zip(xs, ys)`.
static const Syntax *first_collection(Scope *scope, const Syntax *loop, uint32_t count) {
    const Syntax *iterable = loop->first->next;
    if (count == 1)
        return iterable;
    if (iterable->kind != SYNTAX_CALL || iterable->first->kind != SYNTAX_NAME ||
        !same_text(iterable->first->text, "zip") || syntax_count(iterable) != count + 1)
        scope_fail(scope, iterable, "several names need `zip`, with a list for each");
    return iterable->first->next;
}

static const Pattern *compile_each(Scope *outer, const Syntax *syntax) {
    Pool *pool = outer->compiler->pool;
    const Syntax *loop = syntax->first->next;
    if (loop->next)
        scope_fail(outer, loop->next, "a pattern takes one `for`");
    uint32_t count = syntax_count(loop->first);
    EachPattern *each = POOL_NEW(pool, EachPattern);
    uint32_t *targets = POOL_ARRAY(pool, uint32_t, count);
    each->targets = targets;
    each->collections = POOL_ARRAY(pool, const Pattern *, count);
    Scope *scope = scope_nested(outer);
    scope->locals = &each->locals;
    scope->per_item = true;
    const Syntax *collection = first_collection(outer, loop, count);
    FOR_EACH_CHILD (loop->first, target) {
        targets[each->count] = scope_add_slot(scope, target->text, target)->slot;
        each->collections[each->count++] = compile_pattern(outer, collection);
        collection = collection->next;
    }
    const Pattern *element = compile_pattern(scope, syntax->first);
    if (loop->first->next->next)
        element = pattern_guarded(scope, element, defer_guards(scope, loop->first->next->next));
    Pattern *pattern = pattern_new(outer, PATTERN_EACH, syntax, element);
    pattern->each = each;
    return pattern_finish(outer, pattern);
}

static const Pattern *compile_call_pattern(Scope *scope, const Syntax *call) {
    Global *named = named_pattern_of(scope, call);
    if (named) {
        RootVec roots = {0};
        inline_pattern(scope, call, named, false, &roots);
        if (roots.count != 1 && !roots_are_countable(roots))
            report_fail_again(scope->compiler->pool->report);
        if (roots.count != 1)
            scope_fail(scope, call->first,
                       "'%s' has %u roots; unpack them with `let`, or pick one with [0]",
                       named->name, roots.count);
        return roots.items[0].pattern;
    }
    const Syntax *argument = modifier_argument(scope, call, "shared");
    if (argument)
        return pattern_shared(scope, call, compile_pattern(scope, argument));
    argument = modifier_argument(scope, call, "optional");
    if (!argument)
        return compile_op_pattern(scope, call);
    const Pattern *present = compile_pattern(scope, argument);
    return pattern_either(scope, call, pattern_constant(scope, call, NONE_VALUE), present, NO_SLOT);
}

static const Pattern *compile_by_kind(Scope *scope, const Syntax *syntax) {
    if (syntax->kind == SYNTAX_NAME)
        return compile_variable(scope, syntax);
    if (syntax_is_constant(scope, syntax))
        return pattern_constant(scope, syntax, compile_constant(scope, syntax));
    const Pattern *part = scope->meaning ? compile_meaning_part(scope, syntax) : NULL;
    if (part)
        return part;
    switch (syntax->kind) {
    case SYNTAX_ELLIPSIS:
        return pattern_constant(scope, syntax, compile_constant(scope, syntax));
    case SYNTAX_KINDED:
        return compile_kinded(scope, syntax);
    case SYNTAX_NAMED:
        return compile_named(scope, syntax);
    case SYNTAX_LIST:
        return compile_list(scope, syntax);
    case SYNTAX_EACH:
        return compile_each(scope, syntax);
    case SYNTAX_INDEX:
        return compile_index(scope, syntax);
    case SYNTAX_ATTRIBUTE:
        return compile_written(scope, syntax);
    case SYNTAX_CALL:
        return compile_call_pattern(scope, syntax);
    case SYNTAX_BINARY:
        if (syntax->op == OPERATOR_BIT_OR) {
            const Pattern *first = compile_pattern(scope, syntax->first);
            return pattern_either(scope, syntax, first, compile_pattern(scope, syntax->last),
                                  NO_SLOT);
        }
        return compile_operator_pattern(scope, syntax);
    case SYNTAX_UNARY:
        return compile_operator_pattern(scope, syntax);
    default:
        scope_fail(scope, syntax, CANNOT_COMPUTE);
    }
}

static void compile_step(Scope *scope, const Syntax *syntax, void *pattern) {
    *(const Pattern **)pattern = compile_by_kind(scope, syntax);
}

const Pattern *compile_pattern(Scope *scope, const Syntax *syntax) {
    const Pattern *pattern = NULL;
    scope_check_depth(scope, syntax, ++scope->compiler->depth);
    if (!scope->compiler->recovery)
        pattern = compile_by_kind(scope, syntax);
    else if (!scope_attempt(scope, syntax, compile_step, (void *)&pattern))
        pattern = salvage_pattern(scope, syntax);
    scope->compiler->depth--;
    return pattern;
}
