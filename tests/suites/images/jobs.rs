//! Jobs in an image.

use jaild_tests::*;

use crate::{DEBIAN, Site};

#[test]
fn a_job_gets_the_images_variables_and_its_own_folders() {
    let site = Site::with_debian();
    let show = "echo $PATH $HOME $COURSE";
    for options in ["--image debian", "--image DEBIAN", "--profile course"] {
        site.sh(options, show).ok().prints("/opt/course/bin:/usr/bin:/bin /work cs 101=a\n");
    }
    let direct = command(&["greet"]).options("--image debian --env COURSE=mine");
    direct.on(&site.daemon).run().ok().prints("hello mine\n");
    site.sh("--image other", "true").refused("request").says("this host has debian");

    site.folder.sh("mkdir mine data; echo 42 >data/set").exits(0);
    for path in ["/opt/opaque", "/opt/data"] {
        let options = format!("--image debian --workspace mine --mount data:{path}");
        let run = site.sh(&options, &format!("cat {path}/set >out; greet >>out; ! touch {path}/a"));
        run.ok().complains("read-only file system");
        assert_eq!(site.folder.read("mine/out"), b"42\nhello cs 101=a\n");
    }
}

#[test]
fn the_fences_hold_in_an_image() {
    let site = Site::with_debian();
    let inside = |script: &str| site.sh("--image debian", script);
    inside("touch /work/a /tmp/a").ok();
    for path in ["/a", "/usr/a", "/etc/a", "/etc/passwd", "/opt/course/bin/greet"] {
        inside(&format!("echo >{path}")).verdict("exit").complains("read-only file system");
    }
    site.sh("", "ls /usr/bin/python3").ok();
    inside("ls /usr/bin/python3").verdict("exit").complains("no such file");
    inside("cut -d: -f1 /etc/passwd; id -un").ok().prints("root\njob\nnobody\njob\n");
    let status = inside("cat /proc/self/status").ok().out();
    for line in ["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000"] {
        assert!(status.contains(line), "no {line:?} in {status}");
    }
    inside(&format!("perl -e 'syscall({}, 0)'", libc::SYS_bpf)).denied("bpf", None);
    // UDP to the jail's own 127.0.0.1.
    let socket = r#"perl -e 'socket(S, 2, 2, 0);
        connect(S, pack("SnC4x8", 2, 9, 127, 0, 0, 1)) or die $!'"#;
    site.sh("--image debian --network none", socket).verdict("exit").complains("unreachable");
    inside(socket).ok();
}

#[test]
fn a_running_job_outlives_the_removal_or_replacement_of_its_image() {
    let site = Site::with_debian();
    site.pack("save('small', tar(file('usr/a')))");
    let script = "echo ready; read _; greet; cat /opt/course/motd";
    for (change, left) in [("remove debian", ""), ("import debian small", "debian\n")] {
        site.image("import debian oci").exits(0);
        let job = sh(script).options("--image debian").on(&site.daemon).start().ready();
        site.image(change).exits(0).complains("still in use");
        let later = site.sh("--image debian", "true");
        later.check(later.status != Some(0), "that a new job no longer gets the old image");
        site.image("list").exits(0);
        job.finish().ok().prints("ready\nhello cs 101=a\nnew\n");
        eventually("its space is freed", || {
            site.image("list").exits(0);
            site.stored() == left
        });
    }
}

#[test]
fn a_resumed_mark_is_kept_only_while_the_image_is_the_same() {
    let site = Site::with_debian();
    let class = "mkdir -p a/tests; echo 1 > a/tests/1.out; echo 'echo 0' > ada.sh";
    site.folder.sh(class).exits(0);
    site.folder.write("a/assignment.toml", "image = 'debian'\nrun = 'sh ada.sh'");
    let mark = || {
        let mut grade = site.daemon.jailctl();
        grade.args("grade a ada.sh --format json --resume m.jsonl".split(' '));
        execute(grade.current_dir(site.folder.root())).exits(0).out()
    };
    // No two runs take the same time.
    let first = mark();
    assert_eq!(mark(), first);
    site.image(&format!("import debian {}", *DEBIAN)).exits(0);
    assert_ne!(mark(), first);
}
