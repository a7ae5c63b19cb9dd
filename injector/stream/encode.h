/*
 * Puts the ledger's changes into frames.
 */
#ifndef GMD_INJECTOR_STREAM_ENCODE_H
#define GMD_INJECTOR_STREAM_ENCODE_H

#include "common/buffer.h"
#include "injector/ledger/ledger.h"

/* The records and spans, then the snapshot if there is one. Returns 0 or a negative errno. */
int gmd_encode_changes(struct gmd_buffer *out, const struct gmd_ledger_changes *changes);

#endif
