#include "tests/model/stage_tensors.h"

#define QUEUE_RECORDS 4096U
#define RECORD_NS 50000U

static struct {
    uint64_t delta_ns[QUEUE_RECORDS], bytes[QUEUE_RECORDS];
    uint32_t op[QUEUE_RECORDS], site[QUEUE_RECORDS];
    int64_t address_delta[QUEUE_RECORDS];
    size_t n;
} queue;

void queue_record(Gmd__Op op, uint32_t site, uint64_t bytes)
{
    queue.delta_ns[queue.n] = RECORD_NS;
    queue.op[queue.n] = op;
    queue.site[queue.n] = site;
    queue.bytes[queue.n++] = bytes;
    if (queue.n == QUEUE_RECORDS)
        play_queue();
}

void play_queue(void)
{
    uint64_t base_ns = stage.now_ns;
    size_t n = queue.n;

    queue.n = 0;
    stage.now_ns += n * RECORD_NS;
    play(REPORT(MEMORY, .memory = MESSAGE(MemoryBatch, memory_batch, .base_ns = base_ns,
                                          .n_delta_ns = n, .delta_ns = queue.delta_ns, .n_op = n,
                                          .op = queue.op, .n_site = n, .site = queue.site,
                                          .n_bytes = n, .bytes = queue.bytes, .n_address_delta = n,
                                          .address_delta = queue.address_delta)));
}

struct small_group start_torch(uint32_t key)
{
    Gmd__TorchGpu *gpu = MESSAGE(TorchGpu, torch_gpu, .gpu = 1);

    start(key);
    play(TORCH(.state = GMD__TORCH_STATE__TORCH_STATE_ON, .is_exact = true, .n_gpus = 1,
               .gpus = &gpu));
    return (struct small_group){.site = define_site(1, GMD__KIND__KIND_SMALL_TENSORS, 0)};
}

void resize(struct small_group *group, uint64_t bytes)
{
    uint64_t now_ns = stage.now_ns;

    if (group->bytes > 0)
        release(group->site, group->bytes);
    stage.now_ns = now_ns;
    if (bytes > 0)
        allocate(group->site, bytes);
    group->bytes = bytes;
}

uint32_t tensor_site(Gmd__Role role, uint32_t stack)
{
    play(DEFINITION(SITE, .id = ++stage.n_sites,
                    .site = MESSAGE(Site, site, .gpu = 1, .kind = GMD__KIND__KIND_TENSOR,
                                    .stack = stack, .role = role)));
    return stage.n_sites;
}

uint32_t sample_site(uint32_t stack)
{
    play(DEFINITION(SITE, .id = ++stage.n_sites,
                    .site = MESSAGE(Site, site, .gpu = 1, .kind = GMD__KIND__KIND_TENSOR,
                                    .stack = stack, .is_sample = true)));
    return stage.n_sites;
}

void relabel(uint32_t from_site, uint32_t site, uint64_t bytes, bool at_peak)
{
    uint32_t op = at_peak ? GMD__OP__OP_LABEL_AT_PEAK : GMD__OP__OP_LABEL;

    play(REPORT(MEMORY,
                .memory = MESSAGE(MemoryBatch, memory_batch, .base_ns = stage.now_ns,
                                  .n_delta_ns = 1, .delta_ns = &(uint64_t){0}, .n_op = 1, .op = &op,
                                  .n_site = 1, .site = &site, .n_bytes = 1, .bytes = &bytes,
                                  .n_address_delta = 1, .address_delta = &(int64_t){0},
                                  .n_from_site = 1, .from_site = &from_site)));
}
