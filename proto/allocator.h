/*
 * The frameworks whose own allocators can be seen into. These ids index tables, and are not sent.
 */
#ifndef GMD_PROTO_ALLOCATOR_H
#define GMD_PROTO_ALLOCATOR_H

enum gmd_allocator_id {
    GMD_ALLOCATOR_TORCH,
    GMD_ALLOCATOR_JAX,
    GMD_ALLOCATOR_CUPY,
    GMD_N_ALLOCATORS
};

#endif
