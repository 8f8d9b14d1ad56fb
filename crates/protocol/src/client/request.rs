//! What a caller submits.

use super::{Cancel, Files, Input};
use crate::Job;

/// A job and all that goes with it. It can be run again, unless its input is a stream.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    /// Its `files`, `stdin` and `stdin_size` are set from the fields below, and so are its folders.
    pub job: Job,
    pub files: Files,
    pub input: Input<'a>,
    pub cancel: Option<&'a Cancel>,
}

impl Request<'_> {
    pub fn new(job: Job) -> Self {
        Self { job, files: Files::default(), input: Input::None, cancel: None }
    }
}
