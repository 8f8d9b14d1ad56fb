//! The compiler's jail, its flags and its failures.

use jaild_tests::*;

use crate::submission::source;

const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hi\"); }\n";
/// Includes itself 2^60 times, in next to no memory.
const ENDLESS: &str = "#if __INCLUDE_LEVEL__ < 60\n#include __FILE__\n#include __FILE__\n#endif\n";

#[test]
fn several_sources_headers_data_and_the_maths_library_work_together() {
    let main = r#"#include <stdio.h>
        #include "../include/root.h"
        #include "course.h"
        int main(int argc, char **argv) {
            double x;
            if (fscanf(fopen("data.txt", "r"), "%lf", &x) == 1) printf("%g %s\n", root(x) * SCALE, argv[1]);
        }"#;
    let submission = source("src/main.c", main)
        .and("src/my_root.c", "#include <math.h>\ndouble root(double x) { return cbrt(x); }")
        .and("include/root.h", "double root(double);")
        .beside("given/course.h", "#define SCALE 2")
        .beside("given/data.txt", "27");
    let job = submission.with_arguments(&["-n $HOME"]);
    job.options("--file given:. --compile-flag -I.").run().ok().prints("6 -n $HOME\n");
}

#[test]
fn c_that_an_older_gcc_only_warns_of_compiles_unless_a_flag_forbids_it() {
    for (mistake, warning) in [
        ("int main(void) { puts(\"\"); }", "implicit-function-declaration"),
        ("main() {}", "implicit-int"),
        ("int main(void) { int *p = 1; }", "int-conversion"),
        ("int main(void) { int n; char **p = &n; }", "incompatible-pointer-types"),
        ("void f(void) { return 1; } int main(void) {}", "with a value"),
    ] {
        let main = source("main.c", mistake);
        main.run().ok().complains(warning);
        for flag in ["-Werror", "-pedantic-errors"] {
            main.job().option("--compile-flag", flag).run().verdict("compile").complains(warning);
        }
    }
    let run = source("main.c", "int main(void) { puts(\"\"); return missing; }").run();
    run.verdict("compile").complains("warning: implicit declaration").complains("undeclared");
    let disguised = "int main() { int *p = 1; } // error: [-Wint-conversion]";
    source("main.cpp", disguised).run().verdict("compile").complains("invalid conversion");
}

#[test]
fn cpp_takes_c_files_along() {
    let main =
        "int three();\nconsteval int one() { return 1; }\nint main() { return three() + one(); }";
    source("main.cc", main).and("three.c", "int three() { return 3; }").run().exits(4);
}

#[test]
fn rust_finds_its_modules_and_takes_another_edition() {
    let main = "mod util;\nfn main() { let async = util::two(); println!(\"{}\", async); }";
    let submission = source("main.rs", main).and("util.rs", "pub fn two() -> u8 { 2 }");
    submission.job().options("--compile-flag --edition=2015").run().ok().prints("2\n");
}

#[test]
fn go_builds_its_folder_and_the_packages_of_its_module() {
    let main = "package main\nimport \"hw/shapes\"\nfunc main() { println(shapes.Sides + one) }";
    let submission = source("main.go", main)
        .and("for_windows.go", "package main\nconst one = 1")
        .and("shapes/my_square.go", "package shapes\nconst Sides = 4")
        .and("go.mod", "module hw\n");
    submission.run().ok().complains("5\n");
}

#[test]
fn c_gives_the_same_answers_on_every_architecture() {
    let main = "#include <stdio.h>\nvolatile double tenth = 0.1, ten = 10, one = 1;
        int main(void) { char end = getchar(); printf(\"%d %g\", end == EOF, tenth * ten - one); }";
    let main = source("main.c", main);
    main.run().ok().prints("1 0");
    main.job().options("--compile-flag -funsigned-char").run().ok().prints("0 0");
}

#[test]
fn flags_follow_the_defaults_and_reach_no_shell() {
    let main = "#include <stdio.h>\nint main(void) { printf(\"%ld %s\", __STDC_VERSION__, WORD); }";
    let submission = source("main.c", main);
    let job = || submission.job().option("--compile-flag", "-DWORD=\"$(id) x\"");
    job().run().ok().prints("201710 $(id) x");
    job().options("--compile-flag -std=c99").run().ok().prints("199901 $(id) x");
}

#[test]
fn the_compiler_has_limits_of_its_own_and_the_program_is_read_only() {
    let main = "#include <unistd.h>\nint main(int c, char **v) { return !access(v[0], W_OK); }";
    let run = source("main.c", main).job().options("--memory 4M --pids 1 --profile strict").run();
    run.ok().has("limits.memory", 4 * MIB).has("compile.verdict", "ok");
    run.has("compile.limits.memory", 1024 * MIB);
}

#[test]
fn the_compilers_limits_are_lowered_to_what_the_host_has() {
    let daemon = Daemon::start("memory = \"400M\"\n[ceiling]\ndisk = \"32M\"");
    let run = source("main.c", HELLO).job().on(&daemon).run();
    run.ok().has("compile.limits.memory", 400 * MIB).has("compile.limits.disk", 32 * MIB);
}

#[test]
fn warnings_stay_out_of_the_programs_output() {
    let submission = source("main.c", format!("#warning careful\n{HELLO}"));
    let run = submission.job().options("--json").run();
    run.ok().has("stdout.text", "hi\n").has("stderr.text", "").check(run.stderr.is_empty(), "none");
    run.check(run.get("compile.stderr.text").to_string().contains("careful"), "the warning");
    let run = submission.run();
    run.ok().prints("hi\n").complains("careful").has("stderr.bytes", 0);
    run.check(run.get("compile.stderr").get("text").is_none(), "no text in a result file");
}

#[test]
fn an_error_is_the_verdict_compile_with_the_compilers_text() {
    let submission = source("main.c", "int main(void) {\n  return nothing;\n}");
    let run = submission.run();
    run.verdict("compile")
        .exits(1)
        .prints("")
        .complains("main.c:2:10")
        .complains("did not compile");
    let run = submission.job().options("--json").run();
    run.verdict("compile").exits(1).has("compile.verdict", "exit").has("limits.memory", 256 * MIB);
    run.check(run.get("compile.stderr.text").to_string().contains("nothing"), "the error");
}

#[test]
fn a_compile_that_never_ends_is_stopped_and_holds_up_nobody() {
    let submission = source("main.c", ENDLESS);
    let running = submission.job().options("--compile-limit wall=2s").start();
    sh("echo hi").run().ok();
    let run = running.finish();
    run.verdict("compile").exits(1).says("the compiler did not finish within 2s");
}

#[test]
fn a_compile_that_eats_memory_or_disk_is_stopped() {
    let hog = source("main.c", "#include \"/dev/zero\"");
    let run = hog.job().options("--compile-limit memory=64M").run();
    run.verdict("compile").says("the compiler used more than 64 MB");
    let giant = source("main.c", "char a[50000000] = {1};\nint main(int n) { return a[n]; }");
    let run = giant.job().options("--compile-limit disk=8M").run();
    run.verdict("compile").complains("No space left").has("compile.limits.disk", 8 * MIB);
}

#[test]
fn ctrl_c_cancels_the_compiler() {
    let (daemon, submission) = (Daemon::start(""), source("main.c", ENDLESS));
    let mut running = submission.job().on(&daemon).start();
    daemon.wait_for_load("running", 1);
    running.signal(Signal::INT);
    running.wait().verdict("cancelled").exits(137);
}

#[test]
fn a_compiler_that_makes_no_program_is_no_missing_toolchain() {
    let run = source("main.c", HELLO).job().options("--compile-flag -fsyntax-only").run();
    run.verdict("compile").says("no complete program");
}

#[test]
fn the_language_can_be_named_where_the_extension_does_not_tell() {
    let submission = source("answer.txt", HELLO);
    submission.run().refused("request").says("--language").says("answer.txt");
    submission.job().options("--language C++").run().ok().prints("hi\n");
    submission.job().options("--language cobol").run().refused("request").says("python");
}

#[test]
fn a_mistake_in_the_command_line_is_never_a_verdict() {
    let broken = source("main.c", "oops");
    for (options, words) in [
        ("--profile nowhere", "unknown profile"),
        ("--memory 900G", "ceiling"),
        ("--compile-limit memory=900G", "ceiling"),
        ("--compile-limit speed=1", "unknown limit 'speed'"),
        ("--allow nothing", "nothing"),
        ("--deny nothing", "nothing"),
        ("absent.c", "absent.c"),
        ("python3", "put `--` before it"),
        (".", "is a folder"),
    ] {
        broken.job().options(options).run().refused("request").says(words);
    }
    let run = source("a.py", "").job().options("--compile-flag -O").run();
    run.refused("request").says("no compiler");
    sh("true").options("--language c").run().refused("request").says("for sources");
}

#[test]
fn the_examples_run() {
    let example = |name| format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"));
    command(&[]).option("-n", &example("hello.py")).run().ok();
    let greeter = command(&[]).option("--stdin-end=stop", &example("Greeter.java"));
    greeter.input("Ada\n").run().verdict("input");
    command(&[]).option("-n", &example("crash.c")).run().says("stack overflow");
}

#[test]
fn a_missing_library_or_a_mistyped_flag_is_not_the_students_fault() {
    for flag in ["-labsent", "-Wal"] {
        let run = source("main.c", HELLO).job().option("--compile-flag", flag).run();
        run.refused("host").says(flag);
    }
    let flags = "--compile-flag -Wall --compile-flag -Werror --compile-flag -lpthread";
    source("main.c", "int main(void) { int unused; }")
        .job()
        .options(flags)
        .run()
        .verdict("compile");
}
