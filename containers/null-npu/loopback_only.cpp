// loopback-only SOCKET PORT COMMAND...
// Runs COMMAND with no network but loopback, and relays the Unix socket SOCKET to its PORT there.
#include <arpa/inet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static void require(bool worked, const char * what) {
    if (!worked) {
        std::fprintf(stderr, "loopback-only: error: %s: %s\n", what, std::strerror(errno));
        std::exit(125);
    }
}

// Tunnel devices that are down appear in every namespace, and lead nowhere.
static bool has_only_loopback() {
    struct if_nameindex * all = if_nameindex();
    require(all != nullptr, "cannot list network interfaces");
    const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (struct if_nameindex * each = all; each->if_name != nullptr; ++each) {
        ifreq request{};
        std::snprintf(request.ifr_name, IFNAMSIZ, "%s", each->if_name);
        require(ioctl(probe, SIOCGIFFLAGS, &request) == 0, "cannot read a network interface");
        if (!(request.ifr_flags & IFF_LOOPBACK) != !(request.ifr_flags & IFF_UP)) {
            return false;  // another interface is up, or loopback is down
        }
    }
    return true;
}

static void leave_the_network() {
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
        // A container may not make namespaces, and then has been given an empty one.
        const int refusal = errno;
        const bool confined = has_only_loopback();
        errno = refusal;
        require(confined, "cannot make a network namespace; allow user namespaces, or test an image");
        return;
    }
    ifreq request{};
    std::strcpy(request.ifr_name, "lo");
    request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    require(ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &request) == 0,
            "cannot bring up loopback; allow user namespaces, or test an image");
}

// Ends when either side closes, so that the server sees a client's disconnect.
static void relay(int client, int port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(server, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0) {
        return;
    }
    pollfd ends[2] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    char data[1 << 16];
    while (poll(ends, 2, -1) > 0) {
        const int from = ends[1].revents ? 1 : 0;
        const ssize_t count = read(ends[from].fd, data, sizeof data);
        if (count <= 0 || send(ends[1 - from].fd, data, count, MSG_NOSIGNAL) != count) {
            return;
        }
    }
}

int main(int argc, char ** argv) {
    if (argc < 4) {
        std::fputs("usage: loopback-only SOCKET PORT COMMAND...\n", stderr);
        return 2;
    }
    leave_the_network();

    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    errno = ENAMETOOLONG;
    require(std::strlen(argv[1]) < sizeof address.sun_path, argv[1]);
    std::strcpy(address.sun_path, argv[1]);
    const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0 && listen(listener, 16) == 0, argv[1]);

    const pid_t relays = fork();
    require(relays >= 0, "fork");
    if (relays > 0) {
        // The command keeps this process, so its exit status and its signals need no forwarding.
        execvp(argv[3], argv + 3);
        require(false, argv[3]);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_IGN);
    for (int client; (client = accept(listener, nullptr, nullptr)) >= 0; close(client)) {
        if (fork() == 0) {
            relay(client, std::atoi(argv[2]));
            return 0;
        }
    }
}
