#include "daemon/daemon.h"

#include <signal.h>

#include "common/array.h"
#include "common/clock.h"
#include "daemon/core/log.h"
#include "daemon/core/systemd.h"
#include "daemon/server/ingest.h"
#include "model/walk.h"

/* How long busy connections are read before the loop looks for anything else. */
#define READ_SLICE_NS GMD_MS
/* How long clients get to take the end of their recordings when the daemon stops. */
#define STOP_LIMIT_NS (500 * GMD_MS)

int gmd_daemon_apply(struct gmd_daemon *daemon, Gmd__Event *event, struct gmd_error *error)
{
    event->time_ns = gmd_now_ns();
    int r = gmd_model_apply(daemon->model, event, error);
    if (r == 0 && !LIST_EMPTY(&daemon->recordings)) {
        event->n_job_processes = gmd_model_job_size(daemon->model, event->process);
        gmd_recordings_offer(daemon, event);
    }
    return r;
}

void gmd_daemon_note(struct gmd_daemon *daemon, Gmd__Event *event)
{
    static struct gmd_rate log_rate;
    struct gmd_error error;
    if (gmd_daemon_apply(daemon, event, &error) < 0 &&
        gmd_rate_allows(&log_rate, 60 * GMD_SECOND, 8, event->time_ns))
        gmd_log("%s", error.message);
}

bool gmd_daemon_is_idle(const struct gmd_daemon *daemon)
{
    return TAILQ_EMPTY(&daemon->server.clients) && daemon->processes.n_greeted == 0;
}

static void on_symbols(void *context, uint32_t key, Gmd__Symbols *symbols)
{
    Gmd__Event event = GMD__EVENT__INIT;
    event.process = key;
    event.body_case = GMD__EVENT__BODY_SYMBOLS;
    event.symbols = symbols;
    gmd_daemon_note(context, &event);
}

static void on_symbols_idle(void *context, uint32_t key)
{
    (void)key;
    struct gmd_daemon *daemon = context;
    gmd_turns_hurry(&daemon->turns);
}

static void stop(struct gmd_daemon *daemon)
{
    if (daemon->stop_by_ns)
        return;
    gmd_systemd_notify("STOPPING=1");
    daemon->stop_by_ns = gmd_now_ns() + STOP_LIMIT_NS;
    gmd_server_stop_listening(daemon);
    gmd_queries_abort(daemon);
    gmd_watcher_poll(&daemon->processes.watcher);
    gmd_turns_hurry(&daemon->turns);
}

/* True while an ended process's last reports, or its stacks' names, are still to come. */
static bool awaits_ended(const struct gmd_daemon *daemon)
{
    return gmd_history_is_recording(daemon->history) &&
           (!TAILQ_EMPTY(&daemon->processes.ending) ||
            gmd_history_is_behind(daemon->history, UINT64_MAX));
}

static void go_on_stopping(struct gmd_daemon *daemon)
{
    bool is_late = gmd_turns_is_due(&daemon->turns, daemon->stop_by_ns);
    if (!is_late && awaits_ended(daemon))
        return;
    gmd_history_seal(daemon->history);

    struct gmd_client *client;
    TAILQ_FOREACH (client, &daemon->server.clients, link) {
        if (is_late || !client->query)
            gmd_channel_close(&client->channel);
    }
    if (!TAILQ_EMPTY(&daemon->server.clients))
        return;

    daemon->is_disk_stuck = !gmd_history_close(daemon->history);
    gmd_processes_close(daemon);
    gmd_symbolizer_close(daemon->symbolizer);
    daemon->is_nvml_stuck = !gmd_readings_close(daemon);
    gmd_turns_close(&daemon->turns);
    uv_close((uv_handle_t *)&daemon->tick, NULL);
    uv_close((uv_handle_t *)&daemon->watchdog, NULL);
    for (size_t i = 0; i < GMD_COUNT(daemon->signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

static void stop_if_idle(struct gmd_daemon *daemon)
{
    if (!gmd_daemon_is_idle(daemon)) {
        daemon->idle_since_ns = 0;
        return;
    }
    if (daemon->idle_since_ns == 0)
        daemon->idle_since_ns = gmd_now_ns();
    if (gmd_turns_is_due(&daemon->turns, daemon->idle_since_ns + daemon->exit_when_idle_ns))
        stop(daemon);
}

static void work(void *context)
{
    struct gmd_daemon *daemon = context;
    gmd_ingest_resume_ready(daemon);
    gmd_channel_queue_serve(&daemon->server.queue, READ_SLICE_NS);
    gmd_processes_reap(daemon);
    gmd_history_work(daemon->history);
    gmd_queries_advance(daemon);
    gmd_limits_work(daemon);

    if (daemon->stop_by_ns)
        go_on_stopping(daemon);
    else if (daemon->exit_when_idle_ns)
        stop_if_idle(daemon);
}

static void on_tick(uv_timer_t *handle)
{
    struct gmd_daemon *daemon = handle->data;
    uint64_t now_ns = gmd_now_ns();
    gmd_server_tick(daemon);
    gmd_processes_tick(daemon, now_ns);
    gmd_limits_tick(daemon, now_ns);
    gmd_history_tick(daemon->history, now_ns);
    gmd_quotas_sweep(&daemon->quotas, now_ns);
    gmd_model_expire(daemon->model, now_ns);
}

static void on_watchdog(uv_timer_t *handle)
{
    (void)handle;
    gmd_systemd_notify("WATCHDOG=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    stop(handle->data);
}

static int catch_signals(struct gmd_daemon *daemon)
{
    static const int numbers[GMD_COUNT(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < GMD_COUNT(numbers); i++) {
        int r = uv_signal_init(daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;

        struct sigaction before;
        bool is_under_nohup = numbers[i] == SIGHUP && sigaction(SIGHUP, NULL, &before) == 0 &&
                              before.sa_handler == SIG_IGN;
        if (r == 0 && !is_under_nohup)
            r = uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

static void start_timers(struct gmd_daemon *daemon)
{
    uv_timer_init(daemon->loop, &daemon->tick);
    daemon->tick.data = daemon;
    uv_timer_start(&daemon->tick, on_tick, GMD_TICK_NS / GMD_MS, GMD_TICK_NS / GMD_MS);

    uv_timer_init(daemon->loop, &daemon->watchdog);
    uint64_t period_ms = gmd_systemd_watchdog_ns() / 3 / GMD_MS;
    if (period_ms > 0)
        uv_timer_start(&daemon->watchdog, on_watchdog, period_ms, period_ms);
}

static void on_job_ended(void *context, const struct gmd_job *job)
{
    gmd_history_save_job(((struct gmd_daemon *)context)->history, job);
}

static void on_forget(void *context, const struct gmd_proc *proc)
{
    gmd_history_save_forgotten(((struct gmd_daemon *)context)->history, proc);
}

static int start_history(struct gmd_daemon *daemon)
{
    const struct gmd_history_parts parts = {.loop = daemon->loop,
                                            .turns = &daemon->turns,
                                            .config = &daemon->config,
                                            .model = daemon->model,
                                            .symbolizer = daemon->symbolizer,
                                            .folder = daemon->state_dir};
    return gmd_history_new(&daemon->history, &parts);
}

static int start_model(struct gmd_daemon *daemon)
{
    struct gmd_model_options options = daemon->config.model;
    options.on_job_ended = on_job_ended;
    options.on_forget = on_forget;
    options.context = daemon;

    int r = gmd_model_new(&daemon->model, &options);
    if (r < 0)
        return r;

    struct gmd_node_event node;
    struct gmd_error error;
    gmd_node_event_init(&node);
    return gmd_model_apply(daemon->model, &node.event, &error);
}

int gmd_daemon_start(struct gmd_daemon *daemon)
{
    const struct gmd_symbolizer_callbacks callbacks = {
        .on_symbols = on_symbols, .on_idle = on_symbols_idle, .context = daemon};

    TAILQ_INIT(&daemon->queries);
    LIST_INIT(&daemon->recordings);
    gmd_limits_init(daemon);
    gmd_quotas_init(&daemon->quotas, &daemon->config, daemon->n_descriptors);
    gmd_turns_init(&daemon->turns, daemon->loop, work, daemon);
    start_timers(daemon);

    int r = catch_signals(daemon);
    if (r == 0)
        r = start_model(daemon);
    if (r == 0)
        r = gmd_symbolizer_new(&daemon->symbolizer, daemon->loop, &callbacks);
    if (r == 0)
        r = gmd_processes_init(daemon);
    if (r == 0)
        r = start_history(daemon);
    if (r == 0)
        r = gmd_server_init(daemon);
    return r == 0 ? gmd_readings_init(daemon) : r;
}

void gmd_daemon_deinit(struct gmd_daemon *daemon)
{
    gmd_server_deinit(daemon);
    gmd_limits_deinit(daemon);
    gmd_quotas_deinit(&daemon->quotas);
    gmd_model_free(daemon->model);
    gmd_history_free(daemon->history);
}
