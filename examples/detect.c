/* Finds the objects in a binary PPM picture. usage: example_detect MODEL PICTURE.ppm */
#include <stdio.h>
#include <stdlib.h>

#include <besra/besra.h>

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

/* Your frames will come from a camera or a decoder instead. */
static besra_frame read_ppm(const char *path) {
    besra_frame frame = {.struct_size = sizeof frame, .format = BESRA_PIXELS_RGB};
    FILE *file = fopen(path, "rb");
    // NOLINTNEXTLINE(cert-err34-c): five digits cannot overflow.
    if (file && fscanf(file, "P6 %5u %5u 255%*c", &frame.width, &frame.height) == 2) {
        size_t size = (size_t)frame.width * frame.height * 3;
        void *pixels = malloc(size);
        frame.data = pixels;
        frame.size = pixels ? fread(pixels, 1, size, file) : 0;
    } else {
        fprintf(stderr, "%s: expected a binary PPM picture\n", path);
        exit(1);
    }
    fclose(file);
    return frame;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL PICTURE.ppm\n", argv[0]);
        return 2;
    }
    besra_model *model;
    besra_engine *engine;
    besra_results *results;
    check(besra_model_load(argv[1], NULL, &model, &error));
    check(besra_engine_create(model, "auto", NULL, &engine, &error));
    check(besra_results_create(&results, &error));

    besra_frame frame = read_ppm(argv[2]);
    check(besra_engine_detect(engine, &frame, 1, results, &error));
    size_t count;
    const besra_detection *found = besra_results_detections(results, 0, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = besra_model_class_name(model, found[i].class_id);
        printf("class %d (%s) %.2f [%.0f, %.0f, %.0f, %.0f]\n", found[i].class_id,
               name ? name : "unnamed", found[i].score, found[i].x1, found[i].y1, found[i].x2,
               found[i].y2);
    }

    free((void *)frame.data);
    besra_results_destroy(results);
    besra_engine_destroy(engine);
    besra_model_destroy(model);
    return 0;
}
