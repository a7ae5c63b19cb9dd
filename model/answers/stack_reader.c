/* Stacks frame by frame, for those who read a process's records. The contracts are in walk.h. */
#include <stdlib.h>
#include <string.h>

#include "model/allocators/allocators.h"
#include "model/stacks/stacks.h"

struct gmd_stack_reader {
    const struct gmd_proc *proc;
    bool all_frames;
    struct gmd_shown_stack shown;
};

struct gmd_stack_reader *gmd_stack_reader_new(const struct gmd_proc *proc, bool all_frames)
{
    struct gmd_stack_reader *reader = malloc(sizeof(*reader));

    if (reader)
        *reader = (struct gmd_stack_reader){.proc = proc, .all_frames = all_frames};
    return reader;
}

void gmd_stack_reader_free(struct gmd_stack_reader *reader)
{
    if (reader)
        gmd_shown_stack_deinit(&reader->shown);
    free(reader);
}

int gmd_stack_reader_read(struct gmd_stack_reader *reader, uint32_t id, bool is_of_tensors)
{
    Gmd__Kind kind = is_of_tensors ? GMD__KIND__KIND_TENSOR : GMD__KIND__KIND_ALLOCATION;
    int r = gmd_shown_stack_fill_for(&reader->shown, reader->proc, id, kind, reader->all_frames);
    return r < 0 ? r : (int)reader->shown.n_frames;
}

struct gmd_walk_frame gmd_stack_reader_frame(const struct gmd_stack_reader *reader, size_t index)
{
    const struct gmd_shown_frame *frame = &reader->shown.frames[index];

    return (struct gmd_walk_frame){.function = frame->function,
                                   .file = frame->file,
                                   .library = frame->library,
                                   .offset = frame->offset,
                                   .line = frame->line,
                                   .hash = frame->hash};
}

bool gmd_stack_reader_takes_segments(const struct gmd_stack_reader *reader)
{
    const char *library = reader->shown.library;
    return library && strcmp(library, gmd_tensor_allocator(reader->proc)->cache_library) == 0;
}
