//! `jailctl serve`: the HTTP gateway.

use std::path::Path;

use crate::report::reporting;

pub const EXAMPLES: &str = "\
SIGHUP reads the keys again. SIGTERM lets requests finish, and then it exits 0.
The package runs it as jaild-gateway.service, with the options in /etc/default/jaild-gateway.

Examples:
  jailctl serve --keys keys.toml
  jailctl serve --keys keys.toml --listen 0.0.0.0:4000 --lame-duck 3s
  jailctl serve --no-keys --listen unix:gateway.sock";

pub fn main(socket: Option<&Path>, options: &jaild_gateway::Options) -> u8 {
    reporting(false, |_| {
        crate::name_services::use_built_in()?;
        jaild_gateway::serve(socket, options.clone()).map(|()| 0)
    })
}
