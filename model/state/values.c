#include "model/state/values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

int gmd_set_label(char **label, const char *text)
{
    char cut[GMD_LABEL_BYTES];
    char *copy = NULL;

    if (gmd_text_copy(cut, sizeof(cut), text) > 0) {
        copy = strdup(cut);
        if (!copy)
            return -ENOMEM;
    }
    free(*label);
    *label = copy;
    return 0;
}
