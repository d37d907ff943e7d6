/* Frames and pictures that the caller pushes, in place of sources. */
#include "base/sized.h"
#include "pipeline/pipeline.h"

/* From this EXIF orientation on, the upright picture's sides are swapped. */
enum { FIRST_TRANSPOSED_ORIENTATION = 5 };

static besra_status check_takes_pushes(const besra_pipeline *pipeline, besra_error *error) {
    BESRA_REQUIRE(error, pipeline && !pipeline->ring.sources,
                  "pushing needs a pipeline that was opened without sources");
    return BESRA_OK;
}

static besra_status push(besra_pipeline *pipeline, const char *source, uint64_t tag,
                         pipeline_work *work, besra_error *error) {
    besra_item *item = &work->item;
    item->source = source ? source : "frame";
    item->name = besra_path_name(item->source);
    item->tag = tag;
    item->is_first = true;
    item->is_last = true;
    if (pipeline_add(&pipeline->ring, work)) return BESRA_OK;
    BESRA_TRY(pipeline_status(&pipeline->ring, error));
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "nothing can be pushed after besra_pipeline_end_pushing");
}

besra_status besra_pipeline_push_frame(besra_pipeline *pipeline, const char *source,
                                       const besra_frame *frame, uint64_t tag, besra_error *error) {
    BESRA_TRY(check_takes_pushes(pipeline, error));
    BESRA_REQUIRE_POINTER(error, frame);
    pipeline_work work = {0};
    BESRA_TRY(besra_sized_read(&work.frame, sizeof work.frame, frame, "besra_frame", error));
    work.frame.struct_size = sizeof work.frame;
    bool is_transposed = work.frame.orientation >= FIRST_TRANSPOSED_ORIENTATION;
    work.item.width = is_transposed ? work.frame.height : work.frame.width;
    work.item.height = is_transposed ? work.frame.width : work.frame.height;
    return push(pipeline, source, tag, &work, error);
}

besra_status besra_pipeline_push_picture(besra_pipeline *pipeline, const char *source,
                                         const void *data, size_t size, uint64_t tag,
                                         besra_error *error) {
    return besra_pipeline_push_picture_with_thresholds(pipeline, source, data, size, 0, 0, tag,
                                                       error);
}

besra_status besra_pipeline_push_picture_with_thresholds(besra_pipeline *pipeline,
                                                         const char *source, const void *data,
                                                         size_t size, float score_threshold,
                                                         float iou_threshold, uint64_t tag,
                                                         besra_error *error) {
    BESRA_TRY(check_takes_pushes(pipeline, error));
    BESRA_REQUIRE(error, source || data, "a picture was pushed with NULL for both source and data");
    pipeline_add_decoder(pipeline);
    pipeline_work work = {.encoded = {.data = data, .size = size},
                          .score_threshold = score_threshold,
                          .iou_threshold = iou_threshold};
    return push(pipeline, source, tag, &work, error);
}

void besra_pipeline_end_pushing(besra_pipeline *pipeline) {
    if (pipeline && !pipeline->ring.sources) pipeline_end_inputs(&pipeline->ring);
}
