//! Headless Chromium, through chromedriver's HTTP protocol.

use std::io::{BufRead, BufReader, Read};

use jaild_tests::{Background, Folder, Http, Value, json, under, wait_for};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: char = '\u{e007}';
pub const CONTROL: char = '\u{e009}';

pub struct Browser {
    http: Http,
    session: String,
    _driver: Background,
    _home: Folder,
}

impl Browser {
    pub fn start() -> Self {
        let home = Folder::default();
        let mut command = under(&["setpriv", "--pdeathsig", "KILL"], "chromedriver");
        let mut driver = Background::start(command.arg("--port=0").env("HOME", home.root()));
        let port = wait_for("chromedriver listens", || {
            assert!(!driver.has_ended(), "install chromium-driver\n{}", driver.so_far());
            let said = driver.so_far().out();
            Some(said.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        });
        let profile = format!("--user-data-dir={}", home.path("profile"));
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            // Nothing leaves loopback.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // With a pipe for a leash, Chromium ends when chromedriver does.
            "--remote-debugging-pipe",
            &profile,
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        });
        let http = Http::new(&format!("127.0.0.1:{port}"));
        let made =
            call(&http, "POST", "/session", &json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("/session/{}", made["sessionId"].as_str().unwrap());
        Self { http, session, _driver: driver, _home: home }
    }

    #[track_caller]
    pub fn post(&self, command: &str, body: Value) -> Value {
        call(&self.http, "POST", &format!("{}/{command}", self.session), &body)
    }

    pub fn open(&self, address: &str) {
        self.post("url", json!({"url": format!("http://{address}/")}));
    }

    /// The value of a function's body, which may be a promise.
    #[track_caller]
    pub fn script(&self, script: &str, arguments: Value) -> Value {
        self.post("execute/sync", json!({"script": script, "args": arguments}))
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.script(&format!("return {expression}"), json!([]))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({"text": keys}));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let script = "document.querySelector(arguments[0]).value = arguments[1]";
        self.script(script, json!([selector, text]));
    }

    /// What can be seen of the elements that match.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((found) => found.checkVisibility()).map((found) => found.textContent).join('')";
        self.script(script, json!([selector])).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, words: &str) -> String {
        let what = format!("{selector} says {words:?}");
        wait_for(&what, || Some(self.text(selector)).filter(|text| text.contains(words)))
    }

    /// The entries of a log since it was last read.
    pub fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.post("se/log", json!({"type": kind}));
        let message = |entry: &Value| entry["message"].as_str().unwrap().into();
        entries.as_array().unwrap().iter().map(message).collect()
    }

    /// The addresses that were asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let address = |entry: &String| {
            let event = serde_json::from_str::<Value>(entry).unwrap()["message"].take();
            let url = match event["method"].as_str()? {
                "Network.requestWillBeSent" => &event["params"]["request"]["url"],
                "Network.webSocketCreated" => &event["params"]["url"],
                _ => return None,
            };
            url.as_str().map(String::from)
        };
        self.log("performance").iter().filter_map(address).collect()
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.post("element", json!({"using": "css selector", "value": selector}));
        self.post(&format!("element/{}/{action}", found[ELEMENT].as_str().unwrap()), body);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "-- the page:\n{}\n{:?}",
                self.value("document.body.innerText"),
                self.log("browser")
            );
        }
        call(&self.http, "DELETE", &self.session, &json!({}));
    }
}

/// chromedriver keeps the connection open, so an answer is read by its length.
#[track_caller]
fn call(http: &Http, method: &str, path: &str, body: &Value) -> Value {
    let mut answer = BufReader::new(http.begin(method, path, body.to_string().as_bytes()));
    let lines = (&mut answer).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head: Vec<_> = lines.map(|line| line.to_lowercase()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length:")).unwrap();
    let body = answer.take(length.trim().parse().unwrap());
    let value = serde_json::from_reader::<_, Value>(body).unwrap()["value"].take();
    assert!(head[0].contains(" 200 "), "{path}: {}", value["message"]);
    value
}
