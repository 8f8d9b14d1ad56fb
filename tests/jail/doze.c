/* doze MS: sleeps for MS, while threads that ask to come last wake all the time behind many idle ones. */
#include "report.h"
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static void *rest(void *) {
    for (;;) pause();
}

static void *tick(void *core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((long)core, &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (;;) usleep(400);
}

int main(int, char **argv) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    for (long index = 0; index < 56; index++)
        if (pthread_create(&thread, &small, index < 54 ? rest : tick, (void *)(index % 2))) return 1;
    usleep(atoi(argv[1]) * 1000);
}
