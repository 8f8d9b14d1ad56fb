//! What a caller may not choose, see or exceed.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jaild_tests::{Daemon, Gateway, Keys, Signal, eventually, json};

use super::client::{Socket, shell, with};

fn keyed<const N: usize>(daemon: &Daemon, keys: [(&str, &str); N]) -> (Gateway, [String; N], Keys) {
    let file = Keys::default();
    let keys = keys.map(|(name, options)| file.add(name, options));
    (Gateway::start(daemon, &["--keys", &file.path()]), keys, file)
}

#[test]
fn no_folder_is_offered_and_no_path_shown() {
    let mut socket = Socket::open(Gateway::shared());
    for source in ["passed", "copied"] {
        let mounts = json!([{"path": "/data", "source": source}]);
        for job in [with(shell("true"), "workspace", source), with(shell("true"), "mounts", mounts)]
        {
            socket.submit(job).send('F', "left over");
            socket.reply().refused("request").says("no workspace and no mounts");
        }
    }
    let (own, shown) = (Daemon::shared().status(), socket.send('Q', "{}").json('Q'));
    assert_eq!([&shown["workspaces"], &shown["mounts"]], [false, false]);
    assert!(shown["image_dir"].is_null() && shown["cache_dir"].is_null());
    let refused = socket.run(with(shell("true"), "image", "absent"));
    assert!(!refused.says("absent").message().contains(own["image_dir"].as_str().unwrap()));
    socket.run(shell("true")).ok();
}

#[test]
fn the_bridge_is_offered_only_when_asked_for() {
    let job = with(shell("true"), "network", "bridge");
    let allowing = Gateway::start(Daemon::shared(), &["--no-keys", "--allow-bridge"]);
    // The second refusal is the daemon's.
    for (gateway, words) in [(Gateway::shared(), "--allow-bridge"), (&allowing, "[bridge]")] {
        let mut socket = Socket::open(gateway);
        socket.run(job.clone()).refused("request").says(words);
        socket.send('P', job.to_string()).reply().refused("request").says(words);
        let refused = gateway.http().post("/v1/runs", &job).json(400).to_string();
        assert!(refused.contains(words), "{refused}");
        socket.run(with(shell("true"), "network", "loopback")).ok();
    }
}

#[test]
fn a_key_is_needed_counted_and_can_be_taken_away() {
    let (gateway, [key], file) = keyed(Daemon::shared(), [("course", "--runs-per-hour 2")]);
    let offer = |key: &str| {
        let list = format!("jaild.v1, key.{}", BASE64_URL_SAFE_NO_PAD.encode(key));
        Socket::try_open(&gateway, "socket", &[("sec-websocket-protocol", &list)])
    };
    assert_eq!(Socket::try_open(&gateway, "pair", &[]).err(), Some((401, false)));
    assert_eq!(offer("wrong").err(), Some((401, false)));
    let mut socket = offer(&key).unwrap();
    assert_eq!(socket.headers["sec-websocket-protocol"], "jaild.v1");

    socket.run(shell("true")).ok();
    socket.send('P', shell("true").to_string()).reply().ok();
    socket.run(shell("true")).refused("busy").says("over its rate");
    socket.send('P', shell("true").to_string()).reply().refused("busy").says("over its rate");

    std::fs::write(file.path(), "").unwrap();
    gateway.signal(Signal::HUP);
    eventually("the key is gone", || offer(&key).is_err());
    socket.send('Q', "{}").reply().refused("request").says("does not know the key");
    assert_eq!(socket.close_code(), 1008);
}

#[test]
fn a_caller_has_one_queue_whatever_keys_its_jobs_name() {
    let daemon = Daemon::start("slots = 1");
    let (gateway, [many, one], _file) = keyed(&daemon, [("many", ""), ("one", "")]);
    let held = with(shell("echo up; cat"), "stdin", true);
    let mut first = Socket::with_key(&gateway, &many);
    first.submit(held.clone()).expect('O', "up\n");
    let mut waiting = Vec::new();
    for (key, place) in [&many, &many, &many, &one].into_iter().zip(1..) {
        let mut socket = Socket::with_key(&gateway, key);
        socket.submit(with(held.clone(), "queue_key", place.to_string()));
        daemon.wait_for_load("waiting", place);
        waiting.push(socket);
    }
    first.send('I', "").reply().ok();
    waiting[3].expect('O', "up\n");
}

#[test]
fn two_callers_pairs_of_one_name_stay_apart() {
    let (gateway, keys, _file) = keyed(Daemon::shared(), [("a", ""), ("b", "")]);
    let join = |key: &str, script: &str| {
        let mut socket = Socket::with_key(&gateway, key);
        socket.submit(with(shell(script), "pair", "n".repeat(256)));
        socket
    };
    let mut listeners = keys.each_ref().map(|key| join(key, "head -1 >&2"));
    // Were the names shared, the two would have met by now.
    Socket::with_key(&gateway, &keys[0]).run(shell("true")).ok();
    for (index, key) in keys.iter().enumerate().rev() {
        join(key, &format!("echo {index}")).reply().ok();
        listeners[index].expect('E', &format!("{index}\n"));
    }
}

#[test]
fn a_pair_is_counted_whole_or_not_at_all() {
    let (gateway, [key], _file) = keyed(Daemon::shared(), [("course", "--runs-per-hour 3")]);
    let open = |route| Socket::try_open(&gateway, route, &[("x-api-key", &key)]).unwrap();
    let mut pair = open("pair");
    let half = || with(shell("true"), "pair", "p");
    pair.side(0).submit(half());
    pair.side(1).run(half()).ok();
    pair.side(0).reply().ok();
    pair.run(half()).refused("busy").says("over its rate");
    // The one run that is left serves a single job.
    pair.run(shell("true")).ok();
    open("socket").run(shell("true")).refused("busy").says("over its rate");
}
