#include "common/proc_stat.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

#define TEXT_BYTES 2048

/* As proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_THREADS = 20,
    FIELD_START = 22,
};

int gmd_proc_read_text(char *out, size_t out_bytes, uint32_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t n = fd < 0 ? -1 : read(fd, out, out_bytes - 1);
    int r = n < 0 ? -errno : 0;
    out[n < 0 ? 0 : n] = '\0';
    if (fd >= 0)
        close(fd);
    return r;
}

int gmd_proc_parse_stat(struct gmd_proc_stat *out, const char *text)
{
    /* The name may hold anything, brackets too. */
    const char *name = strchr(text, '(');
    const char *cursor = strrchr(text, ')');
    if (!name || !cursor || cursor < name)
        return -EBADMSG;
    int name_length = (int)(cursor - name - 1);

    const char *fields[FIELD_START + 1];
    for (int i = FIELD_STATE; i <= FIELD_START; i++) {
        cursor = strchr(cursor, ' ');
        if (!cursor)
            return -EBADMSG;
        fields[i] = ++cursor;
    }

    /* A process whose first thread has left shows as a zombie while the others run. */
    char state = *fields[FIELD_STATE];
    *out = (struct gmd_proc_stat){
        .parent_pid = (uint32_t)strtoul(fields[FIELD_PARENT], NULL, 10),
        .start_ticks = strtoull(fields[FIELD_START], NULL, 10),
        .n_threads = (uint32_t)strtoul(fields[FIELD_THREADS], NULL, 10),
        .has_ended = (state == 'Z' || state == 'X') && strtol(fields[FIELD_THREADS], NULL, 10) <= 1,
    };
    snprintf(out->command, sizeof(out->command), "%.*s", name_length, name + 1);
    return 0;
}

int gmd_proc_read_stat(struct gmd_proc_stat *out, uint32_t pid)
{
    char text[TEXT_BYTES];
    int r = gmd_proc_read_text(text, sizeof(text), pid, "stat");
    return r < 0 ? r : gmd_proc_parse_stat(out, text);
}

static uint64_t since_boot_ns(void)
{
    return gmd_clock_ns(CLOCK_BOOTTIME);
}

uint64_t gmd_proc_started_ns(uint64_t start_ticks)
{
    uint64_t started_ns = start_ticks * (GMD_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t offset_ns = gmd_clock_offset_ns(since_boot_ns);
    uint64_t now_ns = gmd_now_ns();
    uint64_t age_ns = now_ns + offset_ns - started_ns;
    return start_ticks > 0 && age_ns < now_ns ? now_ns - age_ns : 0;
}
