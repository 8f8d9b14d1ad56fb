//! A client that sends what Moodle CodeRunner sends.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jaild_tests::{Http, Response, Value, json, wait_for};

pub const PREFIX: &str = "/jobe/index.php/restapi";

/// One sequence of requests, under a job id of its own.
pub struct CodeRunner {
    pub http: Http,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RunResult {
    pub outcome: u64,
    pub cmpinfo: String,
    pub stdout: String,
    pub stderr: String,
}

impl CodeRunner {
    pub fn new(server: Http) -> Self {
        let job_id = format!("{:08x}", RandomState::new().hash_one(()) as u32);
        let http = server
            .header("User-Agent", "CodeRunner")
            .header("Content-Type", "application/json; charset=utf-8")
            .header("Accept", "application/json")
            .header("Accept-Charset", "utf-8")
            .header("X-CodeRunner-Job-Id", &job_id);
        Self { http }
    }

    /// CodeRunner's is the MD5 of the contents. To a server it is any 32 hex digits.
    pub fn file_id(contents: &[u8]) -> String {
        let mut hasher = DefaultHasher::new();
        contents.hash(&mut hasher);
        format!("{:032x}", hasher.finish())
    }

    pub fn post(&self, run_spec: &Value) -> Response {
        self.http.post(&format!("{PREFIX}/runs"), &json!({ "run_spec": run_spec }))
    }

    pub fn put(&self, id: &str, contents: &[u8]) -> Response {
        let body = json!({ "file_contents": STANDARD.encode(contents) }).to_string();
        self.http.send("PUT", &format!("{PREFIX}/files/{id}"), body.as_bytes())
    }

    /// The status of a HEAD.
    pub fn head(&self, id: &str) -> u16 {
        self.http.send("HEAD", &format!("{PREFIX}/files/{id}"), b"").status
    }

    #[track_caller]
    pub fn run(&self, run_spec: &Value) -> RunResult {
        self.run_with(run_spec, &[])
    }

    /// Posts, and on 404 uploads every file and posts once more. Other tests load the host, so an
    /// overload is met as a student meets it: by trying again.
    #[track_caller]
    pub fn run_with(&self, run_spec: &Value, files: &[(&str, &[u8])]) -> RunResult {
        let mut run_spec = run_spec.clone();
        if !files.is_empty() {
            let list = files.iter().map(|(name, bytes)| json!([Self::file_id(bytes), name]));
            run_spec["file_list"] = list.collect();
        }
        wait_for("a run is no overload", || {
            let mut response = self.post(&run_spec);
            if response.status == 404 {
                for (_, bytes) in files {
                    assert_eq!(self.put(&Self::file_id(bytes), bytes).status, 204);
                }
                response = self.post(&run_spec);
            }
            Some(RunResult::of(&response)).filter(|result| result.outcome != 21)
        })
    }
}

impl RunResult {
    #[track_caller]
    pub fn of(response: &Response) -> Self {
        let body = response.json(200);
        assert_eq!(body.get("run_id"), Some(&Value::Null), "{body}");
        let text = |name: &str| body[name].as_str().expect("a text is a string").to_owned();
        let outcome = body["outcome"].as_u64().expect("the outcome is an integer");
        Self { outcome, cmpinfo: text("cmpinfo"), stdout: text("stdout"), stderr: text("stderr") }
    }

    /// It has this outcome and output, and nothing else to say.
    #[track_caller]
    pub fn is(&self, outcome: u64, stdout: &str) {
        let (cmpinfo, stderr) = (String::new(), String::new());
        assert_eq!(*self, Self { outcome, cmpinfo, stdout: stdout.into(), stderr });
    }

    #[track_caller]
    pub fn prints(&self, stdout: &str) {
        self.is(15, stdout);
    }

    #[track_caller]
    pub fn does_not_compile(&self, complaint: &str) {
        assert_eq!((self.outcome, &*self.stdout, &*self.stderr), (11, "", ""), "{self:?}");
        assert!(self.cmpinfo.contains(complaint), "no {complaint:?} in {self:?}");
    }

    #[track_caller]
    pub fn fails(&self, complaint: &str) {
        assert_eq!((self.outcome, &*self.cmpinfo), (12, ""), "{self:?}");
        assert!(self.stderr.contains(complaint), "no {complaint:?} in {self:?}");
    }
}
