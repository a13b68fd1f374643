/* Writes the manual page: the template that it is given, with the tables of options in place of @COMMANDS@. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"

static void write_line(const char *font, const char *text)
{
    printf("\\&%s", font);
    for (const char *at = text; *at; at++) {
        if (*at == '\n')
            fputs("\n.br\n\\&", stdout);
        else
            printf(*at == '-' ? "\\-" : *at == '\\' ? "\\e" : *at == '\'' ? "\\(aq" : "%c", *at);
    }
    puts(*font ? "\\fP" : "");
}

static void write_options(const struct option_table *table)
{
    FOR_EACH_OPTION (option, table) {
        AUTO_FREE char *spelling = option_spelling(option);
        puts(".TP");
        write_line("\\fB", spelling);
        write_line("", option->help);
    }
}

static void write_command(const struct command *command)
{
    AUTO_FREE char *synopsis = synopsis_of(command);
    AUTO_FREE char *sentence = text_format("%s.", command->summary);
    puts(".SS");
    write_line("", command->name ? synopsis : command->summary);
    if (command->name)
        write_line("", sentence);
    write_options(&command->options);
    puts(".PP\n.EX");
    write_line("", command->examples);
    puts(".EE");
}

int main(int count, char **arguments)
{
    if (count != 3 || !freopen(arguments[1], "r", stdin) || !freopen(arguments[2], "w", stdout)) {
        perror("usage: manual TEMPLATE PAGE");
        return 1;
    }
    printf(".TH ANYSMI 1 \"\" \"anysmi " ANYSMI_VERSION "\"\n");
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        if (!text_equal(line, "@COMMANDS@\n")) {
            fputs(line, stdout);
            continue;
        }
        puts(".SH OPTIONS OF EVERY COMMAND");
        write_options(&COMMON_OPTIONS);
        puts(".SH COMMANDS");
        FOR_EACH (command, COMMANDS)
            write_command(*command);
    }
    return fclose(stdout) != 0;
}
