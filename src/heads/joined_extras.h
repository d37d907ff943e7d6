/* Rockchip's exports give each level's map by itself, and the keypoints or the angles of all levels
 * in one further output. */
#ifndef BESRA_HEADS_JOINED_EXTRAS_H
#define BESRA_HEADS_JOINED_EXTRAS_H

#include "heads/table.h"

/* Gives each level's table its rows of that output, whose own table is removed. Keypoints that the
 * graph has decoded get their role, and their width is returned; otherwise 0. */
int besra_share_out_extras(besra_formula *formula, besra_tables *tables);

#endif
