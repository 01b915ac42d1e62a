// What the tool asks of the engine for `fmt`, `lsp` and `explain`.
//
// This header is private: it is not installed, and the library has none of its functions. So it can
// follow what editors need, which rewright.h, being permanent, could not.
//
// Nothing is kept between questions. Each reads the files that it needs afresh, so no answer is
// stale, and memory does not grow. An answer lasts until the context is next used. Where there is
// nothing to say, or the file is no text, it is all zeros; false is for a lack of memory.
#ifndef RW_EDITOR_EDITOR_H
#define RW_EDITOR_EDITOR_H

#include "rewright.h"

#define LIST_OF(Type)                                                                              \
    struct {                                                                                       \
        const Type *items;                                                                         \
        size_t count;                                                                              \
    }

// The text in the one style. NULL after a syntax error, which is in the context.
const char *editor_format(rw_context *context, const char *name, const void *data, size_t size);

// ---- Explanations whose summaries the tool joins ----

typedef struct RuleOutcome {
    const char *rule;
    const char *words; // "fired 3; refused 1 (users)"; NULL if it neither fired nor nearly did
    bool has_fired;
} RuleOutcome;

typedef struct Explained {
    const char *text; // without the summary
    const char *stage;
    LIST_OF(RuleOutcome) summary;
} Explained;

// As rw_pipeline_explain with RW_TEXT. False after an error, which is in the context.
bool editor_explain(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                    rw_graph *graph, const rw_host *host, void *user, const char *rule,
                    Explained *explained);

// ---- Places, as the Language Server Protocol counts them ----

// Both count from 0. A line ends in LF, CR or both, and `character` counts UTF-16 units.
typedef struct TextPosition {
    uint32_t line, character;
} TextPosition;

typedef struct TextRange {
    TextPosition start, end;
} TextRange;

// The byte offset in UTF-8 text. A position past the end of a line, or of the text, is that end.
size_t text_offset(const char *text, size_t size, TextPosition position);
TextPosition text_end_position(const char *text, size_t size);

// A file's name is its absolute path. An open file that has no path may have any other name.
typedef struct FileRange {
    const char *file;
    TextRange range;
} FileRange;

// ---- Questions ----

typedef struct OpenFile {
    const char *name;
    const char *text;
    size_t size;
} OpenFile;

// All that answers depend on, besides the disk. Each list of strings ends in NULL.
typedef struct Workspace {
    LIST_OF(OpenFile) open;      // each stands in for the file of its name
    const char *const *folders;  // of the project: where the files that import another are sought
    const char *const *includes; // as -I
    const char *const *definitions; // as -D, for the files that have the param
    const char *library;            // the folder under which the files of rules/ are named
    const rw_host *host;            // or NULL
    void *user;
} Workspace;

typedef struct Question {
    const Workspace *workspace;
    const char *file;
    TextPosition position; // for the questions that have one
} Question;

// The text of a built-in file, which need not be on disk. NULL for any other.
const char *editor_library_text(const Workspace *workspace, const char *file);

// ---- Errors and warnings ----

typedef struct ProblemNote {
    FileRange place;
    const char *message;
} ProblemNote;

typedef struct QuickFix {
    const char *title; // NULL if there is none
    TextRange range;
    const char *text;
} QuickFix;

typedef struct Problem {
    FileRange place; // in the file that was checked, or in one of the user's that it imports
    bool is_error;
    const char *message;
    LIST_OF(ProblemNote) notes;
    QuickFix fix;
} Problem;

typedef struct Checkup {
    bool (*keep_going)(void *user); // from the caller: asked often, and false ends the check
    void *user;
    bool was_stopped;
    LIST_OF(Problem) problems;
} Checkup;

// What `check` reports for the file and, if that has no error, what `test` does.
bool editor_check(rw_context *context, const Question *question, Checkup *checkup);

// ---- Help with typing ----

typedef enum WordKind {
    WORD_KEYWORD,
    WORD_CONSTANT,
    WORD_TYPE,
    WORD_VARIABLE,
    WORD_ARGUMENT,
    WORD_ATTRIBUTE,
    WORD_NAMESPACE,
    WORD_OP,
    WORD_FUNCTION,
    WORD_PATTERN,
    WORD_PARAM,
    WORD_RULE,
    WORD_TEST,
    WORD_FILE,
    WORD_FOLDER,
    WORD_KIND_COUNT,
} WordKind;

typedef struct Completion {
    const char *text;
    const char *detail; // or NULL
    WordKind kind;
} Completion;

typedef struct Completions {
    TextRange range; // what each replaces
    LIST_OF(Completion) list;
} Completions;

bool editor_complete(rw_context *context, const Question *question, Completions *completions);

typedef struct Hover {
    TextRange range;
    const char *text; // in the rule language
} Hover;

bool editor_hover(rw_context *context, const Question *question, Hover *hover);

typedef struct ParameterLabel {
    const char *name;
    uint32_t start, end; // bytes of its callee's label
    bool keyword_only;
} ParameterLabel;

// One overload of an op, or a pattern or function.
typedef struct CalleeLabel {
    const char *text;
    LIST_OF(ParameterLabel) parameters;
    size_t active; // the parameter that is being given, or their count if none is
} CalleeLabel;

typedef struct CallHelp {
    LIST_OF(CalleeLabel) overloads;
    size_t active; // the first that fits the arguments so far
} CallHelp;

bool editor_call_help(rw_context *context, const Question *question, CallHelp *help);

// ---- Names ----

typedef struct Reference {
    FileRange place;
    bool is_definition;
} Reference;

typedef LIST_OF(Reference) References;

bool editor_definitions(rw_context *context, const Question *question, References *references);
bool editor_references(rw_context *context, const Question *question, References *references);
// The same, within the question's file.
bool editor_highlights(rw_context *context, const Question *question, References *references);

typedef struct Renaming {
    const char *name;    // from the caller: the new one, or NULL to ask only for `range`
    const char *refusal; // or NULL
    TextRange range;     // of the name at the position
    References places;
} Renaming;

bool editor_rename(rw_context *context, const Question *question, Renaming *renaming);

typedef struct OutlineItem {
    const char *name;
    WordKind kind;
    FileRange whole;
    TextRange name_range;
} OutlineItem;

typedef LIST_OF(OutlineItem) Outline;

// The declarations of the question's file; with no file, those of the whole project.
bool editor_outline(rw_context *context, const Question *question, Outline *outline);

#endif
