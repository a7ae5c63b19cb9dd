/* Turns the bytes of one kokkos-tools .mem_events file into events, in pieces of any size. */
#ifndef GMD_MEM_EVENTS_READER_H
#define GMD_MEM_EVENTS_READER_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

#endif
