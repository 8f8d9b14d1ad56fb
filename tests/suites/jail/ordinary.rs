//! Ordinary programs that sandboxes tend to break.

use jaild_tests::*;

#[test]
fn a_process_pool_works_and_follows_the_cpus_limit() {
    let code = "import multiprocessing, os\n\
                with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]), os.cpu_count())";
    let cores = if Daemon::is_on_gvisor() { 2 } else { 1 };
    python(code).run().ok().prints(format!("[1, 2] {cores}\n")).has("denied", json!([]));
}

#[test]
fn a_script_that_fails_is_not_accused_of_using_the_network() {
    let run = command(&["bash", "-c", "id; ls -l /usr; exit 1"]).run();
    run.verdict("exit").has("denied", json!([]));
    run.check(!run.message().contains("network"), "no word about the network");
}

#[test]
fn a_pipelines_writer_ends_silently() {
    sh("yes | head -1").run().ok().prints("y\n").has("stderr.bytes", 0);
}

#[test]
fn pythons_prints_survive_a_time_out() {
    let job = python("print('a', flush=True)\nwhile True: pass");
    job.options(&format!("--cpu {}ms", scaled_ms(800))).run().verdict("cpu_time").prints("a\n");
}

#[test]
fn the_standard_streams_can_be_reopened() {
    let run = sh("cat /dev/stdin >/dev/stdout; echo err >/dev/stderr; echo fd >/dev/fd/1");
    run.input("in\n").run().ok().prints("in\nfd\n").complains("err");
}

#[test]
fn a_background_child_that_holds_the_pipes_delays_nothing() {
    sh("sleep 300 & echo hi").run().ok().prints("hi\n");
}

#[test]
fn orphans_are_reaped_and_use_up_no_pids() {
    let orphan = "pid=$(true & echo $!); while [ -e /proc/$pid ]; do :; done";
    let job = sh(&format!("for i in 1 2 3 4 5 6 7 8; do {orphan}; done"));
    job.options("--pids 6").run().ok().has("limits_hit", json!([]));
}

#[test]
fn installed_programs_devices_and_utf8_work() {
    let script = "awk 'BEGIN { print 6 * 7 }'; printf é | wc -m
                  head -qc 2 /dev/random /dev/urandom /dev/zero | wc -c";
    sh(script).run().ok().prints("42\n1\n6\n");
}

#[test]
fn time_zones_are_as_on_the_host() {
    let script = "unset TZ; date -d @0 +%z; TZ=Asia/Tokyo date -d @0 +%z";
    sh(script).run().ok().prints(Folder::default().sh(script).stdout);
}

#[test]
fn c_compiles_and_runs() {
    let job =
        sh("cc -xc - && ./a.out").input("int puts(const char *); int main() { puts(\"hi\"); }");
    job.run().ok().prints("hi\n").has("denied", json!([]));
}

#[test]
fn a_message_queue_carries_a_message_and_notifies() {
    program("queue").run().ok().prints("notified\nhi\n").has("denied", json!([]));
    let run = program("queue").options("--deny shared-memory").run();
    run.verdict("exit").denied("mq_open", Some("shared-memory"));
}

#[test]
fn becoming_root_or_giving_a_file_away_fails_as_for_any_user() {
    let code = "import os
open('a', 'w'); own = os.getuid()
for call, args in (os.setuid, [0]), (os.setegid, [0]), (os.chown, ['a', 0, -1]), (os.chown, ['a', -1, 0]):
    try: call(*args)
    except PermissionError: print('refused')
os.setuid(own); os.seteuid(own); os.setgid(os.getgid()); os.chown('a', own, os.getgid())";
    python(code).run().ok().prints("refused\n".repeat(4));
}
