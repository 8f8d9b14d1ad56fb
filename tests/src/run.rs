//! What a command or a job gave back, and assertions that show all of it when they fail.

use std::fmt;

use crate::Value;

pub struct Run {
    /// The exit status, or -N for signal N. None for a job sent as raw frames.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The result or the refusal. Null where there is neither.
    pub result: Value,
}

impl Run {
    pub fn out(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn err(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// The part of the result at a path such as `limits.memory`.
    #[track_caller]
    pub fn get(&self, path: &str) -> &Value {
        let found = self.result.pointer(&format!("/{}", path.replace('.', "/")));
        let Some(value) = found else { panic!("the result has no {path}\n{self}") };
        value
    }

    #[track_caller]
    pub fn number(&self, path: &str) -> f64 {
        let Some(number) = self.get(path).as_f64() else { panic!("{path} is no number\n{self}") };
        number
    }

    #[track_caller]
    pub fn check(&self, holds: bool, expected: impl fmt::Display) -> &Self {
        assert!(holds, "expected {expected}\n{self}");
        self
    }

    #[track_caller]
    pub fn has(&self, path: &str, value: impl Into<Value>) -> &Self {
        let value = value.into();
        self.check(*self.get(path) == value, format!("{path} = {value}"))
    }

    #[track_caller]
    pub fn verdict(&self, verdict: &str) -> &Self {
        self.has("verdict", verdict)
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.verdict("ok").check(self.status.unwrap_or(0) == 0, "exit status 0")
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        self.check(self.status == Some(status), format!("exit status {status}"))
    }

    /// Its stdout is exactly this.
    #[track_caller]
    pub fn prints(&self, expected: impl AsRef<[u8]>) -> &Self {
        let expected = expected.as_ref();
        self.check(self.stdout == expected, format!("stdout:\n{}", shortened(expected)))
    }

    /// Its stderr holds these words, in any letter case.
    #[track_caller]
    pub fn complains(&self, words: &str) -> &Self {
        self.check(holds_words(&self.err(), words), format!("{words:?} on stderr"))
    }

    /// The message of the result or the refusal.
    pub fn message(&self) -> &str {
        self.result.get("error").unwrap_or(&self.result)["message"].as_str().unwrap_or_default()
    }

    /// The message holds these words, in any letter case.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        self.check(holds_words(self.message(), words), format!("{words:?} in the message"))
    }

    /// `limits_hit` names this limit.
    #[track_caller]
    pub fn hit(&self, limit: &str) -> &Self {
        let hit = self.get("limits_hit").as_array().is_some_and(|all| all.contains(&limit.into()));
        self.check(hit, format!("{limit} in limits_hit"))
    }

    /// `denied` names this syscall, with the capability that would allow it.
    #[track_caller]
    pub fn denied(&self, syscall: &str, capability: Option<&str>) -> &Self {
        let mut entries = self.get("denied").as_array().into_iter().flatten();
        let named = entries
            .any(|entry| entry["syscall"] == syscall && entry["capability"].as_str() == capability);
        self.check(named, format!("{syscall} in denied, for {capability:?}"))
    }

    /// There is a refusal of this kind, with status 71 and no verdict.
    #[track_caller]
    pub fn refused(&self, kind: &str) -> &Self {
        self.has("error.kind", kind)
            .check(self.result.get("verdict").is_none(), "no verdict")
            .check(self.status.unwrap_or(71) == 71, "exit status 71")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let result = shortened(self.result.to_string().as_bytes());
        writeln!(f, "-- status: {:?}\n-- result: {result}", self.status)?;
        write!(
            f,
            "-- stdout:\n{}\n-- stderr:\n{}",
            shortened(&self.stdout),
            shortened(&self.stderr)
        )
    }
}

fn holds_words(text: &str, words: &str) -> bool {
    text.to_lowercase().contains(&words.to_lowercase())
}

fn shortened(bytes: &[u8]) -> String {
    const EACH_END: usize = 1000;
    let text = String::from_utf8_lossy;
    if bytes.len() <= 2 * EACH_END {
        return text(bytes).into_owned();
    }
    let (head, tail) = (text(&bytes[..EACH_END]), text(&bytes[bytes.len() - EACH_END..]));
    format!("{head}\n[{} bytes in all]\n{tail}", bytes.len())
}
