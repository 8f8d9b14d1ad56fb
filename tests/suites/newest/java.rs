use jaild_tests::*;

use crate::{run_script, run_source, shows};

#[test]
fn a_program_uses_the_system() {
    run_source("Main.java", include_str!("programs/Main.java"), "")
        .prints("threads\nprocesses\nfiles\ntimers\nasync\nlibraries\n");
}

#[test]
fn a_main_method_needs_no_class_and_need_not_be_static() {
    run_source("hello.java", "void main() { IO.print(1); }", "").prints("1");
    run_source("A.java", "class A { void main(String[] a) { IO.print(2); } }", "").prints("2");
}

#[test]
fn the_jvm_sizes_itself_to_the_job() {
    let code = "void main() {
        var runtime = Runtime.getRuntime();
        IO.println((runtime.maxMemory() <= 128 << 20) + \" \" + runtime.availableProcessors());
    }";
    sh("cat >A.java; java A.java")
        .input(code)
        .options("--memory 512M")
        .run()
        .ok()
        .prints("true 1\n");
}

#[test]
fn junit_reports_a_failure() {
    let tests = "public class ATest {
        @org.junit.Test public void right() {}
        @org.junit.Test(timeout = 60000) public void wrong() { org.junit.Assert.fail(); }
    }";
    let script = "export CLASSPATH=.:/usr/share/java/junit4.jar
                  javac ATest.java && java org.junit.runner.JUnitCore ATest";
    shows(run_script(&[("ATest.java", tests)], script).exits(1), &["Tests run: 2,  Failures: 1"]);
}
