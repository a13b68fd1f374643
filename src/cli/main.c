/* Takes the options of every command, finds the command, and runs it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "model/finding.h"
#include "sources/adapter/catalog.h"

static const double CALL_TIMEOUT = 10;
static const double SLOW_TIMEOUT = 60;

enum {
    JSON,
    FROM,
    SYSROOT,
    TIMEOUT,
    CONFIG,
    HELP,
    COMMON_COUNT
};

static const struct option COMMON_OPTIONS[COMMON_COUNT] = {
    [JSON] = {"--json", NULL, "Print JSON; in a loop, one document a line"},
    [FROM] = {"--from", "FILE", "Read a saved machine: --json, -q or -q -x output"},
    [SYSROOT] = {"--sysroot", "DIR", "Read /sys, /proc and /dev under DIR"},
    [TIMEOUT] = {"--timeout", "SECONDS",
                 "Longest wait for a driver call or vendor command\n(10; 60 to start the driver or change a setting)"},
    [CONFIG] = {"--config", "FILE", "gpu.yaml (" DEFAULT_CONFIG ")"},
    [HELP] = {"-h|--help", NULL, "Show this help"},
};

static const struct option_table COMMON = {COMMON_OPTIONS, COMMON_COUNT};

static const struct command *const COMMANDS[] = {
    &SHOW_COMMAND,     &SETTINGS_COMMAND, &DMON_COMMAND, &PMON_COMMAND,      &NVLINK_COMMAND,    &TOPO_COMMAND,
    &PICK_COMMAND,     &DEVICES_COMMAND,  &RUN_COMMAND,  &DAEMON_COMMAND,    &REPLAY_COMMAND,    &METRICS_COMMAND,
    &ADAPTERS_COMMAND, &DOCTOR_COMMAND,   &BURN_COMMAND, &BANDWIDTH_COMMAND, &ALLREDUCE_COMMAND, &ACCEPT_COMMAND,
    &TOP_COMMAND,      &SERVE_COMMAND,    &FLEET_COMMAND};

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
    const char *root = option_or_variable(values[SYSROOT], "ANYSMI_SYSROOT");
    const char *timeout = option_or_variable(values[TIMEOUT], "ANYSMI_TIMEOUT");
    struct source_options *source = &invocation->machine.source;
    *source = (struct source_options){root ? root : "", CALL_TIMEOUT, SLOW_TIMEOUT};
    invocation->wants_json = values[JSON];
    invocation->machine.from = values[FROM];
    invocation->machine.config = option_or_variable(values[CONFIG], "ANYSMI_CONFIG");
    invocation->machine.is_nvidia_only = invocation->is_nvidia_smi;

    struct stat status;
    if (root && (stat(root, &status) != 0 || !S_ISDIR(status.st_mode)))
        return fail(error, EXIT_USAGE, "the system root \"%s\" is not a folder", root);
    if (timeout &&
        !parse_duration(values[TIMEOUT] ? "--timeout" : "ANYSMI_TIMEOUT", timeout, 1, &source->timeout, error))
        return false;
    source->slow_timeout = timeout ? source->timeout : SLOW_TIMEOUT;
    return true;
}

static const struct command *find_command(char **arguments)
{
    FOR_EACH (command, COMMANDS)
        if ((*command)->name && *arguments && text_equal(*arguments, (*command)->name))
            return *command;
    for (; *arguments; arguments++)
        if (is_setting(*arguments))
            return &SETTINGS_COMMAND;
    return &SHOW_COMMAND;
}

static void write_help(const struct command *asked)
{
    if (asked->name) {
        printf("Usage: anysmi %s%s%s [OPTIONS]%s\n\n%s.\n\n", asked->name, asked->operands ? " " : "",
               asked->operands ? asked->operands : "", asked->takes_command ? " -- COMMAND..." : "", asked->summary);
        options_write_help(stdout, &asked->options);
    } else {
        puts("Usage: anysmi [COMMAND] [OPTIONS]\n\nShows and manages GPUs. Without options, prints a table of them.");
        FOR_EACH (command, COMMANDS) {
            if (!(*command)->name) {
                printf("\n%s:\n", (*command)->summary);
                options_write_help(stdout, &(*command)->options);
            }
        }
        puts("\nCommands (each has --help):");
        FOR_EACH (command, COMMANDS)
            if ((*command)->name)
                printf("  %-26s  %s\n", (*command)->name, (*command)->summary);
    }
    puts("\nOptions of every command:");
    options_write_help(stdout, &COMMON);
}

static void offer_options(struct suggestion *suggestion, const struct option_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        suggestion_offer(suggestion, table->options[i].names);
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
    offer_options(&suggestion, &COMMON);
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
        FOR_EACH (command, COMMANDS)
            if ((*command)->is_judge && text_equal(*argument, (*command)->name))
                return LEVELS[LEVEL_UNKNOWN].exit_code;
    return code;
}

int main(int count, char **original)
{
    if (count < 1 || !fill_closed_descriptors())
        return EXIT_OTHER;
    signal(SIGCHLD, SIG_DFL); /* if it were inherited as ignored, a child's id could be reused before it is killed */
    AUTO_FREE char **copy = allocate_zeroed((size_t)count, sizeof *copy);
    char **arguments = memcpy(copy, original + 1, (size_t)count * sizeof *copy);

    struct error error = {0};
    struct invocation invocation = {.is_nvidia_smi = text_equal(basename(original[0]), "nvidia-smi")};
    const char *common[COMMON_COUNT] = {0};
    if (!options_extract(&COMMON, arguments, common, &error) || !apply_common(common, &invocation, &error))
        return exit_code_of_refusal(original, report(&error));

    if (*arguments && option_is(*arguments, FOREIGN_COMMANDS)) {
        fail(&error, EXIT_UNSUPPORTED, "anysmi does not have nvidia-smi's %s command", *arguments);
        return refuse_foreign(original, &invocation, &error);
    }
    const struct command *command = find_command(arguments);
    if (common[HELP]) {
        write_help(command);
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
