/* A process's frames, joined with their symbols. Each is looked into once for all its stacks. */
#ifndef GMD_MODEL_STACKS_FRAMES_H
#define GMD_MODEL_STACKS_FRAMES_H

#include "model/stacks/libraries.h"
#include "model/stacks/packages.h"

#define GMD_NAME_PART_BYTES 512 /* Of a function or a file, what names and tells it apart. */

/* Texts are borrowed from the process, and NULL when unknown. */
struct gmd_shown_frame {
    const char *function;
    const char *file;
    const char *library; /* The file's name, with no folder. */
    uint64_t offset;
    uint64_t hash; /* Equal for frames that read the same. */
    struct gmd_code_owner owner;
    uint32_t line;
    uint32_t number; /* Its index in the cache. */
    bool python;
    bool names_stack;         /* As an allocator says. */
    bool is_runtime_entry;    /* By its name; */
    bool is_runtime_internal; /* by its name or its header; */
    bool is_in_libcudart;     /* by its library. */
};

/* Zero means empty. It is good until the model's next event. */
struct gmd_frame_cache {
    const struct gmd_proc *proc;  /* Borrowed; the last that was asked about. */
    struct gmd_package_root root; /* Of the process with the key */
    uint32_t root_key;            /* that was last looked into. */
    GMD_TABLE(struct gmd_shown_frame) frames;
    struct gmd_map ranges; /* Of the frames, by the process's key and the id. */
};

/*
 * Gives the frame with that id, and before it what is inlined in it. They are good until the next
 * call. Returns how many, or -ENOMEM.
 */
int gmd_frame_cache_get(struct gmd_frame_cache *cache, const struct gmd_proc *proc, uint32_t id,
                        const struct gmd_shown_frame **out);
void gmd_frame_cache_deinit(struct gmd_frame_cache *cache);

#endif
