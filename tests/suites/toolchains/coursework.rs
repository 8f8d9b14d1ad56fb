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
fn a_failure_on_a_terminal_is_diagnosed_as_on_pipes() {
    let on_terminal = |code: &str| source("main.py", code).job().options("-t").run();
    on_terminal("print('a'\n").verdict("compile").says("line 1");
    on_terminal("print('a'); bytearray(1 << 50)").verdict("memory");
    on_terminal("print('a'); eval('(')").verdict("exit");
}
