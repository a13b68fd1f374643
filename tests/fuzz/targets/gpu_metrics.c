/* amdgpu's gpu_metrics table. */
#include "format/cell.h"
#include "harness.h"
#include "sources/drm/readers.h"

void fuzz(struct span input)
{
    struct record gpu = record_new(KIND_GPU);
    amd_metrics_decode((const unsigned char *)input.start, input.length, &gpu);
    FOR_EACH_FIELD (id, KIND_GPU)
        if (record_has(&gpu, id))
            fprintf(stdout, "%s\n", cell_of(&gpu, id).text);
    record_free(&gpu);
}
