# `besra serve`, which is a part of the program.
file(GLOB_RECURSE server_sources CONFIGURE_DEPENDS server/*.c)
target_sources(besra_program PRIVATE ${server_sources})
besra_embed(besra_program ${CMAKE_CURRENT_LIST_DIR}/page.html)
besra_embed(besra_program ${CMAKE_CURRENT_LIST_DIR}/openapi.json)
