//! The entry scripts of `examples/`, as they are written, in a container that can build no jail.

use std::process::Command;

use jaild_tests::*;

use super::EXAMPLES;
use super::proxy::{Action, Proxy};
use super::tls::Https;

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

struct Platform {
    /// Fills the container's root from `$E`, the examples.
    layout: &'static str,
    /// Where jailctl and its settings are.
    home: &'static str,
    submission: &'static str,
    results: &'static str,
}

const GRADESCOPE: Platform = Platform {
    layout: "mkdir -p autograder/results; cp -r $E/gradescope autograder/source
        cp $E/gradescope/run_autograder autograder; cp -r $E/assignments/sum autograder/source/assignment",
    home: "autograder/source",
    submission: "autograder/submission",
    results: "autograder/results/results.json",
};

const PRAIRIELEARN: Platform = Platform {
    layout: "mkdir -p grade/serverFilesCourse/jaild; cp -r $E/assignments/sum grade/tests
        cp $E/prairielearn/grade.sh grade/serverFilesCourse/jaild",
    home: "grade/serverFilesCourse/jaild",
    submission: "grade/student",
    results: "grade/results/results.json",
};

/// A root with the host's `/usr`, whose user is nobody and can make no user namespace.
struct Container {
    platform: Platform,
    root: Folder,
    key: String,
    _servers: (Https, Gateway, Keys),
}

impl Container {
    fn new(platform: Platform) -> Self {
        let keys = Keys::default();
        let key = keys.add("course", "");
        let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
        let https = Https::start(&gateway);
        let Platform { layout, home, submission, .. } = platform;
        let root = Folder::made_by(&format!(
            "umask 022; E={EXAMPLES}; {layout}
            mkdir usr dev proc tmp etc {submission}; ln -s usr/bin usr/lib usr/lib64 .
            echo 127.0.0.1 grader.test >etc/hosts; cp $E/assignments/sum/submissions/ben.py {submission}
            install -m 644 {} {} {home}; printf '%s\\r\\n' {key} >{home}/key; printf '%s\\r\\n' {} >{home}/server
            chown -hR 65534:65534 .",
            binary("jailctl"),
            https.folder.path("ca.pem"),
            https.url("grader.test"),
        ));
        Self { platform, root, key, _servers: (https, gateway, keys) }
    }

    fn run(&self, line: &str) -> Run {
        let script = format!(
            "for part in usr dev proc; do mount --rbind /$part $part; done
            exec {} userns /usr/sbin/chroot . {NOBODY} env -i PATH=/usr/bin {line}",
            program_path("without")
        );
        let mut command = Command::new("unshare");
        execute(command.args(["--mount", "sh", "-ec", &script]).current_dir(self.root.root()))
    }

    /// With the platform's results.
    fn grade(&self, line: &str) -> Run {
        let run = self.run(line);
        let results = String::from_utf8(self.root.read(self.platform.results)).unwrap();
        self.root.sh(&format!("rm {}", self.platform.results)).exits(0);
        let is_told = [&results, &run.out(), &run.err()].iter().any(|it| it.contains(&self.key));
        run.exits(0).check(!is_told, "no key");
        Run { result: serde_json::from_str(&results).unwrap(), ..run }
    }

    fn set(&self, name: &str, text: &str) {
        self.root.write(&format!("{}/{name}", self.platform.home), text);
    }

    /// A student who reads the key, by its path and through a link, finds none.
    fn check_that_the_key_is_out_of_reach(&self, entry: &str) {
        let Platform { home, submission, .. } = self.platform;
        self.root.sh(&format!("ln -s /{home}/key {submission}/link.txt")).exits(0);
        let linked = self.grade(entry);
        linked.check(linked.result.to_string().contains("is a link"), "that the link is left out");
        self.root.sh(&format!("rm {submission}/link.txt")).exits(0);
        let code = format!(
            "import os\nprint('found', os.path.exists('/{home}/key'), os.getenv('JAILD_KEY'))"
        );
        self.root.write(&format!("{submission}/ben.py"), code);
        let run = self.grade(entry);
        run.check(run.result.to_string().contains("found False None"), "that it found nothing");
    }

    /// The results where the key is wrong, where no host answers, and where the server hangs.
    fn without_hosts(&self, entry: &str) -> [Run; 3] {
        self.set("key", "mistyped");
        let refused = self.grade(entry);
        refused.complains("does not know the key");
        let [down, hung] = [(Action::Close, "RETRY_FOR=100ms"), (Action::Hang, "GRADE_WITHIN=0.3")]
            .map(|(action, limit)| {
                self.set(
                    "server",
                    &Proxy::start(Gateway::shared(), move |_, _| action.clone()).url,
                );
                self.grade(&format!("{limit} {entry}"))
            });
        down.complains("can't reach a host");
        hung.complains("status 124");
        for run in [&refused, &down, &hung] {
            let has_mark = ["score", "tests"].iter().any(|key| run.result.get(key).is_some());
            run.check(!has_mark && run.result.to_string().contains("no mark yet"), "no mark");
        }
        [refused, down, hung]
    }
}

#[test]
fn gradescope() {
    let (container, entry) = (Container::new(GRADESCOPE), "/autograder/run_autograder");
    let setup = "bash /autograder/source/setup.sh";
    container.run(setup).exits(0).complains("is valid");
    container.grade(entry).has("score", 1.0).has("tests.1.status", "failed");

    let here = "/autograder/source/jailctl run -- true";
    container.run("unshare --user true").exits(1).complains("not permitted");
    container.run(here).exits(71).complains("no daemon is running");
    container
        .root
        .sh(&format!("install {} autograder/source", PROGRAMS.map(binary)[..3].join(" ")))
        .exits(0);
    container.run(here).exits(71).complains("can't start a private jaild");

    container.check_that_the_key_is_out_of_reach(entry);
    for run in container.without_hosts(entry) {
        run.has("stdout_visibility", "hidden");
    }
    container.set("server", "grader.test");
    container.run(setup).exits(71).complains("https://HOST:PORT");
}

#[test]
fn prairielearn() {
    let info = std::fs::read(format!("{EXAMPLES}/prairielearn/info.json")).unwrap();
    let options = &serde_json::from_slice::<Value>(&info).unwrap()["externalGradingOptions"];
    assert_eq!(options["enableNetworking"], true);
    let (container, entry) =
        (Container::new(PRAIRIELEARN), options["entrypoint"].as_str().unwrap());
    container.grade(entry).has("gradable", true).has("score", 0.25);
    container.check_that_the_key_is_out_of_reach(entry);
    for run in container.without_hosts(entry) {
        run.has("gradable", false);
    }
}
