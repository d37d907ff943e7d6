/* Colour profiles. The training frameworks' loaders ignore them, and so does Besra, unless the
 * samples are not meant for a display as they are: linear light looks dark, and HDR looks grey. */
#include <math.h>

#include "media/pictures/decoder.h"

/* Displays' gammas lie from 1.8 to 2.6. */
static const double LEAST_DISPLAY_GAMMA = 1.4;

media_transfer media_transfer_of_gamma(double gamma) {
    if (!(gamma > 0 && gamma < LEAST_DISPLAY_GAMMA)) return (media_transfer){0};
    return (media_transfer){.kind = MEDIA_TRANSFER_POWER, .gamma = gamma};
}

media_transfer media_transfer_of_code(unsigned code) {
    enum { LINEAR = 8, PQ = 16, HLG = 18 };
    if (code == PQ) return (media_transfer){.kind = MEDIA_TRANSFER_PQ};
    if (code == HLG) return (media_transfer){.kind = MEDIA_TRANSFER_HLG};
    return media_transfer_of_gamma(code == LINEAR ? 1 : 0);
}

/* A tag's data, to the profile's end: ICC.1:2022, section 7.3. */
static besra_bytes find_tag(besra_bytes profile, const char *signature) {
    enum { HEADER_SIZE = 128, ENTRY_SIZE = 12 };
    size_t count = media_big_endian_at(profile, HEADER_SIZE, 4);
    for (size_t at = HEADER_SIZE + 4; count > 0 && at < profile.size; count--, at += ENTRY_SIZE) {
        size_t offset = media_big_endian_at(profile, at + 4, 4);
        if (media_text_at(profile, at, signature) && offset < profile.size)
            return (besra_bytes){profile.data + offset, profile.size - offset};
    }
    return (besra_bytes){0};
}

/* Of a curveType or a parametricCurveType; 0 if it is neither. */
static double gamma_of(besra_bytes curve) {
    enum { COUNT = 8, VALUES = 12 };
    if (media_text_at(curve, 0, "para")) return media_big_endian_at(curve, VALUES, 4) / 65536.0;
    if (!media_text_at(curve, 0, "curv")) return 0;
    size_t count = media_big_endian_at(curve, COUNT, 4);
    if (count == 1) return media_big_endian_at(curve, VALUES, 2) / 256.0;
    if (count <= 2) return 1;
    size_t middle = count / 2;
    double light = media_big_endian_at(curve, VALUES + 2 * middle, 2) / 65535.0;
    return log(light) / log((double)middle / (double)(count - 1));
}

media_transfer media_transfer_of_icc(besra_bytes profile) {
    enum { TRANSFER_CODE = 9, CONNECTION_SPACE = 20 };
    besra_bytes code_points = find_tag(profile, "cicp");
    if (code_points.size)
        return media_transfer_of_code(media_big_endian_at(code_points, TRANSFER_CODE, 1));
    /* Otherwise the curves give lightness, or lookup tables override them. */
    if (!media_text_at(profile, CONNECTION_SPACE, "XYZ ") || find_tag(profile, "A2B0").size)
        return (media_transfer){0};
    besra_bytes green = find_tag(profile, "gTRC");
    return media_transfer_of_gamma(gamma_of(green.size ? green : find_tag(profile, "kTRC")));
}
