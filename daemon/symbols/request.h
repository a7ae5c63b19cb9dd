/*
 * What the daemon and gpumemd-symbols say to each other, on the child's standard input, which is
 * a stream socket. Each request comes with a descriptor of the file, and is answered by one frame
 * with a Symbols message before the next is sent.
 */
#ifndef GMD_DAEMON_SYMBOLS_REQUEST_H
#define GMD_DAEMON_SYMBOLS_REQUEST_H

#include <stdint.h>

/* Raised with any change here: an upgrade can put a new child under a running daemon. */
#define GMD_SYMBOLS_VERSION 1U

/* Together these keep an answer within one frame. */
#define GMD_SYMBOLS_MAX_ADDRESSES 32U
#define GMD_SYMBOLS_MAX_DEPTH 32U /* Frames at one address. */
#define GMD_SYMBOLS_NAME_BYTES 2048U
#define GMD_SYMBOLS_PATH_BYTES 1024U

struct gmd_build_id {
    uint64_t size_bytes; /* 0 if there is none. */
    uint8_t bytes[64];   /* Zero beyond size_bytes. */
};

struct gmd_symbols_request {
    uint32_t version;
    uint32_t n_addresses;
    uint64_t file;                /* The same number always means the same file. */
    struct gmd_build_id build_id; /* The file is read only if it has this one. */
    uint64_t addresses[GMD_SYMBOLS_MAX_ADDRESSES];
};

#endif
