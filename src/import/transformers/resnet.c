/* DETR's backbone: timm's ResNet or the library's own, which differ in their names. */
#include "import/transformers/network.h"

enum { STAGES = 4 };

typedef struct {
    network *n;
    bool is_timm;
    besra_activation activation;
    bool strides_first; /* A bottleneck has its stride in its first convolution, not its second. */
} resnet;

static const char *conv_name(const resnet *r, const char *block, int index) {
    return r->is_timm ? network_name(r->n, "%s.conv%d", block, index + 1)
                      : network_name(r->n, "%s.layer.%d.convolution", block, index);
}

static besra_value *add_shortcut(const resnet *r, const char *block, besra_value *x, int stride) {
    const char *conv =
        network_name(r->n, r->is_timm ? "%s.downsample.0" : "%s.shortcut.convolution", block);
    const char *norm =
        network_name(r->n, r->is_timm ? "%s.downsample.1" : "%s.shortcut.normalization", block);
    return network_has(r->n, conv) ? network_conv(r->n, conv, norm, x, stride, 1) : x;
}

/* Of the two dilations, the first is for the convolution that would have had the stride. */
static besra_value *add_block(const resnet *r, const char *block, besra_value *x, int stride,
                              const int *dilations) {
    network *n = r->n;
    int count = network_has(n, conv_name(r, block, 2)) ? 3 : 2,
        strided = count == 3 && !r->strides_first;
    besra_value *shortcut = add_shortcut(r, block, x, stride);
    for (int i = 0; i < count; i++) {
        const char *norm = r->is_timm ? network_name(n, "%s.bn%d", block, i + 1)
                                      : network_name(n, "%s.layer.%d.normalization", block, i);
        int dilation = i == strided ? dilations[0] : count == 2 ? dilations[1] : 1;
        x = network_conv(n, conv_name(r, block, i), norm, x, i == strided ? stride : 1, dilation);
        if (i == count - 1) x = besra_build_binary(n->b, BESRA_BINARY_ADD, x, shortcut);
        x = besra_build_activate(n->b, x, r->activation);
    }
    return x;
}

/* Whether the last stage keeps its input's size, as in the DC5 models. */
static bool check_timm(network *n, const besra_json *config, const besra_json *backbone) {
    network_choice(n, besra_json_get(backbone, "backbone") ? backbone : config, "backbone",
                   "resnet50|resnet101|resnet152|resnet18|resnet34");
    int stride = network_count(
        n, backbone, "output_stride",
        network_count(n, besra_json_get(config, "backbone_kwargs"), "output_stride", 32));
    if (stride != 16 && stride != 32)
        BESRA_BUILD_FAIL(n->b, BESRA_ERR_UNSUPPORTED,
                         "`output_stride` in %s is %d; expected 16 or 32", n->configs->model_path,
                         stride);
    return stride == 16 || network_number(n, config, "dilation", 0) != 0;
}

besra_value *network_resnet(network *n, besra_value *x) {
    const besra_json *config = n->configs->model,
                     *backbone = besra_json_get(config, "backbone_config");
    const char *root = "model.backbone.conv_encoder.model";
    if (!network_has(n, root)) root = "model.backbone.model";
    resnet r = {n, !network_has(n, network_name(n, "%s.embedder", root)),
                network_activation(n, backbone, "hidden_act"),
                network_number(n, backbone, "downsample_in_bottleneck", 0) != 0};
    network_choice(n, backbone, "model_type", "resnet|timm_backbone");
    bool is_dilated = r.is_timm && check_timm(n, config, backbone);
    x = network_conv(
        n, network_name(n, r.is_timm ? "%s.conv1" : "%s.embedder.embedder.convolution", root),
        network_name(n, r.is_timm ? "%s.bn1" : "%s.embedder.embedder.normalization", root), x, 2,
        1);
    x = besra_build_activate(n->b, x, r.activation);
    x = BESRA_BUILD(n->b, pool,
                    (&(besra_pool_attrs){{{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}, BESRA_POOL_MAX}), x);
    for (int stage = 0; stage < STAGES; stage++) {
        bool dilates = is_dilated && stage == STAGES - 1;
        bool halves =
            stage ? !dilates : network_number(n, backbone, "downsample_in_first_stage", 0) != 0;
        for (int i = 0;; i++) {
            const char *block =
                r.is_timm ? network_name(n, "%s.layer%d.%d", root, stage + 1, i)
                          : network_name(n, "%s.encoder.stages.%d.layers.%d", root, stage, i);
            if (!network_has(n, block)) break;
            x = add_block(&r, block, x, halves && i == 0 ? 2 : 1,
                          (int[]){dilates && i ? 2 : 1, dilates ? 2 : 1});
        }
    }
    return x;
}
