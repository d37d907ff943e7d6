#include "formats/writer_checks.h"

#include "base/error.h"
#include "formats/records.h"

static bool fits_coco(besra_task task) {
    return media_task_detects(task) && task != BESRA_TASK_OBB && task != BESRA_TASK_BOX_3D;
}

static bool holds_task(besra_format format, besra_task task) {
    if (format == BESRA_FORMAT_COCO) return fits_coco(task);
    if (format == BESRA_FORMAT_DARKNET || format == BESRA_FORMAT_MOT)
        return media_task_detects(task);
    return true;
}

static bool holds_second(besra_format format, const kit_contents *contents) {
    besra_task second = contents->second_task;
    if (format == BESRA_FORMAT_CSV) return second == BESRA_TASK_CLASSIFY;
    if (format == BESRA_FORMAT_COCO) return second == BESRA_TASK_POSE && !contents->keypoint_count;
    return format != BESRA_FORMAT_MOT;
}

/* Its rows do not say which video they are of. */
static besra_status check_mot(const kit_contents *contents, const besra_sources *sources,
                              besra_error *error) {
    BESRA_REQUIRE(error, contents->has_tracks, "the format mot holds tracks; add `track`");
    besra_sources_info info = {0};
    if (sources) besra_sources_get_info(sources, &info, sizeof info);
    BESRA_REQUIRE(
        error, info.count <= 1 && !info.pictures,
        "the format mot holds the tracks of one video, but the inputs are %zu, of which %zu "
        "are pictures; give one video at a time, or use `format=jsonl`",
        info.count, info.pictures);
    return BESRA_OK;
}

static besra_status check_format(besra_format format, const kit_contents *contents,
                                 const besra_sources *sources, besra_error *error) {
    BESRA_REQUIRE(error, holds_task(format, contents->task),
                  "the format %s cannot hold the results of this model, whose task is %s; use "
                  "`format=jsonl`, csv or text",
                  kit_format_name(format), besra_task_name(contents->task));
    BESRA_REQUIRE(
        error, !contents->second_task || holds_second(format, contents),
        "the format %s cannot hold the results of the second model, whose task is %s; use "
        "`format=jsonl` or text",
        kit_format_name(format), besra_task_name(contents->second_task));
    return format == BESRA_FORMAT_MOT ? check_mot(contents, sources, error) : BESRA_OK;
}

besra_status kit_writer_check_contents(const besra_writer_options *options,
                                       const kit_contents *contents, const besra_sources *sources,
                                       besra_error *error) {
    besra_task task = contents->task;
    /* The engine says why a model has no task. */
    if (task == BESRA_TASK_NONE) return BESRA_OK;
    const char *name = besra_task_name(task);
    BESRA_REQUIRE(error, !media_task_maps(contents->second_task),
                  "the second model's task is %s; expected one that gives classes or detections",
                  besra_task_name(contents->second_task));
    if (options->output) BESRA_TRY(check_format(options->format, contents, sources, error));
    BESRA_REQUIRE(error, !options->save_maps || media_task_maps(task),
                  "`save_maps` needs a semantic, depth or matte model, but this one's task is %s%s",
                  name, task == BESRA_TASK_SEGMENT ? "; its masks are in `format=jsonl`" : "");
    BESRA_REQUIRE(error,
                  !options->save_labels || !(media_task_maps(task) || task == BESRA_TASK_BOX_3D),
                  "`save_labels` has no form for this model, whose task is %s; use %s", name,
                  media_task_maps(task) ? "`save_maps=DIR`" : "`format=jsonl` or csv");
    BESRA_REQUIRE(error, !(options->save_crops || options->blur) || media_task_detects(task),
                  "this model finds no objects, since its task is %s; leave out `%s`", name,
                  options->blur ? "blur" : "save_crops");
    if (!options->drawing->background) return BESRA_OK;
    BESRA_REQUIRE(error, (options->save || options->preview) && !options->no_draw,
                  "a background changes only what is drawn; use `save=DIR` or `preview=PORT`, "
                  "without `no_draw`");
    BESRA_REQUIRE(error, task == BESRA_TASK_MATTE,
                  "this model gives no matte, since its task is %s; leave out `background`", name);
    return BESRA_OK;
}
