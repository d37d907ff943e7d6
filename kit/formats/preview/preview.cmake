# The preview, and its page.
besra_kit_sources(kit/formats/preview/*.c)
besra_embed(besra_kit_objects ${CMAKE_CURRENT_LIST_DIR}/grid.html)
