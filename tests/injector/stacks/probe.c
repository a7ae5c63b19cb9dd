#include "tests/injector/stacks/probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "injector/base/dictionary.h"
#include "injector/stacks/stacks.h"
#include "proto/frame.h"
#include "proto/wire.pb-c.h"

static Gmd__Request *texts[GMD_TEXTS_MAX + 1];
static Gmd__Request *modules[GMD_MODULES_MAX + 1];
static Gmd__Request *stacks[GMD_STACKS_MAX + 1];

void probe_init(void)
{
    gmd_stacks_init(true);
}

uint32_t probe_capture(void)
{
    volatile uint32_t id = gmd_stacks_capture();
    return id;
}

int probe_open_module(uint32_t module)
{
    return gmd_stacks_open_module(module);
}

void probe_spin(void)
{
    for (;;)
        gmd_stacks_capture();
}

double probe_time_taken_ns;

uint32_t probe_time_capture(void)
{
    const int n_captures = 5000;
    uint32_t id = 0;
    uint64_t start_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    for (int i = 0; i < n_captures; i++)
        id = gmd_stacks_capture();
    probe_time_taken_ns = (double)(gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / n_captures;
    return id;
}

static void read_dictionary(void)
{
    static size_t cursor_bytes;
    struct gmd_buffer bytes = {0};
    struct gmd_frame frame;

    if (gmd_dictionary_copy(&bytes, &cursor_bytes) < 0)
        abort();
    for (size_t at = 0; at < bytes.size_bytes; at += frame.total_bytes) {
        if (gmd_frame_parse(&frame, bytes.data + at, bytes.size_bytes - at, SIZE_MAX) < 0)
            abort();
        Gmd__Request *request = gmd__request__unpack(NULL, frame.payload_bytes, frame.payload);
        const Gmd__Definition *definition = request->report->definition;
        if (definition->body_case == GMD__DEFINITION__BODY_TEXT)
            texts[definition->id] = request;
        else if (definition->body_case == GMD__DEFINITION__BODY_MODULE)
            modules[definition->id] = request;
        else
            stacks[definition->id] = request;
    }
    gmd_buffer_deinit(&bytes);
}

const Gmd__Stack *probe_stack(uint32_t id)
{
    read_dictionary();
    return stacks[id] ? stacks[id]->report->definition->stack : NULL;
}

const Gmd__Module *probe_module(uint32_t id)
{
    read_dictionary();
    return modules[id] ? modules[id]->report->definition->module : NULL;
}

static const char *text_of(uint32_t id)
{
    return texts[id]->report->definition->text;
}

const char *probe_describe(uint32_t id)
{
    static char *text;
    size_t size_bytes;
    const Gmd__Stack *stack = probe_stack(id);

    free(text);
    FILE *out = open_memstream(&text, &size_bytes);
    for (size_t i = 0; stack && i < stack->n_module; i++) {
        const Gmd__Module *module = probe_module(stack->module[i]);
        if (stack->function[i])
            (void)fprintf(out, "python\t%s\t%" PRIu32 "\t%s\n", text_of(stack->file[i]),
                          stack->line[i], text_of(stack->function[i]));
        else
            (void)fprintf(out, "native\t%s\t%" PRIu64 "\n", module ? module->path : "",
                          stack->address[i]);
    }
    if (stack && stack->truncated)
        (void)fputs("truncated\n", out);
    (void)fclose(out);
    return text;
}
