#include <errno.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/fleet_compare.h"

static int exit_code_of(enum level level)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        warn("cannot write the output: %s", strerror(errno));
        level = level > LEVEL_UNKNOWN ? level : LEVEL_UNKNOWN;
    }
    return LEVELS[level].exit_code;
}

static int run(struct invocation *invocation)
{
    char *const *operands = invocation->operands;
    if (operands[0] && text_equal(operands[0], "compare") && operands[1])
        return exit_code_of(compare_reports(operands + 1, invocation->wants_json));
    warn("fleet compare takes the .json reports of `anysmi accept`");
    return LEVELS[LEVEL_UNKNOWN].exit_code;
}

const struct command FLEET_COMMAND = {"fleet", "Compare accept's reports", {0},
                                      run,     "compare REPORT...",        .is_judge = true};
