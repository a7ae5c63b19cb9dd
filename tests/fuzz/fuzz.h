/* What the fuzz targets share. */
#ifndef GMD_FUZZ_H
#define GMD_FUZZ_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

/* A model with small limits, so that short inputs reach them. */
struct gmd_model *fuzz_model_new(void);

/* Aborts if the model gives an answer that is not strict JSON. */
void fuzz_ask(struct gmd_model *model, const Gmd__Query *query);

/* Asks about every topic for the first few processes, and dumps them. */
void fuzz_ask_everything(struct gmd_model *model);

#endif
