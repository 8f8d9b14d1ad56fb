//! Moodle's VPL plugin and its page, as far as an execution server sees them.

use std::net::TcpStream;

use jaild_tests::*;
use tungstenite::{Message, WebSocket};

pub const TESTER: &str = include_str!("tester.cpp");
const EVALUATE: &str = "#!/bin/bash
mv vpl_evaluate.cpp kept && ./vpl_run.sh; mv kept vpl_evaluate.cpp
mv vpl_execution vpl_test && mv vpl_evaluate.cases evaluate.cases || exit
\tg++ vpl_evaluate.cpp -o .vpl_tester -lm -lutil $DEBUGMODE
echo ./.vpl_tester >vpl_execution && chmod +x vpl_execution";

pub struct Moodle {
    pub http: Http,
    pub path: String,
}

pub struct Task<'a> {
    moodle: &'a Moodle,
    pub tickets: Value,
}

pub struct Socket(pub WebSocket<TcpStream>);

/// A request whose first phase leaves `program`, a bash script, to run.
pub fn running(program: &str, is_interactive: bool) -> Value {
    json!({
        "files": {"vpl_run.sh": "#!/bin/bash\ncp program.sh vpl_execution", "program.sh": program},
        "filestodelete": [], "execute": "vpl_run.sh", "interactive": u8::from(is_interactive),
        "lang": "en_US.UTF-8", "maxtime": "240", "maxmemory": 128 << 20, "maxfilesize": 64 << 20,
        "maxprocesses": 200, "pluginversion": 2026012812, "runscript": null,
    })
}

/// An evaluation of a program that doubles the numbers up to `mark`, of 3.
pub fn marked(mark: usize) -> Value {
    let mut request =
        running(&format!("#!/bin/bash\nread n; echo $((n > {mark} ? 0 : 2 * n))"), false);
    request["files"]["vpl_evaluate.sh"] = EVALUATE.into();
    request["files"]["vpl_evaluate.cpp"] = TESTER.into();
    request["files"]["vpl_evaluate.cases"] = "1 2\n2 4\n3 6\n".into();
    request["filestodelete"] =
        json!({"vpl_evaluate.sh": 1, "vpl_evaluate.cpp": 1, "vpl_run.sh": 1});
    request["execute"] = "vpl_evaluate.sh".into();
    request
}

impl Moodle {
    pub fn new(http: Http, key: &str) -> Self {
        Self { http, path: format!("/vpl/{key}").trim_end_matches('/').into() }
    }

    /// PHP sorts no members, and puts the ticket after the files.
    pub fn send(&self, method: &str, mut params: Value) -> Response {
        let ticket = params.as_object_mut().and_then(|params| params.remove("adminticket"));
        let mut params = params.to_string();
        if let Some(ticket) = ticket {
            params.pop();
            params +=
                &format!("{}\"adminticket\":{ticket}}}", if params == "{" { "" } else { "," });
        }
        let body = format!(r#"{{"method":"{method}","params":{params},"id":"3-7"}}"#);
        self.http.send("POST", &self.path, body.as_bytes())
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut answer = self.send(method, params).json(200);
        assert_eq!((&answer["id"], &answer["jsonrpc"]), (&json!("3-7"), &json!("2.0")));
        answer["result"].take()
    }

    /// The answer's text. `members` are those of the one parameter.
    #[track_caller]
    pub fn call_in_xml(&self, method: &str, members: &[(&str, &str)]) -> String {
        let member = |(name, value): &(&str, &str)| {
            format!("<member>\n <name>{name}</name>\n <value>\n  {value}\n </value>\n</member>\n")
        };
        let body = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<methodCall><methodName>{method}</methodName>\
             <params><param><value><struct>{}</struct></value></param></params></methodCall>",
            members.iter().map(member).collect::<String>()
        );
        let response = self.http.send("POST", &self.path, body.as_bytes());
        assert_eq!(response.status, 200, "{}", response.text());
        response.text()
    }

    #[track_caller]
    pub fn start(&self, request: Value) -> Task<'_> {
        self.task(self.call("request", request))
    }

    pub fn task(&self, tickets: Value) -> Task<'_> {
        Task { moodle: self, tickets }
    }

    #[track_caller]
    pub fn evaluate(&self, request: Value) -> Value {
        let task = self.start(request);
        task.result(task.monitor())
    }
}

impl Task<'_> {
    pub fn admin(&self) -> Value {
        json!({"adminticket": self.tickets["adminticket"]})
    }

    pub fn is_running(&self) -> bool {
        self.moodle.call("running", self.admin())["running"] == 1
    }

    pub fn update(&self, files: Value) -> bool {
        let mut params = self.admin();
        params["files"] = files;
        self.moodle.call("update", params)["update"] == 1
    }

    /// Or the status that refused the handshake.
    pub fn open(&self, ticket: &str, route: &str) -> Result<Socket, u16> {
        let url = format!("ws://localhost/{}/{route}", self.tickets[ticket].as_str().unwrap());
        let request = tungstenite::ClientRequestBuilder::new(url.parse().unwrap())
            .with_header("Origin", "https://moodle.example.edu");
        match tungstenite::client(request, self.moodle.http.connect()) {
            Ok((socket, _)) => Ok(Socket(socket)),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().as_u16())
            }
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    pub fn monitor(&self) -> Socket {
        self.open("monitorticket", "monitor").unwrap()
    }

    /// The monitor, and the terminal once the monitor asks for it.
    #[track_caller]
    pub fn terminal(&self) -> (Socket, Socket) {
        let mut monitor = self.monitor();
        monitor.until("run:terminal");
        (monitor, self.open("executionticket", "execute").unwrap())
    }

    #[track_caller]
    pub fn result(&self, mut monitor: Socket) -> Value {
        monitor.until("retrieve:");
        let result = self.moodle.call("getresult", self.admin());
        assert_eq!(monitor.rest(), "close:");
        result
    }
}

impl Socket {
    fn next(&mut self) -> Option<String> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Some(text.to_string()),
                Message::Close(_) => return self.0.flush().ok().and(None),
                other => assert!(other.is_ping(), "the terminal can't show {other:?}"),
            }
        }
    }

    /// The messages up to the one that completes `words`, joined.
    #[track_caller]
    pub fn until(&mut self, words: &str) -> String {
        let mut text = String::new();
        while !text.contains(words) {
            let Some(next) = self.next() else { panic!("no {words:?} in {text:?}") };
            text += &next;
        }
        text
    }

    /// The messages up to the Close, joined.
    pub fn rest(&mut self) -> String {
        std::iter::from_fn(|| self.next()).collect()
    }

    pub fn press(&mut self, keys: &str) {
        self.0.send(Message::text(keys)).unwrap();
    }
}
