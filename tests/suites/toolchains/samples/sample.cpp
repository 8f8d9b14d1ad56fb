// The same sample in every language: the first argument chooses what it does.
#include <unistd.h>

#include <ctime>
#include <iostream>
#include <string>

static std::string *volatile held;

static int recurse(volatile char *outer) {
    volatile char frame[64] = {*outer};
    return *outer ? 0 : recurse(frame) + frame[1];
}

int main(int, char **argv) {
    std::string mode = argv[1], line;
    if (mode == "ask") {
        for (int i = 0; i < 2 && std::cin >> line; i++) std::cout << "é " << line << "\n";
    } else if (mode == "rest") {
        usleep(300000);
        while (std::clock() < CLOCKS_PER_SEC * 3 / 10) {}
    } else if (mode == "hold") {
        for (int i = 0; i < std::stoi(argv[2]); i++) held = new std::string(1 << 20, 'x');
    } else if (mode == "grab") {
        held = new std::string(1ul << 46, 'x');
    } else {
        return mode == "recurse" ? recurse(line.data()) : 1;
    }
}
