/*
 * The simulated node: its GPUs, the faults that are switched on, and the table through which the
 * processes that share GMD_SIM_DIR see each other's memory. Nothing here changes errno.
 */
#ifndef GMD_SIM_NODE_H
#define GMD_SIM_NODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_EXPORT __attribute__((visibility("default")))

#define SIM_GPUS_MAX 8
#define SIM_PROCESSES_MAX 1024
#define SIM_GPU_NAME "Simulated H100"
#define SIM_UUID_TEXT_BYTES 41

/* A `gpu` is always the position on the bus: neither CUDA's ordinal nor NVML's index. */
int sim_n_gpus(void);
uint64_t sim_gpu_total_bytes(void);
void sim_gpu_uuid(int gpu, unsigned char out[16]);
void sim_gpu_uuid_text(int gpu, char out[SIM_UUID_TEXT_BYTES]);

/* True if GMD_SIM_FAULTS lists the name, or a file in GMD_SIM_DIR has it. */
bool sim_fault(const char *name);
/* Blocks for as long as the fault is on. */
void sim_fault_hang(const char *name);

/* Enters this process in the table until it ends or calls exec. Keeps no descriptor. */
bool sim_node_join(void);
/* Takes memory from a GPU. False, with nothing taken, if all processes together leave no room. */
bool sim_node_charge(int gpu, uint64_t bytes);
void sim_node_refund(int gpu, uint64_t bytes);
void sim_node_count_contexts(int gpu, int change);
void sim_node_note_work(int gpu);
/* What the live processes hold together. */
uint64_t sim_node_used_bytes(int gpu);

enum sim_run_state {
    SIM_RUNNING,
    SIM_LOCKED,
    SIM_CHECKPOINTED, /* It holds nothing. */
};

enum sim_run_state sim_node_run_state(void);
/* Of another process. False if there is none with that PID in that state. */
bool sim_node_change_run_state(uint32_t pid, enum sim_run_state from, enum sim_run_state to);
/* CUPTI has traced something in this process; in that one. */
void sim_node_note_cupti(void);
bool sim_node_has_cupti(uint32_t pid);

struct sim_holder {
    uint32_t pid; /* In the caller's namespace. */
    uint64_t bytes;
    uint64_t last_work_ns;
    bool has_context; /* NVML does not list a process that has none. */
};

/* Lists the live processes that hold memory on the GPU, and returns their number. */
size_t sim_node_holders(int gpu, struct sim_holder out[SIM_PROCESSES_MAX]);

#endif
