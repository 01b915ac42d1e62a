// The pattern for a call of an op, or for an operator. It gets a variant for each overload that its
// arguments fit.
#include "dsl/compile.h"

// A call while it is compiled: the ops that its callee names, and its arguments as written.
typedef struct CallParts {
    const Syntax *syntax; // a CALL
    OpRefVec refs;
    const Pattern **arguments; // NULL for `...` and starred ones
    uint32_t count;
    bool open;
    CallPattern *call;
} CallParts;

static uint32_t variable_slot(Scope *scope, const Syntax *syntax) {
    if (syntax->kind != SYNTAX_NAME && syntax->kind != SYNTAX_NAMED)
        scope_fail(scope, syntax, "expected a name");
    if (same_text(syntax->text, "_"))
        return NO_SLOT;
    const Pattern *pattern = pattern_of_name(pattern_variable(scope, syntax), syntax).pattern;
    if (pattern->slot == NO_SLOT || pattern->shape)
        scope_fail(scope, syntax, "'%s' already stands for a pattern", syntax->text);
    return pattern->slot;
}

static void add_refs(Scope *scope, const Syntax *at, OpRefVec *refs, OpRefVec more) {
    if (refs->count + more.count > MAX_SLOTS)
        scope_fail_limit(scope, at, "more ops", MAX_SLOTS);
    scope_add_parts(scope, at, more.count / 8);
    for (uint32_t i = 0; i < more.count; i++)
        VEC_PUSH(scope->compiler->pool, *refs, more.items[i]);
}

static void collect_ops(Scope *scope, const Syntax *callee, CallParts *parts);

// A name for ops is an op variable: it takes the op that its first call matches.
static void collect_named_ops(Scope *scope, const Syntax *callee, CallParts *parts) {
    Name *name = scope_find(scope, callee->text);
    if (!name) {
        require_function(scope, callee);
        scope_fail(scope, callee, CANNOT_COMPUTE);
    }
    name->mentions++;
    if (!name->ops.count && name->kind == NAME_DEFERRED && name->scope && !name->matched) {
        CallParts inner = {.syntax = parts->syntax, .call = &(CallPattern){.op_slot = NO_SLOT}};
        collect_ops(name->scope, name->syntax, &inner);
        name->ops = inner.refs;
        name->matched = true;
        name->slot = inner.call->op_slot != NO_SLOT ? inner.call->op_slot
                                                    : scope_new_slot(name->home, callee);
    }
    if (!name->ops.count && (scope->compiler->alone || pattern_is_at_fault(scope)))
        report_leave(scope->compiler->pool->report); // no fault: the rest is checked at each use
    if (!name->ops.count)
        scope_fail(scope, callee, "'%s' is no op; name one with (%s := aten.add | aten.sub)(...)",
                   name->name, name->name);
    add_refs(scope, callee, &parts->refs, name->ops);
    parts->call->op_slot = name->slot;
}

static void collect_ops(Scope *scope, const Syntax *callee, CallParts *parts) {
    scope_check_depth(scope, callee, ++scope->compiler->depth);
    if (callee->kind == SYNTAX_BINARY && callee->op == OPERATOR_BIT_OR) {
        collect_ops(scope, callee->first, parts);
        collect_ops(scope, callee->last, parts);
    } else if (callee->kind == SYNTAX_NAMED) {
        collect_ops(scope, callee->first, parts);
        parts->call->op_slot = variable_slot(scope, callee);
        Name *name = scope_find(scope, callee->text);
        if (name)
            add_refs(scope, callee, &name->ops, parts->refs);
    } else if (callee->kind == SYNTAX_NAME) {
        collect_named_ops(scope, callee, parts);
    } else {
        Value op = scope_constant(scope, callee);
        if (op.kind != VALUE_OP)
            scope_fail(scope, callee, "expected an op with its namespace, as in aten.%s(...)",
                       callee->kind == SYNTAX_ATTRIBUTE ? callee->text : "add");
        VEC_PUSH(scope->compiler->pool, parts->refs, op.pointer);
    }
    scope->compiler->depth--;
}

// The one result of an op that writes is the first of its wrapper's several, but is the whole value
// of a call with no wrapper. The pattern takes either.
const Pattern *compile_operand(Scope *scope, const Syntax *syntax) {
    const Pattern *pattern = compile_pattern(scope, syntax);
    const Pattern *core = pattern_core(pattern);
    const Op *op = core->kind == PATTERN_CALL ? core->call->variants[0].op : NULL;
    if (!op || op->result_count != 1 || !op_needs_wrapper(op))
        return pattern;
    const Pattern *first = pattern_constant(scope, syntax, value_int(0));
    return pattern_either(scope, syntax, pattern_result(scope, syntax, pattern, first, 0), pattern,
                          NO_SLOT);
}

static void compile_arguments(Scope *scope, CallParts *parts) {
    parts->arguments =
        POOL_ARRAY(scope->compiler->pool, const Pattern *, syntax_count(parts->syntax));
    for (const Syntax *argument = parts->syntax->first->next; argument; argument = argument->next) {
        const Pattern **pattern = &parts->arguments[parts->count++];
        if (argument->kind == SYNTAX_STAR)
            parts->call->star_slot = variable_slot(scope, argument->first);
        else if (argument->kind == SYNTAX_DOUBLE_STAR)
            parts->call->keywords_slot = variable_slot(scope, argument->first);
        else if (argument->kind == SYNTAX_KEYWORD)
            *pattern = compile_operand(scope, argument->first);
        else if (argument->kind != SYNTAX_ELLIPSIS && parts->open)
            scope_fail(scope, argument, "after `...` or a `*`, an argument must be named");
        else if (argument->kind != SYNTAX_ELLIPSIS)
            *pattern = compile_operand(scope, argument);
        parts->open |= !*pattern;
    }
}

static bool constant_may_fill(Value constant, const Parameter *parameter) {
    Parameter loose = *parameter;
    loose.length = 1;
    if (parameter->kind == PARAMETER_TENSOR && !parameter->is_list && value_is_number(constant))
        return true;
    if (parameter->kind == PARAMETER_INT && !parameter->is_list)
        loose.kind = PARAMETER_REAL; // 1.0 matches 1
    return parameter_accepts(NULL, &loose, constant);
}

static bool may_fill(const Pattern *pattern, const Parameter *parameter) {
    ParameterKind kind = parameter->kind;
    if (kind == PARAMETER_ANY)
        return true;
    if (pattern->kind == PATTERN_KINDED && pattern->kinds == KIND_TENSOR)
        return kind == PARAMETER_TENSOR && !parameter->is_list;
    while (pattern_is_modifier(pattern) && pattern->kind != PATTERN_OPERAND)
        pattern = pattern->inner;
    switch (pattern->kind) {
    case PATTERN_CONSTANT:
        return constant_may_fill(pattern->constant, parameter);
    case PATTERN_CALL: {
        const Op *op = pattern->call->variants[0].op;
        return kind == PARAMETER_TENSOR || op->result_count != 1 ||
               op->results[0].kind != PARAMETER_TENSOR;
    }
    case PATTERN_EITHER:
        return may_fill(pattern->children[0], parameter) ||
               may_fill(pattern->children[1], parameter);
    case PATTERN_LIST:
    case PATTERN_EACH:
    case PATTERN_ALL_RESULTS:
        return parameter->is_list;
    default:
        return true;
    }
}

static bool kinds_fit(const CallParts *parts, const int *places, const Op *op) {
    const Parameter *parameters = op->signature.parameters;
    bool commutes = (op->possible_tags & TAG_COMMUTATIVE) && op->signature.count >= 2;
    for (uint32_t i = 0; i < parts->count; i++) {
        const Pattern *argument = parts->arguments[i];
        if (argument && (places[i] < 0 || !(may_fill(argument, &parameters[places[i]]) ||
                                            (commutes && places[i] < 2 &&
                                             may_fill(argument, &parameters[1 - places[i]])))))
            return false;
    }
    return true;
}

static const Pattern **place_operands(Scope *scope, const CallParts *parts, const int *places,
                                      const Signature *signature) {
    scope_add_parts(scope, parts->syntax, 1 + signature->count / 16);
    const Pattern **operands = POOL_ARRAY(scope->compiler->pool, const Pattern *, signature->count);
    for (uint32_t i = 0; i < parts->count; i++)
        if (parts->arguments[i])
            operands[places[i]] = parts->arguments[i];
    for (uint32_t i = 0; !parts->open && i < signature->count; i++)
        if (!operands[i])
            operands[i] = pattern_constant(scope, parts->syntax, signature->parameters[i].fallback);
    return operands;
}

static void find_variants(Scope *scope, const CallParts *parts) {
    Pool *pool = scope->compiler->pool;
    VEC(Variant) variants = {0};
    int *places = POOL_ARRAY(pool, int, parts->count);
    for (uint32_t i = 0; i < parts->refs.count; i++) {
        const OpRef *ref = parts->refs.items[i];
        uint32_t before = variants.count;
        for (uint32_t j = 0; j < ref->family->overloads.count; j++) {
            const Op *op = ref->family->overloads.items[j];
            if (!ref_covers(ref, &op->ref) || !call_fits(parts->syntax, op, places) ||
                !kinds_fit(parts, places, op))
                continue;
            Variant variant = {op, ref, place_operands(scope, parts, places, &op->signature)};
            VEC_PUSH(pool, variants, variant);
        }
        if (variants.count == before)
            fail_call(scope, parts->syntax, ref);
    }
    parts->call->variants = variants.items;
    parts->call->count = variants.count;
    parts->call->open = parts->open;
}

static uint64_t call_shape(const CallPattern *call) {
    uint64_t shape = PATTERN_CALL;
    for (uint32_t i = 0; i < call->count; i++) {
        const Variant *variant = &call->variants[i];
        shape = hash_mix(shape + 1, variant->op->id);
        for (uint32_t j = 0; j < variant->op->signature.count; j++)
            shape = hash_mix(shape + 1, variant->operands[j] ? variant->operands[j]->shape : 0);
    }
    return shape;
}

static const Pattern *finish_call(Scope *scope, CallParts *parts, const Syntax *syntax) {
    Compiler *compiler = scope->compiler;
    if (!parts->arguments)
        compile_arguments(scope, parts);
    find_variants(scope, parts);
    Pattern *pattern = pattern_new(scope, PATTERN_CALL, syntax, NULL);
    pattern->call = parts->call;
    pattern->children = parts->arguments;
    for (uint32_t i = 0; i < parts->count; i++)
        if (parts->arguments[i])
            pattern->children[pattern->count++] = parts->arguments[i];

    pattern->shape = call_shape(parts->call);
    const CallPattern *alike = table_get(compiler->items, pattern->shape);
    parts->call->item = alike ? alike->item : compiler->items->count;
    if (!alike)
        table_add(compiler->pool, compiler->items, pattern->shape, parts->call);
    pattern_finish(scope, pattern);
    return pattern_with_forms(scope, pattern);
}

static CallParts start_call(Scope *scope, const Syntax *call) {
    CallParts parts = {.syntax = call, .call = POOL_NEW(scope->compiler->pool, CallPattern)};
    parts.call->op_slot = parts.call->star_slot = parts.call->keywords_slot = NO_SLOT;
    return parts;
}

const Pattern *compile_op_pattern(Scope *scope, const Syntax *call) {
    CallParts parts = start_call(scope, call);
    collect_ops(scope, call->first, &parts);
    return finish_call(scope, &parts, call);
}

const Pattern *pattern_call(Scope *scope, const Syntax *syntax, const OpRef *ref,
                            const Pattern **arguments, uint32_t count) {
    Pool *pool = scope->compiler->pool;
    Syntax *call = pool_copy(pool, syntax, sizeof *syntax);
    call->kind = SYNTAX_CALL;
    call->first = POOL_ARRAY(pool, Syntax, count + 1);
    call->last = call->first + count;
    for (uint32_t i = 0; i < count; i++)
        call->first[i].next = &call->first[i + 1];
    CallParts parts = start_call(scope, call);
    parts.arguments = POOL_ARRAY(pool, const Pattern *, count);
    for (; parts.count < count; parts.count++)
        parts.arguments[parts.count] = arguments[parts.count];
    VEC_PUSH(pool, parts.refs, ref);
    return finish_call(scope, &parts, syntax);
}

// The call that an operator or an index stands for. Its callee is blank.
static Syntax *as_call(Pool *pool, const Syntax *syntax) {
    Syntax *call = pool_copy(pool, syntax, sizeof *syntax);
    call->kind = SYNTAX_CALL;
    call->first = POOL_NEW(pool, Syntax);
    call->first->next = syntax->first;
    return call;
}

const Pattern *compile_operator_pattern(Scope *scope, const Syntax *syntax) {
    Pool *pool = scope->compiler->pool;
    if (syntax->op == OPERATOR_EQUAL || syntax->op == OPERATOR_NOT_EQUAL)
        scope_fail(scope, syntax, "match aten.eq or aten.ne; a condition belongs in `where`");
    // Python evaluates `0 < x` as `x > 0`.
    bool mirrored = operator_is_ordering(syntax->op) && syntax_is_constant(scope, syntax->first);
    const OpRef *ref =
        ops_operator(scope->compiler->ops, mirrored ? mirrored_order(syntax->op) : syntax->op);
    if (!ref)
        scope_fail(scope, syntax, "this operator matches no op; a condition belongs in `where`");
    Syntax *call = as_call(pool, syntax);
    if (mirrored) {
        call->first->next = pool_copy(pool, syntax->last, sizeof *syntax);
        call->last = call->first->next->next = pool_copy(pool, syntax->first, sizeof *syntax);
        call->last->next = NULL;
    }
    CallParts parts = start_call(scope, call);
    VEC_PUSH(pool, parts.refs, ref);
    return finish_call(scope, &parts, syntax);
}

// `p["key"]` is no numbered result, but a call of the op that indexes anything.
const Pattern *compile_keyed(Scope *scope, const Syntax *syntax) {
    Pool *pool = scope->compiler->pool;
    const OpRef *ref = ops_spelled(scope->compiler->ops, "operator.getitem");
    if (!ref)
        scope_fail(scope, syntax->last, "no op is spelled `operator.getitem`");
    Syntax *call = as_call(pool, syntax);
    CallParts parts = start_call(scope, call);
    VEC_PUSH(pool, parts.refs, ref);
    return finish_call(scope, &parts, syntax);
}
