# Gives the targets besra::besra and besra::besra_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/besra-targets.cmake)
