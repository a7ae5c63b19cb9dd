/*
 * The view into PyTorch's caching allocator, which GPUMEM_TORCH asks for. watcher.py reads it in
 * the job's own interpreter, driven by a thread of ours. All of these do nothing if it is off.
 */
#ifndef GMD_TORCH_H
#define GMD_TORCH_H

/* Inside cuInit. It runs no Python there. */
void gmd_torch_start(void);

/* For the prober: has the figures read afresh, waits at most 200 ms for that, and posts them. */
void gmd_torch_sync(void);

/* The thread enters the interpreter no more. Waits at most that long for it to come out. */
void gmd_torch_stop(unsigned wait_ms);

#endif
