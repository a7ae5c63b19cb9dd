/* Finds a command by name, and prints its help. */
#ifndef GMD_CLI_COMMANDS_TABLE_H
#define GMD_CLI_COMMANDS_TABLE_H

#include "cli/commands/commands.h"

/* Returns NULL if there is none of that name. */
const struct gmd_command *gmd_command_find(const char *name);

/* With NULL, the help for gpumemctl as a whole. */
void gmd_command_print_help(FILE *file, const struct gmd_command *command);

#endif
