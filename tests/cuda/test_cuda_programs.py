"""The GPU's kernel table."""

from support.cmocka import case_by_case, run_cmocka

test_tuning_files = case_by_case("test_cuda_tuning")


def test_every_mix_of_int8_has_gpu_kernels(data):
    names = ["darknet/cfg/yolov4-tiny.cfg", "onnx/yolov5n-fp16.onnx", "onnx/nanodet-m-320.onnx"]
    run_cmocka("test_cuda_choices", *(data / name for name in names))


def test_cuda_chains(gpu):
    run_cmocka("test_cuda_chains")


def test_cuda_kernels(gpu):
    run_cmocka("test_cuda_kernels")
