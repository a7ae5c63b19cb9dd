/* gpumemctl: reads the command line and calls one command. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands/complete.h"
#include "cli/commands/table.h"
#include "cli/render/screen.h"

struct command_line {
    const struct gmd_command *command;
    struct gmd_options options;
};

static int take_operand(struct command_line *line, char *word)
{
    if (!line->command && strcmp(word, "help") == 0) {
        line->options.given |= GMD_OPT(HELP);
    } else if (!line->command) {
        line->command = gmd_command_find(word);
        if (!line->command)
            return gmd_usage_error(NULL, "unknown command '%s'", word);
    } else if (line->command == &gmd_command_stacks && strcmp(word, "diff") == 0) {
        line->command = &gmd_command_diff;
    } else {
        gmd_words_add(&line->options.operands, word);
    }
    return GMD_EXIT_OK;
}

static int read_words(struct command_line *line, char **words)
{
    bool options_ended = false;

    while (*words) {
        if (!options_ended && strcmp(*words, "--") == 0) {
            options_ended = true;
            words++;
        } else if (!options_ended && (*words)[0] == '-' && (*words)[1]) {
            struct gmd_error error;
            int n_words = gmd_options_take(&line->options, words, &error);
            if (n_words < 0)
                return gmd_usage_error(line->command, "%s", error.message);
            words += n_words;
        } else {
            options_ended |= line->command && line->command->operands == GMD_OPERANDS_PROGRAM;
            int status = take_operand(line, *words++);
            if (status != GMD_EXIT_OK)
                return status;
        }
    }
    return GMD_EXIT_OK;
}

static int take_pid(const struct gmd_command *command, struct gmd_options *options,
                    const char *word)
{
    bool wants_pid = command->operands == GMD_OPERANDS_PID && !options->selector.pid;
    if (wants_pid && gmd_options_set_pid(options, word))
        return GMD_EXIT_OK;

    bool is_path = (command->options & GMD_OPT(FILE)) && access(word, F_OK) == 0;
    return gmd_usage_error(command, "'%s' is %s%s", word,
                           wants_pid ? "not a PID" : "one argument too many",
                           is_path ? "; put ./ before a capture whose name is a number" : "");
}

static int take_capture(const struct gmd_command *command, struct gmd_options *options, char *word)
{
    /* Reading says what is wrong with a word that looks like a path. */
    if (!strpbrk(word, "./") && strcmp(word, "-") != 0 && access(word, F_OK) < 0)
        return gmd_usage_error(command, "'%s' is not a PID, and no file has that name%s", word,
                               command->options & GMD_OPT(JOB) ? "; a job needs --job" : "");
    gmd_words_add(&options->files, word);
    options->given |= GMD_OPT(FILE);
    return GMD_EXIT_OK;
}

/* Only its spelling makes a word a PID, so a file that comes or goes changes no meaning. */
static int take_pid_and_captures(const struct gmd_command *command, struct gmd_options *options)
{
    int status = GMD_EXIT_OK;

    for (size_t i = 0; status == GMD_EXIT_OK && i < options->operands.n_items; i++) {
        char *word = options->operands.items[i];
        if ((command->options & GMD_OPT(FILE)) && word[strspn(word, "0123456789")])
            status = take_capture(command, options, word);
        else
            status = take_pid(command, options, word);
    }
    if (status == GMD_EXIT_OK && GMD_GIVEN(options, FILE) && GMD_GIVEN(options, SOCKET))
        return gmd_usage_error(command, "give a capture or --socket, not both");
    return status;
}

static int check_usage(const struct gmd_command *command, struct gmd_options *options)
{
    uint64_t foreign = options->given & ~(command->options | GMD_OPTS_GLOBAL);
    if (foreign)
        return gmd_usage_error(command, "%s has no option --%s", command->name,
                               gmd_options_first_name(foreign));
    if (options->by == GMD__GROUPING__GROUPING_ROLE && !GMD_GIVEN(options, SPACE) &&
        command->options & GMD_OPT(SPACE))
        options->space = GMD__SPACE__SPACE_TENSOR;
    if (command->operands == GMD_OPERANDS_PROGRAM || command->operands == GMD_OPERANDS_OWN)
        return GMD_EXIT_OK;
    return take_pid_and_captures(command, options);
}

static int dispatch(struct command_line *line)
{
    if (GMD_GIVEN(&line->options, HELP)) {
        gmd_command_print_help(stdout, line->command);
        return GMD_EXIT_OK;
    }
    if (GMD_GIVEN(&line->options, VERSION)) {
        puts("gpumemctl " GMD_VERSION);
        return GMD_EXIT_OK;
    }
    if (!line->command) {
        gmd_command_print_help(stderr, NULL);
        return GMD_EXIT_USAGE;
    }
    int status = check_usage(line->command, &line->options);
    return status != GMD_EXIT_OK ? status : line->command->main(&line->options);
}

/*
 * Else a socket or a capture would get a closed stream's number, and with it our messages. A job
 * still finds the stream closed, and writing to it still fails.
 */
static void occupy_closed_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    struct command_line line = {0};

    if (argc > 1 && strcmp(argv[1], GMD_COMPLETE_COMMAND) == 0) {
        gmd_complete(argv + 2);
        return GMD_EXIT_OK;
    }

    occupy_closed_streams();
    gmd_screen_setup();
    gmd_options_init(&line.options);

    int status = read_words(&line, argv + (argc > 0));
    if (status == GMD_EXIT_OK)
        status = dispatch(&line);
    gmd_options_deinit(&line.options);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        gmd_say("cannot write the answer: %s", strerror(errno));
        return GMD_EXIT_FAILURE;
    }
    return status;
}
