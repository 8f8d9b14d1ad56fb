//! Paths, bodies and the texts of errors.

use std::io::{Read, Write};

use jaild_tests::{Response, json};

use super::{PREFIX, RunResult, coderunner};

const HELLO: &str = r#"{"run_spec": {"language_id": "python3", "sourcecode": "print(1)"}}"#;

#[test]
fn languages_are_listed_in_order_under_every_path() {
    let http = coderunner().http;
    let listed = http.get(&format!("{PREFIX}/languages")).json(200);
    let pairs: Vec<(String, String)> = serde_json::from_value(listed.clone()).unwrap();
    let ids: Vec<_> = pairs.iter().map(|(id, _)| id).collect();
    assert_eq!(ids, ["c", "cpp", "java", "nodejs", "octave", "pascal", "php", "python3"]);
    for (id, version) in &pairs {
        assert!(version.split('.').all(|part| part.parse::<u32>().is_ok()), "{id} {version}");
    }
    for path in ["/jobe/restapi/languages/", "/restapi/languages", &format!("/{PREFIX}/languages")]
    {
        assert_eq!(http.get(path).json(200), listed);
    }
}

#[test]
fn a_body_is_json_whatever_the_headers_say() {
    let http = coderunner().http.header("Content-Type", "application/json; charset-utf-8");
    let http = http.header("Accept", "text/plain");
    for path in [&format!("{PREFIX}/runs/"), "/restapi/runs"] {
        RunResult::of(&http.send("POST", path, HELLO.as_bytes())).prints("1\n");
    }
}

#[test]
fn a_client_that_waits_is_told_to_continue() {
    let http = coderunner().http.header("Expect", "100-continue");
    let (mut stream, head) =
        (http.connect(), http.head("POST", &format!("{PREFIX}/runs"), HELLO.len()));
    stream.write_all(head.as_bytes()).unwrap();
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream.write_all(HELLO.as_bytes()).unwrap();
    RunResult::of(&Response::read(stream)).prints("1\n");
}

#[test]
fn a_bad_body_gets_jobes_text() {
    let missing = "run_spec is missing the required attribute";
    for (body, text) in [
        ("", "Non-JSON post data received"),
        ("{\"run_spec\":", "Non-JSON post data received"),
        ("[]", "No run_spec attribute found in post data"),
        (r#"{"run_spec": {}}"#, &format!("{missing} 'sourcecode'")),
        (r#"{"run_spec": {"sourcecode": ""}}"#, &format!("{missing} 'language_id'")),
    ] {
        let response = coderunner().http.send("POST", &format!("{PREFIX}/runs"), body.as_bytes());
        assert_eq!(response.json(400), text);
        assert_eq!(response.header("Content-Type"), Some("application/json"));
    }
}

#[test]
fn a_bad_field_gets_jobes_text() {
    let refusal = |field: &str, value| {
        let mut spec = json!({"language_id": "c", "sourcecode": ""});
        spec[field] = value;
        coderunner().post(&spec).json(400)
    };
    assert_eq!(refusal("language_id", json!("cobol")), "Language 'cobol' is not known");
    assert_eq!(
        refusal("parameters", json!({"cputime": 120.5})),
        "cputime exceeds maximum allowed on this Jobe server (120 secs)"
    );
    for name in [".a", "-a", "a/b", "a b", "a\\b", "a;b", "a\nb", &"a".repeat(252)] {
        let text = refusal("sourcefilename", json!(name));
        assert_eq!(text, "The sourcefilename for the run_spec is illegal");
    }
    for file in [
        json!(["short", "a"]),
        json!(["not-plain", "a"]),
        json!(["12345678", ".."]),
        json!(["12345678", "a/b"]),
        json!(["12345678"]),
        json!("12345678"),
    ] {
        assert_eq!(refusal("file_list", json!([file])), format!("Invalid file specifier: {file}"));
    }
}

#[test]
fn other_paths_and_methods_get_a_bare_string() {
    let http = coderunner().http;
    assert!(http.get(&format!("{PREFIX}/runresults/1")).json(404).is_string());
    assert!(http.get(&format!("{PREFIX}/runs")).json(405).is_string());
    for path in ["", "/", "/runs", "/files/a", "/any/path"] {
        assert_eq!(http.send("OPTIONS", &format!("{PREFIX}{path}"), b"").status, 204);
    }
}
