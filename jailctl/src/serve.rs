//! `jailctl serve`: the HTTP gateway.

use std::path::Path;

use crate::console::Console;
use crate::report::Report;

pub fn main(socket: Option<&Path>, options: &jaild_gateway::Options) -> u8 {
    let served = crate::name_services::use_built_in()
        .and_then(|()| jaild_gateway::serve(socket, options.clone()));
    Report::new(Console::new(None), false).finish(served.map(|()| 0))
}
