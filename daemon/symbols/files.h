/* The jobs' binaries, one descriptor for each however many processes have loaded it. */
#ifndef GMD_DAEMON_SYMBOLS_FILES_H
#define GMD_DAEMON_SYMBOLS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "daemon/symbols/request.h"

/* All from the kernel but the build id, so a false claim only ever names a file of its own. */
struct gmd_file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t size_bytes;
    uint64_t modified_ns;
    struct gmd_build_id build_id;
};

struct gmd_file {
    LIST_ENTRY(gmd_file) link;
    struct gmd_file_identity identity;
    uint64_t number; /* Never 0, and never another file's. */
    size_t n_references;
    int fd;
};

#define GMD_FILES_MAX_SKIPPED 256U

struct gmd_files {
    LIST_HEAD(, gmd_file) all;
    size_t n_files;
    size_t max_files;
    uint64_t last_number;
    struct gmd_file_identity skipped[GMD_FILES_MAX_SKIPPED]; /* The newest ones. */
    size_t n_skipped;
};

/*
 * Takes over fd and gives a reference to its file. Returns 0, -EBADF unless it is a regular file
 * that is open for reading, -EMFILE or -ENOMEM.
 */
int gmd_files_adopt(struct gmd_files *files, int fd, const struct gmd_build_id *build_id,
                    struct gmd_file **out);
void gmd_files_release(struct gmd_files *files, struct gmd_file *file);

/* Remembers that the file harmed a child, also beyond its last reference. */
void gmd_files_skip(struct gmd_files *files, const struct gmd_file *file);
bool gmd_files_is_skipped(const struct gmd_files *files, const struct gmd_file *file);

#endif
