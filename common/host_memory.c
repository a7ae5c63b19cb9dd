#include "common/host_memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/common.h"
#include "common/file_number.h"
#include "common/units.h"

struct hierarchy {
    const char *mark; /* What comes before the path in /proc/self/cgroup. */
    const char *mount;
    const char *limit_file;
    const char *held_keys[2]; /* In memory.stat. The rest is mostly cache, which gives way. */
};

static const struct hierarchy hierarchies[] = {
    {"0::", "", "memory.max", {"anon ", "shmem "}},
    {":memory:", "/memory", "memory.limit_in_bytes", {"total_rss ", "total_shmem "}},
};

static uint64_t room_in(const char *folder, const struct hierarchy *hierarchy)
{
    int64_t left_bytes = gmd_file_number(folder, hierarchy->limit_file, "", 10);
    if (left_bytes < 0)
        return UINT64_MAX;

    for (size_t i = 0; i < GMD_COUNT(hierarchy->held_keys); i++) {
        int64_t held_bytes = gmd_file_number(folder, "memory.stat", hierarchy->held_keys[i], 10);
        left_bytes -= GMD_MIN(GMD_MAX(held_bytes, 0), left_bytes);
    }
    return (uint64_t)left_bytes;
}

/* A container may see only its own cgroup, as the root, so missing folders are passed over. */
static uint64_t least_room_up_from(char *path, const char *cgroup_folder,
                                   const struct hierarchy *hierarchy)
{
    uint64_t room_bytes = UINT64_MAX;

    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof(folder), "%s%s%s", cgroup_folder, hierarchy->mount, path);
        uint64_t left_bytes = room_in(folder, hierarchy);
        room_bytes = GMD_MIN(room_bytes, left_bytes);

        char *slash = strrchr(path, '/');
        if (!slash)
            return room_bytes;
        *slash = '\0';
    }
}

uint64_t gmd_host_memory_room(const char *proc_folder, const char *cgroup_folder)
{
    int64_t available_kib = gmd_file_number(proc_folder, "meminfo", "MemAvailable:", 10);
    uint64_t room_bytes = available_kib < 0 ? UINT64_MAX : (uint64_t)available_kib * GMD_KIB;
    char line[PATH_MAX / 2];

    snprintf(line, sizeof(line), "%s/self/cgroup", proc_folder);
    FILE *file = fopen(line, "re");
    if (!file)
        return room_bytes;
    while (fgets(line, sizeof(line), file)) {
        line[strcspn(line, "\n")] = '\0';
        for (size_t i = 0; i < GMD_COUNT(hierarchies); i++) {
            char *mark = strstr(line, hierarchies[i].mark);
            if (!mark)
                continue;
            uint64_t bytes = least_room_up_from(mark + strlen(hierarchies[i].mark), cgroup_folder,
                                                &hierarchies[i]);
            room_bytes = GMD_MIN(room_bytes, bytes);
        }
    }
    fclose(file);
    return room_bytes;
}
