// The account of a constant whose elements the host has.
#include "elements/account.h"

// A search tree over the places from `first` to before `end`. Equal neighbours become one leaf.
static const Formula *look_up(Formulas *formulas, const Formula *place, const Value *elements,
                              uint32_t first, uint32_t end) {
    if (end - first == 1)
        return formula_number(formulas, elements[first]);
    uint32_t middle = first + (end - first) / 2;
    const Formula *is_early =
        formula_apply(formulas, OPERATOR_LESS, place, formula_number(formulas, value_int(middle)));
    const Formula *early = look_up(formulas, place, elements, first, middle);
    return formula_choose(formulas, is_early, early,
                          look_up(formulas, place, elements, middle, end));
}

const Formula *constant_formula(Accountant *accountant, NodeId node, const Account *blank) {
    Analysis *analysis = accountant->analysis;
    Formulas *formulas = &accountant->formulas;
    const Host *host = analysis->host;
    if (!host->constant)
        return NULL;
    Value elements = host->constant(host->user, analysis, node);
    if (value_is_number(elements))
        return formula_number(formulas, elements);
    if (!value_is_sequence(elements) || !elements.count || elements.count > MAX_LISTED_ELEMENTS ||
        !value_is_int(type_numel(&analysis->graph->types, blank->type), elements.count))
        return NULL;

    const Formula *place = formula_number(formulas, value_int(0));
    for (uint32_t i = 0; i < blank->indices.count; i++) {
        const Formula *size = formula_number(formulas, blank->type->shape[i]);
        place = formula_apply(formulas, OPERATOR_MULTIPLY, place, size);
        place = formula_apply(formulas, OPERATOR_ADD, place, blank->indices.items[i]);
    }
    return look_up(formulas, place, elements.items, 0, elements.count);
}
