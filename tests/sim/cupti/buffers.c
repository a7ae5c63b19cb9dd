/*
 * Each subscriber's activity buffers. The launching thread asks for them and fills them. A thread
 * of CUPTI's own hands back the full ones, and only a flush hands back one that is not full. Unless
 * a flush is forced, a buffer stays until all the work in it is done.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/clock.h"
#include "cupti_sim.h"
#include "record.h"

/* With this many waiting, launches wait too, as they do when the GPU's queue is full. */
#define FULL_BUFFERS_MAX 4

struct buffer {
    uint8_t *start;
    size_t size_bytes;
    size_t n_records;
    uint64_t done_ns; /* On the monotonic clock. */
};

static struct queue {
    struct sim_buffer_callbacks callbacks;
    struct buffer open;
    struct buffer full[FULL_BUFFERS_MAX];
    uint64_t n_closed, n_delivered, n_forced;
    bool delivering;
    atomic_size_t n_dropped;
    _Atomic pid_t worker_pid;
} queues[SIM_N_SUBSCRIBERS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* Hands back the oldest full buffer, or waits for a change if there is none to take. */
static void deliver_or_wait(struct queue *queue)
{
    if (queue->delivering || queue->n_delivered == queue->n_closed) {
        pthread_cond_wait(&changed, &lock);
        return;
    }
    struct buffer buffer = queue->full[queue->n_delivered % FULL_BUFFERS_MAX];
    uint64_t now = gmd_now_ns();
    if (queue->n_delivered >= queue->n_forced && buffer.done_ns > now) {
        /* glibc 2.28, on which the packages are tested, has no pthread_cond_clockwait. */
        struct timespec until = gmd_timespec(gmd_clock_ns(CLOCK_REALTIME) + buffer.done_ns - now);
        pthread_cond_timedwait(&changed, &lock, &until);
        return;
    }
    struct sim_buffer_callbacks callbacks = queue->callbacks;
    queue->delivering = true;
    pthread_mutex_unlock(&lock);

    size_t n_kept = sim_records_finish((union sim_record *)buffer.start, buffer.n_records);
    size_t valid_bytes = n_kept * sizeof(union sim_record);
    queue->n_dropped += buffer.n_records - n_kept;
    if (callbacks.complete)
        callbacks.complete(NULL, 0, buffer.start, buffer.size_bytes, valid_bytes);
    if (callbacks.complete_v2)
        callbacks.complete_v2(buffer.start, buffer.size_bytes, valid_bytes, NULL);

    pthread_mutex_lock(&lock);
    queue->delivering = false;
    queue->n_delivered++;
    pthread_cond_broadcast(&changed);
}

static void *run_worker(void *queue)
{
    pthread_mutex_lock(&lock);
    for (;;)
        deliver_or_wait(queue);
    return NULL;
}

static void start_worker(struct queue *queue)
{
    sigset_t all, before;
    pthread_t thread;
    queue->worker_pid = getpid();
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, run_worker, queue) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Buffers that are out go back to the new callback, whoever gave them. */
void sim_buffers_register(int subscriber, struct sim_buffer_callbacks callbacks)
{
    struct queue *queue = &queues[subscriber];

    pthread_mutex_lock(&lock);
    if (!queue->worker_pid && (callbacks.request || callbacks.request_v2))
        start_worker(queue);
    queue->callbacks = callbacks;
    pthread_mutex_unlock(&lock);
}

/* A buffer is opened only while there is a place for it here. */
static void close_buffer(struct queue *queue)
{
    if (!queue->open.start)
        return;
    queue->full[queue->n_closed++ % FULL_BUFFERS_MAX] = queue->open;
    queue->open = (struct buffer){0};
    pthread_cond_broadcast(&changed);
}

static bool has_room(const struct buffer *buffer)
{
    return buffer->start &&
           (buffer->n_records + 1) * sizeof(union sim_record) <= buffer->size_bytes;
}

void sim_buffers_add(int subscriber, const struct sim_work *work, uint64_t end_ns)
{
    struct queue *queue = &queues[subscriber];
    struct buffer *open = &queue->open;
    size_t max_records = 0;

    pthread_mutex_lock(&lock);
    while (queue->n_closed - queue->n_delivered == FULL_BUFFERS_MAX)
        pthread_cond_wait(&changed, &lock);
    if (!open->start && queue->callbacks.request)
        queue->callbacks.request(&open->start, &open->size_bytes, &max_records);
    if (!open->start && queue->callbacks.request_v2)
        queue->callbacks.request_v2(&open->start, &open->size_bytes, &max_records, NULL);
    if (has_room(open))
        sim_record_fill((union sim_record *)open->start + open->n_records++, work, end_ns);
    else
        queue->n_dropped++;
    if (work->end_ns > open->done_ns)
        open->done_ns = work->end_ns;
    if (!has_room(open))
        close_buffer(queue);
    pthread_mutex_unlock(&lock);
}

void sim_buffers_flush(int subscriber, bool is_forced)
{
    struct queue *queue = &queues[subscriber];

    /* The header promises an error before buffers are registered, but CUPTI gives none. */
    if (!queue->worker_pid)
        return;
    /* The real one waits for a thread that a forked child does not have. */
    while (queue->worker_pid != getpid())
        pause();
    sim_fault_hang("cupti-flush-hang");

    pthread_mutex_lock(&lock);
    uint64_t time_ns = gmd_now_ns();
    if (is_forced || queue->open.done_ns <= time_ns)
        close_buffer(queue);
    if (is_forced)
        queue->n_forced = queue->n_closed;
    uint64_t goal = queue->n_delivered;
    while (goal < queue->n_closed &&
           (is_forced || queue->full[goal % FULL_BUFFERS_MAX].done_ns <= time_ns))
        goal++;
    while (queue->n_delivered < goal)
        deliver_or_wait(queue);
    pthread_mutex_unlock(&lock);
}

size_t sim_buffers_take_dropped(int subscriber)
{
    return atomic_exchange(&queues[subscriber].n_dropped, 0);
}
