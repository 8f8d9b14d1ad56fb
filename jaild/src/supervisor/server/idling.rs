//! Takes the slot from a job that waits at its terminal, and gets it turns when it has work again.
//!
//! A job can fake a wait, so nothing rests on what init sees. Without a slot, its cgroup keeps it
//! to next to no CPU time, and to the memory that the queue has charged it.

use std::time::Duration;

use jaild_protocol::{Idle, frame};

use super::client::Abort;
use super::client_io::ClientIo;
use super::jail::Jail;
use super::queue::Seat;
use super::seats::Stage;
use super::updates::Updates;
use jaild::common::error::Result as HostResult;
use jaild::unprivileged::message::{ToInit, now};

/// A job is quiet while it uses less than one part in this many of a core.
const QUIET_SHARE: u32 = 250;
/// How long a running job is watched before it counts as quiet: at first, and at most.
const SHORTEST_WATCH: Duration = Duration::from_millis(5);
const LONGEST_WATCH: Duration = Duration::from_millis(160);
/// The same for one that keeps waking by itself, such as a game, which would otherwise stutter.
const MOST_PATIENCE: Duration = Duration::from_millis(1280);
/// How often an idle job's counters are read.
const IDLE_WATCH: Duration = Duration::from_millis(500);
const TURN: Duration = Duration::from_millis(50);
/// Init's CPU time is charged to nobody, so it rests this many times as long as its search took.
const PAUSE_PER_SEARCH: u32 = 20;

#[derive(Clone, Copy)]
enum State {
    /// With the end of its turn, unless it has its first slot.
    Running(Option<Duration>),
    Idle,
    /// Since then.
    InLine(Duration),
}

pub struct Idling {
    pub seat: Seat,
    state: State,
    /// When the present watch began, and the job's CPU time then.
    since: (Duration, Duration),
    watch: Duration,
    patience: Duration,
    /// Init has been asked for a reader, and whether no key has come since.
    search: Option<bool>,
    next_search: Duration,
    waited: Duration,
    /// Whether it is without a slot since it went idle, and what a client that asked was last told.
    is_idle: bool,
    announced: Option<bool>,
}

impl Idling {
    pub fn new(seat: Seat, announces: bool) -> Self {
        Self {
            seat,
            state: State::Running(None),
            since: (now(), Duration::ZERO),
            watch: SHORTEST_WATCH,
            patience: SHORTEST_WATCH,
            search: None,
            next_search: Duration::ZERO,
            waited: Duration::ZERO,
            is_idle: false,
            announced: announces.then_some(false),
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    pub fn has_first_slot(&self) -> bool {
        matches!(self.state, State::Running(None))
    }

    /// For how long it has had work and no slot.
    pub fn waited(&self) -> Duration {
        match self.state {
            State::InLine(since) => self.waited + now().saturating_sub(since),
            _ => self.waited,
        }
    }

    /// When [`Self::tend`] is due, if nothing else happens.
    pub fn next_look(&self) -> Duration {
        match self.state {
            State::Running(turn_end) => self.watch_end().min(turn_end.unwrap_or(Duration::MAX)),
            // On a grid, so that the supervisor wakes once for all idle jobs.
            State::Idle => {
                let earliest = (self.since.0 + IDLE_WATCH / 2).as_millis();
                Duration::from_millis(earliest.next_multiple_of(IDLE_WATCH.as_millis()) as u64)
            }
            State::InLine(_) => Duration::MAX,
        }
    }

    /// Patience may outlast a turn, so with it, quiet jobs that take turns would never go idle.
    fn watch_end(&self) -> Duration {
        let is_patient = self.patience > self.watch && !self.seat.is_wanted();
        self.since.0 + if is_patient { self.patience } else { self.watch }
    }

    pub fn tend(&mut self, jail: &mut Jail, io: &mut ClientIo) -> Result<(), Abort> {
        let has_keys = std::mem::take(&mut io.input.has_news)
            || io.updates.as_ref().is_some_and(Updates::is_whole);
        match self.state {
            State::Running(turn_end) => {
                if has_keys {
                    self.search = self.search.map(|_| false);
                    self.watch_anew(jail)?;
                }
                if turn_end.is_some_and(|end| now() >= end) {
                    self.end_turn(jail)?;
                } else if now() >= self.watch_end() {
                    self.look_at_running(jail, io)?;
                }
            }
            State::InLine(_) if self.seat.stage() == Stage::OnTurn => {}
            State::Idle | State::InLine(_) if has_keys => self.line_up(true),
            State::Idle if now() >= self.next_look() => self.look_at_idle(jail)?,
            State::Idle | State::InLine(_) => {}
        }
        if !self.is_running() && self.seat.stage() == Stage::OnTurn {
            jail.cgroup.restore()?;
            jail.init.send(&ToInit::Rest(false))?;
            (self.waited, self.is_idle) = (self.waited(), false);
            self.state = State::Running(Some(now() + TURN));
            self.watch_anew(jail)?;
        }
        jail.cgroup.pause(matches!(self.state, State::InLine(_)))?;
        io.input.is_held = !self.is_running();
        // A client that reads slowly is told only the latest.
        if self.announced == Some(!self.is_idle) && io.client.has_room() {
            self.announced = Some(self.is_idle);
            io.client.send_json(frame::IDLE, &Idle { idle: self.is_idle })?;
        }
        Ok(())
    }

    fn watch_anew(&mut self, jail: &Jail) -> HostResult<()> {
        self.watch = SHORTEST_WATCH;
        self.was_quiet(jail).map(drop)
    }

    /// Ends one watch, and begins the next.
    fn was_quiet(&mut self, jail: &Jail) -> HostResult<bool> {
        let (then, used) = std::mem::replace(&mut self.since, (now(), jail.cgroup.cpu_time()?));
        Ok(self.since.1.saturating_sub(used) * QUIET_SHARE <= self.since.0 - then)
    }

    fn look_at_running(&mut self, jail: &Jail, io: &ClientIo) -> HostResult<()> {
        self.watch = (self.watch * 5 / 4).min(LONGEST_WATCH);
        let may_ask = self.search.is_none()
            && now() >= self.next_search
            && io.input.awaits_client()
            && io.client.has_room();
        if self.was_quiet(jail)? && may_ask {
            self.search = Some(true);
            jail.init.send(&ToInit::FindReader)?;
        }
        Ok(())
    }

    /// Takes init's answer.
    pub fn note_reader(
        &mut self,
        is_found: bool,
        cost: Duration,
        jail: &mut Jail,
    ) -> HostResult<()> {
        self.next_search = now() + cost * PAUSE_PER_SEARCH;
        let (Some(true), State::Running(turn_end)) = (self.search.take(), self.state) else {
            return Ok(());
        };
        let charge = self.seat.idle_charge(jail.cgroup.memory_needed()?).filter(|_| is_found);
        let Some(charge) = charge else {
            // One that only sleeps has no use for the rest of its turn.
            return if turn_end.is_some() { self.end_turn(jail) } else { Ok(()) };
        };
        jail.cgroup.throttle()?;
        if charge < self.seat.limit() && !jail.cgroup.hold_memory(charge)? {
            return jail.cgroup.restore();
        }
        self.seat.idle(charge);
        (self.state, self.is_idle) = (State::Idle, true);
        self.watch_anew(jail)?;
        jail.init.send(&ToInit::Rest(true))
    }

    fn look_at_idle(&mut self, jail: &Jail) -> HostResult<()> {
        let began = self.since.0;
        if !self.was_quiet(jail)? || jail.cgroup.is_outgrowing_hold()? {
            self.stir(began);
        } else {
            self.patience = (self.patience / 2).max(SHORTEST_WATCH);
        }
        Ok(())
    }

    /// For a job that has met the hold on its memory.
    pub fn note_short_of_memory(&mut self) {
        if matches!(self.state, State::Idle) {
            self.stir(self.since.0);
        }
    }

    /// An idle job has found work by itself, at some time after `began`.
    fn stir(&mut self, began: Duration) {
        self.patience = (self.patience * 8).min(MOST_PATIENCE);
        self.state = State::InLine(began);
        self.line_up(false);
    }

    fn end_turn(&mut self, jail: &mut Jail) -> HostResult<()> {
        if self.seat.is_wanted() {
            self.seat.line_up(false);
        }
        if self.seat.stage() == Stage::OnTurn {
            self.state = State::Running(Some(now() + TURN));
            return Ok(());
        }
        self.state = State::InLine(now());
        jail.cgroup.throttle()?;
        jail.init.send(&ToInit::Rest(true))
    }

    fn line_up(&mut self, has_keys: bool) {
        if !matches!(self.state, State::InLine(_)) {
            self.state = State::InLine(now());
        }
        self.seat.line_up(has_keys);
    }
}
