/* The configuration file: `key = value` lines and # comments. See docs/admin/daemon.md. */
#ifndef GMD_DAEMON_CORE_CONFIG_H
#define GMD_DAEMON_CORE_CONFIG_H

#include <stdio.h>

#include "daemon/core/address.h"
#include "daemon/core/limit_rules.h"
#include "model/feed.h"

#define GMD_DEFAULT_CONFIG "/etc/gpumemd.conf"
#define GMD_GROUP_NAME_BYTES 256
#define GMD_CONFIG_KEYS_BYTES 256

struct gmd_config {
    char admin_group[GMD_GROUP_NAME_BYTES]; /* A name or a number; empty for none. */
    unsigned admin_group_line;
    uint32_t admin_gid; /* Set by gmd_config_load, if there is an admin_group. */

    uint64_t nvml_interval_ns;
    uint64_t nvml_timeout_ns;
    uint64_t client_timeout_ns;

    size_t max_connections;
    size_t max_user_connections;
    size_t max_user_descriptors;
    uint64_t max_buffer_bytes;
    uint64_t max_user_buffer_bytes;
    uint64_t max_backlog_bytes;

    uint64_t keep_history_ns;
    uint64_t max_history_bytes;
    uint64_t max_history_queue_bytes;

    struct gmd_address metrics_listen;
    uint64_t metrics_window_ns;
    size_t metrics_max_process_series;
    size_t metrics_max_job_series;

    struct gmd_model_options model;
    struct gmd_rules rules;
};

/* What the command line says of the settings. */
struct gmd_config_source {
    const char *path; /* Borrowed; NULL for the default, which may be missing. */
    bool has_metrics_listen;
    struct gmd_address metrics_listen;
};

static inline const char *gmd_config_path(const struct gmd_config_source *source)
{
    return source->path ? source->path : GMD_DEFAULT_CONFIG;
}

struct gmd_config gmd_config_defaults(void);

/*
 * Applies the settings in a file, which may hold any bytes; name is for messages. Returns 0, or a
 * negative errno with the line and the cause in error and config unchanged.
 */
__attribute__((warn_unused_result)) int gmd_config_read(struct gmd_config *config, FILE *file,
                                                        const char *name, struct gmd_error *error);

/* Reads and parses a file, and looks its group and users up. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_config_load(struct gmd_config *config, const char *path,
                                                        struct gmd_error *error);

/* The same from the defaults, and with the command line over the file. */
__attribute__((warn_unused_result)) int
gmd_config_load_source(struct gmd_config *out, const struct gmd_config_source *source,
                       struct gmd_error *error);

/* Gives config the running values of what only a restart can change, and lists those that differed.
 */
void gmd_config_keep_fixed(struct gmd_config *config, const struct gmd_config *running,
                           char out_keys[static GMD_CONFIG_KEYS_BYTES]);

/* Prints every setting, in a form that gmd_config_read reads back. */
void gmd_config_print(const struct gmd_config *config, FILE *out);

#endif
