#include "rewrite/plan/snowball.h"

enum {
    FEW_EDITS = 16,    // a smaller rewrite is in no line
    MOST_GROWTHS = 8,  // of a line, until it is first put off
    GROWTHS_A_TURN = 2 // from then on
};

// A line of rewrites. The nodes that its last one made, put in place or retyped all point to it.
typedef struct Line {
    uint32_t edits;   // of the largest
    uint32_t growths; // how many were larger than all before them
} Line;

static uint32_t count_edits(const Plan *plan) {
    uint32_t edits = plan->rewires.count + plan->retypes.count;
    for (uint32_t i = 0; i < plan->made.count; i++)
        edits += graph_input_count(plan->graph, plan->made.items[i]);
    return edits;
}

// NULL if it is in none.
static Line *line_of(const Plan *plan, NodeId node) {
    return node < plan->lines.count ? plan->lines.items[node] : NULL;
}

// The nodes through which a plan continues a line: those that it matches, and then the retyped.
static uint32_t count_taken(const Plan *plan) {
    return plan->matched.count + plan->retypes.count;
}

static Line *line_of_taken(const Plan *plan, uint32_t index) {
    if (index < plan->matched.count)
        return line_of(plan, plan->matched.items[index]);
    return line_of(plan, plan->retypes.items[index - plan->matched.count].node);
}

// The line with this plan at its end. It has no edits if the plan is in none.
static Line extended_line(const Plan *plan) {
    uint32_t edits = count_edits(plan);
    Line line = {0};
    if (edits < FEW_EDITS)
        return line;
    for (uint32_t i = 0; i < count_taken(plan); i++) {
        const Line *taken = line_of_taken(plan, i);
        if (taken && taken->edits > line.edits)
            line.edits = taken->edits;
        if (taken && taken->growths > line.growths)
            line.growths = taken->growths;
    }
    if (edits > line.edits)
        return (Line){edits, line.growths + 1};
    return line;
}

// If the line has had its turn, it is made ready for the next.
static bool ends_turn(Line *line) {
    if (!line || line->growths < MOST_GROWTHS)
        return false;
    line->growths = MOST_GROWTHS - GROWTHS_A_TURN;
    return true;
}

bool node_snowballs(Plan *plan, NodeId anchor) {
    return ends_turn(line_of(plan, anchor));
}

bool plan_snowballs(Plan *plan) {
    if (!plan->lines.count || extended_line(plan).growths <= MOST_GROWTHS)
        return false;
    for (uint32_t i = 0; i < count_taken(plan); i++)
        ends_turn(line_of_taken(plan, i));
    return true;
}

void plan_extend_line(Plan *plan) {
    Line extended = extended_line(plan);
    if (!extended.edits)
        return;
    Line *line = pool_copy(plan->analysis->pool, &extended, sizeof extended);
    VEC_COVER(plan->analysis->pool, plan->lines, plan->graph->nodes.count);
    for (uint32_t i = 0; i < plan->made.count; i++)
        plan->lines.items[plan->made.items[i]] = line;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        plan->lines.items[plan->pairs.items[i].new] = line;
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        plan->lines.items[plan->retypes.items[i].node] = line;
}
