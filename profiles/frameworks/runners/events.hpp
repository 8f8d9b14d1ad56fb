// Writes what happens to the tests, for jailctl.
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <set>
#include <string>

namespace jaild {
namespace {

using std::string;

// The file is opened for each line, since the student's code may close any descriptor.
void append(const char *line, size_t size) {
    int events = open("/work/.jaild-events", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (events < 0 || ::write(events, line, size) != ssize_t(size)) _exit(1);
    close(events);
}

// A forked child that returns into the tests must not report them again.
pid_t runner;

// This runs before the constructors of the student's globals.
__attribute__((constructor(101))) void set_up() {
    runner = getpid();
    setvbuf(stdout, nullptr, _IOLBF, 0);
}

string escaped(const string &text) {
    string plain;
    for (char c : text.substr(0, 2000)) {
        plain += c == '\\' ? "\\\\" : c == '\n' ? "\\n" : c == '\t' ? "\\t" : c == '\r' ? "" : string(1, c);
    }
    return plain;
}

void write(const string &kind, const string &file, const string &name, const string &message = "", const string &details = "") {
    if (getpid() != runner) _exit(0);
    string line = kind + '\t' + escaped(file) + '\t' + escaped(name) + '\t' + escaped(message) + '\t' + escaped(details) + '\n';
    append(line.data(), line.size());
}

// Starts a test or a group, and marks its place in the output.
void begin(const string &kind, const string &file, const string &name) {
    std::cout.flush();
    fflush(stdout);
    for (int stream : {1, 2}) (void)!::write(stream, "\x1e", 1);
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    write(kind, file, name, std::to_string(now / std::chrono::milliseconds(1)));
}

std::set<string> lines(const char *path) {
    std::set<string> all;
    std::ifstream list(path);
    for (string line; getline(list, line);) all.insert(line);
    return all;
}

bool is_done(const string &file, const string &name) {
    static const auto done = lines("/program/done");
    return done.count(escaped(file) + '\t' + escaped(name));
}

// The instructor's name for a file that the compiler names. It is empty for any other file.
string instructors(const string &path) {
    static const std::set<string> lists[] = {lines("/program/tests"), lines("/program/support")};
    for (const auto &list : lists) {
        for (const string &name : list) {
            if (path == name || path == "./" + name) return name;
        }
    }
    return "";
}

}  // namespace
}  // namespace jaild
