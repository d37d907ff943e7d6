#include "cli/job.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

int cli_list_sources(const cli_options *options, besra_sources **sources) {
    besra_sources_options listing;
    besra_sources_options_init(&listing, sizeof listing);
    listing.observer = cli_observer();
    besra_error error;
    CLI_TRY(cli_check(besra_sources_create(&listing, sources, &error), &error));
    const cli_list *paths = &options->arguments;
    return cli_check(besra_sources_add(*sources, paths->items, paths->count, &error), &error);
}

static int set_region(const cli_numbers *region, besra_pipeline_options *opening) {
    enum { MOST_PIXELS = 1 << 20 };
    if (!region->count) return EXIT_DONE;
    const float *v = region->values;
    bool is_box = v[0] < v[2] && v[1] < v[3];
    for (uint32_t i = 0; i < region->count; i++)
        is_box &= fabsf(v[i]) <= MOST_PIXELS && v[i] == rintf(v[i]);
    if (!is_box)
        return cli_say(
            EXIT_USAGE,
            "--region is %g,%g,%g,%g; expected left, top, right and bottom, in whole pixels", v[0],
            v[1], v[2], v[3]);
    opening->region_x = (int32_t)v[0];
    opening->region_y = (int32_t)v[1];
    opening->region_width = (uint32_t)(v[2] - v[0]);
    opening->region_height = (uint32_t)(v[3] - v[1]);
    return EXIT_DONE;
}

static int open_pipeline(cli_job *job, const besra_sources *sources, const cli_setup *setup) {
    const cli_options *options = job->options;
    besra_picture_options picture = cli_picture_options(options);
    besra_video_options video;
    besra_video_options_init(&video, sizeof video);
    video.tls_trust = options->tls_trust;
    besra_pipeline_options opening;
    besra_pipeline_options_init(&opening, sizeof opening);
    opening.needs_pixels = job->needs_pixels;
    opening.asks_for_no_pixels = !job->needs_pixels;
    opening.needs_sound = job->needs_sound;
    opening.tracking = job->tracking;
    opening.follows_camera = options->camera_motion;
    opening.every = (uint32_t)options->every;
    CLI_TRY(set_region(&options->region, &opening));
    if (options->video_decoder)
        opening.video_decoder = BESRA_VIDEO_DECODER_AUTO + options->video_decoder - 1;
    opening.first_source = job->first_source;
    opening.devices = options->device;
    opening.engine = &setup->engine;
    opening.detect = &setup->detect;
    opening.picture = &picture;
    opening.video = &video;
    opening.observer = cli_observer();
    opening.decoder_threads = (uint32_t)options->threads;
    opening.max_frames = (uint64_t)options->max_frames;
    opening.jpeg_decoder = cli_jpeg_decoder(options);
    if (!isnan(options->reconnect)) opening.reconnect_seconds = options->reconnect;
    besra_error error;
    CLI_TRY(cli_check(
        besra_pipeline_open(job->detector.model, sources, &opening, &job->pipeline, &error),
        &error));
    besra_engine_get_info(besra_pipeline_engine(job->pipeline, 0), &job->detector.info,
                          sizeof job->detector.info);
    cli_tell_of_engine(setup, &job->detector.info);
    return EXIT_DONE;
}

int cli_job_open(cli_job *job, const besra_sources *sources) {
    if (!job->detector.model) CLI_TRY(cli_load_model(job->options, &job->detector));
    besra_sources_get_info(sources, &job->sources, sizeof job->sources);
    cli_setup setup;
    int status = cli_setup_prepare(job->options, &job->detector, &setup);
    if (status == EXIT_DONE) status = open_pipeline(job, sources, &setup);
    cli_setup_free(&setup);
    CLI_TRY(status);
    if (job->options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    signal(SIGPIPE, SIG_IGN); /* A camera that hangs up must not end the job. */
    return EXIT_DONE;
}

static besra_pipeline_info info_of(const cli_job *job) {
    besra_pipeline_info info;
    besra_pipeline_get_info(job->pipeline, &info, sizeof info);
    return info;
}

static void show_progress(const cli_job *job, const besra_item *item) {
    besra_pipeline_info info = info_of(job);
    double rate = (double)info.frames / info.seconds;
    if (info.live_sources || job->sources.pipes) {
        cli_show_progress(-1, "%" PRIu64 " frames, %.1f a second, %" PRIu64 " dropped", info.frames,
                          rate, info.dropped);
        return;
    }
    double done = (double)info.sources_done, total = (double)job->sources.count;
    if (!item->is_last && item->duration > 0) done += fmin(item->time / item->duration, 1);
    double done_now = done - (double)job->first_source;
    long seconds_left = done_now > 0 ? lround(info.seconds * (total - done) / done_now) : 0;
    cli_show_progress(done / total, "%" PRIu64 " done, %.1f a second, %ld:%02ld left", info.frames,
                      rate, seconds_left / 60, seconds_left % 60);
}

static void tell_of_item(const cli_job *job, const besra_item *item) {
    if (item->failure) cli_relay_about(EXIT_FAILED, item->source, item->failure);
    if (!job->expects_truncation && besra_results_truncated(item->results, 0) &&
        info_of(job).truncated == 1)
        cli_say(EXIT_DONE,
                "warning: %s: has more boxes than --max-det, and the weakest are left out; "
                "--max-det 0 keeps all",
                item->source);
    if (!job->options->quiet) show_progress(job, item);
}

const besra_item *cli_job_next(cli_job *job, int (*catch_up)(void *context), void *context) {
    const besra_item *item = NULL;
    besra_error error;
    besra_status status =
        catch_up ? besra_pipeline_next(job->pipeline, 0, &item, &error) : BESRA_OK;
    if (!item && !besra_pipeline_has_ended(job->pipeline)) {
        if (catch_up && catch_up(context) != EXIT_DONE) return NULL;
        status = besra_pipeline_next(job->pipeline, BESRA_WAIT_FOR_EVER, &item, &error);
    }
    if (status != BESRA_OK) job->has_failed = true;
    if (status != BESRA_OK && status != BESRA_ERR_CANCELLED) cli_relay(EXIT_FAILED, error.message);
    if (item) tell_of_item(job, item);
    return item;
}

static bool was_stopped(const cli_job *job) {
    return job->has_failed || !besra_pipeline_has_ended(job->pipeline);
}

static const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }

static void write_pace(const cli_job *job, const besra_pipeline_info *info, FILE *to) {
    bool has_only_pictures = job->sources.pictures + job->sources.failed == job->sources.count;
    fprintf(to, "%s%" PRIu64 " %s%s in %.2f s, %.1f a second, on ",
            was_stopped(job) ? "stopped after " : "", info->frames,
            has_only_pictures ? "picture" : "frame", plural(info->frames), info->seconds,
            info->frames ? (double)info->frames / info->seconds : 0);
    for (size_t i = 0; i < info->engine_count; i++) {
        besra_engine_info engine;
        besra_engine_get_info(besra_pipeline_engine(job->pipeline, i), &engine, sizeof engine);
        fprintf(to, "%s%s", i ? "," : "", engine.device);
    }
    fprintf(to, " at batch %u", job->detector.info.batch);
}

static void write_counts(const cli_job *job, const besra_pipeline_info *info, FILE *to) {
    const besra_sources_info *sources = &job->sources;
    if (info->failures) fprintf(to, "; %" PRIu64 " failed", info->failures);
    if (info->live_sources) fprintf(to, "; %" PRIu64 " dropped", info->dropped);
    if (info->truncated)
        fprintf(to, "; %" PRIu64 " had more boxes than --max-det", info->truncated);
    if (sources->passed_over)
        fprintf(to, "; %zu other file%s passed over", sources->passed_over,
                plural(sources->passed_over));
    if (sources->hidden)
        fprintf(to, "; %zu hidden name%s passed over", sources->hidden, plural(sources->hidden));
    if (sources->left_out)
        fprintf(to, "; %zu earlier output%s passed over", sources->left_out,
                plural(sources->left_out));
    if (info->uses_nvjpeg || info->decoded_on_gpu)
        fprintf(to, "; %" PRIu64 " decoded by %s", info->decoded_on_gpu,
                info->uses_nvjpeg ? "nvJPEG" : "NVDEC");
    const char *names = job->detector.model_info.names_source;
    if (names) fprintf(to, "; class names from %s", names);
}

static void summarise(const cli_job *job, const besra_pipeline_info *info) {
    char summary[8192] = "";
    FILE *to = fmemopen(summary, sizeof summary - 1, "w");
    if (!to) return;
    write_pace(job, info, to);
    write_counts(job, info, to);
    fclose(to);
    cli_say(EXIT_DONE, "%s", summary);
    cli_say(EXIT_DONE,
            "seconds in each stage, over all threads: reading %.2f, decoding %.2f, detecting %.2f, "
            "writing %.2f",
            info->reading_seconds, info->decoding_seconds, info->detecting_seconds,
            info->consuming_seconds);
}

static void warn_of_losses(const cli_job *job, const besra_pipeline_info *info) {
    if (info->truncated > 1 && !job->expects_truncation)
        cli_say(EXIT_DONE, "warning: %" PRIu64 " frames had more boxes than --max-det",
                info->truncated);
    if (info->dropped)
        cli_say(EXIT_DONE, "warning: dropped %" PRIu64 " live frame%s to keep up", info->dropped,
                plural(info->dropped));
}

int cli_job_finish(cli_job *job) {
    besra_pipeline_info info = info_of(job);
    cli_hide_progress();
    if (job->options->quiet)
        warn_of_losses(job, &info);
    else
        summarise(job, &info);
    return info.failures || was_stopped(job) ? EXIT_FAILED : EXIT_DONE;
}

void cli_job_close(cli_job *job) {
    cli_end_if_signalled();
    /* nvJPEG is slow to close, so a pipeline whose threads have ended is left to the system. */
    if (info_of(job).uses_nvjpeg && !was_stopped(job)) return;
    besra_pipeline_close(job->pipeline);
    cli_close_detector(&job->detector);
}
