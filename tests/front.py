"""A small C program that stands in front of the real server, for builds that CI could not afford of llama.cpp itself.

The shipped recipe compiles it in a second. It starts the server, copies its log, and calls a hook for each request.
"""

import json

from support import write

_PROJECT = """cmake_minimum_required(VERSION 3.20)
project("llama.cpp" C CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_subdirectory(examples/server)
"""
_MAIN = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static pid_t server;
static bool has(char ** words, const char * word) {
    while (*words && strcmp(*words, word)) words++;
    return *words;
}
HOOKS
int main(int count, char ** words) {
    int ends[2], status, requests = 0;
    if (count == 1) return on_request(2, words), 0;
    if (pipe(ends)) return 1;
    if (!(server = fork())) {
        dup2(ends[1], 1), dup2(ends[1], 2);
        execv(words[0] = (char *) SERVER, words);
    }
    signal(SIGTERM, SIG_IGN); // the server gets it too, and its end is this program's
    close(ends[1]);
    FILE * log = fdopen(ends[0], "r");
    for (char line[4096]; fgets(line, sizeof line, log); fputs(line, stdout), fflush(stdout)) {
        if (strstr(line, "processing task")) on_request(++requests, words);
    }
    wait(&status);
    return WEXITSTATUS(status);
}
"""


def source(folder, server, hooks):
    """`hooks` defines `void on_request(int number, char ** words)`. With no arguments, the program only calls that."""
    main = _MAIN.replace("HOOKS", hooks).replace("SERVER", json.dumps(server))
    listing = "add_executable(llama-server server.cpp)\n"
    contents = {"examples/server/CMakeLists.txt": listing, "examples/server/server.cpp": main}
    return str(write(folder, contents | {"CMakeLists.txt": _PROJECT}))
