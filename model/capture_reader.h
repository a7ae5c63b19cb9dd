/* Turns the bytes of one capture file into events, in pieces of any size. */
#ifndef GMD_CAPTURE_READER_H
#define GMD_CAPTURE_READER_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

#endif
