/* Turns the two sections of a block, once decompressed, into an OpBlock. */
#pragma once

#include "libop/base/bytes.h"
#include "libop/samples/format.h"
#include "libop/samples/reader.h"

typedef struct OpBlockDecoder OpBlockDecoder;

OpBlockDecoder *op_block_decoder_new(void);
void op_block_decoder_free(OpBlockDecoder *decoder);

/*
 * Both return FALSE for what is malformed or past a limit. The block points into the bytes and
 * into the decoder. The catalog comes first and leaves a block that has no samples.
 */
gboolean op_decode_catalog(OpBlockDecoder *decoder, OpBytes bytes, OpBlock *block);
gboolean op_decode_samples(OpBlockDecoder *decoder, OpBytes bytes, const OpBlockHeader *header,
                           OpBlock *block);
