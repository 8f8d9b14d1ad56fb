//! What gVisor reports of a job, and what its launcher makes of that for init.

use jaild::unprivileged::message::{Boot, ExitStatus};
use jaild::unprivileged::sandbox::GvisorConfig;
use jaild_policy::Call;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use syscalls::Sysno;

/// The calls whose failure is reported. Not every architecture has them all.
const STARTS_TASK: [&str; 3] = ["clone", "fork", "vfork"];
const CONNECT: &str = "connect";
const QUEUES: [&str; 3] = ["mq_timedsend", "mq_timedreceive", "mq_notify"];
/// An old gVisor fails it with the flag that `ls` and `stat` pass.
const STATX: &str = "statx";
/// The calls whose start and end are reported for typed input. Not every architecture has them all.
pub const WAITS: &str = "read readv preadv2 splice tee poll ppoll select pselect6 \
    epoll_ctl epoll_wait epoll_pwait epoll_pwait2";

/// The launcher to init. A job that has taken gVisor over can forge any of these.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A call of a kind that may stop the job, or be listed in `denied`.
    Call(Call),
    OutOfPids,
    NoRoute,
    Ended(ExitStatus),
    /// The job needs this, which gVisor can't do.
    Lacks(String),
    /// gVisor has ended before the job, with these last words.
    Failed(String),
}

/// gVisor's `Syscall` message, as far as it is used.
#[derive(Message)]
pub struct Syscall {
    /// Only for a wait.
    #[prost(message, tag = 1)]
    pub context: Option<Context>,
    /// Only once the call has returned.
    #[prost(message, tag = 2)]
    exit: Option<Exit>,
    #[prost(uint64, tag = 4)]
    pub number: u64,
    #[prost(uint64, tag = 5)]
    first: u64,
    #[prost(uint64, tag = 6)]
    second: u64,
    #[prost(uint64, tag = 7)]
    third: u64,
    #[prost(uint64, tag = 8)]
    fourth: u64,
    #[prost(uint64, tag = 9)]
    fifth: u64,
}

#[derive(Message)]
pub struct Context {
    #[prost(int32, tag = 2)]
    pub thread: i32,
}

#[derive(Message)]
struct Exit {
    #[prost(int64, tag = 2)]
    errno: i64,
}

/// Has gVisor report each start of the traced calls. It waits for room, and so loses no report.
pub fn session(config: &GvisorConfig, boot: &Boot) -> Value {
    let point = |number, when, context: &[&str]| json!({"name": format!("syscall/sysno/{number}/{when}"), "context_fields": context});
    let number = |name: &str| name.parse::<Sysno>().ok().map(|syscall| syscall.id() as u32);
    let failing = STARTS_TASK.into_iter().chain(QUEUES).chain([CONNECT]);
    let failing = failing.chain((!config.is_recent).then_some(STATX));
    let waits = WAITS.split(' ').filter(|_| boot.has_typed_input).filter_map(number);
    let points: Vec<_> = (config.traced.iter().map(|number| point(*number, "enter", &[])))
        .chain(failing.filter_map(number).map(|number| point(number, "exit", &[])))
        .chain(waits.flat_map(|it| ["enter", "exit"].map(|when| point(it, when, &["thread_id"]))))
        .collect();
    let sink = json!({"name": "remote", "config": {"retries": i32::MAX}});
    json!({"trace_session": {"name": "Default", "points": points, "sinks": [sink]}})
}

impl Syscall {
    /// A packet is a header, which starts with its own length, and then one message.
    pub fn of(packet: &[u8]) -> Option<Self> {
        let header = u16::from_le_bytes(*packet.first_chunk()?);
        Self::decode(packet.get(header.into()..)?).ok()
    }

    pub fn name(&self) -> Option<&'static str> {
        Sysno::new(self.number.try_into().ok()?).map(|syscall| syscall.name())
    }

    pub fn args(&self) -> [u64; 5] {
        [self.first, self.second, self.third, self.fourth, self.fifth]
    }

    /// None at the call's start, and 0 for success.
    pub fn errno(&self) -> Option<i64> {
        self.exit.as_ref().map(|exit| exit.errno)
    }

    /// Init hears of a call's start only if it is among the `traced`.
    pub fn event(&self, traced: &[u32]) -> Option<Event> {
        let Some(errno) = self.errno() else {
            let number = self.number.try_into().ok().filter(|it| traced.contains(it))?;
            let args = [self.first, self.second, self.third, 0, 0, 0];
            return Some(Event::Call(Call { arch: Call::NATIVE_ARCH, number, args }));
        };
        match (self.name()?, errno.try_into().ok()?) {
            (CONNECT, libc::ENETUNREACH | libc::EHOSTUNREACH) => Some(Event::NoRoute),
            (name, libc::EAGAIN) if STARTS_TASK.contains(&name) => Some(Event::OutOfPids),
            // No program does without these, so its failure would not be its own.
            (name, libc::ENOSYS) if QUEUES.contains(&name) => {
                Some(Event::Lacks("POSIX message queues, which gVisor lacks: use pipes, or no gVisor".into()))
            }
            (STATX, libc::EINVAL) if self.third & libc::AT_NO_AUTOMOUNT as u64 != 0 => Some(Event::Lacks(
                "the statx call of `ls` and `stat`, for which this runsc is too old: install one from 2024".into(),
            )),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn packet(syscall: Sysno, first: u64, errno: Option<i32>) -> Vec<u8> {
        let exit = errno.map(|errno| Exit { errno: errno.into() });
        let message = Syscall { exit, number: syscall.id() as u64, first, ..Syscall::default() };
        [vec![8, 0, 6, 0, 0, 0, 0, 0], message.encode_to_vec()].concat()
    }

    fn event(packet: &[u8]) -> Option<Event> {
        Syscall::of(packet)?.event(&[Sysno::unshare.id() as u32])
    }

    #[test]
    fn only_the_failures_that_a_limit_causes_are_events() {
        let failed = |syscall, errno| event(&packet(syscall, 0, Some(errno)));
        assert_eq!(failed(Sysno::clone, libc::EAGAIN), Some(Event::OutOfPids));
        assert_eq!(failed(Sysno::connect, libc::ENETUNREACH), Some(Event::NoRoute));
        assert_eq!(failed(Sysno::connect, libc::EAGAIN), None);
        assert_eq!(failed(Sysno::clone, 0), None);
        assert_eq!(event(&packet(Sysno::read, 0, None)), None);
    }

    proptest! {
        #[test]
        fn a_call_keeps_its_argument(first: u64) {
            let Some(Event::Call(call)) = event(&packet(Sysno::unshare, first, None)) else {
                panic!("it is no call");
            };
            prop_assert_eq!((call.syscall(), call.args[0]), (Some(Sysno::unshare), first));
        }

        #[test]
        fn no_packet_is_taken_for_the_end_of_the_job(bytes: Vec<u8>) {
            let event = event(&[vec![2, 0], bytes].concat());
            prop_assert!(!matches!(event, Some(Event::Ended(_))));
        }
    }
}
