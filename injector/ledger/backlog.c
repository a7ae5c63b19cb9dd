#include "injector/ledger/backlog.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "injector/base/base.h"
#include "injector/ledger/scopes.h"
#include "proto/proto.h"

#define N_LISTS 64U
#define N_ENTRIES 256U
#define LINE_BYTES 64
#define REQUESTS_WAIT_NS (GMD_MS / 10)

struct entry {
    uint64_t time_ns;
    uint64_t address;
    uint64_t bytes;
    uint32_t pool; /* Its id, or 0 for a free. */
    uint16_t stack;
    uint16_t region;
};

_Static_assert(2 * sizeof(struct entry) == LINE_BYTES && GMD_STACKS_MAX <= UINT16_MAX,
               "a request and its free pass to the lock's holder in one cache line");

/* A ring, which one thread fills and the holder of the lock empties. Unused pages cost nothing. */
static struct gmd_backlog_list {
    _Alignas(LINE_BYTES) _Atomic uint64_t n_written;
    _Atomic uint64_t request_state; /* Odd during a request, and never the same for two. */
    const void *pool;
    uint32_t pool_id;
    uint64_t pool_generation;
    _Atomic bool is_taken;
    _Alignas(LINE_BYTES) _Atomic uint64_t n_entered;
    struct gmd_allocation last_freed; /* Its site is 0 if there was none. */
    struct last_site {                /* Most requests come from the place of the one before. */
        uint32_t pool;
        uint16_t stack;
        uint16_t region;
        uint32_t id;
    } last_site;
    _Alignas(LINE_BYTES) struct entry entries[N_ENTRIES];
} lists[N_LISTS];

static _Atomic size_t n_lists; /* None beyond these was ever taken. */
static _Atomic uint64_t pool_generation;
static _Atomic uint32_t n_unlisted_requests;
static _Thread_local struct gmd_backlog_list *own_list;
static pthread_key_t exit_key;
static bool has_exit_key;

static void give_back(void *list)
{
    own_list = NULL;
    ((struct gmd_backlog_list *)list)->is_taken = false;
}

void gmd_backlog_forget_pools(void)
{
    pool_generation++;
}

/* Only the list's own thread writes these, so an addition needs no atomic instruction. */
static void count_up(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_release);
}

struct gmd_backlog_list *gmd_backlog_begin_request(void)
{
    struct gmd_backlog_list *list = own_list;
    if (list)
        count_up(&list->request_state);
    else
        n_unlisted_requests++;
    return list;
}

void gmd_backlog_end_request(struct gmd_backlog_list *list)
{
    if (list)
        count_up(&list->request_state);
    else
        n_unlisted_requests--;
}

bool gmd_backlog_await_requests(void)
{
    uint64_t deadline_ns = gmd_now_ns() + REQUESTS_WAIT_NS;

    for (const struct gmd_backlog_list *list = lists; list < lists + n_lists; list++)
        for (uint64_t seen = list->request_state; seen % 2 && list->request_state == seen;
             sched_yield())
            if (gmd_now_ns() >= deadline_ns)
                return false;
    return n_unlisted_requests == 0;
}

/* Returns the time since the entry before. */
static inline uint64_t write_entry(struct gmd_backlog_list *list, struct entry entry)
{
    uint64_t n_written = atomic_load_explicit(&list->n_written, memory_order_relaxed);

    while (n_written - list->n_entered == N_ENTRIES) {
        gmd_ledger_lock();
        gmd_ledger_unlock();
    }
    entry.time_ns = gmd_host_now_ns();
    list->entries[n_written % N_ENTRIES] = entry;
    count_up(&list->n_written);
    return entry.time_ns - list->entries[(n_written - 1) % N_ENTRIES].time_ns;
}

bool gmd_backlog_allocate(struct gmd_backlog_list *list, const void *pool, uint64_t address,
                          uint64_t bytes, uint32_t stack, uint64_t *out_gap_ns)
{
    if (!list || !pool || list->pool != pool || list->pool_generation != pool_generation)
        return false;

    uint16_t region = gmd_scopes_are_used() ? gmd_scopes_region() : 0;
    *out_gap_ns = write_entry(
        list, (struct entry){0, address, bytes, list->pool_id, (uint16_t)stack, region});
    return true;
}

bool gmd_backlog_free(uint64_t address)
{
    struct gmd_backlog_list *list = own_list;
    if (list)
        write_entry(list, (struct entry){.address = address});
    return list != NULL;
}

bool gmd_backlog_last_freed(struct gmd_allocation *out)
{
    *out = own_list->last_freed;
    return out->site != 0;
}

static void enter(struct gmd_backlog_list *list, const struct entry *entry)
{
    if (!entry->pool) {
        if (!gmd_allocations_remove_at(GMD_TABLE_DEVICE, entry->address, &list->last_freed,
                                       entry->time_ns))
            list->last_freed.site = 0;
        return;
    }

    struct last_site *site = &list->last_site;
    if (site->pool != entry->pool || site->stack != entry->stack || site->region != entry->region ||
        site->id == 0) {
        const struct gmd_pool *pool = gmd_pools_find_id(entry->pool);
        if (!pool) {
            gmd_ledger_mark_incomplete("the pool of an allocation could not be identified");
            return;
        }
        *site = (struct last_site){entry->pool, entry->stack, entry->region,
                                   gmd_ledger_site_in(pool->where, entry->stack, entry->region)};
    }
    gmd_allocations_add_at(
        GMD_TABLE_DEVICE, entry->address,
        &(struct gmd_allocation){.bytes = entry->bytes, .site = site->id, .pool = entry->pool},
        entry->time_ns);
}

struct cursor {
    struct gmd_backlog_list *list;
    uint64_t next;
    uint64_t end;
    uint64_t time_ns; /* Of the next entry. */
};

static const struct entry *entry_at(const struct cursor *cursor)
{
    return &cursor->list->entries[cursor->next % N_ENTRIES];
}

/* Returns the number of lists that have entries. */
static size_t find_entries(struct cursor out[N_LISTS])
{
    size_t n_cursors = 0;

    for (struct gmd_backlog_list *list = lists; list < lists + n_lists; list++) {
        struct cursor cursor = {list, list->n_entered, list->n_written, 0};
        if (cursor.next != cursor.end) {
            cursor.time_ns = entry_at(&cursor)->time_ns;
            out[n_cursors++] = cursor;
        }
    }
    return n_cursors;
}

/*
 * A call that led to another, as a free leads to its address being given out again, was written
 * before the other read the clock. So of what is older than now, nothing comes without its cause.
 */
__attribute__((noinline)) static void enter_all(void)
{
    static struct cursor cursors[N_LISTS]; /* Too big for a job's stack. */
    uint64_t now_ns = gmd_host_now_ns();
    for (size_t n_cursors = find_entries(cursors); n_cursors > 0;) {
        struct cursor *oldest = cursors;
        for (struct cursor *cursor = cursors + 1; cursor < cursors + n_cursors; cursor++)
            if (cursor->time_ns < oldest->time_ns)
                oldest = cursor;

        /* Far ahead means that the clock went back, as it may when a process is restored. */
        bool is_due = oldest->time_ns - now_ns - 1 >= GMD_SECOND;
        if (is_due) {
            enter(oldest->list, entry_at(oldest));
            oldest->next++;
        }
        if (!is_due || oldest->next == oldest->end) {
            oldest->list->n_entered = oldest->next;
            *oldest = cursors[--n_cursors];
        } else {
            oldest->time_ns = entry_at(oldest)->time_ns;
        }
    }
}

static void enter_any(void)
{
    for (const struct gmd_backlog_list *list = lists, *end = lists + n_lists; list < end; list++) {
        if (list->n_entered != list->n_written) {
            enter_all();
            return;
        }
    }
}

void gmd_backlog_note_pool(const struct gmd_pool *pool)
{
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, give_back) == 0;
    for (size_t i = 0; has_exit_key && !own_list && i < N_LISTS; i++) {
        if (lists[i].is_taken || pthread_setspecific(exit_key, &lists[i]) != 0)
            continue;
        own_list = &lists[i];
        own_list->is_taken = true;
        n_lists += i == n_lists;
        gmd_ledger_on_lock(enter_any);
    }
    if (own_list) {
        own_list->pool = pool ? pool->handle : NULL;
        own_list->pool_id = pool ? pool->id : 0;
        own_list->pool_generation = pool_generation;
    }
}
