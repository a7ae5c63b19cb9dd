#include "cli/metrics/completion.h"

#include <stdio.h>
#include <string.h>

#include "cli/metrics/chips.h"
#include "counters/metrics/derived.h"

static void offer_names(const char *word)
{
    const char *comma = strrchr(word, ',');
    int n_kept = comma ? (int)(comma - word) + 1 : 0;

    for (const struct gmd_preset *row = gmd_presets; row->name; row++)
        printf("%.*s%s\t%s\n", n_kept, word, row->name, row->description);
    for (const struct gmd_derived *row = gmd_derived_metrics; row->name; row++)
        printf("%.*s%s\t%s\n", n_kept, word, row->name, row->description);
}

static void offer_chips(void)
{
    for (size_t i = 0; gmd_products[i][0]; i++) {
        size_t first = 0;
        while (strcmp(gmd_products[first][1], gmd_products[i][1]) != 0)
            first++;
        if (first == i)
            puts(gmd_products[i][1]);
        printf("%s\t%s\n", gmd_products[i][0], gmd_products[i][1]);
    }
}

void gmd_metrics_offer_values(enum gmd_option option, const char *word)
{
    if (option == GMD_OPTION_METRICS || option == GMD_OPTION_PASSES)
        offer_names(word);
    else if (option == GMD_OPTION_CHIP)
        offer_chips();
}
