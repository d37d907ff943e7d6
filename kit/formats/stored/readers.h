/* Each tracks a whole file, from the job's present line on. */
#ifndef KIT_FORMATS_STORED_READERS_H
#define KIT_FORMATS_STORED_READERS_H

#include "formats/stored/job.h"

besra_status kit_track_mot(kit_stored_job *job, besra_error *error);
besra_status kit_track_jsonl(kit_stored_job *job, besra_error *error);

#endif
