#include "injector/ledger/scopes.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/common.h"
#include "common/names.h"
#include "injector/base/base.h"
#include "injector/ledger/spans.h"
#include "proto/proto.h"

#define MAX_STARTED 8U /* For one thread. The oldest gives way, as it may never be ended. */
#define N_SLOTS 4096U
#define N_PROBES 16U
#define DOMAIN_NAME_MAX_BYTES 63U
#define STARTED GMD_N_DOMAINS /* In place of the domain: no pop closes it. */

struct scope {
    uint64_t start_ns;
    uint64_t range_id;
    unsigned domain;
    uint16_t id; /* Of the region or label; 0 until something happens in it. */
    char name[GMD_NAME_BYTES];
};

struct thread {
    unsigned n_open;
    unsigned n_current; /* The first scopes, whose regions' ids are up to date. */
    unsigned n_started;
    uint32_t id;
    struct {
        uint64_t depth;
        uint64_t n_hidden; /* The innermost ones, for which open had no room. */
    } domains[GMD_N_DOMAINS];
    struct scope open[GMD_REGION_MAX_DEPTH];
};

/* What other threads can see of a started region. It has ended once the id is no longer here. */
static struct slot {
    _Atomic uint64_t range_id;
    _Atomic uint64_t start_ns;
    _Atomic uint64_t region; /* Above it is the range's id, as the slot may have passed on. */
    _Atomic uint32_t thread;
} slots[N_SLOTS];

static _Thread_local struct thread *this_thread;
static _Atomic bool has_scopes; /* Any thread has had one. Cheaper to read than this_thread. */
static pthread_key_t exit_key;
static bool has_exit_key;

static struct slot *slot_of(uint64_t range_id)
{
    return &slots[range_id % N_SLOTS];
}

static bool release_slot(uint64_t range_id)
{
    return atomic_compare_exchange_strong(&slot_of(range_id)->range_id, &range_id, 0);
}

static void on_thread_exit(void *state)
{
    struct thread *thread = state;

    for (unsigned i = 0; i < thread->n_open; i++)
        if (thread->open[i].domain == STARTED)
            release_slot(thread->open[i].range_id);
    this_thread = NULL;
    free(thread);
}

static void make_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static __attribute__((noinline)) struct thread *add_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;

    pthread_once(&once, make_exit_key);
    struct thread *thread = has_exit_key ? calloc(1, sizeof(*thread)) : NULL;
    if (thread && pthread_setspecific(exit_key, thread) != 0) {
        free(thread);
        thread = NULL;
    }
    errno = saved_errno;
    has_scopes = true;
    return this_thread = thread;
}

static void close_scope(struct thread *thread, unsigned index)
{
    struct scope *scope = &thread->open[index];

    thread->n_started -= scope->domain == STARTED;
    thread->n_current = GMD_MIN(thread->n_current, index);
    if (index < --thread->n_open)
        memmove(scope, scope + 1, (thread->n_open - index) * sizeof(*scope));
}

static void close_ended(struct thread *thread)
{
    for (unsigned i = thread->n_open; thread->n_started > 0 && i-- > 0;) {
        const struct scope *scope = &thread->open[i];
        if (scope->domain == STARTED && slot_of(scope->range_id)->range_id != scope->range_id)
            close_scope(thread, i);
    }
}

static char *append(char *out, const char *text, size_t max_bytes)
{
    size_t length = strnlen(text, max_bytes);
    return mempcpy(out, text, length);
}

static struct scope *open_scope(struct thread *thread, const struct gmd_scope_name *name)
{
    struct scope *scope = &thread->open[thread->n_open++];
    char *end = scope->name;

    if (name->domain_name) {
        end = append(end, name->domain_name, DOMAIN_NAME_MAX_BYTES);
        *end++ = ':';
    }
    if (name->name)
        end = append(end, name->name, GMD_NAME_BYTES - 1 - (size_t)(end - scope->name));
    *end = '\0';
    scope->domain = name->domain;
    scope->id = 0;
    if (name->domain != GMD_DOMAIN_KERNEL_LABEL)
        scope->start_ns = gmd_now_ns();
    return scope;
}

static void report_span(uint16_t region, uint32_t thread, uint64_t start_ns)
{
    if (gmd_host_is_claimed())
        gmd_spans_add(
            &(struct gmd_closed_region){.start_ns = start_ns - (uint64_t)gmd_host.clock_offset_ns,
                                        .duration_ns = gmd_now_ns() - start_ns,
                                        .region = region,
                                        .thread = thread});
}

int gmd_scopes_push(const struct gmd_scope_name *name)
{
    struct thread *thread = this_thread;
    if (!thread && !(thread = add_thread()))
        return -1;

    close_ended(thread);
    if (thread->n_open == GMD_REGION_MAX_DEPTH || thread->domains[name->domain].n_hidden > 0)
        thread->domains[name->domain].n_hidden++;
    else
        open_scope(thread, name);
    uint64_t depth = thread->domains[name->domain].depth++;
    return (int)GMD_MIN(depth, INT_MAX);
}

int gmd_scopes_pop(unsigned domain)
{
    struct thread *thread = this_thread;
    if (!thread || thread->domains[domain].depth == 0)
        return -1;

    if (thread->domains[domain].n_hidden > 0) {
        thread->domains[domain].n_hidden--;
    } else {
        unsigned index = thread->n_open - 1;
        while (thread->open[index].domain != domain)
            index--;
        const struct scope *scope = &thread->open[index];
        if (scope->id && domain != GMD_DOMAIN_KERNEL_LABEL)
            report_span(scope->id, thread->id, scope->start_ns);
        close_scope(thread, index);
    }
    uint64_t depth = --thread->domains[domain].depth;
    return (int)GMD_MIN(depth, INT_MAX);
}

static void close_oldest_started(struct thread *thread)
{
    unsigned index = 0;

    while (thread->open[index].domain != STARTED)
        index++;
    release_slot(thread->open[index].range_id);
    close_scope(thread, index);
}

uint64_t gmd_scopes_start(const struct gmd_scope_name *name)
{
    static _Atomic uint64_t last_id;
    struct thread *thread = this_thread;
    if (!thread && !(thread = add_thread()))
        return ++last_id;

    close_ended(thread);
    if (thread->n_started == MAX_STARTED)
        close_oldest_started(thread);
    for (unsigned i = 0; i < N_PROBES && thread->n_open < GMD_REGION_MAX_DEPTH; i++) {
        uint64_t id = ++last_id;
        uint64_t vacant = 0;
        if (!atomic_compare_exchange_strong(&slot_of(id)->range_id, &vacant, id))
            continue;

        struct scope *scope = open_scope(thread, name);
        scope->domain = STARTED;
        scope->range_id = id;
        thread->n_started++;
        atomic_store_explicit(&slot_of(id)->start_ns, scope->start_ns, memory_order_relaxed);
        return id;
    }
    return ++last_id;
}

void gmd_scopes_end(uint64_t id)
{
    struct slot *slot = slot_of(id);
    uint64_t region = slot->region;
    uint64_t start_ns = slot->start_ns;
    uint32_t thread = slot->thread;

    if (id && release_slot(id) && region >> 16 == id)
        report_span((uint16_t)region, thread, start_ns);
}

static void name_region(struct thread *thread, struct scope *scope, uint16_t parent)
{
    if (thread->id == 0)
        thread->id = (uint32_t)syscall(SYS_gettid);
    scope->id = gmd_places_region(parent, scope->name);
    if (scope->domain == STARTED && scope->id) {
        slot_of(scope->range_id)->thread = thread->id;
        slot_of(scope->range_id)->region = scope->range_id << 16 | scope->id;
    }
}

static struct gmd_place find_place(bool with_label)
{
    struct thread *thread = has_scopes ? this_thread : NULL;
    struct gmd_place place = {0};
    struct scope *label = NULL;
    if (!thread)
        return place;

    close_ended(thread);
    for (unsigned i = 0; i < thread->n_open; i++) {
        struct scope *scope = &thread->open[i];
        if (scope->domain == GMD_DOMAIN_KERNEL_LABEL) {
            label = scope;
            continue;
        }
        if (i >= thread->n_current)
            name_region(thread, scope, place.region);
        place.region = scope->id;
    }
    thread->n_current = thread->n_open;

    if (label && with_label)
        place.label = label->id = label->id ? label->id : gmd_places_label(label->name);
    return place;
}

bool gmd_scopes_are_used(void)
{
    return has_scopes;
}

struct gmd_place gmd_scopes_place(void)
{
    return find_place(true);
}

uint16_t gmd_scopes_region(void)
{
    return find_place(false).region;
}

void gmd_scopes_forget_thread_id(void)
{
    if (this_thread)
        this_thread->id = this_thread->n_current = 0;
}
