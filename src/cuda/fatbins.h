/* The GPU code inside the library: a module for each .cu file. */
#ifndef BESRA_CUDA_FATBINS_H
#define BESRA_CUDA_FATBINS_H

// clang-format off
#define BESRA_CUDA_MODULES(X) \
    X(conv_depthwise) X(conv_mma) X(conv_mma75) X(conv_simt) X(conv_stem) X(conv_wgmma) \
    X(conv_mma_int8) X(conv_wgmma_int8) X(conv_strips) X(attention_tiles) X(expressions) X(top_k) \
    X(frames) X(maps) X(nms) X(pack) X(steps) X(walks) X(attention) X(tokens) \
    X(oriented) X(masks) X(dense_maps) X(class_maps) X(cascade) \
    X(conv_small) X(short_rows) X(attention_wgmma) X(deformable) \
    X(chain_mma) X(chain_wgmma) X(pool_cascade)
// clang-format on

#define BESRA_MODULE_ENUM(name) BESRA_MODULE_##name,
typedef enum { BESRA_CUDA_MODULES(BESRA_MODULE_ENUM) BESRA_MODULE_COUNT } besra_cuda_module;

extern const unsigned char *const besra_cuda_fatbins[BESRA_MODULE_COUNT];
extern const unsigned char *const besra_cuda_fatbin_ends[BESRA_MODULE_COUNT];

#endif
