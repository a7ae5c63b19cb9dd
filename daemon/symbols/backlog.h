/* The addresses that wait for a name, by user, process and module, within the bounds. */
#ifndef GMD_DAEMON_SYMBOLS_BACKLOG_H
#define GMD_DAEMON_SYMBOLS_BACKLOG_H

#include "common/map.h"
#include "daemon/symbols/files.h"
#include "daemon/symbols/options.h"

struct gmd_backlog_user;
struct gmd_backlog_process;

struct gmd_backlog_module {
    TAILQ_ENTRY(gmd_backlog_module) link;
    struct gmd_backlog_process *process;
    uint32_t key; /* The process's. */
    uint32_t uid;
    uint32_t id;
    bool is_queued;
    struct gmd_build_id build_id;
    struct gmd_file *file; /* Not NULL while it is queued. */
    uint64_t *addresses;   /* Those that wait, in order of arrival. */
    size_t n_addresses;
    size_t capacity;
};

struct gmd_backlog {
    struct gmd_symbolizer_options options;
    struct gmd_quotas *quotas; /* Borrowed. */
    struct gmd_files files;
    struct gmd_map processes;             /* Pointers, by key. */
    struct gmd_map users;                 /* Pointers, by uid + 1. */
    TAILQ_HEAD(, gmd_backlog_user) turns; /* Users with queued modules. */
};

void gmd_backlog_init(struct gmd_backlog *backlog, struct gmd_quotas *quotas,
                      const struct gmd_symbolizer_options *options);
void gmd_backlog_deinit(struct gmd_backlog *backlog);

/* As in symbolizer.h. What does not fit is left out, and shows as library+offset. */
void gmd_backlog_define(struct gmd_backlog *backlog, uint32_t key, uint32_t uid,
                        const Gmd__Definition *definition);
void gmd_backlog_add_file(struct gmd_backlog *backlog, uint32_t key, uint32_t id, int fd);
void gmd_backlog_release(struct gmd_backlog *backlog, uint32_t key);
bool gmd_backlog_is_busy(const struct gmd_backlog *backlog, uint32_t key);

/* The module whose turn it is, or NULL. It stays until gmd_backlog_finish. */
struct gmd_backlog_module *gmd_backlog_next(const struct gmd_backlog *backlog);

/* Drops the module's first addresses, and gives the turn to the next user. May free the module. */
void gmd_backlog_finish(struct gmd_backlog *backlog, struct gmd_backlog_module *module,
                        size_t n_addresses);

#endif
