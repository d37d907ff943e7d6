/* The authors' weights take transposed pictures. Some copies have been transposed to take upright
 * ones, even one stage alone, and their prototxts look the same. So each stage is shown a drawn
 * face both ways, and takes the way in which it is surer of it. */
#include "compose/mtcnn_orientation.h"

enum { SIDE = 48 };
#define LEAST_LOGIT_GAP 1.4f /* The odds of a face differ fourfold. */
#define MOST_LANDMARK_ERROR 0.15f

/* In fractions of the side. */
typedef struct {
    float x, y, radius_x, radius_y;
    float darkness;
} patch;

enum { LEFT_EYE, RIGHT_EYE, NOSE, MOUTH };
static const patch features[] = {{0.33f, 0.38f, 0.09f, 0.06f, 0.75f},
                                 {0.67f, 0.38f, 0.09f, 0.06f, 0.75f},
                                 {0.5f, 0.61f, 0.09f, 0.035f, 0.35f},
                                 {0.5f, 0.77f, 0.16f, 0.04f, 0.75f}};

static float squared_distance(patch from, float x, float y) {
    float across = (x - from.x) / from.radius_x;
    float down = (y - from.y) / from.radius_y;
    return across * across + down * down;
}

static void draw_face(uint8_t pixels[SIDE][SIDE][3]) {
    static const patch head = {0.5f, 0.5f, 0.42f, 0.55f};
    static const float skin[] = {200, 156, 132};
    const float background = 0.2f;
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            float x = ((float)column + 0.5f) / SIDE;
            float y = ((float)row + 0.5f) / SIDE;
            float light =
                background + (1 - background) * expf(-powf(squared_distance(head, x, y), 3));
            for (size_t i = 0; i < BESRA_COUNT(features); i++)
                light *= 1 - features[i].darkness * expf(-squared_distance(features[i], x, y));
            for (int c = 0; c < 3; c++) pixels[row][column][c] = (uint8_t)(light * skin[c]);
        }
    }
}

static besra_status try_face(besra_mtcnn_network *stage, int number, bool is_transposed,
                             float *logit, besra_error *error) {
    uint8_t pixels[SIDE][SIDE][3];
    draw_face(pixels);
    besra_frame frame = {.format = BESRA_PIXELS_RGB,
                         .width = SIDE,
                         .height = SIDE,
                         .data = pixels,
                         .stride = sizeof *pixels,
                         .orientation = 1,
                         .region_width = SIDE,
                         .region_height = SIDE};
    besra_mtcnn_tile tile = {0};
    if (number == BESRA_MTCNN_PNET) tile.width = tile.height = BESRA_PNET_WINDOW;
    stage->form.is_transposed = is_transposed;
    besra_mtcnn_network_add(stage, &frame, tile);
    BESRA_TRY(besra_mtcnn_network_run(stage, error));
    *logit = besra_mtcnn_network_read(stage, BESRA_MTCNN_LOGITS, 1) -
             besra_mtcnn_network_read(stage, BESRA_MTCNN_LOGITS, 0);
    return BESRA_OK;
}

/* Retrained copies may give each point's x and y together. */
static bool finds_features(const besra_mtcnn_network *stage) {
    for (int i = LEFT_EYE; i <= NOSE; i++) {
        float x = besra_mtcnn_network_read(stage, BESRA_MTCNN_POINTS, i);
        float y = besra_mtcnn_network_read(stage, BESRA_MTCNN_POINTS, BESRA_MTCNN_LANDMARKS + i);
        if (!(hypotf(x - features[i].x, y - features[i].y) < MOST_LANDMARK_ERROR)) return false;
    }
    return true;
}

besra_status besra_mtcnn_find_orientation(besra_mtcnn_network *stage, int number,
                                          besra_error *error) {
    float upright, transposed;
    BESRA_TRY(try_face(stage, number, false, &upright, error));
    BESRA_TRY(try_face(stage, number, true, &transposed, error));
    float better = fmaxf(upright, transposed);
    if (!(better > 0 && fabsf(upright - transposed) > LEAST_LOGIT_GAP))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: its weights do not show whether they take upright or transposed "
                          "faces; expected MTCNN's own, with its mean, std and channel order",
                          stage->model.name);
    BESRA_TRY(try_face(stage, number, transposed > upright, &better, error));
    if (number != BESRA_MTCNN_ONET || finds_features(stage)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: its landmarks are not MTCNN's; expected five x and then five y, of the "
                      "eyes, the nose and the mouth",
                      stage->model.name);
}
