//! The file cache, as a client sees it.

use jaild_tests::json;

use super::{CodeRunner, PREFIX, RunResult, coderunner};

#[test]
fn coderunner_uploads_after_a_404_and_posts_again() {
    let client = coderunner();
    let files: [(&str, &[u8]); 2] = [("a.bin", b"\xff\0first sequence"), ("b-2_.txt", b"of files")];
    let ids = files.map(|(_, bytes)| CodeRunner::file_id(bytes));
    let spec = json!({
        "language_id": "python3",
        "sourcecode": "print(open('a.bin', 'rb').read(), open('b-2_.txt', 'r+').write('over'))",
        "sourcefilename": "__tester__.python3",
        "input": "",
        "file_list": [[ids[0], files[0].0], [ids[1], files[1].0, true]],
        "parameters": {"cputime": 5, "memorylimit": 500, "jobeapikey": "secret", "debug": 0},
        "jobeserver": "localhost",
    });
    for (id, (_, bytes)) in ids.iter().zip(files) {
        let text = client.post(&spec).json(404);
        assert_eq!(text, "One or more of the specified files is missing/unavailable");
        let stored = client.put(id, bytes);
        assert_eq!((stored.status, stored.body.len()), (204, 0));
    }
    RunResult::of(&client.post(&spec)).prints("b'\\xff\\x00first sequence' 4\n");
}

#[test]
fn a_put_overwrites_and_a_run_changes_only_its_copy() {
    let (client, id) = (coderunner(), "runestone42");
    let source = "f = open('a', 'r+'); print(repr(f.read())); f.write('changed')";
    let spec = json!({"language_id": "python3", "sourcecode": source, "file_list": [[id, "a"]]});
    assert_eq!(client.head(id), 404);
    for contents in ["one", ""] {
        assert_eq!((client.put(id, contents.as_bytes()).status, client.head(id)), (204, 204));
        client.run(&spec).prints(&format!("'{contents}'\n"));
        client.run(&spec).prints(&format!("'{contents}'\n"));
    }
}

#[test]
fn files_reach_the_compiler_and_the_program_and_replace_the_source() {
    let program = b"#include <stdio.h>\n#include \"n.h\"\n\
                    int main(void) { printf(\"%d%c\", N, fgetc(fopen(\"n.h\", \"r\"))); }";
    let files: [(&str, &[u8]); 2] = [("prog.c", program), ("n.h", b"#define N 7\n")];
    coderunner().run_with(&json!({"language_id": "c", "sourcecode": "?"}), &files).prints("7#");
}

#[test]
fn a_bad_upload_stores_nothing() {
    let client = coderunner();
    for (body, cause) in [
        ("{}", "No file_contents"),
        (r#"{"file_contents": "*"}"#, "not valid base64"),
        ("aGk=", "Non-JSON"),
    ] {
        let response =
            client.http.send("PUT", &format!("{PREFIX}/files/refused1"), body.as_bytes());
        assert!(response.json(400).as_str().unwrap().contains(cause));
    }
    assert_eq!(client.head("refused1"), 404);
    for id in ["..", "..%2Fescaped", "%ff", "a.b", &"a".repeat(256)] {
        assert_eq!(client.put(id, b"").json(400), "A file id must be 1 to 255 letters and digits");
        assert_eq!(client.head(id), 404);
    }
}
