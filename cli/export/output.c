#include "cli/export/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/common.h"
#include "proto/proto.h"

static const char *volatile open_draft;

static void on_signal(int signal_number)
{
    if (open_draft)
        unlink(open_draft);
    raise(signal_number);
}

static void remove_draft_on_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};

    for (size_t i = 0; i < GMD_COUNT(signals); i++) {
        struct sigaction old;
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
    }
}

static void remove_draft_at_exit(void)
{
    if (open_draft)
        unlink(open_draft);
}

static int explain_errno(const struct gmd_output *output, struct gmd_error *error)
{
    int code = errno ? errno : EIO;
    return GMD_FAIL(error, -code, "cannot write %s: %s", output->name, strerror(code));
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A capture may be the only record of a week's run, so it is known by its first bytes too. */
static bool is_input(const struct gmd_options *options, const struct stat *target)
{
    for (size_t i = 0; i < options->files.n_items; i++) {
        const char *path = options->files.items[i];
        struct stat input;
        if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(path, &input)) == 0 &&
            is_same_file(&input, target))
            return true;
    }
    char magic[GMD_CAPTURE_MAGIC_BYTES] = "";
    int fd = open(options->output, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_capture = read(fd, magic, sizeof(magic)) == sizeof(magic) &&
                      memcmp(magic, GMD_CAPTURE_MAGIC, sizeof(magic)) == 0;
    close(fd);
    return is_capture;
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static int open_draft_file(struct gmd_output *output, mode_t mode, struct gmd_error *error)
{
    output->path = realpath(output->name, NULL);
    if (!output->path)
        output->path = gmd_must(strdup(output->name));
    const char *slash = strrchr(output->path, '/');
    output->draft = gmd_sprintf("%.*s.gpumemctl-XXXXXX",
                                slash ? (int)(slash + 1 - output->path) : 0, output->path);

    remove_draft_on_signals();
    int fd = mkostemp(output->draft, O_CLOEXEC);
    if (fd < 0) {
        int r = explain_errno(output, error);
        free(output->path);
        free(output->draft);
        return r;
    }
    open_draft = output->draft;
    atexit(remove_draft_at_exit);
    fchmod(fd, mode); /* Some file systems have no modes. */
    output->file = gmd_must(fdopen(fd, "w"));
    return 0;
}

int gmd_output_open(struct gmd_output *output, const struct gmd_options *options,
                    struct gmd_error *error)
{
    struct stat target;
    struct stat standard;

    signal(SIGXFSZ, SIG_IGN);
    *output = (struct gmd_output){.file = stdout, .name = options->output};
    if (!output->name || strcmp(output->name, "-") == 0)
        return 0;
    if (stat(output->name, &target) < 0)
        return errno == ENOENT ? open_draft_file(output, new_file_mode(), error)
                               : explain_errno(output, error);

    if (S_ISREG(target.st_mode) && is_input(options, &target))
        return GMD_FAIL(error, -EEXIST, "%s is a capture; choose another name for the output",
                        output->name);
    if (fstat(STDOUT_FILENO, &standard) == 0 && is_same_file(&standard, &target))
        return 0;
    if (!S_ISREG(target.st_mode)) {
        output->file = fopen(output->name, "we");
        return output->file ? 0 : explain_errno(output, error);
    }
    if (access(output->name, W_OK) < 0)
        return explain_errno(output, error);
    return open_draft_file(output, target.st_mode & 0777, error);
}

int gmd_output_close(struct gmd_output *output, int r, struct gmd_error *error)
{
    /* main checks stdout. */
    if (output->file == stdout)
        return r;

    if (r == 0 && (fflush(output->file) != 0 || ferror(output->file) ||
                   (output->draft && fsync(fileno(output->file)) < 0 && errno != EINVAL)))
        r = explain_errno(output, error);
    if (fclose(output->file) != 0 && r == 0)
        r = explain_errno(output, error);
    if (r == 0 && output->draft && rename(output->draft, output->path) < 0)
        r = explain_errno(output, error);
    if (r < 0 && output->draft)
        unlink(output->draft);

    open_draft = NULL;
    free(output->draft);
    free(output->path);
    return r;
}
