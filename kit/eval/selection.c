#include "eval/selection.h"

#include "base/error.h"
#include "base/portable.h"

besra_status kit_select_pictures(besra_sources *sources, size_t max_pictures, besra_files *files,
                                 kit_source_visitor *visit, void *context, besra_error *error) {
    besra_sources_info all;
    besra_sources_get_info(sources, &all, sizeof all);
    for (size_t i = 0; files && i < all.list_file_count; i++)
        BESRA_TRY(besra_files_protect(files, all.list_files[i], error));
    size_t wanted = BESRA_MIN(max_pictures, all.pictures);
    size_t seen = 0;
    size_t taken = 0;
    for (size_t i = 0; i < all.count; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(sources, i, &source, sizeof source, error));
        if (files) BESRA_TRY(besra_files_protect(files, source.path, error));
        if (source.kind == BESRA_SOURCE_PICTURE) {
            bool is_due = seen * wanted >= taken * all.pictures;
            seen++;
            if (!is_due || taken == wanted) continue;
            taken++;
        }
        BESRA_TRY(visit(context, &source, error));
    }
    return BESRA_OK;
}
