#include "injector/ledger/backlog.h"

#include <pthread.h>
#include <stdatomic.h>

#include "injector/base/base.h"
#include "injector/ledger/pools.h"
#include "injector/ledger/scopes.h"

#define N_LISTS 64U
#define N_ENTRIES 256U
#define LINE_BYTES 64

struct entry {
    uint64_t time_ns;
    uint64_t address;
    uint64_t bytes;
    const void *pool; /* NULL for a free. */
    uint32_t stack;
    uint16_t region;
};

/* A ring, which one thread fills and the holder of the lock empties. Unused pages cost nothing. */
static struct list {
    _Alignas(LINE_BYTES) _Atomic uint64_t n_written;
    const void *pool;
    uint64_t pool_generation;
    _Atomic bool is_taken;
    _Alignas(LINE_BYTES) _Atomic uint64_t n_entered;
    struct gmd_allocation last_freed; /* Its site is 0 if there was none. */
    struct entry entries[N_ENTRIES];
} lists[N_LISTS];

static _Atomic size_t n_lists; /* None beyond these was ever taken. */
static _Atomic uint64_t pool_generation;
static _Thread_local struct list *own_list;
static pthread_key_t exit_key;
static bool has_exit_key;

static void give_back(void *list)
{
    own_list = NULL;
    ((struct list *)list)->is_taken = false;
}

void gmd_backlog_forget_pools(void)
{
    pool_generation++;
}

/* Returns the time since the entry before. */
static uint64_t write_entry(struct list *list, struct entry entry)
{
    uint64_t n_written = atomic_load_explicit(&list->n_written, memory_order_relaxed);

    while (n_written - list->n_entered == N_ENTRIES) {
        gmd_ledger_lock();
        gmd_ledger_unlock();
    }
    entry.time_ns = gmd_host_now_ns();
    list->entries[n_written % N_ENTRIES] = entry;
    atomic_store_explicit(&list->n_written, n_written + 1, memory_order_release);
    return entry.time_ns - list->entries[(n_written - 1) % N_ENTRIES].time_ns;
}

bool gmd_backlog_allocate(const void *pool, uint64_t address, uint64_t bytes, uint32_t stack,
                          uint64_t *out_gap_ns)
{
    struct list *list = own_list;
    if (!list || !pool || list->pool != pool || list->pool_generation != pool_generation)
        return false;

    *out_gap_ns =
        write_entry(list, (struct entry){0, address, bytes, pool, stack, gmd_scopes_region()});
    return true;
}

bool gmd_backlog_free(uint64_t address)
{
    struct list *list = own_list;
    if (list)
        write_entry(list, (struct entry){.address = address});
    return list != NULL;
}

bool gmd_backlog_last_freed(struct gmd_allocation *out)
{
    *out = own_list->last_freed;
    return out->site != 0;
}

static void enter(struct list *list, const struct entry *entry)
{
    if (!entry->pool) {
        if (!gmd_allocations_remove_at(GMD_TABLE_DEVICE, entry->address, &list->last_freed,
                                       entry->time_ns))
            list->last_freed.site = 0;
        return;
    }

    const struct gmd_pool *pool = gmd_pools_find(entry->pool);
    if (!pool) {
        gmd_ledger_mark_incomplete("the pool of an allocation could not be identified");
        return;
    }
    uint32_t site = gmd_ledger_site_in(pool->where, entry->stack, entry->region);
    gmd_allocations_add_at(
        GMD_TABLE_DEVICE, entry->address,
        &(struct gmd_allocation){.bytes = entry->bytes, .site = site, .pool = pool->id},
        entry->time_ns);
}

struct cursor {
    struct list *list;
    uint64_t next;
    uint64_t end;
};

static const struct entry *entry_at(const struct cursor *cursor)
{
    return &cursor->list->entries[cursor->next % N_ENTRIES];
}

/* Returns the number of lists that have entries. */
static size_t find_entries(struct cursor out[N_LISTS])
{
    size_t n_cursors = 0;

    for (struct list *list = lists; list < lists + n_lists; list++) {
        out[n_cursors] = (struct cursor){list, list->n_entered, list->n_written};
        n_cursors += out[n_cursors].next != out[n_cursors].end;
    }
    return n_cursors;
}

/*
 * A call that led to another, as a free leads to its address being given out again, was written
 * before the other read the clock. So of what is older than now, nothing comes without its cause.
 */
static void enter_all(void)
{
    static struct cursor cursors[N_LISTS]; /* Too big for a job's stack. */
    uint64_t now_ns = gmd_host_now_ns();
    for (size_t n_cursors = find_entries(cursors); n_cursors > 0;) {
        struct cursor *oldest = cursors;
        for (struct cursor *cursor = cursors + 1; cursor < cursors + n_cursors; cursor++)
            if (entry_at(cursor)->time_ns < entry_at(oldest)->time_ns)
                oldest = cursor;

        /* Far ahead means that the clock went back, as it may when a process is restored. */
        bool is_due = entry_at(oldest)->time_ns - now_ns - 1 >= GMD_SECOND;
        if (is_due) {
            enter(oldest->list, entry_at(oldest));
            oldest->next++;
        }
        if (!is_due || oldest->next == oldest->end) {
            oldest->list->n_entered = oldest->next;
            *oldest = cursors[--n_cursors];
        }
    }
}

void gmd_backlog_note_pool(const void *pool)
{
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, give_back) == 0;
    for (size_t i = 0; has_exit_key && !own_list && i < N_LISTS; i++) {
        if (lists[i].is_taken || pthread_setspecific(exit_key, &lists[i]) != 0)
            continue;
        own_list = &lists[i];
        own_list->is_taken = true;
        n_lists += i == n_lists;
        gmd_ledger_on_lock(enter_all);
    }
    if (own_list) {
        own_list->pool = pool;
        own_list->pool_generation = pool_generation;
    }
}
