//! The test takes the supervisor's descriptors and its place, and asks the builder for more than
//! callers have handed over.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use jaild::common::channel::{self, Channel, Descriptors};
use jaild::common::error::Result;
use jaild::common::request::{Folder as Place, JailSpec, PassedId, PassedKind, Reply, Request};
use jaild::unprivileged::message::{FromInit, FromJob};
use jaild_policy::Policy;
use jaild_tests::*;
use rustix::net::SocketType;
use rustix::net::sockopt::{socket_acceptconn, socket_type};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

struct Rogue {
    builder: Channel<Request, Result<Reply>>,
    listener: OwnedFd,
    daemon: Daemon,
}

impl Rogue {
    fn new(config: &str) -> Self {
        let daemon = Daemon::start(&format!("parked = 0\n{config}"));
        daemon.wait_for_load("connections", 1);
        let supervisor = daemon.supervisor();
        supervisor.signal(Signal::STOP);
        wait_for("it has stopped", || (supervisor.status("State")[0] == "T").then_some(()));
        let pid = Pid::from_raw(supervisor.pid as i32).unwrap();
        let process = pidfd_open(pid, PidfdFlags::empty()).unwrap();
        // Descriptors 0 and 3 are the channel for notices.
        let all =
            || (4..64).filter_map(|fd| pidfd_getfd(&process, fd, PidfdGetfdFlags::empty()).ok());
        Self {
            builder: all().find(|fd| socket_type(fd) == Ok(SocketType::SEQPACKET)).unwrap().into(),
            listener: all().find(|fd| socket_acceptconn(fd) == Ok(true)).unwrap(),
            daemon,
        }
    }

    fn ask(&self, request: Request, fds: &[BorrowedFd]) -> Result<(Reply, Descriptors)> {
        self.builder.send(&request, fds).unwrap();
        let received = self.builder.recv().unwrap().unwrap();
        Ok((received.message?, received.descriptors))
    }

    /// Root connects and sends one byte, with `passed`. Returns both ends.
    fn root_connects(&self, passed: &[BorrowedFd]) -> [OwnedFd; 2] {
        let caller = std::os::unix::net::UnixStream::connect(self.daemon.socket()).unwrap();
        channel::send_packet(caller.as_fd(), &[std::io::IoSlice::new(b"J")], passed).unwrap();
        [caller.into(), rustix::net::accept(&self.listener).unwrap()]
    }

    fn take(&self, fds: &[BorrowedFd]) -> Result<PassedId> {
        let (Reply::Taking(id), mut fds) = self.ask(Request::TakePassed(1), fds)? else { panic!() };
        let helper: Channel<(), Result<Vec<PassedKind>>> = fds.take()?.into();
        helper.recv().unwrap().unwrap().message.map(|_| id)
    }

    /// Succeeds where a jail with a live workspace comes to be parked.
    fn build(&self, passed: Option<PassedId>, fds: &[BorrowedFd]) -> Result<()> {
        let grant = Policy::built_in().unwrap().grant("default", &[], &[]).unwrap();
        let folders = vec![Place { path: "/workspace".into(), is_passed: true }];
        let spec = JailSpec { folders, ..JailSpec::plain(grant) };
        let (_, mut fds) = self.ask(Request::Build(0, spec, passed), fds)?;
        let init: Channel<(), FromInit> = fds.take()?.into();
        match Channel::<(), FromJob>::from(fds.take()?).recv().unwrap().map(|it| it.message) {
            Some(FromJob::Parked) => Ok(()),
            _ => match init.recv().unwrap().unwrap().message {
                FromInit::Failed(error) => Err(error),
                other => panic!("{other:?}"),
            },
        }
    }
}

impl Drop for Rogue {
    fn drop(&mut self) {
        self.daemon.supervisor().signal(Signal::CONT);
    }
}

fn open(folder: &Folder, flags: i32) -> [File; 2] {
    let opened =
        File::options().read(true).custom_flags(libc::O_DIRECTORY | flags).open(folder.root());
    [opened.unwrap(), File::open("/proc/thread-self/ns/mnt").unwrap()]
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, why: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

#[test]
fn a_folder_serves_one_jail() {
    let (rogue, folder) = (Rogue::new(""), Folder::inside("/var/tmp"));
    let [_caller, socket] = rogue.root_connects(&open(&folder, 0).each_ref().map(AsFd::as_fd));
    let id = rogue.take(&[socket.as_fd()]).unwrap();
    rogue.build(Some(id), &[]).unwrap();
    assert_refused(rogue.build(Some(id), &[]), "no longer held");
    assert_refused(rogue.take(&[socket.as_fd()]), "temporarily unavailable");
}

#[test]
fn a_caller_cant_be_paired_with_a_folder_that_it_did_not_pass() {
    let (rogue, folder) = (Rogue::new(""), Folder::inside("/var/tmp"));
    let ([_caller, socket], [stolen, namespace]) = (rogue.root_connects(&[]), open(&folder, 0));
    let offered = [socket.as_fd(), stolen.as_fd(), namespace.as_fd()];
    let id = rogue.take(&offered).unwrap();
    assert_refused(rogue.build(Some(id), &offered[1..]), "other descriptors were passed");
    assert_refused(rogue.build(None, &offered), "take a descriptor");

    // This test is root, so a pair of its own has root as its peer.
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    channel::send_packet(ours.as_fd(), &[std::io::IoSlice::new(b"J")], &offered[1..]).unwrap();
    assert_refused(rogue.take(&[theirs.as_fd()]), "no connection to this daemon");
}

#[test]
fn a_read_only_mount_cant_be_made_the_workspace() {
    let (rogue, folder) = (Rogue::new(""), Folder::inside("/var/tmp"));
    let passed = open(&folder, libc::O_DSYNC);
    let [_caller, socket] = rogue.root_connects(&passed.each_ref().map(AsFd::as_fd));
    assert_refused(rogue.build(rogue.take(&[socket.as_fd()]).ok(), &[]), "read-only");
}

#[test]
fn the_builder_keeps_to_the_config() {
    let rogue = Rogue::new("workspaces = false");
    assert_refused(rogue.build(None, &[]), "does not offer");
    let policy = Policy::built_in().unwrap();
    let mut grant = policy.grant("strict", &[], &[]).unwrap();
    rogue.ask(Request::Build(0, JailSpec::plain(grant), None), &[]).map(drop).unwrap();
    grant.capabilities = policy.table.find("debug").unwrap();
    assert_refused(
        rogue.ask(Request::Build(0, JailSpec::plain(grant), None), &[]).map(drop),
        "does not offer",
    );
}
