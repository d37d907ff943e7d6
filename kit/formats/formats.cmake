# Result writers, saved files and the preview.
besra_kit_sources(kit/formats/*.c)
