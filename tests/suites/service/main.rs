//! The daemon as a service: fairness, bad clients, restarts, crashes, reloads and the log.

mod bad_clients;
mod crashes;
mod fairness;
mod reload;
mod reports;
mod restart;
mod rogue_supervisor;
mod stalls;
mod tty;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use jaild_tests::*;
use rustix::process::Uid;

/// A connection whose peer credentials are those of another user.
fn connect_as_another_user(daemon: &Daemon) -> Client {
    fs::set_permissions(daemon.socket(), Permissions::from_mode(0o666)).unwrap();
    let socket = daemon.socket();
    let connect = move || {
        rustix::thread::set_thread_uid(Uid::from_raw(12345)).unwrap();
        Client::connect(&socket)
    };
    thread::spawn(connect).join().unwrap()
}

/// Submits a job that runs until its input is ended. `extra` holds more keys of the job.
fn submit_held(mut client: Client, mut extra: Value) -> Client {
    (extra["argv"], extra["stdin"]) = (json!(["cat"]), json!(true));
    client.submit(extra);
    client
}

#[track_caller]
fn release(client: &mut Client) -> Run {
    let run = client.send('I', "").reply();
    run.ok();
    run
}
