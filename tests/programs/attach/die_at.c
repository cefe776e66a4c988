/* For LD_PRELOAD: kills the process in place of its DIE_AT'th call of ptrace. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long ptrace(int request, int thread, void *address, void *data) {
    static int calls;
    if (++calls == atoi(getenv("DIE_AT"))) kill(getpid(), SIGKILL);
    return syscall(SYS_ptrace, request, thread, address, data);
}
