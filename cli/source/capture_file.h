/*
 * A capture file that stays under a size. When it is three quarters full, a replacement is begun
 * beside it: the state so far with a thinned timeline, and from then on every event, as in the file
 * itself. When the file is full, the replacement takes its name. So the name always holds a capture
 * that opens, and the newest events are never thinned. One thread at a time may use it.
 */
#ifndef GMD_CLI_SOURCE_CAPTURE_FILE_H
#define GMD_CLI_SOURCE_CAPTURE_FILE_H

#include "cli/source/replacement.h"
#include "common/buffer.h"
#include "model/feed.h"

struct gmd_capture_file {
    char *path; /* "-" for stdout. */
    int fd;
    bool made_file;
    uint64_t size_bytes;
    uint64_t max_bytes; /* UINT64_MAX for a stream, which cannot be written again. */
    struct gmd_thinning thinning;

    struct gmd_thinner *thinner; /* NULL for a stream. */
    struct gmd_replacement next;
    struct gmd_thinning next_thinning;
    uint64_t n_bytes_to_retry; /* Of events, after thinning has failed. */
    bool is_behind;            /* The file is full, and lacks events that the thinner has. */
    struct gmd_error cause;    /* Of that. */
};

/* By "-" or by another name, such as /dev/stdout. Nothing else may then be written there. */
bool gmd_capture_goes_to_stdout(const char *path);

/*
 * Opens the file, with mode 0600 if it is new, and leaves its contents. max_bytes 0 means the
 * default, or no bound for a stream. Call gmd_capture_file_deinit even if this fails.
 */
int gmd_capture_file_init(struct gmd_capture_file *file, const char *path, uint64_t max_bytes,
                          struct gmd_error *error);
/* Removes a file that it made and never wrote to. */
void gmd_capture_file_deinit(struct gmd_capture_file *file);

/* Empties the file. */
int gmd_capture_file_begin(struct gmd_capture_file *file, struct gmd_error *error);

/* Takes the whole events from the front of the buffer. */
int gmd_capture_file_write(struct gmd_capture_file *file, struct gmd_buffer *bytes,
                           struct gmd_error *error);

/* Closes the file. Returns r if that is an error already, and then leaves error as it is. */
int gmd_capture_file_finish(struct gmd_capture_file *file, int r, struct gmd_error *error);

#endif
