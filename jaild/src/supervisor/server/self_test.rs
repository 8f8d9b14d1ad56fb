//! The start-up self-test: a few of the probe's checks, in real jails.
//!
//! Its jobs take the path of any other from the pool on. They pass by the queue, the spool, the
//! ceilings, the counts and the log, so no config can keep it from running.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use jaild_probe::self_test::{Test, tests};
use jaild_probe::{PAYLOAD, PAYLOAD_NAME};
use jaild_protocol::frame::{self, Decoder};
use jaild_protocol::{InputEnd, LimitSet, Limits, Outcome, OutputPolicy};
use rustix::fs::{MemfdFlags, memfd_create};

use super::caller_socket::CallerSocket;
use super::client::{Abort, Client};
use super::client_io::ClientIo;
use super::daemon::Daemon;
use super::input::Input;
use super::plan::{InputPlan, Plan};
use super::run::{self, RunConfig};
use super::verdict;
use jaild::common::error::{Context, Error, Result};
use jaild::common::request::JailSpec;
use jaild::unprivileged::message::{InputFile, Launch};

pub async fn pass(daemon: &Daemon) -> Result<()> {
    let host = daemon.status().await.host;
    for test in tests(&daemon.loaded().settings.policy) {
        let (ours, theirs) = UnixStream::pair().context("connect the self-test")?;
        let outcome = execute(daemon, &test, theirs).await.map_err(|abort| match abort {
            Abort::Refused(refusal) => Error::explained(refusal),
            other => Error::new("run the self-test", format_args!("{other:?}")),
        })?;
        test.judge(outcome, &stdout(ours)?, &host).map_err(|why| {
            Error::new("pass the self-test", why).hint(
                "No job is accepted without it: run `jailctl doctor` to see what the host lacks",
            )
        })?;
    }
    Ok(())
}

/// The job's output is small enough to wait in `socket` until it has ended.
async fn execute(
    daemon: &Daemon,
    test: &Test,
    socket: UnixStream,
) -> std::result::Result<Outcome, Abort> {
    let loaded = daemon.loaded();
    let mut plan = plan(test)?;
    let mut payload =
        File::from(memfd_create("self-test", MemfdFlags::CLOEXEC).context("store the self-test")?);
    payload.write_all(PAYLOAD).context("store the self-test")?;

    let (mut jail, fds) = daemon.take_jail(&loaded, &plan).await?;
    let files = std::mem::take(&mut plan.files);
    let config = RunConfig {
        limits: jail.populate(&plan.limits, files, Some(payload.as_fd())).await?,
        plan: &plan,
        policy: &loaded.settings.policy,
        own_input: None,
        null: daemon.null.as_fd(),
        cores: daemon.host.machine_cores,
        pair: None,
        seat: None,
        unread: daemon.spool.unread(0, 0),
    };
    let socket =
        CallerSocket::new(socket.into(), &daemon.closer).context("connect the self-test")?;
    let mut client = Client::new(socket).context("connect the self-test")?;
    let mut io = ClientIo::new(&mut client, Input::new(plan.input), None);
    let observed = run::run(&mut jail, fds, &mut io, config).await?;
    io.client.flush_now()?;
    Ok(verdict::judge(observed)?)
}

fn plan(test: &Test) -> Result<Plan> {
    let none = LimitSet::default();
    let limits = Limits::resolve(&test.limits(), &none, &none).map_err(Error::explained)?;
    let size = PAYLOAD.len() as u64;
    Ok(Plan {
        spec: JailSpec::plain(test.grant),
        passed: None,
        own_variables: Default::default(),
        limits,
        launch: Launch { argv: test.argv(), stack: limits.stack, ..Launch::default() },
        warm: None,
        starts_gvisor_ahead: false,
        files: vec![InputFile {
            name: PAYLOAD_NAME.into(),
            size,
            folder: false,
            executable: true,
            program: true,
            mtime: None,
            into: None,
            link: None,
        }],
        file_bytes: size,
        input: InputPlan { streamed: false, seekable: None, end: InputEnd::Eof },
        typed_input: None,
        collect: Vec::new(),
        on_output_limit: OutputPolicy::Discard,
        queue_key: String::new(),
        priority: 0,
        pair: None,
        announce_start: false,
        announce_idle: false,
        keep_slot: false,
    })
}

fn stdout(mut socket: UnixStream) -> Result<Vec<u8>> {
    const STEP: &str = "read the self-test's output";
    let (mut bytes, mut decoder, mut stdout) = (Vec::new(), Decoder::default(), Vec::new());
    socket.read_to_end(&mut bytes).context(STEP)?;
    decoder.push(&bytes);
    while let Some(piece) = decoder.next_frame().map_err(|error| Error::new(STEP, error))? {
        if piece.kind == frame::STDOUT {
            stdout.extend(piece.payload);
        }
    }
    Ok(stdout)
}
