// `x[index]` on a tensor in a rule: a view for each item of the index, as tracing gives. Which op
// that is comes from the spelling of `operator.getitem`.
#include "eval/eval.h"

#define NO_VIEW "a tensor's index may have only integers, slices, None and `...`"

static bool is_whole(Value item) {
    return item.kind == VALUE_SLICE && item.items[0].kind == VALUE_NONE &&
           item.items[1].kind == VALUE_NONE && item.items[2].kind == VALUE_NONE;
}

// The view by one item, with `skipped` dimensions between it and the first or the last.
static Value view_by(Evaluator *evaluator, const Expr *expr, Value tensor, Value item,
                     uint32_t skipped, bool from_end) {
    static const Value bounds[] = {
        {.kind = VALUE_NONE}, {.kind = VALUE_NONE}, {.kind = VALUE_NONE}};
    if (tensor.kind == VALUE_UNKNOWN || is_whole(item))
        return tensor;
    const Spellings *spellings = ops_spellings(evaluator->analysis->ops, "operator.getitem");
    const Spelling *spelling = spellings ? &spellings->list.items[0] : NULL;
    if (!spelling || !spelling->signature || spelling->signature->count != 2)
        return unknown_because(evaluator, expr, NO_VIEW);
    uint32_t count = skipped + 1 + from_end;
    Value *index = list_items(evaluator, expr, count);
    for (uint32_t i = 0; i < count; i++)
        index[i] = value_items(VALUE_SLICE, bounds, COUNT_OF(bounds));
    if (from_end)
        index[0] = (Value){.kind = VALUE_ELLIPSIS};
    index[from_end ? 1 : skipped] = item;
    Value *frame = POOL_ARRAY(evaluator->scratch, Value, spelling->slot_count);
    frame[0] = tensor;
    frame[1] = value_items(VALUE_TUPLE, index, count);
    Value view = evaluate(evaluator, spelling->meaning, frame);
    return view.kind == VALUE_NODE ? view : unknown_because(evaluator, expr, NO_VIEW);
}

static uint32_t dimensions_in(const Value *items, uint32_t count) {
    uint32_t dimensions = 0;
    for (uint32_t i = 0; i < count; i++)
        dimensions += items[i].kind != VALUE_NONE;
    return dimensions;
}

Value emit_index(Evaluator *evaluator, const Expr *expr, Value tensor, Value index) {
    bool has_commas = expr->children[1]->kind == EXPR_LIST && expr->children[1]->syntax->integer;
    if (index.kind == VALUE_UNKNOWN || (has_commas && index.count > MAX_RANK))
        return unknown_because(evaluator, expr, NO_VIEW);
    const Value *items = has_commas ? index.items : &index;
    uint32_t count = has_commas ? index.count : 1;
    uint32_t gap = 0;
    while (gap < count && items[gap].kind != VALUE_ELLIPSIS)
        gap++;
    // From the `...` outwards, so that no view moves the dimension of another.
    for (uint32_t i = gap; i-- > 0;)
        tensor = view_by(evaluator, expr, tensor, items[i], dimensions_in(items, i), false);
    for (uint32_t i = gap + 1; i < count; i++)
        tensor = view_by(evaluator, expr, tensor, items[i],
                         dimensions_in(items + i + 1, count - i - 1), true);
    return tensor;
}
