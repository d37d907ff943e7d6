#include "import/foreign.h"

#include <string.h>

#include "base/portable.h"
#include "base/text.h"

#define ZIP "PK\x03\x04"
#define PYTORCH                                                                                    \
    "a PyTorch checkpoint, which needs its Python code to run. Export it to ONNX: for "            \
    "Ultralytics "                                                                                 \
    "with `yolo export model=FILE format=onnx`, for YOLOv5 with `python export.py --weights FILE " \
    "--include onnx`, and otherwise with torch.onnx.export"
#define KERAS                                                                                      \
    "a Keras model. Convert it to ONNX: python -m tf2onnx.convert --keras FILE --output "          \
    "model.onnx"
#define USE_THE_ORIGINAL "Use the ONNX file that it was made from"

/* A file must have all that its row names. */
static const struct {
    const char *extensions, *start, *content, *what;
} formats[] = {
    {.start = ZIP, .content = "data.pkl", .what = PYTORCH},
    {.start = ZIP, .extensions = ".pt|.pth|.pt2|.ptl|.ckpt|.torchscript", .what = PYTORCH},
    /* Before PyTorch 1.6, a pickle that starts with torch.save's magic number. */
    {.start = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", .what = PYTORCH},
    {.start = "\x80", .extensions = ".pt|.pth|.ckpt|.pkl", .what = PYTORCH},
    {.start = "\x89HDF", .what = KERAS},
    {.start = ZIP, .extensions = ".keras", .what = KERAS},
    {.extensions = ".engine|.plan|.trt", .what = "a TensorRT engine. " USE_THE_ORIGINAL},
    {.extensions = ".xml", .content = "<net ", .what = "an OpenVINO model. " USE_THE_ORIGINAL},
    {.start = "7767517", .what = "an ncnn model. " USE_THE_ORIGINAL},
    {.extensions = ".rknn|.hef|.mnn|.ort|.mlmodel",
     .what = "a model that was converted for another runtime. Use an ONNX export of the original"},
    {.extensions = ".pdmodel|.pdiparams|.pdparams",
     .what = "a PaddlePaddle model. Convert its inference export to ONNX: paddle2onnx --model_dir "
             "FOLDER --model_filename model.pdmodel --params_filename model.pdiparams --save_file "
             "model.onnx"},
};

const char *besra_foreign_model(const char *path, besra_bytes file) {
    const char *extension = path + besra_path_stem_length(path);
    size_t size = BESRA_MIN(file.size, BESRA_SIGNATURE_BYTES);
    for (size_t i = 0; i < BESRA_COUNT(formats); i++) {
        const char *start = formats[i].start;
        const char *content = formats[i].content;
        if (formats[i].extensions && besra_text_choice(extension, formats[i].extensions) < 0)
            continue;
        if (start && (size < strlen(start) || memcmp(file.data, start, strlen(start)) != 0))
            continue;
        if (content && !memmem(file.data, size, content, strlen(content))) continue;
        if (!start && !content && besra_bytes_impostor(file)) continue;
        return formats[i].what;
    }
    return NULL;
}
