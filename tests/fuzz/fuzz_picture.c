/* Our own readers of picture files: containers, colour profiles, samples, and the layout of TIFF.
 */
#include "media/animation.h"
#include "media/pictures/decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MAX_FRAMES = 4 };
    besra_bytes file = {data, size};
    media_transfer_of_icc(file);
    besra_picture picture = {0};
    besra_picture_decode(data, size, NULL, &picture, NULL);
    media_animation *animation = NULL;
    if (besra_picture_recognise(data, size) == BESRA_CONTENT_ANIMATION &&
        media_animation_takes(file))
        media_animation_open(file, NULL, &animation, NULL);
    for (int i = 0; animation && i < MAX_FRAMES; i++)
        if (media_animation_next(animation, &picture, &(double){0}, NULL) != BESRA_OK) break;
    media_animation_close(animation);
    besra_picture_free(&picture);
    return 0;
}
