//! Outcomes and parameters.

use jaild_tests::{Value, json};

use super::{RunResult, coderunner};

fn run(language: &str, source: &str, parameters: Value) -> RunResult {
    coderunner()
        .run(&json!({"language_id": language, "sourcecode": source, "parameters": parameters}))
}

fn python(source: &str) -> RunResult {
    run("python3", source, json!([]))
}

fn c(body: &str, parameters: Value) -> RunResult {
    let source = format!("#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body} }}");
    run("c", &source, parameters)
}

#[test]
fn input_is_a_seekable_file() {
    let source = "import sys; input(); sys.stdin.seek(0); print(sys.stdin.read())";
    let spec = json!({"language_id": "PYTHON3", "sourcecode": source, "input": "é\n", "debug": 1});
    coderunner().run(&spec).prints("é\n\n");
}

#[test]
fn a_warning_fails_the_compile() {
    c("int unused;", json!({"compileargs": ["-Wall"]})).does_not_compile("warning: unused");
    c("int unused;", json!({"compileargs": []})).prints("");
    python("print(1 is 1)").does_not_compile("SyntaxWarning");
    python("print('ran')\nx = (").does_not_compile("  File \"prog.py\", line 2");
}

#[test]
fn only_stderr_makes_a_runtime_error() {
    python("").prints("");
    python("print('a'); exit(3)").prints("a\n");
    python("exit(127)").prints("");
    let result = python("import sys; print('a'); sys.stderr.write('b')");
    assert_eq!((result.outcome, &*result.stdout, &*result.stderr), (12, "a\n", "b"));
}

#[test]
fn a_traceback_names_no_folder() {
    python("1 / 0").fails("  File \"prog.py\", line 1, in <module>");
    python("print(__file__, '/work/a.txt')").prints("prog.py /work/a.txt\n");
}

#[test]
fn a_signal_gives_the_shells_line() {
    c("return *(volatile int *)0;", json!(null)).fails("Segmentation fault");
    python("import os, time; os.kill(os.getppid(), 9); time.sleep(5)").fails("SIGKILL");
}

#[test]
fn a_time_limit_keeps_stdout_and_empties_stderr() {
    let begin = "import sys, time; print('a', flush=True); print('b', file=sys.stderr)\n";
    run("python3", &format!("{begin}while True: pass"), json!({"cputime": 0.3})).is(13, "a\n");
    run("python3", &format!("{begin}time.sleep(60)"), json!({"cputime": "0.8"})).is(13, "a\n");
    python("exit('timelimit exceeded')").is(13, "");
}

#[test]
fn past_the_memory_limit_allocation_fails() {
    let body = "puts(malloc(100000000) ? \"got\" : \"none\");";
    c(body, json!({"memorylimit": 50})).prints("none\n");
    for memorylimit in [0, 16_000, 1_000_000] {
        let source = "import mmap; print(len(mmap.mmap(-1, 2 * 10**9, mmap.MAP_PRIVATE)))";
        run("python3", source, json!({"memorylimit": memorylimit})).prints("2000000000\n");
    }
    python("bytearray(2 * 10**9)").fails("MemoryError");
}

#[test]
fn past_numprocs_fork_fails() {
    let source = "import os, time\nfor count in range(1, 9):\n try: os.fork() or time.sleep(60)\n \
                  except BlockingIOError: break\nprint(count)";
    run("python3", source, json!({"numprocs": 4})).prints("4\n");
}

#[test]
fn disklimit_is_the_size_of_one_file() {
    let write = |name, size| {
        format!("{{ FILE *f = fopen(\"{name}\", \"w\"); fprintf(f, \"%{size}d\", 1); fclose(f); }}")
    };
    let full =
        write("a", 1_024_000) + &write("/tmp/b", 1_024_000) + "puts(\"ok\"); fflush(stdout);";
    let result = c(&(full + &write("c", 1_024_001)), json!({"disklimit": 1}));
    result.fails("File size limit exceeded");
    assert_eq!(result.stdout, "ok\n");
    let large = "print(open('a', 'w').truncate(10**8))";
    run("python3", large, json!({"disklimit": -1})).prints("100000000\n");
}

#[test]
fn output_past_streamsize_is_dropped_and_the_program_goes_on() {
    let result =
        run("python3", "print('a' + 'é' * 99999); exit('on')", json!({"streamsize": 0.001}));
    result.fails("on");
    assert_eq!(result.stdout, format!("a{}", "é".repeat(511)));
}

#[test]
fn output_that_is_not_utf8_is_escaped() {
    python(r"import os; os.write(1, b'\xc3\xa9\xff\0\n')").prints("\\xc3\\xa9\\xff\\x00\n");
}

#[test]
fn arguments_go_through_a_shell_in_the_jail() {
    let arguments = json!({"runargs": ["a b", "'c d'", 5, "$HOME"]});
    let expected = "['a', 'b', 'c d', '5', '/work']\n";
    run("python3", "import sys; print(sys.argv[1:])", arguments).prints(expected);
    run("python3", "", json!({"interpreterargs": ["-c \"print(1)\""]})).prints("1\n");
    run("python3", "", json!({"runargs": ["'open"]})).fails("Syntax error");
    c("printf(\"%d\", N);", json!({"compileargs": ["-x c", "-DN=7"], "linkargs": ["-lm"]}))
        .prints("7");
}

#[test]
fn the_environment_and_the_folder_are_bare() {
    let source = "import os; e = os.environ\n\
                  print(sorted(set(e) - {'PWD', 'SHLVL', '_'}), os.listdir(), e['HOME'] == e['MPLCONFIGDIR'])";
    let names = "['HOME', 'LANG', 'MPLCONFIGDIR', 'OPENBLAS_NUM_THREADS', 'PATH', 'PYLINTRC']";
    python(source).prints(&format!("{names} ['prog.py'] True\n"));
}

#[test]
fn leftover_children_are_not_awaited() {
    python("import subprocess; subprocess.Popen(['sleep', '60']); print('done')").prints("done\n");
}

#[test]
fn a_forbidden_call_is_outcome_19() {
    python("import os; print('a', flush=True); import ctypes; ctypes.CDLL(None).setns(0, 0)")
        .is(19, "a\n");
}

#[test]
fn an_overload_can_be_forced() {
    let spec = json!({"language_id": "c", "sourcecode": "!** TESTING OVERLOAD EXCEPTION **!"});
    RunResult::of(&coderunner().post(&spec)).is(21, "");
}

#[test]
fn java_finds_its_class_and_indents_its_trace() {
    let source = "public class Ada { public static void main(String[] a) { throw new Error(\"é\"); } }\n\
                  class Other { public static void main(String[] a) { System.out.print(a[0]); } }";
    run("java", source, json!({"memorylimit": 1})).fails("é\n        at Ada.main(Ada.java:1)");
    run("java", source, json!({"main_class": "Other", "runargs": ["x"]})).prints("x");
}

#[test]
fn each_language_reports_bad_syntax_in_its_own_way() {
    let broken = |language, source| run(language, source, json!({}));
    broken("cpp", "int main() { x }").does_not_compile("prog.cpp:1");
    broken("php", "<?php echo 1 1;").does_not_compile("Errors parsing prog.php");
    broken("pascal", "begin x end.").does_not_compile("Identifier not found");
    broken("nodejs", "let = = 1").fails("SyntaxError");
    broken("octave", "x = (1 +* 2").fails("parse error");
}

#[test]
fn a_pascal_warning_does_not_fail_the_compile() {
    run("pascal", "var x: integer; begin if x = 1 then; write('a') end.", json!({})).prints("a");
}
