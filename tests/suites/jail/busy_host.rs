//! Time that a job waits for a core does not count against its wall limit, unless it causes the wait.

use jaild_tests::*;

/// With three loops beside it, a job that needs half of `wall` on the CPU takes twice `wall`.
const LOOPS: usize = 3;

fn wall() -> u64 {
    scaled_ms(500)
}

#[track_caller]
fn was_saved_by_the_credit(run: &Run) {
    let (real, starved) = (run.number("wall_ms"), run.number("starved_ms"));
    run.ok().check(real > wall() as f64, "more real time than the limit");
    run.check(real - starved < wall() as f64, "the wait in starved_ms");
}

#[test]
fn a_correct_program_passes_on_a_busy_host() {
    let host = BusyHost::start("", LOOPS);
    let (half, tenth) = (wall() / 2, wall() / 10);
    // As under a compiler's driver, the later ones do their work in processes that come and go.
    for script in [
        format!("exec ./spin {half}"),
        format!("for i in 1 2 3 4; do ./spin {tenth}; done"),
        format!("for i in 1 2 3 4; do ./spin {tenth} & done; wait"),
    ] {
        let job = sh(&script).with_program("spin").options(&format!("--wall {}ms", wall()));
        was_saved_by_the_credit(&job.on(&host.daemon).run());
    }
}

#[test]
fn a_warm_runtime_is_credited_too() {
    let profiles = Folder::default();
    let loader = format!("printf r >&3; head -c1 <&3; printf s >&3; exec ./spin {}", wall() / 2);
    profiles.write(
        "default.toml",
        format!("extends = 'default'\nwarm.command = ['sh']\nwarm.loader = ['-c', '{loader}']"),
    );
    let host = BusyHost::start(&format!("warm = 1\nprofile_dirs = [{:?}]", profiles.root()), LOOPS);
    let run = || {
        let job = command(&["sh", "missing"]).with_program("spin");
        job.options(&format!("--wall {}ms", wall())).on(&host.daemon).run()
    };
    run().verdict("exit");
    host.daemon.wait_for_load("warm", 1);
    was_saved_by_the_credit(run().has("warm", true));
}

#[test]
fn a_job_is_credited_while_its_partner_waits() {
    let host = BusyHost::start("", LOOPS);
    let compute = "until read stat </proc/$$/stat; set -- $stat; [ $((${14} + ${15})) -ge $0 ]
        do :; done; echo";
    let ticks = (wall() / 2 / 10).to_string();
    let [mut worker, mut reader] =
        [(compute, 10 * wall()), ("read line", wall())].map(|(script, wall)| {
            let mut client = host.daemon.connect();
            let limits = json!({"wall_ms": wall});
            client.submit(
                json!({"argv": ["sh", "-c", script, ticks], "pair": "p", "limits": limits}),
            );
            client
        });
    was_saved_by_the_credit(&reader.reply());
    worker.reply().ok();
}

#[test]
fn a_sleeper_and_an_endless_loop_still_get_their_verdicts() {
    let host = BusyHost::start("", LOOPS);
    let run = |job: Job| job.options(&format!("--wall {}ms", wall())).on(&host.daemon).run();
    let seconds = (wall() as f64 * 2.0 / 1000.0).to_string();
    run(command(&["sleep", &seconds])).verdict("wall_time").says("idle");
    let endless = run(program("spin 300000"));
    endless.verdict("wall_time").says("infinite loop").complains("waited for a core");
    endless.check(endless.number("cpu_ms") > wall() as f64 * 0.75, "its time on the CPU");
}

/// A longer life would show as more CPU time, however busy this machine is.
#[test]
fn a_job_that_starves_itself_gains_nothing() {
    for (how, cpus, cores) in [
        ("threads", "1", 1.0),
        ("threads", "0.2", 0.2),
        ("nice", "1", 1.0),
        ("idle", "1", 1.0),
        ("yield", "1", 1.0),
        ("naps", "1", 1.0),
        ("relay", "1", 1.0),
        // gVisor only pretends to pin.
        ("pinned", "4", if Daemon::is_on_gvisor() { 4.0 } else { 1.0 }),
    ] {
        let options = format!("--wall {}ms --cpu 10m --cpus {cpus}", wall());
        let run = program(&format!("starve {how}")).options(&options).run();
        let most = wall() as f64 * cores * 1.75;
        run.verdict("wall_time").check(run.number("cpu_ms") < most, format!("no gain from {how}"));
    }
}

#[test]
fn a_sleeper_gains_nothing_from_threads_that_ask_to_wait() {
    let run =
        |ms: u64| program(&format!("doze {ms}")).options(&format!("--wall {}ms", wall() * 2)).run();
    run(1).ok();
    run(wall() * 3).verdict("wall_time").has("starved_ms", 0.0);
}

#[test]
fn past_the_bound_the_host_is_blamed() {
    let host = BusyHost::start("", LOOPS);
    let wall = format!("--wall {}ms", scaled_ms(200));
    let run = || program("spin 300000").options(&wall).on(&host.daemon).run();
    run().verdict("wall_time");
    host.starve_other_jobs();
    run().refused("host").has("error.code", "starved").says("too busy").exits(71);
}
