//! `Pool::with`, which repeats a whole piece of work.

use jaild_protocol::client::{Engine, Pool};
use jaild_protocol::{Refusal, RefusalCode, Verdict, frame};

use crate::peer::{Peer, request};
use crate::restarts::{Script, dying, finishing, listening};

fn refusing(code: RefusalCode) -> impl Fn(Peer) + Sync {
    move |mut peer| {
        peer.job();
        peer.send(frame::REFUSAL, serde_json::to_vec(&Refusal::new(code, "no")).unwrap());
    }
}

/// Each of `scripts` meets one try, and there must be no more.
fn work(scripts: &[Script]) -> Result<Verdict, RefusalCode> {
    let mut tries = 0;
    let run = listening(scripts, |socket| {
        Pool::default().with(&Engine::at(socket), |connection| {
            tries += 1;
            connection.capture(&request())
        })
    });
    assert_eq!(tries, scripts.len(), "a job was tried again inside the work");
    run.map(|run| run.outcome.verdict).map_err(|refusal| refusal.code)
}

#[test]
fn work_is_repeated_after_a_passing_refusal_or_a_lost_daemon() {
    use RefusalCode::{QueueFull, Restarting, Starved};
    let [full, restarting, starved] = [QueueFull, Restarting, Starved].map(refusing);
    assert_eq!(work(&[&starved, &full, &restarting, &dying, &finishing]), Ok(Verdict::Ok));
}

#[test]
fn a_lasting_refusal_gets_one_try_and_a_passing_fault_four() {
    use RefusalCode::{HostFault, Invalid, MemoryLimit, ToolchainMissing};
    for (code, tries) in [(Invalid, 1), (MemoryLimit, 1), (ToolchainMissing, 1), (HostFault, 4)] {
        assert_eq!(work(&vec![&refusing(code) as Script; tries]), Err(code));
    }
}
