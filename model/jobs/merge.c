#include "model/jobs/merge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "model/state/quota.h"

/* A process that fills this shortens its job's window: to 65 ms at a million changes a second. */
#define QUEUE_MAX_CHANGES 131072U
#define QUEUE_FIRST_CHANGES 16U
/* What a queue may grow to however many there are, and where it first tries merging early. */
#define QUEUE_ASSURED_CHANGES 1024U
#define SHARED_QUEUE_BYTES (24 * GMD_MIB)
/* Merging more at once for a job of many processes would hold up the daemon's answers. */
#define SLICE_NS (100 * GMD_MS)
/* A process that lives this long after calling exit is stuck, and holds its memory to its end. */
#define LINGER_NS (2 * GMD_SECOND)

struct cursor {
    const struct gmd_change *next;
    const struct gmd_change *end;
    uint32_t slot; /* 0: each change has it in place of a site. */
    uint32_t key;
};

struct walk {
    struct cursor *heap;
    size_t n_cursors;
    struct gmd_job_level *levels;
    struct gmd_merge_mark merged[2];
};

/* In one nanosecond a free goes first, so that a tie makes no peak. */
static bool is_before(const struct cursor *a, const struct cursor *b)
{
    if (a->next->time_ns != b->next->time_ns)
        return a->next->time_ns < b->next->time_ns;
    return (int64_t)a->next->bytes < (int64_t)b->next->bytes;
}

static void sift_down(struct walk *walk, size_t at)
{
    struct cursor *heap = walk->heap;

    for (size_t child; (child = 2 * at + 1) < walk->n_cursors; at = child) {
        child += child + 1 < walk->n_cursors && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[at]))
            return;
        struct cursor parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void change_level(struct gmd_job_level *level, uint64_t bytes, uint64_t time_ns)
{
    level->bytes += bytes;
    if (level->bytes > level->peak_bytes) {
        level->peak_bytes = level->bytes;
        level->peak_ns = time_ns;
    }
    gmd_recent_note(&level->recent, time_ns, level->bytes);
}

static void take_point(struct walk *walk, struct cursor *cursor)
{
    const struct gmd_change *change;
    uint64_t bytes = 0;

    do {
        change = cursor->next++;
        bytes += change->bytes;
    } while (change->flags & GMD_CHANGE_CONTINUES && cursor->next < cursor->end);

    change_level(&walk->levels[cursor->slot ? cursor->slot : change->site], bytes, change->time_ns);
    change_level(&walk->levels[0], bytes, change->time_ns);
    if (walk->merged[0].key != cursor->key)
        walk->merged[1] = walk->merged[0];
    walk->merged[0].key = cursor->key;
    walk->merged[0].time_ns = GMD_MAX(walk->merged[0].time_ns, change->time_ns);
}

static void run(struct walk *walk)
{
    for (size_t i = walk->n_cursors / 2; i-- > 0;)
        sift_down(walk, i);
    while (walk->n_cursors > 0) {
        take_point(walk, walk->heap);
        if (walk->heap->next == walk->heap->end)
            *walk->heap = walk->heap[--walk->n_cursors];
        sift_down(walk, 0);
    }
}

static void add_cursor(struct walk *walk, const struct gmd_proc *proc,
                       const struct gmd_change *changes, size_t n_changes, uint32_t slot)
{
    if (n_changes > 0)
        walk->heap[walk->n_cursors++] =
            (struct cursor){changes, changes + n_changes, slot, proc->key};
}

static int walk_queues(struct walk *walk, const struct gmd_job *job, uint64_t until_ns)
{
    walk->heap = calloc(job->members.n + 1, sizeof(*walk->heap));
    if (!walk->heap)
        return -ENOMEM;

    for (size_t i = 0; i < job->slots.n; i++)
        walk->levels[i] = job->slots.items[i].level;
    memcpy(walk->merged, job->merged, sizeof(walk->merged));
    for (size_t i = 0; i < job->members.n; i++) {
        const struct gmd_proc *proc = job->members.items[i];
        add_cursor(walk, proc, proc->member.queue.changes,
                   gmd_change_log_count_until(&proc->member.queue, until_ns), 0);
    }
    run(walk);
    free(walk->heap);
    return 0;
}

void gmd_job_settle(struct gmd_job *job, uint64_t until_ns)
{
    struct walk walk = {.levels = calloc(job->slots.n, sizeof(*walk.levels))};

    if (walk.levels && walk_queues(&walk, job, until_ns) == 0) {
        for (size_t i = 0; i < job->slots.n; i++)
            job->slots.items[i].level = walk.levels[i];
        memcpy(job->merged, walk.merged, sizeof(job->merged));
        for (size_t i = 0; i < job->members.n; i++) {
            struct gmd_change_log *queue = &job->members.items[i]->member.queue;
            size_t n_merged = gmd_change_log_count_until(queue, until_ns);
            queue->n_changes -= n_merged;
            if (n_merged > 0)
                memmove(queue->changes, queue->changes + n_merged,
                        queue->n_changes * sizeof(*queue->changes));
        }
    }
    free(walk.levels);
}

uint64_t gmd_member_heard_ns(const struct gmd_proc *proc)
{
    uint64_t heard_ns = proc->state.last_record_ns;

    if (!proc->member.is_running || !proc->hello.traced || gmd_proc_is_suspended(proc))
        return UINT64_MAX;
    /* Its end will give back what it holds as of its Goodbye. */
    if (proc->state.goodbye_ns)
        return GMD_MAX(heard_ns, proc->state.goodbye_ns);
    for (size_t i = 0; i < proc->gpus.n; i++)
        heard_ns = GMD_MAX(heard_ns, proc->gpus.items[i]->state.sample_ns);
    return heard_ns;
}

static bool grow_queue(struct gmd_proc *proc)
{
    struct gmd_change_log *queue = &proc->member.queue;
    size_t capacity = queue->capacity;

    if (capacity >= QUEUE_MAX_CHANGES ||
        (capacity >= QUEUE_ASSURED_CHANGES && proc->model->queue_bytes >= SHARED_QUEUE_BYTES) ||
        gmd_proc_reserve(proc, &queue->changes, &queue->capacity,
                         GMD_MAX(capacity + 1, QUEUE_FIRST_CHANGES), sizeof(*queue->changes)) < 0)
        return false;
    proc->model->queue_bytes += (queue->capacity - capacity) * sizeof(*queue->changes);
    return true;
}

/* Busy members need no window among themselves, as each says how far it has come. */
static bool merge_early(struct gmd_proc *proc)
{
    const struct gmd_change_log *queue = &proc->member.queue;
    uint64_t worthwhile_ns = queue->changes[queue->n_changes / 4].time_ns;
    uint64_t until_ns = gmd_add_saturating(worthwhile_ns, SLICE_NS);

    for (size_t i = 0; i < proc->member.job->members.n && until_ns > worthwhile_ns; i++)
        until_ns = GMD_MIN(until_ns, gmd_member_heard_ns(proc->member.job->members.items[i]));
    if (until_ns > worthwhile_ns)
        gmd_job_settle(proc->member.job, until_ns - 1);
    return queue->n_changes < queue->capacity;
}

static bool make_room(struct gmd_proc *proc)
{
    struct gmd_change_log *queue = &proc->member.queue;

    if ((queue->capacity >= QUEUE_ASSURED_CHANGES && merge_early(proc)) || grow_queue(proc))
        return true;
    if (queue->n_changes > 0)
        gmd_job_settle(proc->member.job, queue->changes[queue->n_changes / 2].time_ns);
    return queue->n_changes < queue->capacity;
}

static void set_share(struct gmd_proc *proc, struct gmd_space_account *space, uint64_t bytes,
                      uint64_t time_ns)
{
    struct gmd_job *job = proc->member.job;
    struct gmd_change_log *queue = &proc->member.queue;
    uint64_t difference = bytes - space->job_bytes;

    if (difference == 0 || proc->model->options.is_replay)
        return;
    space->job_bytes = bytes;

    /* Nobody can join a single process, so it has nobody to wait for. */
    bool is_alone = job->kind == GMD_JOB_PROCESS;
    if (is_alone || (queue->n_changes == queue->capacity && !make_room(proc))) {
        if (!is_alone)
            gmd_job_mark_inexact(job, "the daemon had no memory to merge the job's records");
        change_level(&job->slots.items[space->job_slot].level, difference, time_ns);
        change_level(&job->slots.items[0].level, difference, time_ns);
        return;
    }

    if (time_ns < job->merged[job->merged[0].key == proc->key].time_ns)
        gmd_job_mark_inexact(job, "some records came too late to be merged in order");
    if (queue->n_changes > 0)
        time_ns = GMD_MAX(time_ns, queue->changes[queue->n_changes - 1].time_ns);
    queue->changes[queue->n_changes++] =
        (struct gmd_change){.time_ns = time_ns, .bytes = difference, .site = space->job_slot};
}

/* One process on one GPU: its own account has all that its records could tell the job. */
static bool is_one_account(const struct gmd_job *job)
{
    return job->kind == GMD_JOB_PROCESS && job->slots.n == 2;
}

/* A process that ends while it is suspended never gets its memory back. */
static uint64_t share_bytes(const struct gmd_proc *proc, const struct gmd_space_account *space)
{
    return proc->state.is_suspended ? 0 : space->account.bytes;
}

void gmd_job_note(struct gmd_proc *proc, struct gmd_space_account *space, uint64_t time_ns)
{
    if (!is_one_account(proc->member.job))
        set_share(proc, space, share_bytes(proc, space), time_ns);
}

void gmd_job_keep_peak(struct gmd_job *job, const struct gmd_space_account *space)
{
    struct gmd_job_level *levels[] = {&job->slots.items[0].level,
                                      &job->slots.items[space->job_slot].level};

    for (size_t i = 0; i < GMD_COUNT(levels); i++) {
        if (space->account.peak_bytes > levels[i]->peak_bytes) {
            levels[i]->peak_bytes = space->account.peak_bytes;
            levels[i]->peak_ns = space->account.peak_ns;
        }
    }
}

void gmd_job_catch_up(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu)
{
    struct gmd_job *job = proc->member.job;
    struct gmd_space_account *space = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE];

    if (is_one_account(job)) {
        gmd_job_keep_peak(job, space);
        job->slots.items[0].level.recent = proc_gpu->recent_allocated;
        job->slots.items[1].level.recent = proc_gpu->recent_allocated;
    }
    set_share(proc, space, share_bytes(proc, space),
              GMD_MAX(proc->state.last_record_ns, proc->state.suspension_changed_ns));
}

/* The End is only when the daemon looked, and by then the job's next process may have begun. */
static uint64_t release_ns(const struct gmd_proc *proc)
{
    const Gmd__ProcessState *state = &proc->state;
    uint64_t heard_ns = GMD_MAX(proc->member.goodbye_heard_ns, state->goodbye_ns);
    bool left_at_exit = state->goodbye_ns && gmd_elapsed_ns(heard_ns, state->end_ns) < LINGER_NS;
    uint64_t time_ns = left_at_exit ? GMD_MIN(state->goodbye_ns, state->end_ns) : state->end_ns;

    return GMD_MAX(time_ns, gmd_add_saturating(state->last_record_ns, 1));
}

void gmd_job_release(struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->gpus.n; i++) {
        struct gmd_space_account *space = &proc->gpus.items[i]->spaces[GMD__SPACE__SPACE_DEVICE];
        if (space->job_slot)
            set_share(proc, space, 0, release_ns(proc));
    }
}

void gmd_job_free_queue(struct gmd_proc *proc)
{
    uint64_t bytes = proc->member.queue.capacity * sizeof(struct gmd_change);

    gmd_proc_refund(proc, bytes);
    proc->model->queue_bytes -= bytes;
    free(proc->member.queue.changes);
    proc->member.queue = (struct gmd_change_log){0};
}

bool gmd_member_is_duplicate(const struct gmd_proc *proc)
{
    const struct gmd_job *job = proc->member.job;

    for (size_t i = 0; !proc->model->source->is_first && i < job->members.n; i++) {
        const struct gmd_proc *other = job->members.items[i];
        if (other->source == proc->source || other->source_key != proc->source_key ||
            other->identity.pid != proc->identity.pid ||
            other->hello.instance != proc->hello.instance)
            continue;
        if (other->source->last_ns != proc->source->last_ns
                ? other->source->last_ns > proc->source->last_ns
                : other->key < proc->key)
            return true;
    }
    return false;
}

static void add_logs(struct walk *walk, const struct gmd_proc *proc, struct gmd_change *releases)
{
    for (size_t i = 0; i < proc->gpus.n; i++) {
        const struct gmd_space_account *space =
            &proc->gpus.items[i]->spaces[GMD__SPACE__SPACE_DEVICE];
        if (!space->job_slot)
            continue;
        add_cursor(walk, proc, space->log.changes, space->log.n_changes, space->job_slot);

        /* A damaged capture's change log need not add up to its account. */
        releases[i] = (struct gmd_change){.time_ns = release_ns(proc)};
        for (size_t j = 0; j < space->log.n_changes; j++)
            releases[i].bytes -= space->log.changes[j].bytes;
        add_cursor(walk, proc, &releases[i], gmd_proc_has_ended(proc), space->job_slot);
    }
}

static int walk_logs(struct walk *walk, const struct gmd_job *job)
{
    size_t n_spaces = 0;
    for (size_t i = 0; i < job->members.n; i++)
        n_spaces += job->members.items[i]->gpus.n;

    struct gmd_change *releases = calloc(n_spaces + 1, sizeof(*releases));
    walk->heap = calloc(2 * n_spaces + 1, sizeof(*walk->heap));
    int r = releases && walk->heap ? 0 : -ENOMEM;
    if (r == 0) {
        memset(walk->levels, 0, job->slots.n * sizeof(*walk->levels));
        for (size_t i = 0, first = 0; i < job->members.n; i++) {
            const struct gmd_proc *proc = job->members.items[i];
            if (!gmd_member_is_duplicate(proc))
                add_logs(walk, proc, releases + first);
            first += proc->gpus.n;
        }
        run(walk);
    }
    free(walk->heap);
    free(releases);
    return r;
}

int gmd_job_preview(const struct gmd_job *job, uint64_t until_ns, struct gmd_job_level *levels)
{
    struct walk walk = {.levels = levels};

    return job->model->options.is_replay ? walk_logs(&walk, job)
                                         : walk_queues(&walk, job, until_ns);
}
