#include "cli/refusal.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "model/finding.h"

static const char FOREIGN_COMMANDS[] =
    "drain|c2c|clocks|encodersessions|fbcsessions|vgpu|mig|compute-policy|boost-slider|power-hint|"
    "base-clocks|event-log|cper|conf-compute|gpm|pci|power-smoothing|power-profiles|rusd|prm|soc|stats";

static void offer_options(struct suggestion *suggestion, const struct option_table *table)
{
    FOR_EACH_OPTION (option, table)
        suggestion_offer(suggestion, option->names);
}

static bool is_known_elsewhere(const char *argument)
{
    FOR_EACH (command, COMMANDS)
        if ((*command)->name ? text_equal(argument, (*command)->name)
                             : options_find(&(*command)->options, argument) != NULL)
            return true;
    return false;
}

static void advise_on_unknown(const struct command *asked, const char *argument, struct error *error)
{
    AUTO_FREE char *typed = text_format("%.*s", (int)strcspn(argument, "="), argument);
    struct suggestion suggestion = {typed};
    offer_options(&suggestion, &COMMON_OPTIONS);
    FOR_EACH (command, COMMANDS) {
        if (*command == asked || (!asked->name && !(*command)->name))
            offer_options(&suggestion, &(*command)->options);
        else if (!asked->name)
            suggestion_offer(&suggestion, (*command)->name);
    }
    bool is_misplaced = is_known_elsewhere(typed);
    if (is_misplaced)
        fail(error, EXIT_USAGE,
             *typed == '-' ? "%s does not go with the other arguments" : "%s must come before its options", typed);
    if (asked->takes_command && *typed != '-')
        advise(error, "the command goes after --");
    else if (*suggestion.best && !is_misplaced)
        advise(error, "did you mean %s?", suggestion.best);
    else
        advise(error, "see `anysmi %s%s--help`", asked->name ? asked->name : "", asked->name ? " " : "");
}

/* The real nvidia-smi knows nothing of a saved machine or a dry run, so it is never given a command that has them. */
static int refuse_foreign(char **original, const struct invocation *invocation, struct error *error)
{
    bool is_for_real = invocation->is_nvidia_smi && !invocation->machine.from;
    for (char **argument = original; *argument; argument++)
        is_for_real &= !text_equal(*argument, "--dry-run");
    if (is_for_real)
        hand_over(original);
    advise(error, "use NVIDIA's own nvidia-smi for it");
    return report(error);
}

int refuse_leftovers(const struct command *command, char **arguments, char **original,
                     const struct invocation *invocation)
{
    struct error error;
    for (char **argument = arguments; *argument; argument++) {
        if (option_is(*argument, command->options.foreign)) {
            fail(&error, EXIT_UNSUPPORTED, "anysmi does not have nvidia-smi's %.*s", (int)strcspn(*argument, "="),
                 *argument);
            return refuse_foreign(original, invocation, &error);
        }
    }
    fail(&error, EXIT_USAGE, "unknown %s \"%.100s\"", **arguments == '-' ? "option" : "argument", *arguments);
    advise_on_unknown(command, *arguments, &error);
    return report(&error);
}

bool is_foreign_command(const char *argument)
{
    return option_is(argument, FOREIGN_COMMANDS);
}

int refuse_command(const char *name, char **original, const struct invocation *invocation)
{
    struct error error;
    fail(&error, EXIT_UNSUPPORTED, "anysmi does not have nvidia-smi's %s command", name);
    return refuse_foreign(original, invocation, &error);
}

int exit_code_of_refusal(char **original, int code)
{
    for (char **argument = original + 1; *argument && !text_equal(*argument, "--"); argument++)
        if (command_called(*argument) && command_called(*argument)->is_judge)
            return LEVELS[LEVEL_UNKNOWN].exit_code;
    return code;
}
