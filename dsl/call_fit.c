// Whether a call's arguments fit an op by number and name, and the error if they fit no overload.
#include "dsl/compile.h"

static bool leaves_open(const Syntax *argument) {
    return argument->kind == SYNTAX_STAR || argument->kind == SYNTAX_DOUBLE_STAR ||
           argument->kind == SYNTAX_ELLIPSIS;
}

static int keyword_parameter(const Signature *signature, const char *name) {
    int place = signature_find(signature, name);
    return place < 0 && same_text(name, "input") ? signature_find(signature, "self") : place;
}

bool call_fits(const Syntax *call, const Op *op, int *places) {
    const Signature *signature = &op->signature;
    bool given[MAX_PARAMETERS];
    memset(given, 0, signature->count);
    bool open = false;
    uint32_t next = 0;
    for (const Syntax *argument = call->first->next; argument; argument = argument->next) {
        int place = -1;
        if (leaves_open(argument)) {
            open = true;
        } else {
            if (argument->kind == SYNTAX_KEYWORD)
                place = keyword_parameter(signature, argument->text);
            else if (next < signature->positional)
                place = (int)next++;
            if (place < 0 ? !signature->variadic : given[place])
                return false;
        }
        if (place >= 0)
            given[place] = true;
        if (places)
            *places++ = place;
    }
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        // `...` does not reach an `out=`: an op that writes is matched only when it is named.
        bool reached = open && !(parameter->written && parameter->keyword_only &&
                                 op->ref.family->overloads.count > 1);
        if (!given[i] && !reached && parameter->fallback.kind == VALUE_UNSET)
            return false;
    }
    return true;
}

static bool check_keyword(const Scope *scope, const Syntax *argument, const OpRef *ref) {
    Pool *pool = scope->compiler->pool;
    Suggestion suggestion = {.wrong = argument->text};
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        if (!ref_covers(ref, &op->ref))
            continue;
        if (keyword_parameter(&op->signature, argument->text) >= 0)
            return true;
        for (uint32_t j = 0; j < op->signature.count; j++)
            suggestion_offer(&suggestion, op->signature.parameters[j].name);
    }
    suggestion_report(pool, &suggestion, SEVERITY_ERROR, syntax_place(argument),
                      pool_format(pool, "%s has no argument '%s'",
                                  op_dotted(pool, ref->family->name), argument->text));
    scope_go_on(scope);
    return false;
}

static bool check_not_repeated(const Scope *scope, const Syntax *call, const Syntax *keyword,
                               const OpRef *ref) {
    const Op *only = ref->family->overloads.count == 1 ? ref->family->overloads.items[0] : ref->op;
    int place = only ? keyword_parameter(&only->signature, keyword->text) : -1;
    for (const Syntax *earlier = call->first->next; earlier != keyword; earlier = earlier->next) {
        if (earlier->kind == SYNTAX_KEYWORD ? same_text(earlier->text, keyword->text)
                                            : !leaves_open(earlier) && place-- == 0) {
            scope_error(scope, keyword, "'%s' is given twice", keyword->text);
            return false;
        }
    }
    return true;
}

void fail_call(const Scope *scope, const Syntax *call, const OpRef *ref) {
    enum { MOST_SHOWN = 4 };
    bool keywords_fit = true;
    for (const Syntax *argument = call->first->next; argument; argument = argument->next)
        if (argument->kind == SYNTAX_KEYWORD)
            keywords_fit &= check_keyword(scope, argument, ref) &&
                            check_not_repeated(scope, call, argument, ref);
    if (!keywords_fit)
        report_leave(scope->compiler->pool->report);
    const Family *family = ref->family;
    Text schemas = {.pool = scope->compiler->pool};
    for (uint32_t i = 0, shown = 0; i < family->overloads.count && shown < MOST_SHOWN; i++) {
        if (ref_covers(ref, &family->overloads.items[i]->ref)) {
            text_put(&schemas, shown++ ? " or " : "");
            op_write(&schemas, family->overloads.items[i]);
        }
    }
    report_fail(scope->compiler->pool->report, call->span, "these arguments do not fit %s",
                text_string(&schemas));
}
