/* Says what a capture gave up to stay under its size. */
#ifndef GMD_MODEL_STATE_THINNING_H
#define GMD_MODEL_STATE_THINNING_H

#include "model/state/source.h"

/* Writes it as a sentence with no capital and no full stop. False if nothing was thinned. */
bool gmd_source_describe_thinning(const struct gmd_source *source, struct gmd_error *out);

#endif
