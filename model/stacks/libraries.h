/* What a frame's file and function say about whose code it is. */
#ifndef GMD_MODEL_STACKS_LIBRARIES_H
#define GMD_MODEL_STACKS_LIBRARIES_H

#include <string.h>

#include "model/state/state.h"

/* From what a user most wants to see to what they least do. */
enum gmd_code_rank {
    GMD_CODE_USER,
    GMD_CODE_PACKAGE,   /* Installed code, other than what follows. */
    GMD_CODE_MODEL,     /* A framework's losses, optimizers and whole models. */
    GMD_CODE_FRAMEWORK, /* A GPU framework or library, or Python's own modules. */
    GMD_CODE_ALLOCATOR,
    GMD_CODE_SYSTEM, /* The C and C++ run time, and the interpreter. */
    GMD_CODE_DRIVER, /* The CUDA driver and runtime. */
    GMD_CODE_TRACER,
};

struct gmd_code_owner {
    enum gmd_code_rank rank;
    const char *name; /* As people know it; NULL if it is none that we know. */
    bool caches;      /* It keeps freed memory for later. */
};

/* A frame, as an allocator is asked about it. Each is NULL if it is unknown or does not apply. */
struct gmd_code_origin {
    const char *library;  /* Of native code: the file's name, with no folder. */
    const char *function; /* Of native code. */
    const char *script;   /* Of Python: the file's path. */
    const char *package;  /* Of either: the path from its package's folder on. */
};

/* Any text may be NULL. package is what gmd_package_path gives for the module or the script. */
struct gmd_code_owner gmd_native_owner(const struct gmd_model *model, const char *module_path,
                                       const char *package, const char *function, const char *file);
struct gmd_code_owner gmd_python_owner(const struct gmd_model *model, const char *file,
                                       const char *package);

/* True for the names in a statically linked CUDA runtime: its entry points, and its inside. */
bool gmd_is_runtime_entry(const char *function, const char *file);
bool gmd_is_runtime_internal(const char *function);

/* The part after the last slash. */
const char *gmd_path_tail(const char *path);

static inline bool gmd_starts_with(const char *text, const char *prefix)
{
    return *text == *prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
