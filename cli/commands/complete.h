/* What the shells' completion scripts ask for. It comes from the tables of commands and options. */
#ifndef GMD_CLI_COMMANDS_COMPLETE_H
#define GMD_CLI_COMMANDS_COMPLETE_H

#define GMD_COMPLETE_COMMAND "__complete"

/*
 * words are the finished words after "gpumemctl", and then the one being typed; they end with NULL.
 * Prints one candidate a line, each perhaps with a tab and a description, for the shell to match.
 * Or prints ":files", or ":program N" if words[N] starts the command line of another program.
 */
void gmd_complete(char **words);

#endif
