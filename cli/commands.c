#include "cli/commands.h"

const cli_command cli_commands[] = {
    {"detect", FOR_DETECT, 1, SIZE_MAX, "[-m MODEL] INPUT...",
     "Run a model on pictures, folders, videos and streams",
     "An input is a picture of up to 268 million pixels, a video, a folder, a .txt list, an\n"
     "rtsp:// or http:// address, a camera such as /dev/video0, or - for standard input. Boxes\n"
     "are x1, y1, x2, y2 in the upright picture's pixels, by falling score.\n\n"
     "  besra detect dog.jpg --save out/\n"
     "  besra detect -m yolov4.cfg photos/ --classes person,car -o results.jsonl --resume\n"
     "  besra detect -m yolov4-tiny rtsp://camera/live --preview 8080\n"},
    {"serve", FOR_SERVE, 0, 0, "[-m MODEL]...", "Serve models over HTTP, to programs and browsers",
     "It has POST /detect, DeepStack's API for Frigate and Blue Iris, KServe's as in Triton, and "
     "a\n"
     "page at /. The options for a model apply to each. SIGTERM finishes the pending requests.\n\n"
     "  besra serve -m yolov4.cfg --port 8000\n"
     "  curl --data-binary @dog.jpg http://127.0.0.1:8000/detect\n"},
    {"track", FOR_TRACK, 1, 1, "FILE", "Track and count stored detections, without a model",
     "The file is the jsonl of `besra detect`, a MOTChallenge det.txt, or - for standard input.\n"
     "Store scores down to 0.1, since weak boxes keep tracks alive.\n\n"
     "  besra track det.txt --fps 30 --format mot -o tracks.txt\n"
     "  besra detect -m yolov4.cfg clip.mp4 --conf 0.1 -o boxes.jsonl\n"
     "  besra track boxes.jsonl --line gate=0,200,640,200\n"},
    {"eval", FOR_EVAL, 0, 0, "-m MODEL --data FILE.yaml|DIR",
     "Measure a model's accuracy on labelled pictures",
     "Gives COCO's AP for boxes, masks, keypoints and oriented boxes, with each class's best\n"
     "threshold; top-1 and top-5 for a classifier; and mean IoU for semantic segmentation.\n\n"
     "  besra eval -m best.onnx --data data.yaml\n"
     "  besra eval -m yolov4.cfg --images val2017/ --labels instances.json --report report.html\n"
     "  besra eval --results results.json --labels instances.json --json\n"},
    {"compare", FOR_COMPARE, 1, SIZE_MAX, "-m MODEL INPUT...",
     "Compare a model's results on two devices or precisions",
     "Reports how far the detections differ, and the first layer that diverges. The reference is "
     "the\n"
     "CPU in fp32, unless the --reference- options say otherwise.\n\n"
     "  besra compare -m yolov4.cfg photos/ --device cuda --precision fp16\n"},
    {"calibrate", FOR_CALIBRATE, 0, 0, "-m MODEL --images DIR -o FILE",
     "Prepare a model for INT8, from unlabelled pictures",
     "Finds each layer's scales, and keeps the most harmful layers out of INT8 until the boxes "
     "agree\n"
     "with FP32's on pictures that are held out. The file serves any device, size and batch.\n\n"
     "  besra calibrate -m yolov4.cfg --images photos/ -o yolov4.int8\n"
     "  besra detect -m yolov4.cfg --precision int8 --calibration yolov4.int8 photo.jpg\n"},
    {"probe", FOR_PROBE, 1, SIZE_MAX, "-m MODEL PICTURES...",
     "Find a model's preprocessing, from unlabelled pictures",
     "Tries the known scalings and channel orders, and shows the evidence and a contact sheet for\n"
     "each. Give about 60 different pictures that show what the model detects.\n\n"
     "  besra probe -m model.onnx photos/\n"
     "  besra probe -m model.onnx photos/ --resize letterbox --write\n"},
    {"run", FOR_RUN, 0, 0, "-m MODEL --input FILE.npy --output-dir DIR",
     "Run the network alone, from tensors to tensors",
     "There is no preprocessing, decode or NMS. The batch and size are the input's. A Darknet "
     "model\n"
     "gives the NCHW input of each head, or its last layer.\n\n"
     "  besra run -m yolov4.cfg --input x.npy --output-dir out/ --output layer104\n"},
    {"nms", FOR_NMS, 2, 2, "BOXES.npy SCORES.npy",
     "Run NMS alone, on boxes and scores from anywhere",
     "Boxes are [B,N,4] corners and scores [B,N,C]. A box may be kept for several classes.\n"
     "Prints one JSON line for each image.\n\n"
     "  besra nms boxes.npy scores.npy --conf 0.05 --iou 0.5 --max-det 100\n"},
    {"bench", FOR_BENCH, 0, 0, "-m MODEL", "Time a model, from pixels to final boxes",
     "Frames are RGB, of the network's size, and already on the device.\n\n"
     "  besra bench -m yolov4.cfg --batch 32\n"
     "  besra bench -m yolov7.cfg --random-weights --profile\n"},
    {"inspect", FOR_INSPECT, 0, 0, "-m MODEL", "Show what a model is, and how it will be run",
     "It works without the weights too.\n\n  besra inspect -m yolov4.cfg --size 608x352 "
     "--layers\n"},
    {"doctor", FOR_DOCTOR, 0, 0, "", "List the devices, and test each one",
     "Each device runs a small detector whose answer is known, in each of its precisions.\n"},
    {"models", FOR_MODELS, 0, 0, "", "List the models that -m knows by name",
     "Each is downloaded on first use, into $BESRA_CACHE or ~/.cache/besra.\n\n"
     "  besra models --download hf:facebook/detr-resnet-50\n"},
    {"completions", FOR_COMPLETIONS, 1, 1, "bash|zsh|fish", "Print the completions for a shell",
     "An installed package has them in place already.\n\n  source <(besra completions bash)\n"},
    {"manual", FOR_MANUAL, 0, 0, "", "Print the man page, or the same in Markdown",
     "It holds the help of every command.\n\n  besra manual | man -l -\n"},
    {0},
};
