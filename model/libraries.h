/* What a frame's file and function say about whose code it is. */
#ifndef GMD_MODEL_LIBRARIES_H
#define GMD_MODEL_LIBRARIES_H

#include <stdbool.h>

#define GMD_TORCH_ALLOCATOR "PyTorch allocator"

/* From what a user most wants to see to what they least do. */
enum gmd_code_rank {
    GMD_CODE_USER,
    GMD_CODE_PACKAGE,   /* Installed code, other than the next two. */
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

/* Any argument may be NULL. */
struct gmd_code_owner gmd_native_owner(const char *module_path, const char *function,
                                       const char *file);
struct gmd_code_owner gmd_python_owner(const char *file);

/* True for the names in a statically linked CUDA runtime: its entry points, and its inside. */
bool gmd_is_runtime_entry(const char *function, const char *file);
bool gmd_is_runtime_internal(const char *function);

/* The part after the last slash. */
const char *gmd_path_tail(const char *path);

/* A node of PyTorch's autograd graph at work. */
bool gmd_is_backward_step(const char *function);

#endif
