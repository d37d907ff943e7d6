#include <strings.h>

#include "cli/paths.h"
#include "cli/pipeline/feed.h"

/* "camera.local_554_live.sdp": no user, password or query, and nothing that a path could not hold.
 */
static char *name_address(const char *shown) {
    const char *start = strstr(shown, "://") + 3, *at = strrchr(start, '@');
    if (at) start = at + 1;
    char *name = cli_format("%.*s", (int)CLI_MIN(strcspn(start, "?#&;="), 100), start);
    for (char *c = name; *c; c++)
        if (strchr("/:*\\ ", *c) || (c == name && *c == '.')) *c = '_';
    return name;
}

cli_video_feed *cli_video_feed_create(cli_ring *ring, const cli_input *input, size_t number) {
    cli_video_feed *feed = cli_allocate(1, sizeof *feed);
    bool is_address = input->kind == INPUT_WEB || input->kind == INPUT_STREAM;
    *feed = (cli_video_feed){ring, number, cli_format("%s", input->path)};
    feed->shown = is_address ? cli_hide_secrets(input->path) : cli_format("%s", input->path);
    feed->name = is_address ? name_address(feed->shown) : cli_format("%s", input->name);
    feed->source = (media_video_source){.kind = is_address                    ? MEDIA_FROM_ADDRESS
                                                : input->kind == INPUT_CAMERA ? MEDIA_FROM_CAMERA
                                                                              : MEDIA_FROM_FILE,
                                        .path = feed->address,
                                        .should_stop = cli_should_stop};
    return feed;
}

void cli_video_feed_destroy(cli_video_feed *feed) {
    media_video_close(feed->video);
    free(feed->address), free(feed->shown), free(feed->name);
    free(feed);
}

static cli_item item_of(const cli_video_feed *feed) {
    return (cli_item){.report = {.source = feed->shown,
                                 .frame = feed->frames_read,
                                 .is_video = true,
                                 .is_live = feed->info.is_live},
                      .name = feed->name,
                      .input = feed->input,
                      .rate = feed->info.rate,
                      .duration = feed->info.duration};
}

void cli_video_feed_end(cli_video_feed *feed, const char *failure) {
    cli_work work = {item_of(feed)};
    work.item.is_first = !feed->frames_fed, work.item.is_last = true;
    if (*failure) work.item.failure = cli_format("%s: %s", feed->shown, failure);
    cli_ring_add(feed->ring, work);
}

bool cli_video_feed_open(cli_video_feed *feed) {
    besra_error error;
    feed->video = media_video_open(&feed->source, &feed->info, &error);
    if (!feed->video) cli_video_feed_end(feed, error.message);
    return feed->video != NULL;
}

bool cli_video_feed_read(cli_video_feed *feed, cli_work *work, besra_error *error) {
    double start = cli_seconds();
    *work = (cli_work){item_of(feed)};
    if (!media_video_read(feed->video, &work->frame, error)) return false;
    work->item.report.time = work->frame.time, work->item.pixel_aspect = work->frame.pixel_aspect;
    feed->frames_read++;
    /* A live source's time is mostly spent waiting for it. */
    if (!feed->info.is_live) cli_ring_spend(feed->ring, STAGE_DECODE, start);
    return true;
}

bool cli_video_feed_add(cli_video_feed *feed, cli_work work) {
    work.item.is_first = !feed->frames_fed++;
    return cli_ring_add(feed->ring, work) &&
           feed->frames_fed != (uint64_t)feed->ring->options->max_frames;
}

void cli_video_feed_all(cli_video_feed *feed) {
    cli_work work;
    besra_error error = {""};
    while (cli_video_feed_read(feed, &work, &error) && cli_video_feed_add(feed, work)) continue;
    cli_video_feed_end(feed, error.message);
}
