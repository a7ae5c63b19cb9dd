#include "daemon/nvml/nvml.h"

#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/core/log.h"
#include "daemon/nvml/gpu_errors.h"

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
    gmd_gpu_errors_log(before ? &before->reading : NULL, &pass->reading);
    if (strcmp(before ? before->reading.error : "", pass->reading.error) == 0)
        return;
    if (pass->reading.error[0])
        gmd_log("%s; the driver's figures are unknown until that changes", pass->reading.error);
    else
        gmd_log("NVML answers again");
}

static void identify(struct gmd_readings *readings, Gmd__Holder *holder, uint64_t seen_ns)
{
    holder->process = gmd_processes_key_of_holder(readings->processes, holder->pid, seen_ns);

    /* A capture has no Identity for other people's processes, yet must name who took the memory. */
    const struct gmd_process *process = gmd_processes_find(readings->processes, holder->process);
    char *command = process ? strdup(process->command) : NULL;
    if (!command)
        return;
    holder->command = command;
    holder->has_uid = process->has_uid;
    holder->uid = process->uid;
    holder->traced = process->answers_syncs;
}

static void apply(struct gmd_readings *readings, struct gmd_pass *pass)
{
    Gmd__Reading *reading = &pass->reading;
    for (size_t i = 0; i < reading->n_gpus; i++) {
        for (size_t j = 0; j < reading->gpus[i]->n_holders; j++)
            identify(readings, reading->gpus[i]->holders[j], reading->started_ns);
    }

    log_change(readings->last, pass);
    gmd_pass_free(readings->last);
    readings->last = pass;

    Gmd__Event event = GMD__EVENT__INIT;
    event.body_case = GMD__EVENT__BODY_READING;
    event.reading = reading;
    gmd_core_apply_or_log(readings->core, &event);
}

static void on_timeout(uv_timer_t *handle)
{
    struct gmd_readings *readings = handle->data;
    struct gmd_pass *pass = gmd_pass_new_failed("NVML does not answer");
    readings->is_hung = true;
    if (pass)
        apply(readings, pass);
    gmd_turns_hurry(&readings->core->turns);
}

static void start_timeout(struct gmd_readings *readings)
{
    uv_timer_start(&readings->timeout, on_timeout, readings->core->config.nvml_timeout_ns / GMD_MS,
                   0);
}

static void request(struct gmd_readings *readings, bool is_quick)
{
    readings->requested_ns = gmd_now_ns();
    gmd_sampler_request(readings->sampler, is_quick);
    if (!readings->is_hung && !uv_is_active((uv_handle_t *)&readings->timeout))
        start_timeout(readings);
}

static void ask_for_samples(struct gmd_readings *readings)
{
    struct gmd_process **slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&readings->processes->by_key, &cursor));) {
        struct gmd_process *process = *slot;
        if (process->unanswered_since_ns == 0 && gmd_process_injector(process) &&
            gmd_model_wants_sample(readings->core->model, process->key))
            gmd_process_sync(process, false);
    }
}

static void on_pass(void *context, struct gmd_pass *pass)
{
    struct gmd_readings *readings = context;
    const Gmd__Reading *reading = &pass->reading;
    uv_timer_stop(&readings->timeout);
    readings->is_hung = false;

    /* Parts of it were read before the hang. */
    if (reading->finished_ns - reading->started_ns > readings->core->config.nvml_timeout_ns) {
        gmd_pass_free(pass);
        on_timeout(&readings->timeout);
        request(readings, true);
        return;
    }

    apply(readings, pass);
    if (readings->requested_ns > reading->started_ns)
        start_timeout(readings);

    if (readings->period_requested_ns && readings->period_requested_ns <= reading->started_ns) {
        readings->period_requested_ns = 0;
        readings->n_periods_to_skip = pass->reading.error[0] ? RETRY_PERIODS - 1 : 0;
        readings->rest_until_ns = reading->finished_ns + pass->cpu_ns * IDLE_REST_FACTOR;
        ask_for_samples(readings);
    }
}

static bool is_resting(const struct gmd_readings *readings)
{
    uint64_t now_ns = gmd_now_ns();
    return gmd_processes_are_idle(readings->processes) && now_ns < readings->rest_until_ns &&
           (now_ns - readings->requested_ns) / IDLE_REST_MAX_PERIODS <
               readings->core->config.nvml_interval_ns;
}

static void on_period(uv_timer_t *handle)
{
    struct gmd_readings *readings = handle->data;
    if (readings->n_periods_to_skip > 0) {
        readings->n_periods_to_skip--;
    } else if (!is_resting(readings)) {
        if (readings->period_requested_ns == 0)
            readings->period_requested_ns = gmd_now_ns();
        request(readings, false);
    }
}

int gmd_readings_init(struct gmd_readings *readings, struct gmd_core *core,
                      struct gmd_processes *processes)
{
    *readings = (struct gmd_readings){.core = core, .processes = processes};
    int r = gmd_sampler_new(&readings->sampler, core->loop, on_pass, readings);
    if (r < 0)
        return r;

    uv_timer_init(core->loop, &readings->period);
    uv_timer_init(core->loop, &readings->timeout);
    readings->period.data = readings->timeout.data = readings;
    return uv_timer_start(&readings->period, on_period, 0,
                          readings->core->config.nvml_interval_ns / GMD_MS);
}

void gmd_readings_apply_interval(struct gmd_readings *readings)
{
    uint64_t interval_ms = readings->core->config.nvml_interval_ns / GMD_MS;
    if (interval_ms != uv_timer_get_repeat(&readings->period))
        uv_timer_start(&readings->period, on_period, interval_ms, interval_ms);
}

bool gmd_readings_close(struct gmd_readings *readings)
{
    uv_close((uv_handle_t *)&readings->period, NULL);
    uv_close((uv_handle_t *)&readings->timeout, NULL);
    gmd_pass_free(readings->last);
    readings->last = NULL;
    return gmd_sampler_close(readings->sampler);
}

bool gmd_readings_request(struct gmd_readings *readings, struct gmd_user *user)
{
    if (!gmd_rate_allows(&user->nvml_rate, REQUEST_PERIOD_NS, REQUEST_BURST, gmd_now_ns()))
        return false;
    request(readings, true);
    return true;
}

void gmd_readings_set_released(struct gmd_readings *readings, bool is_released)
{
    readings->is_released = is_released;
    readings->n_periods_to_skip = 0;
    gmd_sampler_set_released(readings->sampler, is_released);
    request(readings, false);
}

bool gmd_readings_may_come(const struct gmd_readings *readings, uint64_t since_ns)
{
    const struct gmd_pass *last = readings->last;
    return !last || (!last->reading.error[0] && last->reading.started_ns < since_ns);
}

const Gmd__GpuReading *gmd_readings_gpu(const struct gmd_readings *readings, const char *uuid,
                                        uint64_t since_ns)
{
    const struct gmd_pass *last = readings->last;
    if (!last || last->reading.started_ns < since_ns)
        return NULL;
    for (size_t i = 0; i < last->reading.n_gpus; i++) {
        if (strcmp(last->gpus[i].uuid, uuid) == 0)
            return last->reading.gpus[i];
    }
    return NULL;
}
