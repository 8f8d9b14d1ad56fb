// A tester in the shape of VPL's: it runs ./vpl_test on a new terminal for each line of
// evaluate.cases, which holds an input and the word to expect.
#include <pty.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main() {
    FILE *cases = fopen("evaluate.cases", "re");
    remove("evaluate.cases");
    char input[64], expected[64];
    int mark = 0;
    while (fscanf(cases, "%63s %63s", input, expected) == 2) {
        termios modes;
        if (tcgetattr(0, &modes) != 0) return 1;
        modes.c_lflag |= ICANON;
        int terminal;
        if (forkpty(&terminal, nullptr, &modes, nullptr) == 0) _exit(execl("./vpl_test", "vpl_test", nullptr));
        dprintf(terminal, "%s\n", input);
        char output[64] = "";
        FILE *stream = fdopen(terminal, "r");
        mark += fscanf(stream, "%63s", output) == 1 && strcmp(output, expected) == 0;
        wait(nullptr);
        fclose(stream);
    }
    printf("Grade :=>>%d\n", mark);
}
