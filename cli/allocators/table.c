#include "cli/allocators/allocators.h"

#include <string.h>

#include "common/common.h"
#include "proto/allocator.h"

#define ADDRESS(key, help) &gmd_framework_##key,
const struct gmd_framework *const gmd_frameworks[] = {GMD_FRAMEWORKS(ADDRESS) NULL};
_Static_assert(GMD_COUNT(gmd_frameworks) == GMD_N_ALLOCATORS + 1, "each allocator needs a row");

static bool has_text(json_object *object, const char *field, const char *text)
{
    const char *found = json_object_get_string(json_object_object_get(object, field));
    return found && strcmp(found, text) == 0;
}

static int rank(const struct gmd_framework *framework, json_object *object)
{
    json_object *own = json_object_object_get(object, framework->key);

    if (!own)
        return json_object_object_get(object, framework->state_field) != NULL;
    if (has_text(object, "space", framework->key))
        return 5;
    if (framework->is_pool && json_object_get_boolean(json_object_object_get(own, "exact")))
        return 4;
    return has_text(own, "state", "on") ||
                   json_object_get_int64(json_object_object_get(own, "peak_tensor_bytes")) > 0
               ? 3
               : 2;
}

const struct gmd_framework *gmd_framework_of(json_object *object)
{
    const struct gmd_framework *best = gmd_frameworks[0];

    GMD_EACH_FRAMEWORK (framework)
        if (rank(framework, object) > rank(best, object))
            best = framework;
    return best;
}

const struct gmd_framework *gmd_framework_of_space(Gmd__Space space)
{
    GMD_EACH_FRAMEWORK (framework)
        if (framework->parts_space == space)
            return framework;
    return gmd_frameworks[0];
}
