#include "injector/stacks/python.h"

#include <stdlib.h>
#include <sys/uio.h>

#include "common/common.h"
#include "injector/stacks/memo.h"
#include "injector/stacks/peek.h"

#define MAX_STEPS 4096U
#define INSTRUCTION_BYTES 2
#define REFERENCE_TAGS ((uintptr_t)3) /* From 3.14, in the low bits of a frame's code pointer. */

static bool exports(const struct gmd_image *image, const char *name)
{
    return gmd_image_symbol(image, name).start != 0;
}

/* Debug and (up to 3.12) reference-tracing builds lay their objects out otherwise. */
static bool is_usual_build(const struct gmd_image *image, unsigned long minor)
{
    return !exports(image, "_Py_NegativeRefcount") &&
           (minor > 12 || !exports(image, "_Py_ForgetReference"));
}

struct walk {
    struct gmd_python_stack *stack;
    const struct gmd_python *python;
    const struct gmd_python_layout *layout;
    struct gmd_address_range own_stack;
    uintptr_t cframe;
    size_t n_anchored;
};

static void find_function(void *out, const struct gmd_image *image, const char *name)
{
    uintptr_t address = gmd_image_symbol(image, name).start;
    memcpy(out, &address, sizeof(address));
}

/* Returns 0 for anything but a final release of Python 3: layouts change until then. */
static unsigned long minor_version(const struct gmd_image *image)
{
    struct gmd_address_range number = gmd_image_symbol(image, "Py_Version");
    if (number.start) {
        uintptr_t version = gmd_peek(number.start);
        return version >> 24 == 3 && (version & 0xf0) == 0xf0 ? (version >> 16) & 0xff : 0;
    }

    const char *(*get_version)(void);
    find_function(&get_version, image, "Py_GetVersion");
    const char *text = get_version ? get_version() : "";
    if (strncmp(text, "3.10.", strlen("3.10.")) != 0)
        return 0;
    text += strspn(text, "0123456789.");
    return *text == ' ' || *text == '+' ? 10 : 0;
}

void gmd_python_recognize(struct gmd_python *out, const struct gmd_image *image)
{
    struct gmd_python python = {.evaluator = gmd_image_symbol(image, "_PyEval_EvalFrameDefault")};
    if (!python.evaluator.start)
        return;

    find_function(&python.is_initialized, image, "Py_IsInitialized");
    find_function(&python.this_thread, image, "PyGILState_GetThisThreadState");
    python.layout = gmd_python_layout(minor_version(image), exports(image, "_Py_DecRefShared"));
    if (python.layout && python.is_initialized && python.this_thread &&
        is_usual_build(image, python.layout->minor))
        *out = python;
}

/* Finalization clears this before it frees any thread's state, so what was read earlier holds. */
static bool is_still_running(const struct walk *walk)
{
    gmd_peek_fence();
    return walk->python->is_initialized();
}

/*
 * From 3.11, the main thread unmaps the frames of daemon threads when it finalizes, even of those
 * that are in a call. The code objects stay. So other threads let the kernel copy their frames,
 * which cannot fault. Returns the address to read the frame at, or 0.
 */
static uintptr_t view_frame(struct walk *walk, uintptr_t frame)
{
    struct gmd_python_stack *stack = walk->stack;
    if (stack->thread_id < 0 || walk->layout->minor == 10 ||
        gmd_address_range_holds(walk->own_stack, frame))
        return frame;

    if (!gmd_address_range_holds(stack->window, frame)) {
        /* Callers lie at lower addresses, so one copy serves many frames. */
        uintptr_t start = frame & ~(GMD_PAGE_BYTES - 1);
        struct iovec to = {stack->copy, frame - start + walk->layout->frame_owner + 1};
        struct iovec from = {(void *)gmd_pointer(start), to.iov_len};
        ssize_t n_copied = process_vm_readv(stack->thread_id, &to, 1, &from, 1, 0);
        if (n_copied < 0 && (errno == EPERM || errno == ENOSYS)) {
            stack->thread_id = -1;
            return frame;
        }
        if (n_copied != (ssize_t)to.iov_len)
            return 0;
        stack->window = (struct gmd_address_range){start, frame - start + 1};
    }
    return (uintptr_t)stack->copy + (frame - stack->window.start);
}

static uint8_t byte_at(uintptr_t address)
{
    return *(const uint8_t *)gmd_pointer(address);
}

static int32_t int_at(uintptr_t address)
{
    return *(const int32_t *)gmd_pointer(address);
}

static void add_frame(struct walk *walk, uintptr_t frame)
{
    const struct gmd_python_layout *layout = walk->layout;
    struct gmd_python_stack *stack = walk->stack;
    struct gmd_python_code code = {layout, gmd_peek(frame + layout->frame_code) & ~REFERENCE_TAGS};
    if (stack->n_frames == GMD_COUNT(stack->frames)) {
        stack->truncated = true;
        return;
    }
    if (!is_still_running(walk) || !gmd_python_is_code(code, &stack->codes))
        return;

    int32_t instruction = int_at(frame + layout->frame_instruction);
    if (layout->minor > 10) {
        uint32_t copy = layout->frame_copy ? (uint32_t)int_at(frame + layout->frame_copy) : 0;
        uintptr_t first = gmd_python_code_start(code, copy);
        if (first == 0) {
            stack->truncated = true;
            return;
        }
        instruction =
            (int32_t)(gmd_peek(frame + layout->frame_instruction) - first) / INSTRUCTION_BYTES;
        /* As in a traceback: a frame that is still being set up, or a shim, is not shown. */
        if (byte_at(frame + layout->frame_owner) != GMD_PYTHON_OWNER_GENERATOR &&
            instruction < int_at(code.address + layout->code_first_traceable))
            return;
    }

    stack->frames[stack->n_frames++] = (struct gmd_python_frame){code, 0, instruction};
    stack->hash = gmd_memo_mix(stack->hash,
                               gmd_python_code_hash(code, &stack->codes) + (uint32_t)instruction);
}

/* The frames since the last anchor are run by one call of the evaluator. */
static void add_anchor(struct walk *walk, uintptr_t anchor)
{
    struct gmd_python_stack *stack = walk->stack;
    while (walk->n_anchored < stack->n_frames)
        stack->frames[walk->n_anchored++].anchor = anchor;
    stack->hash = gmd_memo_mix(stack->hash, 1);
}

/* Up to 3.11, each call of the evaluator links a "cframe" on the native stack into a list. */
static void add_cframe_anchor(struct walk *walk)
{
    add_anchor(walk, walk->cframe);
    if (gmd_address_range_holds(walk->own_stack, walk->cframe) || gmd_is_readable(walk->cframe))
        walk->cframe = gmd_peek(walk->cframe + walk->layout->cframe_previous);
}

/* Returns the address of the caller's frame. */
static uintptr_t visit(struct walk *walk, uintptr_t address)
{
    const struct gmd_python_layout *layout = walk->layout;
    uintptr_t frame = view_frame(walk, address);
    if (frame == 0) {
        walk->stack->truncated = true;
        return 0;
    }

    if (layout->minor >= 12 && byte_at(frame + layout->frame_owner) >= GMD_PYTHON_OWNER_FIRST_ENTRY)
        add_anchor(walk, address);
    else
        add_frame(walk, frame);
    if (layout->minor == 10 || (layout->minor == 11 && byte_at(frame + layout->frame_is_entry)))
        add_cframe_anchor(walk);
    return gmd_peek(frame + layout->frame_previous);
}

static uintptr_t innermost_frame(struct walk *walk)
{
    const struct gmd_python_layout *layout = walk->layout;
    uintptr_t thread = (uintptr_t)walk->python->this_thread();
    if (thread == 0 || !is_still_running(walk))
        return 0;

    if (layout->thread_cframe)
        walk->cframe = gmd_peek(thread + layout->thread_cframe);
    if (layout->thread_frame)
        return gmd_peek(thread + layout->thread_frame);
    return walk->cframe && is_still_running(walk) ? gmd_peek(walk->cframe + layout->cframe_frame)
                                                  : 0;
}

void gmd_python_read(struct gmd_python_stack *stack, const struct gmd_python *python,
                     struct gmd_address_range own_stack)
{
    stack->n_frames = 0;
    stack->truncated = false;
    stack->hash = 0;
    if (!python || !python->is_initialized())
        return;

    stack->codes.n_walks++;
    stack->window = (struct gmd_address_range){0};
    if (stack->thread_id == 0) {
        int id = (int)syscall(SYS_gettid);
        stack->thread_id = id == getpid() ? -1 : id;
    }

    struct walk walk = {stack, python, python->layout, own_stack, 0, 0};
    uintptr_t frame = innermost_frame(&walk);
    for (size_t n_steps = 0; frame != 0 && is_still_running(&walk); n_steps++) {
        if (n_steps == MAX_STEPS || (stack->truncated && walk.n_anchored == stack->n_frames))
            break;
        frame = visit(&walk, frame);
    }
    stack->truncated |= frame != 0;
}
