/* Whose memory is it? These may call the driver: hold no lock. */
#ifndef GMD_INJECTOR_QUERIES_OWNER_H
#define GMD_INJECTOR_QUERIES_OWNER_H

#include <cuda.h>
#include <stdint.h>

/* Who owns what is allocated under a context. Both are 0 if there is no such context. */
struct gmd_owner {
    uint32_t gpu;
    uint32_t context;
};

struct gmd_owner gmd_owner_of(CUcontext context);

/* Of the calling thread's context, which is taken in if its making was not seen. */
struct gmd_owner gmd_current_owner(void);

/* NULL if the thread has none. */
CUcontext gmd_current_context(void);

#endif
