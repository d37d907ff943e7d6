#include "track/counter.h"

#include "base/text.h"

#define BAND 0.25 /* Of a box's shorter side. */
#define MOST_COORDINATE 1e9f
enum { LINE_POINTS = 2 };

/* One track at one place. */
typedef struct besra_visit {
    bool is_in;          /* In the zone, or left of the line, as far as has been counted. */
    bool seems_in;       /* The same by its latest anchor alone. */
    bool has_been_clear; /* Of a line's band. */
    bool passed_through; /* It last changed sides between the line's ends. */
    int32_t class_id;    /* With which it entered the zone. */
    double entered_at, changed_at;
} besra_visit;

typedef struct {
    double x, y;
} point;

static point point_of(const besra_place *place, size_t index) {
    const float *at = place->points + 2 * (index % place->point_count);
    return (point){at[0], at[1]};
}

/* ---- Places ---------------------------------------------------------------------------------- */

/* Positive if p is to the left of the way from a to b, on screen. */
static double turn(point a, point b, point p) {
    return (b.y - a.y) * (p.x - a.x) - (b.x - a.x) * (p.y - a.y);
}

/* Whether a line has a length, or a zone an area. */
static bool has_extent(const besra_place *place) {
    point first = point_of(place, 0), second = point_of(place, 1);
    if (place->point_count == LINE_POINTS) return first.x != second.x || first.y != second.y;
    for (size_t i = 2; i < place->point_count; i++)
        if (turn(first, point_of(place, i - 1), point_of(place, i)) != 0) return true;
    return false;
}

static besra_status check_points(const besra_place *place, besra_error *error) {
    BESRA_REQUIRE(error,
                  place->points && place->point_count >= LINE_POINTS &&
                      place->point_count <= BESRA_TRACK_MAX_POINTS,
                  "\"%s\" has %zu points; expected 2 for a line, or 3 to %d for a zone",
                  place->name, place->points ? place->point_count : 0, BESRA_TRACK_MAX_POINTS);
    for (size_t i = 0; i < 2 * place->point_count; i++)
        BESRA_REQUIRE(error, fabsf(place->points[i]) <= MOST_COORDINATE,
                      "\"%s\" has the coordinate %g; expected pixels", place->name,
                      place->points[i]);
    BESRA_REQUIRE(error, has_extent(place), "\"%s\" has no %s; move its points apart", place->name,
                  place->point_count == LINE_POINTS ? "length" : "area");
    return BESRA_OK;
}

static besra_status add_place(besra_counter *counter, const besra_place *place,
                              besra_error *error) {
    size_t length = place->name ? strlen(place->name) : 0;
    BESRA_REQUIRE(error, length && besra_utf8_valid_length(place->name, length) == length,
                  "line or zone number %zu needs a name, in UTF-8", counter->place_count + 1);
    for (size_t i = 0; i < counter->place_count; i++)
        BESRA_REQUIRE(error, strcmp(place->name, counter->places[i].name) != 0,
                      "two lines or zones are named \"%s\"; give each its own name", place->name);
    BESRA_TRY(check_points(place, error));
    besra_place copy = *place;
    copy.name = besra_region_copy(&counter->memory, place->name, length);
    float *points = BESRA_NEW(&counter->memory, float, 2 * place->point_count);
    if (!copy.name || !points) return BESRA_OUT_OF_MEMORY(error);
    copy.points = memcpy(points, place->points, 2 * place->point_count * sizeof *points);
    counter->places[counter->place_count++] = copy;
    return BESRA_OK;
}

besra_status besra_counter_init(besra_counter *counter, const besra_tracker_options *options,
                                besra_error *error) {
    *counter = (besra_counter){.anchor = options->anchor};
    BESRA_REQUIRE(error, options->anchor >= 0 && options->anchor <= BESRA_ANCHOR_CENTRE,
                  "`anchor` is %d; expected a BESRA_ANCHOR_ value", options->anchor);
    BESRA_REQUIRE(error, options->place_count <= BESRA_TRACK_MAX_PLACES,
                  "there are %zu lines and zones; expected at most %d", options->place_count,
                  BESRA_TRACK_MAX_PLACES);
    if (!options->place_count) return BESRA_OK;
    BESRA_REQUIRE_POINTER(error, options->places);
    counter->places = BESRA_NEW(&counter->memory, besra_place, options->place_count);
    if (!counter->places) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < options->place_count; i++)
        BESRA_TRY(add_place(counter, &options->places[i], error));
    return BESRA_OK;
}

void besra_counter_release(besra_counter *counter) {
    besra_region_free(&counter->memory);
    free(counter->events.items);
    free(counter->counts.items);
}

void besra_counter_scale(besra_counter *counter, float x_scale, float y_scale) {
    for (size_t i = 0; i < counter->place_count; i++) {
        float *points = (float *)counter->places[i].points;
        for (size_t j = 0; j < counter->places[i].point_count; j++) {
            points[2 * j] *= x_scale;
            points[2 * j + 1] *= y_scale;
        }
    }
}

/* By the even-odd rule. */
static bool contains(const besra_place *zone, point p) {
    bool is_inside = false;
    for (size_t i = 0; i < zone->point_count; i++) {
        point a = point_of(zone, i), b = point_of(zone, i + 1);
        /* The lower edge belongs to the zone, since a box that the picture cuts off ends on it. */
        if ((a.y < p.y) != (b.y < p.y)) is_inside ^= (turn(a, b, p) < 0) == (a.y < b.y);
    }
    return is_inside;
}

static bool is_near_edge(const besra_place *zone, point p, double band) {
    for (size_t i = 0; i < zone->point_count; i++) {
        point a = point_of(zone, i), b = point_of(zone, i + 1);
        point edge = {b.x - a.x, b.y - a.y};
        double along =
            ((p.x - a.x) * edge.x + (p.y - a.y) * edge.y) / (edge.x * edge.x + edge.y * edge.y);
        along = fmin(fmax(along, 0), 1); /* The NaN of an empty edge becomes 0. */
        if (hypot(a.x + along * edge.x - p.x, a.y + along * edge.y - p.y) < band) return true;
    }
    return false;
}

/* ---- Counting -------------------------------------------------------------------------------- */

static bool comes_before(const besra_count *count, const besra_event *event) {
    return count->place != event->place ? count->place < event->place
                                        : count->class_id < event->class_id;
}

/* There is space for one more. */
static besra_count *count_for(besra_counter *counter, const besra_event *event) {
    besra_count *counts = counter->counts.items;
    size_t low = 0;
    for (size_t high = counter->counts.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (comes_before(&counts[middle], event))
            low = middle + 1;
        else
            high = middle;
    }
    besra_count *count = &counts[low];
    size_t later = counter->counts.count - low;
    if (later && count->place == event->place && count->class_id == event->class_id) return count;
    memmove(count + 1, count, later * sizeof *count);
    *count = (besra_count){.place = event->place, .class_id = event->class_id};
    counter->counts.count++;
    return count;
}

/* Counts the visitor's latest change of sides. */
static besra_status settle(besra_counter *counter, const besra_visitor *visitor, size_t place,
                           besra_error *error) {
    besra_visit *visit = &visitor->visits[place];
    visit->is_in = visit->seems_in;
    besra_event event = {.track_id = visitor->track_id,
                         .place = place,
                         .class_id = visitor->class_id,
                         .time = visit->changed_at};
    if (counter->places[place].point_count == LINE_POINTS) {
        if (!visit->passed_through) return BESRA_OK;
        event.kind = visit->is_in ? BESRA_EVENT_IN : BESRA_EVENT_OUT;
    } else if (visit->is_in) {
        event.kind = BESRA_EVENT_ENTER;
        visit->class_id = event.class_id;
        visit->entered_at = event.time;
    } else {
        event.kind = BESRA_EVENT_EXIT;
        event.class_id = visit->class_id;
        event.dwell = event.time - visit->entered_at;
    }
    BESRA_TRY(BESRA_RESERVE(counter->events, counter->events.count + 1, error));
    BESRA_TRY(BESRA_RESERVE(counter->counts, counter->counts.count + 1, error));
    counter->events.items[counter->events.count++] = event;
    besra_count *count = count_for(counter, &event);
    count->in += visit->is_in;
    count->out += !visit->is_in;
    count->dwell += event.dwell;
    count->longest_dwell = fmax(count->longest_dwell, event.dwell);
    return BESRA_OK;
}

/* An anchor's way from one sighting to the next. */
typedef struct {
    point from, to;
    double time, band;
    bool is_first;
} movement;

/* These two return whether the track is surely where it seems to be. */
static bool move_at_line(const besra_place *line, besra_visit *visit, const movement *m) {
    point a = point_of(line, 0), b = point_of(line, 1);
    double offset = turn(a, b, m->to) / hypot(b.x - a.x, b.y - a.y);
    if (m->is_first) visit->is_in = visit->seems_in = offset > 0;
    if ((offset > 0) != visit->seems_in) {
        visit->seems_in = offset > 0;
        visit->changed_at = m->time;
        visit->passed_through = turn(m->from, m->to, a) * turn(m->from, m->to, b) <= 0;
    }
    bool is_clear = fabs(offset) >= m->band;
    visit->has_been_clear |= is_clear;
    return is_clear;
}

/* A zone's band lies outside it, so that the smallest can be entered. */
static bool move_at_zone(const besra_place *zone, besra_visit *visit, const movement *m) {
    bool is_inside = contains(zone, m->to);
    if (is_inside != visit->seems_in) visit->changed_at = m->time;
    visit->seems_in = is_inside;
    return is_inside || !visit->is_in || !is_near_edge(zone, m->to, m->band);
}

besra_status besra_counter_see(besra_counter *counter, besra_visitor *visitor, besra_box box,
                               double time, besra_error *error) {
    if (!counter->place_count) return BESRA_OK;
    movement m = {.from = {visitor->x, visitor->y},
                  .to = {((double)box.x1 + box.x2) / 2, box.y2},
                  .time = time,
                  .band = BAND * fminf(box.x2 - box.x1, box.y2 - box.y1),
                  .is_first = !visitor->visits};
    if (counter->anchor == BESRA_ANCHOR_CENTRE) m.to.y = ((double)box.y1 + box.y2) / 2;
    if (m.is_first) visitor->visits = calloc(counter->place_count, sizeof(besra_visit));
    if (!visitor->visits) return BESRA_OUT_OF_MEMORY(error);
    visitor->x = m.to.x;
    visitor->y = m.to.y;
    visitor->time = time;
    for (size_t i = 0; i < counter->place_count; i++) {
        const besra_place *place = &counter->places[i];
        besra_visit *visit = &visitor->visits[i];
        bool is_sure = place->point_count == LINE_POINTS ? move_at_line(place, visit, &m)
                                                         : move_at_zone(place, visit, &m);
        if (is_sure && visit->is_in != visit->seems_in)
            BESRA_TRY(settle(counter, visitor, i, error));
    }
    return BESRA_OK;
}

/* A line near the picture's edge may be crossed by tracks that end before they clear its band. */
besra_status besra_counter_lose(besra_counter *counter, besra_visitor *visitor,
                                besra_error *error) {
    besra_status status = BESRA_OK;
    for (size_t i = 0; visitor->visits && i < counter->place_count && status == BESRA_OK; i++) {
        besra_visit *visit = &visitor->visits[i];
        bool is_line = counter->places[i].point_count == LINE_POINTS;
        if (is_line && !visit->has_been_clear) continue;
        if (!is_line && visit->seems_in) {
            visit->seems_in = false;
            visit->changed_at = visitor->time;
        }
        if (visit->is_in != visit->seems_in) status = settle(counter, visitor, i, error);
    }
    free(visitor->visits);
    visitor->visits = NULL;
    return status;
}
