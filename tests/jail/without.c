/* without landlock|seccomp|userns|nothing COMMAND...: runs COMMAND as on a kernel that lacks that.
 * This one runs on the host, in front of jaild. */
#include "report.h"
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Makes a call fail where its first argument, under the mask, has this value. */
static void fail(unsigned number, unsigned mask, unsigned value, unsigned error) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        perror("without: can't install a filter");
        exit(2);
    }
}

int main(int, char **argv) {
    if (!strcmp(argv[1], "landlock")) {
        fail(SYS_landlock_create_ruleset, 0, 0, ENOSYS);
    } else if (!strcmp(argv[1], "seccomp")) {
        fail(SYS_seccomp, 0, 0, ENOSYS);
        fail(SYS_prctl, ~0u, PR_SET_SECCOMP, EINVAL);
    } else if (!strcmp(argv[1], "userns")) {
        fail(SYS_clone, CLONE_NEWUSER, CLONE_NEWUSER, EPERM);
        fail(SYS_unshare, CLONE_NEWUSER, CLONE_NEWUSER, EPERM);
        fail(SYS_clone3, 0, 0, ENOSYS); /* a filter can't read its flags */
    } else {
        fail(SYS_acct, 0, 0, ENOSYS);
    }
    execvp(argv[2], argv + 2);
    perror("without: can't run the command");
    return 2;
}
