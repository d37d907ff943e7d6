/* Hands each item to the results, the saved files and the preview. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/sized.h"
#include "formats/datasets/dataset_writer.h"
#include "formats/hiding.h"
#include "formats/preview/preview.h"
#include "formats/records.h"
#include "formats/resume.h"
#include "formats/saver.h"
#include "formats/writer_checks.h"
#include "formats/writer_options.h"

enum { FLUSH_BYTES = 1 << 18, FLUSH_MS = 100 };

struct besra_writer {
    besra_region memory;
    besra_writer_options options;
    besra_observer observer;
    besra_painter_options drawing;
    besra_sources *sources;
    const besra_model *model;
    besra_files *files;
    kit_formatter formatter;
    kit_coco_ids coco;
    kit_sink sink;
    kit_resume resume;
    kit_saver saver;
    kit_dataset_writer *dataset;
    kit_hiding hiding;
    besra_painter *painter;
    kit_preview *preview;
    size_t first_source;
    uint64_t failures; /* Of items; the saver counts its own. */
    bool has_items, has_results, has_ended;
    double flushed_at_ms;
};

/* ---- Opening --------------------------------------------------------------------------------- */

static besra_status keep_options(besra_writer *writer, besra_error *error) {
    besra_writer_options *options = &writer->options;
    if (options->observer) writer->observer = *options->observer;
    options->observer = &writer->observer;
    if (options->drawing)
        BESRA_TRY(besra_sized_read(&writer->drawing, sizeof writer->drawing, options->drawing,
                                   "besra_painter_options", error));
    writer->drawing.struct_size = sizeof writer->drawing;
    options->drawing = &writer->drawing;
    const char **paths[] = {
        &options->output,     &options->save,         &options->save_labels,
        &options->save_crops, &options->labels,       &options->calibration_path,
        &options->save_maps,  &options->save_dataset, &writer->drawing.background};
    for (size_t i = 0; i < BESRA_COUNT(paths); i++) {
        if (!*paths[i]) continue;
        *paths[i] = besra_region_copy(&writer->memory, *paths[i], strlen(*paths[i]));
        if (!*paths[i]) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

static besra_status find_contents(besra_writer *writer, besra_error *error) {
    const besra_writer_options *options = &writer->options;
    besra_model_info model, second = {0};
    besra_model_get_info(writer->model, &model, sizeof model);
    if (options->second_model) besra_model_get_info(options->second_model, &second, sizeof second);
    besra_tracker_options tracker = {0};
    if (options->tracker)
        BESRA_TRY(besra_sized_read(&tracker, sizeof tracker, options->tracker,
                                   "besra_tracker_options", error));
    writer->formatter.contents = (kit_contents){.task = model.task,
                                                .second_task = second.task,
                                                .keypoint_count = model.keypoint_count,
                                                .second_keypoint_count = second.keypoint_count,
                                                .has_tracks = options->tracker != NULL,
                                                .has_places = tracker.place_count > 0};
    return kit_writer_check_contents(options, &writer->formatter.contents, writer->sources, error);
}

static besra_status protect_sources(void *context, besra_files *files, besra_error *error) {
    besra_writer *writer = context;
    besra_sources_info info;
    besra_sources_get_info(writer->sources, &info, sizeof info);
    for (size_t i = 0; i < info.list_file_count; i++)
        BESRA_TRY(besra_files_protect(files, info.list_files[i], error));
    for (size_t i = 0; i < info.count; i++) {
        besra_source source;
        BESRA_TRY(kit_check_cancelled(&writer->observer, error));
        BESRA_TRY(besra_sources_get(writer->sources, i, &source, sizeof source, error));
        bool is_standard_input = strcmp(source.path, "-") == 0;
        BESRA_TRY(
            besra_files_protect(files, is_standard_input ? "/dev/stdin" : source.path, error));
    }
    return BESRA_OK;
}

static besra_status protect_inputs(besra_writer *writer, const besra_model *model,
                                   besra_error *error) {
    const besra_writer_options *options = &writer->options;
    BESRA_TRY(besra_files_create((int)options->overwrite, &writer->files, error));
    if (writer->sources) besra_files_protect_later(writer->files, protect_sources, writer);
    BESRA_TRY(besra_files_protect_model(writer->files, model, error));
    if (options->second_model)
        BESRA_TRY(besra_files_protect_model(writer->files, options->second_model, error));
    BESRA_TRY(besra_files_protect(writer->files, options->drawing->background, error));
    BESRA_TRY(besra_files_protect(writer->files, options->calibration_path, error));
    for (size_t i = 0; i < options->other_input_count && options->other_inputs; i++)
        BESRA_TRY(besra_files_protect(writer->files, options->other_inputs[i], error));
    return besra_files_protect(writer->files, options->labels, error);
}

/* So that later pictures get the ids that they would in one run. */
static besra_status take_ids_of_done_sources(besra_writer *writer, besra_error *error) {
    for (size_t i = 0; i < writer->first_source; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(writer->sources, i, &source, sizeof source, error));
        if (source.kind == BESRA_SOURCE_PICTURE)
            BESRA_TRY(
                kit_coco_ids_take(&writer->coco, &(besra_item){.source = source.path}, error));
    }
    return BESRA_OK;
}

static besra_status open_results(besra_writer *writer, const besra_model *model,
                                 besra_error *error) {
    const besra_writer_options *options = &writer->options;
    writer->sink.observer = options->observer;
    BESRA_TRY(kit_resume_open(&writer->resume, options, model, writer->sources, writer->files,
                              &writer->sink, kit_format_closing(options->format), error));
    const kit_checkpoint *done = &writer->resume.done;
    writer->first_source = done->sources_done;
    writer->failures = done->failures;
    writer->formatter = (kit_formatter){.format = options->format,
                                        .contents = writer->formatter.contents,
                                        .entries = done->entries,
                                        .is_terminal = isatty(writer->sink.file),
                                        .coco = &writer->coco};
    if (options->format == BESRA_FORMAT_COCO) {
        BESRA_TRY(
            kit_coco_ids_open(&writer->coco, options->labels, model, options->observer, error));
        BESRA_TRY(take_ids_of_done_sources(writer, error));
    }
    if (!writer->first_source) kit_print_opening(&writer->formatter, writer->sink.pending);
    return kit_sink_end_record(&writer->sink, error);
}

static besra_status open_writer(besra_writer *writer, const besra_model *model,
                                const besra_writer_options *given, besra_error *error) {
    besra_writer_options *options = &writer->options;
    BESRA_TRY(kit_writer_options_read(given, options, error));
    BESRA_TRY(keep_options(writer, error));
    BESRA_TRY(find_contents(writer, error));
    BESRA_TRY(kit_hiding_open(&writer->hiding, model, options, error));
    BESRA_TRY(besra_painter_create(options->observer, &writer->painter, error));
    BESRA_TRY(besra_painter_set_options(writer->painter, options->drawing, error));
    BESRA_TRY(protect_inputs(writer, model, error));
    if (options->output) BESRA_TRY(open_results(writer, model, error));
    BESRA_TRY(kit_saver_open(&writer->saver, options, writer->formatter.contents.task,
                             writer->files, writer->sources, writer->first_source, error));
    BESRA_TRY(kit_dataset_writer_open(options, model, writer->files, writer->sources,
                                      writer->first_source, &writer->dataset, error));
    if (options->preview)
        BESRA_TRY(kit_preview_create(options->preview, options->preview_access, options->observer,
                                     &writer->preview, error));
    return BESRA_OK;
}

besra_status besra_writer_open(const besra_model *model, besra_sources *sources,
                               const besra_writer_options *options, besra_writer **out,
                               besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, model);
    besra_writer *writer = calloc(1, sizeof *writer);
    if (!writer) return BESRA_OUT_OF_MEMORY(error);
    writer->model = model;
    writer->sources = sources;
    besra_status status = open_writer(writer, model, options, error);
    if (status == BESRA_OK)
        *out = writer;
    else
        besra_writer_close(writer);
    return status;
}

/* ---- Items ----------------------------------------------------------------------------------- */

static besra_status add_to_results(besra_writer *writer, const besra_item *item,
                                   const besra_record *record, besra_error *error) {
    bool needs_id = writer->options.format == BESRA_FORMAT_COCO && (item->results || *item->name);
    if (needs_id) BESRA_TRY(kit_coco_ids_take(&writer->coco, item, error));
    bool is_printed = true;
    if (item->failure) {
        is_printed = kit_print_failure(writer->options.format, item, writer->sink.pending);
    } else if (needs_id && !writer->coco.image_id) {
        writer->failures++;
        kit_notice(&writer->observer, "%s: is not one of the images of %s, so it has no id",
                   item->source, writer->options.labels);
    } else if (!record->is_end) {
        is_printed = kit_print_record(&writer->formatter, record, writer->sink.pending);
        writer->has_results = true;
    }
    /* What was counted before a video failed is still given. */
    if (is_printed && record->is_end && item->is_last && item->tracker)
        is_printed = kit_print_record(&writer->formatter, record, writer->sink.pending);
    return is_printed ? kit_sink_end_record(&writer->sink, error) : BESRA_OUT_OF_MEMORY(error);
}

static besra_status draw(besra_writer *writer, const besra_item *item, const besra_record *record,
                         besra_error *error) {
    bool is_watched = writer->preview && kit_preview_count(writer->preview, item, record);
    bool is_saved = writer->options.save && !kit_saver_cuts_out(&writer->saver, item);
    if (!is_watched && !is_saved) return BESRA_OK;
    besra_picture picture = kit_item_picture(item);
    if (!writer->options.no_draw)
        BESRA_TRY(besra_painter_draw(writer->painter, &picture, record, error));
    return is_watched ? kit_preview_show(writer->preview, item, &picture, error) : BESRA_OK;
}

static bool needs_pixels(const besra_writer *writer) {
    return writer->options.save || writer->options.save_crops || writer->preview || writer->dataset;
}

static besra_status flush(besra_writer *writer, bool is_last, besra_error *error) {
    writer->flushed_at_ms = besra_clock_ms();
    if (!writer->sink.is_open || !(writer->has_items || is_last)) return BESRA_OK;
    return kit_resume_flush(&writer->resume, &writer->sink, writer->has_results, is_last, error);
}

static besra_status add(besra_writer *writer, const besra_item *item, besra_record *whole,
                        besra_error *error) {
    besra_record *record = item->results ? whole : NULL;
    if (record) BESRA_TRY(besra_record_add_second(record, item->results, 0, error));
    writer->has_items = true;
    if (item->failure) writer->failures++;
    if (item->is_first) BESRA_TRY(kit_resume_begin_source(&writer->resume, error));
    /* A picture that is pushed by its path is in no list. */
    if (item->is_first && !writer->sources)
        BESRA_TRY(besra_files_protect(writer->files, item->source, error));
    BESRA_TRY(kit_save_map(&writer->saver, item, record, error));
    if (writer->sink.is_open) BESRA_TRY(add_to_results(writer, item, whole, error));
    BESRA_TRY(kit_hide(&writer->hiding, item, record, error));
    BESRA_TRY(kit_dataset_writer_add(writer->dataset, item, record, &writer->failures, error));
    BESRA_TRY(kit_save_before_drawing(&writer->saver, item, record, error));
    if (record) BESRA_TRY(draw(writer, item, record, error));
    BESRA_TRY(kit_save_after_drawing(&writer->saver, item, error));
    /* Once the job is cancelled, this source's files may be incomplete. */
    if (item->is_last && !kit_is_cancelled(&writer->observer))
        kit_resume_end_source(&writer->resume, &writer->sink, writer->formatter.entries,
                              writer->failures + writer->saver.failures);
    bool is_due = kit_sink_pending_size(&writer->sink) > FLUSH_BYTES ||
                  besra_clock_ms() - writer->flushed_at_ms > FLUSH_MS;
    return is_due ? flush(writer, false, error) : BESRA_OK;
}

besra_status besra_writer_add(besra_writer *writer, const besra_item *item, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, writer);
    BESRA_REQUIRE_POINTER(error, item);
    BESRA_REQUIRE(error, !writer->has_ended, "%s: the writer has failed or is finished", __func__);
    BESRA_REQUIRE(error, !item->results || item->pixels || !needs_pixels(writer),
                  "%s: the item has no pixels; open the pipeline with needs_pixels", __func__);
    BESRA_REQUIRE(error, !item->tracker || writer->formatter.contents.has_tracks,
                  "%s: the item is tracked; open the writer with the tracker's options", __func__);
    BESRA_REQUIRE(error, !besra_results_second_model(item->results) || writer->options.second_model,
                  "%s: open the writer with the pipeline's second_model", __func__);
    besra_record record;
    besra_record_from_item(writer->model, item, &record, sizeof record);
    besra_error unwanted;
    besra_status status = add(writer, item, &record, error ? error : &unwanted);
    besra_record_free_second(&record);
    writer->has_ended = status != BESRA_OK;
    return status;
}

besra_status besra_writer_flush(besra_writer *writer, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, writer);
    return writer->has_ended ? BESRA_OK : flush(writer, false, error);
}

besra_status besra_writer_finish(besra_writer *writer, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, writer);
    writer->has_ended = true;
    besra_status saved = kit_saver_finish(&writer->saver, error);
    if (saved == BESRA_OK) saved = kit_dataset_writer_finish(writer->dataset, error);
    besra_status flushed = flush(writer, true, saved == BESRA_OK ? error : NULL);
    return saved == BESRA_OK ? flushed : saved;
}

void besra_writer_get_info(const besra_writer *writer, besra_writer_info *info, size_t size) {
    besra_writer_info whole = {.first_source = writer->first_source,
                               .needs_pixels = needs_pixels(writer),
                               .is_unfinished = kit_resume_is_unfinished(&writer->resume),
                               .failures = writer->failures + writer->saver.failures};
    besra_sized_write(info, size, &whole, sizeof whole);
}

void besra_writer_close(besra_writer *writer) {
    if (!writer) return;
    int cause = errno;
    kit_preview_close(writer->preview);
    besra_painter_destroy(writer->painter);
    kit_hiding_free(&writer->hiding);
    kit_dataset_writer_close(writer->dataset);
    kit_saver_free(&writer->saver);
    kit_sink_close(&writer->sink);
    kit_resume_close(&writer->resume);
    kit_coco_ids_free(&writer->coco);
    besra_files_destroy(writer->files);
    besra_region_free(&writer->memory);
    free(writer);
    errno = cause;
}
