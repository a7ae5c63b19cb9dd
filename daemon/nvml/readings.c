#include "daemon/nvml/readings.h"

#include <string.h>

#include "common/array.h"
#include "common/clock.h"
#include "daemon/core/log.h"
#include "daemon/daemon.h"

#define RETRY_PERIODS 5
/* An idle daemon spends at most a two-thousandth of its time in NVML, or reads every ten periods.
 */
#define IDLE_REST_FACTOR 2000
#define IDLE_REST_MAX_PERIODS 10
/* Passes take the driver's locks, so no user may keep them running back to back. */
#define REQUEST_PERIOD_NS (10 * GMD_MS)
#define REQUEST_BURST 2000

static void log_change(const struct gmd_pass *before, const struct gmd_pass *pass)
{
    if (strcmp(before ? before->reading.error : "", pass->reading.error) == 0)
        return;
    if (pass->reading.error[0])
        gmd_log("%s; the driver's figures are unknown until that changes", pass->reading.error);
    else
        gmd_log("NVML answers again");
}

static void identify(struct gmd_daemon *daemon, Gmd__Holder *holder, uint64_t seen_ns)
{
    holder->process = gmd_processes_key_of_holder(daemon, holder->pid, seen_ns);

    /* A capture has no Identity for other people's processes, yet must name who took the memory. */
    const struct gmd_process *process = gmd_processes_find(daemon, holder->process);
    char *command = process ? strdup(process->command) : NULL;
    if (!command)
        return;
    holder->command = command;
    holder->has_uid = process->has_uid;
    holder->uid = process->uid;
    holder->traced = process->answers_syncs;
}

static void apply(struct gmd_daemon *daemon, struct gmd_pass *pass)
{
    Gmd__Reading *reading = &pass->reading;
    for (size_t i = 0; i < reading->n_gpus; i++) {
        for (size_t j = 0; j < reading->gpus[i]->n_holders; j++)
            identify(daemon, reading->gpus[i]->holders[j], reading->started_ns);
    }

    log_change(daemon->readings.last, pass);
    gmd_pass_free(daemon->readings.last);
    daemon->readings.last = pass;

    Gmd__Event event = GMD__EVENT__INIT;
    event.body_case = GMD__EVENT__BODY_READING;
    event.reading = reading;
    gmd_daemon_note(daemon, &event);
}

static void on_timeout(uv_timer_t *handle)
{
    struct gmd_daemon *daemon = handle->data;
    struct gmd_pass *pass = gmd_pass_new_failed("NVML does not answer");
    daemon->readings.is_hung = true;
    if (pass)
        apply(daemon, pass);
    gmd_turns_hurry(&daemon->turns);
}

static void start_timeout(struct gmd_daemon *daemon)
{
    uv_timer_start(&daemon->readings.timeout, on_timeout, daemon->config.nvml_timeout_ns / GMD_MS,
                   0);
}

static void request(struct gmd_daemon *daemon, bool is_quick)
{
    struct gmd_readings *readings = &daemon->readings;
    readings->requested_ns = gmd_now_ns();
    gmd_sampler_request(readings->sampler, is_quick);
    if (!readings->is_hung && !uv_is_active((uv_handle_t *)&readings->timeout))
        start_timeout(daemon);
}

static void ask_for_samples(struct gmd_daemon *daemon)
{
    struct gmd_process **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&daemon->processes.by_key, &cursor));) {
        struct gmd_process *process = *slot;
        if (process->unanswered_since_ns == 0 && gmd_process_injector(process) &&
            gmd_model_wants_sample(daemon->model, process->key))
            gmd_process_sync(process, false);
    }
}

static void on_pass(void *context, struct gmd_pass *pass)
{
    struct gmd_daemon *daemon = context;
    struct gmd_readings *readings = &daemon->readings;
    const Gmd__Reading *reading = &pass->reading;
    uv_timer_stop(&readings->timeout);
    readings->is_hung = false;

    /* Parts of it were read before the hang. */
    if (reading->finished_ns - reading->started_ns > daemon->config.nvml_timeout_ns) {
        gmd_pass_free(pass);
        on_timeout(&readings->timeout);
        request(daemon, true);
        return;
    }

    apply(daemon, pass);
    if (readings->requested_ns > reading->started_ns)
        start_timeout(daemon);

    if (readings->period_requested_ns && readings->period_requested_ns <= reading->started_ns) {
        readings->period_requested_ns = 0;
        readings->n_periods_to_skip = pass->reading.error[0] ? RETRY_PERIODS - 1 : 0;
        readings->rest_until_ns = reading->finished_ns + pass->cpu_ns * IDLE_REST_FACTOR;
        ask_for_samples(daemon);
    }
}

static bool is_resting(const struct gmd_daemon *daemon)
{
    const struct gmd_readings *readings = &daemon->readings;
    uint64_t now_ns = gmd_now_ns();
    return gmd_daemon_is_idle(daemon) && now_ns < readings->rest_until_ns &&
           (now_ns - readings->requested_ns) / IDLE_REST_MAX_PERIODS <
               daemon->config.nvml_interval_ns;
}

static void on_period(uv_timer_t *handle)
{
    struct gmd_daemon *daemon = handle->data;
    struct gmd_readings *readings = &daemon->readings;
    if (readings->n_periods_to_skip > 0) {
        readings->n_periods_to_skip--;
    } else if (!is_resting(daemon)) {
        if (readings->period_requested_ns == 0)
            readings->period_requested_ns = gmd_now_ns();
        request(daemon, false);
    }
}

int gmd_readings_init(struct gmd_daemon *daemon)
{
    struct gmd_readings *readings = &daemon->readings;
    int r = gmd_sampler_new(&readings->sampler, daemon->loop, on_pass, daemon);
    if (r < 0)
        return r;

    uv_timer_init(daemon->loop, &readings->period);
    uv_timer_init(daemon->loop, &readings->timeout);
    readings->period.data = readings->timeout.data = daemon;
    return uv_timer_start(&readings->period, on_period, 0,
                          daemon->config.nvml_interval_ns / GMD_MS);
}

bool gmd_readings_close(struct gmd_daemon *daemon)
{
    struct gmd_readings *readings = &daemon->readings;
    uv_close((uv_handle_t *)&readings->period, NULL);
    uv_close((uv_handle_t *)&readings->timeout, NULL);
    gmd_pass_free(readings->last);
    readings->last = NULL;
    return gmd_sampler_close(readings->sampler);
}

bool gmd_readings_request(struct gmd_daemon *daemon, struct gmd_user *user)
{
    if (!gmd_rate_allows(&user->nvml_rate, REQUEST_PERIOD_NS, REQUEST_BURST, gmd_now_ns()))
        return false;
    request(daemon, true);
    return true;
}

void gmd_readings_set_released(struct gmd_daemon *daemon, bool is_released)
{
    daemon->readings.is_released = is_released;
    daemon->readings.n_periods_to_skip = 0;
    gmd_sampler_set_released(daemon->readings.sampler, is_released);
    request(daemon, false);
}

bool gmd_readings_may_come(const struct gmd_daemon *daemon, uint64_t since_ns)
{
    const struct gmd_pass *last = daemon->readings.last;
    return !last || (!last->reading.error[0] && last->reading.started_ns < since_ns);
}

const Gmd__GpuReading *gmd_readings_gpu(const struct gmd_daemon *daemon, const char *uuid,
                                        uint64_t since_ns)
{
    const struct gmd_pass *last = daemon->readings.last;
    if (!last || last->reading.started_ns < since_ns)
        return NULL;
    for (size_t i = 0; i < last->reading.n_gpus; i++) {
        if (strcmp(last->gpus[i].uuid, uuid) == 0)
            return last->reading.gpus[i];
    }
    return NULL;
}
