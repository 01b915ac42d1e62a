#include "editor/fixes.h"

#include "editor/query.h"

static QuickFix replace_with(Files *files, Span place, const char *text) {
    Pool *pool = files->pool;
    TextRange range = files_range(files, place).range;
    if (!text[0])
        return (QuickFix){"Remove it", range, ""};
    // `a&&b` must not become `aandb`.
    const char *source = place.source->text;
    bool mark_becomes_word = is_word_character(text[0]) && !is_word_character(source[place.start]);
    bool pads_start =
        mark_becomes_word && place.start > 0 && is_word_character(source[place.start - 1]);
    bool pads_end = mark_becomes_word && is_word_character(source[place.end]);
    return (QuickFix){
        pool_format(pool, "Change to '%s'", text), range,
        pool_format(pool, "%s%s%s", pads_start ? " " : "", text, pads_end ? " " : "")};
}

// The last stretch that has the text and ends within the place; or no place. The place may be the
// last part of a dotted name, or have more than the name: quotes, or the rest of a type.
static Span find_ending_in(Span place, const char *text) {
    uint32_t size = (uint32_t)strlen(text);
    for (uint32_t end = place.end; end > place.start && end >= size; end--)
        if (memcmp(place.source->text + end - size, text, size) == 0)
            return (Span){place.source, end - size, end};
    return NOWHERE;
}

// "aten::add", from "aten.add".
static const char *as_declared(Pool *pool, const char *name) {
    size_t size = strcspn(name, ".");
    return name[size] ? pool_format(pool, "%.*s::%s", (int)size, name, name + size + 1) : name;
}

QuickFix quick_fix_at(Files *files, Span place, Fix fix) {
    if (!fix.right)
        return (QuickFix){0};
    if (!fix.wrong)
        return replace_with(files, place, fix.right);
    Span found = find_ending_in(place, fix.wrong);
    if (found.source)
        return replace_with(files, found, fix.right);
    // An op is always told of with a dot, which an `op` block does not have.
    found = find_ending_in(place, as_declared(files->pool, fix.wrong));
    if (found.source)
        return replace_with(files, found, as_declared(files->pool, fix.right));
    return (QuickFix){0};
}
