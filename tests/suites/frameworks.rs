//! Large tools that courses use, in a default jail, and grading with each test framework.

#[allow(dead_code)]
#[path = "grade/class.rs"]
mod class;
#[path = "grade/each_framework.rs"]
mod each_framework;

use jaild_tests::*;

/// Runs `script` beside one file, with room for several runtimes.
fn beside(name: &str, text: &str, script: &str) -> Run {
    let folder = Folder::default();
    let job = sh(script).option("--file", &folder.write(name, text));
    job.options("--memory 1G --pids 256").run()
}

#[test]
fn mpi_passes_large_messages_and_puts_into_a_window() {
    let code = r#"#include <mpi.h>
#include <stdio.h>
enum { N = 1 << 20 };
int own[N], sum[N], rank;
int main(void) {
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    own[N - 1] = rank + 1;
    MPI_Allreduce(own, sum, N, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Put(sum, N, MPI_INT, 1, 0, N, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (rank == 1) printf("%d\n", own[N - 1]);
    MPI_Win_free(&window);
    MPI_Finalize();
}"#;
    let run = beside("sum.c", code, "mpicc sum.c && mpirun --oversubscribe -n 3 ./a.out");
    run.ok().prints("6\n").has("stderr.bytes", 0);
}

#[test]
fn a_jupyter_kernel_runs_a_notebook() {
    let cell = json!({
        "cell_type": "code", "metadata": {}, "outputs": [], "execution_count": null,
        "source": "!echo shell\n6 * 7",
    });
    let notebook = json!({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]});
    let script = "python3 -m nbconvert --execute --to markdown --stdout --no-input a.ipynb | xargs";
    let run = beside("a.ipynb", &notebook.to_string(), script);
    run.ok().check(run.out().contains("shell") && run.out().contains("42"), "both outputs");
}

#[test]
fn gradle_builds_through_its_daemon() {
    let script = "mkdir -p src/main/java; echo 'class A {}' >src/main/java/A.java
                  gradle --offline -q classes && find build -name '*.class'";
    let run = beside("build.gradle", "apply plugin: 'java'", script);
    run.ok().prints("build/classes/java/main/A.class\n");
}

#[test]
fn maven_reads_a_project_and_not_the_hosts_passwords() {
    let project = "<project><modelVersion>4.0.0</modelVersion><groupId>course</groupId>\
                   <artifactId>homework</artifactId><version>1</version></project>";
    let script = "mvn -o -B validate | grep -o 'BUILD SUCCESS'; ! test -e /etc/maven/settings.xml";
    beside("pom.xml", project, script).ok().prints("BUILD SUCCESS\n");
}
