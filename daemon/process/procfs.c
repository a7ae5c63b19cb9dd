#include "daemon/process/procfs.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_BYTES 2048

int gmd_proc_read_uid(uint32_t *out_effective, uint32_t pid)
{
    char text[TEXT_BYTES];
    int r = gmd_proc_read_text(text, sizeof(text), pid, "status");
    if (r < 0)
        return r;

    const char *line = strstr(text, "\nUid:\t");
    const char *effective = line ? strchr(line + strlen("\nUid:\t"), '\t') : NULL;
    if (!effective)
        return -EBADMSG;
    *out_effective = (uint32_t)strtoul(effective, NULL, 10);
    return 0;
}

int gmd_proc_read_cgroups(char out[static GMD_CGROUPS_TEXT_BYTES], uint32_t pid)
{
    return gmd_proc_read_text(out, GMD_CGROUPS_TEXT_BYTES, pid, "cgroup");
}

bool gmd_proc_ignores_hangup(uint32_t pid)
{
    static const char label[] = "\nSigIgn:\t";
    char text[TEXT_BYTES];
    const char *line =
        gmd_proc_read_text(text, sizeof(text), pid, "status") < 0 ? NULL : strstr(text, label);

    return line && (strtoull(line + strlen(label), NULL, 16) & 1U << (SIGHUP - 1));
}
