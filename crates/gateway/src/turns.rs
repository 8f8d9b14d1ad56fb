//! A queue in which callers take turns, so that one with many requests does not hold up another.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use jaild_protocol::{Load, Refusal, RefusalCode};
use tokio::sync::oneshot;

use crate::lock;

#[derive(Clone, Default)]
pub struct Turns(Arc<Mutex<State>>);

/// How many requests may be with the daemon at once, and how many more may wait here.
#[derive(Debug, Clone, Copy, Default)]
pub struct Room {
    admitted: usize,
    waiting: usize,
}

#[derive(Default)]
struct State {
    room: Room,
    admitted: usize,
    waiting: usize,
    last_ticket: u64,
    /// The caller whose turn is next comes first. No line is empty.
    lines: VecDeque<Line>,
}

struct Line {
    caller: Arc<str>,
    tickets: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place in the queue, and then the right to use the daemon. Dropping it gives up either.
pub struct Turn {
    turns: Turns,
    ticket: u64,
}

impl Room {
    /// One request waits in the daemon behind each slot, so that no slot idles. In all, as many
    /// are taken as the daemon itself would take.
    pub fn of(load: &Load) -> Self {
        let behind = load.slots.min(load.queue);
        Self { admitted: load.slots + behind, waiting: load.queue - behind }
    }
}

impl Turns {
    pub async fn take(&self, caller: &Arc<str>, room: Room) -> Result<Turn, Refusal> {
        let (turn, called) = self.join(caller, room)?;
        called.await.map_err(lost)?;
        Ok(turn)
    }

    /// How many requests are with the daemon, and how many wait here.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.lock();
        (state.admitted, state.waiting)
    }

    fn join(
        &self,
        caller: &Arc<str>,
        room: Room,
    ) -> Result<(Turn, oneshot::Receiver<()>), Refusal> {
        let mut state = self.lock();
        state.room = room;
        state.admit();
        let is_waiting = state.lines.iter().any(|line| line.caller == *caller);
        let is_full = state.admitted >= room.admitted && state.waiting >= room.waiting;
        // A queue that others have filled still takes one request from a caller with none in it.
        if is_full && (is_waiting || room.waiting == 0) {
            return Err(Refusal::new(
                RefusalCode::QueueFull,
                "the host's queue is full: send the job again shortly",
            ));
        }
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        let called = state.line_up(caller, ticket);
        Ok((Turn { turns: self.clone(), ticket }, called))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Turn {
    /// Lets the other callers who wait go first. It stays ahead of its own caller's later requests,
    /// so few are ever half done, and a full queue does not refuse it.
    pub async fn again(&self, caller: &Arc<str>) -> Result<(), Refusal> {
        self.rejoin(caller).await.map_err(lost)
    }

    fn rejoin(&self, caller: &Arc<str>) -> oneshot::Receiver<()> {
        let mut state = self.turns.lock();
        state.admitted -= 1;
        state.line_up(caller, self.ticket)
    }
}

fn lost(_: oneshot::error::RecvError) -> Refusal {
    Refusal::host("the gateway lost a request: send it again")
}

impl State {
    fn line_up(&mut self, caller: &Arc<str>, ticket: u64) -> oneshot::Receiver<()> {
        let line = self.lines.iter().position(|line| line.caller == *caller).unwrap_or_else(|| {
            self.lines.push_back(Line { caller: caller.clone(), tickets: BTreeMap::new() });
            self.lines.len() - 1
        });
        let (call, called) = oneshot::channel();
        self.lines[line].tickets.insert(ticket, call);
        self.waiting += 1;
        self.admit();
        called
    }

    fn admit(&mut self) {
        while self.admitted < self.room.admitted {
            let Some(mut line) = self.lines.pop_front() else { return };
            if let Some((_, call)) = line.tickets.pop_first() {
                (self.waiting, self.admitted) = (self.waiting - 1, self.admitted + 1);
                // Where nobody listens, the `Turn` is about to be dropped, which passes it on.
                call.send(()).unwrap_or_default();
            }
            if !line.tickets.is_empty() {
                self.lines.push_back(line);
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.turns.lock();
        if state.lines.iter_mut().any(|line| line.tickets.remove(&self.ticket).is_some()) {
            state.waiting -= 1;
            state.lines.retain(|line| !line.tickets.is_empty());
        } else {
            state.admitted -= 1;
            state.admit();
        }
    }
}

#[cfg(test)]
mod tests {
    use jaild_protocol::RefusalKind;

    use super::*;

    const ONE_AND_THREE: Room = Room { admitted: 1, waiting: 3 };

    #[test]
    fn a_newcomer_goes_before_the_rest_of_a_long_line() {
        let turns = Turns::default();
        let mut held: Vec<_> = ["a", "a", "a", "a", "b"]
            .into_iter()
            .map(|name| (name, turns.join(&name.into(), ONE_AND_THREE).unwrap()))
            .collect();
        let mut order = String::new();
        while let Some(next) = held.iter_mut().position(|(_, (_, call))| call.try_recv().is_ok()) {
            order += held.remove(next).0;
        }
        assert_eq!((order.as_str(), turns.counts()), ("aabaa", (0, 0)));
    }

    #[test]
    fn another_turn_comes_after_other_callers_and_before_the_callers_own_line() {
        let turns = Turns::default();
        let join = |name: &str| turns.join(&name.into(), ONE_AND_THREE).unwrap();
        let ((long, _), (other, mut others_call), (_own, mut own_call)) =
            (join("a"), join("b"), join("a"));
        let mut again = long.rejoin(&"a".into());
        assert!(others_call.try_recv().is_ok() && again.try_recv().is_err());
        drop(other);
        assert!(again.try_recv().is_ok() && own_call.try_recv().is_err());
        assert_eq!(turns.counts(), (1, 1));
    }

    #[test]
    fn a_full_line_refuses_until_a_request_leaves_it() {
        let turns = Turns::default();
        let join = || turns.join(&"a".into(), ONE_AND_THREE);
        let mut held: Vec<_> = (0..4).map(|_| join().unwrap()).collect();
        assert_eq!(join().err().map(|refusal| refusal.kind), Some(RefusalKind::Busy));
        held.remove(2);
        assert_eq!(turns.counts(), (1, 2));
        assert!(join().is_ok());
    }
}
