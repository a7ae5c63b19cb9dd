/*
 * Writes the daemon's stream to a capture file. A file that exists keeps its contents until
 * gmd_recorder_write, so nothing is lost when the recording never begins.
 */
#ifndef GMD_CLI_SOURCE_RECORDER_H
#define GMD_CLI_SOURCE_RECORDER_H

#include <stdatomic.h>

#include "cli/source/capture_file.h"
#include "cli/source/connection.h"

struct gmd_recorder {
    struct gmd_connection connection;
    struct gmd_buffer pending;
    struct gmd_capture_file file;
    int wake_fd;
    bool is_live; /* Events follow the state. */
    bool has_all;
    atomic_bool should_stop;
};

/*
 * Expands %h (host), %p (pid), %r (rank) and %% into heap text. Returns NULL with error filled in
 * for any other use of %.
 */
char *gmd_capture_path(const char *pattern, uint32_t pid, uint32_t rank, struct gmd_error *error);

/* Opens the file as gmd_capture_file_init does. Call gmd_recorder_deinit even if this fails. */
int gmd_recorder_init(struct gmd_recorder *recorder, const char *path, uint64_t max_bytes,
                      struct gmd_error *error);
/* Removes a file that it made and never wrote to. */
void gmd_recorder_deinit(struct gmd_recorder *recorder);

/* Once this has returned 0, the daemon is recording. */
int gmd_recorder_request(struct gmd_recorder *recorder, const char *socket, uint64_t timeout_ns,
                         const Gmd__Selector *selector, bool state_only, struct gmd_error *error);

/* Replaces the file's contents, and writes until the capture ends. Then it hangs up. */
int gmd_recorder_write(struct gmd_recorder *recorder, struct gmd_error *error);

/* Has the capture end soon. Safe in another thread and in a signal handler. */
void gmd_recorder_stop(struct gmd_recorder *recorder);

#endif
