// Prints the digest of each rule file that is named, one a line, for test_fmt.py.
#include <rewright.h>
#include <stdio.h>

int main(int count, char **paths) {
    rw_context *context = rw_context_new();
    bool fine = true;
    for (int i = 1; fine && i < count; i++) {
        rw_rules *rules = rw_rules_new(context);
        fine = rw_rules_add_file(context, rules, paths[i]) &&
               rw_rules_compile(context, rules, NULL, NULL);
        (void)puts(fine ? rw_rules_digest(rules) : rw_context_messages(context));
        rw_rules_free(rules);
    }
    rw_context_free(context);
    return !fine;
}
