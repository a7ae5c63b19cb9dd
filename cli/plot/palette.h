/* The colours of a plot, as 0xRRGGBB. */
#ifndef GMD_CLI_PLOT_PALETTE_H
#define GMD_CLI_PLOT_PALETTE_H

#include <stddef.h>
#include <stdint.h>

#define GMD_COLOUR_OTHER 0xbbbbbbU

/*
 * The first seven are Okabe and Ito's and the next five Paul Tol's, which people with the common
 * kinds of colour blindness can tell apart. Later groups get paler rounds of the same.
 */
static inline uint32_t gmd_group_colour(size_t index)
{
    static const uint32_t colours[] = {0x0072b2, 0xe69f00, 0x009e73, 0xf0e442, 0xcc79a7, 0x56b4e9,
                                       0xd55e00, 0x332288, 0x999933, 0x882255, 0x44aa99, 0x661100};
    const size_t n_colours = sizeof(colours) / sizeof(colours[0]);
    uint32_t colour = colours[index % n_colours];

    for (size_t round = index / n_colours % 3; round > 0; round--)
        colour = (colour >> 1 & 0x7f7f7f) + 0x787878;
    return colour;
}

#endif
