# Gives the targets besra::besra, besra::besra_static and besra::kit.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/besra-targets.cmake)
