// Each program draws its own weights for the statements, so that some are nearly all views, some
// have few writes, and some many.
#include "tests/storages/programs.h"

#include "tests/storages/model.h"

enum { MOST_STATEMENTS = 200, MOST_ARGUMENTS = 3 };
enum {
    INFERENCE = 1 << PROGRAM_INFERENCE,
    PRE_GRAD = INFERENCE | 1 << PROGRAM_TRAINING,
    NO_GRADIENTS = INFERENCE | 1 << PROGRAM_FUNCTIONAL,
    ANY = PRE_GRAD | NO_GRADIENTS,
};

typedef enum Gives { GIVES_TENSOR, GIVES_NOTHING, GIVES_ONE_ITEM, GIVES_TWO_ITEMS } Gives;

// `arguments` has a letter for each: a Tensor, an Input, a Pair of tensors, `Out=` a tensor, the
// Shape, or the Number. One that ends a pattern takes the latest result that starts one.
typedef struct Statement {
    const char *target, *arguments;
    int64_t number;
    unsigned kinds;
    Gives gives;
    bool starts_pattern, ends_pattern;
} Statement;

static const Statement statements[] = {
    {"aten::neg", "T", .kinds = ANY, .starts_pattern = true},
    {"aten::rand_like", "T", .kinds = ANY, .starts_pattern = true},
    {"aten::mul", "TN", 5, .kinds = ANY, .starts_pattern = true},
    {"aten::add", "TT", .kinds = ANY, .ends_pattern = true},
    {"aten::mul", "TT", .kinds = ANY, .ends_pattern = true},
    {"aten::mul", "TN", 4, .kinds = ANY, .ends_pattern = true},
    {"aten::mul_", "TN", 7, .kinds = PRE_GRAD, .ends_pattern = true},
    {"aten::clone", "T", .kinds = ANY},
    {"aten::threshold", "TNN", 0, .kinds = ANY},
    {"aten::mul", "TN", 1, .kinds = ANY},
    {"aten::mul", "TN", 2, .kinds = ANY},
    {"aten::mul", "TN", 6, .kinds = ANY},
    {"aten::mul", "TN", 11, .kinds = ANY},
    {"aten::mul", "TN", 12, .kinds = ANY},
    {"aten::mul", "TN", 13, .kinds = ANY},
    {"aten::detach", "T", .kinds = ANY},
    {"aten::alias", "T", .kinds = ANY},
    {"aten::view", "TS", .kinds = ANY},
    {"aten::contiguous", "T", .kinds = PRE_GRAD},
    {"aten::positive", "T", .kinds = PRE_GRAD},
    {"aten::split", "TN", 4, .kinds = NO_GRADIENTS, .gives = GIVES_ONE_ITEM},
    {"aten::broadcast_tensors", "P", .kinds = PRE_GRAD, .gives = GIVES_TWO_ITEMS},
    {"aten::add_", "TT", .kinds = PRE_GRAD},
    {"aten::copy_", "IT", .kinds = NO_GRADIENTS},
    {"aten::add", "TTO", .kinds = INFERENCE},
    {"operator.setitem", "TNN", 0, .kinds = PRE_GRAD, .gives = GIVES_NOTHING},
    {"aten::_foreach_add_", "PN", 1, .kinds = PRE_GRAD, .gives = GIVES_NOTHING},
    {"model::accumulate", "TT", .kinds = INFERENCE, .gives = GIVES_NOTHING},
    {"model::undeclared", "T", .kinds = INFERENCE},
};
enum { STATEMENTS = sizeof statements / sizeof *statements };

typedef struct Writer {
    rw_context *context;
    Program program;
    const char *type;
    uint64_t state;
    uint32_t weights[STATEMENTS], total_weight;
    rw_node tensors[INPUTS + MOST_STATEMENTS], started[MOST_STATEMENTS];
    uint32_t tensor_count, started_count;
} Writer;

// A number below the limit, from a linear congruential generator's high bits.
static uint32_t draw(Writer *writer, uint32_t limit) {
    writer->state = writer->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((writer->state >> 32) * limit >> 32);
}

static void draw_weights(Writer *writer) {
    for (size_t i = 0; i < STATEMENTS; i++) {
        uint32_t root = 1 + draw(writer, 32);
        bool is_allowed = statements[i].kinds & 1U << writer->program.kind;
        if (is_allowed && draw(writer, 3) > 0)
            writer->weights[i] = root * root * root;
    }
    writer->weights[0]++;
    for (size_t i = 0; i < STATEMENTS; i++)
        writer->total_weight += writer->weights[i];
}

static const Statement *draw_statement(Writer *writer) {
    uint32_t place = draw(writer, writer->total_weight);
    size_t index = 0;
    while (place >= writer->weights[index])
        place -= writer->weights[index++];
    return &statements[index];
}

static rw_value node_value(rw_node node) {
    return (rw_value){.kind = RW_NODE, .as.node = node};
}

static rw_value int_value(int64_t number) {
    return (rw_value){.kind = RW_INT, .as.integer = number};
}

// Mostly a recent one.
static rw_value draw_tensor(Writer *writer) {
    static const uint32_t reaches[] = {2, 5, 40};
    uint32_t back = draw(writer, reaches[draw(writer, 3)]) % writer->tensor_count;
    return node_value(writer->tensors[writer->tensor_count - 1 - back]);
}

static rw_value draw_argument(Writer *writer, char letter, int64_t number, rw_value pair[2]) {
    switch (letter) {
    case 'N':
        return int_value(number);
    case 'I':
        return node_value(writer->tensors[draw(writer, INPUTS)]);
    case 'S':
    case 'P':
        for (size_t i = 0; i < 2; i++)
            pair[i] = letter == 'S' ? int_value(4) : draw_tensor(writer);
        return (rw_value){.kind = RW_LIST, .count = 2, .as.items = pair};
    default:
        return draw_tensor(writer);
    }
}

static rw_node add(Writer *writer, rw_call call, const char *type, unsigned flags) {
    return rw_graph_add(writer->context, writer->program.graph, &call, NULL, type, flags);
}

static rw_node add_call(Writer *writer, const Statement *statement) {
    static const char *const out[] = {"out"};
    rw_value arguments[MOST_ARGUMENTS], pair[2];
    rw_call call = {RW_FUNCTION, statement->target, .arguments = arguments, .keywords = out};
    for (const char *letter = statement->arguments; *letter; letter++) {
        arguments[call.count++] = draw_argument(writer, *letter, statement->number, pair);
        call.keyword_count += *letter == 'O';
    }
    if (statement->ends_pattern && writer->started_count)
        arguments[0] = node_value(writer->started[--writer->started_count]);
    return add(writer, call, statement->gives == GIVES_TENSOR ? writer->type : NULL, 0);
}

static void add_statement(Writer *writer) {
    const Statement *statement = draw_statement(writer);
    rw_node node = add_call(writer, statement);
    if (statement->gives == GIVES_NOTHING)
        return;
    if (statement->gives != GIVES_TENSOR) {
        uint32_t item = draw(writer, statement->gives == GIVES_TWO_ITEMS ? 2 : 1);
        rw_value arguments[] = {node_value(node), int_value(item)};
        rw_call pick = {RW_FUNCTION, "operator.getitem", .count = 2, .arguments = arguments};
        node = add(writer, pick, writer->type, 0);
    }
    if (statement->starts_pattern)
        writer->started[writer->started_count++] = node;
    if (!statement->starts_pattern || draw(writer, 4) == 0)
        writer->tensors[writer->tensor_count++] = node;
}

Program program_generate(rw_context *context, uint64_t seed) {
    static const uint32_t lengths[] = {6, 15, 40, MOST_STATEMENTS};
    Writer writer = {.context = context, .state = (seed ^ seed << 23) * 0x9E3779B97F4A7C15U};
    writer.program.graph = rw_graph_new(context);
    writer.program.kind = (ProgramKind)draw(&writer, PROGRAM_KINDS);
    writer.program.has_disjoint_inputs = draw(&writer, 3) == 0;
    bool trains = writer.program.kind == PROGRAM_TRAINING;
    writer.type = trains ? "f32[4, 4][4, 1]cpu" : "f32[4, 4][4, 1]cpu nograd";
    draw_weights(&writer);

    unsigned flags = writer.program.has_disjoint_inputs ? RW_DISJOINT : 0;
    for (size_t i = 0; i < INPUTS; i++)
        writer.tensors[writer.tensor_count++] =
            add(&writer, (rw_call){.form = RW_INPUT}, writer.type, flags);
    for (uint32_t left = lengths[draw(&writer, 4)]; left; left--)
        add_statement(&writer);

    rw_value outputs[OUTPUTS];
    for (size_t i = 0; i < OUTPUTS; i++)
        outputs[i] = draw_tensor(&writer);
    rw_value all = {.kind = RW_TUPLE, .count = OUTPUTS, .as.items = outputs};
    add(&writer, (rw_call){RW_OUTPUT, .count = 1, .arguments = &all}, NULL, 0);
    return writer.program;
}
