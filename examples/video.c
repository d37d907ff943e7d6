/* Finds the objects in each frame of videos, streams, pictures or folders.
 * usage: example_video MODEL SOURCE... */
#include <stdio.h>
#include <stdlib.h>

#include <besra/kit/pipeline.h>

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void print_detections(const besra_item *item) {
    size_t count;
    const besra_detection *found = besra_results_detections(item->results, 0, &count);
    for (size_t i = 0; i < count; i++)
        printf("%.2f s: class %d %.2f [%.0f, %.0f, %.0f, %.0f]\n", item->time, found[i].class_id,
               found[i].score, found[i].x1, found[i].y1, found[i].x2, found[i].y2);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s MODEL SOURCE...\n", argv[0]);
        return 2;
    }
    besra_model *model;
    besra_sources *sources;
    besra_pipeline *pipeline;
    check(besra_model_load(argv[1], NULL, &model, &error));
    check(besra_sources_create(NULL, &sources, &error));
    check(besra_sources_add(sources, (const char *const *)argv + 2, (size_t)argc - 2, &error));
    check(besra_pipeline_open(model, sources, NULL, &pipeline, &error));

    int exit_status = 0;
    for (;;) {
        const besra_item *item;
        check(besra_pipeline_next(pipeline, BESRA_WAIT_FOR_EVER, &item, &error));
        if (!item) break;
        if (item->results) print_detections(item);
        if (item->failure) {
            fprintf(stderr, "%s\n", item->failure);
            exit_status = 1;
        }
    }

    besra_pipeline_close(pipeline);
    besra_sources_destroy(sources);
    besra_model_destroy(model);
    return exit_status;
}
