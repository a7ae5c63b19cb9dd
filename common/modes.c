#include "common/modes.h"

#include <errno.h>
#include <strings.h>

#include "common/text.h"

/* Off is 0, on is 1, and the third word is 2. */
static int parse_three_ways(const char *text, const char *third)
{
    if (!text || !*text)
        return -ENOENT;

    int is_on = gmd_text_switch(text);
    if (is_on >= 0)
        return is_on;
    return strcasecmp(text, third) == 0 ? 2 : -EINVAL;
}

int gmd_parse_kernel_mode(const char *text)
{
    return parse_three_ways(text, "sampled");
}

int gmd_parse_allocator_mode(const char *text)
{
    return parse_three_ways(text, "auto");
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
