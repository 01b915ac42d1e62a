#include "check/explain/dot.h"

void dot_begin(Text *out, const char *name) {
    text_format(out,
                "digraph %s {\n"
                "  graph [fontname=Helvetica, fontsize=12, labeljust=l, ranksep=0.35];\n"
                "  node [shape=box, fontname=Helvetica, fontsize=10];\n"
                "  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7];\n",
                name);
}

void dot_string(Text *out, const char *text, uint32_t width) {
    const char *end = text + strlen(text);
    bool has_lines = false;
    text_char(out, '"');
    for (size_t column = 0, size = 0; text < end; text += size ? size : 1, column++) {
        size = utf8_length(text, (size_t)(end - text));
        if (*text == '\n' || (*text == ' ' && column + strcspn(text + 1, " \n") >= width)) {
            text_put(out, "\\l");
            has_lines = true;
            column = 0;
        } else if (*text == '"' || *text == '\\') {
            text_format(out, "\\%c", *text);
        } else if (*text == '&') {
            text_put(out, "&amp;");
        } else if (!size || (unsigned char)*text < ' ') {
            text_char(out, '?');
        } else {
            text_append(out, text, size);
        }
    }
    text_put(out, has_lines ? "\\l\"" : "\"");
}
