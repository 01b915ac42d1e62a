// Rewrites random programs, and compares each with its original on a model of storage.
//
//     storages RULES FIRST_SEED END_SEED
//
// It fails if a program differs, or if a rule never fired.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/storages/model.h"
#include "tests/storages/programs.h"

enum { RULES = 16, MOST_SHOWN = 3, CALLERS = 2 };

static const char *const mode_names[] = {
    [RW_MUTATION_BARRIER] = "barrier",
    [RW_MUTATION_PRECISE] = "precise",
    [RW_MUTATION_OFF] = "off",
};

typedef struct Trials {
    rw_context *context;
    rw_pipeline *pipeline;
    char fired[RULES][32];
    size_t fired_count;
    uint64_t rewrites[RW_MUTATION_OFF + 1], differences;
} Trials;

static void require(const Trials *trials, bool succeeded) {
    if (succeeded)
        return;
    (void)fputs(rw_context_messages(trials->context), stderr);
    exit(2);
}

static void note_fired(Trials *trials, const char *rule) {
    for (size_t i = 0; i < trials->fired_count; i++)
        if (strcmp(trials->fired[i], rule) == 0)
            return;
    if (trials->fired_count < RULES)
        (void)snprintf(trials->fired[trials->fired_count++], sizeof *trials->fired, "%s", rule);
}

static void rewrite(Trials *trials, const Program *program, rw_mutation mode) {
    rw_context *context = trials->context;
    rw_stage stage = program->kind == PROGRAM_FUNCTIONAL ? RW_POST_GRAD : RW_PRE_GRAD;
    require(trials, rw_pipeline_configure(context, trials->pipeline, stage, mode, 0));
    rw_result *result =
        rw_pipeline_run(context, trials->pipeline, stage, program->graph, NULL, NULL);
    require(trials, result && rw_graph_verify(context, program->graph));
    const char *rule = NULL;
    uint64_t count = 0;
    for (size_t i = 0; (rule = rw_result_fired(result, i, &count)); i++) {
        note_fired(trials, rule);
        trials->rewrites[mode] += count;
    }
    rw_result_free(result);
    rw_context_clear(context);
}

static void show(const Trials *trials, uint64_t seed, const rw_graph *rewritten) {
    Program original = program_generate(trials->context, seed);
    (void)puts(rw_graph_write(trials->context, original.graph, NULL));
    (void)puts(rw_graph_write(trials->context, rewritten, NULL));
    rw_graph_free(original.graph);
}

static void try_mode(Trials *trials, uint64_t seed, Program program, rw_mutation mode) {
    bool trains = program.kind == PROGRAM_TRAINING;
    const Caller callers[CALLERS] = {
        {.wants_gradients = trains},
        {.wants_gradients = trains, .shares_inputs = !program.has_disjoint_inputs},
    };
    Observation before[CALLERS];
    require(trials, rw_graph_verify(trials->context, program.graph));
    for (size_t i = 0; i < CALLERS; i++)
        before[i] = model_run(trials->context, program.graph, callers[i]);
    rewrite(trials, &program, mode);

    for (size_t i = 0; i < CALLERS; i++) {
        Observation after = model_run(trials->context, program.graph, callers[i]);
        const char *difference = observations_differ(&before[i], &after);
        if (!difference)
            continue;
        (void)printf("seed %" PRIu64 ", %s, %zu nodes, inputs %s: %s\n", seed, mode_names[mode],
                     (size_t)rw_graph_previous(program.graph, 0),
                     callers[i].shares_inputs ? "shared" : "apart", difference);
        if (trials->differences++ < MOST_SHOWN)
            show(trials, seed, program.graph);
        break;
    }
    rw_graph_free(program.graph);
}

static void try_seed(Trials *trials, uint64_t seed) {
    Program program = program_generate(trials->context, seed);
    if (program.kind == PROGRAM_FUNCTIONAL) {
        try_mode(trials, seed, program, RW_MUTATION_OFF);
        return;
    }
    try_mode(trials, seed, program, RW_MUTATION_BARRIER);
    try_mode(trials, seed, program_generate(trials->context, seed), RW_MUTATION_PRECISE);
}

static void load_rules(Trials *trials, const char *path) {
    rw_context *context = trials->context;
    rw_rules *rules = rw_rules_new(context);
    require(trials, rw_rules_add_file(context, rules, path));
    require(trials, rw_rules_compile(context, rules, NULL, NULL));
    trials->pipeline = rw_pipeline_new(context);
    require(trials, rw_pipeline_add_rules(context, trials->pipeline, RW_PRE_GRAD, rules));
    require(trials, rw_pipeline_add_rules(context, trials->pipeline, RW_POST_GRAD, rules));
    rw_rules_free(rules);
}

int main(int count, char **arguments) {
    if (count != 4) {
        (void)fputs("usage: storages RULES FIRST_SEED END_SEED\n", stderr);
        return 2;
    }
    Trials trials = {.context = rw_context_new()};
    load_rules(&trials, arguments[1]);
    uint64_t end = strtoull(arguments[3], NULL, 10);
    for (uint64_t seed = strtoull(arguments[2], NULL, 10); seed < end; seed++)
        try_seed(&trials, seed);

    for (rw_mutation mode = RW_MUTATION_BARRIER; mode <= RW_MUTATION_OFF; mode++)
        (void)printf("%s: %" PRIu64 " rewrites\n", mode_names[mode], trials.rewrites[mode]);
    (void)printf("%zu of %d rules fired, and %" PRIu64 " runs differ\n", trials.fired_count, RULES,
                 trials.differences);
    rw_pipeline_free(trials.pipeline);
    rw_context_free(trials.context);
    return trials.differences || trials.fired_count < RULES;
}
