/* The names of tensors' roles, and of those tensors that no line names. */
#ifndef GMD_PROTO_ROLE_H
#define GMD_PROTO_ROLE_H

#include "proto/kind.h"

#define GMD_SMALL_TENSORS_NAME "(tensors under 1 MiB)"
#define GMD_BACKWARD_PASS " (backward pass)" /* After the name of an operation. */

static inline const char *gmd_tensor_sum_name(Gmd__Kind kind)
{
    return kind == GMD__KIND__KIND_SMALL_TENSORS ? GMD_SMALL_TENSORS_NAME
                                                 : "(rounded up by the allocator)";
}

static inline const char *gmd_role_name(Gmd__Role role)
{
    static const char *const names[GMD_N_ROLES] = {
        [GMD__ROLE__ROLE_OTHER] = "other",
        [GMD__ROLE__ROLE_WEIGHTS] = "weights",
        [GMD__ROLE__ROLE_GRADIENTS] = "gradients",
        [GMD__ROLE__ROLE_OPTIMIZER] = "optimizer",
        [GMD__ROLE__ROLE_ACTIVATIONS] = "activations",
        [GMD__ROLE__ROLE_TEMPORARIES] = "temporaries",
    };
    return names[role];
}

/* The roles in the order that they are listed in, from place 0: the longest lived first. */
static inline Gmd__Role gmd_role_at(size_t place)
{
    return (Gmd__Role)((place + 1) % GMD_N_ROLES);
}

#endif
