/*
 * gpujob: a CUDA program that does what it is told, one driver call or so for each command, on the
 * simulated driver or a real one.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "gpujob.h"

#define HISTORY_MAX 256

static const struct command *const tables[] = {
    context_commands, memory_commands, vmm_commands,     share_commands, work_commands,
    load_commands,    thread_commands, process_commands, tool_commands,  peer_commands,
};

static uint64_t history[HISTORY_MAX]; /* The first value of each reply. */
static size_t n_history;

static void print_help(void)
{
    puts(
        "usage: gpujob [COMMAND...]\n"
        "Runs the commands given, or else those on standard input, one a line. Each is answered\n"
        "by `ok VALUE...` or `error CODE NAME`. An error ends a run from arguments with status 1.\n"
        "Numbers may end in K, M or G, and $N is the first value of the Nth reply. Prefixes:\n"
        "  try             go on after an error\n"
        "  on N            run on thread N, which at first has no context\n"
        "  background      run on a new thread, until `join`\n"
        "Example: gpujob 'use 0' 'alloc 100M' 'launch 5' 'free $2'\n");
    for (size_t i = 0; i < GMD_COUNT(tables); i++) {
        for (const struct command *command = tables[i]; command->name; command++)
            printf("  %-16s%s\n", command->name, command->usage);
    }
}

static _Noreturn void refuse(const char *problem, const char *word)
{
    fprintf(stderr, "gpujob: %s: %s (see gpujob --help)\n", problem, word ? word : "nothing");
    exit(2);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; name && i < GMD_COUNT(tables); i++) {
        for (const struct command *command = tables[i]; command->name; command++) {
            if (strcmp(command->name, name) == 0)
                return command;
        }
    }
    refuse("no such command", name);
}

static uint64_t parse_number(const char *word)
{
    if (!word)
        refuse("not a number", word);
    if (word[0] == '$') {
        uint64_t index = strtoull(word + 1, NULL, 10) - 1;
        if (index >= n_history)
            refuse("no such reply", word);
        return history[index];
    }
    char *end;
    uint64_t number = strtoull(word, &end, 10);
    if (*end && gmd_parse_size(&number, word) < 0)
        refuse("not a number", word);
    return number;
}

static void print_reply(const struct step *step)
{
    if (step->result == CUDA_SUCCESS) {
        fputs("ok", stdout);
        for (size_t i = 0; i < step->n_out; i++)
            printf(" %" PRIu64, step->out[i]);
    } else {
        const char *name = NULL;
        cuGetErrorName(step->result, &name);
        printf("error %d %s", step->result, name ? name : "unknown");
    }
    putchar('\n');
    fflush(stdout);
}

static char *next_word(char **rest)
{
    return strtok_r(NULL, " \t\n", rest);
}

static bool take_prefix(char **word, char **rest, const char *prefix)
{
    if (!*word || strcmp(*word, prefix) != 0)
        return false;
    *word = next_word(rest);
    return true;
}

static bool run_line(char *line)
{
    char *rest;
    char *word = strtok_r(line, " \t\n", &rest);
    bool may_fail = take_prefix(&word, &rest, "try");
    bool in_background = take_prefix(&word, &rest, "background");
    uint64_t thread = 0;
    if (take_prefix(&word, &rest, "on")) {
        thread = parse_number(word);
        word = next_word(&rest);
    }

    struct step step = {.command = find_command(word)};
    for (size_t i = 0; (word = next_word(&rest)); i++) {
        if (i == JOB_ARGUMENTS_MAX)
            refuse("too many arguments", word);
        step.in[i] = parse_number(word);
    }

    if (in_background)
        step.result = job_run_in_background(&step);
    else if (thread)
        job_run_on_thread(&step, thread);
    else
        step.result = step.command->run(&step);
    if (n_history < HISTORY_MAX)
        history[n_history++] = step.out[0];
    print_reply(&step);
    return may_fail || step.result == CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        print_help();
        return 0;
    }
    char line[512];
    for (int i = 1; i < argc; i++) {
        snprintf(line, sizeof(line), "%s", argv[i]);
        if (!run_line(line))
            return 1;
    }
    while (argc == 1 && fgets(line, sizeof(line), stdin))
        run_line(line);
    return 0;
}
