#include "injector/ledger/blocks.h"

gmd_block_fn *gmd_block_listener;
