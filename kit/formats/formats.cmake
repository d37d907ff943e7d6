# Result writers and saved files.
besra_kit_sources(kit/formats/*.c kit/formats/printers/*.c kit/formats/stored/*.c)
