use std::time::Duration;

use super::*;
use crate::RefusalCode::*;
use crate::client::{Purpose, RemoteStreams};

#[derive(Debug)]
struct Fleet {
    hosts: &'static [&'static str],
    is_given_up: bool,
}

impl Remote for Fleet {
    fn name(&self) -> &str {
        "fleet"
    }

    fn open(&self, _: Purpose, _: Option<&Cancel>) -> Result<RemoteStreams, Refusal> {
        Err(Refusal::host("the policy opens nothing"))
    }

    fn hosts(&self) -> Vec<String> {
        self.hosts.iter().map(ToString::to_string).collect()
    }

    fn slots(&self) -> usize {
        self.hosts.len()
    }

    fn retry_for(&self) -> Duration {
        Duration::ZERO
    }

    fn is_given_up(&self) -> bool {
        self.is_given_up
    }
}

const MANY: usize = 100;

fn remote(hosts: &'static [&'static str], is_given_up: bool) -> Retry<'static> {
    Retry::remote(&(Arc::new(Fleet { hosts, is_given_up }) as Arc<dyn Remote>), None)
}

/// The pauses that are allowed, up to [`MANY`], while every try gets this code at once.
fn pauses(mut retry: Retry, code: RefusalCode) -> Vec<Duration> {
    let cause = Cause::of(&Refusal::new(code, ""));
    std::iter::from_fn(|| retry.next_pause(cause, Some("a"))).take(MANY).collect()
}

#[test]
fn each_cause_gets_its_number_of_tries() {
    for (codes, expected) in [
        (&[Invalid, Malformed, TooLarge, UnknownKey][..], [0, 0, 0]),
        (&[Busy, QueueFull, SpoolFull, PartnerLost, RateLimited], [0, MANY, 2]),
        (&[Restarting], [MANY, MANY, 2]),
        (&[Unreachable], [MANY, MANY, 4]),
        (&[ConnectionLost], [5, 3, 4]),
        (&[HostFault, Starved, OutOfResources], [0, 3, 4]),
        (&[ToolchainMissing, ToolchainBroken, MemoryLimit, HostRefused, BadServer], [0, 0, 0]),
    ] {
        for &code in codes {
            let retries = [
                Retry::local(RetryPolicy::LOCAL_JOB, None),
                Retry::local(RetryPolicy::LOCAL_WORK, None),
                remote(&["a"], false),
            ];
            assert_eq!(retries.map(|retry| pauses(retry, code).len()), expected, "{code:?}");
            assert_eq!(pauses(Retry::local(RetryPolicy::NEVER, None), code), [], "{code:?}");
        }
    }
}

#[test]
fn pauses_double_up_to_the_longest() {
    let work = || Retry::local(RetryPolicy::LOCAL_WORK, None);
    assert_eq!(pauses(work(), HostFault), [400, 800, 1600].map(Duration::from_millis));
    assert_eq!(pauses(work(), QueueFull)[MANY - 1], Duration::from_secs(2));
}

#[test]
fn a_wait_ends_when_its_time_is_up() {
    let limit = Duration::from_millis(10);
    let policy =
        RetryPolicy { busy: limit, draining: limit, absent: limit, ..RetryPolicy::LOCAL_WORK };
    for cause in [Cause::Busy, Cause::Draining, Cause::Absent] {
        let mut retry = Retry::local(policy, None);
        retry.next_pause(cause, None);
        std::thread::sleep(limit);
        assert_eq!(retry.next_pause(cause, None), None, "{cause:?}");
    }
}

#[test]
fn a_lasting_fault_is_tried_once_on_each_host() {
    let mut retry = remote(&["a", "b", "c"], false);
    let mut is_tried_again = |host| retry.next_pause(Cause::PermanentFault, Some(host)).is_some();
    assert_eq!(["a", "b", "c"].map(&mut is_tried_again), [true, true, false]);
    assert_eq!(retry.avoided, ["a", "b"]);
    assert_eq!(pauses(remote(&["a", "b"], false), Invalid), []);
}

#[test]
fn a_host_that_fails_twice_in_a_row_is_avoided_unless_it_is_the_last() {
    let mut retry = remote(&["a", "b"], false);
    let mut avoided_after = |host| {
        assert!(retry.next_pause(Cause::TransientFault, Some(host)).is_some());
        retry.avoided.join(" ")
    };
    assert_eq!(["a", "a", "b", "b"].map(&mut avoided_after), ["", "a", "a", "a"]);
}

#[test]
fn the_refusal_that_stands_names_the_cause() {
    let policy = RetryPolicy { draining: Duration::from_secs(60), ..RetryPolicy::NEVER };
    for (last, stands) in [(Unreachable, Restarting), (Invalid, Invalid), (Starved, Starved)] {
        let mut retry = Retry::local(policy, None);
        assert_eq!(retry.wait(Refusal::new(Restarting, ""), None), Ok(()));
        assert_eq!(retry.wait(Refusal::new(last, ""), None).unwrap_err().code, stands);
    }
}

#[test]
fn a_cancel_or_a_fleet_that_was_given_up_ends_the_tries() {
    let cancel = Cancel::new().unwrap();
    cancel.cancel();
    for mut retry in [Retry::local(RetryPolicy::LOCAL_WORK, Some(&cancel)), remote(&["a"], true)] {
        assert_eq!(retry.wait(Refusal::busy("full"), None), Err(Refusal::busy("full")));
    }
}
