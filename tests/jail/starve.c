/* starve HOW: makes its own threads wait for a core, for at most 300 s. */
#include "report.h"
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *how;
static int pipes[2][2];

static int is(const char *name) { return strcmp(how, name) == 0; }

static void *work(void *index) {
    long side = (long)index % 2;
    char byte = 0;
    if (is("nice") && index) setpriority(PRIO_PROCESS, 0, 19);
    if (is("idle") && index) sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (;;) {
        if (is("yield")) sched_yield();
        if (is("naps")) usleep(1);
        if (is("relay") && (write(pipes[side][1], &byte, 1) < 0 || read(pipes[!side][0], &byte, 1) < 0))
            exit(1);
    }
}

int main(int, char **argv) {
    how = argv[1];
    alarm(300);
    if (pipe(pipes[0]) || pipe(pipes[1])) return 1;
    if (is("pinned")) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        if (sched_setaffinity(0, sizeof one, &one)) return 1;
    }
    pthread_t thread;
    for (long index = 1; index < (is("relay") ? 2 : 16); index++)
        if (pthread_create(&thread, NULL, work, (void *)index)) return 1;
    work(NULL);
}
