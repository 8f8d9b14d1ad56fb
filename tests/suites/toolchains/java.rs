//! Java's packages, main classes and heap.

use jaild_tests::*;

use crate::submission::source;

fn class(declaration: &str, body: &str) -> String {
    format!(
        "{declaration} {{ public static void main(String[] args) throws Exception {{ {body} }} }}"
    )
}

#[test]
fn a_public_class_need_not_be_named_like_its_file() {
    let decoys =
        "// public class Comment {\nclass Text { String s = \"} public class Text {\"; }\n";
    let body = "System.out.print(\"Solution.java\"); throw new Error();";
    let text = format!("package edu.hw;\n{decoys}{}", class("public class Solution", body));
    let run = source("ada_12345_hw 1.java", text).run();
    run.verdict("exit").prints("Solution.java");
    run.complains("at edu.hw.Solution.main(ada_12345_hw 1.java:4)");
}

#[test]
fn packages_work_from_any_folder_and_the_first_source_is_the_entry_point() {
    let main = class("package b; class Start", "System.out.print(a.Main.NAME);");
    let other = "package a; public class Main { public static String NAME = \"entry\"; \
                 public static void main(String[] args) {} }";
    source("src/b/Zed.java", main).and("Main.java", other).run().ok().prints("entry");
}

#[test]
fn the_main_method_may_be_in_another_file_or_a_nested_class() {
    let nested = class("static class Inner", "System.out.print(args[0]);");
    let submission = source("Animal.java", "class Animal { int main; void main() {} }")
        .and("Zoo.java", format!("class Zoo {{ {nested} }}"));
    submission.with_arguments(&["@x"]).run().ok().prints("@x");
}

#[test]
fn without_a_main_method_the_student_is_told_so() {
    let run = source("Main.java", "public class Main {}").run();
    run.verdict("compile").exits(1).says("public static void main");
}

#[test]
fn a_jar_in_the_work_folder_is_on_the_class_path() {
    let submission = source("Main.java", class("class Main", "System.out.print(Lib.two());"))
        .beside("Lib.java", "public class Lib { public static int two() { return 2; } }");
    submission.folder.sh("javac Lib.java; jar cf lib.jar Lib.class").exits(0);
    submission.job().options("--file lib.jar").run().ok().prints("2");
}

#[test]
fn one_large_array_deep_recursion_and_much_garbage_fit_the_default_limit() {
    let text = "public class Main {
        static byte[] kept, dropped;
        static int depth(int n) { return n == 0 ? 0 : depth(n - 1) + 1; }
        public static void main(String[] args) throws Exception {
            java.io.File.createTempFile(\"abc\", null);
            try { kept = new byte[1 << 30]; } catch (OutOfMemoryError e) { kept = new byte[150 << 20]; }
            byte[][] recent = new byte[200][];
            for (int i = 0; i < 20000; i++) recent[i % 200] = new byte[100_000];
            System.out.print(depth(100_000));
        }
    }";
    source("Main.java", text).run().ok().prints("100000");
}

#[test]
fn running_out_of_heap_is_memory_when_the_output_is_streamed_too() {
    let body = "System.err.print(\"x\".repeat(500_000)); long[] all = new long[1 << 27];";
    let run = source("Main.java", class("class Main", body)).run();
    run.verdict("memory").exits(137).complains("OutOfMemoryError").complains("ran out of memory");
}

#[test]
fn a_jvm_that_make_starts_sizes_itself_from_the_jobs_limits() {
    let body = "byte[][] recent = new byte[20][]; \
                for (int i = 0; i < 2000; i++) recent[i % 20] = new byte[1 << 20]; \
                Runtime jvm = Runtime.getRuntime(); \
                System.out.print(jvm.availableProcessors() + \" \" + (jvm.maxMemory() < 256 << 20));";
    let folder = Folder::default();
    folder.write("Main.java", class("class Main", body));
    folder.write("Makefile", "run:\n\tjavac Main.java\n\tjava Main\n");
    let job = command(&["make", "-s"]).from(&folder).options("--file .:. --pids 32");
    job.run().ok().prints("1 true").has("stderr.bytes", 0);
}

#[test]
fn a_class_of_the_same_name_in_another_package_is_not_started() {
    let main = |package| {
        class(
            &format!("package {package}; public class Main"),
            &format!("System.out.print(\"{package}\");"),
        )
    };
    source("z/y/Main.java", main("z.y")).and("a/Main.java", main("a")).run().ok().prints("z.y");
}

#[test]
fn thousands_of_classes_are_the_students_fault() {
    let classes: String = (0..2000).map(|number| format!("class C{number} {{}}\n")).collect();
    source("Main.java", class("class Main", "") + &classes)
        .run()
        .verdict("compile")
        .says("2000 files");
}
