#include "model/jobs/merge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "model/state/footprint.h"
#include "model/state/quota.h"

/* A process that fills this shortens its job's window: to 65 ms at a million changes a second. */
#define QUEUE_MAX_CHANGES 131072U
#define QUEUE_FIRST_CHANGES 16U
/* What a queue may grow to however many there are, and where it first tries merging early. */
#define QUEUE_ASSURED_CHANGES 1024U
#define SHARED_QUEUE_BYTES (24 * GMD_MIB)
/* Of that, so much is kept back for each running process, up to the next. */
#define KEPT_BACK_BYTES (16 * GMD_KIB)
#define KEPT_BACK_MAX_BYTES (16 * GMD_MIB)
/* Merging more at once for a job of many processes would hold up the daemon's answers. */
#define SLICE_NS (100 * GMD_MS)
/* A process that lives this long after calling exit is stuck, and holds its memory to its end. */
#define LINGER_NS (2 * GMD_SECOND)

struct cursor {
    const struct gmd_change *next;
    const struct gmd_change *end;
    uint32_t level; /* Its index; 0 if each change has that in place of a site. */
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

    uint32_t level = cursor->level ? cursor->level : change->site;
    change_level(&walk->levels[level], bytes, change->time_ns);
    change_level(&walk->levels[level % GMD_JOB_N_SUMS], bytes, change->time_ns);
    if (walk->merged[0].key != cursor->key)
        walk->merged[1] = walk->merged[0];
    walk->merged[0].key = cursor->key;
    walk->merged[0].time_ns = GMD_MAX(walk->merged[0].time_ns, change->time_ns);
}

static void run(struct walk *walk, uint64_t until_ns)
{
    for (size_t i = walk->n_cursors / 2; i-- > 0;)
        sift_down(walk, i);
    while (walk->n_cursors > 0 && walk->heap->next->time_ns <= until_ns) {
        take_point(walk, walk->heap);
        if (walk->heap->next == walk->heap->end)
            *walk->heap = walk->heap[--walk->n_cursors];
        sift_down(walk, 0);
    }
}

static void add_cursor(struct walk *walk, const struct gmd_proc *proc,
                       const struct gmd_change *changes, size_t n_changes, uint32_t level)
{
    if (n_changes > 0)
        walk->heap[walk->n_cursors++] =
            (struct cursor){changes, changes + n_changes, level, proc->key};
}

static int walk_queues(struct walk *walk, const struct gmd_job *job, uint64_t until_ns)
{
    walk->heap = calloc(job->members.n + 1, sizeof(*walk->heap));
    if (!walk->heap)
        return -ENOMEM;

    for (size_t i = 0; i < job->slots.n; i++)
        memcpy(&walk->levels[gmd_job_level_index(i, 0)], job->slots.items[i].levels,
               sizeof(job->slots.items[i].levels));
    memcpy(walk->merged, job->merged, sizeof(walk->merged));
    for (size_t i = 0; i < job->members.n; i++) {
        const struct gmd_proc *proc = job->members.items[i];
        add_cursor(walk, proc, proc->member.queue.changes,
                   gmd_change_log_count_until(&proc->member.queue, until_ns), 0);
    }
    run(walk, until_ns);
    free(walk->heap);
    return 0;
}

void gmd_job_settle(struct gmd_job *job, uint64_t until_ns)
{
    struct walk walk = {.levels = calloc(job->slots.n * GMD_JOB_N_SUMS, sizeof(*walk.levels))};

    if (walk.levels && walk_queues(&walk, job, until_ns) == 0) {
        for (size_t i = 0; i < job->slots.n; i++)
            memcpy(job->slots.items[i].levels, &walk.levels[gmd_job_level_index(i, 0)],
                   sizeof(job->slots.items[i].levels));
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

/* Or the first to be busy would take it all, and the others their assured room on top. */
static bool has_shared_room(const struct gmd_model *model)
{
    uint64_t kept_bytes = (model->procs.n - model->n_ended) * KEPT_BACK_BYTES;
    return model->queue_bytes + GMD_MIN(kept_bytes, KEPT_BACK_MAX_BYTES) < SHARED_QUEUE_BYTES;
}

static bool grow_queue(struct gmd_proc *proc)
{
    struct gmd_change_log *queue = &proc->member.queue;
    size_t capacity = queue->capacity;

    if (capacity >= QUEUE_MAX_CHANGES ||
        (capacity >= QUEUE_ASSURED_CHANGES && !has_shared_room(proc->model)) ||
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

static Gmd__Space space_of(enum gmd_job_sum sum)
{
    return sum == GMD_JOB_FOOTPRINT ? GMD__SPACE__SPACE_FOOTPRINT : GMD__SPACE__SPACE_DEVICE;
}

/* A footprint changes by a free and an allocation, which need only one place in the queue. */
static bool complete_change(struct gmd_change_log *queue, struct gmd_change change)
{
    struct gmd_change *last = queue->n_changes ? &queue->changes[queue->n_changes - 1] : NULL;

    if (!last || last->site != change.site || last->time_ns != change.time_ns ||
        (int64_t)last->bytes > 0)
        return false;
    last->bytes += change.bytes;
    return true;
}

static void set_share(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu, enum gmd_job_sum sum,
                      uint64_t bytes, uint64_t time_ns)
{
    struct gmd_space_account *space = &proc_gpu->spaces[space_of(sum)];
    struct gmd_job *job = proc->member.job;
    struct gmd_change_log *queue = &proc->member.queue;
    uint64_t difference = bytes - space->job_bytes;

    if (difference == 0 || proc->model->options.is_replay)
        return;
    space->job_bytes = bytes;

    struct gmd_change change = {.time_ns = time_ns,
                                .bytes = difference,
                                .site = (uint32_t)gmd_job_level_index(space->job_slot, sum)};
    if (sum == GMD_JOB_FOOTPRINT && complete_change(queue, change))
        return;

    /* Nobody can join a single process, so it has nobody to wait for. */
    bool is_alone = job->kind == GMD_JOB_PROCESS;
    if (is_alone || (queue->n_changes == queue->capacity && !make_room(proc))) {
        if (!is_alone)
            gmd_job_mark_inexact(job, "the daemon had no memory to merge the job's records");
        change_level(&job->slots.items[space->job_slot].levels[sum], difference, time_ns);
        change_level(&job->slots.items[0].levels[sum], difference, time_ns);
        return;
    }

    if (time_ns < job->merged[job->merged[0].key == proc->key].time_ns)
        gmd_job_mark_inexact(job, "some records came too late to be merged in order");
    if (queue->n_changes > 0)
        change.time_ns = GMD_MAX(time_ns, queue->changes[queue->n_changes - 1].time_ns);
    queue->changes[queue->n_changes++] = change;
}

/* One process on one GPU: its own account has all that its records could tell the job. */
static bool is_one_account(const struct gmd_job *job)
{
    return job->kind == GMD_JOB_PROCESS && job->slots.n == 2;
}

/* A process that ends while it is suspended never gets its memory back. */
static void share(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu, enum gmd_job_sum sum,
                  uint64_t time_ns)
{
    uint64_t bytes = sum == GMD_JOB_FOOTPRINT
                         ? gmd_footprint_bytes(proc, proc_gpu)
                         : proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].account.bytes;

    set_share(proc, proc_gpu, sum, proc->state.is_suspended ? 0 : bytes, time_ns);
}

void gmd_job_note(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu, Gmd__Space space,
                  uint64_t time_ns)
{
    if (is_one_account(proc->member.job))
        return;
    if (space == GMD__SPACE__SPACE_DEVICE)
        share(proc, proc_gpu, GMD_JOB_ALLOCATED, time_ns);
    if (&proc_gpu->spaces[space] == gmd_footprint_space(proc_gpu))
        share(proc, proc_gpu, GMD_JOB_FOOTPRINT, time_ns);
}

/* Nothing tells when such a change came, so it takes a time at which it is not late. */
void gmd_job_note_footprint(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu)
{
    uint64_t time_ns = GMD_MAX(proc->state.last_record_ns, proc->state.suspension_changed_ns);

    if (!gmd_proc_has_ledger(proc))
        time_ns = proc_gpu->state.reading_finished_ns;
    else if (!gmd_footprint_is_kept(proc_gpu))
        time_ns = GMD_MAX(time_ns, proc_gpu->state.sample_ns);
    share(proc, proc_gpu, GMD_JOB_FOOTPRINT, GMD_MAX(time_ns, proc->member.job->merged[0].time_ns));
}

static void raise_level(struct gmd_job_level *level, uint64_t bytes, uint64_t time_ns)
{
    if (bytes > level->peak_bytes) {
        level->peak_bytes = bytes;
        level->peak_ns = time_ns;
    }
}

static void keep_allocated_peak(struct gmd_job *job, const struct gmd_space_account *space)
{
    const struct gmd_account *account = &space->account;

    raise_level(&job->slots.items[0].levels[GMD_JOB_ALLOCATED], account->peak_bytes,
                account->peak_ns);
    raise_level(&job->slots.items[space->job_slot].levels[GMD_JOB_ALLOCATED], account->peak_bytes,
                account->peak_ns);
}

void gmd_job_keep_peaks(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu)
{
    struct gmd_job *job = proc->member.job;
    const struct gmd_space_account *device = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE];
    struct gmd_job_slot *slots[] = {&job->slots.items[0], &job->slots.items[device->job_slot]};
    struct gmd_peak peak = gmd_member_peak(proc, proc_gpu, GMD_JOB_FOOTPRINT);
    bool is_inexact = gmd_footprint_peak(proc, proc_gpu).inexact_reason ||
                      gmd_member_hides_footprint(proc, proc_gpu);

    keep_allocated_peak(job, device);
    for (size_t i = 0; i < GMD_COUNT(slots); i++) {
        raise_level(&slots[i]->levels[GMD_JOB_FOOTPRINT], (uint64_t)peak.bytes, peak.time_ns);
        slots[i]->is_footprint_inexact |= is_inexact;
    }
}

void gmd_job_catch_up(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu)
{
    struct gmd_job *job = proc->member.job;

    if (is_one_account(job)) {
        keep_allocated_peak(job, &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE]);
        job->slots.items[0].levels[GMD_JOB_ALLOCATED].recent = proc_gpu->recent_allocated;
        job->slots.items[1].levels[GMD_JOB_ALLOCATED].recent = proc_gpu->recent_allocated;
    }
    share(proc, proc_gpu, GMD_JOB_ALLOCATED,
          GMD_MAX(proc->state.last_record_ns, proc->state.suspension_changed_ns));
    gmd_job_note_footprint(proc, proc_gpu);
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
        struct gmd_process_gpu *proc_gpu = proc->gpus.items[i];
        if (!proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].job_slot)
            continue;
        set_share(proc, proc_gpu, GMD_JOB_ALLOCATED, 0, release_ns(proc));
        set_share(proc, proc_gpu, GMD_JOB_FOOTPRINT, 0, release_ns(proc));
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

/* The changes that a log lacks: what the process held from its start, and the release of all. */
struct log_ends {
    struct gmd_change first;
    struct gmd_change last;
};

static void add_log(struct walk *walk, const struct gmd_proc *proc,
                    const struct gmd_change_log *log, size_t level, struct log_ends *ends)
{
    ends->first.time_ns = proc->state.start_ns;
    add_cursor(walk, proc, &ends->first, ends->first.bytes > 0, (uint32_t)level);
    add_cursor(walk, proc, log->changes, log->n_changes, (uint32_t)level);

    /* A damaged capture's change log need not add up to its account. */
    ends->last = (struct gmd_change){.time_ns = release_ns(proc), .bytes = 0 - ends->first.bytes};
    for (size_t i = 0; i < log->n_changes; i++)
        ends->last.bytes -= log->changes[i].bytes;
    add_cursor(walk, proc, &ends->last, gmd_proc_has_ended(proc), (uint32_t)level);
}

/* What an inexact footprint's peak has beyond its log counts for the whole life of the process. */
static uint64_t unlogged_bytes(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu)
{
    struct gmd_footprint_peak peak = gmd_footprint_peak(proc, proc_gpu);
    int64_t bytes = peak.bytes - (int64_t)gmd_footprint_space(proc_gpu)->account.peak_bytes;

    return peak.inexact_reason && bytes > 0 ? (uint64_t)bytes : 0;
}

static void add_logs(struct walk *walk, const struct gmd_proc *proc, struct log_ends *ends)
{
    for (size_t i = 0; i < proc->gpus.n; i++, ends += GMD_JOB_N_SUMS) {
        const struct gmd_process_gpu *proc_gpu = proc->gpus.items[i];
        const struct gmd_space_account *device = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE];
        if (!device->job_slot)
            continue;
        add_log(walk, proc, &device->log, gmd_job_level_index(device->job_slot, GMD_JOB_ALLOCATED),
                &ends[GMD_JOB_ALLOCATED]);
        ends[GMD_JOB_FOOTPRINT].first.bytes = unlogged_bytes(proc, proc_gpu);
        add_log(walk, proc, &gmd_footprint_space(proc_gpu)->log,
                gmd_job_level_index(device->job_slot, GMD_JOB_FOOTPRINT), &ends[GMD_JOB_FOOTPRINT]);
    }
}

/* Up to its time a checkpoint has the peaks, whatever the logs have kept. */
static void skip_checkpoint(struct walk *walk, const struct gmd_job *job)
{
    run(walk, job->past.merged_ns);
    for (size_t i = 0; i < job->slots.n; i++) {
        for (enum gmd_job_sum sum = 0; sum < GMD_JOB_N_SUMS; sum++) {
            struct gmd_job_level *level = &walk->levels[gmd_job_level_index(i, sum)];
            level->peak_bytes = job->slots.items[i].levels[sum].peak_bytes;
            level->peak_ns = job->slots.items[i].levels[sum].peak_ns;
        }
    }
}

static int walk_logs(struct walk *walk, const struct gmd_job *job, uint64_t until_ns)
{
    size_t n_spaces = 0;
    for (size_t i = 0; i < job->members.n; i++)
        n_spaces += job->members.items[i]->gpus.n * GMD_JOB_N_SUMS;

    struct log_ends *ends = calloc(n_spaces + 1, sizeof(*ends));
    walk->heap = calloc(3 * n_spaces + 1, sizeof(*walk->heap));
    int r = ends && walk->heap ? 0 : -ENOMEM;
    if (r == 0) {
        memset(walk->levels, 0, job->slots.n * GMD_JOB_N_SUMS * sizeof(*walk->levels));
        for (size_t i = 0, first = 0; i < job->members.n; i++) {
            const struct gmd_proc *proc = job->members.items[i];
            if (!gmd_member_is_duplicate(proc))
                add_logs(walk, proc, ends + first);
            first += proc->gpus.n * GMD_JOB_N_SUMS;
        }
        if (job->past.merged_ns)
            skip_checkpoint(walk, job);
        run(walk, until_ns);
    }
    free(walk->heap);
    free(ends);
    return r;
}

int gmd_job_preview(const struct gmd_job *job, uint64_t until_ns, struct gmd_job_level *levels)
{
    struct walk walk = {.levels = levels};

    return job->model->options.is_replay ? walk_logs(&walk, job, until_ns)
                                         : walk_queues(&walk, job, until_ns);
}
