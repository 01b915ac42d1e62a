#include "graph/polynomial.h"

static Value value_size(const Size *size) {
    return (Value){.kind = VALUE_SIZE, .size = size};
}

static int integer_order(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int product_order(const Term *a, const Term *b) {
    int order = integer_order(b->degree, a->degree);
    for (uint32_t i = 0; !order && i < a->degree; i++)
        order = size_order(value_size(a->factors[i]), value_size(b->factors[i]));
    return order;
}

// Looks one level into two sizes, so it serves for one that is not interned yet.
static int form_order(const Size *a, const Size *b) {
    if (a->kind != b->kind)
        return integer_order(a->kind, b->kind);
    if (a->kind == SIZE_SYMBOL) {
        int order = integer_order((int64_t)a->length, (int64_t)b->length);
        return order ? order : memcmp(a->name, b->name, a->length);
    }
    if (a->kind == SIZE_OPERATION) {
        int order = a->op == b->op ? size_order(a->left, b->left) : integer_order(a->op, b->op);
        return order ? order : size_order(a->right, b->right);
    }
    int order = integer_order(a->count, b->count);
    for (uint32_t i = 0; !order && i < a->count; i++) {
        order = product_order(&a->terms[i], &b->terms[i]);
        order = order ? order : integer_order(a->terms[i].coefficient, b->terms[i].coefficient);
    }
    return order;
}

int size_order(Value a, Value b) {
    if (a.kind != b.kind)
        return a.kind == VALUE_INT ? -1 : 1;
    if (a.kind == VALUE_INT)
        return integer_order(a.integer, b.integer);
    return a.size == b.size ? 0 : form_order(a.size, b.size);
}

static bool atom_before(const Size *a, const Size *b) {
    return size_order(value_size(a), value_size(b)) < 0;
}

static bool term_multiply(const Term *a, const Term *b, Term *product) {
    product->degree = a->degree + b->degree;
    if (product->degree > MAX_SIZE_DEGREE ||
        __builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient))
        return false;
    for (uint32_t i = 0, j = 0; i + j < product->degree;) {
        if (j == b->degree || (i < a->degree && atom_before(a->factors[i], b->factors[j]))) {
            product->factors[i + j] = a->factors[i];
            i++;
        } else {
            product->factors[i + j] = b->factors[j];
            j++;
        }
    }
    return true;
}

bool term_divide(const Term *term, const Term *divisor, Term *quotient) {
    if (term->coefficient % divisor->coefficient != 0)
        return false;
    Term result = term_constant(term->coefficient / divisor->coefficient);
    uint32_t cancelled = 0;
    for (uint32_t i = 0; i < term->degree; i++) {
        if (cancelled < divisor->degree && term->factors[i] == divisor->factors[cancelled])
            cancelled++;
        else
            result.factors[result.degree++] = term->factors[i];
    }
    *quotient = result;
    return cancelled == divisor->degree;
}

static int64_t greatest_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a < 0 ? -a : a;
}

Term term_common(const Term *a, const Term *b) {
    Term common = term_constant(greatest_divisor(a->coefficient, b->coefficient));
    for (uint32_t i = 0, j = 0; i < a->degree && j < b->degree;) {
        if (a->factors[i] == b->factors[j]) {
            common.factors[common.degree++] = a->factors[i++];
            j++;
        } else if (atom_before(a->factors[i], b->factors[j])) {
            i++;
        } else {
            j++;
        }
    }
    return common;
}

void polynomial_clear(Polynomial *sum) {
    sum->failed = false;
    sum->count = 0;
}

void polynomial_set(Polynomial *sum, Value size) {
    polynomial_clear(sum);
    polynomial_add_size(sum, size, 1);
}

static void add_to_coefficient(Polynomial *sum, uint32_t index, int64_t addend) {
    Term *term = &sum->terms[index];
    int64_t total = 0;
    if (__builtin_add_overflow(term->coefficient, addend, &total) || total == INT64_MIN)
        sum->failed = true;
    else if (total)
        term->coefficient = total;
    else
        memmove(term, term + 1, (--sum->count - index) * sizeof *term);
}

void polynomial_add_term(Polynomial *sum, const Term *term) {
    if (!term->coefficient)
        return;
    uint32_t index = 0;
    int order = -1;
    while (index < sum->count && (order = product_order(&sum->terms[index], term)) < 0)
        index++;
    if (!order) {
        add_to_coefficient(sum, index, term->coefficient);
    } else if (sum->count == MAX_SIZE_TERMS || term->coefficient == INT64_MIN) {
        sum->failed = true;
    } else {
        Term *place = &sum->terms[index];
        memmove(place + 1, place, (sum->count++ - index) * sizeof *place);
        *place = *term;
    }
}

static void add_terms(Polynomial *sum, const Term *terms, uint32_t count, const Term *scale) {
    for (uint32_t i = 0; i < count && !sum->failed; i++) {
        Term product;
        if (term_multiply(&terms[i], scale, &product))
            polynomial_add_term(sum, &product);
        else
            sum->failed = true;
    }
}

void polynomial_add(Polynomial *sum, const Polynomial *other, const Term *scale) {
    sum->failed |= other->failed;
    add_terms(sum, other->terms, other->count, scale);
}

static void add_scaled_size(Polynomial *sum, Value size, const Term *scale) {
    if (size.kind == VALUE_INT)
        add_terms(sum, &(Term){.coefficient = size.integer}, 1, scale);
    else if (size.kind != VALUE_SIZE)
        sum->failed = true;
    else if (size.size->kind == SIZE_SUM)
        add_terms(sum, size.size->terms, size.size->count, scale);
    else
        add_terms(sum, &(Term){1, 1, {size.size}}, 1, scale);
}

void polynomial_add_size(Polynomial *sum, Value size, int64_t scale) {
    add_scaled_size(sum, size, &(Term){.coefficient = scale});
}

void polynomial_multiply(Polynomial *product, Value size) {
    Term terms[MAX_SIZE_TERMS];
    uint32_t count = product->count;
    memcpy(terms, product->terms, count * sizeof *terms);
    product->count = 0;
    product->failed |= !value_is_size(size);
    for (uint32_t i = 0; i < count; i++)
        add_scaled_size(product, size, &terms[i]);
}

static bool same_form(const void *entry, const void *key) {
    return form_order(entry, key) == 0;
}

static Value intern(Sizes *sizes, const Size *form, uint64_t hash) {
    if (form->nesting > MAX_SIZE_NESTING || form->weight > MAX_SIZE_WEIGHT)
        return UNKNOWN_VALUE;
    Size *size = table_find(&sizes->interned, hash, same_form, form);
    if (!size) {
        size = pool_copy(sizes->pool, form, sizeof *form);
        if (form->kind == SIZE_SUM)
            size->terms = pool_copy(sizes->pool, form->terms, form->count * sizeof(Term));
        table_add(sizes->pool, &sizes->interned, hash, size);
    }
    return value_size(size);
}

static void include_part(Size *whole, const Size *part) {
    uint32_t nesting = part->nesting + (whole->kind == SIZE_OPERATION);
    whole->nesting = nesting > whole->nesting ? nesting : whole->nesting;
    whole->weight += part->weight;
}

Value polynomial_value(Sizes *sizes, const Polynomial *sum) {
    if (sum->failed)
        return UNKNOWN_VALUE;
    const Term *first = sum->terms;
    if (!sum->count || !first->degree)
        return value_int(sum->count ? first->coefficient : 0);
    if (sum->count == 1 && first->degree == 1 && first->coefficient == 1)
        return value_size(first->factors[0]);
    Size form = {.kind = SIZE_SUM, .weight = sum->count, .terms = first, .count = sum->count};
    uint64_t hash = SIZE_SUM;
    for (const Term *term = first; term < first + sum->count; term++) {
        hash = hash_mix(hash, (uint64_t)term->coefficient);
        for (uint32_t i = 0; i < term->degree; i++) {
            hash = hash_mix(hash, (uintptr_t)term->factors[i]);
            include_part(&form, term->factors[i]);
        }
    }
    return intern(sizes, &form, hash);
}

Value size_operation(Sizes *sizes, SizeOp op, Value left, Value right) {
    if (!value_is_size(left) || !value_is_size(right))
        return UNKNOWN_VALUE;
    Size form = {.kind = SIZE_OPERATION, .weight = 1, .op = op, .left = left, .right = right};
    if (left.kind == VALUE_SIZE)
        include_part(&form, left.size);
    if (right.kind == VALUE_SIZE)
        include_part(&form, right.size);
    return intern(sizes, &form, value_hash(value_hash(op, left), right));
}

Value size_symbol(Sizes *sizes, const char *name, size_t length) {
    Size form = {.kind = SIZE_SYMBOL, .weight = 1, .name = name, .length = length};
    uint64_t hash = hash_bytes(name, length);
    const Size *symbol = table_find(&sizes->symbols, hash, same_form, &form);
    if (!symbol) {
        form.name = pool_string(sizes->pool, name, length);
        form.bounds = pool_copy(sizes->pool, &(Range){INT64_MIN, INT64_MAX}, sizeof(Range));
        symbol = pool_copy(sizes->pool, &form, sizeof form);
        table_add(sizes->pool, &sizes->symbols, hash, symbol);
    }
    return value_size(symbol);
}
