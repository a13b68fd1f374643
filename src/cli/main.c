/* Takes the options of every command, finds the command, and runs it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "model/finding.h"

static const double CALL_TIMEOUT = 10;
static const double SLOW_TIMEOUT = 60;

static const char FOREIGN_COMMANDS[] =
    "drain|c2c|clocks|encodersessions|fbcsessions|vgpu|mig|compute-policy|boost-slider|power-hint|"
    "base-clocks|event-log|cper|conf-compute|gpm|pci|power-smoothing|power-profiles|rusd|prm|soc|stats";

static const char *option_or_variable(const char *value, const char *variable)
{
    const char *inherited = getenv(variable);
    return value || !inherited || !*inherited ? value : inherited;
}

static bool apply_common(const char **values, struct invocation *invocation, struct error *error)
{
    const char *root = option_or_variable(values[COMMON_SYSROOT], "ANYSMI_SYSROOT");
    const char *timeout = option_or_variable(values[COMMON_TIMEOUT], "ANYSMI_TIMEOUT");
    struct source_options *source = &invocation->machine.source;
    *source = (struct source_options){root ? root : "", CALL_TIMEOUT, SLOW_TIMEOUT};
    invocation->wants_json = values[COMMON_JSON];
    invocation->machine.from = values[COMMON_FROM];
    invocation->machine.config = option_or_variable(values[COMMON_CONFIG], "ANYSMI_CONFIG");
    invocation->machine.is_nvidia_only = invocation->is_nvidia_smi;

    struct stat status;
    if (root && (stat(root, &status) != 0 || !S_ISDIR(status.st_mode)))
        return fail(error, EXIT_USAGE, "the system root \"%s\" is not a folder", root);
    if (timeout &&
        !parse_duration(values[COMMON_TIMEOUT] ? "--timeout" : "ANYSMI_TIMEOUT", timeout, 1, &source->timeout, error))
        return false;
    source->slow_timeout = timeout ? source->timeout : SLOW_TIMEOUT;
    return true;
}

static const struct command *find_command(char **arguments)
{
    const struct command *named = command_called(*arguments);
    if (named)
        return named;
    for (; *arguments; arguments++)
        if (is_setting(*arguments))
            return &SETTINGS_COMMAND;
    return &SHOW_COMMAND;
}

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

static int refuse_leftovers(const struct command *command, char **arguments, char **original,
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

/* A socket or a file that took the place of a closed stdout would get what is printed. These refuse it. */
static bool fill_closed_descriptors(void)
{
    for (int standard = 0; standard <= 2; standard++)
        if (fcntl(standard, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != standard)
            return false;
    return true;
}

/* The command may not be known yet, so any argument that names a judging one counts. */
static int exit_code_of_refusal(char **original, int code)
{
    for (char **argument = original + 1; *argument && !text_equal(*argument, "--"); argument++)
        if (command_called(*argument) && command_called(*argument)->is_judge)
            return LEVELS[LEVEL_UNKNOWN].exit_code;
    return code;
}

int main(int count, char **original)
{
    if (count < 1 || !fill_closed_descriptors())
        return EXIT_OTHER;
    if (count > 1 && text_equal(original[1], "--complete")) {
        write_completions(original + 2);
        return EXIT_OK;
    }
    signal(SIGCHLD, SIG_DFL); /* if it were inherited as ignored, a child's id could be reused before it is killed */
    AUTO_FREE char **copy = allocate_zeroed((size_t)count, sizeof *copy);
    char **arguments = memcpy(copy, original + 1, (size_t)count * sizeof *copy);

    struct error error = {0};
    struct invocation invocation = {.is_nvidia_smi = text_equal(basename(original[0]), "nvidia-smi")};
    const char *common[COMMON_COUNT] = {0};
    if (!options_extract(&COMMON_OPTIONS, arguments, common, &error) || !apply_common(common, &invocation, &error))
        return exit_code_of_refusal(original, report(&error));

    if (*arguments && option_is(*arguments, FOREIGN_COMMANDS)) {
        fail(&error, EXIT_UNSUPPORTED, "anysmi does not have nvidia-smi's %s command", *arguments);
        return refuse_foreign(original, &invocation, &error);
    }
    const struct command *command = find_command(arguments);
    if (common[COMMON_HELP]) {
        *arguments ? write_help(command) : write_overall_help();
        return EXIT_OK;
    }
    arguments += command->name != NULL;
    if (!options_extract(&command->options, arguments, invocation.values, &error))
        return exit_code_of_refusal(original, report(&error));
    invocation.operands = arguments;
    if (command->takes_command && *arguments && text_equal(*arguments, "--")) {
        invocation.operands++;
        return command->run(&invocation);
    }
    while (command->operands && *arguments && (**arguments != '-' || !(*arguments)[1]))
        arguments++;
    if (*arguments && text_equal(*arguments, "--") && !arguments[1])
        *arguments = NULL;
    if (!*arguments)
        return command->run(&invocation);
    return exit_code_of_refusal(original, refuse_leftovers(command, arguments, original, &invocation));
}
