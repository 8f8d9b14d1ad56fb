//! The page at `/`, in a real browser. One browser does it all, since each takes seconds to start.

pub mod browser;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use browser::{Browser, CONTROL, ENTER};
use jaild_tests::{Daemon, Gateway, Keys, json};

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>&amp;";

#[test]
fn the_page_allows_nothing_from_elsewhere_and_no_inline_script() {
    let page = Gateway::shared().http().get("/");
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe") && !policy.contains(['*', ':']), "{policy}");
}

#[test]
fn the_page_works_in_a_browser() {
    let (browser, gateway) = (Browser::start(), Gateway::shared());
    browser.open(gateway.address());
    browser.requests();
    browser.post("refresh", json!({}));
    shows_the_host(&browser);
    runs_the_starter_with_typed_input(&browser);
    shows_output_before_the_end_and_stops(&browser);
    keeps_markup_and_split_characters_as_text(&browser);
    keeps_only_the_end_of_a_flood(&browser);
    shows_the_compilers_messages(&browser);
    asked_only(&browser, gateway);
    assert_eq!(browser.log("browser"), [""; 0]);

    needs_the_right_key_and_keeps_it_nowhere(&browser);
    another_origin_cannot_use_a_keyless_gateway(&browser);
}

fn run(browser: &Browser, source: &str) {
    browser.fill("#source", source);
    browser.click("#run");
}

fn shows_the_host(browser: &Browser) {
    browser.wait_for("#running", " of 64");
    browser.wait_for("#languages", "Python 33.");
    assert_eq!(browser.text("#key-form"), "");
    let unlabelled = "[...document.querySelectorAll('input, select, textarea')]
        .filter((field) => field.labels.length === 0).length";
    assert_eq!(browser.value(unlabelled), 0);
}

fn runs_the_starter_with_typed_input(browser: &Browser) {
    browser.type_into("#source", &format!("{CONTROL}{ENTER}"));
    browser.wait_for("#output", "What is your name? ");
    browser.type_into("#input", &format!("Zoë{ENTER}"));
    browser.wait_for("#verdict.good", "The program");
    assert_eq!(browser.text("#output"), "What is your name? Zoë\nHello, Zoë!\n");
    let figures = browser.text("#figures");
    assert!(figures.contains("Time") && figures.contains(" MB"), "{figures}");
    assert_eq!(browser.value("document.activeElement.id"), "output");
}

fn shows_output_before_the_end_and_stops(browser: &Browser) {
    run(browser, "import sys, time\nprint('out')\nprint('err', file=sys.stderr)\ntime.sleep(600)");
    assert_eq!(browser.wait_for("#output .stdout", "\n"), "out\n");
    assert_eq!(browser.wait_for("#output .stderr", "\n"), "err\n");
    assert_eq!(browser.text("#verdict"), "Running…");
    browser.click("#stop");
    browser.wait_for("#verdict", "cancelled");
    assert!(browser.text("#figures").contains("Time"));
}

fn keeps_markup_and_split_characters_as_text(browser: &Browser) {
    let source = format!(
        "import os, sys\nos.write(1, b'{MARKUP}\\xe2\\x82')\nsys.stdin.read()\nos.write(1, b'\\xac')"
    );
    run(browser, &source);
    assert_eq!(browser.wait_for("#output", MARKUP), MARKUP);
    browser.click("#end-input");
    assert_eq!(browser.wait_for("#output", "€"), format!("{MARKUP}€"));
    browser.wait_for("#verdict.good", "The program");
    assert_eq!(browser.value("document.querySelectorAll('img, b').length"), 0);
}

fn keeps_only_the_end_of_a_flood(browser: &Browser) {
    let source =
        "import os\nfor n in range(9000): os.write(1 + n % 2, b'x' * 199 + b'\\n')\ninput()";
    run(browser, source);
    browser.wait_for("#dropped", "Only the end");
    browser.type_into("#input", &ENTER.to_string());
    browser.wait_for("#verdict.good", "The program");
    assert!(browser.text("#output").len() <= 50_000);
}

fn shows_the_compilers_messages(browser: &Browser) {
    browser.click("option[value=c]");
    run(browser, &format!("#error {MARKUP}"));
    browser.wait_for("#compiler", MARKUP);
    browser.wait_for("#verdict.bad", "compile");
    assert_eq!(browser.text("#output, #dropped"), "");
}

fn asked_only(browser: &Browser, gateway: &Gateway) -> Vec<String> {
    let own = ["http", "ws"].map(|scheme| format!("{scheme}://{}/", gateway.address()));
    let asked = browser.requests();
    assert!(asked.iter().any(|address| address.ends_with("/v1/socket")), "{asked:?}");
    assert!(
        asked.iter().all(|address| own.iter().any(|own| address.starts_with(own))),
        "{asked:?}"
    );
    asked
}

fn needs_the_right_key_and_keeps_it_nowhere(browser: &Browser) {
    let keys = Keys::default();
    let key = keys.add("teacher", "");
    let gateway = Gateway::start(Daemon::shared(), &["--keys", &keys.path()]);
    browser.open(gateway.address());
    browser.requests();
    browser.wait_for("#notice", "needs a key");
    browser.type_into("#key", &format!("wrong{ENTER}"));
    browser.wait_for("#notice", "does not know the key");
    assert_eq!(browser.text("#run:enabled, #languages"), "");
    browser.fill("#key", &key);
    browser.click("#use-key");
    browser.wait_for("#run:enabled", "Run");
    run(browser, "print(6 * 7)");
    browser.wait_for("#output", "42");
    assert!(asked_only(browser, &gateway).iter().all(|address| !address.contains(&key)));
    let kept = "[localStorage.length, sessionStorage.length, document.cookie, location.search]";
    assert_eq!(browser.value(kept), json!([0, 0, "", ""]));
}

fn another_origin_cannot_use_a_keyless_gateway(browser: &Browser) {
    // The first request needs no preflight, so only the gateway can keep it from running.
    const ATTEMPTS: &str = r#"
        const [address] = arguments;
        const body = JSON.stringify({argv: ["true"]});
        const post = (options) => fetch(`http://${address}/v1/runs`, {method: "POST", body, ...options});
        const json = {headers: {"Content-Type": "application/json"}};
        await post({mode: "no-cors"});
        const fetched = await post(json).then((answer) => answer.ok, () => false);
        const socket = new WebSocket(`ws://${address}/v1/socket`);
        const opened = await new Promise((settle) => {
            socket.onopen = () => settle(true);
            socket.onerror = () => settle(false);
        });
        return [fetched, opened];"#;
    let (daemon, site) = (Daemon::start("slots = 1"), serve_a_blank_page());
    let attempt = |options: &[&str]| {
        let gateway = Gateway::start(&daemon, options);
        let before = daemon.status()["totals"]["verdicts"].take();
        let got_through = browser.script(ATTEMPTS, json!([gateway.address()]));
        (got_through, daemon.status()["totals"]["verdicts"] != before)
    };
    browser.open(&site);
    browser.log("browser");
    assert_eq!(attempt(&["--no-keys"]), (json!([false, false]), false));
    let log = browser.log("browser");
    assert!(log.iter().any(|line| line.contains("WebSocket") && line.contains("403")), "{log:?}");
    let allowed = ["--no-keys", "--allow-origin", &format!("http://{site}")];
    assert_eq!(attempt(&allowed), (json!([true, true]), true));
}

fn serve_a_blank_page() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            // A browser opens spare connections, and may never use them.
            thread::spawn(move || {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty)?;
                let page = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>Other</title>";
                stream.write_all(page.as_bytes()).ok()
            });
        }
    });
    address
}
