//! An operator's demand for gVisor holds for every job that it covers, compilers included.

use jaild_tests::*;

use crate::WHICH_KERNEL;

/// It compiles only where the host's `/proc` is out of sight.
const COMPILES_ON_GVISOR: &str = r#"#if __has_include("/proc/self/schedstat")
#error on the kernel of the host
#endif
int puts(const char *);
int main(void) { puts("gvisor"); }
"#;

#[test]
fn the_config_requires_it_for_all_or_for_one_caller() {
    for (config, kernel) in [
        ("boundary = 'gvisor'", "gvisor"),
        ("gvisor_uids = [0]", "gvisor"),
        ("gvisor_uids = [33]", "jail"),
    ] {
        let daemon = Daemon::start(config);
        assert_eq!(daemon.status()["boundary"], kernel);
        let job = sh(WHICH_KERNEL).options("--profile debug --boundary jail");
        job.on(&daemon).run().prints(format!("{kernel}\n")).has("boundary", kernel);
    }
    let Err(run) = Daemon::try_start(&[], "gvisor_uids = ['www-data']") else {
        panic!("it started")
    };
    run.complains("id -u NAME");
}

#[test]
fn a_source_is_compiled_there() {
    let folder = Folder::default();
    folder.write("main.c", COMPILES_ON_GVISOR);
    let run = |options: &[&str]| {
        execute(
            Daemon::shared().jailctl().args(["run", "-n"]).args(options).arg(folder.path("main.c")),
        )
    };
    run(&["--profile", "gvisor"]).exits(0).prints("gvisor\n");
    run(&[]).complains("on the kernel of the host");
    folder.write("main.c", "broken");
    let failed = run(&["--profile", "gvisor", "--json"]);
    let result: Value = failed.out().parse().unwrap();
    assert_eq!([&result["verdict"], &result["boundary"]], ["compile", "gvisor"]);
}

#[test]
fn an_assignment_or_the_option_has_every_job_graded_there() {
    let folder = Folder::made_by("mkdir -p a/tests; : >a/tests/1.in; echo gvisor >a/tests/1.out");
    folder.write("ada.c", COMPILES_ON_GVISOR);
    for (assignment, options, verdict) in [
        ("profile = 'gvisor'", "", "accepted"),
        ("", "--boundary gvisor", "accepted"),
        ("", "", "compile"),
    ] {
        folder.write("a/assignment.toml", assignment);
        let mut grade = Daemon::shared().jailctl();
        grade.args(["grade", "a", "ada.c", "--format", "json"]).args(options.split_whitespace());
        let run = execute(grade.current_dir(folder.root()));
        let mark: Value = serde_json::from_slice(&run.exits(0).stdout).unwrap();
        assert_eq!(mark["verdict"], verdict, "{run}");
    }
}

#[test]
fn a_key_has_its_jobs_run_there_and_no_other_key() {
    let keys = Keys::default();
    let (public, own) = (keys.add("public", "--boundary gvisor"), keys.add("own", ""));
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    let native = json!({"sources": [{"name": "main.c", "text": COMPILES_ON_GVISOR}]});
    let spec = json!({"language_id": "c", "sourcecode": COMPILES_ON_GVISOR});
    for (key, kernel) in [(&public, "gvisor"), (&own, "jail")] {
        let (http, is_there) = (gateway.http().header("X-API-KEY", key), kernel == "gvisor");
        let result = http.post("/v1/runs", &native).json(200);
        assert_eq!(result["verdict"], if is_there { "ok" } else { "compile" }, "{result}");
        let result =
            http.post("/jobe/index.php/restapi/runs", &json!({"run_spec": spec})).json(200);
        assert_eq!(result["outcome"], if is_there { 15 } else { 11 }, "{result}");

        let server = format!("http://{}", gateway.address());
        let mut remote = std::process::Command::new(binary("jailctl"));
        remote.env("JAILD_KEY", key).args(["--server", &server, "run", "-n", "--", "sh", "-c"]);
        execute(remote.arg(WHICH_KERNEL)).prints(format!("{kernel}\n"));
    }
}
