//! What systems and networking courses set, with real tools in a default jail.

use jaild_tests::*;

use crate::submission::source;

#[test]
fn script_gives_a_curses_program_a_terminal() {
    let code = "import curses
def draw(screen):
    screen.addstr(2, 3, 'drawn'); screen.refresh()
    return screen.getmaxyx(), screen.getkey()
print(curses.wrapper(draw))";
    let folder = Folder::default();
    let script = "echo q | TERM=xterm script -qec 'stty rows 9 cols 20; python3 draw.py' /dev/null";
    let run = sh(script).option("--file", &folder.write("draw.py", code)).run();
    run.ok().has("denied", json!([]));
    let has_all = ["\x1b[3;4Hdrawn", "((9, 20), 'q')"].iter().all(|it| run.out().contains(it));
    run.check(has_all, "the text at its place, the size and the key");
}

#[test]
fn a_makefile_can_turn_on_each_sanitizer() {
    let code = "#include <pthread.h>
#include <stdlib.h>
int shared;
void *work(void *leak) { shared++; return leak ? malloc(7) : 0; }
int main(int argc, char **argv) {
    pthread_t threads[2];
    for (int i = 0; i < argc; i++) pthread_create(&threads[i], 0, work, argv[1]);
    for (int i = 0; i < argc; i++) pthread_join(threads[i], 0);
}";
    for (sanitizer, report) in
        [("address,undefined", "detected memory leaks"), ("thread", "data race")]
    {
        let script = format!(
            "cat >a.c; echo CFLAGS=-fsanitize={sanitizer} >Makefile; make -s a && ./a && echo clean && ./a faulty"
        );
        let run = sh(&script).input(code).run();
        run.verdict("exit").prints("clean\n").complains(report).has("denied", json!([]));
    }
}

#[test]
fn java_lists_the_loopback_watches_a_folder_and_sizes_its_heap() {
    let code = r#"import java.net.*;
import java.nio.file.*;
public class A {
    public static void main(String[] args) throws Exception {
        var lo = NetworkInterface.getByInetAddress(InetAddress.getLoopbackAddress());
        System.out.println(lo.getName() + " " + lo.isUp() + " " + lo.isLoopback());
        var watcher = FileSystems.getDefault().newWatchService();
        Path.of(".").register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
        Files.createFile(Path.of("new"));
        System.out.println(watcher.take().pollEvents().get(0).context());
        System.out.println(Runtime.getRuntime().maxMemory() <= 128 << 20);
    }
}"#;
    let run = sh("cat >A.java; java A.java").input(code).options("--memory 512M").run();
    run.ok().prints("lo true true\nnew\ntrue\n").has("denied", json!([]));
}

#[test]
fn what_the_newest_runtimes_try_works_or_fails_in_the_way_that_they_expect() {
    let caller = "import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def show(result): print(errno.errorcode[ctypes.get_errno()] if result < 0 else 'ok')";
    let fchmodat2 = "open('a', 'w'); show(libc.syscall(452, -100, b'a', 0o600, 0x100))";
    let folder = Folder::default();
    folder.write("a.py", format!("{caller}\n{fchmodat2}"));
    // Linux has it from 6.6.
    let outside = folder.sh("/usr/bin/python3 a.py").exits(0).out();
    for (what, call, answer) in [
        ("glibc's and Go's fchmodat2", fchmodat2, outside.trim()),
        ("mseal", "show(libc.syscall(462, 0, 0, 0))", "ENOSYS"),
        ("libuv's io_uring_setup", "show(libc.syscall(425, 0, 0))", "ENOSYS"),
        ("Go's and V8's PR_SET_VMA", "show(libc.prctl(0x53564d41, 0, 0, 0, 0))", "EINVAL"),
        ("Go's Multipath TCP", "show(libc.socket(2, 1, 262))", "EPERM"),
    ] {
        println!("{what}");
        let run = python(&format!("{caller}\n{call}")).run();
        run.ok().prints(format!("{answer}\n")).has("denied", json!([]));
    }
}

#[test]
fn a_failure_on_a_terminal_is_diagnosed_as_on_pipes() {
    let on_terminal = |code: &str| source("main.py", code).job().options("-t").run();
    on_terminal("print('a'\n").verdict("compile").says("line 1");
    on_terminal("print('a'); bytearray(1 << 50)").verdict("memory");
    on_terminal("print('a'); eval('(')").verdict("exit");
    on_terminal("import sys; sys.exit('\\n\\x1b[1;35mMemoryError\\x1b[0m')").verdict("memory");
    source("a.rb", "x = = 1").job().options("-t").run().verdict("compile").says("line 1");
    source("a.js", "x = = 1").job().options("-t").run().verdict("compile").says("line 1");
}
