//! The answer to `POST /v1/runs`, made one input at a time, within its size.
//!
//! Each input has an equal share of that size, so no result depends on what another input printed.

use base64::prelude::{BASE64_STANDARD, Engine};
use jaild_protocol::client::{Channel, Sink};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{CollectedFile, Limit, Outcome, Refusal};
use jaild_toolchain::Prepared;
use serde::Serialize;
use serde_json::{Value, json};

use super::run::Run;
use crate::daemon::Work;

/// What a collected file or folder counts for, beside its name and bytes.
const ENTRY_SIZE: u64 = 128;
/// How many of a run's files that did not fit are named.
const MAX_NAMED: usize = 100;
/// JSON needs six bytes for a control character, and base64 repeats what is not UTF-8.
const MAX_GROWTH: u64 = 8;

pub struct Answer {
    run: Run,
    /// None until the sources are compiled.
    prepared: Option<Prepared<'static>>,
    done: usize,
    max_size: u64,
    json: Vec<u8>,
}

/// What one run sends back.
#[derive(Default)]
struct Collected {
    output: [Vec<u8>; 2],
    files: Vec<Value>,
    /// The file that is being received. None while one that does not fit is skipped.
    arriving: Option<(CollectedFile, Vec<u8>)>,
    room: u64,
    left_out: Vec<String>,
}

impl Answer {
    pub fn new(run: Run, max_size: u64) -> Result<Self, Refusal> {
        let answer = Self { run, prepared: None, done: 0, max_size, json: Vec::new() };
        if answer.run.job.limits.get(Limit::Output) <= Some(answer.max_output()) {
            return Ok(answer);
        }
        Err(Refusal::request(format!(
            "limits.output: an answer holds {}, so stdout and stderr may have {} bytes each for \
             {} run(s): ask for less, send fewer inputs, or use /v1/socket",
            format_size(max_size),
            answer.max_output(),
            answer.runs()
        )))
    }

    pub fn runs(&self) -> usize {
        self.run.count()
    }

    pub fn is_blank(&self) -> bool {
        self.prepared.is_none()
    }

    /// Runs the next input. After the last, it gives the JSON.
    pub fn advance(&mut self, work: &mut Work) -> Result<Option<Vec<u8>>, Refusal> {
        let prepared = match self.prepared.take() {
            Some(prepared) => prepared,
            None => self.begin(work)?,
        };
        let mut collected = Collected { room: self.share(), ..Collected::default() };
        let request = self.run.request(work, self.done);
        let run = if self.run.has_inputs() { Prepared::run } else { Prepared::run_once };
        let outcome = run(&prepared, work.connection, &request, &mut collected)?;
        let result = collected.into_result(outcome, !self.run.job.collect.is_empty());
        self.write(if self.done == 0 { "" } else { "," }, &result)?;
        self.done += 1;
        if self.done < self.runs() {
            self.prepared = Some(prepared);
            return Ok(None);
        }
        if self.run.has_inputs() {
            self.json.push(b']');
            prepared.compiler().map_or(Ok(()), |compiler| self.write(",\"compile\":", compiler))?;
            self.json.push(b'}');
        }
        self.json.push(b'\n');
        self.json.shrink_to_fit();
        Ok(Some(std::mem::take(&mut self.json)))
    }

    fn begin(&mut self, work: &mut Work) -> Result<Prepared<'static>, Refusal> {
        // `new` refused an explicit output limit that is too high. A default one is lowered.
        let most = self.max_output();
        if self.run.limits(work.info)?.is_some_and(|limits| limits.output > most) {
            self.run.job.limits.set(Limit::Output, most);
        }
        if self.run.has_inputs() {
            self.json.extend(b"{\"results\":[");
        }
        self.run.prepare(work)
    }

    fn write(&mut self, before: &str, value: &impl Serialize) -> Result<(), Refusal> {
        self.json.extend(before.bytes());
        serde_json::to_writer(&mut self.json, value)
            .map_err(|error| Refusal::host(format!("can't write the answer: {error}")))?;
        // Only long lists of uncollected names can make the answer this large.
        let most = MAX_GROWTH * (self.max_size + 2 * MIB);
        if self.json.len() as u64 > most {
            return Err(Refusal::request(format!(
                "the answer would be over {}: send fewer inputs, or collect fewer names",
                format_size(most)
            )));
        }
        Ok(())
    }

    fn share(&self) -> u64 {
        self.max_size / self.runs() as u64
    }

    fn max_output(&self) -> u64 {
        self.share() / 2
    }
}

impl Collected {
    fn into_result(self, mut outcome: Outcome, has_files: bool) -> Value {
        for name in self.left_out {
            let what = if name == "." { "further files do" } else { "it does" };
            let reason =
                format!("{what} not fit in the answer: collect less, or send fewer inputs");
            outcome.not_collected_reasons.insert(name.clone(), reason);
            outcome.not_collected.push(name);
        }
        let mut result = json!(outcome);
        for (key, bytes) in ["stdout", "stderr"].into_iter().zip(self.output) {
            let stream = &mut result[key];
            let text = String::from_utf8(bytes).unwrap_or_else(|binary| {
                stream["base64"] = BASE64_STANDARD.encode(binary.as_bytes()).into();
                String::from_utf8_lossy(binary.as_bytes()).into()
            });
            stream["text"] = text.into();
        }
        if has_files {
            result["files"] = self.files.into();
        }
        result
    }

    /// Takes room for an entry, or notes that it is left out.
    fn admit(&mut self, name: &str, size: u64) -> bool {
        let rest = self.room.checked_sub(size.saturating_add(ENTRY_SIZE + name.len() as u64));
        match (rest, self.left_out.len()) {
            (Some(rest), _) => self.room = rest,
            (None, ..MAX_NAMED) => self.left_out.push(name.into()),
            (None, MAX_NAMED) => self.left_out.push(".".into()),
            (None, _) => {}
        }
        rest.is_some()
    }
}

impl Sink for Collected {
    /// Output always fits: the job's own limit caps it, and it arrives before any file.
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        self.room = self.room.saturating_sub(bytes.len() as u64);
        self.output[channel as usize].extend_from_slice(bytes);
        Ok(())
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        if self.admit(name, 0) {
            self.files.push(json!({"name": name, "folder": true}));
        }
        Ok(())
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        self.arriving = self.admit(&file.name, file.size).then(|| (file.clone(), Vec::new()));
        Ok(())
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        if let Some((_, kept)) = &mut self.arriving {
            kept.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn end_file(&mut self) -> Result<(), Refusal> {
        if let Some((CollectedFile { name, executable, mtime, .. }, bytes)) = self.arriving.take() {
            let mut file = json!({"name": name, "executable": executable, "mtime": mtime});
            file["base64"] = BASE64_STANDARD.encode(bytes).into();
            self.files.push(file);
        }
        Ok(())
    }
}
