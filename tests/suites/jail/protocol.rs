//! Protocol version 1, as a client with only a socket and JSON speaks it.

use jaild_tests::*;

fn connect() -> Client {
    Daemon::shared().connect()
}

/// A job with two files and input, whole.
fn full_request() -> Vec<u8> {
    let files =
        json!([{"name": "a", "size": 3}, {"name": "e", "size": 0}, {"name": "b", "size": 2}]);
    let job =
        job_frame(json!({"argv": ["cat", "b", "a", "e", "-"], "files": files, "stdin": true}));
    [job, frame('F', "12"), frame('F', "345"), frame('I', "in"), frame('I', "")].concat()
}

#[test]
fn a_request_may_be_split_anywhere() {
    let mut client = connect();
    for size in [1, 7, usize::MAX] {
        for piece in full_request().chunks(size) {
            client.write(piece);
            std::thread::yield_now();
        }
        client.reply().ok().prints("45123in");
    }
}

#[test]
fn a_client_may_write_everything_before_it_reads() {
    let mut client = connect();
    let input = vec![7; 8 << 20];
    client.submit(json!({"argv": ["cat"], "stdin": true, "limits": {"output": 8 * MIB}}));
    client.send('I', &input).send('I', "").reply().ok().prints(&input);
    client.submit(json!({"argv": ["true"], "stdin": true}));
    client.send('I', &input).send('I', "").reply().ok();
}

#[test]
fn a_connection_takes_job_after_job_and_drops_stray_input_and_cancels() {
    let mut client = connect();
    client.run(json!({"argv": ["false"]})).verdict("exit");
    client.send('I', "stray").send('I', "").send('K', "");
    client.submit(json!({"argv": ["cat"], "stdin": true})).send('I', "own").send('I', "");
    client.reply().ok().prints("own");
}

#[test]
fn jobs_may_be_sent_without_waiting_for_results() {
    let mut client = connect();
    client.write(&[full_request(), job_frame(json!({"argv": ["pwd"]})), frame('Q', "{}")].concat());
    client.reply().ok().prints("45123in");
    client.reply().ok().prints("/work\n");
    client.expect('Q');
}

#[test]
fn an_empty_list_counts_as_an_empty_object() {
    connect().run(json!({"argv": ["true"], "limits": [], "env": [], "files": []})).ok();
    connect().send('Q', "[]").expect('Q');
}

#[test]
fn without_stdin_the_input_is_empty() {
    connect().run(json!({"argv": ["cat"]})).ok().prints("");
}

#[test]
fn shutting_down_the_write_side_ends_the_input_and_not_the_job() {
    let mut client = connect();
    client.submit(json!({"argv": ["sh", "-c", "cat; sleep 0.2; echo end"], "stdin": true}));
    client.send('I', "in ").shut_down_writing().reply().ok().prints("in end\n");
    assert_eq!(client.receive(), None);
}

#[test]
fn k_cancels_a_running_job_and_the_connection_goes_on() {
    let mut client = connect();
    client.submit(json!({"argv": ["sh", "-c", "echo ready; sleep 300"]}));
    assert_eq!(client.expect('O'), b"ready\n");
    client.send('K', "").reply().verdict("cancelled").has("stdout.bytes", 6);
    client.run(json!({"argv": ["true"]})).ok();
}

#[test]
fn w_comes_while_a_job_is_silent() {
    let mut client = connect();
    client.submit(json!({"argv": ["cat"], "stdin": true}));
    assert_eq!(client.receive().unwrap().0, 'W');
    client.send('I', "").reply().ok();
}

#[test]
fn q_gives_the_version_profiles_ceilings_and_load() {
    let status = connect().query();
    assert_eq!((&status["v"], &status["version"]), (&json!(1), &json!(env!("CARGO_PKG_VERSION"))));
    let profiles = status["profiles"].as_array().unwrap();
    for name in ["default", "strict"] {
        assert!(profiles.iter().any(|profile| profile["name"] == name), "{status}");
    }
    assert_eq!(status["ceilings"]["memory"], 8192 * MIB);
    assert_eq!((&status["load"]["slots"], &status["load"]["queue"]), (&json!(64), &json!(1024)));
}

#[test]
fn output_frames_stop_at_the_cap_with_no_marker() {
    let run = connect().run(json!({"argv": ["echo", "123456"], "limits": {"output": 4}}));
    run.ok().prints("1234").has("stdout", json!({"bytes": 7, "truncated": true}));
}

#[test]
fn collected_files_come_as_n_and_f_frames() {
    let mut client = connect();
    let argv = ["sh", "-c", "head -c 3M /dev/zero >big; chmod +x big; : >empty"];
    client.run(json!({"argv": argv, "collect": ["big", "empty"]})).ok();
    let summary = client.collected.iter().map(|(about, bytes)| {
        json!([about["name"], about["size"], about["executable"], bytes.len()])
    });
    let expected = json!([["big", 3 * MIB, true, 3 * MIB], ["empty", 0, false, 0]]);
    assert_eq!(summary.collect::<Value>(), expected);
}

#[test]
fn a_bad_job_is_refused_with_the_cause() {
    for (job, words) in [
        (r#"{"v": 1, "argv": ["echo"], "limit": {}}"#, "limit"),
        (r#"{"v": 1, "argv": ["echo"], "files": [{"name": "a", "mode": 1}]}"#, "mode"),
        (r#"{"v": 2, "argv": ["echo"]}"#, "version"),
        (r#"{"argv": ["echo"]}"#, "`v`"),
        (r#"{"v": 1, "argv": []}"#, "command"),
        (r#"{"v": 1, "argv": "echo"}"#, "argv"),
        (r#"{"v": 1, "argv": ["echo", "\u0000"]}"#, "NUL"),
        (r#"{"v": 1, "argv": ["echo"], "env": {"A": 1}}"#, "string"),
        (r#"{"v": 1, "argv": ["echo"], "image": "absent"}"#, "image"),
        (r#"{"v": 1, "argv": ["ec"#, "not valid"),
        ("", "JSON"),
    ] {
        connect().send('J', job).reply().refused("request").says(words).prints("");
    }
}

#[test]
fn a_refusal_has_a_code_for_its_cause() {
    let daemon = Daemon::start("slots = 1\nqueue = 0\nmemory = '1G'\nmax_upload = '1M'");
    let large = json!([{"name": "a", "size": 2 * MIB}]);
    for (job, kind, code) in [
        (json!({"argv": "true"}), "request", "malformed"),
        (json!({"argv": ["true"], "profile": "absent"}), "request", "invalid"),
        (json!({"argv": ["true"], "files": large}), "request", "too_large"),
        (json!({"argv": ["true"], "limits": {"memory": 2048 * MIB}}), "host", "memory_limit"),
    ] {
        daemon.connect().run(job).refused(kind).has("error.code", code);
    }
    daemon.connect().send('Z', "").reply().refused("request").has("error.code", "malformed");
    let running = held("").on(&daemon).start().ready();
    daemon.connect().run(json!({"argv": ["true"]})).refused("busy").has("error.code", "queue_full");
    running.finish().ok();
}

#[test]
fn junk_is_refused_and_harms_nobody_else() {
    let bystander = held("").start().ready();
    let upload = job_frame(json!({"argv": ["echo"], "files": [{"name": "f", "size": 2}]}));
    for junk in [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        vec![0xff; 100],
        b"J\x00\x10\x00\x01".to_vec(),
        frame('Z', "{}"),
        frame('F', "bytes of no file"),
        frame('J', "[".repeat(100_000)),
        [upload.clone(), frame('F', "too many")].concat(),
        [upload.clone(), upload.clone()].concat(),
    ] {
        connect().write(&junk).reply().refused("request").prints("");
    }
    connect().write(&upload).send('F', "1").shut_down_writing().reply().refused("request");
    bystander.finish().ok();
}
