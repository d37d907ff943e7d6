/* Refuses an output that cannot hold what a job will find. */
#ifndef KIT_FORMATS_WRITER_CHECKS_H
#define KIT_FORMATS_WRITER_CHECKS_H

#include "formats/printers/printers.h"

/* `sources` may be NULL. */
besra_status kit_writer_check_contents(const besra_writer_options *options,
                                       const kit_contents *contents, const besra_sources *sources,
                                       besra_error *error);

#endif
