#include "common/modes.h"

#include <errno.h>
#include <strings.h>

#include "common/text.h"

int gmd_parse_kernel_mode(const char *text)
{
    if (!text || !*text)
        return -ENOENT;

    int is_on = gmd_text_switch(text);
    if (is_on >= 0)
        return is_on ? GMD_KERNELS_ON : GMD_KERNELS_OFF;
    return strcasecmp(text, "sampled") == 0 ? GMD_KERNELS_SAMPLED : -EINVAL;
}

int gmd_parse_hooks_choice(const char *text)
{
    if (!text || !*text)
        return -ENOENT;
    if (strcasecmp(text, "direct") == 0)
        return GMD_HOOKS_DIRECT;
    if (strcasecmp(text, "cupti") == 0)
        return GMD_HOOKS_CUPTI;
    return strcasecmp(text, "auto") == 0 ? GMD_HOOKS_AUTO : -EINVAL;
}
