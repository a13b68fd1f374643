/* A doctor.yaml, and the checks that use it. */
#include "harness.h"

void fuzz(struct span input)
{
    run_doctor((struct checkup){.site = put_file("doctor.yaml", input)});
}
