/* C++ names as their authors wrote them. */
#ifndef GMD_CLI_SOURCE_DEMANGLE_H
#define GMD_CLI_SOURCE_DEMANGLE_H

/* Returns heap text, or NULL if name is not a mangled name. */
char *gmd_demangle(const char *name);

#endif
