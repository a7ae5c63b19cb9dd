/*
 * A file that appears whole or not at all: it is written under another name and then renamed, so
 * a failure or a signal leaves what was there before. One at a time.
 */
#ifndef GMD_CLI_EXPORT_OUTPUT_H
#define GMD_CLI_EXPORT_OUTPUT_H

#include "cli/base/options.h"

struct gmd_output {
    FILE *file;
    const char *name; /* Borrowed; as the user wrote it. */
    char *path;       /* With links followed. NULL, as is draft, for a stream or a device. */
    char *draft;
};

/*
 * Opens options->output, or stdout if that is NULL or "-". Refuses a file that --file reads.
 * Returns 0, or a negative errno with error filled in and nothing to close.
 */
int gmd_output_open(struct gmd_output *output, const struct gmd_options *options,
                    struct gmd_error *error);

/* r is the result so far: keeps the file if it is 0 and every write succeeded. Returns the new r.
 */
int gmd_output_close(struct gmd_output *output, int r, struct gmd_error *error);

#endif
