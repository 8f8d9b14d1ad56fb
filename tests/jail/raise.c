/* raise SIGNAL: sends itself that signal, which pid 1 would ignore. */
#include "report.h"
#include <signal.h>

int main(int, char **argv) { return raise(atoi(argv[1])); }
