/* The values of the variables that choose a mode, for the injector and the client alike. */
#ifndef GMD_MODES_H
#define GMD_MODES_H

#define GMD_KERNELS_VARIABLE "GPUMEM_KERNELS"
#define GMD_HOOKS_VARIABLE "GPUMEM_HOOKS"

#define GMD_KERNELS_EXPECTED "sampled, on or off"
#define GMD_HOOKS_EXPECTED "auto, direct or cupti"
#define GMD_ALLOCATOR_EXPECTED "auto, on or off"

enum gmd_kernel_mode {
    GMD_KERNELS_OFF,
    GMD_KERNELS_ON,
    GMD_KERNELS_SAMPLED,
};

enum gmd_hooks_choice {
    GMD_HOOKS_AUTO,
    GMD_HOOKS_DIRECT,
    GMD_HOOKS_CUPTI,
};

/* Of a framework's allocator. */
enum gmd_allocator_mode {
    GMD_ALLOCATOR_OFF,
    GMD_ALLOCATOR_ON,
    GMD_ALLOCATOR_AUTO,
};

/* All take any case. They return the enum's value, -ENOENT for NULL or no text, or -EINVAL. */
int gmd_parse_kernel_mode(const char *text);
int gmd_parse_hooks_choice(const char *text);
int gmd_parse_allocator_mode(const char *text);

#endif
