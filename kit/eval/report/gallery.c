/* The images with the most mistakes. */
#include <besra/kit/picture.h>
#include <openssl/evp.h>

#include "base/portable.h"
#include "eval/report/parts.h"

enum { WORST_IMAGES = 12, THUMBNAIL_SIDE = 480, MAX_LABELLED_MISTAKES = 12 };

#define COLOUR_FOUND "#22c55e"
#define COLOUR_MISSED "#38bdf8"
#define COLOUR_FALSE "#fb7185"

/* Here a misplaced or misclassified pair is drawn and counted as a missed one and a false one. */
typedef struct {
    uint32_t image;
    size_t found, missed, false_positives;
} image_tally;

/* NULL if it cannot be had. The image then still shows its boxes. */
static unsigned char *base64_thumbnail(const besra_picture *whole) {
    double scale = fmin(1, (double)THUMBNAIL_SIDE / BESRA_MAX(whole->width, whole->height));
    besra_picture small = {0};
    void *jpeg = NULL;
    size_t size = 0;
    if (besra_picture_scale(whole, (uint32_t)ceil(whole->width * scale),
                            (uint32_t)ceil(whole->height * scale), &small, NULL) == BESRA_OK)
        besra_picture_encode(&small, BESRA_ENCODING_JPEG, &jpeg, &size, NULL);
    unsigned char *base64 = jpeg ? malloc((size + 2) / 3 * 4 + 1) : NULL;
    if (base64) EVP_EncodeBlock(base64, jpeg, (int)size);
    free(jpeg);
    besra_picture_free(&small);
    return base64;
}

static void put_picture(FILE *out, const char *path) {
    besra_picture whole = {0};
    if (!path || besra_picture_read(path, NULL, &whole, NULL) != BESRA_OK) return;
    unsigned char *base64 = base64_thumbnail(&whole);
    if (base64)
        fprintf(out, "<image width='%u' height='%u' href='data:image/jpeg;base64,%s'/>",
                whole.width, whole.height, (const char *)base64);
    free(base64);
    besra_picture_free(&whole);
}

static void open_figure(kit_page *p, uint32_t index) {
    const kit_dataset *d = p->dataset;
    const kit_dataset_image *image = &d->images[index];
    uint32_t known_width = image->width, known_height = image->height;
    if (!known_width && image->path)
        besra_picture_measure(image->path, &known_width, &known_height, NULL);
    double width = known_width, height = known_height;
    for (size_t i = 0; !known_width && i < d->object_count; i++) {
        if (d->objects[i].image != index) continue;
        width = fmax(width, d->objects[i].box[0] + d->objects[i].box[2]);
        height = fmax(height, d->objects[i].box[1] + d->objects[i].box[3]);
    }
    fprintf(p->out, "\n<figure><svg viewBox='0 0 %.0f %.0f' font-size='%.1f'>", width, height,
            fmax(width / 32, height / 24));
    put_picture(p->out, image->path);
}

static void open_rectangle(kit_page *p, const kit_labelled_box *b, const char *colour) {
    fprintf(p->out, "<rect stroke='%s' pointer-events='all' ", colour);
    const float *o = b->oriented;
    if (!o) {
        fprintf(p->out, "x='%.1f' y='%.1f' width='%.1f' height='%.1f'>", b->box[0], b->box[1],
                b->box[2], b->box[3]);
        return;
    }
    fprintf(p->out,
            "x='%.1f' y='%.1f' width='%.1f' height='%.1f' transform='rotate(%.1f %.1f %.1f)'>",
            o[0] - o[2] / 2, o[1] - o[3] / 2, o[2], o[3], o[4] * 180 / M_PI, o[0], o[1]);
}

static void put_box(kit_page *p, const kit_labelled_box *b, const char *colour, bool is_labelled) {
    const char *label = kit_page_label(p, b->category);
    open_rectangle(p, b, colour);
    kit_put_text(p, "<title>", label);
    if (b->score != 0) fprintf(p->out, " %.2f", b->score);
    fputs("</title></rect>", p->out);
    if (!is_labelled) return;
    /* A missed object's label is at the bottom, since a false detection may have the same box. */
    bool is_object = b->score == 0;
    fprintf(p->out, "<text x='%.1f' y='%.1f' dy='%s' fill='%s'>", b->box[0],
            b->box[1] + (is_object ? b->box[3] : 0), is_object ? "-.3em" : "1em", colour);
    kit_put_text(p, "", label);
    fputs("</text>", p->out);
}

static bool is_mistake(kit_outcome outcome) {
    return outcome != KIT_NOT_COUNTED && outcome != KIT_FOUND;
}

static size_t count_mistakes(const image_tally *tally) {
    return tally->missed + tally->false_positives;
}

static void put_figure(kit_page *p, const image_tally *tally) {
    const kit_dataset *d = p->dataset;
    open_figure(p, tally->image);
    bool is_labelled = count_mistakes(tally) <= MAX_LABELLED_MISTAKES;
    for (size_t i = 0; i < d->object_count; i++)
        if (d->objects[i].image == tally->image && is_mistake(p->scores->object_outcomes[i]))
            put_box(p, &d->objects[i], COLOUR_MISSED, is_labelled);
    for (size_t i = 0; i < d->detection_count; i++) {
        if (d->detections[i].image != tally->image) continue;
        kit_outcome outcome = p->scores->detection_outcomes[i];
        if (is_mistake(outcome)) put_box(p, &d->detections[i], COLOUR_FALSE, is_labelled);
        if (outcome == KIT_FOUND) put_box(p, &d->detections[i], COLOUR_FOUND, false);
    }
    kit_put_text(p, "</svg><figcaption>", d->images[tally->image].file);
    fprintf(p->out, ": %zu missed, %zu false, %zu found</figcaption></figure>", tally->missed,
            tally->false_positives, tally->found);
}

static int by_mistakes(const void *left, const void *right) {
    const image_tally *a = left, *b = right;
    if (count_mistakes(a) != count_mistakes(b))
        return count_mistakes(a) < count_mistakes(b) ? 1 : -1;
    return (a->image > b->image) - (a->image < b->image);
}

static void rank_images(const kit_page *p, image_tally *tallies) {
    const kit_dataset *d = p->dataset;
    for (uint32_t i = 0; i < d->image_count; i++) tallies[i].image = i;
    for (size_t i = 0; i < d->detection_count; i++) {
        image_tally *tally = &tallies[d->detections[i].image];
        tally->found += p->scores->detection_outcomes[i] == KIT_FOUND;
        tally->false_positives += is_mistake(p->scores->detection_outcomes[i]);
    }
    for (size_t i = 0; i < d->object_count; i++)
        tallies[d->objects[i].image].missed += is_mistake(p->scores->object_outcomes[i]);
    qsort(tallies, d->image_count, sizeof *tallies, by_mistakes);
}

void kit_put_worst_images(kit_page *p) {
    image_tally *tallies = kit_page_alloc(p, p->dataset->image_count, sizeof *tallies);
    if (!tallies) return;
    rank_images(p, tallies);
    fprintf(p->out,
            "<h3>Worst images</h3><p>At %s 0.5 and conf %g: "
            "<b style='color:#0284c7'>objects that were not found</b>, "
            "<b style='color:#e11d48'>wrong detections</b> and "
            "<b style='color:#16a34a'>right ones</b>. "
            "Point at a box for its class.</p><div class='worst'>",
            kit_overlap_name(p), p->scores->overall.accuracy.score_threshold);
    for (size_t i = 0; i < BESRA_MIN(p->dataset->image_count, WORST_IMAGES); i++)
        if (count_mistakes(&tallies[i])) put_figure(p, &tallies[i]);
    fputs(count_mistakes(tallies) ? "</div>" : "No image has a mistake.</div>", p->out);
}

/* At most one of each class. */
void kit_put_misclassified_images(kit_page *p) {
    const kit_dataset *d = p->dataset;
    bool *is_shown = kit_page_alloc(p, d->category_count, sizeof *is_shown);
    if (!is_shown) return;
    fputs("<h3>Some misclassified images</h3><div class='worst'>", p->out);
    size_t shown = 0;
    for (uint32_t i = 0; i < d->image_count && shown < WORST_IMAGES; i++) {
        const kit_dataset_image *image = &d->images[i];
        if (image->is_left_out || !image->best_count || image->best[0] == image->category) continue;
        if (is_shown[image->category]) continue;
        is_shown[image->category] = true;
        shown++;
        open_figure(p, i);
        kit_put_text(p, "</svg><figcaption>", image->file);
        kit_put_text(p, ": taken for ",
                     image->best[0] < 0 ? "a class that has no folder"
                                        : kit_page_label(p, (size_t)image->best[0]));
        fputs("</figcaption></figure>", p->out);
    }
    fputs(shown ? "</div>" : "No image has a mistake.</div>", p->out);
}
