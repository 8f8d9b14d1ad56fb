//! A host whose toolchains can be broken while it runs, as by a failed upgrade.

use jaild_tests::{Daemon, Folder};

/// The daemon sees copies of a header and of a module that Python needs in order to start.
const SHOW_COPIES: &str = r#"cd "$0"
for file in /usr/include/stdio.h /usr/lib/python3*/encodings/__init__.py; do
    cp "$file" .; mount --bind "${file##*/}" "$file"
done
cd /; exec "$@""#;

pub struct BreakableHost {
    pub daemon: Daemon,
    copies: Folder,
}

impl BreakableHost {
    pub fn start() -> Self {
        let copies = Folder::default();
        let wrapper = ["unshare", "--mount", "sh", "-ec", SHOW_COPIES, &copies.path("")];
        Self { daemon: Daemon::start_under(&wrapper, "warm = 0"), copies }
    }

    pub fn break_toolchains(&self) {
        self.copies.sh("echo '#error damaged' >stdio.h; echo damaged >__init__.py").exits(0);
    }
}
