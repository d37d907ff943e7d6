/* Lines and zones, from options and files. */
#include <besra/kit/tracking.h>
#include <jansson.h>

#include "base/array.h"
#include "base/text.h"

enum { LINE_NUMBERS = 4, LEAST_ZONE_NUMBERS = 6 };

struct besra_places {
    besra_region memory;
    besra_place *items;
    size_t count;
};

besra_status besra_places_create(besra_places **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_places_destroy(besra_places *places) {
    if (!places) return;
    besra_region_free(&places->memory);
    free(places->items);
    free(places);
}

const besra_place *besra_places_get(const besra_places *places, size_t *count) {
    if (count) *count = places ? places->count : 0;
    return places ? places->items : NULL;
}

static besra_status add(besra_places *places, const char *name, size_t name_length,
                        const float *points, size_t point_count, besra_error *error) {
    besra_place place = {.name = besra_region_copy(&places->memory, name, name_length),
                         .points = points,
                         .point_count = point_count};
    if (!place.name) return BESRA_OUT_OF_MEMORY(error);
    return KIT_APPEND(places->items, places->count, place, error);
}

/* Returns how many there are, or 0 unless the text is numbers with commas between. */
static size_t read_numbers(const char *text, float *numbers) {
    for (size_t count = 1;; count++, text++) {
        double number;
        text = besra_text_number(text + strspn(text, " "), &number);
        if (!text) return 0;
        numbers[count - 1] = (float)number;
        if (*text != ',') return *text ? 0 : count;
    }
}

static besra_status add_text(besra_places *places, const char *text, bool is_zone,
                             besra_error *error) {
    BESRA_REQUIRE_POINTER(error, places);
    BESRA_REQUIRE_POINTER(error, text);
    const char *equals = strrchr(text, '=');
    float *numbers = BESRA_NEW(&places->memory, float, strlen(text) + 1);
    if (!numbers) return BESRA_OUT_OF_MEMORY(error);
    size_t count = equals ? read_numbers(equals + 1, numbers) : 0;
    BESRA_REQUIRE(error,
                  is_zone ? count >= LEAST_ZONE_NUMBERS && count % 2 == 0 : count == LINE_NUMBERS,
                  "a %s is \"%s\"; expected a name and %s", is_zone ? "zone" : "line", text,
                  is_zone ? "three or more points, as in yard=0,0,300,0,0,200"
                          : "two points, as in gate=0,200,640,200");
    return add(places, text, (size_t)(equals - text), numbers, count / 2, error);
}

besra_status besra_places_add_line(besra_places *places, const char *text, besra_error *error) {
    return add_text(places, text, false, error);
}

besra_status besra_places_add_zone(besra_places *places, const char *text, besra_error *error) {
    return add_text(places, text, true, error);
}

static besra_status add_member(besra_places *places, const char *name, json_t *list,
                               besra_error *error) {
    size_t count = json_array_size(list);
    float *points = BESRA_NEW(&places->memory, float, 2 * count + 1);
    if (!points) return BESRA_OUT_OF_MEMORY(error);
    bool is_valid = count >= 2;
    for (size_t i = 0; is_valid && i < count; i++) {
        double x = 0, y = 0;
        is_valid = json_unpack(json_array_get(list, i), "[FF!]", &x, &y) == 0;
        points[2 * i] = (float)x;
        points[2 * i + 1] = (float)y;
    }
    if (is_valid) return add(places, name, strlen(name), points, count, error);
    return BESRA_FAIL(
        error, BESRA_ERR_MALFORMED,
        "\"%s\" is no list of points; expected two or more, as in [[0, 200], [640, 200]]", name);
}

static besra_status add_members(besra_places *places, json_t *root, besra_error *error) {
    if (!json_object_size(root))
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "has no lines or zones; expected an object such as {\"gate\": [[0, 200], [640, 200]]}");
    const char *name;
    json_t *list;
    json_object_foreach(root, name, list) BESRA_TRY(add_member(places, name, list, error));
    return BESRA_OK;
}

besra_status besra_places_add_file(besra_places *places, const char *path, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, places);
    BESRA_REQUIRE_POINTER(error, path);
    char *text;
    BESRA_TRY(besra_text_read(&places->memory, path, &text, error));
    json_error_t fault;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    if (!root)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s:%d: %s; expected JSON", path, fault.line,
                          fault.text);
    besra_status status = add_members(places, root, error);
    json_decref(root);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    return status;
}
