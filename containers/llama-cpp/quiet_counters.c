// A server that counts its lines would write the counts into its build folder. Unless it is told where, it writes none.
#include <stdlib.h>

__attribute__((constructor)) static void discard_counts_unless_asked(void) {
    if (!getenv("GCOV_PREFIX")) {
        setenv("GCOV_PREFIX", "/dev/null", 1);
        setenv("GCOV_ERROR_FILE", "/dev/null", 1);
    }
}
