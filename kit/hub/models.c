#include "hub/models.h"

#include "base/portable.h"
#include "base/sized.h"

#define DEFAULT_MODEL "detr-resnet-50"
#define DARKNET_SOURCE                                                                             \
    "https://raw.githubusercontent.com/AlexeyAB/darknet/59596d7880f6504768df41d6daa586f5cb2b932f/"
#define DARKNET_RELEASES "https://github.com/AlexeyAB/darknet/releases/download/"
#define DARKNET_FILES(name, release, cfg_sha256)                                                   \
    {                                                                                              \
        {name ".cfg", DARKNET_SOURCE "cfg/" name ".cfg", cfg_sha256},                              \
            {name ".weights", DARKNET_RELEASES release "/" name ".weights"},                       \
            {name ".names", DARKNET_SOURCE "data/coco.names"},                                     \
    }

static const hub_model models[] = {
    {.about = {.name = DEFAULT_MODEL,
               .licence = "Apache-2.0",
               .accuracy = "42.0 AP",
               .megabytes = 167,
               .is_tested = true},
     .repository = "facebook/detr-resnet-50",
     .commit = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
     .files = {{"model.safetensors", NULL,
                "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"},
               {"config.json", NULL,
                "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6"},
               {"preprocessor_config.json", NULL,
                "0673fea2a6d3cf92cdbab3c7426c0ecdf8a4729a2a4d5199033dcd66a2b8759b"}}},
    {.about =
         {.name = "yolov4", .licence = "public domain", .accuracy = "43.5 AP", .megabytes = 258},
     .files = DARKNET_FILES("yolov4", "darknet_yolo_v3_optimal",
                            "a6d0f8e5c62cc8378384f75a8159b95fa2964d4162e33351b00ac82e0fc46a34")},
    {.about = {.name = "yolov4-tiny",
               .licence = "public domain",
               .accuracy = "40.2 AP50",
               .megabytes = 24},
     .files = DARKNET_FILES("yolov4-tiny", "darknet_yolo_v4_pre",
                            "f858e3724962eedf3ac44e3b6cb3f0c3d9ed067c306bb831f539c578b924c90e")},
    /* The weights were trained in WongKinYiu/yolov7, whose licence is the stricter. */
    {.about = {.name = "yolov7", .licence = "GPL-3.0", .accuracy = "51.4 AP", .megabytes = 148},
     .files = DARKNET_FILES("yolov7", "yolov4",
                            "16e66fa7a47b371be3c1f6afb9a8a8bcdad6edf2443b036691868a25f56b0cb2")},
};

const hub_model *hub_model_named(const char *name) {
    for (size_t i = 0; i < BESRA_COUNT(models); i++)
        if (strcmp(models[i].about.name, name) == 0) return &models[i];
    return NULL;
}

size_t besra_hub_model_count(void) { return BESRA_COUNT(models); }

besra_status besra_hub_get_model(size_t index, besra_hub_model *model, size_t size,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, model);
    BESRA_REQUIRE(error, index < BESRA_COUNT(models), "there is no model %zu", index);
    besra_sized_write(model, size, &models[index].about, sizeof(besra_hub_model));
    return BESRA_OK;
}

const char *besra_hub_default_model(void) { return DEFAULT_MODEL; }
