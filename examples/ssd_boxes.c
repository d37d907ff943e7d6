/* From an SSD's raw outputs to boxes; docs/post.md goes through it.
 * usage: example_ssd_boxes [cpu|cuda] */
#include <stdio.h>
#include <stdlib.h>

#include <besra/post.h>

enum { PRIORS = 2034, CLASSES = 4, KEPT = 100 };

/* All that the device needs, in one piece of its memory. */
typedef struct {
    float priors[PRIORS][4], offsets[PRIORS][4], logits[PRIORS][CLASSES];
    float boxes[PRIORS][4];
    float kept_boxes[KEPT][4], kept_scores[KEPT];
    int32_t kept_classes[KEPT], kept_indices[KEPT], count;
} tensors;

#define SPAN(array)                                                                                \
    { &(array), sizeof(array) }

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void make_priors(tensors *host) {
    const besra_grid grids[] = {{20, 20}, {10, 10}, {5, 5}, {3, 3}, {2, 2}, {1, 1}};
    const float ratios[] = {1, 2, 0.5f, 3, 0.33f};
    besra_grid_anchors anchors = {.struct_size = sizeof anchors,
                                  .level_count = 6,
                                  .grids = grids,
                                  .aspect_ratios = ratios,
                                  .aspect_ratio_count = 5,
                                  .min_size = 0.2f,
                                  .max_size = 0.95f};
    size_t count;
    check(besra_priors_grid_anchors(&anchors, (besra_output)SPAN(host->priors), &count, &error));
    printf("%zu priors\n", count);
}

/* Stands in for your network: background everywhere, and one object that two priors see. */
static void run_network(tensors *host) {
    for (int prior = 0; prior < PRIORS; prior++)
        for (int class_id = 0; class_id < CLASSES; class_id++)
            host->logits[prior][class_id] = class_id ? -6 : 5;
    host->logits[630][2] = 2;
    host->offsets[630][1] = 1;
    host->logits[633][2] = 1;
    host->offsets[633][1] = -3;
}

static void decode(const besra_post *post, tensors *on_device) {
    besra_ssd_decode ssd = {.struct_size = sizeof ssd,
                            .batch = 1,
                            .prior_count = PRIORS,
                            .code = BESRA_SSD_TF_CENTRE,
                            .variance = {0.1f, 0.1f, 0.2f, 0.2f},
                            .offsets = SPAN(on_device->offsets),
                            .priors = SPAN(on_device->priors),
                            .boxes = SPAN(on_device->boxes)};
    check(besra_decode_ssd(post, &ssd, NULL, &error));
}

static besra_nms_options nms_options(void) {
    besra_nms_options options;
    check(besra_nms_options_init(&options, sizeof options, BESRA_NMS_SSD_TRT, &error));
    options.batch = 1;
    options.box_count = PRIORS;
    options.class_count = CLASSES;
    options.logits = 1;
    options.background_class = 0;
    options.score_threshold = 0.3f;
    options.iou_threshold = 0.6f;
    options.top_k_per_class = options.max_detections = KEPT;
    options.class_type = BESRA_I32;
    return options;
}

int main(int argc, char **argv) {
    const char *device = argc > 1 ? argv[1] : "cpu";
    static tensors host;
    make_priors(&host);
    run_network(&host);

    besra_post *post;
    besra_buffer *memory, *workspace;
    besra_nms_options options = nms_options();
    size_t workspace_size;
    check(besra_post_create(device, &post, &error));
    check(besra_nms_sizes(post, &options, &workspace_size, NULL, &error));
    check(besra_buffer_create(device, BESRA_MEMORY_DEVICE, workspace_size, &workspace, &error));
    check(besra_buffer_create(device, BESRA_MEMORY_DEVICE, sizeof host, &memory, &error));
    check(besra_buffer_write(memory, 0, &host, sizeof host, &error));

    tensors *on_device = besra_buffer_data(memory);
    decode(post, on_device);
    besra_nms_arrays arrays = {.struct_size = sizeof arrays,
                               .boxes = SPAN(on_device->boxes),
                               .scores = SPAN(on_device->logits),
                               .counts = SPAN(on_device->count),
                               .kept_boxes = SPAN(on_device->kept_boxes),
                               .kept_scores = SPAN(on_device->kept_scores),
                               .kept_classes = SPAN(on_device->kept_classes),
                               .kept_indices = SPAN(on_device->kept_indices),
                               .workspace = {besra_buffer_data(workspace), workspace_size}};
    check(besra_nms(post, &options, &arrays, NULL, &error));

    check(besra_buffer_read(memory, 0, &host, sizeof host, &error));
    for (int i = 0; i < host.count; i++) {
        const float *box = host.kept_boxes[i];
        printf("class %d, score %.3f, prior %d: %.3f %.3f %.3f %.3f\n", host.kept_classes[i],
               host.kept_scores[i], host.kept_indices[i], box[0], box[1], box[2], box[3]);
    }
    besra_buffer_destroy(memory);
    besra_buffer_destroy(workspace);
    besra_post_destroy(post);
    return 0;
}
