/* Stored detections through the tracker, and a file of lines and zones. */
#include <besra/kit/tracking.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static besra_status discard(void *context, const char *text, besra_error *error) {
    (void)context, (void)text, (void)error;
    return BESRA_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("input", 0);
    besra_places *places;
    if (write(file, data, size) != (ssize_t)size || besra_places_create(&places, NULL) != BESRA_OK)
        abort();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    besra_places_add_line(places, "line=0,20,99,20", NULL);
    besra_places_add_zone(places, "zone=0,0,99,0,0,99", NULL);
    besra_places_add_file(places, path, NULL);
    besra_tracker_options tracker;
    besra_tracker_options_init(&tracker, sizeof tracker);
    tracker.places = besra_places_get(places, &tracker.place_count);
    besra_track_file_options options = {
        .struct_size = sizeof options, .frame_rate = 10, .tracker = &tracker, .write = discard};
    besra_track_file(path, &options, NULL);
    besra_places_destroy(places);
    close(file);
    return 0;
}
