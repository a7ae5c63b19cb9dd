/* The checks of `doctor`, on the main thread. Each adds its findings to the list. */
#ifndef GMD_CLI_DOCTOR_DOCTOR_H
#define GMD_CLI_DOCTOR_DOCTOR_H

#include "cli/base/options.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/probe.h"
#include "common/socket_path.h"

/* settings.c */

/* The injector that this shell's jobs name, if it is a libgpumem.so; else NULL. */
const char *gmd_doctor_named_injector(void);
/* Returns false if tracing is switched off. */
bool gmd_doctor_check_environment(json_object *findings, const struct gmd_options *options);

void gmd_doctor_check_counters(json_object *findings, const char *proc_folder);

/* daemon.c */

/* The daemon that the test job reports to: the user's, or else one started for the occasion. */
struct gmd_doctor_daemon {
    struct gmd_options options; /* A shallow copy, with its socket or else NULL. */
    char socket[GMD_SOCKET_PATH_BYTES];
    char *folder; /* Owned; NULL unless the daemon is our own. */
    pid_t pid;    /* Of our own, or 0. */
};

void gmd_doctor_check_socket(json_object *findings, const struct gmd_options *options,
                             struct gmd_doctor_daemon *out);
/* What a finding calls it, so that our own does not vouch for the user's. */
const char *gmd_doctor_daemon_name(const struct gmd_doctor_daemon *daemon);
void gmd_doctor_check_nvml(json_object *findings, const struct gmd_doctor_daemon *daemon);
void gmd_doctor_check_history(json_object *findings, const struct gmd_doctor_daemon *daemon);
/* Returns the answer, or NULL with error filled in. */
json_object *gmd_doctor_ask(const struct gmd_doctor_daemon *daemon, const Gmd__Query *query,
                            struct gmd_error *error);
void gmd_doctor_daemon_deinit(struct gmd_doctor_daemon *daemon);

/* limits.c */

void gmd_doctor_check_limits(json_object *findings, const struct gmd_doctor_daemon *daemon);

/* cuda.c. A process is the test job's PROCESS, or NULL if no daemon knows of it. */

/* Both return false if tracing cannot work. */
bool gmd_doctor_check_driver(json_object *findings, const struct gmd_probe_facts *facts);
bool gmd_doctor_check_cupti(json_object *findings, const struct gmd_probe_facts *facts,
                            json_object *process);
void gmd_doctor_check_hooks(json_object *findings, json_object *process);
/* The probe is still running, and daemon's selector names it. NULL comes with error filled in. */
json_object *gmd_doctor_await_process(const struct gmd_doctor_daemon *daemon,
                                      struct gmd_error *error);
/* absence is why there is no process. */
void gmd_doctor_check_trace(json_object *findings, const struct gmd_probe_facts *facts,
                            const struct gmd_doctor_daemon *daemon, json_object *process,
                            const struct gmd_error *absence);

#endif
