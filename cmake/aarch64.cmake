# For 64-bit Arm from another processor, with Debian's gcc-aarch64-linux-gnu:
#     cmake -S . -B build-arm --toolchain cmake/aarch64.cmake -DBESRA_CUDA=OFF
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/aarch64-linux-gnu/pkgconfig)
