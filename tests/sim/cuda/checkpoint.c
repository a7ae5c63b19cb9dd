/* cuda-checkpoint's four steps, which one process takes on another. Nothing is really copied. */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

#define MAPPING_BYTES 4096

static void *mapping;

void sim_checkpoint_map_devices(void)
{
    int fd = mapping ? -1 : memfd_create("nvidia-uvm", MFD_CLOEXEC);
    if (fd < 0)
        return;
    mapping = mmap(NULL, MAPPING_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
    close(fd);
}

void sim_checkpoint_wait(void)
{
    for (enum sim_run_state state; (state = sim_node_run_state()) != SIM_RUNNING;) {
        if (state == SIM_CHECKPOINTED && mapping && munmap(mapping, MAPPING_BYTES) == 0)
            mapping = NULL;
        if (state == SIM_LOCKED)
            sim_checkpoint_map_devices();
        sim_unlock();
        poll(NULL, 0, 1);
        sim_lock();
        if (sim_node_run_state() == SIM_RUNNING)
            sim_checkpoint_map_devices();
    }
}

static CUresult step(int pid, enum sim_run_state from, enum sim_run_state to)
{
    if (to == SIM_CHECKPOINTED && sim_node_has_cupti((uint32_t)pid))
        return CUDA_ERROR_NOT_SUPPORTED;
    return sim_node_change_run_state((uint32_t)pid, from, to) ? CUDA_SUCCESS
                                                              : CUDA_ERROR_ILLEGAL_STATE;
}

/* By their symbols, since the headers have had them only from CUDA 12.8. */
#define STEP(name, from, to)                                                                       \
    SIM_EXPORT CUresult sim_##name(int pid) __asm__("cuCheckpointProcess" #name);                  \
    CUresult sim_##name(int pid)                                                                   \
    {                                                                                              \
        return step(pid, from, to);                                                                \
    }
STEP(Lock, SIM_RUNNING, SIM_LOCKED)
STEP(Checkpoint, SIM_LOCKED, SIM_CHECKPOINTED)
STEP(Restore, SIM_CHECKPOINTED, SIM_LOCKED)
STEP(Unlock, SIM_LOCKED, SIM_RUNNING)
