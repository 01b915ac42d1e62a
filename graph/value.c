#include "graph/value.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"

Value value_items(ValueKind kind, const Value *items, uint32_t count) {
    Value value = {.kind = (uint8_t)kind, .count = count, .items = items};
    for (uint32_t i = 0; i < count; i++)
        value.has_holes |= items[i].has_holes;
    return value;
}

Value value_copy(Pool *pool, Value value) {
    if (value_has_text(value)) {
        value.text = pool_string(pool, value.text, value.count);
    } else if (value_has_items(value)) {
        Value *items = pool_take(pool, value.count * sizeof *items);
        for (uint32_t i = 0; i < value.count; i++)
            items[i] = value_copy(pool, value.items[i]);
        value.items = items;
    }
    return value;
}

// The bits that tell a value with no text or items from others of its kind.
static uint64_t payload(Value value) {
    switch (value.kind) {
    case VALUE_UNSET:
    case VALUE_UNKNOWN:
    case VALUE_NONE:
    case VALUE_ELLIPSIS:
        return 0;
    case VALUE_HOLE:
        return value.count;
    case VALUE_NODE:
        return value.node;
    case VALUE_REAL:
        return isnan(value.real) ? UINT64_MAX : (uint64_t)value.integer;
    case VALUE_BOOL:
    case VALUE_INT:
        return (uint64_t)value.integer;
    default:
        return (uintptr_t)value.pointer;
    }
}

static bool same_items(Value a, Value b, bool (*same)(Value, Value)) {
    if (a.count != b.count)
        return false;
    for (uint32_t i = 0; i < a.count; i++)
        if (!same(a.items[i], b.items[i]))
            return false;
    return true;
}

bool value_identical(Value a, Value b) {
    if (a.kind != b.kind)
        return false;
    if (value_has_text(a))
        return a.count == b.count && memcmp(a.text, b.text, a.count) == 0;
    return value_has_items(a) ? same_items(a, b, value_identical) : payload(a) == payload(b);
}

uint64_t value_hash(uint64_t hash, Value value) {
    hash = hash_mix(hash, value.kind);
    if (value_has_text(value))
        return hash_mix(hash, hash_bytes(value.text, value.count));
    if (!value_has_items(value))
        return hash_mix(hash, payload(value));
    for (uint32_t i = 0; i < value.count; i++)
        hash = value_hash(hash, value.items[i]);
    return hash_mix(hash, value.count);
}

// One form for each class of equivalent values. Negative zero stays apart: `x + -0.0` is exact.
static Value canonical(Value value) {
    if (value.kind == VALUE_TUPLE)
        value.kind = VALUE_LIST;
    if (value.kind == VALUE_REAL && fabs(value.real) < 0x1p63 &&
        (double)(int64_t)value.real == value.real && !(value.real == 0 && signbit(value.real)))
        return value_int((int64_t)value.real);
    return value;
}

bool value_equivalent(Value a, Value b) {
    a = canonical(a);
    b = canonical(b);
    if (a.kind == b.kind && value_has_items(a))
        return same_items(a, b, value_equivalent);
    return value_identical(a, b);
}

uint64_t value_equivalence_hash(Value value) {
    value = canonical(value);
    if (!value_has_items(value))
        return value_hash(0, value);
    uint64_t hash = hash_mix(value.kind, value.count);
    for (uint32_t i = 0; i < value.count; i++)
        hash = hash_mix(hash, value_equivalence_hash(value.items[i]));
    return hash;
}

typedef struct ValueWriter {
    Text *out;
    ReferenceWriter *write_reference;
    const void *context;
} ValueWriter;

static void write_value(const ValueWriter *writer, Value value);

static void write_items(const ValueWriter *writer, const char *open, Value value,
                        const char *close) {
    text_put(writer->out, open);
    for (uint32_t i = 0; i < value.count; i++) {
        if (i)
            text_put(writer->out, value.kind == VALUE_DICT && i % 2 ? ": " : ", ");
        write_value(writer, value.items[i]);
    }
    text_put(writer->out, close);
}

static void write_construct(const ValueWriter *writer, Value value) {
    Value keywords = value.items[2];
    write_value(writer, value.items[0]);
    write_items(writer, "(", value.items[1], "");
    for (uint32_t i = 0; i < keywords.count; i += 2) {
        const char *gap = i || value.items[1].count ? ", " : "";
        text_format(writer->out, "%s%s=", gap, keywords.items[i].text);
        write_value(writer, keywords.items[i + 1]);
    }
    text_char(writer->out, ')');
}

static void write_device(Text *out, const char *device) {
    size_t type_size = strcspn(device, ":");
    text_put(out, "device(type=");
    text_python_string(out, device, type_size);
    if (device[type_size])
        text_format(out, ", index=%ld", strtol(device + type_size + 1, NULL, 10));
    text_char(out, ')');
}

static void write_name(Text *out, const char *name) {
    const char *colons = strstr(name, "::");
    if (colons)
        text_format(out, "torch.ops.%.*s.%s", (int)(colons - name), name, colons + 2);
    else
        text_put(out, name);
}

static void write_value(const ValueWriter *writer, Value value) {
    Text *out = writer->out;
    switch (value.kind) {
    case VALUE_UNSET:
    case VALUE_UNKNOWN:
        text_put(out, "unknown");
        break;
    case VALUE_NONE:
        text_put(out, "None");
        break;
    case VALUE_ELLIPSIS:
        text_put(out, "Ellipsis");
        break;
    case VALUE_BOOL:
        text_put(out, value.integer ? "True" : "False");
        break;
    case VALUE_INT:
        text_integer(out, value.integer);
        break;
    case VALUE_REAL:
        text_real(out, value.real);
        break;
    case VALUE_DTYPE:
        text_format(out, "torch.%s", value.dtype->name);
        break;
    case VALUE_STRING:
        text_python_string(out, value.text, value.count);
        break;
    case VALUE_DEVICE:
        write_device(out, value.text);
        break;
    case VALUE_NAME:
        write_name(out, value.text);
        break;
    case VALUE_OPAQUE:
        text_append(out, value.text, value.count);
        break;
    case VALUE_LIST:
        write_items(writer, "[", value, "]");
        break;
    case VALUE_TUPLE:
        write_items(writer, "(", value, value.count == 1 ? ",)" : ")");
        break;
    case VALUE_SLICE:
        write_items(writer, "slice(", value, ")");
        break;
    case VALUE_DICT:
        write_items(writer, "{", value, "}");
        break;
    case VALUE_CONSTRUCT:
        write_construct(writer, value);
        break;
    default:
        writer->write_reference(out, value, writer->context);
    }
}

void value_write(Text *out, Value value, ReferenceWriter *write_reference, const void *context) {
    write_value(&(ValueWriter){out, write_reference, context}, value);
}
