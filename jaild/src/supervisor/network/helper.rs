//! The network helper of one jail. It is pid 1 of a namespace of its own, so the stack dies with it.
//! It has init's uid, which owns the jail's user namespace, and no capability outside that.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ipnet::IpNet;
use nix::sched::{CloneFlags, setns};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio, retry_on_intr};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::addresses::{GATEWAY, JAIL, LINK, on_link, through_gateway};
use super::config::BridgeConfig;
use super::name_servers::NameServers;
use super::rules;
use crate::config::Config;
use jaild::common::channel::{self, Channel};
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::sys::{self, Filter};
use jaild::unprivileged::bridge::{Connect, INTERFACE, stack_died};
use jaild::unprivileged::confine::{self, keep_only};
use jaild::unprivileged::landlock::restrict_to_own_scopes;
use jaild_policy::Source;
use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit, setrlimit};

const STACK: Tool = Tool { path: "/usr/bin/slirp4netns", package: "slirp4netns" };
const NFT: Tool = Tool { path: "/usr/sbin/nft", package: "nftables" };
const IP: Tool = Tool { path: "/usr/sbin/ip", package: "iproute2" };

/// The stack's largest. Each packet costs it a system call.
const MTU: u32 = 65520;
/// For the stack to pass on what the job sent just before its end.
const LINGER: Duration = Duration::from_millis(200);
const DROP_IN: &str = "/usr/share/jaild/bridge.conf";

/// One for each connection. The stack's own buffers for this many fit in half of its memory.
const MAX_SOCKETS: u64 = 512;

/// From the policy process.
#[derive(Serialize, Deserialize)]
pub struct HelperConfig {
    /// The daemon's config file.
    pub config: Source,
    pub servers: NameServers,
    pub filter: Filter,
    pub landlock_abi: u8,
}

/// The builder's one message comes first on the channel, and then it is init's.
pub fn main(channel: OwnedFd) -> Result<()> {
    let builder = Channel::<(), ()>::from(channel);
    let first = builder.recv().context("receive from the builder")?;
    let init = Channel::from(OwnedFd::from(builder));
    let Some(mut first) = first else { return Ok(()) };
    let served = first.descriptors.take().and_then(|memfd| {
        let own: HelperConfig = channel::from_memfd(memfd).context("read the bridge's config")?;
        confine(&own)?;
        serve(&Config::parse(&own.config).map_err(Error::explained)?.bridge, &own.servers, &init)
    });
    served.or_else(|error| init.send(&Err(error), &[]).context("answer init"))
}

/// These hold for the tools that the helper runs too.
fn confine(config: &HelperConfig) -> Result<()> {
    for (resource, most) in [(Resource::Nofile, MAX_SOCKETS), (Resource::Core, 1)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
            .context("limit the network stack")?;
    }
    SigSet::empty().thread_set_mask().context("unblock signals")?;
    confine::drop_privileges(CapabilitySet::empty())?;
    confine::detach_from_terminal()?;
    restrict_to_own_scopes(config.landlock_abi)?;
    // With no listener, a call that would stop a job fails with ENOSYS.
    sys::install_filter(&config.filter, 0).map(drop).context("install a seccomp filter")
}

/// Returns once init has closed the channel.
fn serve(
    config: &BridgeConfig,
    servers: &NameServers,
    init: &Channel<Result<()>, Connect>,
) -> Result<()> {
    let own = host_addresses()?;
    let Some(mut connect) = init.recv().context("receive from init")? else { return Ok(()) };
    let (user, network) = (connect.descriptors.take()?, connect.descriptors.take()?);
    let mut stack = Stack::start(config, &user, &network)?;
    enter(user, network)?;
    apply_rules(&rules::write(config, servers, &own))?;
    stack.wait_until_ready()?;
    raise_link(own.iter().any(|own| own.addr().is_ipv6()))?;
    keep_only(CapabilitySet::empty())?;
    init.send(&Ok(()), &[]).context("answer init")?;

    let ended = pidfd_open(Pid::from_child(&stack.process), PidfdFlags::empty())
        .context("watch the network stack")?;
    let mut watched = [PollFd::new(&ended, PollFlags::IN), PollFd::new(init, PollFlags::IN)];
    retry_on_intr(|| poll(&mut watched, None)).context("watch the network stack")?;
    if !watched[0].revents().is_empty() {
        return Err(stack_died());
    }
    std::thread::sleep(LINGER);
    Ok(())
}

/// All that the host takes for itself. Its routes show more of that than its interfaces do.
fn host_addresses() -> Result<Vec<IpNet>> {
    #[derive(Deserialize)]
    struct Route {
        #[serde(rename = "type", default)]
        kind: String,
        dst: String,
    }
    const STEP: &str = "list the host's addresses";
    let routes = IP.run(STEP, &["-json", "route", "show", "table", "all"], "")?;
    let routes: Vec<Route> = serde_json::from_str(&routes).context(STEP)?;
    let is_own = |route: &&Route| {
        // A local default route belongs to a transparent proxy, and is no address.
        ["local", "broadcast", "anycast"].contains(&route.kind.as_str()) && route.dst != "default"
    };
    let parse = |Route { dst, .. }: &Route| {
        let range = dst.parse().or_else(|_| dst.parse::<std::net::IpAddr>().map(IpNet::from));
        range.map_err(|error| Error::new(STEP, error))
    };
    let own: Vec<IpNet> = routes.iter().filter(is_own).map(parse).collect::<Result<_>>()?;
    if own.iter().all(|own| own.addr().is_loopback()) {
        return Err(Error::new("give the job a bridge", "jaild itself has no network").hint(
            format_args!(
                "Its systemd unit has PrivateNetwork=yes: copy {DROP_IN} to /etc/systemd/system/jaild.service.d/, and run `systemctl daemon-reload` and `systemctl restart jaild`"
            ),
        ));
    }
    Ok(own)
}

/// From here on, this process and the tools that it runs can configure the jail's network.
fn enter(user: OwnedFd, network: OwnedFd) -> Result<()> {
    setns(user, CloneFlags::CLONE_NEWUSER)
        .and_then(|()| setns(network, CloneFlags::CLONE_NEWNET))
        .context("enter the jail's network")?;
    let admin = CapabilitySet::NET_ADMIN;
    let sets = CapabilitySets { effective: admin, permitted: admin, inheritable: admin };
    thread::set_capabilities(None, sets)
        .and_then(|()| thread::configure_capability_in_ambient_set(admin, true))
        .context("pass on the right to configure the jail's network")
}

fn apply_rules(written: &str) -> Result<()> {
    const STEP: &str = "apply the jail's network rules";
    const HINT: &str = "The bridge needs nftables 1.0.6 or later, and the kernel's nf_tables and nft_reject_inet modules";
    NFT.run(STEP, &["--file", "-"], written).hint(HINT)?;
    let listed = NFT.run(STEP, &["--numeric", "list", "ruleset"], "").hint(HINT)?;
    rules::first_difference(written, &listed).map_or(Ok(()), |(written, listed)| {
        Err(Error::new(STEP, format_args!("{written:?} reads back as {listed:?}")).hint(HINT))
    })
}

/// Fixed addresses, since IPv6 would take seconds to find its own.
fn raise_link(has_ipv6: bool) -> Result<()> {
    let mut script = String::new();
    if has_ipv6 {
        script += &format!("link set {INTERFACE} addrgenmode none\n");
    }
    script += &format!("link set {INTERFACE} mtu {MTU} up\n");
    for (is_ipv6, rest) in [(false, "24")].into_iter().chain(has_ipv6.then_some((true, "64 nodad")))
    {
        let (own, gateway) = (on_link(JAIL, is_ipv6), on_link(GATEWAY, is_ipv6));
        script += &format!("address add {own}/{rest} dev {INTERFACE}\n");
        script += &format!("route add default via {gateway}\n");
    }
    IP.run("bring up the jail's link", &["-batch", "-"], &script).map(drop)
}

struct Stack {
    process: Child,
    ready: File,
    stderr: File,
}

impl Stack {
    /// It stays in the host's network. A short-lived child of it makes the jail's interface.
    fn start(config: &BridgeConfig, user: &OwnedFd, network: &OwnedFd) -> Result<Self> {
        let pipe = || pipe_with(PipeFlags::CLOEXEC).context("make a pipe");
        let ((ready, announce), (stderr, their_stderr)) = (pipe()?, pipe()?);
        // Nobody reads them once it runs, and a full pipe must not stop it.
        ioctl_fionbio(&their_stderr, true).context("prepare a pipe")?;
        let inherit = |descriptor: &OwnedFd| {
            fcntl_setfd(descriptor, FdFlags::empty())
                .map(|()| descriptor.as_raw_fd())
                .context("pass on a descriptor")
        };
        let lists_loopback =
            config.reachable.0.iter().any(|listed| through_gateway(listed.range).is_some());
        let mut command = STACK.command();
        command
            .args(["--enable-seccomp", "--enable-ipv6", "--netns-type=path"])
            .args((!lists_loopback).then_some("--disable-host-loopback"))
            .arg(format!("--cidr={}", LINK[0]))
            .arg(format!("--mtu={MTU}"))
            .arg(format!("--ready-fd={}", inherit(&announce)?))
            .arg(format!("--userns-path=/proc/self/fd/{}", inherit(user)?))
            .arg(format!("/proc/self/fd/{}", inherit(network)?))
            .arg(INTERFACE)
            .stderr(their_stderr);
        let process = STACK.start(&mut command)?;
        Ok(Self { process, ready: ready.into(), stderr: stderr.into() })
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        const STEP: &str = "start the network stack";
        if self.ready.read(&mut [0]).context(STEP)? == 1 {
            return Ok(());
        }
        let mut said = Vec::new();
        self.stderr.read_to_end(&mut said).context(STEP)?;
        Err(STACK
            .error(STEP, &said)
            .hint("The bridge needs slirp4netns 1.2 or later, and the kernel's tun module"))
    }
}

struct Tool {
    path: &'static str,
    package: &'static str,
}

impl Tool {
    fn command(&self) -> Command {
        let mut command = Command::new(self.path);
        command.env_clear();
        command
    }

    fn start(&self, command: &mut Command) -> Result<Child> {
        command
            .spawn()
            .context(format_args!("run {} for the bridge network", self.path))
            .hint(format_args!("Install the package {}", self.package))
    }

    /// Returns its output. The supervisor's deadline for building a jail bounds the wait.
    fn run(&self, step: &str, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = self.command();
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.start(&mut command)?;
        let fed = child.stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(input.as_bytes()));
        let output = child.wait_with_output().context(step)?;
        if !output.status.success() {
            return Err(self.error(step, &output.stderr));
        }
        fed.context(step).map(|()| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn error(&self, step: &str, said: &[u8]) -> Error {
        let said = String::from_utf8_lossy(&said[..said.len().min(400)]);
        Error::new(step, format_args!("{} failed, saying {:?}", self.path, said.trim()))
    }
}
