/*
 * A file that will take another's name, in one step. Until then it has no name where the file
 * system allows that, so a crash leaves nothing behind. Errors are negative errnos.
 */
#ifndef GMD_CLI_SOURCE_REPLACEMENT_H
#define GMD_CLI_SOURCE_REPLACEMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero means none. */
struct gmd_replacement {
    char *path; /* Of the file to replace, with no symbolic link. */
    char *own_path;
    bool has_name;
    int fd;
    uint64_t size_bytes;
};

/* Writes all of it, at the file's offset. */
int gmd_write_all(int fd, const uint8_t *data, size_t size_bytes);

/* old_fd is open on path. The new file gets its mode, owner and lock. */
int gmd_replacement_open(struct gmd_replacement *replacement, const char *path, int old_fd);

/* After a failure of either of these there is no replacement, and the old file is as it was. */
int gmd_replacement_write(struct gmd_replacement *replacement, const uint8_t *data,
                          size_t size_bytes);
/* Closes *fd, which is the old file's, and puts the new file's there. */
int gmd_replacement_commit(struct gmd_replacement *replacement, int *fd);

void gmd_replacement_discard(struct gmd_replacement *replacement);

#endif
