#include "common/counter_rights.h"

#include <stdbool.h>
#include <stdint.h>

#include "common/file_number.h"

#define CAP_SYS_ADMIN_BIT 21
#define CAP_PERFMON_BIT 38

static bool is_admin(const char *proc_folder)
{
    /* Capabilities count only in the first user namespace, whose one mapping covers every id. */
    int64_t n_ids = gmd_file_number(proc_folder, "self/uid_map", "         0          0", 10);
    if (n_ids != -2 && n_ids != UINT32_MAX)
        return false;

    int64_t held = gmd_file_number(proc_folder, "self/status", "CapEff:", 16);
    return held > 0 && ((held >> CAP_SYS_ADMIN_BIT | held >> CAP_PERFMON_BIT) & 1);
}

enum gmd_counter_rights gmd_counter_rights_find(const char *proc_folder)
{
    int64_t is_restricted =
        gmd_file_number(proc_folder, "driver/nvidia/params", "RmProfilingAdminOnly:", 10);
    if (is_restricted < 0)
        return GMD_COUNTER_RIGHTS_UNKNOWN;
    if (!is_restricted)
        return GMD_COUNTER_RIGHTS_EVERYONE;
    return is_admin(proc_folder) ? GMD_COUNTER_RIGHTS_ADMIN : GMD_COUNTER_RIGHTS_DENIED;
}
