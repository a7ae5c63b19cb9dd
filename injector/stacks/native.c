#include "injector/stacks/native.h"

#include "common/common.h"
#include "injector/stacks/epoch.h"
#include "injector/stacks/memo.h"

/* By module and offset, so that no step outlives the code that it describes. */
static struct gmd_memo steps;

/* The injector, when it is a library. Its frames are walked through but never shown. */
static struct gmd_module injector;

void gmd_native_init(void)
{
    gmd_modules_init();

    struct gmd_image image;
    if (gmd_loader_image(&image, (uintptr_t)gmd_native_init) && image.name[0]) {
        injector.extent = gmd_image_extent(&image);
        injector.bias = image.bias;
        injector.id = GMD_MODULES_MAX + 1;
        injector.unwind_index = gmd_image_segment(&image, PT_GNU_EH_FRAME);
        injector.unwind_segment = gmd_image_segment_at(&image, injector.unwind_index.start);
    }
}

static uint64_t key_of(const struct gmd_module *module, uintptr_t pc)
{
    return module ? (uint64_t)module->id << 48 | (pc - module->bias) : pc;
}

static const struct gmd_module *module_of(struct gmd_module_finder *finder, uintptr_t address)
{
    return gmd_address_range_holds(injector.extent, address) ? &injector
                                                             : gmd_module_find(finder, address);
}

static struct gmd_unwind_step step_of(const struct gmd_module *module, uintptr_t address)
{
    const struct gmd_unwind_step unknown = {.kind = GMD_STEP_UNKNOWN};
    if (!module)
        return unknown;

    union {
        uint64_t word;
        struct gmd_unwind_step step;
    } known = {gmd_memo_find(&steps, key_of(module, address))};
    if (known.word != 0)
        return known.step;
    if (module != &injector && !gmd_module_is_loaded(module))
        return unknown;

    known.step = gmd_step_at(address, module->unwind_index, module->unwind_segment);
    gmd_memo_put(&steps, key_of(module, address), known.word);
    return known.step;
}

/* Returns whether it came to the outermost frame. */
static bool walk(struct gmd_native_stack *stack, struct gmd_module_finder *finder,
                 struct gmd_cursor *cursor)
{
    const struct gmd_module *module = NULL;
    size_t n_frames = 0;
    /* Frames that were guessed count only once they have led to code with frame information. */
    bool is_sure = true;
    bool has_moved = true;

    stack->n_frames = 0;
    while (has_moved && cursor->pc != 0 && n_frames < GMD_COUNT(stack->frames)) {
        /* A call can be a function's last instruction, so its return address may lie outside. */
        uintptr_t pc = cursor->pc;
        uintptr_t address = pc - !cursor->is_interrupted;
        if (!module || !gmd_address_range_holds(module->extent, address))
            module = module_of(finder, address);

        bool is_known =
            gmd_cursor_step(cursor, step_of(module, address)) || gmd_cursor_leave_signal(cursor);
        has_moved = is_known || gmd_cursor_guess(cursor);
        if (module != &injector) {
            uintptr_t top = has_moved && cursor->has_exact_sp ? cursor->sp : 0;
            stack->frames[n_frames++] = (struct gmd_native_frame){module, pc, top};
        }
        if (is_sure || is_known)
            stack->n_frames = n_frames;
        is_sure = is_known;
    }
    return is_sure && cursor->pc == 0;
}

static void summarize(struct gmd_native_stack *stack, bool is_whole)
{
    struct gmd_walk_result result = {.truncated = !is_whole};

    for (size_t i = 0; i < stack->n_frames; i++) {
        const struct gmd_module *module = stack->frames[i].module;
        result.hash = gmd_memo_mix(result.hash, key_of(module, stack->frames[i].pc));
        if (!result.python && module && module->python.layout)
            result.python = &module->python;
    }
    stack->result = result;
}

__attribute__((noinline)) static void read_afresh(struct gmd_native_stack *stack,
                                                  const struct gmd_registers *registers)
{
    struct gmd_stack_walk *record = gmd_recent_begin(&stack->recent, registers->sp, gmd_epoch());
    struct gmd_module_finder finder;
    struct gmd_cursor cursor;

    gmd_module_finder_init(&finder);
    gmd_cursor_init(&cursor, registers, &stack->bounds, record);
    summarize(stack, walk(stack, &finder, &cursor));
    gmd_cursor_finish(&cursor);
    stack->has_frames = true;
    record->result = stack->result;
    record->can_repeat &= !finder.has_failed;
}

void gmd_native_read(struct gmd_native_stack *stack, const struct gmd_registers *registers)
{
    const struct gmd_stack_walk *same = gmd_recent_find(&stack->recent, registers->sp, gmd_epoch());
    stack->has_frames = false;
    if (same)
        stack->result = same->result;
    else
        read_afresh(stack, registers);
}

void gmd_native_list(struct gmd_native_stack *stack, const struct gmd_registers *registers)
{
    if (!stack->has_frames)
        read_afresh(stack, registers);
}
