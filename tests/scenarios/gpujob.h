/* gpujob's commands. Each file has a table of them, which `gpujob --help` prints. */
#ifndef GMD_GPUJOB_H
#define GMD_GPUJOB_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JOB_ARGUMENTS_MAX 10
#define JOB_VALUES_MAX 8

/* Returns from the calling function unless the driver call succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult call_result = (call);                                                             \
        if (call_result != CUDA_SUCCESS)                                                           \
            return call_result;                                                                    \
    } while (0)

#define AS(type, number) ((type)(uintptr_t)(number))

struct step {
    const struct command *command;
    uint64_t in[JOB_ARGUMENTS_MAX]; /* One that was left out is 0. */
    uint64_t out[JOB_VALUES_MAX];
    size_t n_out;
    CUresult result;
};

struct command {
    const char *name; /* NULL ends a table. */
    CUresult (*run)(struct step *step);
    const char *usage;
};

extern const struct command context_commands[], load_commands[], memory_commands[], peer_commands[],
    process_commands[], share_commands[], thread_commands[], tool_commands[], vmm_commands[],
    work_commands[];

/* Adds a value to the reply. */
static inline CUresult reply(struct step *step, uint64_t value)
{
    step->out[step->n_out++] = value;
    return CUDA_SUCCESS;
}

/* The stream that this thread's commands use; at first the default one. */
extern _Thread_local CUstream job_stream;

/* Runs the step on a lasting thread of that number, from 1, and waits for it. */
void job_run_on_thread(struct step *step, uint64_t number);
/* Starts the step on a new thread, with this thread's context, for `join` to wait for. */
CUresult job_run_in_background(const struct step *step);
/* True while a loop of that many rounds should go on. One of 0 rounds runs until `join`. */
bool job_goes_on(uint64_t round, uint64_t n_rounds);

CUresult job_use_device(CUdevice device);
CUresult job_launch(uint64_t kernel, unsigned n_blocks, unsigned n_threads);

#endif
