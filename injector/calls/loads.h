/* Measures what calls take on the GPU for code, streams and graphs. Hold no lock. */
#ifndef GMD_INJECTOR_CALLS_LOADS_H
#define GMD_INJECTOR_CALLS_LOADS_H

#include <stdbool.h>
#include <stdint.h>

/* A call that may load or unload something on a context's GPU. */
struct gmd_load {
    uint32_t gpu; /* 0 if it is not measured; gmd_load_end then must not follow. */
};

/* A NULL context is the current one. is_code is false for a stream or a graph. */
void gmd_load_begin(struct gmd_load *load, void *context, bool is_code);
/* Returns true if it has taken a sample of the GPU. */
bool gmd_load_end(const struct gmd_load *load);

/* After a call that may have given memory back in any context, as unloading a library does. */
void gmd_loads_note_release(bool is_code);

/* The GPU's overhead was just read, in that state, which saves the first load a reading. */
void gmd_loads_note_reading(uint32_t gpu, uint64_t state, int64_t bytes);

/* Takes the readings that were put off. For the prober, and before a context is measured. */
void gmd_loads_settle(void);

#endif
