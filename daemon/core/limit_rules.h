/* The default limits of the configuration file. */
#ifndef GMD_DAEMON_CORE_LIMIT_RULES_H
#define GMD_DAEMON_CORE_LIMIT_RULES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

#define GMD_RULES_MAX 128U
#define GMD_RULE_SUBJECT_BYTES 256U

/* On one GPU. 0 means none. */
struct gmd_limit {
    uint64_t memory_bytes;
    uint32_t sm_percent;
};

struct gmd_rule {
    bool is_cgroup;
    char subject[GMD_RULE_SUBJECT_BYTES]; /* A user's name or number, "*", or a cgroup's pattern. */
    uint32_t uid;                         /* Set by gmd_rules_find_users. */
    unsigned line;
    struct gmd_limit limit;
};

struct gmd_rules {
    struct gmd_rule items[GMD_RULES_MAX];
    size_t n_items;
    bool has_cgroups;
};

/* Adds "SUBJECT [memory=SIZE] [sm=PERCENT]"; text is changed. Returns 0 or -EINVAL. */
__attribute__((warn_unused_result)) int gmd_rules_add(struct gmd_rules *rules, bool is_cgroup,
                                                      char *text, unsigned line,
                                                      struct gmd_error *error);

/* Looks the names up. path is for messages. Returns 0 or -EINVAL. */
__attribute__((warn_unused_result)) int
gmd_rules_find_users(struct gmd_rules *rules, const char *path, struct gmd_error *error);

void gmd_rules_print(const struct gmd_rules *rules, FILE *out);

/* The user's own rule, else that for "*". */
struct gmd_limit gmd_rules_for_user(const struct gmd_rules *rules, uint32_t uid);

/*
 * Takes the text of /proc/PID/cgroup, and changes it. Returns the first rule that matches one of
 * those cgroups or an ancestor, and points *out_path at the cgroup that matched; or returns NULL.
 */
const struct gmd_rule *gmd_rules_for_cgroups(const struct gmd_rules *rules, char *text,
                                             const char **out_path);

#endif
