//! Jobe's API where it takes a gateway or a daemon of its own: keys, the cache, faults of the host.

use jaild_tests::{
    BusyHost, Daemon, Folder, Gateway, Keys, Response, Signal, Value, eventually, held, json,
};

use crate::breakable::BreakableHost;
use crate::jobe::{CodeRunner, PREFIX, RunResult};

fn spec(language: &str, source: &str) -> Value {
    json!({"language_id": language, "sourcecode": source})
}

fn client(gateway: &Gateway, key: &str) -> CodeRunner {
    CodeRunner::new(gateway.http().header("X-API-KEY", key))
}

/// Without keys, so CodeRunner's stock key is ignored.
fn serve(daemon: &Daemon, options: &[&str]) -> (Gateway, CodeRunner) {
    let gateway = Gateway::start(daemon, &[&["--no-keys"], options].concat());
    let client = client(&gateway, "2AAA7A5415B4A9B394B54BF1D2E9D");
    (gateway, client)
}

#[track_caller]
fn assert_exception(response: &Response, cause: &str) {
    let text = response.json(500).as_str().unwrap().to_owned();
    assert!(text.starts_with("Server exception (") && text.contains(cause), "{text}");
}

#[test]
fn keys_are_checked_as_in_jobe_1_and_every_answer_has_cors_headers() {
    let keys = Keys::default();
    let key = keys.add("moodle", "--runs-per-hour 1");
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    let has_cors = |response: Response| {
        let allowed = |what| response.header(&format!("Access-Control-Allow-{what}")).unwrap();
        assert_eq!(allowed("Origin"), "*");
        assert_eq!(allowed("Methods"), "GET, POST, OPTIONS, PUT, HEAD, DELETE");
        assert!(
            allowed("Headers").starts_with("X-API-KEY, Origin, X-Requested-With, Content-Type")
        );
        response
    };
    for (method, path) in [("GET", "languages"), ("POST", "runs"), ("PUT", "files/a")] {
        let path = format!("{PREFIX}/{path}");
        assert_eq!(has_cors(gateway.http().send(method, &path, b"")).json(403), "Missing API key");
        assert_eq!(
            client(&gateway, "x").http.send(method, &path, b"").json(403),
            "Unknown API key"
        );
        assert_eq!(has_cors(gateway.http().send("OPTIONS", &path, b"")).status, 204);
    }
    assert_eq!(client(&gateway, "x").head("a"), 403);

    // The 404, the upload and the second post are one run.
    let (moodle, hello) = (client(&gateway, &key), spec("python3", "print(1)"));
    moodle.run_with(&hello, &[("a", b"")]).prints("1\n");
    assert_eq!(has_cors(moodle.post(&hello)).json(401), "Max RUN rate for this server exceeded");
}

#[test]
fn without_keys_only_a_named_origin_gets_cors_headers() {
    let origin = "https://moodle.example";
    let (gateway, _) = serve(Daemon::shared(), &["--allow-origin", origin]);
    let preflight = |http: jaild_tests::Http| {
        let response = http.send("OPTIONS", &format!("{PREFIX}/runs"), b"");
        (response.status, response.header("Access-Control-Allow-Origin").map(String::from))
    };
    assert_eq!(preflight(gateway.http().header("Origin", origin)), (204, Some(origin.into())));
    assert_eq!(preflight(gateway.http().header("Origin", "https://other.example")), (403, None));
    assert_eq!(preflight(gateway.http()), (204, None));
}

#[test]
fn each_key_has_a_capped_cache_that_outlives_the_gateway() {
    let (keys, cache) = (Keys::default(), Folder::default());
    let (key, other) = (keys.add("small", "--cache-size 12K"), keys.add("other", ""));
    let options = ["--keys", &keys.path(), "--cache-dir", &cache.path("made")];
    let gateway = Gateway::start(Daemon::shared(), &options);
    let small = client(&gateway, &key);
    for id in ["first000", "second00", "third000", "third000"] {
        assert_eq!(small.put(id, &[1; 4096]).status, 204);
    }
    let mut uses_first = spec("python3", "import os; print(os.path.getsize('a'))");
    uses_first["file_list"] = json!([["first000", "a"]]);
    small.run(&uses_first).prints("4096\n");
    assert_eq!(client(&gateway, &other).post(&uses_first).status, 404);
    drop(gateway);

    let gateway = Gateway::start(Daemon::shared(), &options);
    let small = client(&gateway, &key);
    assert_eq!(small.put("fourth00", &[1; 4096]).status, 204);
    assert_exception(&small.put("first000", &[1; 12 * 1024 + 1]), "cache of 12 KB");
    let ids = ["first000", "second00", "third000", "fourth00"];
    assert_eq!(ids.map(|id| small.head(id)), [204, 404, 204, 204]);
}

#[test]
fn a_cache_that_cant_be_written_is_reported() {
    let folder = Folder::default();
    let options = ["--no-keys", "--cache-dir", &folder.write("file", "")];
    let refused = Gateway::try_start(&Daemon::shared().socket(), &options).err().unwrap();
    assert!(refused.err().contains("give a writable --cache-dir"), "{refused}");

    let (_gateway, client) = serve(Daemon::shared(), &["--cache-dir", &folder.path("")]);
    folder.sh("rmdir jobe; touch jobe").exits(0);
    assert_exception(&client.put("12345678", b""), "the file cache failed");
}

#[test]
fn a_full_host_is_an_overload_and_a_lost_daemon_an_exception() {
    let daemon = Daemon::start("slots = 1");
    let (_gateway, client) = serve(&daemon, &["--jobe-wait", "300ms"]);
    let holder = held("true").on(&daemon).start().ready();
    RunResult::of(&client.post(&spec("python3", "print(1)"))).is(21, "");
    holder.finish().exits(0);
    client.run(&spec("python3", "print(1)")).prints("1\n");

    let (patient, client) = serve(&daemon, &[]);
    let sleeper = spec("nodejs", "setTimeout(() => {}, 60000)");
    let body = json!({ "run_spec": sleeper }).to_string();
    daemon.wait_for_load("running", 0);
    let waiting = client.http.begin("POST", &format!("{PREFIX}/runs"), body.as_bytes());
    daemon.wait_for_load("running", 1);
    daemon.signal(Signal::KILL);
    assert_exception(&Response::read(waiting), "");

    eventually("it is gone", || patient.http().get("/healthz").text().contains("be reached"));
    let lost = client.post(&sleeper);
    assert_exception(&lost, "can't reach its daemon");
    assert!(!lost.text().contains(&daemon.socket()) && patient.log().contains(&daemon.socket()));
}

#[test]
fn a_stopping_gateway_refuses_in_jobes_form() {
    let keys = Keys::default();
    let key = keys.add("moodle", "");
    let daemon = Daemon::start("slots = 1");
    let gateway = Gateway::start(&daemon, &["--keys", &keys.path()]);
    let client = client(&gateway, &key);
    let long = br#"{"argv": ["sleep", "500"], "limits": {"wall_ms": 500000}}"#;
    let holder = client.http.begin("POST", "/v1/runs", long);
    daemon.wait_for_load("running", 1);
    gateway.signal(Signal::TERM);
    eventually("it takes no more", || client.head("a") == 503);

    let refused = client.post(&spec("python3", ""));
    assert_eq!(refused.json(503), "the gateway is stopping: send the request again shortly");
    let headers = ["Access-Control-Allow-Origin", "Retry-After"].map(|name| refused.header(name));
    assert_eq!(headers, [Some("*"), Some("1")]);
    assert_eq!(client.http.send("OPTIONS", &format!("{PREFIX}/runs"), b"").status, 204);
    drop(holder);
    gateway.wait().exits(0);
}

#[test]
fn a_program_on_a_small_share_of_a_core_still_gets_its_cputime() {
    let daemon = Daemon::start("[ceiling]\ncpus = 0.2");
    let (_gateway, client) = serve(&daemon, &[]);
    client.run(&computing(0.35)).prints("done\n");
    client.run(&computing(300.0)).is(13, "");
}

#[test]
fn a_busy_host_changes_no_outcome_until_it_is_an_overload() {
    let host = BusyHost::start("warm = 0", 3);
    let (_gateway, client) = serve(&host.daemon, &[]);
    client.run(&computing(0.35)).prints("done\n");
    client.run(&computing(300.0)).is(13, "");
    let mut brief = computing(300.0);
    brief["parameters"] = json!({"cputime": 0.1});
    host.starve_other_jobs();
    RunResult::of(&client.post(&brief)).is(21, "");
}

fn computing(seconds: f64) -> Value {
    let source = format!("import time\nwhile time.process_time() < {seconds}: pass\nprint('done')");
    let mut spec = spec("python3", &source);
    spec["parameters"] = json!({"cputime": 0.5});
    spec
}

#[test]
fn limits_are_clamped_to_the_host() {
    let daemon =
        Daemon::start("[ceiling]\npids = 20\ndisk = \"8M\"\noutput = \"1K\"\nwall = \"9s\"");
    let (_gateway, client) = serve(&daemon, &["--jobe-memory", "64M", "--jobe-max-cputime", "30"]);
    let mut greedy = spec("python3", "print('a' * 2000, flush=True); b'a' * 10**8");
    greedy["parameters"] = json!({"cputime": 30, "memorylimit": 500000, "numprocs": 9999});
    client.run(&greedy).is(17, &"a".repeat(1023));
    greedy["parameters"]["cputime"] = json!(31);
    let text = client.post(&greedy).json(400);
    assert_eq!(text, "cputime exceeds maximum allowed on this Jobe server (30 secs)");
}

#[test]
fn a_program_within_its_memorylimit_may_use_more_than_a_slots_share() {
    let daemon = Daemon::start("slots = 2\nmemory = '800M'");
    let (_gateway, client) = serve(&daemon, &[]);
    let using = |megabytes: u32| {
        let mut spec = spec("python3", &format!("print(len(b'a' * ({megabytes} << 20)) >> 20)"));
        spec["parameters"] = json!({"cputime": 60});
        client.run(&spec)
    };
    using(600).prints("600\n");
    using(850).is(17, "");
}

#[test]
fn a_missing_or_broken_toolchain_gives_no_outcome() {
    let hide = "for tool in php as; do mount --bind /dev/null \
                $(PATH=/usr/local/bin:/usr/bin:/bin command -v $tool); done; exec \"$@\"";
    let daemon = Daemon::start_under(&["unshare", "-m", "sh", "-ec", hide, "sh"], "");
    let (gateway, client) = serve(&daemon, &[]);
    let mut php = spec("php", "");
    php["parameters"] = json!({"jobeapikey": "hush", "runargs": ["hush"]});
    assert_exception(&client.post(&php), "jails have no php");
    assert_exception(&client.post(&spec("c", "int main(void) {}")), "can't run a correct program");
    client.run(&spec("python3", "(")).does_not_compile("SyntaxError");
    let listed = client.http.get(&format!("{PREFIX}/languages")).text();
    assert!(listed.contains("python3") && !listed.contains("php"), "{listed}");
    let log = gateway.log();
    assert!(log.contains("jails have no php") && !log.contains("hush"), "{log}");
}

#[test]
fn a_toolchain_that_has_just_broken_gives_no_outcome() {
    let host = BreakableHost::start();
    let (_gateway, client) = serve(&host.daemon, &[]);
    let right = spec("python3", "print(1)");
    client.run(&right).prints("1\n");
    host.break_toolchains();
    assert_exception(&client.post(&right), "can't run a correct program");
}
