#include "model/architecture.h"

#include "base/text.h"

const char *const ARCHITECTURE_NAMES[ARCHITECTURE_COUNT] = {
    [ARCHITECTURE_KEPLER] = "Kepler",    [ARCHITECTURE_MAXWELL] = "Maxwell", [ARCHITECTURE_PASCAL] = "Pascal",
    [ARCHITECTURE_VOLTA] = "Volta",      [ARCHITECTURE_TURING] = "Turing",   [ARCHITECTURE_AMPERE] = "Ampere",
    [ARCHITECTURE_ADA] = "Ada Lovelace", [ARCHITECTURE_HOPPER] = "Hopper",   [ARCHITECTURE_BLACKWELL] = "Blackwell",
    [ARCHITECTURE_RUBIN] = "Rubin",
};

enum architecture architecture_of(const struct record *gpu)
{
    if (!record_has(gpu, F_ARCHITECTURE))
        return ARCHITECTURE_UNKNOWN;
    enum architecture found = ARCHITECTURE_KEPLER;
    while (found < ARCHITECTURE_COUNT && !text_is_one_of(record_text(gpu, F_ARCHITECTURE), ARCHITECTURE_NAMES[found]))
        found++;
    return found;
}
