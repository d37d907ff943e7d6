#include "base/sized.h"
#include "base/text.h"
#include "model/model.h"

int besra_known_preprocessing(const besra_model *model, size_t index,
                              besra_preprocessing *preprocessing, size_t size) {
    const besra_known_preprocess *known = besra_known_preprocess_at(index);
    if (!known || !preprocessing) return 0;
    const char *variants = model ? model->head.preprocessings : NULL;
    besra_preprocessing ours = {.name = known->name,
                                .users = known->users,
                                .resize = known->rule.resize,
                                .channel_order = known->rule.channel_order,
                                .pad_value = known->rule.pad_value,
                                .is_usual =
                                    variants && besra_text_choice(known->name, variants) >= 0};
    memcpy(ours.mean, known->rule.mean, sizeof ours.mean);
    memcpy(ours.std, known->rule.std, sizeof ours.std);
    besra_sized_write(preprocessing, size, &ours, sizeof ours);
    return 1;
}
