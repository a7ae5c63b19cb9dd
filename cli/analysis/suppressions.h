/* Rules that quiet known leaks. docs/user/stacks.md gives the format. */
#ifndef GMD_CLI_ANALYSIS_SUPPRESSIONS_H
#define GMD_CLI_ANALYSIS_SUPPRESSIONS_H

#include "cli/base/base.h"

struct gmd_suppression;

/* Zero means no rules. */
struct gmd_suppressions {
    struct gmd_suppression *rules;
    size_t n_rules;
    size_t capacity;
    bool has_defaults;
};

/* Reads the files that the options name. Call gmd_suppressions_deinit even if this fails. */
int gmd_suppressions_init(struct gmd_suppressions *suppressions, const struct gmd_options *options,
                          struct gmd_error *error);
void gmd_suppressions_deinit(struct gmd_suppressions *suppressions);

/* Adds a file's rules. Returns 0, or a negative errno with the line and the cause in error. */
int gmd_suppressions_read(struct gmd_suppressions *suppressions, FILE *file, const char *name,
                          struct gmd_error *error);

/* How much of an answer of `leaks` is needed. */
struct gmd_leak_choice {
    size_t top;            /* The groups after so many, and after the first, are only summed. */
    bool lists_suppressed; /* Else only the first of each rule, and "n_suppressed". */
    bool only_growth;      /* Drops the other groups, and their bytes. */
};

/*
 * Moves the groups that match, which may be packed, to "suppressed", each with its "rule", and
 * their bytes from "bytes" to "suppressed_bytes". The defaults excuse what is kept until exit, not
 * growth. Only a rule of the user's takes a cache out of "unseen_bytes". Of the omitted groups,
 * "n_omitted_growing" grow as the first does: as tensors, or not. Returns 0 or -EPROTO.
 */
int gmd_suppressions_apply(const struct gmd_suppressions *suppressions, json_object *answer,
                           struct gmd_leak_choice choice, struct gmd_error *error);

#endif
