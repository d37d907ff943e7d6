#include "engine/shapes.h"

/* A network that is not kept is soon compiled again. That matters little beside a large network's
 * pace on a CPU. Rectangles are for small networks, and have few sizes, so all of those are kept.
 */
enum { KEPT_ON_HOST = 8, MOST_KEPT = 64 };

/* A lone frame then need not wait for its network. A file that is tied to its batch has none. */
static besra_status prepare_for_one_frame(besra_shapes *shapes, besra_binding binding,
                                          besra_error *error) {
    binding.batch = 1;
    besra_status status = besra_network_create(shapes->first->compiler, binding,
                                               BESRA_NETWORK_FOR_SHAPE, shapes->recent, error);
    shapes->recent_count = status == BESRA_OK;
    shapes->has_several_networks = status == BESRA_OK && !shapes->recent[0]->cannot_detect;
    return status == BESRA_ERR_MEMORY || status == BESRA_ERR_DEVICE ? status : BESRA_OK;
}

besra_status besra_shapes_open(besra_shapes *shapes, const besra_compiler *compiler,
                               const besra_engine_options *options, besra_error *error) {
    besra_binding binding = {.batch = options->batch,
                             .width = options->width,
                             .height = options->height,
                             .shapes = options->input_shapes,
                             .outputs = options->outputs,
                             .shape_count = (int)options->input_shape_count,
                             .output_count = (int)options->output_count};
    shapes->has_several_networks = compiler->store != NULL;
    BESRA_TRY(besra_network_create(compiler, binding, BESRA_NETWORK_FIRST, &shapes->first, error));
    if (!compiler->store) return BESRA_OK;
    compiler->store->is_frozen = true;
    return compiler->follows_pictures ? BESRA_OK : prepare_for_one_frame(shapes, binding, error);
}

void besra_shapes_release(besra_shapes *shapes) {
    for (int i = 0; i < shapes->recent_count; i++) besra_network_destroy(shapes->recent[i]);
    besra_network_destroy(shapes->first);
}

besra_input_size besra_shapes_size_for(const besra_shapes *shapes, uint32_t width,
                                       uint32_t height) {
    const besra_network *first = shapes->first;
    besra_input_size size = {.width = first->width, .height = first->height};
    const besra_preprocess *rule = &first->model->preprocess;
    if (!first->compiler->follows_pictures) return size;
    if (!rule->rectangle_stride) {
        besra_preprocess_size(rule, width, height, &size.width, &size.height);
        return size;
    }
    besra_input_size fitted = besra_fit_source(rule, width, height, size);
    size.width = fitted.width + (size.width - fitted.width) % rule->rectangle_stride;
    size.height = fitted.height + (size.height - fitted.height) % rule->rectangle_stride;
    return size;
}

static int count_of_size(const besra_shapes *shapes, besra_input_size size,
                         const besra_frame *frames, int count) {
    for (int i = 0; i < count; i++) {
        besra_input_size own =
            besra_shapes_size_for(shapes, frames[i].region_width, frames[i].region_height);
        if (own.width != size.width || own.height != size.height) return i;
    }
    return count;
}

/* A GPU gains by batches. Powers of two keep the networks few, and their unused images under half.
 */
static int batch_for(const besra_network *first, int count) {
    if (first->compiler->runner->is_host) return count == first->batch ? count : 1;
    int batch = 1;
    while (batch < count) batch *= 2;
    return BESRA_MIN(batch, first->batch);
}

static bool serves(const besra_network *network, besra_input_size size, int batch) {
    return network->width == size.width && network->height == size.height &&
           network->batch == batch;
}

static besra_network *take_out(besra_shapes *shapes, int at) {
    besra_network *network = shapes->recent[at];
    shapes->recent_count--;
    for (int i = at; i < shapes->recent_count; i++) shapes->recent[i] = shapes->recent[i + 1];
    return network;
}

static void put_first(besra_shapes *shapes, besra_network *network) {
    for (int i = shapes->recent_count; i > 0; i--) shapes->recent[i] = shapes->recent[i - 1];
    shapes->recent[0] = network;
    shapes->recent_count++;
}

static void evict_if_full(besra_shapes *shapes) {
    const besra_runner *runner = shapes->first->compiler->runner;
    bool has_rectangles = shapes->first->model->preprocess.rectangle_stride != 0;
    bool keeps_few = runner->is_host && !runner->shares_out_slots && !has_rectangles;
    int capacity = keeps_few ? KEPT_ON_HOST : MOST_KEPT;
    for (int at = shapes->recent_count - 1; at >= 0 && shapes->recent_count >= capacity; at--)
        if (!shapes->recent[at]->users) besra_network_destroy(take_out(shapes, at));
}

/* A narrow rectangle may have fewer rows than the model's own selection needs. It then gives no
 * network, and the first serves. */
static besra_status compile(const besra_network *first, besra_input_size size, int batch,
                            besra_network **network, besra_error *error) {
    besra_binding binding = {.batch = batch, .width = size.width, .height = size.height};
    *network = NULL;
    besra_status status =
        besra_network_create(first->compiler, binding, BESRA_NETWORK_FOR_SHAPE, network, error);
    bool is_unfit = status == BESRA_ERR_MALFORMED || (*network && (*network)->cannot_detect);
    if (!is_unfit || !first->model->preprocess.rectangle_stride) return status;
    besra_network_destroy(*network);
    *network = NULL;
    return BESRA_OK;
}

static besra_status find_or_compile(besra_shapes *shapes, besra_input_size size, int batch,
                                    besra_network **network, besra_error *error) {
    *network = shapes->first;
    if (serves(shapes->first, size, batch)) return BESRA_OK;
    int at = 0;
    while (at < shapes->recent_count && !serves(shapes->recent[at], size, batch)) at++;
    if (at < shapes->recent_count) {
        *network = take_out(shapes, at);
    } else {
        besra_network *compiled;
        BESRA_TRY(compile(shapes->first, size, batch, &compiled, error));
        if (!compiled) return besra_network_require_detection(*network, error);
        *network = compiled;
        evict_if_full(shapes);
    }
    put_first(shapes, *network);
    return besra_network_require_detection(*network, error);
}

besra_status besra_shapes_choose(besra_shapes *shapes, const besra_frame *frames, int count,
                                 besra_network **network, int *taken, besra_error *error) {
    *network = shapes->first;
    *taken = count;
    if (!shapes->has_several_networks) return BESRA_OK;
    besra_input_size size =
        besra_shapes_size_for(shapes, frames->region_width, frames->region_height);
    int alike = count_of_size(shapes, size, frames, count);
    int batch = batch_for(shapes->first, alike);
    *taken = BESRA_MIN(alike, batch);
    return find_or_compile(shapes, size, batch, network, error);
}
