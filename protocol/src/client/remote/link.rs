//! A connection whose jobs run on other hosts. Each gets a stream of its own, so that a balancer
//! sees the real load.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use super::{Purpose, Remote, Tries};
use crate::client::connection::{ask_status, read_status};
use crate::client::exchange::{Exchange, cancelled};
use crate::client::resubmit::Setback;
use crate::client::wire::Wire;
use crate::client::{Cancel, Request, Sink};
use crate::{Outcome, Refusal, Status};

#[derive(Debug)]
pub(in crate::client) struct Link {
    pub remote: Arc<dyn Remote>,
    /// Ends the wait for a status.
    pub cancel: Option<Cancel>,
    pub route: Route,
    /// The last one that a host or the way to it gave.
    pub refusal: Option<Refusal>,
}

#[derive(Debug)]
pub(in crate::client) enum Route {
    AnyHost,
    /// Each job is tried once, on the wire of the last result if there is one.
    OneHost(Option<Box<Wire>>),
}

impl Link {
    pub fn new(remote: Arc<dyn Remote>) -> Self {
        Self { remote, cancel: None, route: Route::AnyHost, refusal: None }
    }

    pub fn run(
        &mut self,
        request: &Request,
        sink: &mut dyn Sink,
        patience: Duration,
    ) -> Result<Outcome, Refusal> {
        // What fails here is the job's own fault, on any host.
        Exchange::prepare(request, sink, true)?;
        let mut tries = Tries::new(&*self.remote, request.cancel);
        let ran = match &mut self.route {
            Route::AnyHost => run_anywhere(request, sink, &mut tries, patience),
            Route::OneHost(kept) => run_once(request, sink, kept, &tries, patience),
        };
        match ran {
            Err(_) if tries.is_cancelled() => Ok(cancelled()),
            ran => ran.inspect_err(|refusal| self.refusal = Some(refusal.clone())),
        }
    }

    pub fn status(
        &self,
        work: &mut Option<impl FnOnce()>,
        patience: Duration,
    ) -> Result<Status, Refusal> {
        let mut tries = Tries::new(&*self.remote, self.cancel.as_ref());
        loop {
            let mut wire = wire(tries.open(Purpose::Status)?, patience);
            match ask_status(&mut wire, work, self.cancel.as_ref()) {
                // Another host must not choose a folder for this user to write to.
                Ok(answer) => return Ok(Status { cache_dir: None, ..read_status(&answer)? }),
                Err(refusal) => tries.allow_another(refusal)?,
            }
        }
    }
}

fn run_anywhere(
    request: &Request,
    sink: &mut dyn Sink,
    tries: &mut Tries,
    patience: Duration,
) -> Result<Outcome, Refusal> {
    let mut replay = None;
    loop {
        let exchange = Exchange::prepare(request, sink, true)?;
        match exchange.try_once(wire(tries.open(Purpose::Job)?, patience), &mut replay) {
            Err(refusal) if replay.is_some() => tries.allow_another(refusal)?,
            done => return done,
        }
    }
}

fn run_once(
    request: &Request,
    sink: &mut dyn Sink,
    kept: &mut Option<Box<Wire>>,
    tries: &Tries,
    patience: Duration,
) -> Result<Outcome, Refusal> {
    let wire = match kept.take() {
        Some(wire) => *wire,
        None => wire(tries.open_once(Purpose::Job)?, patience),
    };
    let exchange = Exchange::prepare(request, sink, true)?;
    let (outcome, wire) = exchange.run(wire).map_err(Setback::into_refusal)?;
    *kept = wire.map(Box::new);
    Ok(outcome)
}

fn wire([stream]: [UnixStream; 1], patience: Duration) -> Wire {
    let mut wire = Wire::new(stream.into());
    wire.patience = patience;
    wire
}
