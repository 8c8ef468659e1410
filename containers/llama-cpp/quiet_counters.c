// A server that counts its lines would write the counts into its build folder. Unless it is told where, it writes none.
#include <stdlib.h>
#include <unistd.h>

// gcov writes after every ordinary destructor, and then complains on standard error that it cannot.
__attribute__((destructor)) static void discard_counts_unless_asked(void) {
    if (!getenv("GCOV_PREFIX")) {
        setenv("GCOV_PREFIX", "/dev/null", 1);
        close(STDERR_FILENO);
    }
}
