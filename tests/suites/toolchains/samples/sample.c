// The same sample in every language: the first argument chooses what it does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char *volatile held;

static int recurse(volatile char *outer) {
    volatile char frame[64] = {*outer};
    return *outer ? 0 : recurse(frame) + frame[1];
}

int main(int argc, char **argv) {
    char line[99] = "";
    if (!strcmp(argv[1], "ask")) {
        for (int i = 0; i < 2 && scanf("%98s", line) == 1; i++) printf("é %s\n", line);
    } else if (!strcmp(argv[1], "rest")) {
        usleep(300000);
        while (clock() < CLOCKS_PER_SEC * 3 / 10) {}
    } else if (!strcmp(argv[1], "hold") && argc == 3) {
        for (int i = 0; i < atoi(argv[2]); i++) held = memset(malloc(1 << 20), 'x', 1 << 20);
    } else {
        return strcmp(argv[1], "recurse") ? 1 : recurse(line);
    }
}
