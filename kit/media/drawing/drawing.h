/* One picture while it is drawn on, and the parts of its drawing. */
#ifndef MEDIA_DRAWING_H
#define MEDIA_DRAWING_H

#include "media/drawing/font.h"
#include "media/drawing/palette.h"

typedef struct media_trail media_trail;

/* What is kept from one frame of a video to the next. Start from zeros. */
typedef struct {
    media_palette palette;
    media_trail *trails; /* By rising track id. Release them with free(). */
    size_t trail_count;
    bool has_depth_range;
    float least_depth, greatest_depth;
} media_scene;

typedef struct {
    const besra_picture *picture;
    const besra_record *record;
    media_scene *scene;
    besra_label_style label_style;
    int line_width, text_size; /* In pixels. */
    bool is_line_width_given;
    media_font *font;       /* NULL if there is none, or no text is wanted. */
    media_bitmap taken;     /* By labels and by small objects. */
    bool is_trial;          /* Labels take their places, but are not drawn. */
    const char *unwritable; /* A class's name for which no font has the characters, or NULL. */
} media_drawing;

/* ---- Text, in labels.c. Without a font, these draw nothing ----------------------------------- */

/* The class's name; or, in the buffer, its id if it has no name that can be written. */
const char *media_class_text(media_drawing *d, const besra_record *record, int32_t class_id,
                             media_label_buffer *buffer);
/* Whether a label would hide it. */
bool media_is_small(const media_drawing *d, media_rectangle object);
/* Beside the object or inside it, where it covers no other label and no small object. False if
 * there is no such place. */
bool media_draw_label(media_drawing *d, media_rectangle object, const char *text,
                      media_colour paper);
/* Centred on a point as nearly as the picture allows, whatever is there. */
void media_draw_sign(media_drawing *d, media_point centre, const char *text, media_colour paper);

typedef struct {
    char name[96], value[24];
    media_colour colour;
    float bar; /* From 0 to 1; or MEDIA_NO_BAR, for a swatch. */
} media_legend_row;

enum { MEDIA_LEGEND_ROWS = 20, MEDIA_NO_BAR = -1 };

/* With a swatch, and no value yet. */
media_legend_row media_legend_row_of(media_drawing *d, const besra_record *record, int32_t class_id,
                                     media_colour colour);
/* In the first corner that is clear. If none is, in the first corner, but only if it `insists`.
 * Rows that would pass two thirds of the picture's height are left out. False if it is not drawn.
 */
bool media_draw_legend(media_drawing *d, const media_legend_row *rows, size_t count, bool insists);

/* ---- The results ----------------------------------------------------------------------------- */

/* In objects.c: detections with all their fields, in this order. */
void media_choose_object_colours(media_drawing *d);
besra_status media_draw_objects(media_drawing *d, besra_error *error);
besra_status media_label_objects(media_drawing *d, besra_error *error);

/* In masks.c. Pixels that are `tinted` already stay as they are. */
void media_tint_mask(const besra_picture *picture, const besra_mask *mask, media_colour paint,
                     const media_bitmap *tinted);
void media_outline_mask(const besra_picture *picture, const besra_mask *mask, int line_width,
                        media_colour paint);

/* In tracks.c. */
besra_status media_draw_trails(media_drawing *d, besra_error *error);
void media_draw_places(media_drawing *d);
void media_label_places(media_drawing *d);

/* In frames.c: what belongs to a frame as a whole. */
void media_draw_best_classes(media_drawing *d);
void media_draw_class_map(media_drawing *d);
void media_draw_depth(media_drawing *d);
/* The background has the picture's size. */
void media_replace_background(const media_drawing *d, const besra_picture *background);

#endif
