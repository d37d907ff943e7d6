# For 64-bit Arm from another processor, with Debian's gcc-aarch64-linux-gnu; see docs/building.md.
# The kit's libraries come from the system's arm64 packages, or from BESRA_ARM_LIBRARIES.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# CMake's trial builds read this file again, and would otherwise undo what it sets.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES BESRA_ARM_LIBRARIES)
set(ENV{PKG_CONFIG_LIBDIR} ${BESRA_ARM_LIBRARIES}/usr/lib/aarch64-linux-gnu/pkgconfig)
if(BESRA_ARM_LIBRARIES)
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${BESRA_ARM_LIBRARIES})
  set(CMAKE_FIND_ROOT_PATH ${BESRA_ARM_LIBRARIES})
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${BESRA_ARM_LIBRARIES}/usr/include/aarch64-linux-gnu)
endif()
