/* A .mem_events file, fed in two pieces. */
#include <stdlib.h>

#include "fuzz.h"
#include "model/feed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct gmd_model *model = fuzz_model_new();
    struct gmd_mem_events_reader *reader;
    struct gmd_error error;
    if (gmd_mem_events_reader_new(&reader, model, "fuzz") < 0)
        abort();

    size_t half_bytes = size_bytes / 2;
    gmd_mem_events_recognise(data, size_bytes);
    if (gmd_mem_events_reader_feed(reader, data, half_bytes, &error) == 0)
        gmd_mem_events_reader_feed(reader, data + half_bytes, size_bytes - half_bytes, &error);
    gmd_mem_events_reader_finish(reader, &error);
    fuzz_ask_everything(model);

    gmd_mem_events_reader_free(reader);
    gmd_model_free(model);
    return 0;
}
