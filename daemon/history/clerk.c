#include "daemon/history/clerk.h"

#include <errno.h>
#include <stdlib.h>

#include "common/array.h"
#include "daemon/core/thread.h"

#define BATCH_ENTRIES 256U
#define PACK_SLICE_NS (100 * GMD_MS)
/* How long a search waits for a backlog to be written. */
#define CATCH_UP_NS (500 * GMD_MS)
#define RETRY_NS GMD_SECOND
#define UPKEEP_NS (60 * GMD_SECOND)
#define JOIN_LIMIT_NS (5 * GMD_SECOND)

struct gmd_clerk {
    uv_async_t async;
    pthread_t thread;
    uint64_t max_queue_bytes;
    struct gmd_keeper keeper; /* The thread's. */

    pthread_mutex_t mutex; /* Guards the rest, and is never held across slow work. */
    pthread_cond_t changed;
    struct gmd_entries entries; /* Each stays here until it is committed. */
    uint64_t queue_bytes;
    struct gmd_map user_bytes; /* Of uint64_t, by user_key. */
    TAILQ_HEAD(, gmd_search) searches;
    uint32_t last_asker;
    uint64_t upkeep_ns; /* When to write again, even with nothing new. */
    struct gmd_clerk_state state;
    bool is_closing;
};

static uint64_t user_key(int64_t uid)
{
    return (uint64_t)(uid + 2);
}

static size_t weigh(const struct gmd_entry *entry)
{
    return sizeof(*entry) + entry->summary.capacity_bytes + entry->capture.capacity_bytes;
}

/* Its user's account exists. */
static void charge(struct gmd_clerk *clerk, struct gmd_entry *entry, size_t bytes)
{
    uint64_t *used_bytes = gmd_map_find(&clerk->user_bytes, user_key(entry->uid));

    *used_bytes += bytes - entry->queued_bytes;
    clerk->queue_bytes += bytes - entry->queued_bytes;
    entry->queued_bytes = bytes;
    if (*used_bytes == 0)
        gmd_map_erase(&clerk->user_bytes, used_bytes);
}

static void remove_first(struct gmd_clerk *clerk)
{
    struct gmd_entry *entry = STAILQ_FIRST(&clerk->entries);

    STAILQ_REMOVE_HEAD(&clerk->entries, link);
    charge(clerk, entry, 0);
    clerk->state.n_queued--;
    gmd_entry_free(entry);
}

/* Called with the mutex, which it lets go of meanwhile. */
static void write_batch(struct gmd_clerk *clerk)
{
    struct gmd_entry *batch[BATCH_ENTRIES];
    size_t n_taken = 0;
    size_t n_packed = 0;

    for (struct gmd_entry *entry = STAILQ_FIRST(&clerk->entries); entry && n_taken < BATCH_ENTRIES;
         entry = STAILQ_NEXT(entry, link))
        batch[n_taken++] = entry;
    uint64_t now_ns = clerk->state.busy_since_ns = gmd_now_ns();

    pthread_mutex_unlock(&clerk->mutex);
    while (n_packed < n_taken && (n_packed == 0 || gmd_now_ns() < now_ns + PACK_SLICE_NS))
        gmd_entry_pack(batch[n_packed++]);
    bool is_written = gmd_keeper_write(&clerk->keeper, batch, n_packed);
    pthread_mutex_lock(&clerk->mutex);

    for (size_t i = 0; i < n_packed; i++) {
        if (is_written)
            remove_first(clerk);
        else
            charge(clerk, batch[i], weigh(batch[i]));
    }
    clerk->state.n_written += is_written ? n_packed : 0;
    clerk->state.disk = clerk->keeper.state;
    clerk->upkeep_ns = gmd_now_ns();
    if (clerk->state.disk.is_failing)
        clerk->upkeep_ns += RETRY_NS;
    else if (!clerk->keeper.has_more_to_prune)
        clerk->upkeep_ns += UPKEEP_NS;
}

static bool should_write(const struct gmd_clerk *clerk)
{
    return gmd_now_ns() >= clerk->upkeep_ns ||
           (clerk->state.n_queued > 0 && !clerk->state.disk.is_failing);
}

/* Users take turns by the order of their ids, so that many searches of one delay no other. */
static struct gmd_search *take_search(struct gmd_clerk *clerk)
{
    struct gmd_search *chosen = NULL;
    struct gmd_search *search;
    uint32_t first = clerk->last_asker + 1;

    TAILQ_FOREACH (search, &clerk->searches, link) {
        if (!chosen || search->asker - first < chosen->asker - first)
            chosen = search;
    }
    if (chosen) {
        TAILQ_REMOVE(&clerk->searches, chosen, link);
        chosen->state = GMD_SEARCH_RUNNING;
        clerk->last_asker = chosen->asker;
    }
    return chosen;
}

/* As write_batch. */
static void serve(struct gmd_clerk *clerk, struct gmd_search *search)
{
    uint64_t n_due = clerk->state.n_written + clerk->state.n_queued;
    uint64_t deadline_ns = gmd_now_ns() + CATCH_UP_NS;

    while (clerk->state.n_written < n_due && should_write(clerk) && gmd_now_ns() < deadline_ns)
        write_batch(clerk);
    search->n_unwritten = n_due - GMD_MIN(n_due, clerk->state.n_written);
    clerk->state.busy_since_ns = gmd_now_ns();

    pthread_mutex_unlock(&clerk->mutex);
    gmd_keeper_search(&clerk->keeper, search);
    pthread_mutex_lock(&clerk->mutex);

    clerk->state.disk = clerk->keeper.state;
    if (search->state == GMD_SEARCH_ABANDONED) {
        gmd_search_free(search);
    } else {
        search->state = GMD_SEARCH_DONE;
        uv_async_send(&clerk->async);
    }
}

static void *run(void *argument)
{
    struct gmd_clerk *clerk = argument;

    pthread_mutex_lock(&clerk->mutex);
    while (!clerk->is_closing) {
        if (should_write(clerk))
            write_batch(clerk);
        struct gmd_search *search = take_search(clerk);
        if (search) {
            serve(clerk, search);
        } else if (!should_write(clerk) && !clerk->is_closing) {
            struct timespec deadline = gmd_timespec(clerk->upkeep_ns);
            clerk->state.busy_since_ns = 0;
            pthread_cond_timedwait(&clerk->changed, &clerk->mutex, &deadline);
        }
    }
    for (bool may_work = true; may_work && clerk->state.n_queued > 0;) {
        write_batch(clerk);
        may_work = !clerk->state.disk.is_failing;
    }
    pthread_mutex_unlock(&clerk->mutex);
    gmd_keeper_deinit(&clerk->keeper);
    return NULL;
}

static void on_closed(uv_handle_t *handle)
{
    struct gmd_clerk *clerk = handle->data;

    while (clerk->state.n_queued > 0)
        remove_first(clerk);
    gmd_map_deinit(&clerk->user_bytes);
    pthread_cond_destroy(&clerk->changed);
    free(clerk);
}

int gmd_clerk_new(struct gmd_clerk **out, uv_loop_t *loop, const struct gmd_keeper_options *options,
                  uint64_t max_queue_bytes)
{
    struct gmd_clerk *clerk = malloc(sizeof(*clerk));
    if (!clerk)
        return -ENOMEM;
    *clerk = (struct gmd_clerk){.max_queue_bytes = max_queue_bytes,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .user_bytes = GMD_MAP_INIT(uint64_t)};
    STAILQ_INIT(&clerk->entries);
    TAILQ_INIT(&clerk->searches);
    gmd_keeper_init(&clerk->keeper, options);
    clerk->state.disk = clerk->keeper.state;

    int r = uv_async_init(loop, &clerk->async, NULL);
    if (r < 0) {
        free(clerk);
        return r;
    }
    clerk->async.data = clerk;

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&clerk->changed, &attributes);
    pthread_condattr_destroy(&attributes);

    r = gmd_thread_start(&clerk->thread, "gpumemd-history", run, clerk);
    if (r < 0) {
        uv_close((uv_handle_t *)&clerk->async, on_closed);
        return r;
    }
    *out = clerk;
    return 0;
}

/* A user holds no more than a share of what is still free, so some is always left for the next. */
static size_t find_room(const struct gmd_clerk *clerk, int64_t uid, unsigned divisor)
{
    const uint64_t *used_bytes = gmd_map_find(&clerk->user_bytes, user_key(uid));
    uint64_t share_bytes =
        (clerk->max_queue_bytes - GMD_MIN(clerk->queue_bytes, clerk->max_queue_bytes)) / divisor;

    return share_bytes - GMD_MIN(used_bytes ? *used_bytes : 0, share_bytes);
}

size_t gmd_clerk_room(struct gmd_clerk *clerk, int64_t uid)
{
    /* A buffer may take twice what it holds, and summaries go on when captures no longer fit. */
    pthread_mutex_lock(&clerk->mutex);
    size_t bytes = find_room(clerk, uid, 2) / 2;
    pthread_mutex_unlock(&clerk->mutex);
    return bytes;
}

void gmd_clerk_add(struct gmd_clerk *clerk, struct gmd_entry *entry)
{
    pthread_mutex_lock(&clerk->mutex);
    if (entry && weigh(entry) <= find_room(clerk, entry->uid, 1) &&
        gmd_map_put(&clerk->user_bytes, user_key(entry->uid))) {
        charge(clerk, entry, weigh(entry));
        STAILQ_INSERT_TAIL(&clerk->entries, entry, link);
        clerk->state.n_queued++;
        pthread_cond_signal(&clerk->changed);
    } else {
        clerk->state.n_dropped++;
        gmd_entry_free(entry);
    }
    pthread_mutex_unlock(&clerk->mutex);
}

void gmd_clerk_ask(struct gmd_clerk *clerk, struct gmd_search *search)
{
    pthread_mutex_lock(&clerk->mutex);
    search->state = GMD_SEARCH_QUEUED;
    TAILQ_INSERT_TAIL(&clerk->searches, search, link);
    pthread_cond_signal(&clerk->changed);
    pthread_mutex_unlock(&clerk->mutex);
}

bool gmd_clerk_is_done(struct gmd_clerk *clerk, const struct gmd_search *search)
{
    pthread_mutex_lock(&clerk->mutex);
    bool is_done = search->state == GMD_SEARCH_DONE;
    pthread_mutex_unlock(&clerk->mutex);
    return is_done;
}

void gmd_clerk_release(struct gmd_clerk *clerk, struct gmd_search *search)
{
    pthread_mutex_lock(&clerk->mutex);
    bool is_running = search->state == GMD_SEARCH_RUNNING;
    if (search->state == GMD_SEARCH_QUEUED)
        TAILQ_REMOVE(&clerk->searches, search, link);
    search->state = GMD_SEARCH_ABANDONED;
    pthread_mutex_unlock(&clerk->mutex);

    if (!is_running)
        gmd_search_free(search);
}

void gmd_clerk_get_state(struct gmd_clerk *clerk, struct gmd_clerk_state *out)
{
    pthread_mutex_lock(&clerk->mutex);
    *out = clerk->state;
    pthread_mutex_unlock(&clerk->mutex);
}

bool gmd_clerk_close(struct gmd_clerk *clerk, struct gmd_clerk_state *out)
{
    pthread_mutex_lock(&clerk->mutex);
    clerk->is_closing = true;
    pthread_cond_signal(&clerk->changed);
    pthread_mutex_unlock(&clerk->mutex);

    bool has_left = gmd_thread_join(clerk->thread, JOIN_LIMIT_NS);
    gmd_clerk_get_state(clerk, out);
    /* Leak it if the thread may yet wake and use it. */
    uv_close((uv_handle_t *)&clerk->async, has_left ? on_closed : NULL);
    return has_left;
}
