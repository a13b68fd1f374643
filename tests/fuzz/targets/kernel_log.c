/* A saved kernel log, through to the doctor's incidents. */
#include "harness.h"

void fuzz(struct span input)
{
    run_doctor((struct checkup){.kernel_log = put_file("kmsg", input), .only = "kernel-log"});
}
