#include "cli/run/failure_capture.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/source/captures.h"
#include "cli/source/recorder.h"

#define KEPT 16
/* Under srun every rank keeps its own, and the oldest of those is the one that failed first. */
#define KEPT_IF_FRESH 256
#define FRESH_SECONDS 600

static char *state_folder(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (state && state[0] == '/')
        return gmd_sprintf("%s/gpumemd", state);
    return home && home[0] == '/' ? gmd_sprintf("%s/.local/state/gpumemd", home) : NULL;
}

/* A failure shows when the capture is opened. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static int is_kept_capture(const struct dirent *entry)
{
    return fnmatch("failed-[0-9]*T[0-9]*Z-*" GMD_CAPTURE_SUFFIX, entry->d_name, 0) == 0;
}

static void prune(const char *folder, const char *spared, time_t now)
{
    struct dirent **entries;
    int n_entries = scandir(folder, &entries, is_kept_capture, alphasort);

    for (int i = 0; i < n_entries; i++) {
        char *path = gmd_sprintf("%s/%s", folder, entries[i]->d_name);
        struct stat status;
        bool is_fresh = stat(path, &status) == 0 && now - status.st_mtime < FRESH_SECONDS;
        if (n_entries - i > (is_fresh ? KEPT_IF_FRESH : KEPT) && strcmp(path, spared) != 0)
            unlink(path);
        free(path);
        free(entries[i]);
    }
    if (n_entries >= 0)
        free(entries);
}

static int save(const char *path, const struct gmd_options *options, struct gmd_error *error)
{
    struct gmd_recorder recorder;
    int r = gmd_recorder_init(&recorder, path, options->max_size_bytes, error);
    if (r == 0)
        r = gmd_recorder_request(&recorder, options->socket, options->timeout_ns,
                                 &options->selector, true, error);
    if (r == 0)
        r = gmd_recorder_write(&recorder, error);
    gmd_recorder_deinit(&recorder);
    return r;
}

char *gmd_failure_capture_save(const struct gmd_options *options, struct gmd_error *error)
{
    char *folder = state_folder();
    if (!folder) {
        gmd_error_set(error, "neither XDG_STATE_HOME nor HOME names a folder");
        return NULL;
    }

    char stamp[32] = "";
    struct tm utc;
    time_t now = time(NULL);
    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    char *path = gmd_sprintf("%s/failed-%s-%.*s" GMD_CAPTURE_SUFFIX, folder, stamp,
                             (int)strcspn(options->selector.run, "/"), options->selector.run);

    make_folders(path);
    if (save(path, options, error) == 0) {
        prune(folder, path, now);
    } else {
        unlink(path);
        free(path);
        path = NULL;
    }
    free(folder);
    return path;
}
