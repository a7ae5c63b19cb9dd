#include "daemon/history/archive.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/core/error.h"
#include "daemon/core/log.h"
#include "daemon/daemon.h"
#include "daemon/history/clerk.h"
#include "daemon/history/earlier.h"
#include "model/jobs/job.h"
#include "model/registry.h"

/* After this long a process is kept with the names that its stacks have by then. */
#define SYMBOLS_LIMIT_NS (10 * GMD_SECOND)
#define SAVE_SLICE_NS GMD_MS
/* No round of the clerk's work takes nearly this long on a disk that answers. */
#define STUCK_NS (10 * GMD_SECOND)
#define DROPS_LOG_PERIOD_NS (60 * GMD_SECOND)

int gmd_archive_init(struct gmd_daemon *daemon)
{
    struct gmd_archive *archive = &daemon->archive;
    const struct gmd_config *config = &daemon->config;
    const struct gmd_keeper_options options = {
        .folder = archive->folder,
        .retention = {.keep_ns = config->keep_history_ns, .max_bytes = config->max_history_bytes},
        .daemon_ns = gmd_clock_ns(CLOCK_REALTIME),
        .model = config->model,
    };

    archive->daemon_ns = options.daemon_ns;
    archive->waiting = (struct gmd_map)GMD_MAP_INIT(uint64_t);
    if (!archive->folder || config->keep_history_ns == 0)
        return 0;
    return gmd_clerk_new(&archive->clerk, daemon->loop, &options, config->max_history_queue_bytes);
}

static void hand_over(struct gmd_archive *archive, const struct gmd_proc *proc)
{
    size_t room_bytes = gmd_clerk_room(archive->clerk, proc->has_uid ? proc->uid : GMD_UNKNOWN);
    gmd_clerk_add(archive->clerk, gmd_entry_of_process(proc, room_bytes));
}

void gmd_archive_note_end(struct gmd_daemon *daemon, uint32_t key)
{
    struct gmd_archive *archive = &daemon->archive;
    if (!archive->clerk || archive->is_sealed)
        return;

    uint64_t *end_ns = gmd_map_put(&archive->waiting, key);
    if (end_ns)
        *end_ns = gmd_now_ns();
    else
        gmd_clerk_add(archive->clerk, NULL);
    gmd_turns_hurry(&daemon->turns);
}

void gmd_archive_on_forget(void *context, const struct gmd_proc *proc)
{
    struct gmd_archive *archive = &((struct gmd_daemon *)context)->archive;
    void *waiting = gmd_map_find(&archive->waiting, proc->key);

    if (!waiting)
        return;
    gmd_map_erase(&archive->waiting, waiting);
    hand_over(archive, proc);
}

void gmd_archive_on_job_ended(void *context, const struct gmd_job *job)
{
    struct gmd_archive *archive = &((struct gmd_daemon *)context)->archive;

    /* The row of a process that is its own job says it all. */
    if (archive->clerk && !archive->is_sealed && job->kind != GMD_JOB_PROCESS)
        gmd_clerk_add(archive->clerk, gmd_entry_of_job(job));
}

static void hand_over_waiting(struct gmd_daemon *daemon, bool is_last_chance)
{
    struct gmd_archive *archive = &daemon->archive;
    uint64_t deadline_ns = gmd_now_ns() + SAVE_SLICE_NS;
    uint64_t *end_ns;

    for (size_t cursor = 0; (end_ns = gmd_map_next(&archive->waiting, &cursor));) {
        uint32_t key = (uint32_t)gmd_map_key(end_ns);
        if (!is_last_chance && gmd_symbolizer_is_busy(daemon->symbolizer, key) &&
            !gmd_turns_is_due(&daemon->turns, *end_ns + SYMBOLS_LIMIT_NS))
            continue;

        gmd_map_erase(&archive->waiting, end_ns);
        cursor--;
        const struct gmd_proc *proc = gmd_model_find(daemon->model, key);
        if (proc)
            hand_over(archive, proc);
        if (!is_last_chance && gmd_now_ns() >= deadline_ns) {
            gmd_turns_hurry(&daemon->turns);
            return;
        }
    }
}

void gmd_archive_work(struct gmd_daemon *daemon)
{
    if (daemon->archive.waiting.n_entries > 0)
        hand_over_waiting(daemon, false);
    if (daemon->archive.clerk)
        gmd_earlier_work(daemon);
}

bool gmd_archive_is_behind(const struct gmd_daemon *daemon, uint64_t time_ns)
{
    const uint64_t *end_ns;

    for (size_t cursor = 0; (end_ns = gmd_map_next(&daemon->archive.waiting, &cursor));)
        if (*end_ns <= time_ns)
            return true;
    return false;
}

bool gmd_archive_awaits_ended(const struct gmd_daemon *daemon)
{
    return daemon->archive.clerk && !daemon->archive.is_sealed &&
           (!TAILQ_EMPTY(&daemon->processes.ending) || daemon->archive.waiting.n_entries > 0);
}

static struct gmd_archive_health assess(const struct gmd_archive *archive,
                                        const struct gmd_clerk_state *state)
{
    struct gmd_archive_health health = {.is_enabled = true,
                                        .is_failing = state->disk.is_failing,
                                        .file_bytes = state->disk.file_bytes,
                                        .n_written = state->n_written,
                                        .n_dropped = state->n_dropped,
                                        .n_queued = state->n_queued + archive->waiting.n_entries,
                                        .n_errors = state->disk.n_errors,
                                        .n_set_aside = state->disk.n_set_aside};

    gmd_error_set(&health.set_aside_path, "%s", state->disk.set_aside_path);
    if (state->busy_since_ns && gmd_elapsed_ns(state->busy_since_ns, gmd_now_ns()) > STUCK_NS) {
        health.is_failing = true;
        gmd_error_set(&health.problem, "the disk that holds %s does not answer", archive->folder);
    } else if (health.is_failing) {
        health.problem = state->disk.problem;
    }
    return health;
}

struct gmd_archive_health gmd_archive_health(const struct gmd_daemon *daemon)
{
    const struct gmd_archive *archive = &daemon->archive;
    struct gmd_archive_health health = {.file_bytes = GMD_UNKNOWN};
    struct gmd_clerk_state state;

    if (archive->clerk) {
        gmd_clerk_get_state(archive->clerk, &state);
        return assess(archive, &state);
    }
    gmd_error_set(&health.problem, "this gpumemd keeps no history; %s",
                  archive->folder ? "set keep_history above 0" : "start it with --state-dir");
    return health;
}

static void log_news(struct gmd_archive *archive, const struct gmd_clerk_state *state,
                     uint64_t now_ns)
{
    struct gmd_archive_health health = assess(archive, state);
    const char *damage = state->disk.damage.message;

    if (health.n_set_aside > archive->logged_set_aside)
        gmd_log("history: %s%sa damaged file is set aside as %s", damage, *damage ? "; " : "",
                state->disk.set_aside_path);
    archive->logged_set_aside = health.n_set_aside;

    if (strcmp(health.problem.message, archive->logged_problem.message) != 0)
        gmd_log("history: %s", health.is_failing ? health.problem.message : "it works again");
    archive->logged_problem = health.problem;

    if (health.n_dropped > archive->logged_dropped &&
        (!archive->logged_dropped || now_ns - archive->logged_dropped_ns >= DROPS_LOG_PERIOD_NS)) {
        gmd_log("history: %" PRIu64 " ended processes and jobs are lost so far, for lack of room "
                "in the queue (see max_history_queue_bytes)",
                health.n_dropped);
        archive->logged_dropped = health.n_dropped;
        archive->logged_dropped_ns = now_ns;
    }
}

void gmd_archive_tick(struct gmd_daemon *daemon, uint64_t now_ns)
{
    struct gmd_clerk_state state;

    if (!daemon->archive.clerk)
        return;
    gmd_clerk_get_state(daemon->archive.clerk, &state);
    log_news(&daemon->archive, &state, now_ns);
}

bool gmd_archive_close(struct gmd_daemon *daemon)
{
    struct gmd_archive *archive = &daemon->archive;
    struct gmd_clerk_state state;

    if (!archive->clerk)
        return true;
    hand_over_waiting(daemon, true);
    gmd_map_deinit(&archive->waiting);
    gmd_earlier_stop(daemon);
    bool has_left = gmd_clerk_close(archive->clerk, &state);
    archive->clerk = NULL;

    log_news(archive, &state, UINT64_MAX);
    if (state.n_queued > 0)
        gmd_log("history: %" PRIu64 " ended processes and jobs could not be written, and are lost",
                state.n_queued);
    return has_left;
}
