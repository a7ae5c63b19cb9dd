/* Reads one figure from a file of the kernel's. */
#ifndef GMD_FILE_NUMBER_H
#define GMD_FILE_NUMBER_H

#include <stdint.h>

/* Gives the number that follows `start` at the start of a line; -1 if none does, -2 if no file. */
int64_t gmd_file_number(const char *folder, const char *name, const char *start, int base);

#endif
