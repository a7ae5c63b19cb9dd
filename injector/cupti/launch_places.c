#include "injector/cupti/launch_places.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "cuda/launch.h"
#include "injector/base/base.h"
#include "injector/ledger/scopes.h"

/* Every CUDA call takes an id, and a record may come a second after its launch. */
#define N_SLOTS (1U << 20)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool has_places;
static _Atomic bool has_looked;
static _Atomic bool records_kernels;

/* The correlation id above the region and the label. Pages that are never used cost nothing. */
static _Atomic uint64_t slots[N_SLOTS];
static _Atomic uint32_t first_id; /* Of the first launch that was noted; 0 before it. */

static void note(const struct gmd_launch *launch)
{
    if (launch->is_exit)
        return;

    uint32_t id = launch->data->correlationId;
    uint32_t none = 0;
    struct gmd_place place = gmd_scopes_place();
    if (atomic_load_explicit(&first_id, memory_order_relaxed) == 0)
        atomic_compare_exchange_strong(&first_id, &none, id);
    atomic_store_explicit(&slots[id % N_SLOTS],
                          (uint64_t)id << 32 | (uint32_t)place.region << 16 | place.label,
                          memory_order_release);
}

static void steer(void)
{
    pthread_mutex_lock(&lock);
    gmd_launch_listen(GMD_LISTENER_PLACES, has_places && records_kernels ? note : NULL);
    pthread_mutex_unlock(&lock);
}

void gmd_launch_places_expect(void)
{
    if (atomic_load_explicit(&has_looked, memory_order_acquire))
        return;

    /* On this thread, as the very next thing that it does may be a launch. */
    int saved_errno = errno;
    has_places = true;
    if (records_kernels && gmd_host_is_claimed())
        steer();
    has_looked = true;
    errno = saved_errno;
}

void gmd_launch_places_set_recording(bool is_recording)
{
    records_kernels = is_recording;
    steer();
}

struct gmd_place gmd_launch_places_find(uint32_t correlation_id)
{
    uint32_t first = first_id;
    if (first == 0)
        return (struct gmd_place){0};

    uint64_t slot = slots[correlation_id % N_SLOTS];
    if (slot >> 32 == correlation_id)
        return (struct gmd_place){(uint16_t)(slot >> 16), (uint16_t)slot};

    /* Launched shortly before the first region, so in none. Ids wrap, so "shortly" matters. */
    uint32_t n_before = first - correlation_id;
    if (n_before >= 1 && n_before <= 16 * N_SLOTS)
        return (struct gmd_place){0};
    return gmd_places_unknown();
}
