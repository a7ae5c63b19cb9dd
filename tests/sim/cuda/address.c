/* Device addresses. Nothing is mapped at them. */
#include "driver.h"

struct spares {
    CUdeviceptr *addresses;
    size_t n_addresses, capacity;
};

static struct gmd_map spares_by_size = GMD_MAP_INIT(struct spares);
static CUdeviceptr next_address = UINT64_C(0x200000000000);

CUdeviceptr sim_address_take_new(uint64_t size_bytes)
{
    CUdeviceptr address = next_address;
    next_address += sim_round_up(size_bytes, SIM_BLOCK_BYTES);
    return address;
}

CUdeviceptr sim_address_take(uint64_t size_bytes)
{
    size_bytes = sim_round_up(size_bytes, SIM_BLOCK_BYTES);
    struct spares *spares = gmd_map_find(&spares_by_size, size_bytes);
    if (spares && spares->n_addresses > 0)
        return spares->addresses[--spares->n_addresses];
    return sim_address_take_new(size_bytes);
}

void sim_address_give(CUdeviceptr address, uint64_t size_bytes)
{
    size_bytes = sim_round_up(size_bytes, SIM_BLOCK_BYTES);
    struct spares *spares = sim_must(gmd_map_put(&spares_by_size, size_bytes));
    if (gmd_array_reserve(&spares->addresses, &spares->capacity, spares->n_addresses + 1,
                          sizeof(address)) == 0)
        spares->addresses[spares->n_addresses++] = address;
}
