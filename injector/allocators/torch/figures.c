#include "injector/allocators/torch/figures.h"

#include <pthread.h>
#include <string.h>

#include "common/text.h"
#include "injector/base/base.h"
#include "injector/base/mailbox.h"
#include "injector/ledger/ledger.h"
#include "proto/proto.h"

/* So that the daemon can tell figures that stand still from figures that have gone stale. */
#define HEARTBEAT_NS GMD_SECOND
#define TEXT_BYTES 200

static pthread_mutex_t lock =
    PTHREAD_MUTEX_INITIALIZER; /* Before the ledger's and the mailbox's. */
static Gmd__Torch report = GMD__TORCH__INIT;
static Gmd__TorchGpu gpus[GMD_GPUS_MAX + 1];
static char reason[TEXT_BYTES];
static char version[TEXT_BYTES];
static char lines_reason[TEXT_BYTES];
static bool has_changed;
static uint64_t posted_ns;

static void post_locked(void)
{
    Gmd__TorchGpu *list[GMD_GPUS_MAX];
    Gmd__Torch copy = report;

    for (uint32_t id = 1; id <= GMD_GPUS_MAX; id++)
        if (gpus[id].gpu)
            list[copy.n_gpus++] = &gpus[id];
    copy.gpus = list;
    copy.reason = reason;
    copy.version = version;
    copy.lines_reason = lines_reason;
    if (copy.state != GMD__TORCH_STATE__TORCH_STATE_UNKNOWN &&
        gmd_mailbox_post(&GMD_REPORT(TORCH, torch, &copy)) == 0) {
        has_changed = false;
        posted_ns = gmd_host_now_ns();
    }
}

/* Each part is one allocation that is freed and made anew. The frees go first, for the peak. */
static void enter_parts(const Gmd__TorchGpu *before, const Gmd__TorchGpu *after)
{
    const struct {
        Gmd__Kind kind;
        uint64_t before_bytes, after_bytes;
    } parts[] = {
        {GMD__KIND__KIND_TORCH_TENSORS, before->tensor_bytes, after->tensor_bytes},
        {GMD__KIND__KIND_TORCH_CACHE, before->cache_bytes, after->cache_bytes},
        {GMD__KIND__KIND_TORCH_FRAGMENTS, before->fragment_bytes, after->fragment_bytes},
    };
    const size_t n_parts = sizeof(parts) / sizeof(*parts);

    gmd_ledger_lock();
    uint64_t now_ns = gmd_host_now_ns();
    for (size_t step = 0; step < 2 * n_parts; step++) {
        size_t i = step % n_parts;
        bool is_free = step < n_parts;
        uint64_t bytes = is_free ? parts[i].before_bytes : parts[i].after_bytes;
        if (bytes == 0 || parts[i].before_bytes == parts[i].after_bytes)
            continue;

        uint32_t site = gmd_ledger_site_in((struct gmd_site){after->gpu, parts[i].kind}, 0, 0);
        if (site && (!is_free || gmd_ledger_bytes(after->gpu, parts[i].kind) == bytes))
            gmd_ledger_post_at(is_free ? GMD__OP__OP_FREE : GMD__OP__OP_ALLOCATE, site, bytes, 0,
                               now_ns);
    }
    gmd_ledger_unlock();
}

static bool are_equal(const Gmd__TorchGpu *a, const Gmd__TorchGpu *b)
{
    return a->gpu == b->gpu && a->tensor_bytes == b->tensor_bytes &&
           a->cache_bytes == b->cache_bytes && a->fragment_bytes == b->fragment_bytes &&
           a->peak_tensor_bytes == b->peak_tensor_bytes &&
           a->largest_free_bytes == b->largest_free_bytes && a->expandable == b->expandable;
}

void gmd_figures_set(const Gmd__TorchGpu *figures)
{
    pthread_mutex_lock(&lock);
    if (!are_equal(&gpus[figures->gpu], figures)) {
        enter_parts(&gpus[figures->gpu], figures);
        gpus[figures->gpu] = *figures;
        has_changed = true;
    }
    pthread_mutex_unlock(&lock);
}

bool gmd_figures_get(Gmd__TorchGpu *out, uint32_t gpu)
{
    pthread_mutex_lock(&lock);
    *out = gpus[gpu];
    pthread_mutex_unlock(&lock);
    return out->gpu != 0;
}

/* Returns true if the text is new. */
static bool set_text(char kept[static TEXT_BYTES], const char *text)
{
    char cut[TEXT_BYTES];

    gmd_text_copy(cut, sizeof(cut), text);
    if (strcmp(kept, cut) == 0)
        return false;
    memcpy(kept, cut, strlen(cut) + 1);
    has_changed = true;
    return true;
}

void gmd_figures_publish(const char *new_version, const char *new_lines_reason, bool has_lines)
{
    pthread_mutex_lock(&lock);
    report.state = GMD__TORCH_STATE__TORCH_STATE_ON;
    report.time_ns = gmd_host_now_ns();
    if (has_lines) {
        has_changed |= report.lines_ns == 0;
        report.lines_ns = report.time_ns;
    }
    set_text(reason, "");
    set_text(lines_reason, new_lines_reason);
    if (set_text(version, new_version))
        gmd_job_log("looking into the allocator of PyTorch %s", version);
    if (has_changed || report.time_ns - posted_ns >= HEARTBEAT_NS)
        post_locked();
    pthread_mutex_unlock(&lock);
}

void gmd_figures_leave_alone(const char *new_reason)
{
    pthread_mutex_lock(&lock);
    report.state = GMD__TORCH_STATE__TORCH_STATE_LEFT_ALONE;
    if (set_text(reason, new_reason)) {
        gmd_job_log("not looking into PyTorch's allocator: %s", reason);
        post_locked();
    }
    pthread_mutex_unlock(&lock);
}

bool gmd_figures_are_on(void)
{
    pthread_mutex_lock(&lock);
    bool are_on = report.state == GMD__TORCH_STATE__TORCH_STATE_ON;
    pthread_mutex_unlock(&lock);
    return are_on;
}

void gmd_figures_post(void)
{
    pthread_mutex_lock(&lock);
    post_locked();
    pthread_mutex_unlock(&lock);
}
