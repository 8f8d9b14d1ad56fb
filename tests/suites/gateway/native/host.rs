//! What the host offers.

use jaild_tests::{Daemon, Folder, Gateway, execute, json};

use super::{RUNS, each, refused};

#[test]
fn the_offer_is_the_hosts_without_its_paths() {
    let folder = Folder::default();
    let absent = "[language]\nextends = \"bash\"\ntool = \"no-such-shell\"\n";
    folder.write("absent.toml", absent);
    folder.write("typo.toml", "[language]\nextends = \"pyton\"\n");
    let (profiles, images) = (folder.root(), folder.path("images"));
    let daemon = Daemon::start(&format!("profile_dirs = [{profiles:?}]\nimage_dir = {images:?}"));
    let gateway = Gateway::start(&daemon, &["--no-keys"]);
    let http = gateway.http();

    let listed = http.get("/v1/languages");
    let languages = listed.json(200)["languages"].as_array().unwrap().clone();
    let named = |name: &str| languages.iter().find(|language| language["name"] == name).unwrap();
    let printed = execute(daemon.jailctl().args(["languages", "--json", "c"])).out();
    let c = &serde_json::from_str::<serde_json::Value>(&printed).unwrap()["languages"][0];
    for key in ["version", "extensions", "installed", "compiled", "profile"] {
        assert_eq!(named("c")[key], c[key]);
    }
    assert_eq!([&named("c")["installed"], &named("absent")["installed"]], [true, false]);
    assert!(named("typo")["error"].as_str().unwrap().contains("typo.toml"));
    let jobs = daemon.status()["totals"]["verdicts"].clone();
    assert_eq!(http.get("/v1/languages").body, listed.body);
    assert_eq!(daemon.status()["totals"]["verdicts"], jobs, "the list was not kept");

    let (status, offer) = (http.get("/v1/status"), http.get("/v1/profiles"));
    assert_eq!(status.json(200)["totals"]["verdicts"], jobs);
    assert_eq!(status.json(200)["workspaces"], false);
    let names = each(&daemon.status()["profiles"], "/name");
    assert_eq!(each(&offer.json(200)["profiles"], "/name"), names);

    let run_in = |language| {
        http.post(RUNS, &json!({"sources": [{"name": "a", "text": ""}], "language": language}))
    };
    let (missing, broken) = (run_in("absent"), run_in("typo"));
    refused(&missing, 500, "host_fault", "the toolchain for absent is missing");
    refused(&broken, 500, "host_fault", "typo.toml");
    let no_image = http.post(RUNS, &json!({"argv": ["true"], "image": "cs101"}));
    refused(&no_image, 400, "invalid", "cs101");
    for answer in [listed, status, offer, missing, broken, no_image] {
        assert!(!answer.text().contains(folder.root().to_str().unwrap()), "{}", answer.text());
    }
}
