#include "cli/allocators/allocators.h"

#include "common/common.h"
#include "proto/allocator.h"

#define ADDRESS(key, help) &gmd_framework_##key,
const struct gmd_framework *const gmd_frameworks[] = {GMD_FRAMEWORKS(ADDRESS) NULL};
_Static_assert(GMD_COUNT(gmd_frameworks) == GMD_N_ALLOCATORS + 1, "each allocator needs a row");

const struct gmd_framework *gmd_framework_of(json_object *object)
{
    GMD_EACH_FRAMEWORK (framework)
        if (json_object_object_get(object, framework->key))
            return framework;
    GMD_EACH_FRAMEWORK (framework)
        if (json_object_object_get(object, framework->state_field))
            return framework;
    return gmd_frameworks[0];
}

const struct gmd_framework *gmd_framework_of_space(Gmd__Space space)
{
    GMD_EACH_FRAMEWORK (framework)
        if (framework->parts_space == space)
            return framework;
    return gmd_frameworks[0];
}
