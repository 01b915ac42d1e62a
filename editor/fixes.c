// Suggestions are read from the messages, which word them in a few fixed ways. So each new one that
// goes through suggestion_text is a quick fix too.
#include "editor/fixes.h"

#include <ctype.h>

#include "editor/query.h"

#define DID_YOU_MEAN "; did you mean '"

// What follows these is the text to put in the place.
static const char *const replacing_phrases[] = {
    "; write '",
    ", write '",
    "call it '_' or '",
    "; a replacement starts with '",
    "; a condition starts with '",
    "; a comment starts with '",
};

// The text from the end of `phrase` to the next quote, or NULL.
static const char *quoted_after(Pool *pool, const char *message, const char *phrase) {
    const char *start = strstr(message, phrase);
    if (!start)
        return NULL;
    start += strlen(phrase);
    return pool_string(pool, start, strcspn(start, "'"));
}

// The last quoted text before `end`, or NULL.
static const char *quoted_before(Pool *pool, const char *message, const char *end) {
    while (end > message && end[-1] != '\'')
        end--;
    const char *start = end > message ? end - 1 : end;
    while (start > message && start[-1] != '\'')
        start--;
    return start > message ? pool_string(pool, start, (size_t)(end - 1 - start)) : NULL;
}

static QuickFix replace_with(Files *files, Span place, const char *text) {
    const char *source = place.source->text;
    // `a&&b` must not become `aandb`.
    bool is_word = isalpha((unsigned char)text[0]) && !isalnum((unsigned char)source[place.start]);
    bool pads_start = is_word && place.start > 0 && isalnum((unsigned char)source[place.start - 1]);
    bool pads_end =
        is_word && (isalnum((unsigned char)source[place.end]) || source[place.end] == '_');
    return (QuickFix){
        pool_format(files->pool, "Change to '%s'", text), files_range(files, place).range,
        pool_format(files->pool, "%s%s%s", pads_start ? " " : "", text, pads_end ? " " : "")};
}

// The last place within the span that has the text; or no place.
static Span find_within(Span span, const char *text) {
    uint32_t size = (uint32_t)strlen(text);
    for (uint32_t end = span.end; size && end - span.start >= size; end--)
        if (memcmp(span.source->text + end - size, text, size) == 0)
            return (Span){span.source, end - size, end};
    return NOWHERE;
}

// "aten::add", from "aten.add".
static const char *as_declared(Pool *pool, const char *name) {
    size_t size = strcspn(name, ".");
    return name[size] ? pool_format(pool, "%.*s::%s", (int)size, name, name + size + 1) : name;
}

// The message may have the whole of a dotted name where the place has its last part, and the place
// may have more than the name: quotes, or the rest of a type.
static QuickFix correct_spelling(Files *files, Span place, const char *wrong, const char *right) {
    Pool *pool = files->pool;
    size_t space = strcspn(wrong, ".") + 1;
    if (wrong[space - 1] && strncmp(wrong, right, space) == 0) {
        wrong += space;
        right += space;
    } else if (wrong[space - 1] && !strchr(right, '.')) {
        wrong += space; // `disable std.NAME`
    }
    Span found = find_within(place, wrong);
    if (found.source)
        return replace_with(files, found, right);
    found = find_within(place, as_declared(pool, wrong));
    return found.source ? replace_with(files, found, as_declared(pool, right)) : (QuickFix){0};
}

QuickFix find_quick_fix(Files *files, const char *message, Span place) {
    Pool *pool = files->pool;
    const char *right = quoted_after(pool, message, DID_YOU_MEAN);
    if (right) {
        const char *wrong = quoted_before(pool, message, strstr(message, DID_YOU_MEAN));
        return wrong ? correct_spelling(files, place, wrong, right) : (QuickFix){0};
    }
    for (size_t i = 0; i < COUNT_OF(replacing_phrases); i++) {
        right = quoted_after(pool, message, replacing_phrases[i]);
        if (right)
            return replace_with(files, place, right);
    }
    if (strstr(message, ", so leave it out") || strstr(message, ", so delete it"))
        return (QuickFix){"Remove it", files_range(files, place).range, ""};
    return (QuickFix){0};
}
