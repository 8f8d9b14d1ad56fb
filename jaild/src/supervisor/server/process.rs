//! The supervisor's start-up and main loop.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use jaild::common::channel::{self, Channel, Received};
use jaild::common::error::{self, Context, Error, Result};
use jaild::common::layer::{self, Layer};
use jaild::common::request::{Notice, Request};
use jaild::unprivileged::{confine, landlock};
use rustix::net::{RecvFlags, SendFlags, SocketFlags};
use rustix::thread::CapabilitySet;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Interval, sleep, sleep_until};

use super::builder::BuilderClient;
use super::caller_socket::CallerSocket;
use super::daemon::Daemon;
use super::ipc::{AsyncChannel, when_some};
use super::{log, self_test, session, sys};
use crate::settings::SupervisorConfig;
use crate::stamp::HostWatch;

pub fn main(channel: OwnedFd) -> Result<()> {
    let notices = Channel::<(), Notice>::from(channel);
    confine::drop_privileges(CapabilitySet::empty())?;
    rustix::process::chdir("/").context("leave the working folder")?;
    let null = std::fs::File::options().write(true).open("/dev/null").context("open /dev/null")?;
    let watch = HostWatch::new()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("start the runtime")?;
    let Some(Received { mut descriptors, .. }) =
        notices.recv().context("receive from the builder")?
    else {
        return Ok(());
    };
    let config = read_config(descriptors.take()?)?;
    // A private engine's stderr is for its one error message.
    if !config.host.private {
        log::open();
    }
    landlock::deny_all(config.host.landlock_abi)?;
    let refused_calls = confine::apply_filter(Layer::SupervisorFilter, &config.filter)?;

    let served = async {
        spawn_local(log::drain_backlog());
        let builder = Rc::new(BuilderClient::new(descriptors.take()?.into())?);
        let daemon = Daemon::new(config, watch, builder, null.into(), refused_calls)?;
        serve(Rc::new(daemon), AsyncChannel::new(notices)?).await
    };
    // The exit closes the callers' sockets, since nothing in them can linger then.
    LocalSet::new().block_on(&runtime, async {
        jaild::common::sys::exit(served.await.map_or_else(error::report, |()| 0))
    })
}

fn read_config(memfd: OwnedFd) -> Result<SupervisorConfig> {
    channel::from_memfd(memfd).context("read the supervisor's config")
}

async fn serve(daemon: Rc<Daemon>, notices: AsyncChannel<(), Notice>) -> Result<()> {
    // A private engine would pay for it on every run, and each of its jails reads its layers back.
    if !daemon.host.private {
        if layer::tests_itself() {
            self_test::pass(&daemon).await?;
        }
        daemon.pool.renew(&daemon.loaded())?;
    }
    daemon.builder.send(&Request::Ready)?;
    let mut listener = None;
    let mut drain = None;
    let mut watchdog = daemon.host.watchdog.map(tokio::time::interval);
    loop {
        tokio::select! {
            notice = notices.recv() => {
                let mut notice = notice?.ok_or_else(|| Error::explained("the builder has gone"))?;
                match notice.message {
                    Notice::Listen => listener = Some(watch_listener(notice.descriptors.take()?, &daemon)?),
                    Notice::Loaded(generation) => daemon.reload(generation, &read_config(notice.descriptors.take()?)?.sources)?,
                    Notice::Drain => drop(drain.get_or_insert_with(|| spawn_local(daemon.clone().drain()))),
                }
            }
            () = sleep_until(daemon.pool.next_expiry()) => daemon.pool.expire(),
            _ = when_some(drain.as_mut()) => return Ok(()),
            _ = when_some(watchdog.as_mut().map(Interval::tick)) => daemon.builder.send(&Request::Alive)?,
            arrival = when_some(listener.as_ref().map(|listener| next_client(listener, &daemon))) => match arrival {
                Ok(Some(socket)) => drop(spawn_local(session::serve(daemon.clone(), socket))),
                Ok(None) => return Ok(()),
                Err(error) => {
                    tracing::warn!("could not accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

fn watch_listener(listener: OwnedFd, daemon: &Daemon) -> Result<AsyncFd<OwnedFd>> {
    if daemon.host.private {
        rustix::net::send(&listener, b"!", SendFlags::NOSIGNAL)
            .context("tell jailctl that the engine is ready")?;
    }
    tracing::info!(
        cgroup = daemon.host.cgroup as u8,
        landlock_abi = daemon.host.landlock_abi,
        "ready"
    );
    rustix::io::ioctl_fionbio(&listener, true).context("prepare the socket")?;
    sys::watch(listener, Interest::READABLE).context("watch the socket")
}

/// None when the owner of a private engine has gone.
async fn next_client(
    listener: &AsyncFd<OwnedFd>,
    daemon: &Daemon,
) -> io::Result<Option<CallerSocket>> {
    let accept = |listener: &OwnedFd| {
        if !daemon.host.private {
            return Ok(Some(rustix::net::accept_with(listener, SocketFlags::CLOEXEC)?));
        }
        Ok(channel::recv_packet(listener.as_fd(), &mut [0], RecvFlags::DONTWAIT)?.1.pop())
    };
    daemon.closer.wait_for_room().await;
    let socket = listener.async_io(Interest::READABLE, accept).await?;
    Ok(socket.map(|socket| CallerSocket::new(socket, &daemon.closer)).transpose()?)
}
