/* Kokkos before 3.7 finds its tool under another variable, which later ones complain of. */
#ifndef GMD_CLI_RUN_KOKKOS_H
#define GMD_CLI_RUN_KOKKOS_H

#include <stdbool.h>

#define GMD_KOKKOS_VARIABLE "KOKKOS_TOOLS_LIBS"
#define GMD_OLD_KOKKOS_VARIABLE "KOKKOS_PROFILE_LIBRARY"

/* True if a word of the command chooses a tool itself. Kokkos may abort if a variable disagrees. */
bool gmd_kokkos_is_given_a_tool(char *const *argv);

/* True if a word of the command names a program that holds or links such a Kokkos. */
bool gmd_kokkos_is_old(char *const *argv);

#endif
