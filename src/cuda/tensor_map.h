/* Descriptions of FP16 maps for Hopper's copy engine. It fills what lies outside a map with zeros,
 * and swizzles each pixel's `channels`, which are 32 or 64. */
#ifndef BESRA_CUDA_TENSOR_MAP_H
#define BESRA_CUDA_TENSOR_MAP_H

#include "cuda/driver.h"
#include "cuda/token_params.h"

enum { BESRA_MAX_BOX_SIDE = 256, BESRA_MAX_RUN = 1024 };

/* For copying boxes of pixels. */
CUresult besra_tensor_map_of_boxes(besra_tensor_map *out, besra_map map, int channels, int width,
                                   int height);

/* For copying one tap of `count` windows in a row, across lines and images. */
bool besra_tensor_map_takes_window(const besra_window *window);
CUresult besra_tensor_map_of_taps(besra_tensor_map *out, besra_map map, int channels,
                                  const besra_window *window, int count);

/* For copying `count` tokens of one head, from a tensor of these images, tokens, heads and depth.
 */
CUresult besra_tensor_map_of_tokens(besra_tensor_map *out, const besra_token_tensor *tensor,
                                    const int64_t *dims, int channels, int count);

#endif
