/* The default limits of the configuration file. */
#ifndef GMD_DAEMON_CORE_LIMIT_RULES_H
#define GMD_DAEMON_CORE_LIMIT_RULES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"
#include "common/limit_settings.h"
#include "common/units.h"

#define GMD_RULES_MAX 128U
#define GMD_RULE_SUBJECT_BYTES 256U

/* On one GPU. 0 means none. */
struct gmd_limit {
    uint64_t memory_bytes;
    uint32_t sm_percent;
};

static inline struct gmd_limit gmd_limit_lower(struct gmd_limit a, struct gmd_limit b)
{
    return (struct gmd_limit){gmd_lower_limit(a.memory_bytes, b.memory_bytes),
                              (uint32_t)gmd_lower_limit(a.sm_percent, b.sm_percent)};
}

enum gmd_rule_kind {
    GMD_RULE_USER,   /* Its subject is a user's name or number, or "*"; */
    GMD_RULE_JOB,    /* "slurm", "pod" or "container"; */
    GMD_RULE_CGROUP, /* or a pattern. */
    GMD_N_RULE_KINDS,
};

/* A forgotten unit would have every allocation of the running jobs refused. */
#define GMD_TINY_LIMIT_PROBLEM                                                                     \
    "is under 1 MiB; a number with no unit is bytes, so write it as in 20G"

static inline bool gmd_memory_limit_is_tiny(uint64_t bytes)
{
    return bytes > 0 && bytes < GMD_MIB;
}

struct gmd_rule {
    enum gmd_rule_kind kind;
    char subject[GMD_RULE_SUBJECT_BYTES];
    uint32_t uid; /* Set by gmd_rules_find_users. */
    unsigned line;
    struct gmd_limit limit;
};

struct gmd_rules {
    struct gmd_rule items[GMD_RULES_MAX];
    size_t n_items;
    bool has_cgroups;
};

/* Its key in the file. */
const char *gmd_rule_key(enum gmd_rule_kind kind);

/* Adds "SUBJECT [memory=SIZE] [sm=PERCENT]"; text is changed. Returns 0 or -EINVAL. */
__attribute__((warn_unused_result)) int gmd_rules_add(struct gmd_rules *rules,
                                                      enum gmd_rule_kind kind, char *text,
                                                      unsigned line, struct gmd_error *error);

/* Looks the names up. path is for messages. Returns 0 or -EINVAL. */
__attribute__((warn_unused_result)) int
gmd_rules_find_users(struct gmd_rules *rules, const char *path, struct gmd_error *error);

void gmd_rules_print(const struct gmd_rules *rules, FILE *out);

/* The user's own rule, else that for "*", else NULL. */
const struct gmd_rule *gmd_rules_for_user(const struct gmd_rules *rules, uint32_t uid);

/* kind is how a job's name begins. Returns NULL if there is no rule for it. */
const struct gmd_rule *gmd_rules_for_job(const struct gmd_rules *rules, const char *kind);

/*
 * Takes the text of /proc/PID/cgroup, and changes it. Returns the first rule that matches one of
 * those cgroups or an ancestor, and points *out_path at the cgroup that matched; or returns NULL.
 */
const struct gmd_rule *gmd_rules_for_cgroups(const struct gmd_rules *rules, char *text,
                                             const char **out_path);

#endif
